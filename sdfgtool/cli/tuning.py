"""The part of `optimize` that measures, or that reuses measurements."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from sdfgtool.errors import MissingFromMachine, SdfgError
from sdfgtool.ir.nodes import Program
from sdfgtool.model.machine import Machine
from sdfgtool.optimize.target import Target
from sdfgtool.tuning.database import Database, open_database
from sdfgtool.tuning.search import Search
from sdfgtool.tuning.studies import write_study
from sdfgtool.tuning.tuner import machine_of, tune
from sdfgtool.tuning.versions import Versions
from sdfgtool.tuning.workshop import Pool, this_computer


@dataclass
class Session:
    """Without `seconds`, nothing is measured. `trials` has the lines of each search, which a log gets at once."""

    seconds: float | None
    show: Callable[[str], None]
    logs: bool
    start: float
    searches: list[Search] = field(default_factory=list)
    trials: list[list[str]] = field(default_factory=list)
    database: Database | None = None
    machine: Machine | None = None
    failure: SdfgError | None = None
    _pool: Pool | None = None
    _deadline: float = 0
    _ending: str = ""

    def open(self, stack: ExitStack, database: Path | None, scheduler: str | None, is_for_gpu: bool) -> None:
        self._deadline = self.start + (self.seconds or 0)
        if database:
            self.database = stack.enter_context(open_database(database, writes=self.seconds is not None))
        if self.seconds:
            self._pool = stack.enter_context(this_computer() if scheduler is None else _cluster_at(scheduler))
        if self._pool and scheduler and not is_for_gpu:
            self.show("waiting for a worker")
            self.machine = machine_of(self._pool, self._deadline)

    def add(self, label: str, program: Program, target: Target, arguments: dict[str, Any]) -> None:
        versions, study = Versions(program, target, self.show), str(len(self.searches))
        self.trials.append([])
        self.searches.append(Search(study, versions, self.database, partial(self._tell, label, self.trials[-1])))
        if self._pool and time.monotonic() < self._deadline:
            write_study(self._pool.folder / study, versions, arguments)
            self._pool.hand_out(study)

    def _tell(self, label: str, trials: list[str], line: str) -> None:
        trials.append(line)
        if self.logs:
            click.echo(label + line, err=True)

    def run(self) -> None:
        """Whatever ends it, the searches keep their best so far."""
        try:
            if self._pool:
                tune(self.searches, self._pool, self._deadline, self.show)
        except KeyboardInterrupt:
            self._ending = "interrupted; "
        except SdfgError as error:
            self.failure = error

    def last_lines(self, at: int) -> list[str]:
        return [*(() if self.logs else self.trials[at]), *self._summary(self.searches[at])]

    def report(self, at: int) -> dict[str, Any]:
        search = self.searches[at]
        kept = [{"nest": nest, "changes": text} for nest, text in search.kept.items()]
        figures = {"speedup": search.speedup, "best_measured": search.best_measured, "measurements": search.measured}
        return {"trials": [*self.trials[at], *self._summary(search)], "tuning": {"kept": kept, **figures}}

    def raise_failures(self, labels: list[str]) -> None:
        """After all results have been written."""
        failed = [(label, each.failure) for label, each in zip(labels, self.searches, strict=True) if each.failure]
        if failed := failed + ([("", self.failure)] if self.failure else []):
            failed[0][1].args = ("\n".join(f"{label}{error}" for label, error in failed),)
            raise failed[0][1]

    def _summary(self, search: Search) -> list[str]:
        lines = [f"{'kept' if self.seconds else 'reused'} for {nest}: {text}" for nest, text in search.kept.items()]
        if self.seconds is None:
            return lines or ["the database has nothing for these nests at these sizes on this machine"]
        if 2 * search.were_busy > search.measured:
            lines.append("other processes took much of the cores' time, so only large gains could be shown")
        if self.seconds and not (search.is_surveyed or search.failure or self._ending or self.failure):
            lines.append("the time was up before the first candidate")
        start = "the database's" if search.recalled else "untuned"
        gain = f"a speed-up of {search.speedup:.2f} over {start}" if search.speedup > 1 else start
        return [*lines, f"{self._ending}kept {gain}, after {search.measured} measurements"]


def _cluster_at(address: str) -> AbstractContextManager[Pool]:
    if not find_spec("distributed"):
        raise MissingFromMachine("--scheduler needs Dask; install sdfgtool with its extra dask")
    from sdfgtool.tuning.cluster import cluster_at

    return cluster_at(address)
