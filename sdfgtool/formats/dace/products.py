"""DaCe's matrix and tensor products, each as a contraction."""

from __future__ import annotations

from dataclasses import replace
from string import ascii_letters

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref, op
from sdfgtool.ir.layout import region_shape, subscript, whole
from sdfgtool.ir.nodes import Contraction
from sdfgtool.ir.spelling import spell

_BATCH_LETTERS = "abcdefgh"


def matmul(node: LibraryNode) -> list[Piece]:
    operands = [
        node.input("_a", "_A", "_x"),
        node.input("_b", "_y" if "_A" not in node.inputs else "_x"),
        node.output,
    ]
    transposed = [node.attributes.field(key, bool, False) for key in ("transA", "transB")]
    # An extent of 1 is either a real dimension, as in an outer product, or comes from indexing a larger array.
    full = _product_letters([len(operand.subset) for operand in operands], transposed)
    letters = full and _without_units(full, operands)
    letters = letters or _product_letters([len(operand.ref.slices) for operand in operands], transposed)
    if letters is None:
        raise InvalidProgram(f"operands of ranks {[len(operand.subset) for operand in operands]} make no product")
    addend = next((each for each in node.inputs.values() if each not in operands), None)
    addend = addend if node.attributes.field("cin", bool, True) else None
    if addend and addend is node.inputs.get(node.output.edge.source_connector):
        if addend.ref != node.output.ref:
            node.scope.warn(f"DaCe adds the product to {node.output.ref.name}, and does not read {spell(addend.ref)}")
        addend = None
    is_plain = not any(transposed) and _is(node.scale("alpha", ONE), 1) and _is(node.scale("beta", ZERO), 0)
    if not is_plain and (len(letters[-1]) > 2 or [len(operand.subset) for operand in operands[:2]] == [1, 1]):
        node.note_ignored("alpha, beta and the transpositions")
    return contraction(node, letters, [operand.ref for operand in operands[:2]], addend)


def dot(node: LibraryNode) -> list[Piece]:
    left, right = (leading(node, node.input(name).ref) for name in ("_x", "_y"))
    if node.attributes.raw("conjugate") and node.scope.containers[left.name].dtype.is_complex:
        left = node.saved(left, op("conj", left))
    return contraction(node, ["k" if left.slices else "", "k" if right.slices else "", ""], [left, right])


def leading(node: LibraryNode, vector: Ref) -> Ref:
    """A vector's first `n` elements, if the node says that it takes fewer than there are."""
    shape = region_shape(vector)
    if len(shape) != 1 or not node.attributes["n"]:
        return vector
    count = node.scope.subsets.index(node.attributes["n"])
    return subscript(vector, whole([count])) if (poly(shape[0]) - count).terms else vector


def ger(node: LibraryNode) -> list[Piece]:
    factors = [node.input(name).ref for name in ("_x", "_y")]
    letters = [letter if factor.slices else "" for letter, factor in zip("ij", factors, strict=True)]
    return contraction(node, [*letters, "".join(letters)], factors, node.input("_A"), adds=True)


def einsum(node: LibraryNode) -> list[Piece]:
    subscripts = node.attributes.field("einsum_str", str).replace(" ", "")
    factors = [node.inputs[name] for name in sorted(node.inputs)]
    if "->" not in subscripts:
        subscripts += "->" + "".join(letter for letter in sorted(ascii_letters) if subscripts.count(letter) == 1)
    letters = subscripts.replace("->", ",").split(",")
    if len(letters) != len(factors) + 1:
        raise InvalidProgram(f"{subscripts} does not fit {len(factors)} inputs")
    return by_letters(node, letters, factors)


