"""Proposes to fuse the stages of stencils."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, evaluate, trip_count
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement
from sdfgtool.ir.tree import children, describe, every, flatten, mentioned, only_inner_loop, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import has_high_reuse
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary
from sdfgtool.transforms.loops.distribute import LoopDistribute
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.storage.fuse_pipeline import FusePipeline, TilePipeline, pipeline_of
from sdfgtool.transforms.storage.pipeline import Misfit, Pipeline, is_narrow, is_sweep
from sdfgtool.transforms.storage.wrapping import is_near

_STRIPS_PER_THREAD = 4  # Spare ones let the others help a thread that is held up.
_LONGEST = 48  # Statements in one pipeline.


def fuse_pipelines(attempts: Attempts, target: Target) -> None:
    _Pipelines(attempts, target).visit(attempts.program.body)


class _Pipelines:
    def __init__(self, attempts: Attempts, target: Target) -> None:
        self.attempts, self.target = attempts, target
        self.strips = _STRIPS_PER_THREAD * target.machine.threads

    def visit(self, node: Node) -> None:
        """Leaves alone what lies in a parallel loop, where each thread has only a slice to keep in its cache."""
        if isinstance(node, Loop) and node.kind != "for" and not is_short(node, self.attempts.containers):
            return
        if isinstance(node, Loop) and self.is_time_loop(node):
            rows = self.target.choices.time_tile
            candidates = {
                "time tiles": partial(self.tile, node, rows),
                "shallow time tiles": partial(self.tile, node, rows // 2),
                "rolling buffers": partial(self.fuse_all, flatten(node.body).children),
            }
            compete(self.attempts, self.target, node, candidates)
            return
        inner = flatten(node).children if isinstance(node, Sequence) else children(node)
        if isinstance(node, Sequence):
            for run in self.runs(flatten(node).children):
                compete(self.attempts, self.target, run[0], {"rolling buffers": partial(self.fuse_all, run)})
        for child in inner:
            if not self.is_stencil(child):
                self.visit(child)

    def is_stencil(self, node: Node) -> bool:
        """Several may lie in a short map, as over the components of a field."""
        if isinstance(node, Loop) and _is_over_components(node):
            return self.is_pipeline(flatten(node.body).children)
        if not isinstance(node, Loop) or node.is_scheduled:
            return False
        return is_sweep(node) and not has_high_reuse(node, self.attempts.containers)

    def is_obstacle(self, node: Node) -> bool:
        return not self.is_stencil(node) and bool(_sweeps(node))

    def is_pipeline(self, body: tuple[Statement, ...]) -> bool:
        return len(body) <= _LONGEST and any(map(self.is_stencil, body)) and not any(map(self.is_obstacle, body))

    def is_time_loop(self, loop: Loop) -> bool:
        is_fit = loop.kind == "for" and self.is_pipeline(flatten(loop.body).children)
        return is_fit and not has_high_reuse(loop, self.attempts.containers, 4)

    def rows_outermost(self, statements: Collection[Statement]) -> list[Statement]:
        """The same statements, with the maps over components moved inside the loops over rows."""
        lengths = {_length(sweep) for each in statements for sweep in _sweeps(each)}
        return [new for each in statements for new in self.sunk(each, lengths)]

    def sunk(self, loop: Statement, lengths: set[Poly]) -> list[Statement]:
        attempts = self.attempts
        if not isinstance(loop, Loop) or not _is_over_components(loop):
            return [loop]
        if not any(is_near(_length(each) - length) for each in every(Loop, loop.body) for length in lengths):
            return [loop]
        if not (inner := only_inner_loop(loop)):
            for name in sorted(name for name in flatten(loop.body).locals if attempts.containers[name].shape):
                attempts.apply(ExpandTemporary(attempts.context.loop(loop.id), name))
            outcome = attempts.apply(LoopDistribute(attempts.context.loop(loop.id)))
            if not outcome:
                return [attempts.context.loop(loop.id)]
            parts = (attempts.context.loop(outcome.results[part]) for part in ("first", "second"))
            return [new for each in parts for new in self.sunk(each, lengths)]
        if len(self.sunk(inner, lengths)) > 1:
            return self.sunk(attempts.context.loop(loop.id), lengths)
        outcome = attempts.apply(LoopInterchange(attempts.context.loop(loop.id)))
        return [attempts.context.loop(outcome.results["outer"] if outcome else loop.id)]

    def tile(self, time: Loop, rows: int) -> None:
        """With as many steps in a pass as trail the first by so many rows."""
        attempts, before, nest = self.attempts, self.attempts.state, self.attempts.nest_of(time)
        self.rows_outermost(flatten(time.body).children)
        time = attempts.context.loop(time.id)
        try:
            steps = max(rows // max(pipeline_of(time, attempts.context)[1].lag_per_run, 1), 2)
        except Refused as refusal:
            steps, attempts.refusal = 0, str(refusal)
        if steps and attempts.apply(TilePipeline(time, steps, self.strips)):
            attempts.remark(nest, f"did {steps} steps of {describe(time)} in each pass over the rows, in strips")
        else:
            attempts.state = before
            attempts.remark(nest, f"the steps of {describe(time)} do not overlap: {attempts.refusal}", is_obstacle=True)

    def runs(self, line: Iterable[Statement]) -> Iterator[list[Statement]]:
        """Stretches with several sweeps, and with nothing larger between them."""
        run: list[Statement] = []
        for statement in (*line, None):
            is_obstacle = statement is None or self.is_obstacle(statement)
            if is_obstacle or len(run) == _LONGEST:
                yield from [run] * self.hands_over(run)
                run = []
            if statement and not is_obstacle:
                run.append(statement)

    def hands_over(self, run: Iterable[Statement]) -> bool:
        changed: set[str] = set()
        for sweep in (sweep for each in run for sweep in _sweeps(each)):
            if not changed.isdisjoint(mentioned(sweep)):
                return True
            changed.update(name for name in written(sweep) if self.attempts.containers[name].shape)
        return False

    def fuse_all(self, line: Iterable[Statement]) -> None:
        for run in list(self.runs(line)):
            before = self.attempts.state
            if not self.fuse(self.rows_outermost(run)):
                obstacles = (each for each in self.attempts.state.remarks[len(before.remarks) :] if each.is_obstacle)
                self.attempts.state = replace(before, remarks=(*before.remarks, *obstacles))

    def fuse(self, run: list[Statement]) -> bool:
        """Cuts the run at each statement that does not fit."""
        attempts, sweeps = self.attempts, [each for each in run if isinstance(each, Loop) and is_sweep(each)]
        if not self.hands_over(sweeps):
            return False
        step = FusePipeline(first := sweeps[0], last := sweeps[-1], self.strips)
        try:
            *_, pipeline = step.pipeline(attempts.context)
        except Misfit as misfit:
            places = [each.id for each in run]
            at = max(places.index(misfit.statement.id), places.index(first.id) + 1)
            nest = attempts.nest_of(misfit.statement)
            attempts.remark(nest, f"a pipeline ends where {misfit}", is_obstacle=True)
            return self.fuse(run[:at]) | self.fuse(run[at:])
        nests = [attempts.nest_of(each) for each in run if isinstance(each, Loop)]
        if outcome := attempts.apply(replace(step, least_points=self.least_points(pipeline))):
            nest = attempts.nest_of(attempts.context.loop(outcome.results["strips"]))
            attempts.merge_remarks(nests, nest)
            attempts.remark(nest, f"fused {describe(first)} to {describe(last)} into one pass over the rows, in strips")
        return bool(outcome)

    def least_points(self, pipeline: Pipeline) -> int:
        """While the arrays fit in the second caches, the seams would cost more than the strips save."""
        if evaluate(pipeline.points().expr(), self.target.sizes) is not None:
            return 0  # The model can tell.
        used = (pipeline.containers[name] for name in frozenset[str]().union(*map(mentioned, pipeline.statements)))
        point_bytes, machine = (
            sum(each.dtype.size for each in used if len(each.shape) > 1 or each.name in pipeline.arrays),
            self.target.machine,
        )
        return machine.second_cache * machine.threads // max(point_bytes, 1)


def _sweeps(node: Node) -> list[Loop]:
    """The outermost ones, the node itself included."""
    if isinstance(node, Loop) and is_sweep(node):
        return [node]
    return [sweep for child in children(node) for sweep in _sweeps(child)]


def _is_over_components(loop: Loop) -> bool:
    return loop.kind == "map" and is_narrow(loop)


def _length(loop: Loop) -> Poly:
    return trip_count(loop.start, loop.stop, loop.step)
