"""Times programs in alternation, in a fresh process."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from sdfgtool.backends.interface import CompilingBackend, Probes, backend_named
from sdfgtool.errors import BadArgument
from sdfgtool.profiling.noise import BUSY, Scheduler, Wait, yardsticks
from sdfgtool.profiling.ranks import RankTimes, combined
from sdfgtool.profiling.timers import Record, Timers
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import CpuCall, Launcher, compiled_launcher
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.ranks import world
from sdfgtool.runtime.timing import Sample, Stopwatch, own_copy

_MOST_TRACED = 100_000  # Runs of all elements together, on each thread.
_WORTH_WATCHING = 0.5  # Milliseconds. Most shorter calls never wait, and asking the scheduler would slow them.


@dataclass(frozen=True)
class Subject:
    """A program that is ready to be timed. If any elements are `timed`, `with_timers` launches it with their timers."""

    signature: Signature
    launcher: Launcher
    arguments: Mapping[str, Any]
    backend: str = "cpu"
    emulate: bool = False
    timed: tuple[int, ...] = ()
    with_timers: Launcher | None = None

    def instrumented(self, elements: tuple[int, ...]) -> Subject:
        if not isinstance(backend := backend_named(self.backend), CompilingBackend):
            raise BadArgument(f"the backend {self.backend} has no timers, since it makes no code")
        if not elements:
            warnings.warn(f"{self.signature.program.name} has no loop or library node to time", stacklevel=1)
            return self
        code = backend.generate_with(program := self.signature.program, Probes(elements))
        if not code.probes.timed:
            return self
        return replace(
            self, timed=code.probes.timed, with_timers=compiled_launcher(program, code, backend, self.emulate)
        )

    def plain(self) -> Subject:
        return replace(self, timed=(), with_timers=None)


@dataclass
class Timing:
    """`samples` and `waits` are of the program as it is. Each call with timers adds its time and its records.

    `trace` is one more such call, whose records also have the single runs.
    """

    samples: list[Sample] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    with_timers: list[tuple[float, list[Record]]] = field(default_factory=list)
    trace: tuple[float, list[Record]] | None = None
    yardsticks: dict[str, float] = field(default_factory=dict)
    waited: list[float] = field(default_factory=list)  # The milliseconds of each sample that were spent in MPI.
    ranks: list[RankTimes] = field(default_factory=list)

    @property
    def milliseconds(self) -> list[float]:
        return [sample.milliseconds for sample in self.samples]

    @property
    def part_lost(self) -> float:
        """How much of a typical call may have been lost to other processes."""
        return median(wait.most / (time or 1) for wait, time in zip(self.waits, self.milliseconds, strict=True))


def busy_warnings(timings: Sequence[Timing]) -> Iterator[str]:
    if (lost := max(each.part_lost for each in timings)) > BUSY:
        yield f"the machine is busy: threads waited for a core for up to {lost:.0%} of the time"


def measure(subjects: Sequence[Subject], repeat: int, traces: bool = False, gauges: bool = False) -> list[Timing]:
    """With `gauges`, the yardsticks are timed before and after, and the shorter time of each is kept."""
    if not world():
        return in_child(lambda: _measure(subjects, repeat, traces, gauges))
    return [combined(each) for each in zip(*world().allgather(_measure(subjects, repeat, traces, gauges)), strict=True)]


def _measure(subjects: Sequence[Subject], repeat: int, traces: bool, gauges: bool) -> list[Timing]:
    before = yardsticks() if gauges else {}
    timings, copies = [Timing() for _ in subjects], _Copies()
    turns = [
        _Turn(subject, launcher, copies, timing)
        for subject, timing in zip(subjects, timings, strict=True)
        for launcher in (subject.launcher, subject.with_timers)
        if launcher
    ]
    scheduler = Scheduler()  # All threads have started by now.
    for number in range(repeat):
        # What one call leaves in the caches helps or hurts the next, so no program always follows the same one.
        for turn in turns[number % len(turns) :] + turns[: number % len(turns)]:
            turn.take(scheduler)
    for turn in turns if traces else ():
        turn.trace()
    found = {name: min(after, before[name]) for name, after in yardsticks().items()} if gauges else {}
    return [replace(timing, yardsticks=found) for timing in timings]


class _Copies:
    """Of the written arrays. Writing to the parent's own would split their huge pages, and so slow the program.

    Programs with the same inputs share the copies, so that none is luckier in its addresses.
    """

    def __init__(self) -> None:
        self._made: dict[int, Array] = {}

    def of(self, array: Array) -> Array:
        if id(array) not in self._made:
            self._made[id(array)] = own_copy(array, array.strides)
        return self._made[id(array)]


class _Turn:
    """One program, with or without its timers."""

    def __init__(self, subject: Subject, launcher: Launcher, copies: _Copies, timing: Timing) -> None:
        originals = {name: subject.arguments[name] for name in subject.signature.written}
        arguments = {**subject.arguments, **{name: copies.of(array) for name, array in originals.items()}}
        self.watch, self.timing, self.count = Stopwatch(launcher, arguments, originals), timing, len(subject.timed)
        self.is_emulated = subject.emulate
        self.timers = Timers(self.watch.call, subject.timed) if launcher is subject.with_timers else None
        self.fastest = self.watch.warm_up(lambda wish: all(world().allgather(wish)) if world() else wish).milliseconds
        self.is_watched = self.fastest > _WORTH_WATCHING
        if self.timers:
            self.timers.take()

    def take(self, scheduler: Scheduler) -> None:
        self.watch.restore()
        if everyone := world():
            everyone.Barrier()
        waited = self.waited()
        if self.is_watched:
            scheduler.start()
        sample = self.watch.time()
        if self.is_watched:
            wait = scheduler.wait(sample.milliseconds)
        else:  # A short call that took long has probably waited.
            wait = Wait(most=sample.milliseconds - self.fastest if sample.milliseconds > 2 * _WORTH_WATCHING else 0.0)
        if sample.of_transfers is not None and not self.is_emulated:  # A GPU may work on while the host waits.
            wait = wait._replace(least=0.0)
        if self.timers:
            self.timing.with_timers.append((sample.milliseconds, self.timers.take()))
        else:
            self.timing.samples.append(sample)
            self.timing.waits.append(wait)
            self.timing.waited.append(self.waited() - waited)

    def waited(self) -> float:
        return 1e3 * self.watch.call.waited() if world() and isinstance(self.watch.call, CpuCall) else 0.0

    def trace(self) -> None:
        if not self.timers:
            return
        self.watch.restore()
        start = time.perf_counter_ns()
        self.timers.trace(max(_MOST_TRACED // self.count, 100))
        self.watch.time()
        self.timing.trace = (time.perf_counter_ns() - start) / 1e6, self.timers.take()
