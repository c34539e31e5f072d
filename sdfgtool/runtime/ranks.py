"""Runs a command's work as one rank of an MPI job, which a failure on any rank ends with one message."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.sharedctypes import RawValue
from multiprocessing.util import Finalize
from typing import Any

from sdfgtool.backends.mpi import Place, launched, started_mpi
from sdfgtool.errors import RunFailed, SdfgError
from sdfgtool.ir.nodes import Message, Program
from sdfgtool.ir.tree import effects_in, every
from sdfgtool.runtime.isolation import in_child

_SECONDS_OF_TURNS = 3
_SECONDS_TO_PASS_ON = 0.1  # When a job ends, the launcher drops the output that it still has.
_LAST = -100
_world: ContextVar[Any] = ContextVar("world", default=None)


def communicates(program: Program) -> bool:
    return "outside" in effects_in(program.body) and bool(every(Message, program.body))


def world() -> Any:
    """mpi4py's communicator inside `as_rank`, and otherwise None."""
    return _world.get()


@contextmanager
def ending_job_on_error() -> Iterator[None]:
    """While MPI is not running here. Other ranks may wait for it, and launchers end those only after a signal."""
    try:
        yield
    except SdfgError as error:
        if launched().size == 1:
            raise
        _speak(launched(), error)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def as_rank(work: Callable[[], int]) -> int:
    """Gives the work's exit status. It runs in a child, which alone starts MPI, so that a crash becomes a message."""
    has_spoken = RawValue(ctypes.c_bool, False)

    def job() -> int:
        mpi = started_mpi()
        _world.set(everyone := mpi.COMM_WORLD)
        try:
            status = work()
        except SdfgError as error:
            if everyone.size == 1:
                raise
            has_spoken.value = True
            _speak(Place(everyone.rank, everyone.size), error)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # MPI would add lines of its own.
            everyone.Abort(status := error.status)
        sys.stdout.flush()
        mpi.Finalize()
        # MPICH signs off in C's exit handlers, which a child skips. Without that, the launcher kills the slower ranks.
        Finalize(None, ctypes.CDLL(None).exit, [0], exitpriority=_LAST)
        return status

    with ending_job_on_error():
        try:
            return in_child(job)
        except RunFailed as error:
            if not has_spoken.value:
                raise
            return error.status


def _speak(place: Place, error: SdfgError) -> None:
    """Ranks take turns, so that of several that fail alike only the first gets to."""
    time.sleep(_SECONDS_OF_TURNS * place.rank / place.size)
    print(f"sdfgtool: rank {place.rank}: {error}", file=sys.stderr, flush=True)
    time.sleep(_SECONDS_TO_PASS_ON)
