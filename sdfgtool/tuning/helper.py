"""The process that does one job after another for a `Workshop`. It has no threads, so it can fork for each timing."""

from __future__ import annotations

import ctypes
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path

from sdfgtool.errors import RunFailed, SdfgError
from sdfgtool.settings import current_settings, using
from sdfgtool.transforms.step import failure_in_words
from sdfgtool.tuning.studies import Study

_PR_SET_PDEATHSIG = 1


def serve(pipe: Connection, folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the compiler and its files go too.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    # After one slow start of its threads, a version would do without them for the rest of a short race.
    settings = current_settings().with_macro("SDFG_PAUSE_PER_DEBT=0")
    studies = lru_cache(maxsize=4)(lambda name: Study(folder / name))
    with using(settings), suppress(EOFError):
        while job := pipe.recv():
            try:
                pipe.send(job.run(studies))
            except SdfgError as error:
                pipe.send(error)
            except Exception as error:
                pipe.send(RunFailed(str(error) if isinstance(error, OSError) else failure_in_words(error)))


if __name__ == "__main__":
    sys.setrecursionlimit(int(sys.argv[3]))
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
