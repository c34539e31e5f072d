"""Lays each kernel's loops along the axes of its grid, and says what the launch needs to know.

Afterwards each kernel lies in a `Launch`, and each loop of its grid names its axis.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from math import prod

from sdfgtool.analysis.kernels import (
    AXES,
    MOST_THREADS,
    Grid,
    cooperates,
    fits_block,
    grid_of,
    highest,
    is_rectangular,
    loops_around,
)
from sdfgtool.analysis.staging import shared_buffers
from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import maximum, poly, product, trip_count
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.expr import ONE, Expr, const, integer, names, parts
from sdfgtool.ir.lowered import ANY_SIZE, Launch, Lowered, Lowering, Update
from sdfgtool.ir.nodes import Loop, Node, Statement, Threads
from sdfgtool.ir.tree import children, describe, escaping_jumps, every, only_inner_loop, rewrite

_UNKNOWN_TRIPS = 32


def form_grids(program: Lowered) -> Lowered:
    draft, kernels = Lowering(program), {kernel.id for kernel in kernels_in(program.body)}

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in kernels:
            return [node]
        grid = grid_of(node, draft.containers)
        trips = tuple(_most_trips(loops, node) for loops in grid.axes)
        launch = Launch((), name=f"kernel_{node.id}" if node.id > 0 else "kernel", trips=trips, id=draft.private_id())
        draft.derive(launch, node)
        return [_in_blocks(grid, launch) if grid.has_teams else _in_threads(grid, launch, draft)]

    return draft.finish(rewrite(program.body, visit))


def grid_in(code: Node, launch: Launch) -> Grid:
    """The grid that `form_grids` has laid out in the launch's code. Other statements may lie between its loops."""
    loops = tuple(loop for loop in every(Loop, code) if loop.schedule == "gpu_device")
    axes = tuple(tuple(loop for loop in loops if loop.threads and loop.threads.axis == axis) for axis in AXES)
    return Grid(loops, axes, launch.block, is_fixed=min(launch.block) > 0)


def teams_in(grid: Grid) -> dict[int, tuple[Loop, ...]]:
    """The nests that the threads of a block share, by the id of the first loop of each."""

    def team(first: Loop) -> tuple[Loop, ...]:
        inner = only_inner_loop(first)
        return (first, *(team(inner) if inner and inner.schedule == "gpu_block" else ()))

    return {first.id: team(first) for first in kernels_in(grid.body)}


def is_joint(node: Node) -> bool:
    """Whether all threads of a block must follow this control flow, since it holds or may skip what they share."""
    return bool(kernels_in(node) or escaping_jumps(node) or (cooperates(node) and children(node)))


def total_trips(loops: Iterable[Loop]) -> Expr:
    counts = [trip_count(loop.start, loop.stop, loop.step) for loop in loops]
    return (counts[0] if len(counts) == 1 else product(poly(maximum(0, count)) for count in counts)).expr()


def _most_trips(loops: tuple[Loop, ...], kernel: Loop) -> Expr:
    """For the host. Threads stride through their loops, so a poor guess costs only time."""
    if not loops:
        return ONE
    if loops == (kernel,):
        return total_trips(loops)
    counts = (highest(total_trips([loop]), loops_around(loop.id, kernel), kernel) for loop in loops)
    return product(poly(maximum(0, count or const(_UNKNOWN_TRIPS))) for count in counts).expr()


def _in_threads(grid: Grid, launch: Launch, draft: Lowering) -> Launch:
    """The axes of reductions go inside, where a thread can gather many updates."""
    is_fixed = grid.is_fixed or bool(shared_buffers(grid, draft.containers))
    block = grid.block if is_fixed else tuple(ANY_SIZE if loops else 1 for loops in grid.axes)
    gathers = tuple(axis for axis, loops in enumerate(grid.axes) if _reduces(loops, grid))
    order = _outside_in(grid)
    if is_rectangular(grid.loops):
        order.sort(key=gathers.__contains__)
    return replace(launch, children=(_nested(grid, order, block),), block=block, gathers=gathers)


def _in_blocks(grid: Grid, launch: Launch) -> Launch:
    kernel, teams = grid.loops[0], teams_in(grid).values()
    launch = replace(launch, children=(_nested(grid, _outside_in(grid), (1,) * len(AXES)),))
    shapes = {tuple(integer(total_trips([loop])) or 0 for loop in reversed(team)) for team in teams}
    if cooperates(kernel):
        shape, *others = shapes
        if others or len(shape) > len(AXES) or min(shape) < 1 or not fits_block(shape):
            raise Unsupported(
                f"{describe(kernel)}, whose C++ code counts on its threads, while its thread-block maps do not "
                "all have one constant shape that fits a block"
            )
        return replace(launch, block=shape)
    if min(map(min, shapes)) > 0 and (largest := max(map(prod, shapes))) <= MOST_THREADS:
        return replace(launch, block=(largest,))
    return replace(launch, block=(ANY_SIZE,), team=reduce(maximum, (_most_trips(team, kernel) for team in teams)))


def _outside_in(grid: Grid) -> list[int]:
    used = (axis for axis, loops in enumerate(grid.axes) if loops)
    return sorted(used, key=lambda axis: grid.loops.index(grid.axes[axis][0]))


def _reduces(loops: tuple[Loop, ...], grid: Grid) -> bool:
    """Whether their iterations all update the same elements."""
    counters = {loop.var for loop in loops}
    updates = (each for each in every(Update, grid.body) if not counters.isdisjoint(each.across))
    return any(counters.isdisjoint(names(*parts(each.target))) for each in updates)


def _nested(grid: Grid, order: list[int], block: tuple[int, ...]) -> Loop:
    """The bodies keep their places, and so the innermost its locals."""
    loops = [replace(loop, threads=Threads(AXES[axis], block[axis])) for axis in order for loop in grid.axes[axis]]
    nest = replace(loops[-1], body=grid.body)
    for loop, former in zip(loops[-2::-1], grid.loops[-2::-1], strict=True):
        nest = replace(loop, body=replace(former.body, children=(nest,)))
    return nest
