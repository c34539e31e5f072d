"""Moves the SIMD lanes to an outer loop where that is faster than the innermost one, which has them by default."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.analysis.simd.costs import FEWEST_TRIPS, LaneCost, ScalarCost, usual_vectors
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import const, substitute
from sdfgtool.ir.nodes import Loop, Node, Program, While
from sdfgtool.ir.tree import describe, every, is_innermost, outermost_loops
from sdfgtool.optimize.attempts import Attempts, Remark, nest_name
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.schedules.vectorize import VectorLanes

_LEAST_GAIN = 1.4
_START_AND_END = 40  # Issue slots for a loop's masked tail, and for merging its lanes.


def place_lanes(attempts: Attempts, target: Target) -> None:
    costs = _DefaultCost(_as_assumed(forward_scalars(attempts.program)), target.sizes)

    def visit(node: Node) -> None:
        for loop in outermost_loops(node):
            with attempts.trying("placing the lanes", loop):
                vectors = costs.better_lanes(loop)
                if vectors and attempts.apply(VectorLanes(attempts.context.loop(loop.id), vectors)):
                    continue
            visit(loop)

    visit(costs.program.body)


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


def _as_assumed(program: Program) -> Program:
    values = {name: const(value) for name, value in program.assumptions.items()}
    layouts = {
        name: each.with_layout(lambda expr: simplify(substitute(expr, values)))
        for name, each in program.containers.items()
    }
    return replace(program, containers=layouts) if values else program


class _DefaultCost(ScalarCost):
    """With lanes in each innermost loop that gains from them."""

    def __init__(self, program: Program, sizes: Mapping[str, int]) -> None:
        super().__init__(program.containers, {**program.assumptions, **sizes})
        self.program, self._known = program, dict[int, float]()

    def whole_loop(self, loop: Loop | While) -> float:
        if loop.id not in self._known:
            cost = super().whole_loop(loop)
            if isinstance(loop, Loop) and not outermost_loops(loop) and loop.kind != "for" and self.is_fit(loop):
                vectors = usual_vectors(loop, len(loop.reductions))
                cost = min(cost, self.in_lanes(loop, vectors) + _START_AND_END)
            self._known[loop.id] = cost
        return self._known[loop.id]

    def is_fit(self, loop: Loop) -> bool:
        return self.trips(loop) >= FEWEST_TRIPS and not unfit_for_lanes(loop, self.containers)

    def in_lanes(self, loop: Loop, vectors: int) -> float:
        carried = {name for name in loop.reductions if not self.containers[name].shape}
        cost = LaneCost(loop, carried, Draft(self.program), vectors, self.sizes)
        return cost.per_iteration * max(self.trips(loop), cost.lanes * vectors)

    def better_lanes(self, loop: Loop) -> int:
        """How many vectors side by side it should have; 0 if the lanes should stay further inside."""
        if (
            loop.kind == "for"
        ):  # Where it only seeks a best value and sums, the back end needs leave to reorder the sum.
            chosen = is_innermost(loop) and selections(loop, set(), self.containers)
            return usual_vectors(loop, len(chosen) + 1) if chosen and self.is_fit(loop) else 0
        if not outermost_loops(loop) or any(each.proven or each.lanes for each in every(Loop, loop)):
            return 0
        if not self.is_fit(loop):
            return 0
        vectors = usual_vectors(loop, len(loop.reductions))
        return vectors if self.whole_loop(loop) > _LEAST_GAIN * self.in_lanes(loop, vectors) else 0
