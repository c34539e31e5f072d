"""Perfectly nested loops that may run in any order, and so can be tiled together."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from sdfgtool.analysis.extremes import extreme, value_range
from sdfgtool.analysis.short_loops import SHORT, is_at_most
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, direction, maximum, minimum, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import is_innermost, splice
from sdfgtool.transforms.loops.legality import (
    reproven,
    require_all_iterations,
    require_movable_range,
    require_no_reversal,
    require_same_side,
)
from sdfgtool.transforms.loops.ranges import swapped
from sdfgtool.transforms.loops.strides import array_accesses, count_strided, reuses_writes
from sdfgtool.transforms.loops.tiling import tile_end, tile_loop
from sdfgtool.transforms.step import Context

Limits = dict[str, tuple[Poly, Poly]]


def require_extensible(band: list[Loop], inner: Loop, context: Context) -> None:
    """Refuses unless no dependence of the band runs backwards in the next loop, and that loop's range can be boxed."""
    require_all_iterations(inner)
    require_same_side(band[-1], inner)
    require_movable_range(inner)
    outer_variables = {loop.var for loop in band}
    is_strided = poly(inner.step).constant not in (1, -1)
    if names(inner.step) & outer_variables or (is_strided and names(inner.start) & outer_variables):
        raise Refused(f"the values that loop {inner.var} hits change with the loops around it")
    _hull(inner, {loop.var: value_range(loop.start, loop.stop, loop.step) for loop in band})
    for carrier in range(len(band)):
        order = "=" * carrier + "<" + "*" * (len(band) - carrier - 1) + ">"
        require_no_reversal(context, band[0], order, f"tiling it with loop {inner.var}")


def _hull(loop: Loop, limits: Limits) -> Loop:
    """The loop over all the values that it takes while the outer variables stay within their limits."""
    rising = direction(loop.step) > 0
    start: Poly | None = poly(loop.start)
    stop: Poly | None = poly(loop.stop)
    for name, interval in reversed(limits.items()):
        start, stop = (
            start and extreme(start, name, interval, not rising),
            stop and extreme(stop, name, interval, rising),
        )
    if start is None or stop is None:
        raise Refused(f"the range of loop {loop.var} is not affine in the loops around it")
    return replace(loop, start=start.expr(), stop=stop.expr())


def tile_band(band: list[Loop], context: Context, size: int, inner_size: int) -> tuple[Context, list[int]]:
    """The tiled program, and the ids of the band's loops that reuse the elements that they write. Loops that fit in
    one tile get no tile loop; if all do, nothing changes."""
    draft, accesses = Draft(context.program), array_accesses(band[0], context)
    innermost = min(band[::-1], key=lambda loop: count_strided(loop, accesses)) if is_innermost(band[-1]) else None
    tiles: list[Loop] = []
    points: list[Loop] = []
    limits: Limits = {}
    doubtful: list[int] = []
    for level, loop in enumerate(band):
        hull, length = _hull(loop, limits), inner_size if loop is innermost else size
        made = [loop]
        if not is_at_most(hull, length):
            tile = tile_loop(hull, length, draft)
            made = [
                replace(tile, schedule="sequential") if loop.schedule == "vector" else tile,
                _within(loop, hull, tile),
            ]
            hull = replace(hull, start=Ref(tile.var), stop=tile_end(hull, tile))
        tiles += made[:-1]
        points += made[-1:]
        limits[loop.var] = value_range(hull.start, hull.stop, hull.step)
        if any(outer.kind != "map" for outer in band[:level]):
            doubtful += [each.id for each in made]
    if not tiles:
        return context, []
    reusing = [loop.id for loop in band if innermost and loop is not innermost and reuses_writes(loop, accesses)][-1:]
    for loop_id in [*reusing, *([innermost.id] if innermost else [])]:
        points = _sunk(points, loop_id)
    nest = nested([*tiles, *points], [*(tile.body for tile in tiles), *(loop.body for loop in band)])
    program = draft.finish(splice(context.program.body, band[0].id, [nest]))
    return reproven(program, doubtful), [
        loop.id for loop in points[-2:-1] if loop.id in reusing and not is_at_most(loop, SHORT)
    ]


def _sunk(loops: list[Loop], loop_id: int) -> list[Loop]:
    """With one loop as far inside as the ranges allow. Any order is right; this one is only faster."""
    loops = list(loops)
    with suppress(Refused):
        for level in range([loop.id for loop in loops].index(loop_id), len(loops) - 1):
            loops[level : level + 2] = swapped(loops[level], loops[level + 1])
    return loops


def _within(loop: Loop, hull: Loop, tile: Loop) -> Loop:
    first = Ref(tile.var)
    start = first if hull.start == loop.start else (maximum if direction(loop.step) > 0 else minimum)(first, loop.start)
    schedule = "vector" if loop.schedule == "parallel" and is_innermost(loop) else loop.schedule
    schedule = "sequential" if schedule == "parallel" or runs_on_gpu(loop) else schedule
    return replace(loop, start=start, stop=tile_end(loop, tile), schedule=schedule)


def nested(headers: list[Loop], bodies: list[Sequence]) -> Loop:
    """The last body keeps its content; each of the others comes to hold the next loop."""
    nest = replace(headers[-1], body=bodies[-1])
    for header, body in zip(headers[-2::-1], bodies[-2::-1], strict=True):
        nest = replace(header, body=replace(body, children=(nest,)))
    return nest
