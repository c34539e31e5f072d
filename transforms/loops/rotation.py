from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import direction, may_fail, poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, names, op
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import If, Loop, Sequence
from sdfgtool.ir.rewriting import clone, renamed, widened, with_counter
from sdfgtool.ir.tree import escaping_jumps, every, expressions, flatten, mentioned, splice, written
from sdfgtool.transforms.loops.legality import require_copyable
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopRotation(Step):
    """Has each iteration end with the first inner loop of the next one, so that it can be fused with the last.

    `for n: A(n); B(n)` becomes `A(first); for n: B(n); A(n + 1)`, and then `B(last)`. A is the body up to its first
    loop. Everything runs in the same order as before. B gets copies of the scalars that A hands to it.
    """

    loop: Loop

    RESULTS = {"loop": "the loop itself", "last": "the last loop of B in it", "next": "the loop of A in it"}

    def apply(self, context: Context) -> Outcome:
        loop, draft, body = self.loop, Draft(context.program), flatten(self.loop.body)
        places = [at for at, child in enumerate(body.children) if isinstance(child, Loop)]
        if len(places) < 2 or loop.kind != "for":
            raise Refused("its iterations are independent" if loop.kind != "for" else "it has fewer than two loops")
        if jumps := escaping_jumps(body):
            raise Refused(f"a {jumps[0].kind} (id {jumps[0].id}) can skip a part of an iteration")
        if any(map(may_fail, expressions(loop))):
            raise Refused("its range reads an array or may divide by zero")
        require_copyable(loop)
        head, tail = (draft.sequence(each) for each in (body.children[: places[0] + 1], body.children[places[0] + 1 :]))
        sizes = changing_sizes(context.program) & written(loop)
        if sizes or loop.var in names(*(e for name in body.locals for e in draft.containers[name].layout_exprs)):
            raise Refused("it changes the size of an array")

        def at(part: Sequence, value: Expr) -> Sequence:
            return with_counter(clone(part, draft.private_id(), draft), loop.var, value, draft)

        last = ((trip_count(loop.start, loop.stop, loop.step) - 1) * loop.step + loop.start).expr()
        first_head, last_tail = at(head, loop.start), at(tail, last)
        saves = []
        for name in sorted(
            (written(head) - written(tail)) & context.liveness.before[tail.children[0].id] & mentioned(tail)
        ):
            copy = draft.declare(draft.numbered_name(f"{name}_"), draft.containers[name].dtype)
            saves.append(draft.assignment(Ref(copy), Ref(name)))
            tail = renamed(tail, name, copy, draft)
        next_head = with_counter(head, loop.var, (poly(loop.step) + Ref(loop.var)).expr(), draft)
        statements = (*saves, *tail.children, *next_head.children)
        rotated = replace(loop, stop=last, body=replace(body, children=statements, locals=()))
        whole = replace(draft.sequence([first_head, rotated, last_tail]), locals=body.locals)
        ends = (widened(each, draft.containers) for each in (loop.start, loop.stop))
        runs = If((op("lt" if direction(loop.step) > 0 else "gt", *ends),), (whole,), id=draft.private_id())
        program = draft.finish(splice(context.program.body, loop.id, [runs]))
        inner = (body.children[places[-1]].id, body.children[places[0]].id)
        return Outcome(Context(program), dict(zip(self.RESULTS, (loop.id, *inner), strict=True)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop) for loop in every(Loop, context.program.body) if loop.kind == "for"]
