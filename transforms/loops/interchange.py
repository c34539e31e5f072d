from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import describe, flatten, only_inner_loop, splice
from sdfgtool.transforms.loops.legality import (
    reproven,
    require_all_iterations,
    require_movable_range,
    require_no_reversal,
    require_same_side,
)
from sdfgtool.transforms.loops.ranges import swapped
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopInterchange(Step):
    """Swaps a loop with the one that makes up its body, triangular ranges included.

    Both loops get new ids, and keep their kinds and schedules as far as those still hold.
    """

    outer: Loop
    inner: Loop | None = None

    RESULTS = {"outer": "the new outer loop", "inner": "the new inner loop"}

    def apply(self, context: Context) -> Outcome:
        outer, inner = self.outer, only_inner_loop(self.outer)
        if inner is None or (self.inner and self.inner.id != inner.id):
            raise Refused(_why_imperfect(outer, self.inner))
        require_all_iterations(inner)
        require_same_side(outer, inner)
        new_outer, new_inner = swapped(outer, inner)
        require_movable_range(inner)
        require_no_reversal(context, outer, "<>", f"swapping it with loop {inner.var}")

        draft = Draft(context.program)
        (outer_id, outer_body), (inner_id, inner_body) = draft.loop_ids(), draft.loop_ids()
        new_inner = replace(new_inner, id=inner_id, body=replace(inner.body, id=inner_body))
        new_outer = replace(new_outer, id=outer_id, body=Sequence((new_inner,), id=outer_body))
        program = draft.finish(splice(context.program.body, outer.id, [new_outer]))
        doubtful = [] if outer.kind == "map" else [outer_id]
        return Outcome(reproven(program, doubtful), {"outer": outer_id, "inner": inner_id})


def _why_imperfect(outer: Loop, inner: Loop | None) -> str:
    body = flatten(outer.body)
    if inner and inner.id not in (child.id for child in body.children):
        return f"{describe(inner)} does not lie directly inside it"
    if not any(isinstance(child, Loop) for child in body.children):
        return "no loop lies directly inside it"
    if len(body.children) > 1:
        return f"its body has {len(body.children)} parts, not one loop alone; LoopDistribute may separate them"
    return f"each of its iterations has its own {body.locals[0]}"
