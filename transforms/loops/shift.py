from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, Expr, Op, Ref, map_parts
from sdfgtool.ir.nodes import Block, Loop
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.tree import splice
from sdfgtool.transforms.loops.legality import require_value_at, signed_counter
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopShift(Step):
    """Lowers a loop's range by `offset`, and adds that back wherever the body uses the variable."""

    loop: Loop
    offset: Annotated[Expr, "how far the range moves down"]

    RESULTS = {"loop": "the loop itself"}
    SUGGESTED = {"offset": ONE}

    def apply(self, context: Context) -> Outcome:
        require_value_at(self.loop, "offset", self.offset, context)
        if not poly(self.offset).terms:
            raise Refused("the offset is 0")
        draft = Draft(context.program)
        loop = moved(self.loop, -poly(self.offset), draft)
        # docc adds two assignments, which are not needed here. Empty blocks keep their ids, on which copies count.
        inside, after = (Block((), id=draft.child_id()) for _ in range(2))
        loop = replace(loop, body=replace(loop.body, children=(inside, *loop.body.children)))
        program = draft.finish(splice(context.program.body, loop.id, [loop, after]))
        return Outcome(Context(program), {"loop": loop.id})


def moved(loop: Loop, distance: Poly, draft: Draft) -> Loop:
    """The same iterations in the same order, with the variable higher by `distance`."""
    loop = signed_counter(loop, draft)
    body = with_counter(loop.body, loop.var, (poly(Ref(loop.var)) - distance).expr(), draft)
    return replace(loop, start=_plus(loop.start, distance), stop=_plus(loop.stop, distance), body=body)


def _plus(bound: Expr, distance: Poly) -> Expr:
    """Inside a minimum or maximum, where later steps look for the parts of a bound."""
    if isinstance(bound, Op) and bound.op in ("min", "max"):
        return map_parts(bound, lambda part: _plus(part, distance))
    return (distance + bound).expr()
