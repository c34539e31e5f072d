"""Element types, and C's rules for mixing them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable
from enum import Enum
from functools import cache
from importlib import import_module


class DType(Enum):
    """Members are named as in NumPy and ml_dtypes. Complex types count as floating-point ones too.

    A narrow float has fewer than 32 bits, and is only for storage. Its third field counts the bits of its fraction.
    """

    bool = "b", 1
    int8 = "i", 1
    int16 = "i", 2
    int32 = "i", 4
    int64 = "i", 8
    uint8 = "u", 1
    uint16 = "u", 2
    uint32 = "u", 4
    uint64 = "u", 8
    float8_e4m3fn = "f", 1, 3
    float8_e5m2 = "f", 1, 2
    bfloat16 = "f", 2, 7
    float16 = "f", 2, 10
    float32 = "f", 4
    float64 = "f", 8
    complex64 = "c", 8
    complex128 = "c", 16

    def __init__(self, kind: str, size: int, fraction_bits: int = 0) -> None:
        self.size, self.fraction_bits = size, fraction_bits
        self.is_narrow_float = bool(fraction_bits)
        self.needs_ml_dtypes = 0 < fraction_bits < 10  # Neither NumPy nor all compilers have it.
        self.is_float = kind in "fc"
        self.is_complex = kind == "c"
        self.is_signed = kind == "i"
        self.is_integer = kind in "iu"
        self.lowest = -(1 << 8 * size - 1) if kind == "i" else 0
        self.highest = 1 if kind == "b" else self.lowest + (1 << 8 * size) - 1

    def __str__(self) -> str:
        return self.name

    __hash__ = object.__hash__  # Enum's own hashes the name, in Python.

    @property
    def real(self) -> DType:
        """The type of a complex number's two parts; any other type itself."""
        return DType[f"float{4 * self.size}"] if self.is_complex else self

    @property
    def greatest(self) -> float:
        """The greatest finite value of a floating-point type, or of its parts."""
        return _GREATEST[self.real]

    def round(self, value: float) -> float:
        """The value that a real floating-point type holds after `value` is stored in it. Ties go to even.

        Those of ml_dtypes round by way of float32, as in DaCe. Without infinities, what is too large becomes NaN.
        """
        if self is DType.float32 or self.needs_ml_dtypes:
            value = ctypes.c_float(value).value
        if not self.is_narrow_float:
            return value
        if math.isfinite(value) and abs(value) < 2 * self.greatest:
            least = 3 - (1 << 8 * self.size - self.fraction_bits - 2)  # The exponent of the smallest normal number.
            unit = math.ldexp(1, max(math.frexp(value)[1], least) - self.fraction_bits - 1)
            value = math.copysign(round(value / unit) * unit, value)
        if abs(value) > self.greatest:
            return math.nan if self is DType.float8_e4m3fn else value * math.inf
        return value

    def wrap(self, value: int) -> int:
        """The value that an integer of this type holds after `value` is stored in it."""
        return (value - self.lowest) % (self.highest - self.lowest + 1) + self.lowest


_GREATEST = {
    DType.float8_e4m3fn: 448.0,
    DType.float8_e5m2: 57344.0,
    DType.bfloat16: float.fromhex("0x1.fep127"),
    DType.float16: 65504.0,
    DType.float32: float.fromhex("0x1.fffffep127"),
    DType.float64: float.fromhex("0x1.fffffffffffffp1023"),
}


@cache
def promote(*types: DType) -> DType:
    """The type in which C does arithmetic on operands of these types. It widens narrow floats and short integers."""
    if sizes := [dtype.real.size for dtype in types if dtype.is_float]:
        if any(dtype.is_complex for dtype in types):
            return DType.complex128 if 8 in sizes else DType.complex64
        return DType.float64 if 8 in sizes else DType.float32
    return max((DType.int32, *types), key=lambda dtype: (dtype.size, not dtype.is_signed))


def register_with_numpy(dtypes: Iterable[DType]) -> None:
    """From then on NumPy knows each of them by its name."""
    if any(dtype.needs_ml_dtypes for dtype in dtypes):
        import_module("ml_dtypes")


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide.is_float:
        has_room = wide.real.size > narrow.real.size or wide.real is narrow.real
        return has_room and wide.is_complex >= narrow.is_complex
    return not narrow.is_float and wide.lowest <= narrow.lowest and narrow.highest <= wide.highest
