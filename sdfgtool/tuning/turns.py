"""On one computer, builds overlap with each other and never with a timing, whichever processes they belong to."""

from __future__ import annotations

import fcntl
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sdfgtool.errors import RunFailed


class _Overdue(BaseException):
    """No `Exception`, since the optimizer would go on after that."""


@contextmanager
def building(most_seconds: float = 0) -> Iterator[None]:
    """A build that never ended would keep all timings waiting."""

    def give_up(*_: object) -> None:
        raise _Overdue

    with ExitStack() as stack:
        with _locked("queue", fcntl.LOCK_EX):  # The timings that are waiting go first.
            stack.enter_context(_locked("cores", fcntl.LOCK_SH))
        stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, give_up))
        stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, most_seconds)
        try:
            yield
        except _Overdue:
            raise RunFailed(f"it was not ready after {most_seconds:.0f} s") from None


@contextmanager
def timing() -> Iterator[None]:
    with _locked("queue", fcntl.LOCK_SH), _locked("cores", fcntl.LOCK_EX):
        yield


@contextmanager
def _locked(name: str, how: int) -> Iterator[None]:
    """Not in the cache, which the nodes of a cluster often share."""
    path = Path(tempfile.gettempdir(), f"sdfgtool-{os.uname().nodename}-{os.getuid()}-{name}.lock")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do, if a fork has copied the descriptor.
        os.close(descriptor)
