"""How much slower one program is than another that was timed in alternation with it."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, lgamma, log
from statistics import median
from typing import NamedTuple

CONFIDENCE = 0.95
FEWEST_PAIRS = 6  # With fewer, even the whole range is no such interval.
TICK = 1e-6  # Milliseconds. No clock tells less.


class Ratio(NamedTuple):
    value: float
    low: float | None
    high: float | None


def ratio(times: Sequence[float], reference: Sequence[float]) -> Ratio:
    """The median over the pairs of calls, in which drift cancels."""
    ratios = [max(time, TICK) / max(other, TICK) for time, other in zip(times, reference, strict=True)]
    return Ratio(median(ratios), *(median_interval(ratios, CONFIDENCE) or (None, None)))


def median_interval(values: Sequence[float], confidence: float) -> tuple[float, float] | None:
    """The sign test's, so it holds for any distribution of the noise. None if the values are too few."""
    ordered, tail, beyond = sorted(values), 0.0, 0
    while (tail := tail + _chance(beyond, len(ordered))) <= (1 - confidence) / 2:
        beyond += 1
    return (ordered[beyond - 1], ordered[-beyond]) if beyond else None


def _chance(heads: int, tosses: int) -> float:
    return exp(lgamma(tosses + 1) - lgamma(heads + 1) - lgamma(tosses - heads + 1) - tosses * log(2))
