"""Times calls of a program."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.executable import Launcher
from sdfgtool.runtime.gpu import GpuCall

_WARM_UP_SECONDS, _WARM_UP_CALLS = 0.1, 10


class Sample(NamedTuple):
    """On a GPU, both are by the device's clock."""

    milliseconds: float
    of_transfers: float | None = None


class Stopwatch:
    """Every call gets the same inputs: `restore` copies the `originals` of the written arrays back."""

    def __init__(self, launcher: Launcher, arguments: Mapping[str, Any], originals: Mapping[str, Array]) -> None:
        self.call, self.arguments, self.originals = launcher(arguments), arguments, originals

    def restore(self) -> None:
        for name, original in self.originals.items():
            np.copyto(self.arguments[name], original)

    def time(self) -> Sample:
        if isinstance(call := self.call, GpuCall):
            return Sample(*call.timed())
        start = time.perf_counter_ns()
        call()
        return Sample((time.perf_counter_ns() - start) / 1e6)

    def sample(self) -> Sample:
        self.restore()
        return self.time()

    def warm_up(self, agree: Callable[[bool], bool] = bool) -> Sample:
        """Returns the fastest call. Ranks must `agree` on whether to go on."""
        until, calls = time.perf_counter() + _WARM_UP_SECONDS, [self.sample()]
        while len(calls) < _WARM_UP_CALLS and agree(time.perf_counter() < until):
            calls.append(self.sample())
        return min(calls)


def time_calls(launcher: Launcher, signature: Signature, arguments: Mapping[str, Any], repeat: int) -> list[Sample]:
    watch = Stopwatch(launcher, arguments, {name: arguments[name].copy(order="K") for name in signature.written})
    watch.warm_up()
    return [watch.sample() for _ in range(repeat)]


def own_copy(array: Array, strides: tuple[int, ...]) -> Array:
    """With these strides, in bytes, and in an allocation of exactly its size."""
    reach = sum((extent - 1) * stride for extent, stride in zip(array.shape, strides, strict=True))
    memory = np.empty(reach + array.itemsize if array.size else 0, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, memory, strides=strides if array.size else None)
    copy[...] = array
    return copy
