from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sdfgtool.analysis.extremes import bound_over
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import OPERATORS, Poly, direction, maximum, may_fail, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, Expr, Op, Ref, const, names, op
from sdfgtool.ir.intervals import Intervals, limits
from sdfgtool.ir.nodes import Loop, Program, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, expressions, splice
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.graph.start_values import with_start_values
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

_WIDEST_EDGE = 16


@dataclass(frozen=True)
class SplitInterior(Step):
    """Gives the iterations near the ends of a range loops of their own, and frees the others of what only those need.

    In the interior, a periodic subscript such as `(i - 1) % N` needs no division, a clamp such as `min(i + 1, N - 1)`
    no choice, and a test such as `i == 0` no branch. Where the shifts are known only at run time, a short loop ahead
    finds the interior.
    """

    loop: Loop

    RESULTS = {"interior": "the loop itself", "edges": "the new loops"}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        require_splittable(loop, context.program)
        interior = Interior(loop, context.program)
        if not interior.limits:
            raise Refused("it has no wrap, clamp or test that matters only near the ends of its range")
        low, end = ends_of(loop)
        first, finding_first = _tightest(low, interior, draft, is_end=False)
        last, finding_last = _tightest(end, interior, draft, is_end=True)
        edge = replace(loop, schedule="sequential", lanes=0)
        before = [copy_of(over(edge, low, minimum(first, end)), draft)] if first != low else []
        after = [copy_of(over(edge, maximum(first, last), end), draft)] if last != end else []
        loops = [*before, over(replace(loop, body=interior.body), first, last), *after][:: direction(loop.step)]
        body = splice(context.program.body, loop.id, [*finding_first, *finding_last, *loops])
        program = draft.finish(with_start_values(body, interior.needed_ahead(), context, draft))
        return Outcome(Context(program), {"interior": loop.id}, {"edges": [each.id for each in (*before, *after)]})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop) for loop in every(Loop, context.program.body) if Interior(loop, context.program).limits]


class Limit(NamedTuple):
    """The interior starts at `value`, or stops before it. It is worked out ahead if it has a `site`."""

    value: Poly
    is_end: bool
    site: Site | None = None


