"""The operators on Python numbers, with the rounding and wrap-around of each type."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from ctypes import c_float
from functools import partial
from typing import Any

import numpy as np

from sdfgtool.ir.dtypes import DType, register_with_numpy

Number = Any
Function = Callable[..., Number]
_NUMPY_NAMES = {
    "atan2": "arctan2",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


class Trap(Exception):
    """The program did something that has no defined result."""


def _to_narrow_float(dtype: DType, value: Number) -> float:
    """By NumPy and ml_dtypes, which share no code with the rounding of constants."""
    register_with_numpy([dtype])
    return float(np.array(value.real, np.float32 if dtype.needs_ml_dtypes else np.float64).astype(dtype.name))


_TO_FLOAT: dict[DType, Function] = {
    **{dtype: partial(_to_narrow_float, dtype) for dtype in DType if dtype.is_narrow_float},
    DType.float32: lambda value: c_float(value.real).value,
    DType.float64: lambda value: float(value.real),
    DType.complex64: lambda value: complex(c_float(value.real).value, c_float(value.imag).value),
    DType.complex128: complex,
}


def converter(dtype: DType) -> Function:
    if dtype.is_float:
        return _TO_FLOAT[dtype]
    if dtype is DType.bool:
        return bool
    lowest, highest = dtype.lowest, dtype.highest

    def to_integer(value: Number) -> int:
        value = value.real
        if isinstance(value, float) and not lowest - 1 < value < highest + 1:
            raise Trap(f"{value} does not fit {dtype}")
        return int(value) if lowest <= value <= highest else dtype.wrap(int(value))

    return to_integer


def _divide(a: float, b: float) -> float:
    return a / b if b else float(np.float64(a) / b)


def _checked(divide: Function, dtype: DType) -> Function:
    def checked(a: int, b: int) -> Number:
        if b == 0:
            raise Trap("an integer is divided by zero")
        if b == -1 and a == dtype.lowest:
            raise Trap(f"{a} is divided by -1, and the quotient does not fit {dtype}")
        return divide(a, b)

    return checked


def _towards_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift(move: Function, dtype: DType) -> Function:
    def shift(value: int, count: int) -> Number:
        if not 0 <= count < 8 * dtype.size:
            raise Trap(f"a value of {dtype} is shifted by {count}")
        return move(value, count)

    return shift


def _special(function: Callable[[float], float]) -> Function:
    def total(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            if function is math.lgamma:
                return math.inf
            return math.nan if x <= -1 else math.copysign(math.inf, x)

    return total


_ANY_TYPE: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "gt", "ge", "eq", "ne")},
    "min": lambda a, b: b if b < a else a,
    "max": lambda a, b: b if b > a else a,
    "abs": abs,
    "conj": lambda a: a.conjugate(),
    "real": lambda a: a.real,
    "imag": lambda a: a.imag,
    "complex": complex,
}
_INTEGER: dict[str, Function] = {
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "bitnot": operator.invert,
    "pow": lambda a, b: pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0,
}
_INTEGER_DIVISIONS: dict[str, Function] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "tdiv": _towards_zero,
    "trem": lambda a, b: a - b * _towards_zero(a, b),
}
_FLOAT: dict[str, Function] = {
    "div": _divide,
    "pow": np.power,
    "round": lambda x: math.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x),
    "erf": math.erf,
    "erfc": math.erfc,
    "tgamma": _special(math.gamma),
    "lgamma": _special(math.lgamma),
}
# Python's own versions raise errors at zero and on overflow.
_ROUNDED_COMPLEX: dict[str, Function] = {"mul": operator.mul, "div": operator.truediv, "abs": np.abs}


def function(name: str, dtype: DType) -> Function:
    """The operator on operands of this type. Its result is yet to be converted."""
    if dtype.is_complex and name in _ROUNDED_COMPLEX:
        apply, scalar = _ROUNDED_COMPLEX[name], np.dtype(dtype.name).type
        return lambda *operands: apply(*map(scalar, operands))
    if name in ("shl", "shr"):
        return _shift(operator.lshift if name == "shl" else operator.rshift, dtype)
    if name in _INTEGER_DIVISIONS and not dtype.is_float:
        return _checked(_INTEGER_DIVISIONS[name], dtype)
    if name == "floordiv":
        return partial(np.floor_divide, dtype=dtype.name)
    found: Function | None = _ANY_TYPE.get(name) or (_FLOAT if dtype.is_float else _INTEGER).get(name)
    return found or getattr(np, _NUMPY_NAMES.get(name, name))
