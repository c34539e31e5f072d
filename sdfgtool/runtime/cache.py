"""The folder of compiled libraries and objects, and the bound on its size.

A file's time of access is that of its last use. One that was used within a minute is never removed, which leaves its
user time to load or copy it. A lock on the folder keeps a use from slipping in between the look and the removal.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdfgtool.settings import current_settings

_MOST_FILES = 4096  # Each build looks at all of them.
_IN_USE, _ABANDONED = 60, 24 * 3600  # Seconds.


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sdfgtool"


def is_still_cached(file: Path) -> bool:
    """If so, it counts as used now."""
    with suppress(OSError), _locked(file.parent, fcntl.LOCK_SH):  # The cache may be read-only.
        os.utime(file, ns=(time.time_ns(), file.stat().st_mtime_ns))
    return file.exists()


def evict(folder: Path) -> None:
    """Removes the least recently used files beyond the bounds, and what killed builds have left."""
    room, now = current_settings().count("cache_mib") << 20, time.time()
    with suppress(OSError), os.scandir(folder) as entries:
        files = []
        for entry in entries:
            with suppress(FileNotFoundError):
                if re.fullmatch(r"[0-9a-f]{32}\.s?o", entry.name):
                    files.append((entry.stat().st_atime, entry.stat().st_size, entry.name))
                elif entry.name.startswith("building-") and entry.stat().st_mtime < now - _ABANDONED:
                    shutil.rmtree(entry, ignore_errors=True)
        for number, (used, size, name) in enumerate(sorted(files, reverse=True)):
            room -= size
            if (room < 0 or number >= _MOST_FILES) and used < now - _IN_USE:
                _remove_if_unused(folder / name, now)


def _remove_if_unused(file: Path, now: float) -> None:
    """Others wait for the lock, so it is held only for a moment: this process may be suspended at any time."""
    with suppress(FileNotFoundError), _locked(file.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
        if file.stat().st_atime < now - _IN_USE:
            file.unlink()


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    """Raises BlockingIOError if it is taken and `how` says not to wait. Some file systems have no locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, how)
        except BlockingIOError:
            raise
        except OSError:
            pass
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do, if a fork has copied the descriptor.
        os.close(descriptor)
