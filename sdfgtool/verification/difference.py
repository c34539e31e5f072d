"""Where two arrays differ by more than rounding explains."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdfgtool.ir.dtypes import DType
from sdfgtool.runtime.arguments import Array

TOLERANCE = {1: 1e-2, 2: 1e-2, 4: 1e-4, 8: 1e-9}  # Relative, by the bytes of a float.
_FLOOR = {2: 1e-3, 4: 5e-7, 8: 1e-14}  # Relative to the array's median: a few roundings of its usual element.
_ROUND = 1 << 12  # A number with no more significant bits was hardly rounded.
_ROUNDINGS = {2: 10, 4: 100, 8: 100}  # A difference is no fault if other roundings cause one this many times smaller.


@dataclass(frozen=True)
class Difference:
    """`step` is the first that changes the result, where the steps are known.

    Where values differ, `container` and `index` say which is the first.
    """

    problem: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    step: str | None = None
    container: str | None = None
    index: tuple[int, ...] | None = None

    def __str__(self) -> str:
        sizes = ", ".join(f"{name}={value}" for name, value in self.sizes.items())
        return f"{self.step} changes the result: " * bool(self.step) + f"with {sizes}, " * bool(sizes) + self.problem


def first_of(differs: Array, name: str, found: Array, wanted: Array, when: str) -> Difference:
    index = tuple(map(int, np.argwhere(differs)[0]))
    values = f"{name}{list(index) if index else ''} is {found[index]} instead of {wanted[index]}"
    count = f"; {differs.sum()} of {differs.size} elements differ" * bool(index)
    return Difference(when + values + count, container=name, index=index)


def unequal(found: Array, wanted: Array) -> Array:
    return np.asarray((found != wanted) & ((found == found) | (wanted == wanted)))


def differing(found: Array, wanted: Array, variants: Sequence[Array] = ()) -> Array:
    """`variants` are results that differ from the wanted one by rounding alone, and so show how much that can do.

    Reordered sums round differently, and an ill-conditioned program magnifies that without bound.
    """
    exact = unequal(found, wanted)
    if not exact.any() or not (dtype := DType[wanted.dtype.name]).is_float:
        return exact
    size, drift = max(dtype.real.size, 2), np.zeros(wanted.shape)
    tolerance = TOLERANCE[size]
    if dtype.needs_ml_dtypes:  # One unit in the last place is more than that.
        tolerance = max(tolerance, 2.0**-dtype.fraction_bits)
        found, wanted, *variants = (each.astype(np.float32) for each in (found, wanted, *variants))
    with np.errstate(invalid="ignore", over="ignore"):
        for variant in variants:
            gap = np.nan_to_num(np.abs(variant - wanted).astype(np.float64), nan=np.inf, posinf=np.inf)
            drift = np.maximum(drift, np.where(unequal(variant, wanted), gap, 0))
        scale = np.median(np.abs(np.where(np.isfinite(wanted), wanted, 0)).astype(np.float64))
        own = np.where(np.isfinite(wanted), np.abs(wanted), 0)
        allowed = tolerance * own + _FLOOR[size] * scale + _ROUNDINGS[size] * drift
        has_no_digit = (_ROUNDINGS[size] * drift > own) & ~np.isfinite(found)  # As after a division by nearly 0.
        return np.asarray(exact & ~(np.abs(found - wanted) <= allowed) & np.isfinite(drift) & ~has_no_digit)


def nudged(arguments: Mapping[str, Any], keeping: Sequence[float], seed: int) -> dict[str, Any]:
    """With each float of each array moved to one of its neighbours. Those of a narrow float are too far away.

    Values in `keeping` and round ones stay: what a program does exactly at a threshold is no matter of rounding.
    """
    random, moved = np.random.default_rng(seed), dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "fc" and value.itemsize > 2:
            moved[name] = copy = value.copy(order="K")
            for part in (copy.real, copy.imag) if value.dtype.kind == "c" else (copy,):
                with np.errstate(over="ignore", invalid="ignore"):
                    is_kept = np.isin(part, np.array(keeping, part.dtype)) | (np.frexp(part)[0] * _ROUND % 1 == 0)
                    towards = random.choice([-np.inf, np.inf], value.shape).astype(part.dtype)
                    part[...] = np.where(is_kept, part, np.nextafter(part, towards))
    return moved
