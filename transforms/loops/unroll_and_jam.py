from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import floor_div, maximum, poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Loop, Sequence, Statement
from sdfgtool.ir.rewriting import clone, with_counter
from sdfgtool.ir.tree import escaping_jumps, expressions, only_inner_loop, splice
from sdfgtool.transforms.loops.band import nested
from sdfgtool.transforms.loops.legality import loaded_size, reproven, require_copyable, require_no_reversal
from sdfgtool.transforms.step import Context, Outcome, Step

_LARGEST_FACTOR = 64


@dataclass(frozen=True)
class UnrollAndJam(Step):
    """Does `factor` iterations of a loop at once, inside the loops that it holds, so that they share registers.

    A second loop does the iterations that are left over.
    """

    loop: Loop
    factor: Annotated[int, "the iterations done at once"]

    RESULTS = {"main": "the unrolled loop", "rest": "the loop for what is left over"}
    SUGGESTED = {"factor": 4}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        if not 2 <= self.factor <= _LARGEST_FACTOR:
            raise Refused(f"factor is {self.factor}, but must lie between 2 and {_LARGEST_FACTOR}")
        require_copyable(loop)
        nest = [loop]
        while (inner := only_inner_loop(nest[-1])) and loop.var not in names(*expressions(inner)):
            require_no_reversal(context, loop, "<" + "=" * (len(nest) - 1) + ">", f"jamming it into loop {inner.var}")
            nest.append(inner)
        if jumps := escaping_jumps(nest[-1].body):
            raise Refused(f"its body has a {jumps[0].kind} (id {jumps[0].id})")

        rest_id, rest_body = draft.loop_ids()
        stride = poly(loop.step) * self.factor
        end = (
            floor_div(maximum(trip_count(loop.start, loop.stop, loop.step), 0), self.factor) * stride + loop.start
        ).expr()
        rest = replace(loop, id=rest_id, start=end, body=clone(loop.body, rest_body, draft))
        body = nest[-1].body
        copies: list[Statement] = [replace(body, id=draft.private_id())]
        for ahead in range(1, self.factor):
            counter = (poly(loop.step) * ahead + Ref(loop.var)).expr()
            copies.append(with_counter(clone(body, draft.private_id(), draft), loop.var, counter, draft))
        bodies = [*(each.body for each in nest[:-1]), Sequence(tuple(copies), id=body.id)]
        main = nested(
            [replace(loop, stop=(poly(loop.stop) - stride + loop.step).expr(), step=stride.expr()), *nest[1:]], bodies
        )
        if array := loaded_size(draft):
            raise Refused(f"the size of {array} would depend on the array that the loop takes its step from")
        program = draft.finish(splice(context.program.body, loop.id, [main, rest]))
        doubtful = [each.id for each in nest[1:] if loop.kind != "map"]
        return Outcome(reproven(program, doubtful), {"main": loop.id, "rest": rest_id})
