"""Times two versions in turns, and says whether the second is the faster one."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import ceil, comb
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.errors import RunFailed
from sdfgtool.profiling.noise import BUSY, Scheduler
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import Launcher
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.timing import Stopwatch, own_copy
from sdfgtool.verification.difference import differing

CLEAR_GAIN = 0.97  # Of the median.
_WON = 0.99  # Of one pair.
_BY_CHANCE = 0.004  # How often equal programs would win so many pairs, if each were a toss of a coin.
_PAIRS_IN_TRIAL, _PAIRS_IN_PROCESS, _MOST_PAIRS = 4, 5, 30
_HOPELESS_AFTER = {1: 1.25, 2: 1.06, 3: 0.99}  # By the pairs so far.
_HOPELESS_AT_ONCE, _LONG_CALL = 2, 300  # In so many milliseconds, one stall cannot double the time.
_LEAST_MILLISECONDS, _MOST_CALLS = 10, 200  # Of a sample.
_PATIENCE = 5  # Seconds, and ten times the baseline's call.
_SETTLING = 0.04  # Seconds, for the threads to find cores of their own.
_PIECE = 1 << 16


class Pair(NamedTuple):
    """The candidate's time over the baseline's, and the part of each that other processes may have taken."""

    ratio: float
    lost: float = 0.0
    lost_by_candidate: float = 0.0

    @property
    def is_won(self) -> bool:
        return self.ratio < _WON * (1 - self.lost)


@dataclass
class Race:
    """Where the results do not simply `agree`, rounding may still explain it."""

    pairs: list[Pair] = field(default_factory=list)
    agree: bool = True

    @property
    def ratio(self) -> float:
        return median(each.ratio for each in self.pairs)

    @property
    def was_busy(self) -> bool:
        return median(max(each.lost, each.lost_by_candidate) for each in self.pairs) > BUSY

    @property
    def chance(self) -> float:
        """The sign test."""
        count, won = len(self.pairs), sum(each.is_won for each in self.pairs)
        return sum(comb(count, more) for more in range(won, count + 1)) / (1 << count)

    @property
    def is_promising(self) -> bool:
        return len(self.pairs) >= _PAIRS_IN_TRIAL and self.ratio < CLEAR_GAIN and self.chance < 0.5

    @property
    def is_won(self) -> bool:
        return self.ratio < CLEAR_GAIN and self.chance < _BY_CHANCE


@dataclass(frozen=True)
class Track:
    """Both versions take the very same arrays, so that neither is luckier in its addresses."""

    signature: Signature
    arguments: Callable[[], Mapping[str, Any]]
    baseline: Launcher
    candidate: Launcher

    def trial(self) -> Race:
        """Ends as soon as the candidate is behind. One that leads must do so in a second process too."""

        def is_over(race: Race) -> bool:
            return len(race.pairs) == _PAIRS_IN_TRIAL or race.ratio > _HOPELESS_AFTER.get(len(race.pairs), np.inf)

        first = self._in_child(is_over, checks=True)
        if not first.is_promising:
            return first
        second = self._in_child(is_over, checks=False)
        return Race(max(first, second, key=lambda race: (not race.is_promising, race.ratio)).pairs, first.agree)

    def final(self) -> Race:
        """In several processes, since each has luck of its own with its threads and its transients' addresses."""
        race = Race()
        while len(race.pairs) < _MOST_PAIRS:
            more = self._in_child(lambda race: len(race.pairs) == _PAIRS_IN_PROCESS, checks=not race.pairs)
            race = Race([*race.pairs, *more.pairs], race.agree and more.agree)
            if race.is_won or (len(race.pairs) > _PAIRS_IN_PROCESS and race.ratio > _WON):
                break
        return race

    def _in_child(self, is_over: Callable[[Race], bool], checks: bool) -> Race:
        try:
            return in_child(lambda: self._run(is_over, checks))
        except RunFailed as error:
            raise RunFailed("it seems to hang") if "SIGALRM" in str(error) else error from None

    def _run(self, is_over: Callable[[Race], bool], checks: bool) -> Race:
        given = self.signature.bind(self.arguments(), rearrange=True)
        originals = {name: given[name] for name in self.signature.written}
        arguments = given | {name: own_copy(array, array.strides) for name, array in originals.items()}
        old, new = (Stopwatch(each, arguments, originals) for each in (self.baseline, self.candidate))
        first = _call(old)
        expected = {name: arguments[name].copy(order="K") for name in originals if checks}
        patience = ceil(_PATIENCE + first / 100)
        signal.alarm(patience)
        ratio = _call(new) / first
        signal.alarm(0)
        race = Race(agree=all(_agree(arguments[name], array) for name, array in expected.items()))
        if ratio > _HOPELESS_AT_ONCE and first > _LONG_CALL:
            return Race([Pair(ratio)], race.agree)
        signal.alarm(2 * patience)
        settled = time.perf_counter() + _SETTLING - first / 500
        while time.perf_counter() < settled:
            old.sample()
            new.sample()
        scheduler = Scheduler()  # All threads have started by now.
        while not race.pairs or not is_over(race):
            signal.alarm(2 * patience)
            turns = (old, new) if len(race.pairs) % 2 else (new, old)
            times = {watch: _sample(watch, scheduler) for watch in turns}
            race.pairs.append(Pair(times[new][0] / times[old][0], times[old][1], times[new][1]))
        signal.alarm(0)
        return race


def _call(watch: Stopwatch) -> float:
    sample = watch.sample()
    return max(sample.milliseconds - (sample.of_transfers or 0), 1e-6)


def _sample(watch: Stopwatch, scheduler: Scheduler) -> tuple[float, float]:
    """The milliseconds of a call, and the part of them that was spent waiting for a core."""
    scheduler.start()
    start, calls = time.perf_counter(), [_call(watch)]
    while (spent := 1e3 * (time.perf_counter() - start)) < _LEAST_MILLISECONDS and len(calls) < _MOST_CALLS:
        calls.append(_call(watch))
    return median(calls), scheduler.wait(spent).most / spent


def _agree(found: Array, wanted: Array) -> bool:
    """In pieces that stay in the cache."""
    found, wanted = found.ravel("K"), wanted.ravel("K")
    return not any(
        differing(found[at : at + _PIECE], wanted[at : at + _PIECE]).any() for at in range(0, len(found), _PIECE)
    )
