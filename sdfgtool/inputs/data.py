"""The content of one seeded array or scalar."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np
from numpy.random import Generator as Random

from sdfgtool.inputs.demands import IndexArray
from sdfgtool.ir.dtypes import DType
from sdfgtool.runtime.arguments import Array

Spread = Literal["unit", "mixed", "wide", "whole", "edges"]
_MAGNITUDES = {"unit": (1,), "mixed": (0.01, 0.1, 1, 1, 1, 10), "wide": (1e-12, 1e-8, 1e-5, 1e-3, 0.1, 1, 10, 1e3)}
_LARGEST_INTEGER = {"unit": 7, "mixed": 50, "whole": 2, "edges": 3}
_SHARE_AT_THRESHOLDS = {"mixed": 1 / 8, "wide": 1 / 8, "edges": 3 / 4}
_BESIDE = (1, 1, 0.999, 1.001, 0.6, 1.4)
_PLAIN = 1e6  # A threshold beyond this stands for infinity, and data beside it would overflow.


@dataclass(frozen=True)
class Style:
    """Values are `scale` times: within 1 (`unit`), of a few magnitudes (`mixed`) or of many (`wide`), small whole
    numbers with many ties (`whole`), or mostly at and beside the program's thresholds (`edges`).
    """

    spread: Spread = "mixed"
    is_signed: bool = True
    scale: float = 1
    has_zeros: bool = True


def numbers(random: Random, dtype: DType, shape: tuple[int, ...], style: Style, thresholds: Sequence[float]) -> Array:
    if dtype.is_complex:
        return numbers(random, dtype.real, (*shape, 2), style, thresholds).view(dtype.name)[..., 0]
    if dtype is DType.bool:
        return random.integers(0, 2, shape, np.bool)
    values = (_floats if dtype.is_float else _integers)(random, dtype, prod(shape), style)
    usable = [each for each in thresholds if style.spread == "edges" or abs(each) <= _PLAIN]
    if usable and (share := _SHARE_AT_THRESHOLDS.get(style.spread)):
        places = random.integers(0, values.size or 1, random.binomial(min(values.size, 1 << 16), share))
        values[places] = _beside(random, dtype, random.choice(usable, len(places)), style)
    if not style.has_zeros:
        values[values == 0] = 1
    return values.reshape(shape)


def _floats(random: Random, dtype: DType, count: int, style: Style) -> Array:
    values: Array
    if style.spread == "whole":
        values = _integers(random, DType.int8, count, style).astype(np.float32)
    else:
        values = random.random(count, np.float64 if dtype is DType.float64 else np.float32)
        if style.is_signed:
            values *= 2
            values -= 1
        if len(magnitudes := np.array(_MAGNITUDES.get(style.spread, (1,)), values.dtype)) > 1:
            values *= magnitudes[random.integers(0, len(magnitudes), count, np.uint8)]
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(values if style.scale == 1 else values * style.scale, dtype.name)


def _integers(random: Random, dtype: DType, count: int, style: Style) -> Array:
    if style.spread == "wide":  # Of every bit length, up to the type's limits.
        bits = random.integers(dtype.lowest if style.is_signed else 0, dtype.highest, count, np.dtype(dtype.name), True)
        return np.asarray(bits >> random.integers(0, 8 * dtype.size, count, np.dtype(dtype.name)))
    high = min(_LARGEST_INTEGER[style.spread], dtype.highest)
    low = max(-high, dtype.lowest) if style.is_signed else 0
    return random.integers(low, high, count, np.dtype(dtype.name), endpoint=True)


def _beside(random: Random, dtype: DType, thresholds: Array, style: Style) -> Array:
    values: Array
    if dtype.is_float:
        with np.errstate(over="ignore", under="ignore"):
            values = (thresholds * random.choice(_BESIDE, len(thresholds))).astype(dtype.name)
    else:
        whole = np.nan_to_num(thresholds, posinf=0).round() + random.integers(-1, 2, len(thresholds))
        values = whole.clip(max(dtype.lowest, -(1 << 53)), min(dtype.highest, 1 << 53)).astype(dtype.name)
    return np.asarray(values if style.is_signed else np.abs(values))


def indices(random: Random, shape: tuple[int, ...], low: int, high: int, use: IndexArray, links: bool) -> Array:
    """From `low` to `high`, and both where there is room. `links` are followed from one element to another."""
    count = prod(shape)
    if links and count:
        return _chain(random, count, low, high, min(use.skipped) if use.skipped else None).reshape(shape)
    if use.scatters:
        values = low + np.resize(random.choice(high - low + 1, min(count, high - low + 1), replace=False), count)
    else:
        values = random.integers(low, high, count, endpoint=True)
        if count > 2:
            values[random.choice(count, 2, replace=False)] = low, high
    if use.ascends:
        values.sort()
    elif use.skipped:
        values[random.random(count) < 1 / 8] = min(use.skipped)
    return values.reshape(shape)


def _chain(random: Random, count: int, low: int, high: int, end: int | None) -> Array:
    """One path through all elements, which stops at `end` or else at an element that links to itself."""
    first = max(low, high - count + 1)
    places = np.arange(first, min(first + count, high + 1))
    path = random.permutation(places[places != end])
    links = np.full(count, path[0] if len(path) else first)
    links[path - first] = np.append(path[1:], path[-1:] if end is None else end)[: len(path)]
    return links


def with_heavy_diagonal(matrices: Array) -> Array:
    """Hermitian and positive definite, and so safe to factorize without pivoting."""
    hermitian = (matrices + matrices.conj().swapaxes(-1, -2)) / 2
    weight = np.abs(hermitian).sum(-1, keepdims=True) + 1
    heavy: Array = np.where(np.eye(matrices.shape[-1], dtype=np.bool), weight, hermitian)
    return heavy
