"""One call of a program, in a child process."""

from __future__ import annotations

import ctypes
import platform
import signal
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.errors import RunFailed
from sdfgtool.ir.nodes import Effect, Foreign, Operation
from sdfgtool.ir.tree import every, walk, written
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import Launcher
from sdfgtool.runtime.isolation import Worker, in_child

Arguments = Mapping[str, Any]
Results = dict[str, Array]
SECOND_CALL = "in a second call, "
NEAREST = 0
# The other three rounding modes of <fenv.h>.
DIRECTED = tuple(mode << {"x86_64": 10, "aarch64": 22}.get(platform.machine(), 0) for mode in (1, 2, 3))


class Runner:
    """With `twice`, a second call on the same inputs shows what the first has left in the program's own memory."""

    def __init__(self, signature: Signature, launcher: Launcher, twice: bool, is_large: bool) -> None:
        self.signature = signature
        self._job = partial(_results, signature, launcher, _in_order_of_writing(signature), twice)
        # Large inputs are cheaper to inherit than to send, and C++ tasklets may remember earlier calls.
        needs_fresh_child = is_large or twice or every(Foreign, signature.program.body)
        self._worker = None if needs_fresh_child else Worker(self._job)

    def __call__(self, given: Arguments, seconds: int = 0, rounding: int = NEAREST) -> Results:
        """The arrays that it writes. The child works on its own copy of memory, so the inputs stay as they are."""
        own = {name: given[name] for name in self.signature.program.arguments if name in given}
        request, start = _Request(own, seconds, rounding), time.monotonic()
        try:
            # Threads keep the rounding mode in which they began.
            return self._worker(request) if self._worker and not rounding else in_child(partial(self._job, request))
        except RunFailed:
            if 0 < seconds <= time.monotonic() - start:
                raise RunFailed(f"it does not end within {seconds} s") from None
            raise


class _Request(NamedTuple):
    arguments: Arguments
    seconds: int
    rounding: int


def _results(signature: Signature, launcher: Launcher, order: list[str], twice: bool, request: _Request) -> Results:
    arguments = signature.bind(request.arguments, rearrange=True)
    call, outputs = launcher(arguments), {name: arguments[name] for name in order}
    originals = {name: array.copy() for name, array in outputs.items() if twice}
    ctypes.CDLL(None).fesetround(request.rounding)
    signal.alarm(request.seconds)
    try:
        call()
        if not twice:
            return outputs
        first = {name: array.copy() for name, array in outputs.items()}
        for name, original in originals.items():
            np.copyto(outputs[name], original)
        call()
        return first | {SECOND_CALL + name: array for name, array in outputs.items()}
    finally:
        signal.alarm(0)


def _in_order_of_writing(signature: Signature) -> list[str]:
    """An array that is finished early comes before those that may have been computed from it."""
    writers = (node for node in walk(signature.program.body) if isinstance(node, Operation | Effect))
    last = {name: at for at, node in enumerate(writers) for name in written(node)}
    return sorted(signature.written, key=lambda name: (last[name], name))
