"""Proposes schedules for nests with parts that are not affine: pivots, periodic subscripts and tests of the index."""

from __future__ import annotations

from functools import partial

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Tasklet
from sdfgtool.ir.tree import describe, every, is_innermost
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.library import call_blas
from sdfgtool.optimize.normalizing import normalize
from sdfgtool.optimize.scheduling import Scheduler
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import has_bent_subscripts, loops_over_components
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.loops.delay_update import DelayUpdate
from sdfgtool.transforms.loops.interior import Interior, SplitInterior
from sdfgtool.transforms.loops.residues import StepOverResidues, residue_test
from sdfgtool.transforms.loops.trailing_update import update_nests
from sdfgtool.transforms.loops.wrap import SplitAtWrap, wraps_once
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.schedules.unroll import UnrollTransform
from sdfgtool.transforms.schedules.vectorize import VectorLanes

_VECTORS_IN_PANEL = 8  # In a row of it: enough terms for a product to hide the loads and stores of its result.


def split_index_sets(attempts: Attempts, target: Target) -> None:
    for loop in every(Loop, attempts.program.body):
        if residue_test(loop):
            compete(attempts, target, loop, {"a step in place of the test": partial(_step_over, loop.id, attempts)})


def schedule_irregular(attempts: Attempts, target: Target) -> None:
    """After fusion, which split loops would hinder."""
    normalize(attempts, target)
    for loop in every(Loop, attempts.program.body):
        for update in update_nests(loop)[:1]:
            delaying = partial(_delay, loop.id, update.id, attempts, target)
            tiling = partial(Scheduler(attempts, target).nest, loop, has_threads=False)
            if attempts.loop(loop.id) is loop:
                compete(attempts, target, loop, {"delayed updates": delaying, "tiles": tiling})
    for loop in every(Loop, attempts.program.body)[::-1]:
        if present := attempts.loop(loop.id):
            with attempts.trying("splitting a range", present):
                _straighten(present, attempts, target)
    for loop in every(Loop, attempts.program.body):
        if loops_over_components(loop, attempts.containers):
            compete(attempts, target, loop, {"lanes around the components": partial(_lanes_around, loop.id, attempts)})


def _delay(loop_id: int, update_id: int, attempts: Attempts, target: Target) -> None:
    loop, update = attempts.context.loop(loop_id), attempts.context.loop(update_id)
    element = max(attempts.containers[each.target.name].dtype.size for each in every(Tasklet, update))
    size = _VECTORS_IN_PANEL * max(target.machine.vector_bytes // element, 1)
    if is_short(loop, attempts.containers) or not (outcome := attempts.apply(DelayUpdate(loop, update, size))):
        return
    blocks = attempts.context.loop(outcome.results["blocks"])
    attempts.remark(attempts.nest_of(blocks), f"delayed the updates of {describe(update)}, to apply {size} at once")
    if target.choices.blas and not attempts.program.strict_fp:
        call_blas(attempts, attempts.context.loop(outcome.results["product"]))


def _step_over(loop_id: int, attempts: Attempts) -> None:
    if attempts.apply(StepOverResidues(loop := attempts.context.loop(loop_id))):
        attempts.remark(attempts.nest_of(loop), f"gave {describe(loop)} a step in place of its test")
        attempts.apply(Parallelize())


def _straighten(loop: Loop, attempts: Attempts, target: Target) -> None:
    """For a loop that will have the lanes. Affine subscripts are a normal form, whereas tests may stay as masks."""
    if is_short(loop, attempts.containers) or loop.is_scheduled or poly(loop.step).constant not in (1, -1):
        return
    if not (is_innermost(loop) or loop.lanes or loops_over_components(loop, attempts.containers)):
        return
    wraps, interior = wraps_once(loop, attempts.program), Interior(loop, attempts.program)
    if [names(wrap.args[0]) - names(wrap.args[1]) != {loop.var} for wrap, _ in wraps] == [True]:
        _split(SplitAtWrap, loop.id, attempts)
    elif interior.limits and has_bent_subscripts(loop, attempts.containers):
        _split(SplitInterior, loop.id, attempts)
    elif interior.limits:
        compete(attempts, target, loop, {"loops for the edges": partial(_split, SplitInterior, loop.id, attempts)})


def _split(step: type[SplitAtWrap | SplitInterior], loop_id: int, attempts: Attempts) -> None:
    if outcome := attempts.apply(step(loop := attempts.context.loop(loop_id))):
        attempts.remark(attempts.nest_of(loop), f"split the range of {describe(loop)} where its subscripts wrap or end")
        attempts.apply(Simplify())
        for part in filter(None, map(attempts.loop, outcome.results.values())):
            if part.kind == "for":
                attempts.apply(Parallelize(part))


def _lanes_around(loop_id: int, attempts: Attempts) -> None:
    if attempts.apply(VectorLanes(loop := attempts.context.loop(loop_id))):
        for inner in every(Loop, loop.body):
            attempts.apply(UnrollTransform(attempts.context.loop(inner.id)))
