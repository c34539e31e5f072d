"""Runs jobs on this computer, each in a process that may crash or hang."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, Protocol

from sdfgtool.errors import RunFailed
from sdfgtool.model.cpus import usable_cpus
from sdfgtool.runtime.isolation import obituary
from sdfgtool.settings import current_settings
from sdfgtool.tuning.jobs import Job

_MOST_BUILDS = 16  # At once. More would only wait for the timings.
_SECONDS_TO_END = 1
_LONGEST_WAIT = 1e6


class Pool(Protocol):
    """Where jobs run. Studies are written into its `folder`, and then handed out."""

    folder: Path

    def hand_out(self, study: str) -> None: ...

    def slots(self) -> int:
        """How many jobs it can work on now."""

    def submit(self, job: Job, seconds: float) -> Future[Any]:
        """The result is the job's, or an SdfgError."""


class _Helper:
    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.pipe, theirs = Pipe()
        words = [str(theirs.fileno()), str(folder), str(sys.getrecursionlimit())]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sdfgtool.tuning.helper", *words],
                env={**variables, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=[theirs.fileno()],
                process_group=0,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def end(self) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            if self.process.poll() is None:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self.process.pid, how)
                    self.process.wait(_SECONDS_TO_END)


class Workshop:
    """Any number of threads may call `run`. `folder` has the studies, and `variables` is the jobs' environment."""

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.folder, self.variables = folder, variables
        self._lock, self._is_open = Lock(), True
        self._idle: list[_Helper] = []
        self._all: set[_Helper] = set()

    def run(self, job: Job, seconds: float) -> Any:
        with self._lock:
            if not self._is_open:
                return RunFailed("the time was up")
            self._idle = [each for each in self._idle if each.process.poll() is None]
            self._all.add(helper := self._idle.pop() if self._idle else _Helper(self.folder, self.variables))
        try:
            helper.pipe.send(job)
            if helper.pipe.poll(min(seconds, _LONGEST_WAIT)):
                answer = helper.pipe.recv()
                with self._lock:
                    self._idle.append(helper)
                return answer
            problem = "the time was up"
        except (EOFError, OSError):
            problem = f"its process was lost: {obituary(helper.process.wait())}"
        helper.end()
        with self._lock:
            self._all.discard(helper)
        return RunFailed(problem)

    def close(self) -> None:
        with self._lock:
            self._is_open, helpers = False, list(self._all)
        for helper in helpers:
            helper.end()


class _ThisComputer:
    def __init__(self, folder: Path) -> None:
        self.folder, self.workshop = folder, Workshop(folder, os.environ | current_settings().as_variables())
        self.threads = ThreadPoolExecutor(self.slots())

    def hand_out(self, study: str) -> None:
        """It is where the jobs look for it."""

    def slots(self) -> int:
        return min(usable_cpus(), _MOST_BUILDS)

    def submit(self, job: Job, seconds: float) -> Future[Any]:
        return self.threads.submit(self.workshop.run, job, seconds)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Meanwhile no signal leaves it behind: SIGTERM acts like Ctrl-C, and a pipe to a dead process is an error."""
    with ExitStack() as stack:
        for number, handler in ((signal.SIGTERM, signal.default_int_handler), (signal.SIGPIPE, signal.SIG_IGN)):
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield Path(stack.enter_context(TemporaryDirectory(prefix="sdfgtool-tuning-")))


@contextmanager
def this_computer() -> Iterator[Pool]:
    with scratch_folder() as folder:
        pool = _ThisComputer(folder)
        try:
            yield pool
        finally:
            pool.workshop.close()
            pool.threads.shutdown(cancel_futures=True)
