"""Proposes to fuse stages of stencils and products."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement
from sdfgtool.ir.tree import children, describe, flatten, mentioned, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import is_dense, is_short
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.storage.fuse_pipeline import FusePipeline, TilePipeline, pipeline_of
from sdfgtool.transforms.storage.pipeline import Misfit, is_sweep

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
        if isinstance(node, Loop) and self.tile(node):
            return
        inner = flatten(node).children if isinstance(node, Sequence) else children(node)
        if isinstance(node, Sequence):
            for run in self.runs(flatten(node).children):
                compete(self.attempts, self.target, run[0], {"rolling buffers": partial(self.fuse, run)})
        for child in inner:
            if not is_sweep(child):
                self.visit(child)

    def is_stencil(self, node: Node) -> bool:
        return (
            isinstance(node, Loop)
            and is_sweep(node)
            and not node.proven
            and not is_dense(node, self.attempts.containers)
        )

    def tile(self, time: Loop) -> bool:
        body = flatten(time.body).children
        if len(body) > _LONGEST or not any(map(self.is_stencil, body)) or is_dense(time, self.attempts.containers, 4):
            return False
        try:
            _, pipeline = pipeline_of(time, self.attempts.context)
        except Refused:
            return False
        steps = max(self.target.choices.time_tile // max(pipeline.lag_per_run, 1), 2)
        candidates = {
            f"{steps} time steps in a pass": partial(self.tile_by, time, steps),
            "rolling buffers": partial(self.fuse_all, body),
        }
        return compete(self.attempts, self.target, time, candidates)

    def tile_by(self, time: Loop, steps: int) -> None:
        nest = self.attempts.nest_of(time)
        if self.attempts.apply(TilePipeline(time, steps, self.strips)):
            self.attempts.remark(nest, f"did {steps} steps of {describe(time)} in each pass over the rows, in strips")

    def runs(self, line: tuple[Statement, ...]) -> Iterator[list[Statement]]:
        """Stretches with several sweeps, and with nothing larger between them."""
        run: list[Statement] = []
        for statement in (*line, None):
            is_obstacle = statement is None or (not self.is_stencil(statement) and _holds_sweep(statement))
            if is_obstacle or len(run) == _LONGEST:
                yield from [run] * self.hands_over(run)
                run = []
            if statement and not is_obstacle:
                run.append(statement)

    def hands_over(self, run: list[Statement]) -> bool:
        sweeps = list(filter(is_sweep, run))
        return any(
            self.attempts.containers[name].shape
            for at, first in enumerate(sweeps)
            for second in sweeps[at + 1 :]
            for name in written(first) & mentioned(second)
        )

    def fuse_all(self, line: tuple[Statement, ...]) -> None:
        for run in self.runs(line):
            self.fuse(run)

    def fuse(self, run: list[Statement]) -> None:
        """Cuts the run at each statement that does not fit."""
        attempts = self.attempts
        if not self.hands_over(run):
            return
        first, *_, last = (each for each in run if isinstance(each, Loop) and is_sweep(each))
        step = FusePipeline(first, last, self.strips)
        try:
            step.pipeline(attempts.context)
        except Misfit as misfit:
            at = max(run.index(misfit.statement), run.index(first) + 1)
            self.fuse(run[:at])
            self.fuse(run[at:])
            return
        nests = [attempts.nest_of(each) for each in run if isinstance(each, Loop)]
        if outcome := attempts.apply(step):
            nest = attempts.nest_of(attempts.context.loop(outcome.results["strips"]))
            attempts.merge_remarks(nests, nest)
            attempts.remark(nest, f"fused {describe(first)} to {describe(last)} into one pass over the rows, in strips")


def _holds_sweep(node: Node) -> bool:
    return is_sweep(node) or any(map(_holds_sweep, children(node)))


def fuse_product_chains(attempts: Attempts, target: Target) -> None:
    pass
