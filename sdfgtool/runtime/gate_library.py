"""Compiles the gate. It is the same for all programs, so the cache serves all builds but the first."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdfgtool.backends.cpu import toolchain
from sdfgtool.errors import MissingFromMachine, RunFailed
from sdfgtool.runtime.compiler import compiling_meanwhile

GATE = "python-gate-1.so"  # The number is that of the protocol between `gate.py` and `gate.hpp`.
_SOURCE = Path(toolchain.__file__).with_name("templates") / "gate.hpp"


@contextmanager
def compiling_gate() -> Iterator[Callable[[], Path | None]]:
    """Starts the compiler, and gives a function that waits for the library. Python supplies all that it calls."""
    with compiling_meanwhile(_SOURCE, toolchain.plain_toolchain("-nostdlib")) as finish:

        def library() -> Path | None:
            try:
                return finish()
            except RunFailed as error:
                warnings.warn(
                    f"calls from Python will be slow, since their checks did not compile: {error}", stacklevel=1
                )
                return None

        yield library


def compiled_gate() -> Path | None:
    with suppress(MissingFromMachine), compiling_gate() as library:  # A read-only cache may hold just the program.
        return library()
    return None
