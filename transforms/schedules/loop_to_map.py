from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.nodes import Loop, Schedule
from sdfgtool.ir.tree import every, path_to, splice
from sdfgtool.transforms.loops.legality import classified
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopToMap(Step):
    """Marks a loop as a map once its iterations are proven independent, or as a reduction if only updates join them.

    The loop still runs in order until it is given a schedule.
    """

    loop: Loop

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        if self.loop.kind != "for":
            raise Refused(f"it is a {'map' if self.loop.kind == 'map' else 'reduction'} already")
        return scheduled(context, self.loop, self.loop.schedule)


@dataclass(frozen=True)
class MapToForLoop(Step):
    """Makes a map or a reduction a plain loop. On the way to a GPU it then stays on the host, and launches its maps."""

    loop: Loop

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        if self.loop.kind == "for":
            raise Refused("it is a plain loop already")
        if any(isinstance(node, Loop) and runs_on_gpu(node) for node in path_to(context.program.body, self.loop.id)):
            raise Refused("it is part of a GPU kernel")
        plain = replace(self.loop, kind="for", schedule="sequential", reductions=(), proven=False, lanes=0)
        program = replace(context.program, body=splice(context.program.body, plain.id, [plain]))
        return Outcome(context.rescheduled(program), {"loop": plain.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return []  # It gains nothing by itself.


def scheduled(context: Context, loop: Loop, schedule: Schedule) -> Outcome:
    """Even a loop that claims to be a map is checked: files have maps whose iterations provably conflict."""
    if schedule != loop.schedule:
        nest = (*path_to(context.program.body, loop.id), *every(Loop, loop.body))
        if any(isinstance(node, Loop) and runs_on_gpu(node) for node in nest):
            raise Refused("it is part of a GPU kernel, or launches one")
    found = concurrency(loop, context.dependences)
    if found.obstacle:
        raise Refused(f"its iterations must run in order: {found.obstacle}")
    changed = replace(classified(loop, found), schedule=schedule)
    program = replace(context.program, body=splice(context.program.body, loop.id, [changed]))
    return Outcome(context.rescheduled(program), {"loop": loop.id})
