"""DaCe's nodes for Fortran's array intrinsics, each as loops. Their `dim` counts from 1."""

from __future__ import annotations

import math
from collections.abc import Callable

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.ir.algebra import maximum, poly, simplify
from sdfgtool.ir.dtypes import DType, promote
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, const, op
from sdfgtool.ir.loops import Field, minus, plus
from sdfgtool.ir.nodes import Block, Copy, Statement

_WHOLE = (None, -1)


def _axis(dim: int, rank: int) -> int:
    if not 1 <= dim <= rank:
        raise InvalidProgram(f"dim is {dim}, but the dimensions count from 1 to {rank}")
    return dim - 1


def _folded(node: LibraryNode, source: Field) -> list[int]:
    dim, rank = node.optional_integer("dim", None), len(source.shape)
    return list(range(rank)) if dim is None or dim in _WHOLE else [_axis(dim, rank)]


def _kept(items: tuple[Expr, ...], folded: list[int]) -> tuple[Expr, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in folded)


def _fold(
    node: LibraryNode,
    operand: Operand,
    start: Expr,
    operator: str,
    term: Callable[[Ref], Expr],
    result: Callable[[Ref], Expr] = lambda total: total,
) -> list[Piece]:
    """The totals have the type of `start`. The operand is walked in its own order."""
    loops, source = node.loops, node.field(operand)
    folded = _folded(node, source)
    target = node.field(node.output, _kept(source.shape, folded))
    totals = loops.array(f"{target.ref.name}_total", node.type_of(start), *target.shape)

    def add(*index: Expr) -> list[Statement]:
        return [loops.update(totals(*_kept(index, folded)), operator, term(source(*index)))]

    return node.placed(
        loops.fill(totals, lambda *_: start),
        loops.nest(source.shape, add, "map", folded, totals.ref),
        loops.fill(target, lambda *index: result(totals(*index))),
    )


def norm2(node: LibraryNode) -> list[Piece]:
    zero = const(0, promote(node.type_of((source := node.input("_x")).ref)))
    return _fold(node, source, zero, "add", lambda x: op("mul", x, x), lambda total: op("sqrt", total))


def _is_set(element: Ref) -> Expr:
    return op("ne", element, ZERO)


def all_of(node: LibraryNode) -> list[Piece]:
    return _fold(node, node.input("_mask"), const(True), "and", _is_set)


def any_of(node: LibraryNode) -> list[Piece]:
    return _fold(node, node.input("_mask"), const(False), "or", _is_set)


def count(node: LibraryNode) -> list[Piece]:
    return _fold(node, node.input("_cnt_in"), const(0, promote(node.type_of(node.output.ref))), "add", _is_set)


def extreme_index(node: LibraryNode, is_least: bool) -> list[Piece]:
    """NaNs are skipped. Under a mask, even an element at the type's limit must be taken.

    So that search takes the last of equal elements, and to find the first it walks backwards.
    """
    loops, source = node.loops, node.apart(node.input("_x"))
    mask = node.apart(node.inputs["_mask"], source.shape) if "_mask" in node.inputs else None
    folded, dtype = _folded(node, source), node.type_of(source.ref)
    is_whole, is_back = len(folded) == len(source.shape), node.attributes.field("back", bool, False)
    gives_subscript = node.optional_integer("dim", None) in _WHOLE
    target = node.field(node.output, (const(len(folded)),) if is_whole else _kept(source.shape, folded))
    lengths, base = [source.shape[axis] for axis in folded], int(node.attributes.field("one_based", bool, True))
    best, steps = loops.scalar("best", dtype), [loops.scalar("best_at", DType.int64) for _ in folded]
    lowest, highest = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    beats = ("le" if is_least else "ge") if mask or is_back else ("lt" if is_least else "gt")

    def position(step: Expr, length: Expr) -> Expr:
        return minus(length, plus(step, 1)) if mask and not is_back else step

    def search(*outer: Expr) -> list[Statement]:
        def visit(*inner: Expr) -> list[Statement]:
            index = (*outer[: folded[0]], *map(position, inner, lengths), *outer[folded[0] :])
            takes = [loops.store(best, source(*index)), *map(loops.store, steps, inner)]
            test = loops.when(op(beats, source(*index), best), [*takes])
            return [loops.when(_is_set(mask(*index)), [test]) if mask else test]

        # Where nothing is selected, DaCe gives the index at which its search would have gone on, or the first.
        unfound = [minus(length, 1) if gives_subscript and not is_back else const(-1) for length in lengths]
        unfound = unfound if mask or is_back else [ZERO] * len(lengths)
        places = [target(const(at)) for at in range(len(folded))] if is_whole else [target(*outer)]
        return [
            loops.store(best, const(highest if is_least else lowest, dtype)),
            *map(loops.store, steps, unfound),
            *loops.nest(tuple(lengths), visit, "for"),
            *map(loops.store, places, (plus(each, base) for each in map(position, steps, lengths))),
        ]

    return node.placed([], loops.nest(_kept(source.shape, folded), search))


def circular_shift(node: LibraryNode) -> list[Piece]:
    """Two copies, which need no remainder for each element."""
    if not node.attributes["shift"]:
        raise InvalidProgram("the CShift has no shift")
    source = node.apart(node.input("_x"))
    target, axis = node.field(node.output, source.shape), _axis(node.attributes.field("dim", int, 1), len(source.shape))
    shift, length = node.scope.subsets.index(node.attributes["shift"]), source.shape[axis]
    if "NUMPY" in node.attributes.field("direction", str, "").upper():
        shift = (-poly(shift)).expr()
    if (shift := simplify(op("mod", shift, maximum(length, 1)))) == ZERO:
        return [Copy(target.ref, source.ref, **node.place)]

    def part(array: Field, start: Expr, stop: Expr) -> Ref:
        ends = [(start, stop) if at == axis else (ZERO, extent) for at, extent in enumerate(array.shape)]
        return array(*(Slice(*each, ONE) for each in ends))

    draft, rest = node.scope.draft, minus(length, shift)
    pairs = (
        (part(target, ZERO, rest), part(source, shift, length)),
        (part(target, rest, length), part(source, ZERO, shift)),
    )
    copies = (Copy(*pair, id=draft.private_id(), source=node.at.source) for pair in pairs)
    return node.placed([], [Block((copy,), id=draft.private_id()) for copy in copies])


def broadcast(node: LibraryNode) -> list[Piece]:
    source, target = node.apart(node.input("_src")), node.field(node.output)
    shape, rank, dim = list(source.shape), len(target.shape), node.optional_integer("dim", 1)
    if dim is not None and source.ref.slices:
        shape.insert(_axis(dim, rank), ONE)
    if source.ref.slices and (len(shape) > rank or (dim is not None and len(shape) < rank)):
        raise InvalidProgram(f"{len(source.shape)} dimensions cannot be broadcast to {rank}")
    aligned = [*[ONE] * rank, *shape][-rank:]
    needed = tuple(ONE if own == ONE else extent for own, extent in zip(aligned, target.shape, strict=True))
    return node.placed([], node.loops.fill(target, node.fitted(source.ref, needed)))
