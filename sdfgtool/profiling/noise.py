"""What tells a slow machine from a slow program: waits for a core, and the time of fixed pieces of work."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

BUSY = 0.1  # Waits for a core beyond this part of the time make a timing doubtful.
_AT_WORK = 0.1  # The part of a call for which a thread must run or wait, to count as working on it.


class Wait(NamedTuple):
    """Bounds on the milliseconds that a call lost to other processes. They are equal if it had one thread."""

    least: float = 0.0
    most: float = 0.0


class Scheduler:
    """Linux counts, for each thread, the time that it has run and that it has waited for a core."""

    def __init__(self) -> None:
        self._files = [os.open(path, os.O_RDONLY) for path in Path("/proc/self/task").glob("*/schedstat")]
        self.start()

    def _counters(self) -> list[tuple[int, int]]:
        counters = []
        for file in self._files:
            try:
                ran, waited, _ = os.pread(file, 80, 0).split()
                counters.append((int(ran), int(waited)))
            except ProcessLookupError:  # The thread has ended.
                counters.append((0, 0))
        return counters

    def start(self) -> None:
        self._before, self._own_before = self._counters(), time.thread_time_ns()

    def wait(self, milliseconds: float) -> Wait:
        """During the call since `start`, which took so long."""
        idle = max(milliseconds - (time.thread_time_ns() - self._own_before) / 1e6, 0.0)
        spent = np.subtract(self._counters(), self._before).reshape(-1, 2) / 1e6
        waits = [waited for ran, waited in spent.tolist() if ran + waited > _AT_WORK * milliseconds] or [0.0]
        # A wait just before or after the call is counted too, but the call lost no more than this thread was idle.
        return Wait(min(*waits, idle), min(sum(waits), milliseconds if len(waits) > 1 else idle))


def yardsticks() -> dict[str, float]:
    """The milliseconds of some work that is bound by the core, and of some bound by the memory. Needs no compiler."""
    small, large = np.ones(2000), np.ones(6 << 20)

    def multiply() -> None:
        for _ in range(200):
            np.multiply(small, 1.0, out=small)

    return {"compute": _fastest(multiply, 30), "memory": _fastest(lambda: np.negative(large, out=large), 6)}


def _fastest(work: Callable[[], object], trials: int) -> float:
    """By the thread's own clock, since waits are counted apart."""
    taken = []
    for _ in range(trials):
        start = time.thread_time_ns()
        work()
        taken.append(time.thread_time_ns() - start)
    return min(taken) / 1e6
