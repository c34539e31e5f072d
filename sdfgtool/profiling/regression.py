"""Decides whether a program has become slower than its baseline.

Both answers need evidence: `ok` is an interval that lies wholly within the limit, and `regression` one that lies wholly
beyond it. Noise can only widen an interval, so it leads to more rounds, and in the end to `unclear`. Each round is a
fresh process, since a process has its own luck with addresses.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from sdfgtool.profiling.comparison import TICK, median_interval
from sdfgtool.profiling.measurement import Timing
from sdfgtool.profiling.report import Report, is_list_of_times

FEWEST_CALLS = 3  # In a round after the first, so that the fewest rounds have enough pairs for an interval.
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 40
_PATIENCE = 15  # Seconds, after which no round beyond the fewest starts.
_OVER_ROUNDS = 0.9  # The confidence that the fewest rounds can give.
_OVER_PAIRS = 0.999  # So high since the interval is looked at after every round.
_DISTURBED = 0.1  # The part of a call that may or may not have been lost, beyond which waiting can hide work.
_OTHER_PHASE = 1.12  # A ratio of two times of a yardstick beyond its own noise.


@dataclass(frozen=True)
class Verdict:
    """`slowdown` is as measured, and lies between `low` and `high`. That is infinite if waits may hide anything."""

    answer: Literal["ok", "regression", "unclear"]
    slowdown: float
    low: float
    high: float
    rounds: int

    @staticmethod
    def of(value: float, low: float, high: float, allowed: float, rounds: int) -> Verdict:
        """From ratios of times."""
        slowdown, low, high = value - 1, min(low, value) - 1, max(high, value) - 1
        return Verdict(
            "ok" if high <= allowed else "regression" if low > allowed else "unclear", slowdown, low, high, rounds
        )


def against_program(first: Sequence[Timing], again: Callable[[], Sequence[Timing]], allowed: float) -> Verdict:
    """Each round has the timing of the program, and then that of the baseline, which ran in alternation with it."""
    rounds = [first]
    for _ in _further_rounds(lambda: _judge_pairs(rounds, allowed).answer != "unclear"):
        rounds.append(again())
    return _judge_pairs(rounds, allowed)


def _judge_pairs(rounds: Sequence[Sequence[Timing]], allowed: float) -> Verdict:
    """Threads that wait for cores can do more work in the same time, so disturbed pairs count at their worst."""
    every, quiet, worst = zip(*(_ratios(now, then) for now, then in rounds), strict=True)
    low, high = _interval(quiet)
    value = median(ratio for each in (quiet if high < inf else every) for ratio in each)
    return Verdict.of(value, max(low, _interval(every)[0]), min(high, _interval(worst)[1]), allowed, len(rounds))


def _ratios(now: Timing, then: Timing) -> tuple[list[float], list[float], list[float]]:
    """Of all pairs of calls, of the quiet ones, and of all if only the baseline had lost all that it may have.

    What a call has certainly lost to other processes is always taken off.
    """
    times = np.array([now.milliseconds, then.milliseconds])
    least, most = np.moveaxis(np.array([now.waits, then.waits]), -1, 0)
    longest, shortest = np.maximum(times - least, TICK), np.maximum(times - most, 0)
    ratios, is_quiet = longest[0] / longest[1], (longest - shortest <= _DISTURBED * longest).all(axis=0)
    with np.errstate(divide="ignore"):
        return ratios.tolist(), ratios[is_quiet].tolist(), (longest[0] / shortest[1]).tolist()


def _interval(rounds: Sequence[Sequence[float]]) -> tuple[float, float]:
    """It covers the noise between pairs, and that between processes, which more pairs would not average out."""
    over_pairs = median_interval([ratio for each in rounds for ratio in each], _OVER_PAIRS)
    over_rounds = median_interval([median(each) for each in rounds if each], _OVER_ROUNDS)
    if not over_pairs or not over_rounds:
        return 0, inf
    return min(over_pairs[0], over_rounds[0]), max(over_pairs[1], over_rounds[1])


class Round(NamedTuple):
    """Bounds on the lower quartile of the times that the calls would have taken with the cores to themselves."""

    low: float
    high: float
    yardsticks: Mapping[str, float]

    @staticmethod
    def of(samples: Sequence[float], waits: Sequence[Sequence[float]], yardsticks: Mapping[str, float]) -> Round:
        high, low = np.percentile(np.subtract(np.array(samples)[:, None], waits), 25, axis=0).tolist()
        return Round(max(low, TICK), max(high, TICK), yardsticks)

    @staticmethod
    def measured(timing: Timing) -> Round:
        return Round.of(timing.milliseconds, timing.waits, timing.yardsticks)

    @staticmethod
    def stored(report: Report) -> Round:
        """Only the samples are required."""
        samples, conditions = report["samples_ms"], report.get("conditions", {})
        waits, yardsticks = conditions.get("waits_ms"), conditions.get("yardsticks_ms")
        has_waits = isinstance(waits, list) and len(waits) == len(samples)
        if not has_waits or not all(is_list_of_times(wait) and len(wait) == 2 for wait in waits):
            waits = [(0, 0)] * len(samples)
        if not isinstance(yardsticks, dict) or not is_list_of_times(list(yardsticks.values())):
            yardsticks = {}
        return Round.of(samples, waits, yardsticks)

    def over(self, baseline: Round) -> tuple[float, float]:
        """Bounds on the ratio of the times. A change in the machine's speed may or may not have reached the program."""
        drifts = [
            now / then for name, now in self.yardsticks.items() if now and (then := baseline.yardsticks.get(name))
        ]
        drifts = [1.0, *(drift for drift in drifts if max(drift, 1 / drift) > _OTHER_PHASE)]
        return self.low / baseline.high / max(drifts), self.high / baseline.low / min(drifts)

    @property
    def was_disturbed(self) -> bool:
        return self.high > (1 + _DISTURBED) * self.low


def against_times(
    baseline: Report, first: Timing, again: Callable[[], Timing], allowed: float
) -> tuple[Verdict, Timing]:
    """For a baseline of which only the stored times are left. Also returns the best round."""
    then, timings = Round.stored(baseline), [first]
    for _ in _further_rounds(lambda: _judge_rounds(then, timings, allowed).answer != "unclear"):
        timings.append(again())
    return _judge_rounds(then, timings, allowed), _best(timings)


def _judge_rounds(baseline: Round, timings: Sequence[Timing], allowed: float) -> Verdict:
    rounds = list(map(Round.measured, timings))
    lows, highs = (
        median_interval(ends, _OVER_ROUNDS) or (0, inf)
        for ends in zip(*(each.over(baseline) for each in rounds), strict=True)
    )
    return Verdict.of(median(each.high for each in rounds) / baseline.high, lows[0], highs[1], allowed, len(rounds))


def best_round(first: Timing, again: Callable[[], Timing]) -> Timing:
    """For a report that may become a baseline: one from a slow phase would hide later regressions."""
    return _best([first, *(again() for _ in _further_rounds(lambda: True))])


def _best(timings: Sequence[Timing]) -> Timing:
    return min(timings, key=lambda timing: Round.measured(timing).high)


def _further_rounds(is_settled: Callable[[], bool]) -> Iterator[None]:
    end = time.monotonic() + _PATIENCE
    for done in range(1, _MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and (is_settled() or time.monotonic() > end):
            return
        yield
