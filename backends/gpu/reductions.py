"""Gives each thread an accumulator for each reduction whose target holds still, and makes all other updates atomic.

                                                    x_part = 0
for j in reduce_range(M, axis="x"):                 for j in reduce_range(M, axis="x"):
    x[i] = x[i] + A[i, j]                   ->          x_part = x_part + A[i, j]
                                                    with total(x_part, "add", over="warp"):
                                                        if x_part != 0:
                                                            atomic(x[i], x[i] + x_part)
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from sdfgtool.analysis.kernels import Grid
from sdfgtool.backends.gpu.grids import grid_in, teams_in
from sdfgtool.backends.lowering.accumulate import with_accumulators
from sdfgtool.backends.lowering.schedule import holds_still
from sdfgtool.ir.lowered import WHOLE_WARPS, Atomic, Launch, Lowered, Lowering, Total, Update
from sdfgtool.ir.nodes import Loop, Operation, Sequence, Statement
from sdfgtool.ir.tree import every, map_operations, rewrite

Scope = Literal["warp", "block"]


def accumulate_in_kernels(program: Lowered) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Launch) or not every(Update, node):
            return [node]
        grid = grid_in(node, node)
        return [(_in_blocks if grid.has_teams else _in_threads)(node, grid, draft)]

    return draft.finish(rewrite(program.body, visit))


def _in_threads(launch: Launch, grid: Grid, draft: Lowering) -> Sequence:
    """An accumulator lies around the outermost axis along which its target holds still."""
    firsts = sorted((loops[0] for loops in grid.axes if loops), key=grid.loops.index)
    places = {
        update.id: next((loop.id for loop in firsts if holds_still(update, loop)), None)
        for update in every(Update, launch)
    }
    # The lanes of a warp are neighbours along x, and agree on y and z if the block has whole warps along x.
    around_x = [] if grid.is_fixed else [loop.id for loop in firsts[: firsts.index(grid.axes[0][0]) + 1]]

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in places.values():
            return [node]
        scope: Scope | None = "block" if node.id == firsts[0].id else "warp" if node.id in around_x else None
        updates = [each for each in every(Update, node) if places.get(each.id) == node.id]
        return [_gathered(node, updates, scope, draft, is_contended=True)]

    if not set(around_x).isdisjoint(places.values()):
        launch = replace(launch, block=(WHOLE_WARPS, *launch.block[1:]))
    return _with_atomics(rewrite(launch, visit), grid.loops, draft)


def _in_blocks(launch: Launch, grid: Grid, draft: Lowering) -> Sequence:
    teams = teams_in(grid)

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in teams:
            return [node]
        counters = {loop.var for loop in teams[node.id]}
        updates = [each for each in every(Update, node) if counters & set(each.across) and holds_still(each, node)]
        return [_gathered(node, updates, "block", draft, is_contended=False) if updates else node]

    spread = [*grid.loops, *(loop for team in teams.values() for loop in team)]
    return _with_atomics(rewrite(launch, visit), spread, draft)


def _gathered(loop: Loop, updates: list[Update], scope: Scope | None, draft: Lowering, is_contended: bool) -> Sequence:
    """`is_contended` says that the loop's iterations lie in several blocks, each of which merges its own share."""
    loop, accumulators = with_accumulators(loop, updates, draft, is_atomic=is_contended)
    merges = [
        Total((each.merge,), part=each.part, op=each.op, over=scope, id=draft.private_id()) if scope else each.merge
        for each in accumulators
    ]
    statements = draft.sequence([*(each.start for each in accumulators), loop, *merges])
    return replace(statements, locals=tuple(each.part.name for each in accumulators))


def _with_atomics(code: Sequence, spread: Iterable[Loop], draft: Lowering) -> Sequence:
    """A scalar is the thread's own."""
    counters = {loop.var for loop in spread}

    def change(node: Operation) -> Operation:
        if not isinstance(node, Update) or counters.isdisjoint(node.across):
            return node
        is_shared = bool(draft.containers[node.target.name].shape)
        return Atomic(node.target, node.value, node.op, id=node.id, source=node.source) if is_shared else node

    return map_operations(code, change)
