"""Library nodes as loops."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from sdfgtool.ir.algebra import floor_div, poly, product, simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref, const, map_parts, op, parts, refs
from sdfgtool.ir.factorizations import factorization_loops
from sdfgtool.ir.fourier import fourier_loops
from sdfgtool.ir.layout import region_shape, subscript, whole
from sdfgtool.ir.nodes import (
    Block,
    Cholesky,
    Contraction,
    Copy,
    Elementwise,
    Fourier,
    Loop,
    Operation,
    Reduce,
    Solve,
    Statement,
    Tasklet,
    Transpose,
)
from sdfgtool.ir.tree import accumulates, expressions, map_own_expressions
from sdfgtool.ir.typecheck import converted


def expand(node: Operation, draft: Draft) -> list[Statement]:
    """Loops that do what the node does, provided that its target does not overlap its operands: see `separate`."""
    shape = region_shape(node.target)
    match node:
        case Elementwise(target, value):
            nest = _Nest(draft, node, shape)
            return nest.around(subscript(target, nest.index), _broadcast(value, nest.index))
        case Copy(target, value):
            return _copy(node, target, value, draft)
        case Transpose(target, value, axes):
            nest = _Nest(draft, node, shape)
            source_index = [nest.index[axes.index(dim)] for dim in range(len(axes))]
            return nest.around(subscript(target, nest.index), subscript(value, source_index))
        case Reduce():
            return _reduce(node, draft)
        case Contraction():
            return _contract(node, draft)
        case Cholesky() | Solve():
            return factorization_loops(node, draft)
        case Fourier():
            return fourier_loops(node, draft)
    return [Block((node,), id=draft.private_id())]


def separate(node: Operation, draft: Draft) -> tuple[list[Operation], tuple[str, ...]]:
    """Operations, and the temporaries they need, that do the same without reading a region while they write it."""
    if isinstance(node, Tasklet):
        return [node], ()
    # Elements first, since the regions' own subscripts may hold some.
    element_saves, node = _save_operands(node, draft, regions=False)
    region_saves, node = _save_operands(node, draft, regions=True)
    saves = [*element_saves, *region_saves]
    temporaries = tuple(save.target.name for save in saves)
    if isinstance(node, Reduce | Contraction) and draft.containers[node.target.name].dtype.is_narrow_float:
        # A sum in a narrow float would stop growing early, so it is rounded only at the end.
        shape = region_shape(node.target)
        wide = Ref(draft.declare(f"{node.target.name}_wide", DType.float32, shape), whole(shape))
        start = [Copy(wide, node.target, id=draft.private_id())] if accumulates(node) else []
        finish = Copy(node.target, wide, id=draft.private_id())
        return [*saves, *start, replace(node, target=wide), finish], (*temporaries, wide.name)
    return [*saves, node], temporaries


def _save_operands(node: Operation, draft: Draft, regions: bool) -> tuple[list[Operation], Operation]:
    """Copies of the elements or regions that the node reads from its target's container, and the node using those."""
    hazards = {
        ref: None
        for expr in (*parts(node.target), *expressions(node)[1:])
        for ref in refs(expr)
        if ref.name == node.target.name and bool(ref.slices) == regions
    }
    if isinstance(node, Elementwise):  # It reads each element of its target just before it writes it.
        hazards.pop(node.target, None)
    copies: dict[Expr, Ref] = {}
    for ref in hazards:
        shape = region_shape(ref)
        copies[ref] = Ref(draft.declare(f"{ref.name}_before", draft.containers[ref.name].dtype, shape), whole(shape))

    def redirect(expr: Expr) -> Expr:
        return copies.get(expr) or map_parts(expr, redirect)

    saves: list[Operation] = [Copy(copies[ref], ref, id=draft.private_id()) for ref in hazards]
    target = map_parts(node.target, redirect)
    assert isinstance(target, Ref)
    return saves, replace(map_own_expressions(node, redirect), target=target)


