"""The IR's index expressions and conditions as formulas."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from sdfgtool.analysis.cost.formula import (
    ONE,
    ZERO,
    Formula,
    extremum,
    floor,
    formula,
    log2,
    power,
    step,
    symbol,
)
from sdfgtool.ir.expr import COMPARISONS, Const, Expr, Op, Ref, parts


def _truncated(dividend: Formula, divisor: Formula) -> Formula:
    def rounded_in(by: Formula) -> Formula:
        return floor(extremum("max", (dividend, ZERO)), by) - floor(extremum("max", (-dividend, ZERO)), by)

    return step(divisor) * rounded_in(divisor) - step(-divisor - 1) * rounded_in(-divisor)


def _equal(left: Formula, right: Formula) -> Formula:
    return step(left - right) * step(right - left)


_ARITHMETIC: dict[str, Callable[..., Formula]] = {
    "add": lambda left, right: left + right,
    "sub": lambda left, right: left - right,
    "mul": lambda left, right: left * right,
    "neg": lambda value: -value,
    "abs": lambda value: extremum("max", (value, -value)),
    "min": lambda *values: extremum("min", values),
    "max": lambda *values: extremum("max", values),
    "floordiv": floor,
    "mod": lambda left, right: left - right * floor(left, right),
    "tdiv": _truncated,
    "trem": lambda left, right: left - right * _truncated(left, right),
    "pow": power,
    "halvings": log2,  # No program has this operator. It counts the passes of a Fourier transform.
    "shl": lambda value, places: value * power(formula(2), places),
    "shr": lambda value, places: floor(value, power(formula(2), places)),
    "lt": lambda left, right: step(right - left - 1),
    "le": lambda left, right: step(right - left),
    "gt": lambda left, right: step(left - right - 1),
    "ge": lambda left, right: step(left - right),
    "eq": _equal,
    "ne": lambda left, right: ONE - _equal(left, right),
}
_LOGIC = ("and", "or", "not", "select")


@cache
def is_translatable(expr: Expr) -> bool:
    if isinstance(expr, Op):
        return (expr.op in _ARITHMETIC or expr.op in _LOGIC) and all(map(is_translatable, parts(expr)))
    return (isinstance(expr, Ref) and expr.is_scalar) or (isinstance(expr, Const) and not expr.dtype.is_float)


@cache
def translated(expr: Expr) -> Formula:
    match expr:
        case Const(value):
            return formula(int(value))
        case Ref(name):
            return symbol(name)
        case Op("and", (left, right)):
            return truth(left) * truth(right)
        case Op("or", (left, right)):
            return truth(left) + truth(right) - truth(left) * truth(right)
        case Op("not", (arg,)):
            return ONE - truth(arg)
        case Op("select", (condition, yes, no)):
            return translated(no) + truth(condition) * (translated(yes) - translated(no))
    assert isinstance(expr, Op)
    return _ARITHMETIC[expr.op](*map(translated, expr.args))


def truth(condition: Expr) -> Formula:
    """1 where it holds, and 0 elsewhere."""
    if isinstance(condition, Op) and condition.op in (*COMPARISONS, "and", "or", "not"):
        return translated(condition)
    return ONE - _equal(translated(condition), ZERO)
