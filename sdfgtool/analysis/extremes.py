"""Symbolic bounds of an index expression over the ranges of its variables, without isl."""

from __future__ import annotations

from collections.abc import Reversible
from typing import Protocol

from sdfgtool.ir.algebra import Poly, direction, floor_div, maximum, minimum, poly
from sdfgtool.ir.expr import Expr, Op, Ref, integer, names


class Counter(Protocol):
    """A loop, or the frame of an access: `var` runs through `range(start, stop, step)`."""

    @property
    def var(self) -> str: ...
    @property
    def start(self) -> Expr: ...
    @property
    def stop(self) -> Expr: ...
    @property
    def step(self) -> Expr: ...


def bound_over(
    value: Poly | None, loops: Reversible[Counter], upper: bool, avoiding: frozenset[str] | None = None
) -> Poly | None:
    """A bound of the value over all iterations of a nest, whose outermost loop comes first.

    With `avoiding`, the bound stays short: of a range's ends such as `min(a, b)`, only the operand counts that has
    the fewest of these names.
    """
    for loop in reversed(loops):
        if value is not None and any(loop.var in names(*monomial) for monomial in value.terms):
            low, high = value_range(loop.start, loop.stop, loop.step)
            if avoiding is not None:
                ends = alternatives(low, "max"), alternatives(high, "min")
                low, high = (min(end, key=lambda each: len(names(each.expr()) & avoiding)) for end in ends)
            value = extreme(value, loop.var, (low, high), upper)
    return value


def value_range(start: Expr, stop: Expr, step: Expr) -> tuple[Poly, Poly]:
    """Inclusive bounds of `range(start, stop, step)`."""
    return (poly(start), poly(stop) - 1) if direction(step) > 0 else (poly(stop) + 1, poly(start))


def extreme(value: Poly, name: str, limits: tuple[Poly, Poly], upper: bool) -> Poly | None:
    """A bound of `value` for `name` within `limits`, or None if it is not built of parts that are monotonic in it."""
    if linear := value.linear_in(name):
        slope, rest = linear
        return rest + limits[(slope > 0) == upper] * slope
    monomial = next(term for term in value.terms if term != (Ref(name),) and name in names(*term))
    factor = value.terms[monomial]
    rest = value - Poly({monomial: factor})
    match monomial:
        case (Op("min" | "max" as kind, args),):
            # The rest goes inside, so that `min(t + 32, N) - t` is seen to be at most 32.
            is_min = (kind == "min") == (factor > 0)
            bounds = [extreme(rest + poly(arg) * factor, name, limits, upper) for arg in args]
            known = [bound for bound in bounds if bound is not None]
            if not known or (len(known) < len(bounds) and is_min != upper):
                return None
            return poly((minimum if is_min else maximum)(*known))
        case (Op("floordiv", (dividend, divisor)),) if (integer(divisor) or 0) > 0:
            inner = extreme(poly(dividend), name, limits, upper == (factor > 0))
            outer = extreme(rest, name, limits, upper)
            return None if inner is None or outer is None else outer + floor_div(inner, divisor) * factor
    return None


def alternatives(value: Poly, kind: str) -> list[Poly]:
    """Polynomials whose minimum or maximum, as `kind` says, is the value: `min(a, b) - 1` gives a - 1 and b - 1."""
    for monomial, factor in value.terms.items():
        match monomial:
            case (Op("min" | "max" as own, args),) if (own == kind) == (factor > 0):
                rest = value - Poly({monomial: factor})
                return [each for arg in args for each in alternatives(rest + poly(arg) * factor, kind)]
    return [value]
