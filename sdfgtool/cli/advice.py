"""The hottest nests, and the steps that are worth trying on them. A step is named only if it applies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sdfgtool.analysis.cost.report import Report
from sdfgtool.cli.bottlenecks import Bottlenecks
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import ONE, const
from sdfgtool.ir.nodes import Loop, Node, Operation, Tasklet
from sdfgtool.ir.tree import children, every, is_innermost, only_inner_loop, outermost_loops, path_to
from sdfgtool.transforms.catalog import describe_step
from sdfgtool.transforms.step import Context, refusing_when_stuck

_HOT_SPOTS, _LEAST_SHARE = 3, 0.02
_LARGEST_NEST = 120  # Operations. The loops inside a larger one are looked at one by one.
_LARGEST_PROGRAM = 1500  # Elements. Beyond it, trying a step takes longer than the whole analysis.
_MUCH_REUSE = 16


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
    return {node.id: list(adviser.suggestions(node)) if isinstance(node, Loop) else [] for node in hot}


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

    def suggestions(self, nest: Loop) -> Iterator[Suggestion]:
        loops = every(Loop, nest)
        around = [node for node in path_to(self.report.program.body, nest.id) if isinstance(node, Loop)]
        if any(loop.proven or loop.schedule.startswith("gpu") for loop in (*around, *loops)):
            return  # The optimizer has been here, or the steps below are not for this device.
        if len(self.report.elements) <= _LARGEST_PROGRAM and all(_is_plain(loop) for loop in loops):
            yield from self.for_locality(nest)
        if all(loop.schedule == "sequential" for loop in (*around, *loops)):
            verdicts = ((loop, self.report.verdicts.of(loop)) for loop in loops)
            if free := next((loop for loop, verdict in verdicts if verdict.kind != "carried"), None):
                yield Suggestion(f"Parallelize {nest.id}", f"loop {free.var} could use threads and vector lanes")

    def for_locality(self, nest: Loop) -> Iterator[Suggestion]:
        if self.applies("LoopsToBLAS", nest, matrices_only=True):
            yield Suggestion(f"LoopsToBLAS {nest.id} matrices_only=true", "it spells out a matrix product")
            return
        if self.bottlenecks.bound_by(nest) != "memory":
            return
        is_carried = self.report.verdicts.of(nest).kind == "carried"
        for first in [nest, *outermost_loops(nest)[:1]]:
            if self.applies("MapFusion", first):
                yield Suggestion(f"MapFusion {first.id}", "nests that follow each other can share one pass over memory")
                break
        for outer in every(Loop, nest):
            if (inner := only_inner_loop(outer)) and self._strides_less(outer, inner):
                if self.applies("LoopInterchange", outer):
                    yield Suggestion(f"LoopInterchange {outer.id}", f"loop {inner.var} jumps through memory")
                break
        if (reuse := self.bottlenecks.reuse(nest)) >= _MUCH_REUSE and not is_innermost(nest):
            # Tiles of each sweep on its own cannot keep data from one time step to the next.
            sweeps = is_carried and len(outermost_loops(nest)) > 1 and self.report.footprints.is_time_loop(nest)
            times = f"{'~' * bool(self.bottlenecks.stand_ins)}{reuse:,.0f} times"
            for name in ["TimeTiling"] * is_carried + ["TileNest"] * (not sweeps):
                if self.applies(name, nest):
                    yield Suggestion(f"{name} {nest.id}", f"each byte is moved {times}, best from a cache")
                    break

    def _strides_less(self, outer: Loop, inner: Loop) -> bool:
        """Whether more accesses would move by one element at a time with the outer loop innermost."""
        survey = self.report.survey
        site, places = survey.sites[inner.id], [survey.sites[loop.id].inner for loop in (outer, inner)]
        if not is_innermost(inner) or not all(place and place.nest.frames for place in places):
            return False
        addresses = [touch.address for touch in survey.touches[site.touches]]
        outside, inside = (
            sum((line := address.linear_in(place.counter.name)) is None or abs(line[0]) > 1 for address in addresses)
            for place in places
            if place
        )
        return outside < inside

    def applies(self, name: str, loop: Loop, **parameters: Any) -> bool:
        step: Any = describe_step(name).step
        try:
            with refusing_when_stuck():
                return bool(step(loop, **parameters).apply(self.context).context.program != self.report.program)
        except Refused:
            return False


def _is_plain(loop: Loop) -> bool:
    return loop.step == ONE or is_innermost(loop) or loop.step == const(-1)
