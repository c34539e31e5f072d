from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, direction, maximum, may_fail, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Op, Ref, op
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, expressions, splice
from sdfgtool.transforms.loops.sites import (
    Site,
    ahead,
    copy_of,
    ends_of,
    has_fixed_ranges,
    holds_still,
    intervals_around,
    map_sites,
    over,
    require_splittable,
    shift_in,
)
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class SplitAtWrap(Step):
    """Splits a loop where its first periodic subscript, such as `(i + shift) % N`, wraps around.

    Both parts then walk straight through memory, whatever the shift. The range must be no longer than the period.
    """

    loop: Loop

    RESULTS = {"lower": "the loop itself, below the wrap", "upper": "the new loop above it"}

    def apply(self, context: Context) -> Outcome:
        loop, draft, around = self.loop, Draft(context.program), intervals_around(self.loop, context.program)
        require_splittable(loop, context.program)
        if not (found := wraps_once(loop, context.program)):
            raise Refused("it has no subscript that is always evaluated, and that wraps around at most once")
        wrap, site = found[0]
        (low, end), (dividend, period) = ends_of(loop), map(poly, wrap.args)
        slope, rest = shift_in(dividend, loop, site) or (0, dividend)
        lowest = Ref(draft.declare(draft.numbered_name(f"{loop.var}_wrapped"), DType.int64))
        finding = draft.assignment(
            lowest, widened(op("mod", (low * slope + rest).expr(), period.expr()), draft.containers)
        )
        point = low + (period - lowest if slope > 0 else poly(lowest) + 1)

        def is_it(expr: Op, at: Site) -> bool:
            return at.is_index and expr == wrap and {each.id for each in site.loops} <= {each.id for each in at.loops}

        def part(turns: int) -> Loop:
            value = (poly(Ref(loop.var)) - low - period * turns) * slope + lowest
            body = map_sites(loop, around, lambda expr, at: value.expr() if is_it(expr, at) else expr)
            return replace(loop, body=body)

        lower, upper = over(part(0), low, minimum(end, point)), copy_of(over(part(1), maximum(low, point), end), draft)
        start = [draft.assignment(lowest, ZERO), ahead(finding, loop, site, draft)]
        program = draft.finish(
            splice(context.program.body, loop.id, [*start, *[lower, upper][:: direction(loop.step)]])
        )
        return Outcome(Context(program), {"lower": lower.id, "upper": upper.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop) for loop in every(Loop, context.program.body) if wraps_once(loop, context.program)]


def wraps_once(loop: Loop, program: Program) -> list[tuple[Op, Site]]:
    """The different remainders in subscripts that the step can split at."""
    found: dict[Op, Site] = {}

    def note(expr: Op, site: Site) -> Expr:
        if expr.op == "mod" and site.is_index and site.is_certain and has_fixed_ranges(loop, site):
            shift = shift_in(poly(expr.args[0]), loop, site)
            is_fixed = shift and holds_still(op("add", shift[1].expr(), expr.args[1]), loop, site)
            if is_fixed and _spans_at_most(loop, poly(expr.args[1])):
                found.setdefault(expr, site)
        return expr

    if not any(map(may_fail, expressions(loop))):
        map_sites(loop, intervals_around(loop, program), note)
    return list(found.items())


def _spans_at_most(loop: Loop, period: Poly) -> bool:
    low, end = ends_of(loop)
    excesses = ((each - period).constant for each in alternatives(end - low, "min"))
    return any(excess is not None and excess <= 0 for excess in excesses)
