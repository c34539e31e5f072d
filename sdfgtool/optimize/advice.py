"""The hottest nests, and the steps that are worth trying on them. A step is named only if it applies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sdfgtool.analysis.cost.report import Report
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import ONE, const
from sdfgtool.ir.nodes import Loop, Node, Operation, Program, Tasklet
from sdfgtool.ir.tree import children, every, is_innermost, only_inner_loop, outermost_loops, path_to
from sdfgtool.model.bottlenecks import Bottlenecks
from sdfgtool.transforms.catalog import describe_step
from sdfgtool.transforms.step import Context, refusing_when_stuck

_HOT_SPOTS, _LEAST_SHARE = 3, 0.02
_LARGEST_NEST = 120  # Operations. The loops inside a larger one are looked at one by one.
_LARGEST_PROGRAM = 1500  # Elements. Beyond it, trying a step takes longer than the whole analysis.
_LEAST_SAVING, _MOST_SUGGESTIONS = 0.15, 3


@dataclass(frozen=True)
class Suggestion:
    """`step` is written as `transform -t` takes it."""

    step: str
    reason: str


def hot_spots(report: Report, bottlenecks: Bottlenecks) -> dict[int, list[Suggestion]]:
    """By the ids of the nests and library nodes, the hottest first."""
    ranked = sorted(_nests(report.program.body), key=lambda node: -(bottlenecks.share(node) or 0))
    hot = [node for node in ranked[:_HOT_SPOTS] if (bottlenecks.share(node) or 0) >= _LEAST_SHARE]
    adviser = _Adviser(report, bottlenecks)
    return {node.id: adviser.suggestions(node) if isinstance(node, Loop) else [] for node in hot}


def _nests(node: Node) -> Iterator[Node]:
    for child in children(node):
        if isinstance(child, Loop) and (is_innermost(child) or len(every(Operation, child)) <= _LARGEST_NEST):
            yield child
        elif isinstance(child, Operation):
            yield from [child] * (not isinstance(child, Tasklet))
        else:
            yield from _nests(child)


class _Adviser:
    def __init__(self, report: Report, bottlenecks: Bottlenecks) -> None:
        self.report, self.bottlenecks = report, bottlenecks

    @cached_property
    def context(self) -> Context:
        context = Context(self.report.program)
        context.dependences = self.report.verdicts.dependences
        return context

    def suggestions(self, nest: Loop) -> list[Suggestion]:
        """Those that the model expects to save much of the nest's time, the best first."""
        whole, found = self.bottlenecks.seconds, []
        own = (self.bottlenecks.share(nest) or 0) * whole
        for name, loop, parameters, effect in self.trials(nest):
            if (program := self.after(name, loop, parameters)) and (
                saved := whole - self.bottlenecks.estimator.seconds(program)
            ) > _LEAST_SAVING * own:
                step = " ".join([name, str(loop.id), *(f"{key}=true" for key in parameters)])
                found.append((saved, Suggestion(step, f"{effect}, and should save {saved / whole:.0%} of the time")))
        return [suggestion for _, suggestion in sorted(found, key=lambda pair: -pair[0])[:_MOST_SUGGESTIONS]]

    def trials(self, nest: Loop) -> Iterator[tuple[str, Loop, dict[str, bool], str]]:
        loops = every(Loop, nest)
        around = [node for node in path_to(self.report.program.body, nest.id) if isinstance(node, Loop)]
        if any(loop.is_scheduled or loop.schedule.startswith("gpu") for loop in (*around, *loops)):
            return  # The optimizer has been here, or the steps below are not for this device.
        if len(self.report.elements) <= _LARGEST_PROGRAM and all(_is_plain(loop) for loop in loops):
            yield "LoopsToBLAS", nest, {"matrices_only": True}, "it calls BLAS for a matrix product"
            for first in [nest, *outermost_loops(nest)[:1]]:
                yield "MapFusion", first, {}, "it makes one pass over memory of two"
            for outer in (loop for loop in loops if (inner := only_inner_loop(loop)) and is_innermost(inner)):
                yield "LoopInterchange", outer, {}, f"it makes loop {outer.var} innermost"
            if self.bottlenecks.bound_by(nest) == "memory" and not is_innermost(nest):
                yield "TimeTiling", nest, {}, "it keeps data in the cache from step to step"
                yield "TileNest", nest, {}, "it uses data again while that is in the cache"
        if all(loop.schedule == "sequential" for loop in (*around, *loops)):
            yield "Parallelize", nest, {}, "it allows threads and SIMD lanes"

    def after(self, name: str, loop: Loop, parameters: dict[str, bool]) -> Program | None:
        step: Any = describe_step(name).step
        try:
            with refusing_when_stuck():
                program: Program = step(loop, **parameters).apply(self.context).context.program
        except Refused:
            return None
        return program


def _is_plain(loop: Loop) -> bool:
    return loop.step == ONE or is_innermost(loop) or loop.step == const(-1)
