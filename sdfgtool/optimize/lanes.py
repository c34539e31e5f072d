"""Proposes the SIMD lanes for an outer loop. Otherwise the innermost loops have them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.analysis.updates import update_op
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.nodes import If, Loop, Node, Program, Tasklet
from sdfgtool.ir.tree import describe, every, is_innermost, outermost_loops, splice
from sdfgtool.model.core import MOST_LOOPS, usual_vectors
from sdfgtool.optimize.attempts import Attempts, Remark, nest_name
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import multiplies_small_blocks
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.schedules.vectorize import VectorLanes


def place_lanes(attempts: Attempts, target: Target, node: Node | None = None) -> None:
    """In the whole program, or in one nest."""
    for loop in [node] if isinstance(node, Loop) else outermost_loops(node or attempts.program.body):
        if loop.lanes:
            continue
        with attempts.trying("placing the lanes", loop):
            inside = partial(_inside, attempts, target, loop)
            if (vectors := _vectors_for(loop, attempts)) and _is_promising(loop, vectors, attempts, target):
                here = partial(attempts.apply, VectorLanes(loop, vectors))
                compete(attempts, target, loop, {"lanes further in": inside, f"lanes on loop {loop.var}": here})
            else:
                inside()


def _inside(attempts: Attempts, target: Target, loop: Loop) -> None:
    if not is_innermost(loop):
        place_lanes(attempts, target, loop.body)
    elif loop.kind == "for" and every(If, loop) and not is_short(loop, attempts.containers):
        # Beside a search for a best value, the back end needs leave to reorder a sum.
        chosen = selections(loop, set(), attempts.containers)
        if chosen and any(update_op(each, attempts.containers) for each in every(Tasklet, loop)):
            attempts.apply(VectorLanes(loop, usual_vectors(loop, len(chosen))))


def _vectors_for(loop: Loop, attempts: Attempts) -> int:
    """0 unless it is an outer loop that could have lanes."""
    loops, containers = every(Loop, loop), attempts.containers
    if loop.kind == "for" or not 1 < len(loops) <= MOST_LOOPS or any(each.is_scheduled or each.lanes for each in loops):
        return 0
    if is_short(loop, containers) or unfit_for_lanes(loop, containers) or multiplies_small_blocks(loop, containers):
        return 0
    return usual_vectors(loop, len(loop.reductions))


def _is_promising(loop: Loop, vectors: int, attempts: Attempts, target: Target) -> bool:
    """Asking the model is quicker than the step's proof."""
    if not target.model:
        return False
    program = attempts.program
    marked = replace(program, body=splice(program.body, loop.id, [replace(loop, lanes=vectors)]))
    before, after = target.model.differences([program, marked])
    return after < before


def lane_remarks(program: Program) -> list[Remark]:
    """Which loops the CPU's back end gives lanes, and why it gives none to the innermost loops that are left."""
    lowered = compiling_backend("cpu").lower(program, "schedule")

    def remarks(node: Node, nest: str | None) -> Iterator[Remark]:
        for loop in outermost_loops(node):
            shown = replace(loop, id=lowered.origins.get(loop.id, loop.id))
            name = nest or nest_name(shown)
            if loop.lanes:
                yield Remark(
                    name, f"{describe(shown)} has lanes" + f", {loop.lanes} vectors side by side" * (loop.lanes > 1)
                )
            elif outermost_loops(loop):
                yield from remarks(loop, name)
            else:
                yield Remark(
                    name, f"{describe(shown)} has no lanes: {lowered.remarks[loop.id].partition(': ')[2]}", True
                )

    return list(dict.fromkeys(remarks(lowered.body, None)))
