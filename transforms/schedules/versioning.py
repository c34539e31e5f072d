from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated, Self

from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.assumptions import fixed_integers
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import TRUE, Expr, Ref, const, op
from sdfgtool.ir.nodes import If, Loop
from sdfgtool.ir.rewriting import clone
from sdfgtool.ir.tree import splice
from sdfgtool.transforms.loops.legality import require_copyable
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopVersioning(Step):
    """Gives a nest a copy for small sizes, so that later steps can suit the nest itself to large ones.

    `for i: ...` becomes `if N >= 16: for i: ...`, with the copy under `else`.
    """

    loop: Loop
    sizes: Annotated[str, "integer arguments, separated by commas"]
    least: Annotated[int, "the copy runs if one of them is below this"] = 16

    RESULTS = {"large": "the nest itself", "small": "the copy"}

    def apply(self, context: Context) -> Outcome:
        program, draft = context.program, Draft(context.program)
        fixed, sizes = fixed_integers(program), [name.strip() for name in self.sizes.split(",")]
        for name in sizes:
            if name not in fixed:
                raise Refused(f"{name!r} is not an integer argument that keeps its value{suggestion(name, fixed)}")
        if not 0 <= self.least < 1 << 31:
            raise Refused(f"least is {self.least}, but must be from 0 to {(1 << 31) - 1}")
        require_copyable(self.loop)
        loop_id, body_id = draft.loop_ids()
        copy = replace(self.loop, id=loop_id, body=clone(self.loop.body, body_id, draft))
        tests: list[Expr] = [op("ge", Ref(name), const(self.least)) for name in sizes]
        bodies = draft.sequence([self.loop]), draft.sequence([copy])
        either = If((reduce(partial(op, "and"), tests), TRUE), bodies, id=draft.child_id())
        changed = draft.finish(splice(program.body, self.loop.id, [either]))
        return Outcome(Context(changed), {"large": self.loop.id, "small": copy.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return []  # It gains nothing by itself.
