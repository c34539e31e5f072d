from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Effect, Loop, Statement
from sdfgtool.ir.tree import describe, every, rewrite
from sdfgtool.transforms.loops.legality import classified
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class Parallelize(Step):
    """Makes a map of each loop whose iterations are proven independent, and leaves threads and lanes to the backend.

    The backend starts threads in the outermost map that has enough work, and gives innermost maps vector lanes. Without
    a role, the step works on the whole program. Loops that already have a schedule keep it.
    """

    nest: Loop | None = None

    def apply(self, context: Context) -> Outcome:
        chosen = {loop.id for loop in every(Loop, self.nest or context.program.body) if loop.schedule == "sequential"}
        notes = []

        def schedule(node: Statement) -> list[Statement]:
            if not isinstance(node, Loop) or node.id not in chosen or every(Effect, node):
                return [node]
            if (found := concurrency(node, context.dependences)).obstacle:
                notes.append(f"{describe(node)} runs in order: {found.obstacle}")
                return [node]
            return [replace(classified(node, found), schedule="auto")]

        if (body := rewrite(context.program.body, schedule)) is context.program.body:
            raise Refused(notes[-1] if notes else "no loop is left without a schedule")
        return Outcome(context.rescheduled(replace(context.program, body=body)), notes=tuple(notes[::-1]))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls()]
