from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref
from sdfgtool.ir.nodes import Loop, Program, Sequence
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import every, splice, written
from sdfgtool.transforms.loops.legality import require_all_iterations
from sdfgtool.transforms.regions.flat_arrays import exact_quotient
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopUnflattening(Step):
    """Turns a loop over all elements of a flat array, as in `for n in range(N * M)`, into a nest over its rows.

    The order of iterations stays as it was.
    """

    loop: Loop
    row: Annotated[Expr, "the length of the inner loop: a product of extents that divides that of the loop"]

    RESULTS = {"outer": "the loop over the rows", "inner": "the loop within a row"}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        require_all_iterations(loop)
        if loop.start != ZERO or loop.step != ONE or loop.threads:
            raise Refused("it must count from 0 in steps of 1, and not be part of a GPU's grid")
        if not (rows := exact_quotient(loop.stop, poly(self.row))):
            raise Refused(f"{spell(self.row)} does not divide {spell(loop.stop)}")
        if not _is_product_of_extents(self.row, context.program):
            raise Refused(f"{spell(self.row)} may be negative")
        outer, inner = (draft.declare(draft.numbered_name(loop.var), DType.int64) for _ in range(2))
        body = with_counter(loop.body, loop.var, (poly(self.row) * Ref(outer) + Ref(inner)).expr(), draft)
        loop_id, body_id = draft.loop_ids()
        within = Sequence((replace(loop, var=inner, stop=self.row, body=body),), id=body_id)
        nest = replace(loop, id=loop_id, var=outer, stop=rows, body=within, lanes=0, unroll=False)
        program = draft.finish(splice(context.program.body, loop.id, [nest]))
        return Outcome(Context(program), {"outer": loop_id, "inner": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        lengths = ((loop, list(poly(loop.stop).terms)) for loop in every(Loop, context.program.body))
        return [cls(loop, terms[0][-1]) for loop, terms in lengths if len(terms) == 1 and len(terms[0]) > 1]


def _is_product_of_extents(expr: Expr, program: Program) -> bool:
    extents = {Ref(name) for name in program.arguments if program.containers[name].is_extent}
    fixed = extents - set(map(Ref, written(program.body)))
    return all(factor > 0 and fixed.issuperset(term) for term, factor in poly(expr).terms.items())
