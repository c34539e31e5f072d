from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.ir.algebra import direction, maximum, minimum, poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, splice
from sdfgtool.transforms.loops.legality import require_all_iterations, require_copyable, require_value_at
from sdfgtool.transforms.loops.sites import copy_of
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopSplit(Step):
    """Splits a loop's range between two loops. The point may lie outside the range, which leaves one of them empty."""

    loop: Loop
    split_point: Annotated[Expr, "the value of the variable from which on the second loop takes over"]

    RESULTS = {"first": "the new loop before the point", "second": "the loop from the point on"}

    def apply(self, context: Context) -> Outcome:
        loop, point, draft = self.loop, self.split_point, Draft(context.program)
        require_value_at(loop, "split_point", point, context)
        require_all_iterations(loop)
        require_copyable(loop)
        earlier, later = (minimum, maximum) if direction(loop.step) > 0 else (maximum, minimum)
        first = replace(copy_of(loop, draft), stop=earlier(loop.stop, point))
        resumed = trip_count(loop.start, point, loop.step) * loop.step + poly(loop.start)
        second = replace(loop, start=later(loop.start, resumed))
        program = draft.finish(splice(context.program.body, loop.id, [first, second]))
        return Outcome(Context(program), {"first": first.id, "second": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """Splitting off the first iteration."""
        return [cls(loop, (poly(loop.start) + loop.step).expr()) for loop in every(Loop, context.program.body)]
