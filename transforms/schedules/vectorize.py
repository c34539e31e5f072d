from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.nodes import MOST_VECTORS, Effect, Loop
from sdfgtool.ir.tree import describe, every, path_to, splice
from sdfgtool.transforms.schedules.loop_to_map import scheduled
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class VectorizeTransform(Step):
    """Runs a loop's iterations in the lanes of the CPU's vector unit.

    A plain loop is proven independent first. An outer loop hands the schedule down to its innermost loops.
    """

    loop: Loop

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        if self.loop.schedule == "vector":
            raise Refused("it is vectorized already")
        if self.loop.schedule == "parallel":
            raise Refused("it is parallel, which gives an innermost loop vector lanes too")
        if effects := every(Effect, self.loop):
            raise Refused(f"{describe(effects[0])} cannot run in vector lanes")
        return scheduled(context, self.loop, "vector")


@dataclass(frozen=True)
class VectorLanes(Step):
    """Puts the SIMD lanes across this loop's iterations, even if it has loops inside, which each lane then runs.

    The iterations must be independent, but for reductions and for branches such as `if x > best: best = x; at = i`.
    The loop keeps its threads. Loops inside it get neither threads nor lanes.
    """

    loop: Loop
    vectors: Annotated[int, "how many run side by side, to hide latency and to share loads"] = 1

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        loop, program = self.loop, context.program
        if not 1 <= self.vectors <= MOST_VECTORS:
            raise Refused(f"vectors is {self.vectors}, and must be from 1 to {MOST_VECTORS}")
        if loop.lanes == self.vectors:
            raise Refused("it has these lanes already")
        for other in (*path_to(program.body, loop.id), *every(Loop, loop.body)):
            if isinstance(other, Loop) and runs_on_gpu(other):
                raise Refused("it is part of a GPU kernel, or launches one")
            if isinstance(other, Loop) and other.lanes and other.id != loop.id:
                raise Refused(f"{describe(other)} in the same nest has the lanes")
        if problem := unfit_for_lanes(loop, program.containers):
            raise Refused(problem)
        forwarded = context.dependences.accesses
        plain = Context(forwarded.program).loop(loop.id)
        chosen = selections(plain, forwarded.liveness.private_to(plain), forwarded.program.containers)
        if obstacle := concurrency(plain, context.dependences, selections=chosen).obstacle:
            raise Refused(f"its iterations must run in order: {obstacle}")
        body = splice(program.body, loop.id, [replace(loop, lanes=self.vectors)])
        return Outcome(context.rescheduled(replace(program, body=body)), {"loop": loop.id})
