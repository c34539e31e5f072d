"""Keeps a pool busy with the jobs of several searches, until they are done or the time is up."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any

from sdfgtool.errors import MissingFromMachine, RunFailed, SdfgError
from sdfgtool.model.machine import Machine
from sdfgtool.tuning.jobs import Introduction
from sdfgtool.tuning.search import Receiver, Search
from sdfgtool.tuning.workshop import Pool

_GLANCE = 0.5  # Seconds between looks at the clock and at the number of workers.


def machine_of(pool: Pool, deadline: float) -> Machine:
    """That of the first worker to answer."""
    future = pool.submit(Introduction(), deadline - time.monotonic())
    while not wait([future], _GLANCE).done:
        if time.monotonic() > deadline:
            raise MissingFromMachine("no worker of the cluster answered in the time of --tune")
    if isinstance(answer := _answer(future), SdfgError):
        raise MissingFromMachine(f"the cluster cannot run sdfgtool: {answer}")
    assert isinstance(answer, Machine)
    return answer


def tune(searches: list[Search], pool: Pool, deadline: float, progress: Callable[[str], None]) -> None:
    """The search that has had the least time so far goes next. `deadline` is by `time.monotonic`."""
    running: dict[Future[Any], tuple[Search, Receiver, float]] = {}
    spent = dict.fromkeys(searches, 0.0)

    def share_of(search: Search) -> tuple[int, float]:
        return sum(each is search for each, _, _ in running.values()), spent[search]

    while (left := deadline - time.monotonic()) > 0:
        slots = max(pool.slots(), 1)
        crowding = max(2 * sum(each.has_finalists for each in searches) / slots, 1)
        while len(running) < slots:
            offers = ((each, each.next_job(left / crowding)) for each in sorted(searches, key=share_of))
            if not (offer := next(((search, *job) for search, job in offers if job), None)):
                break
            search, job, receive = offer
            running[pool.submit(job, left + _GLANCE)] = search, receive, time.monotonic()
        if not running:
            return
        measured, best = sum(each.measured for each in searches), max(each.speedup for each in searches)
        progress(f"tuning: {measured} measured, {len(running)} under way, best speed-up {best:.2f}")
        for future in wait(running, min(left, _GLANCE), FIRST_COMPLETED).done:
            search, receive, start = running.pop(future)
            spent[search] += time.monotonic() - start
            receive(_answer(future))


def _answer(future: Future[Any]) -> Any:
    try:
        return future.result()
    except (Exception, CancelledError) as error:  # Dask has given up on the task.
        return RunFailed(f"its worker was lost ({type(error).__name__})")
