"""Moves the SIMD lanes to an outer loop where that is faster than the innermost one, which has them by default."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.analysis.updates import update_op
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import const, names, substitute
from sdfgtool.ir.nodes import Loop, Node, Program, Tasklet, While
from sdfgtool.ir.tree import describe, every, outermost_loops
from sdfgtool.model.core import FEWEST_TRIPS, LaneCost, ScalarCost, usual_vectors
from sdfgtool.optimize.attempts import Attempts, Remark, nest_name
from sdfgtool.optimize.shapes import multiplies_small_blocks
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.schedules.vectorize import VectorLanes

_LEAST_GAIN = 1.4
_LONG = 1024
_START_AND_END = 40  # Issue slots for a loop's masked tail, and for merging its lanes.


def place_lanes(attempts: Attempts, target: Target, in_registers_only: bool = False) -> None:
    """A nest whose inner loops keep to registers needs no other order, so it gets its lanes ahead of that search."""
    plan = _Plan(_as_assumed(forward_scalars(attempts.program)), target.sizes, in_registers_only)

    def visit(node: Node) -> None:
        for loop in outermost_loops(node):
            with attempts.trying("placing the lanes", loop):
                plan.whole_loop(loop)
                vectors = plan.vectors_of.get(loop.id)
                if loop.lanes or (vectors and attempts.apply(VectorLanes(attempts.context.loop(loop.id), vectors))):
                    continue
            visit(loop)

    visit(plan.program.body)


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


class _Plan(ScalarCost):
    """The cost of each loop with the lanes where they do best. `vectors_of` has the loops that must be given them."""

    def __init__(self, program: Program, sizes: Mapping[str, int], in_registers_only: bool) -> None:
        # Rows are often short, and the first dimension seldom is.
        shapes = [array.shape for array in program.containers.values() if array.shape]
        long = names(*filter(None, (shape[0] for shape in shapes))) - names(
            *filter(None, (e for s in shapes for e in s[1:]))
        )
        super().__init__(program.containers, {**dict.fromkeys(long, _LONG), **program.assumptions, **sizes})
        self.program, self.in_registers_only = program, in_registers_only
        self.vectors_of: dict[int, int] = {}
        self._known: dict[int, float] = {}

    def whole_loop(self, loop: Loop | While) -> float:
        if loop.id not in self._known:
            cost = super().whole_loop(loop)
            is_fit = isinstance(loop, Loop) and self.trips(loop) >= FEWEST_TRIPS
            if isinstance(loop, Loop) and is_fit and not unfit_for_lanes(loop, self.containers):
                cost = self.outer(loop, cost) if outermost_loops(loop) else self.innermost(loop, cost)
            self._known[loop.id] = cost
        return self._known[loop.id]

    def innermost(self, loop: Loop, scalar: float) -> float:
        """It has lanes by default. But beside a search for a best value, the back end needs leave to reorder a sum."""
        chosen = selections(loop, set(), self.containers) if loop.kind == "for" else []
        if loop.kind == "for" and not chosen:
            return scalar
        vectors = usual_vectors(loop, len(chosen) + len(loop.reductions))
        if (
            chosen
            and not self.in_registers_only
            and any(update_op(each, self.containers) for each in every(Tasklet, loop))
        ):
            self.vectors_of[loop.id] = vectors
        return min(scalar, self.total(loop, self.in_lanes(loop, vectors)) + _START_AND_END)

    def outer(self, loop: Loop, inside: float) -> float:
        loops = every(Loop, loop)
        if loop.kind == "for" or any(each.proven or each.lanes for each in loops):
            return inside
        if multiplies_small_blocks(loop, self.containers):
            return inside
        if all(each.kind != "for" and self.trips(each) >= _LONG for each in loops if not outermost_loops(each)):
            return inside  # Their own lanes are full, whereas this loop may turn out short.
        cost = self.in_lanes(loop, usual_vectors(loop, len(loop.reductions)))
        if self.in_registers_only and (cost.walks_memory or all(each.kind != "for" for each in loops)):
            return inside
        if inside <= _LEAST_GAIN * self.total(loop, cost):
            return inside
        self.vectors_of[loop.id] = cost.vectors
        return self.total(loop, cost)

    def in_lanes(self, loop: Loop, vectors: int) -> LaneCost:
        carried = {name for name in loop.reductions if not self.containers[name].shape}
        return LaneCost(loop, carried, Draft(self.program), vectors, self.sizes)

    def total(self, loop: Loop, cost: LaneCost) -> float:
        return cost.per_iteration * max(self.trips(loop), cost.lanes * cost.vectors)
