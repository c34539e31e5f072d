"""Runs native code in a child process, so that a crash becomes a message."""

from __future__ import annotations

import ctypes
import multiprocessing
import resource
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Generic, TypeVar

from sdfgtool.errors import RunFailed, SdfgError

A = TypeVar("A")
T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_SECONDS_TO_END = 30  # For the program's exit code.
_STACK_BYTES = 64 << 20  # Under `ulimit -s unlimited`, a thread would get only 2 MiB.
_LIKELY_CAUSES = {
    signal.SIGSEGV: "an access out of bounds; --backend interpret finds it",
    signal.SIGBUS: "an access out of bounds; --backend interpret finds it",
    signal.SIGFPE: "an integer division by zero; --backend interpret finds it",
    signal.SIGILL: "an instruction that this CPU lacks, or an operation without a defined result",
    signal.SIGABRT: "a lack of memory, or a write out of bounds",
    signal.SIGKILL: "a lack of memory",
}


class Worker(Generic[A, T]):
    """A child that does the job for one request after another, without a fork for each. A crashed one is replaced."""

    def __init__(self, job: Callable[[A], T]) -> None:
        self._job = job
        self._running: tuple[BaseProcess, Connection, Callable[[], object]] | None = None

    def __call__(self, request: A, is_last: bool = False) -> T:
        child, pipe, stop = self._running or self._start()
        self._running = None
        try:
            pipe.send((request, is_last))
            answer: T | SdfgError = pipe.recv()
        except (EOFError, ConnectionError):
            child.join()
            stop()
            raise RunFailed(obituary(child.exitcode or 0)) from None
        except BaseException:
            stop()
            raise
        if is_last:
            child.join(_SECONDS_TO_END)
            stop()
        else:
            self._running = child, pipe, stop
        if isinstance(answer, SdfgError):
            raise answer
        return answer

    def _start(self) -> tuple[BaseProcess, Connection, Callable[[], object]]:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        child = context.Process(target=_serve, args=(self._job, theirs), daemon=True)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy's threads survive forks.
            child.start()
        theirs.close()
        return child, ours, Finalize(self, _stop, (child, ours))


def in_child(job: Callable[[], T]) -> T:
    return Worker[None, T](lambda _: job())(None, is_last=True)


def _stop(child: BaseProcess, pipe: Connection) -> None:
    child.kill()
    child.join()
    pipe.close()


def _serve(job: Callable[[A], T], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    library = ctypes.CDLL(None)
    # A program that never ends must not outlive a parent that was killed.
    library.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # GCC's OpenMP would wait for a team that other code has left on the forking thread.
    threading.stack_size(max(_STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[0]))
    thread, is_last = ThreadPoolExecutor(1), False
    while not is_last:
        request, is_last = pipe.recv()
        try:
            answer = thread.submit(job, request).result()
            library.fflush(None)  # What C++ tasklets have printed; the child ends without flushing it.
            pipe.send(answer)
        except SdfgError as error:
            pipe.send(error)
        except MemoryError:
            pipe.send(RunFailed("there is not enough memory"))


def obituary(exit_code: int) -> str:
    if -exit_code not in list(signal.Signals):
        return f"the program ended early, with the status {exit_code}"
    cause = signal.Signals(-exit_code)
    likely = f"; the likely cause is {_LIKELY_CAUSES[cause]}" if cause in _LIKELY_CAUSES else ""
    return f"the program crashed with {cause.name}{likely}"
