from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.transforms.schedules.loop_to_map import scheduled
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class OMPTransform(Step):
    """Shares a loop's iterations among threads, whenever a call gives them enough work.

    A plain loop is proven independent first. Of nested parallel loops the outermost starts the threads, and the
    innermost gets vector lanes.
    """

    loop: Loop

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        if self.loop.schedule == "parallel":
            raise Refused("it is parallel already")
        return scheduled(context, self.loop, "parallel")
