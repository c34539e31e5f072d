"""The types of numbers. Python's own are *weak*: beside one of NumPy's, they take its precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfgtool.errors import Unsupported
from sdfgtool.ir.dtypes import DType

Dtype = np.dtype[Any]
BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
NUMBERS = (bool, int, float, complex, np.number, np.bool_)


@dataclass(frozen=True)
class Kind:
    """An int64 that is `narrow` is a Python integer on some paths, and of that type on others."""

    dtype: Dtype
    is_weak: bool = False
    narrow: Dtype | None = None
    is_natural: bool = False

    @property
    def sample(self) -> Any:
        """A number on which NumPy shows what an operation gives."""
        one = self.dtype.type(1)
        return one.item() if self.is_weak else one

    def __str__(self) -> str:
        return f"Python's {type(self.sample).__name__}" if self.is_weak else self.dtype.name


def supported(dtype: Any) -> Dtype:
    if (found := np.dtype(dtype)).name not in DType.__members__ or DType[found.name].needs_ml_dtypes:
        raise Unsupported(f"the type {found}")
    native: Dtype = np.dtype(found.name)
    return native


def kind_of_constant(number: Any) -> Kind:
    is_weak = not isinstance(number, np.generic)
    return Kind(supported(type(number)), is_weak)


def merged(one: Kind, other: Kind) -> Kind:
    """That of a variable which is the one or the other."""
    both = (one, other)
    strong = {each.narrow or each.dtype for each in both if each.narrow or not each.is_weak}
    weak = [each.sample for each in both if each.is_weak or each.narrow]
    if len(strong) > 1 and all(each.kind in "biu" for each in strong):
        names = " or ".join(sorted(each.name for each in strong))
        raise Unsupported(f"a value that is {names}, depending on the path; convert one of them")
    dtype = np.result_type(*strong, *weak)
    is_natural = one.is_natural and other.is_natural
    if dtype.kind in "iu" and dtype.itemsize < INT.itemsize and weak:
        return Kind(INT, True, dtype, is_natural)
    return Kind(dtype, not strong, None, is_natural)


def absorbs(kind: Kind, value: object) -> bool:
    """Whether a 0 or 1 beside such integers can have their type, as where a sum of int32 starts."""
    is_wide = not kind.is_weak and kind.dtype.kind == "i" and kind.dtype.itemsize >= 4
    return is_wide and type(value) is int and value in (0, 1)


def literal(number: Any, dtype: Dtype) -> str:
    """In the code of a tasklet."""
    with np.errstate(all="ignore"):
        value = np.asarray(number.real if dtype.kind in "iuf" else number).astype(dtype).item()
    if isinstance(number, int) and dtype.kind in "iu" and value != number:
        raise OverflowError(f"the integer {number} does not fit in {dtype}")
    if dtype.kind == "c":
        return f"dace.{dtype}({_real(value.real)}, {_real(value.imag)})"
    if dtype.kind == "f":
        return converted(_real(value), dtype)
    return converted(str(value % 2**64 if value <= -(2**31) else value), dtype)  # C negates 2**31 as unsigned.


def converted(code: str, dtype: Dtype) -> str:
    return f"dace.{dtype}({code})"


def _real(value: float) -> str:
    return repr(value) if math.isfinite(value) else repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
