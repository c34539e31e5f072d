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
from typing import TypeVar

from sdfgtool.errors import RunFailed, SdfgError

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_SECONDS_TO_END = 0.2
_STACK_BYTES = 64 << 20  # Under `ulimit -s unlimited`, a thread would get only 2 MiB.
_LIKELY_CAUSES = {
    signal.SIGSEGV: "an access out of bounds; --backend interpret finds it",
    signal.SIGBUS: "an access out of bounds; --backend interpret finds it",
    signal.SIGFPE: "an integer division by zero; --backend interpret finds it",
    signal.SIGILL: "an instruction that this CPU lacks, or an operation without a defined result",
    signal.SIGABRT: "a lack of memory, or a write out of bounds",
    signal.SIGKILL: "a lack of memory",
}


def in_child(job: Callable[[], T]) -> T:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(job, sender), daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy's BLAS threads survive forks.
        child.start()
    sender.close()
    try:
        answer: T | SdfgError = receiver.recv()
        child.join(_SECONDS_TO_END)  # A debugger that follows it would report a kill.
    except EOFError:
        child.join()
        raise RunFailed(obituary(child.exitcode or 0)) from None
    finally:
        child.kill()
        child.join()
        receiver.close()
    if isinstance(answer, SdfgError):
        raise answer
    return answer


def _serve(job: Callable[[], T], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A program that never ends must not outlive a parent that was killed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    try:
        # GCC's OpenMP would wait for a team that other code has left on the forking thread.
        threading.stack_size(max(_STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[0]))
        answer = ThreadPoolExecutor(1).submit(job).result()
        ctypes.CDLL(None).fflush(None)  # What C++ tasklets have printed; the child ends without flushing it.
        sender.send(answer)
    except SdfgError as error:
        sender.send(error)
    except MemoryError:
        sender.send(RunFailed("there is not enough memory"))


def obituary(exit_code: int) -> str:
    if -exit_code not in list(signal.Signals):
        return f"the program ended early, with the status {exit_code}"
    cause = signal.Signals(-exit_code)
    likely = f"; the likely cause is {_LIKELY_CAUSES[cause]}" if cause in _LIKELY_CAUSES else ""
    return f"the program crashed with {cause.name}{likely}"