@dataclass
class Interior:
    """`body` stands for the loop's within the `limits`."""

    loop: Loop
    program: Program
    limits: list[Limit] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.around: Intervals = intervals_around(self.loop, self.program)
        self.low, self.end = ends_of(self.loop)
        self.body = map_sites(self.loop, self.around, self._inside)

    def needed_ahead(self) -> list[Expr]:
        """To find the limits."""
        inner = (loop for limit in self.limits if limit.site for loop in limit.site.loops)
        return [*(limit.value.expr() for limit in self.limits), *(each for loop in inner for each in expressions(loop))]

    def _inside(self, expr: Op, site: Site) -> Expr:
        if expr.op in ("mod", "trem"):
            return self._unwrapped(expr, site) or expr
        if expr.op in (*COMPARISONS, "min", "max") and site.is_exact(expr):
            return self._decided(expr, site) or expr
        return expr

    def _decided(self, expr: Op, site: Site) -> Expr | None:
        if not (shift := shift_in(poly(expr.args[0]) - expr.args[1], self.loop, site)):
            return None
        slope, rest = shift
        tie, decide = rest * -slope, OPERATORS[{"min": "le", "max": "ge"}.get(expr.op, expr.op)]
        for side, near in ((1, self.low), (-1, self.end)):
            outcome = bool(decide(slope * side, 0))
            includes_tie = expr.op in ("min", "max") or outcome == decide(0, 0)
            limit = self._fixed(Limit(tie + (includes_tie == (side < 0)), side < 0), site)
            width = limit and ((limit.value - near) * side).constant
            if limit and width is not None and width <= _WIDEST_EDGE and self._is_nearer(width):
                self.limits.append(limit)
                return (
                    const(outcome) if expr.op in COMPARISONS else site.in_place_of(expr, poly(expr.args[not outcome]))
                )
        return None

    def _is_nearer(self, width: int) -> bool:
        length = (self.end - self.low).constant
        return length is None or 2 * width < length

    def _unwrapped(self, expr: Op, site: Site) -> Expr | None:
        dividend, period = map(poly, expr.args)
        excess, shift = (self.end - self.low - period).constant, shift_in(dividend, self.loop, site)
        if not shift or excess is None or abs(excess) > 2 * _WIDEST_EDGE or not site.is_exact(expr.args[1]):
            return None
        if not holds_still(expr.args[1], self.loop, site) or (period.constant or 2 * _WIDEST_EDGE) <= _WIDEST_EDGE:
            return None
        slope, rest = shift

        def first(turns: int) -> Poly:
            return period * turns - rest if slope > 0 else rest - period * (turns + 1) + 1

        turns = min((0, 1, *[-1] * (expr.op == "mod")), key=lambda each: _remoteness(first(each) - self.low))
        wanted = [Limit(first(turns), False), Limit(first(turns) + period, True)]
        if not site.is_exact(expr):
            dtype, periods = type_of(expr, site.intervals.containers), site.intervals.of(expr.args[1])
            if not dtype.is_signed or not site.intervals.is_modular(expr.args[0], dtype) or min(periods.low, turns) < 0:
                return None
            if periods.high * (turns + 1) > dtype.highest:  # The interior ends before the dividend wraps around.
                if dtype is DType.int64 or slope < 0:
                    return None
                wanted.append(Limit(poly(dtype.highest) - rest, True))
        found = [self._fixed(each, site) or self._sought(each, site) for each in wanted]
        if None in found:
            return None
        self.limits += filter(None, found)
        return site.in_place_of(expr, dividend - period * turns)

    def _fixed(self, limit: Limit, site: Site) -> Limit | None:
        """Over all iterations of the site's own loops, if it is safe to work out anywhere."""
        value = bound_over(limit.value, site.loops, upper=not limit.is_end)
        if value is None or may_fail(value.expr()) or not holds_still(value.expr(), self.loop, site):
            return None
        fits = all(
            self.around.of(each.expr(), is_index=True).lies_in(limits(DType.int64)) for each in (value, value - 1)
        )
        return limit._replace(value=value) if fits or not names(value.expr()) else self._guarded(limit, value)

    def _guarded(self, limit: Limit, value: Poly) -> Limit | None:
        """For one that could overflow, but only where the loop is empty."""
        inside = Site(self.around.inside(self.loop))
        fits = inside.intervals.of(value.expr(), is_index=True).lies_in(limits(DType.int64))
        return Limit(value, limit.is_end, inside) if fits else None

    def _sought(self, limit: Limit, site: Site) -> Limit | None:
        """If the limits of a period overflow, so does the dividend, and by as much."""
        ranges = (each for inner in site.loops for each in expressions(inner))
        may_stall = not all(poly(inner.step).constant for inner in site.loops)
        is_safe = site.is_certain or not (may_stall or any(map(may_fail, (limit.value.expr(), *ranges))))
        return limit._replace(site=site) if is_safe and has_fixed_ranges(self.loop, site) else None


def _remoteness(distance: Poly) -> tuple[int, int]:
    return sum(map(bool, distance.terms)), abs(distance.terms.get((), 0))


def _tightest(own: Poly, interior: Interior, draft: Draft, is_end: bool) -> tuple[Poly, list[Statement]]:
    """One end of the interior, and the statements that find it."""
    tighter, name = (minimum, "min") if is_end else (maximum, "max")
    chosen = [each for each in interior.limits if each.is_end == is_end]
    fixed = tighter(own, *(each.value for each in chosen if not each.site))
    sought = {(each.value, *(loop.id for loop in each.site.loops)): each.site for each in chosen if each.site}
    if not sought:
        return poly(fixed), []
    found = Ref(draft.declare(draft.numbered_name(f"{interior.loop.var}_{'end' if is_end else 'first'}"), DType.int64))
    statements: list[Statement] = [draft.assignment(found, widened(fixed, draft.containers))]
    for (value, *_), site in sought.items():
        assert isinstance(value, Poly)
        tightening = draft.assignment(found, op(name, found, widened(value.expr(), draft.containers)))
        statements.append(ahead(tightening, interior.loop, site, draft))
    if is_end and direction(interior.loop.step) < 0:  # It starts one below, which the lowest integer has no room for.
        statements.append(draft.assignment(found, op("max", found, widened(interior.low.expr(), draft.containers))))
    return poly(tighter(own, found)), statements
