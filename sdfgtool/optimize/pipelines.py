"""Proposes to fuse the stages of stencils."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement
from sdfgtool.ir.tree import children, describe, flatten, mentioned, only_inner_loop, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import is_dense, is_short
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.storage.fuse_pipeline import FusePipeline, TilePipeline, pipeline_of
from sdfgtool.transforms.storage.pipeline import Misfit, Pipeline, is_narrow, is_sweep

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
        """It may lie in short maps, as over the components of a field."""
        if isinstance(node, Loop) and node.kind == "map" and is_narrow(node) and (inner := only_inner_loop(node)):
            return self.is_stencil(inner)
        if not isinstance(node, Loop) or node.proven:
            return False
        return is_sweep(node) and not is_dense(node, self.attempts.containers)

    def is_obstacle(self, node: Node) -> bool:
        return not self.is_stencil(node) and _holds_sweep(node)

    def is_time_loop(self, loop: Loop) -> bool:
        body = flatten(loop.body).children
        if len(body) > _LONGEST or not any(map(self.is_stencil, body)) or any(map(self.is_obstacle, body)):
            return False
        return not is_dense(loop, self.attempts.containers, 4)

    def rows_outermost(self, statement: Statement) -> Statement:
        if not isinstance(statement, Loop) or not is_narrow(statement) or not self.is_stencil(statement):
            return statement
        self.rows_outermost(only_inner_loop(statement) or statement)
        outcome = self.attempts.apply(LoopInterchange(self.attempts.context.loop(statement.id)))
        return self.attempts.context.loop(outcome.results["outer"] if outcome else statement.id)

    def tile(self, time: Loop, rows: int) -> None:
        """With as many steps in a pass as trail the first by so many rows."""
        attempts, before, nest = self.attempts, self.attempts.state, self.attempts.nest_of(time)
        for statement in flatten(time.body).children:
            self.rows_outermost(statement)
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

    def hands_over(self, run: list[Statement]) -> bool:
        changed: set[str] = set()
        for sweep in filter(_holds_sweep, run):
            if not changed.isdisjoint(mentioned(sweep)):
                return True
            changed.update(name for name in written(sweep) if self.attempts.containers[name].shape)
        return False

    def fuse_all(self, line: Iterable[Statement]) -> None:
        for run in list(self.runs(line)):
            before = self.attempts.state
            if not self.fuse(list(map(self.rows_outermost, run))):
                self.attempts.state = before

    def fuse(self, run: list[Statement]) -> bool:
        """Cuts the run at each statement that does not fit."""
        attempts, sweeps = self.attempts, [each for each in run if isinstance(each, Loop) and is_sweep(each)]
        if not self.hands_over([*sweeps]):
            return False
        step = FusePipeline(first := sweeps[0], last := sweeps[-1], self.strips)
        try:
            *_, pipeline = step.pipeline(attempts.context)
        except Misfit as misfit:
            places = [each.id for each in run]
            at = max(places.index(misfit.statement.id), places.index(first.id) + 1)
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


def _holds_sweep(node: Node) -> bool:
    return is_sweep(node) or any(map(_holds_sweep, children(node)))
