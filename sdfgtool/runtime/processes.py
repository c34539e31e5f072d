"""Runs commands side by side, one for each usable CPU, and leaves none of them behind."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path

Command = tuple[str, ...]
_SECONDS_TO_END = 2


def run_together(commands: Iterable[Command]) -> Generator[tuple[Command, int, str]]:
    """Yields each with its exit status and standard error as it ends. Closing the generator ends the others."""
    waiting = deque(commands)
    most = usable_cpus() if len(waiting) > 1 else 1
    running: list[subprocess.Popen[bytes]] = []
    with selectors.PollSelector() as selector:
        try:
            while waiting or running:
                while waiting and len(running) < most:
                    command = waiting.popleft()
                    running.append(
                        process := subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
                    )
                    assert process.stderr
                    selector.register(process.stderr, selectors.EVENT_READ, (command, process, bytearray()))
                for key, _ in selector.select():
                    command, process, errors = key.data
                    if more := os.read(key.fd, 1 << 16):
                        errors += more
                        continue
                    selector.unregister(key.fileobj)
                    with process:
                        running.remove(process)
                    yield command, process.returncode, errors.decode(errors="replace")
        finally:
            for process in running:
                _end(process)


@contextmanager
def run_meanwhile(command: Command) -> Iterator[Callable[[], tuple[int, str]]]:
    """Gives a function that waits for its exit status and standard error. Leaving the block ends it."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def outcome() -> tuple[int, str]:
        errors = process.communicate()[1]
        return process.returncode, errors.decode(errors="replace")

    try:
        yield outcome
    finally:
        _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its descendants, which a compiler's driver would leave running.

    A process group of their own would be simpler, but would hide them from a terminal's signals, and from `timeout`.
    """
    family = [process.pid] if process.poll() is None else []
    for member in family:
        with suppress(OSError):
            os.kill(member, signal.SIGSTOP)  # So that it starts no more.
            family += _children(member)
    for member in reversed(family):
        with suppress(OSError):
            os.kill(member, signal.SIGTERM)  # The driver then removes its temporary files.
            os.kill(member, signal.SIGCONT)
    with process:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
        process.kill()


def _children(parent: int) -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1]) == parent:
                found.append(int(folder.name))
    return found


def usable_cpus(root: Path = Path("/")) -> int:
    """Those that the process may run on, or fewer if a control group of either version grants it less time."""
    most = len(os.sched_getaffinity(0))
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, kinds, group = line.split(":", 2)
            if kinds and "cpu" not in kinds.split(","):
                continue
            top, files = ("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")) if kinds else ("", ("cpu.max",))
            for each in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # "max" is no limit.
                    texts = ((root / "sys/fs/cgroup" / top / each / file).read_text() for file in files)
                    quota, period = map(int, " ".join(texts).split())
                    most = min(most, ceil(quota / period)) if quota > 0 < period else most
    return most
