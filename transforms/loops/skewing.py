from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, only_inner_loop, path_to, splice
from sdfgtool.transforms.loops.legality import LARGEST_SIZE, loaded_size
from sdfgtool.transforms.loops.shift import moved
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopSkewing(Step):
    """Shifts an inner loop's range further in each iteration of an outer one, which can make an interchange legal.

    The shift is `skew_factor * (outer - its start)`. The order of iterations stays as it was.
    """

    outer: Loop
    inner: Loop | None = None
    skew_factor: Annotated[int, "the shift for each unit of the outer variable"] = 1

    RESULTS = {"outer": "the outer loop", "inner": "the skewed loop"}

    def apply(self, context: Context) -> Outcome:
        outer, inner = self.outer, self.inner or only_inner_loop(self.outer)
        if inner is None:
            raise Refused("its body is not one loop alone; name the inner loop as role 1")
        if not path_to(outer.body, inner.id):
            raise Refused(f"{describe(inner)} does not lie inside it")
        if not 0 < abs(self.skew_factor) <= LARGEST_SIZE:
            raise Refused(f"skew_factor is {self.skew_factor}, but its size must lie between 1 and 2**31")
        draft = Draft(context.program)
        skewed = moved(inner, (poly(Ref(outer.var)) - outer.start) * self.skew_factor, draft)
        if array := loaded_size(draft):
            raise Refused(f"the size of {array} would depend on the array that loop {outer.var} takes its start from")
        program = draft.finish(splice(context.program.body, inner.id, [skewed]))
        return Outcome(Context(program), {"outer": outer.id, "inner": inner.id})
