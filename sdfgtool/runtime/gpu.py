"""Calls of GPU code: their errors, their streams, and their times by the device's clock."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple

from sdfgtool.backends.interface import NO_GPU
from sdfgtool.errors import BadArgument, MissingFromMachine, RunFailed
from sdfgtool.runtime.foreign_arrays import DeviceView
from sdfgtool.runtime.gpu_streams import chosen_stream, under_way

_VENDORS = {"cuda": "NVIDIA", "hip": "AMD"}
_EMULATOR = Lock()  # It has one device, and handles the process's faults.


@dataclass(frozen=True)
class Launch:
    """A kernel ran `count` times with `threads` in all."""

    kernel: str
    threads: int
    count: int


class Counts(NamedTuple):
    """As in the emulator's `counting.hpp`."""

    requests: float
    sectors: float
    requested_bytes: float
    moved_sectors: float
    used_bytes: float
    shared_requests: float
    bank_conflicts: float
    steps: float
    active_lanes: float
    atomics: float


class _Record(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("threads", ctypes.c_int64),
        ("count", ctypes.c_int64),
        ("counts", ctypes.c_double * len(Counts._fields)),
    )


def offer_blas(library: ctypes.CDLL) -> None:
    """The code loads it at its first product, unless the loader finds one."""
    if hasattr(library, "sdfg_gpu_offer_blas"):
        from sdfgtool.backends.gpu.dialects import Cuda, Hip

        for file in (Cuda() if _backend_of(library) == "cuda" else Hip()).blas_in_wheels():
            library.sdfg_gpu_offer_blas(bytes(file))


def _backend_of(library: ctypes.CDLL) -> str:
    library.sdfg_gpu_backend.restype = ctypes.c_char_p
    return str(library.sdfg_gpu_backend().decode())


class _Exports(NamedTuple):
    """Libraries of the first release have no function `on_stream`, and do not tell their `backend`."""

    on_stream: Any
    backend: str
    is_emulated: bool


@cache
def _exports_of(library: ctypes.CDLL, entry: str) -> _Exports:
    """Looking for a symbol takes longer than a launch."""
    if on_stream := getattr(library, f"{entry}_on_stream", None):
        on_stream.argtypes = [ctypes.c_void_p, *getattr(library, entry).argtypes]
        library.sdfg_gpu_mark.argtypes, library.sdfg_gpu_mark.restype = [ctypes.c_void_p], ctypes.c_void_p
        library.sdfg_gpu_retire.argtypes = [ctypes.c_void_p, ctypes.c_bool]
        library.sdfg_gpu_retire.restype = ctypes.c_bool
    return _Exports(on_stream, _backend_of(library) if on_stream else "", hasattr(library, "sdfg_emulator_leave"))


def _queue(
    library: ctypes.CDLL, on_stream: Any, stream: int, arguments: tuple[Any, ...], views: list[DeviceView]
) -> int:
    status: int = on_stream(stream, *arguments)
    if views and not status:
        under_way.add(library, stream, views)
    return status


class GpuCall:
    """After an emulated call, `launches` tells what ran. A counting build has `counts` for each of them."""

    def __init__(self, library: ctypes.CDLL, entry: str, name: str, run: partial[int]) -> None:
        self.library, self.entry, self.name, self.run = library, entry, name, run
        self.function, self._exports = run.func, _exports_of(library, entry)
        self.launches: list[Launch] = []
        self.counts: list[Counts] = []

    def take(self, views: Mapping[str, DeviceView]) -> None:
        """Learns which arguments are on the device, and moves to the chosen stream if the code has streams."""
        on_stream, own, _ = self._exports
        if not on_stream:
            return
        stream = chosen_stream.get()
        for argument, view in views.items():
            stream = stream if view.is_ordered else None
            if view.backend and view.backend != own:
                problem = f"{argument} is on an {_VENDORS[view.backend]} GPU, but this code is for {_VENDORS[own]}'s"
                raise BadArgument(f"{problem}; use the backend {view.backend}")
        if stream is not None:
            self.run = partial(_queue, self.library, on_stream, stream, self.run.args, list(views.values()))

    def __call__(self) -> None:
        if chosen_stream.get() is None:
            under_way.drop_finished()
        if not (status := self._emulated() if self._exports.is_emulated else self.run()):
            return
        error = self.library[f"{self.entry}_error"]
        error.restype = ctypes.c_char_p
        message = error().decode(errors="replace") or "there is no memory for its transients"
        if status == NO_GPU:
            raise MissingFromMachine(f"{message}; `run --emulate` runs the code on the CPU")
        raise RunFailed(f"{self.name} failed: {message}")

    def _emulated(self) -> int:
        next_launch = self.library.sdfg_emulator_next_launch
        next_launch.restype = _Record
        with _EMULATOR:
            status = self.run()
            self.library.sdfg_emulator_leave()
            self.launches, self.counts = [], []
            while (record := next_launch()).kernel:
                self.launches.append(Launch(record.kernel.decode(), record.threads, record.count))
                self.counts.append(Counts(*record.counts))
        return status

    def timed(self) -> tuple[float, float]:
        """The milliseconds of the whole call, and of its transfers."""
        milliseconds, timing = (ctypes.c_double * 2)(), self.library[f"{self.entry}_timing"]
        timing(milliseconds)
        try:
            self()
        finally:
            timing(None)
        return milliseconds[0], milliseconds[1]