class _Nest:
    """Fresh loop variables over a shape."""

    def __init__(self, draft: Draft, node: Operation, shape: tuple[Expr, ...]) -> None:
        self.draft, self.node, self.shape = draft, node, shape
        self.index = [Ref(draft.declare(draft.numbered_name("n"), DType.int64)) for _ in shape]

    def around(self, target: Ref, value: Expr, reduced: tuple[int, ...] = ()) -> list[Statement]:
        draft, source = self.draft, self.node.source
        inner: Statement = Block((Tasklet(target, value, id=draft.private_id(), source=source),), id=draft.private_id())
        for dim in reversed(range(len(self.shape))):
            loop = Loop(self.index[dim].name, ZERO, self.shape[dim], draft.sequence([inner]), id=draft.private_id())
            loop = replace(loop, kind="map", schedule="auto", source=source)
            inner = replace(loop, kind="reduce", reductions=(target.name,)) if dim in reduced else loop
        return [inner]


def _broadcast(expr: Expr, index: list[Ref]) -> Expr:
    if not isinstance(expr, Ref):
        return map_parts(expr, lambda part: _broadcast(part, index))
    shape = region_shape(expr)
    own = zip(shape, index[len(index) - len(shape) :], strict=True)
    return subscript(expr, [ZERO if extent == ONE else position for extent, position in own])


def _copy(node: Operation, target: Ref, value: Ref, draft: Draft) -> list[Statement]:
    shape, source_shape = region_shape(target), region_shape(value)
    nest = _Nest(draft, node, shape)
    source_index: list[Expr] = list(nest.index)
    if shape[1:] != source_shape[1:] or len(shape) != len(source_shape):
        flat = sum((product(shape[dim + 1 :]) * index for dim, index in enumerate(nest.index)), poly(0))
        source_index = [
            simplify(op("mod", floor_div(flat, product(source_shape[dim + 1 :])).expr(), extent))
            for dim, extent in enumerate(source_shape)
        ]
    return nest.around(subscript(target, nest.index), subscript(value, source_index))


def _reduce(node: Reduce, draft: Draft) -> list[Statement]:
    start = [] if node.initial is None else expand(Elementwise(node.target, node.initial, id=node.id), draft)
    nest = _Nest(draft, node, region_shape(node.value))
    total = subscript(node.target, [index for dim, index in enumerate(nest.index) if dim not in node.axes])
    element = converted(subscript(node.value, nest.index), draft.containers[total.name].dtype, draft.containers)
    return start + nest.around(total, op(node.op, total, element), node.axes)


def _contract(node: Contraction, draft: Draft) -> list[Statement]:
    dtype = draft.containers[node.target.name].dtype
    alpha, beta = (converted(scale, dtype, draft.containers) for scale in (node.alpha, node.beta))
    zero, one = const(0, dtype), const(1, dtype)
    scaled: Expr = zero if beta == zero else op("mul", beta, node.target)
    if not isinstance(beta, Const):
        scaled = op("select", op("eq", beta, zero), zero, scaled)
    start = [] if beta == one else expand(Elementwise(node.target, scaled, id=node.id), draft)

    extents = letter_extents(node)
    kept = node.letters[-1]
    summed = [letter for letter in extents if letter not in kept]
    # The target's last dimension goes innermost, where it is walked with unit stride.
    order = [*kept[:-1], *summed, *kept[-1:]]
    nest = _Nest(draft, node, tuple(extents[letter] for letter in order))
    *elements, total = (
        subscript(operand, [nest.index[order.index(letter)] for letter in letters])
        for operand, letters in zip((*node.factors, node.target), node.letters, strict=True)
    )
    factors = [converted(element, dtype, draft.containers) for element in elements]
    term = reduce(lambda left, right: op("mul", left, right), factors if alpha == one else [alpha, *factors])
    return start + nest.around(total, op("add", total, term), tuple(map(order.index, summed)))


def batch_member(node: Contraction, letter: str, position: Expr) -> Contraction:
    """The product for one position along a dimension of its target."""

    def part(region: Ref, letters: str) -> Ref:
        every = whole(region_shape(region))
        return subscript(
            region, (position if own == letter else rest for own, rest in zip(letters, every, strict=True))
        )

    *factors, target = map(part, (*node.factors, node.target), node.letters)
    return replace(node, target=target, subscripts=node.subscripts.replace(letter, ""), factors=tuple(factors))


def letter_extents(node: Contraction) -> dict[str, Expr]:
    operands = zip((*node.factors, node.target), node.letters, strict=True)
    return {
        letter: extent
        for operand, letters in operands
        for letter, extent in zip(letters, region_shape(operand), strict=True)
    }