def tensordot(node: LibraryNode) -> list[Piece]:
    left, right = node.input("_left_tensor"), node.input("_right_tensor")
    summed = node.axes("left_axes", left, range(0)), node.axes("right_axes", right, range(0))
    if len(summed[0]) != len(summed[1]) or len(left.subset) + len(right.subset) > len(ascii_letters):
        raise InvalidProgram(f"the axes {summed[0]} and {summed[1]} do not pair up")
    first, second = ascii_letters[: len(left.subset)], list(ascii_letters[len(left.subset) :][: len(right.subset)])
    for left_axis, right_axis in zip(*summed, strict=True):
        second[right_axis] = first[left_axis]
    kept = [letter for letter in (*first, *second) if (letter in first) != (letter in second)]
    order = [axis.get(int) for axis in node.attributes["permutation"]] or list(range(len(kept)))
    if sorted(order) != list(range(len(kept))):
        raise InvalidProgram(f"{order} is no permutation of the {len(kept)} dimensions of the result")
    return by_letters(node, [first, "".join(second), "".join(kept[axis] for axis in order)], [left, right])


def by_letters(node: LibraryNode, letters: list[str], factors: list[Operand]) -> list[Piece]:
    """The letters may or may not count the dimensions of extent 1."""
    return contraction(node, _without_units(letters, [*factors, node.output]) or letters, [x.ref for x in factors])


def contraction(
    node: LibraryNode, letters: list[str], factors: list[Ref], addend: Operand | None = None, adds: bool = False
) -> list[Piece]:
    """With `adds`, beta is 1 whatever the node says."""
    output, beta = node.output, ONE if adds else node.scale("beta", ZERO)
    if addend and addend.ref != output.ref and not _is(beta, 0):
        factors = [node.saved(each, each) if each.name == output.ref.name else each for each in factors]
        is_broadcast = len(addend.ref.slices) < len(output.ref.slices)
        node.fill(*((output.unsqueezed(), addend.unsqueezed()) if is_broadcast else (output.ref, addend.ref)))
    subscripts = f"{','.join(letters[:-1])}->{letters[-1]}"
    return [Contraction(output.ref, subscripts, tuple(factors), node.scale("alpha", ONE), beta, **node.place)]


def accumulating(pieces: list[Piece]) -> list[Piece] | None:
    """The same product, added to its target; None if they are anything but one product that overwrites it."""
    match pieces:
        case [Contraction(beta=Const(0)) as product]:
            return [replace(product, beta=ONE)]
    return None


def _is(factor: Expr, value: int) -> bool:
    return isinstance(factor, Const) and factor.value == value


def _product_letters(ranks: list[int], transposed: list[bool]) -> list[str] | None:
    """The subscripts of NumPy's matmul on operands of these ranks, if its result has the last of them."""
    batch = _BATCH_LETTERS[: max(*ranks[:2], 2) - 2]
    if 0 in ranks[:2] or len(batch) + 2 < max(ranks[:2]):
        return None
    factors = [
        "k" if rank == 1 else batch[len(batch) + 2 - rank :] + (own[::-1] if flipped else own)
        for rank, own, flipped in zip(ranks, ("ik", "kj"), transposed, strict=False)
    ]
    result = batch + "i" * (ranks[0] > 1) + "j" * (ranks[1] > 1)
    return [*factors, result] if len(result) == ranks[2] else None


def _without_units(letters: list[str], operands: list[Operand]) -> list[str] | None:
    """The subscripts for the squeezed operands; None if the extents of 1 do not fit them."""
    kept, dropped = [], ""
    for own, operand in zip(letters, operands, strict=True):
        if len(own) != len(operand.units) and (own or not all(operand.units)):
            return None
        kept.append("".join(letter for letter, unit in zip(own, operand.units, strict=False) if not unit))
        dropped += "".join(letter for letter in own if letter not in kept[-1])
    # Only a batch can be broadcast: one factor may lack it, but not the result.
    clashes = set(dropped) & set("".join(kept)) - (set(_BATCH_LETTERS) & set(kept[-1]) & set("".join(kept[:-1])))
    return None if clashes else kept
