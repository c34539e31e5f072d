"""Decides how each loop runs. A schedule is a wish: threads and lanes are used only where analysis allows them."""

from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.analysis.concurrency import Reduction
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.lowering.independence import Independence
from sdfgtool.ir.algebra import may_fail, poly, trip_count
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import names, operands_of, parts
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import Effect, Loop, Node, Operation, Program, Sequence, Tasklet, While
from sdfgtool.ir.tree import (
    every,
    expressions,
    is_innermost,
    only_inner_loop,
    outermost_loops,
    walk,
    written,
)

_FEWEST_LANES = 8  # A shorter loop is better unrolled.
_THREADED = ("auto", "parallel", "gpu_device", "gpu_block")


@dataclass(frozen=True)
class LoopPlan:
    """`collapse` shares out the iterations of the directly nested loop too. `uneven` iterations differ in cost.

    Of the reductions, `accumulated` ones have targets that hold still, and get a scalar per thread or lane. Each
    thread has its own copy of a `copied` array; the `atomic` ones are of unknown size.
    """

    threads: bool = False
    lanes: bool = False
    collapse: bool = False
    uneven: bool = False
    accumulated: tuple[Reduction, ...] = ()
    copied: tuple[Reduction, ...] = ()
    atomic: tuple[Reduction, ...] = ()
    obstacle: str | None = None


def plan_loops(program: Program, liveness: Liveness) -> dict[int, LoopPlan]:
    planner = _Planner(program, liveness)
    planner.inside(program.body, has_threads=False, wants_lanes=False)
    return planner.plans


class _Planner:
    def __init__(self, program: Program, liveness: Liveness) -> None:
        self.program, self.concurrency = program, Independence(program, liveness).concurrency
        self.plans: dict[int, LoopPlan] = {}

    def inside(self, node: Node, has_threads: bool, wants_lanes: bool) -> None:
        for loop in outermost_loops(node):
            self.plans[loop.id] = plan = self.plan(loop, has_threads, wants_lanes)
            # Lanes belong to innermost loops, so an outer loop hands the wish down.
            self.inside(loop, has_threads or plan.threads, wants_lanes or loop.schedule == "vector")

    def plan(self, loop: Loop, has_threads: bool, wants_lanes: bool) -> LoopPlan:
        trips = trip_count(loop.start, loop.stop, loop.step).constant
        threads = loop.schedule in _THREADED and not has_threads and (trips is None or trips > 1)
        lanes = (wants_lanes or loop.schedule != "sequential") and is_innermost(loop)
        lanes = lanes and (trips is None or trips >= _FEWEST_LANES) and not self.has_local_arrays(loop)
        lanes = lanes and not any(isinstance(node, Effect) or is_library_call(node) for node in walk(loop))
        if not threads and not lanes:
            return LoopPlan()
        found = self.concurrency(loop)
        if found.obstacle:
            return LoopPlan(obstacle=found.obstacle)
        still = tuple(reduction for reduction in found.reductions if _holds_still(reduction, loop))
        moving = [reduction for reduction in found.reductions if reduction not in still]
        copied = tuple(reduction for reduction in moving if span(self.program.containers[reduction.container]))
        atomic = tuple(reduction for reduction in moving if reduction not in copied)
        if moving and (not threads or (atomic and loop.schedule != "parallel")):
            return LoopPlan()
        for reduction in found.reductions:
            dtype = self.program.containers[reduction.container].dtype
            is_supported = reduction in copied or (reduction in still and reduction.op == "add")
            # Rounding to float16 is so coarse that another order would give another result.
            if dtype is DType.float16 or (dtype.is_complex and not is_supported):
                return LoopPlan(obstacle=f"it reduces into {reduction.container}, which is {dtype}")
        if not threads:
            return LoopPlan(lanes=True, accumulated=still)
        collapse = not found.reductions and self.can_collapse(loop)
        return LoopPlan(
            threads=True,
            lanes=lanes and not moving,
            collapse=collapse,
            uneven=_is_uneven(loop),
            accumulated=still,
            copied=copied,
            atomic=atomic,
        )

    def has_local_arrays(self, loop: Loop) -> bool:
        return any(self.program.containers[name].shape for scope in every(Sequence, loop) for name in scope.locals)

    def can_collapse(self, loop: Loop) -> bool:
        """Two levels give many cores enough to share. The innermost loop stays whole, for the lanes."""
        inner = only_inner_loop(loop)
        if not inner or inner.schedule not in _THREADED or is_innermost(inner) or self.has_local_arrays(loop):
            return False
        # The inner range is worked out once and ahead, even if the outer one is empty.
        if inner.unroll or loop.var in names(*expressions(inner)) or any(map(may_fail, expressions(inner))):
            return False
        found = self.concurrency(inner)
        return not found.obstacle and not found.reductions


def _holds_still(reduction: Reduction, loop: Loop) -> bool:
    subscripts = (part for tasklet in reduction.tasklets for part in parts(tasklet.target))
    return not names(*subscripts) & written(loop)


def is_library_call(node: Node) -> bool:
    return isinstance(node, Operation) and not isinstance(node, Tasklet)


def tile_length(loop: Loop) -> int | None:
    """A constant bound on the distance from its start to its stop."""
    ends = ((start, stop) for start in operands_of("max", loop.start) for stop in operands_of("min", loop.stop))
    lengths = ((poly(stop) - start).constant for start, stop in ends)
    return min((abs(length) for length in lengths if length is not None), default=None)


def _is_uneven(loop: Loop) -> bool:
    changing = written(loop)
    return any(
        isinstance(node, While)
        or (isinstance(node, Loop) and names(*expressions(node)) & changing and tile_length(node) is None)
        for node in walk(loop.body)
    )
