"""The times of all ranks of an MPI job as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sdfgtool.profiling.measurement import Timing


class RankTimes(NamedTuple):
    """Medians over the calls. A rank is waiting while it is in MPI."""

    rank: int
    median_ms: float
    working_ms: float
    waiting_ms: float


def combined(timings: Sequence[Timing]) -> Timing:
    """A call lasts until its last rank ends. The timers are those of the slowest rank, which works longest."""
    ranks = []
    for rank, timing in enumerate(timings):
        working = [each - waited for each, waited in zip(timing.milliseconds, timing.waited, strict=True)]
        ranks.append(RankTimes(rank, median(timing.milliseconds), median(working), median(timing.waited)))
    samples = [max(calls) for calls in zip(*(timing.samples for timing in timings), strict=True)]
    return replace(timings[slowest_rank(ranks).rank], samples=samples, ranks=ranks)


def slowest_rank(ranks: Sequence[RankTimes]) -> RankTimes:
    return max(ranks, key=lambda each: each.working_ms)
