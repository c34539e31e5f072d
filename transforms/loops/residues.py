from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, direction, may_fail, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Op, const, integer, op
from sdfgtool.ir.intervals import Interval, limits
from sdfgtool.ir.nodes import If, Jump, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, flatten, splice
from sdfgtool.transforms.graph.start_values import with_start_values
from sdfgtool.transforms.loops.sites import Site, holds_still, intervals_around, shift_in
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class StepOverResidues(Step):
    """Turns a loop whose body stands under a test such as `(i + j) % 2 == colour` into one with a step, and no test."""

    loop: Loop

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        loop, draft, sign = self.loop, Draft(context.program), direction(self.loop.step)
        around = intervals_around(loop, context.program)
        site = Site(around.inside(loop))
        if poly(loop.step).constant not in (1, -1) or not (found := residue_test(loop)):
            raise Refused("its step is not 1 or -1, or its body does not stand under one test of a remainder")
        (remainder, wanted, is_equal), body = found
        dividend, modulus = remainder.args[0], _modulus(remainder)
        shift = shift_in(poly(dividend), loop, site)
        if not shift or not holds_still(wanted, loop, site):
            raise Refused(f"the test is not of {loop.var} plus a fixed value, against a fixed value")
        if not site.is_exact(op("eq", remainder, wanted)) or may_fail(dividend) or may_fail(wanted):
            raise Refused("the test reads an array, or its arithmetic may wrap around")
        if remainder.op == "trem" and site.intervals.of(dividend).low < 0:
            raise Refused("the remainder may be negative")
        is_residue = site.intervals.of(wanted).lies_in(Interval(0, modulus - 1))
        if not is_equal and (modulus != 2 or not is_residue):
            raise Refused("the test lets more than one residue pass")
        if not around.of((poly(loop.start) + sign * modulus).expr(), is_index=True).lies_in(limits(DType.int64)):
            raise Refused("its start may be so large that it would overflow")
        slope, rest = shift
        missing: Poly = (poly(wanted) + (not is_equal) - rest) * slope - loop.start
        start = poly(op("mod", (missing * sign).expr(), const(modulus))) * sign + loop.start
        new: Statement = replace(loop, start=start.expr(), step=const(sign * modulus), body=body)
        if not is_residue:
            can_pass = op("and", op("le", ZERO, wanted), op("lt", wanted, const(modulus)))
            new = If((widened(can_pass, draft.containers),), (draft.sequence([new]),), id=draft.private_id())
        root = with_start_values(splice(context.program.body, loop.id, [new]), [dividend, wanted], context, draft)
        return Outcome(Context(draft.finish(root)), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop) for loop in every(Loop, context.program.body) if residue_test(loop)]


def residue_test(loop: Loop) -> tuple[tuple[Op, Expr, bool], Sequence] | None:
    """A remainder, what it is compared with, whether the two must be equal, and the body that runs then."""
    body = flatten(loop.body)
    match body.children:
        case (If((condition,), (Sequence((Jump("continue"),)),)), *rest):
            test = _comparison(condition, holds=False)
        case (If((condition,), (inner,)),):
            test, rest = _comparison(condition, holds=True), [inner]
        case _:
            return None
    return test and (test, flatten(replace(body, children=tuple(rest))))


def _comparison(condition: Expr, holds: bool) -> tuple[Op, Expr, bool] | None:
    match condition:
        case Op("not", (inner,)):
            return _comparison(inner, not holds)
        case Op("eq" | "ne" as name, (left, right)):
            for remainder, wanted in ((left, right), (right, left)):
                if isinstance(remainder, Op) and _modulus(remainder) > 1:
                    return remainder, wanted, (name == "eq") == holds
        case Op() if _modulus(condition) > 1:
            return condition, ZERO, not holds
    return None


def _modulus(remainder: Op) -> int:
    """0 if it is no remainder by a constant."""
    divisor = integer(remainder.args[-1]) or 0
    if remainder.op == "bitand":
        return divisor + 1 if divisor & (divisor + 1) == 0 else 0
    return divisor if remainder.op in ("mod", "trem") else 0
