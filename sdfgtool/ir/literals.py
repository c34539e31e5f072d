"""Arithmetic on integer literals alone, which the text form does as Python does, and not in C's 32 bits."""

from __future__ import annotations

import operator
from collections.abc import Callable

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Const, Expr, Op

_MOST_BITS = 1024
_TOO_LARGE = 1 << _MOST_BITS
_OPERATORS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg", "abs", "pow")},
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "bitnot": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": min,
    "max": max,
}


def wide_value(expr: Expr) -> int | None:
    """Python's value, for operators on integer constants alone that need more than 32 bits on the way."""
    value, is_wide = (_evaluated(expr) if type(expr) is Op else None) or (0, False)
    return value if is_wide else None


def _evaluated(expr: Expr) -> tuple[int, bool] | None:
    if type(expr) is Const and expr.dtype.is_integer:
        return int(expr.value), not _is_narrow(int(expr.value))
    if type(expr) is not Op or expr.op not in _OPERATORS:
        return None
    operands = []
    for arg in reversed(expr.args):  # Long chains lean to the left.
        if not (found := _evaluated(arg)):
            return None
        operands.append(found)
    name, values = expr.op, [value for value, _ in reversed(operands)]
    first, last = values[0], values[-1]
    if (name in ("floordiv", "mod") and not last) or (name in ("shl", "shr", "pow") and last < 0):
        return None
    explodes = last > _MOST_BITS and abs(first) > {"shl": 0, "pow": 1}.get(name, _TOO_LARGE)
    if explodes or max(map(abs, values)) >= _TOO_LARGE:
        return _TOO_LARGE, True
    value = _OPERATORS[name](*values)
    is_wide = not _is_narrow(value) or (name in ("shl", "shr") and last >= 32)
    return value, is_wide or any(was_wide for _, was_wide in operands)


def _is_narrow(value: int) -> bool:
    return DType.int32.lowest <= value <= DType.int32.highest
