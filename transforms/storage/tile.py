"""The tile of an array that a loop works on: which accesses belong to it, where it starts and how large it is."""

from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.analysis.accesses import Access, Accesses, variable_of
from sdfgtool.analysis.delinearize import Index, recover_dimensions
from sdfgtool.analysis.extremes import alternatives
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import ONE, Expr, Op, Ref, integer, map_parts
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.parameters import is_name
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import written


@dataclass(frozen=True)
class Tile:
    """`origin` is in atoms. `row_sizes`, if there are any, turn its dimensions into a flat address."""

    indices: dict[Access, Index]
    others: list[Access]
    origin: Index
    extents: tuple[int, ...]
    row_sizes: list[Poly] | None


def tile_around(chosen: Access, loop: Loop, accesses: Accesses, with_halo: bool) -> Tile:
    """Equal accesses share a tile; `with_halo`, so do those a constant apart in dimensions that the loop moves in."""
    group = [access for access in accesses.by_loop[loop.id] if access.ref.name == chosen.ref.name]
    elements = [access for access in group if not access.ref.slices and not access.ref.view]
    if chosen not in elements:
        raise Refused(f"{spell(chosen.ref)} is an operand of a library node, or goes through a view")
    depth = len(accesses.entries[loop.id][0].frames)
    if (chosen.depth_of(chosen.private_to) or 0) >= depth and chosen.private_to is not None:
        raise Refused(f"{chosen.ref.name} exists only inside the loop")
    all_indices, row_sizes = {access: tuple(map(poly, access.index)) for access in elements}, None
    if chosen.strides == (ONE,):
        all_indices, row_sizes = recover_dimensions(elements, accesses, prove=any(access.is_write for access in group))

    def is_near(index: Index) -> bool:
        pairs = zip(index, all_indices[chosen], strict=True)
        return all(a == b or ((a - b).constant is not None and accesses.depth(b.expr()) > depth) for a, b in pairs)

    indices = {
        access: index
        for access, index in all_indices.items()
        if (is_near(index) if with_halo else index == all_indices[chosen])
    }
    spans = [span for dimension in range(len(indices[chosen])) if (span := constant_span(dimension, indices, depth))]
    if len(spans) < len(indices[chosen]):
        raise Refused(
            f"the part of {spell(chosen.ref)} that it touches has no constant size; tile the loops that move through it"
        )
    others = [access for access in group if access not in indices]
    return Tile(indices, others, tuple(start for start, _ in spans), tuple(size for _, size in spans), row_sizes)


def constant_span(dimension: int, indices: dict[Access, Index], depth: int) -> tuple[Poly, int] | None:
    """The start with the smallest constant extent, and that extent, while the outermost `depth` loops stand still."""
    lows = (access.over_loops(index[dimension], False, depth) for access, index in indices.items())
    spans = []
    for start in dict.fromkeys(each for low in lows if low for each in alternatives(low, "max")):
        offsets = {access: index[dimension] - start for access, index in indices.items()}
        ends = [
            [_constant(offset, access, depth, upper) for access, offset in offsets.items()] for upper in (False, True)
        ]
        lowest, highest = ([end for end in side if end is not None] for side in ends)
        if len(lowest) == len(highest) == len(indices):
            spans.append((start + min(lowest), max(max(highest) - min(lowest) + 1, 1)))
    return min(spans, key=lambda span: span[1], default=None)


def _constant(value: Poly, access: Access, depth: int, upper: bool) -> int | None:
    bound = access.over_loops(value, upper, depth)
    parts = alternatives(bound, "min" if upper else "max") if bound else []
    return (min if upper else max)((part.constant for part in parts if part.constant is not None), default=None)


class Naming:
    """Turns atoms back into the program's names, as they are just before the loop and all through it."""

    def __init__(self, loop: Loop, accesses: Accesses) -> None:
        scope, values = accesses.entries[loop.id]
        changing = written(loop)
        usable = {*accesses.liveness.before[loop.id], *(variable_of(frame.atom) for frame in scope.frames)} - changing
        self.changed = written(accesses.program.body)  # These may no longer have the value that was passed.
        self.holders: dict[Expr, Ref] = {Ref(name): Ref(name) for name in usable - values.keys()}
        self.holders |= {value: Ref(name) for name, value in values.items() if name in usable}
        self.holders |= {Ref(frame.atom): Ref(variable_of(frame.atom)) for frame in scope.frames}

    def outside(self, expr: Expr) -> Expr:
        return self._named(expr, inside=False)

    def inside(self, expr: Expr) -> Expr:
        return self._named(expr, inside=True)

    def _named(self, expr: Expr, inside: bool) -> Expr:
        if isinstance(expr, Ref) and (
            expr.name.startswith("@") or (inside and "#" in expr.name and expr not in self.holders)
        ):
            return Ref(variable_of(expr.name))
        is_argument = isinstance(expr, Ref) and expr.is_scalar and is_name(expr.name)
        if isinstance(expr, Ref) and is_argument and expr.name not in self.changed:
            return expr
        divides = isinstance(expr, Op) and expr.op in ("floordiv", "mod", "tdiv", "trem") and not integer(expr.args[1])
        if not isinstance(expr, Ref) and not divides:
            return map_parts(expr, lambda part: self._named(part, inside))
        if expr not in self.holders:
            raise Refused("the elements that it touches depend on data that is not known before the loop")
        return self.holders[expr]
