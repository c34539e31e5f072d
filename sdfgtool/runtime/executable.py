"""A program that is ready to be called."""

from __future__ import annotations

import ctypes
import signal
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from sdfgtool.backends.handles import last_exception, value_at
from sdfgtool.backends.interface import (
    CALLBACK_FAILED,
    FAILED,
    INTERRUPTED,
    OUT_OF_MEMORY,
    Code,
    CompilingBackend,
    backend_named,
)
from sdfgtool.errors import BadArgument, MissingFromMachine, RunFailed
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.parameters import STEP, parameters_of, tabled
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.cache import is_still_cached
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.foreign_arrays import DeviceView, is_foreign_array, library_of, owner_of, viewed, zeros_beside
from sdfgtool.runtime.gate_library import compiled_gate
from sdfgtool.runtime.gpu import GpuCall, offer_blas
from sdfgtool.runtime.loading import LOADING, last_failure, load_library, load_package
from sdfgtool.runtime.structures import Flat, InPlace, Unpacker

Call = Callable[[], None]
Launcher = Callable[[Mapping[str, Any]], Call]  # Readies a call, so that timing it times nothing else.
# `signal.getsignal` wraps this, and takes ten times as long.
_handler_of: Callable[[int], object] = import_module("_signal").getsignal


class _Complex64(ctypes.Structure):
    _fields_ = (("real", ctypes.c_float), ("imag", ctypes.c_float))


class _Complex128(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imag", ctypes.c_double))


# ctypes lacks these types. C passes their bytes as it passes those of the stand-ins.
_STAND_INS: dict[DType, Any] = {
    DType.float16: ctypes.c_float,
    DType.bfloat16: ctypes.c_uint16,
    DType.float8_e4m3fn: ctypes.c_uint8,
    DType.float8_e5m2: ctypes.c_uint8,
    DType.complex64: _Complex64,
    DType.complex128: _Complex128,
}


@dataclass(frozen=True, slots=True)
class CpuCall:
    library: ctypes.CDLL
    entry: str
    name: str
    run: Callable[[], int]

    def __call__(self) -> None:
        if status := self.run():
            fail(self.name, status)

    def waited(self) -> float:
        """The seconds that this thread's calls have spent in MPI so far."""
        if not (clock := getattr(self.library, f"{self.entry}_waited", None)):
            return 0.0
        clock.restype = ctypes.c_double
        return float(clock())

    def entries(self) -> list[int | None] | None:
        """The addresses that the gate needs. Libraries of the first release lack them."""
        if not hasattr(self.library, apply := f"{self.entry}_apply"):
            return None
        plain = getattr(self.library, self.entry)
        functions = getattr(self.library, apply), plain, getattr(self.library, f"{self.entry}_interruptible", plain)
        return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


def fail(name: str, status: int) -> NoReturn:
    if status == INTERRUPTED:
        raise KeyboardInterrupt
    if status == CALLBACK_FAILED:
        raise last_exception()
    if status == FAILED:
        raise RunFailed(last_failure())
    problem = "ran out of memory for its transients" if status == OUT_OF_MEMORY else f"ended with the status {status}"
    raise RunFailed(f"{name} {problem}")


class Executable:
    """Call it with NumPy arrays and numbers, by name or in the program's order. Sizes follow from the arrays.

    It works in place, and returns the program's results: nothing, an array, or a tuple of arrays.
    """

    def __init__(
        self,
        program: Program,
        launcher: Launcher,
        is_for_gpu: bool = False,
        find_gate: Callable[[], Path | None] | None = None,
        takes_addresses: bool = False,
    ) -> None:
        self.signature, self.launcher = Signature(program), launcher
        self.opaque = {name for name in program.arguments if program.containers[name].opaque}
        self.is_for_gpu, self.find_gate = is_for_gpu, None if self.opaque else find_gate
        self.order = [each.name for each in parameters_of(program)]
        self.keeps_results_on_device = False
        self.unpacker = Unpacker(self.signature, takes_addresses) if program.parameters else None

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        call, arguments = self.prepare(positional, named)
        call()
        return self.results(arguments)

    def prepare(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Call, dict[str, Any]]:
        """Checks a call and readies it. Also gives all its arguments."""
        return self.prepare_flat(self.flat(positional, named))

    def flat(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Flat:
        order = self.order
        if len(positional) > len(order) or named.keys() & set(order[: len(positional)]):
            raise BadArgument(f"too many arguments, or one given twice; their order is {', '.join(order)}")
        given = dict(zip(order, positional, strict=False)) | named
        return self.unpacker.flat(given) if self.unpacker else Flat(given)

    def prepare_flat(self, flat: Flat) -> tuple[Call, dict[str, Any]]:
        given = flat.given
        foreign = {name: value for name, value in given.items() if name not in self.opaque and is_foreign_array(value)}
        given = given | {name: viewed(name, each) for name, each in foreign.items()}
        views = {name: each for name, each in given.items() if isinstance(each, DeviceView)}
        for name in views:
            if not self.is_for_gpu or name in self.signature.scalars:
                reason = "it must be a number" if self.is_for_gpu else "this code is for the CPU"
                raise BadArgument(f"{name} is on a GPU, but {reason}")
        for name in sorted(self.signature.written & {*foreign, *views}):
            if library_of(owner_of(foreign.get(name, given[name]))) == "jax.numpy":
                raise BadArgument(f"{name} is a JAX array, which is immutable, but the program writes to it")
        arguments = self.signature.bind(given, False, flat.copies, flat.in_place) | flat.in_place
        if views and self.keeps_results_on_device:
            foreign |= (results := self._device_results(next(iter(views.values())), given, arguments))
            views |= {name: viewed(name, each) for name, each in results.items()}
            arguments |= {name: views[name] for name in results}
        if isinstance(call := self.launcher(arguments), GpuCall):
            call.take(views)

        def call_and_hand_back() -> None:
            call()
            for step in flat.afterwards:
                step(arguments)

        return call_and_hand_back if flat.afterwards else call, arguments | foreign

    def _device_results(
        self, beside: DeviceView, given: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A result of one element stands for a number, which the host wants."""
        wanted = (name for name in self.signature.results if name not in given)
        arrays = (name for name in wanted if self.signature.arrays[name].shape != (ONE,))
        return {name: made for name in arrays if (made := zeros_beside(beside, arguments[name])) is not None}

    def results(self, arguments: Mapping[str, Any]) -> Any:
        results = tuple(
            value_at(arguments[name].item()) if name in self.opaque else self.signature.result(name, arguments)
            for name in self.signature.returned
        )
        return results if len(results) > 1 else next(iter(results), None)


def executable_for(program: Program, backend_name: str, emulate: bool = False) -> Executable:
    backend = backend_named(backend_name)
    is_for_gpu = isinstance(backend, CompilingBackend) and backend.is_for_gpu
    launcher = launcher_for(program, backend_name, emulate)
    return Executable(
        program, launcher, is_for_gpu, compiled_gate if backend_name == "cpu" else None, backend_name == "cpu"
    )


def launcher_for(program: Program, backend_name: str, emulate: bool = False) -> Launcher:
    """Compiles the program, if the backend compiles. No native code is loaded before the launcher's first use."""
    backend = backend_named(backend_name)
    if emulate and not (isinstance(backend, CompilingBackend) and backend.is_for_gpu):
        raise BadArgument(f"only GPU code can be emulated, not that of the backend {backend_name}; choose cuda or hip")
    if not isinstance(backend, CompilingBackend):
        run = backend.prepare(program)
        return lambda arguments: partial(run, arguments)
    if not emulate:
        backend.require_device()
    return compiled_launcher(program, backend.generate(program), backend, emulate)


def compiled_launcher(program: Program, code: Code, backend: CompilingBackend, emulate: bool) -> Launcher:
    toolchain = backend.emulation(code) if emulate else backend.toolchain(code, None)
    library, loaded = compile_library(code, toolchain), list[Launcher]()

    def launch(arguments: Mapping[str, Any]) -> Call:
        if not loaded:
            found = library if is_still_cached(library) else compile_library(code, toolchain)
            with LOADING:
                loaded[:] = loaded or [native_launcher(program, found, code.entry, code.packages)]
        return loaded[0](arguments)

    return launch


def native_launcher(program: Program, library: Path, entry: str, packages: tuple[str, ...]) -> Launcher:
    try:
        for package in packages:
            load_package(package, library.absolute())
        plain = getattr(loaded := load_library(library.absolute(), has_state(program)), entry)
    except (ImportError, OSError, AttributeError) as error:
        raise MissingFromMachine(f"cannot load {library}: {error}") from None
    containers = [program.containers[name] for name in program.arguments]
    interruptible = getattr(loaded, f"{entry}_interruptible", plain)
    tables = {name: len(lengths) for name, lengths in tabled(program).items() if hasattr(loaded, f"{entry}_takes_rows")}
    for function in (plain, interruptible):
        function.argtypes = [*map(_c_type, containers), *[ctypes.c_void_p] * len(tables)]
        function.restype = ctypes.c_int
    kind = GpuCall if hasattr(loaded, f"{entry}_error") else CpuCall
    offer_blas(loaded)

    def launch(arguments: Mapping[str, Any]) -> Call:
        raw = [c_value(container, arguments[container.name]) for container in containers]
        raw += [_row_offsets(arguments, name, rank).ctypes.data_as(ctypes.c_void_p) for name, rank in tables.items()]
        return kind(loaded, entry, program.name, partial(interruptible if ctrl_c_raises() else plain, *raw))

    if release := getattr(loaded, f"{entry}_release", None):
        weakref.finalize(launch, release).atexit = False
    if hasattr(loaded, "sdfg_unload"):  # A child process of `multiprocessing` ends without the library's destructors.
        from multiprocessing.util import Finalize

        Finalize(None, _run_exit_code, [loaded], exitpriority=0)
    return launch


def _run_exit_code(library: ctypes.CDLL) -> None:
    library.sdfg_unload()
    ctypes.CDLL(None).fflush(None)


def ctrl_c_raises() -> bool:
    """In this thread. Another handler may mean to go on, and would find the results half written."""
    is_main = threading.get_ident() == threading.main_thread().ident
    return is_main and _handler_of(signal.SIGINT) is signal.default_int_handler


def has_state(program: Program) -> bool:
    """Whether a call may depend on those before it."""
    return bool(program.global_code) or any(array.persistent for array in program.containers.values())


def _c_type(container: Container) -> Any:
    if container.shape:
        return ctypes.c_void_p
    return _STAND_INS.get(container.dtype) or np.ctypeslib.as_ctypes_type(np.dtype(container.dtype.name))


def _row_offsets(arguments: Mapping[str, Any], name: str, rank: int) -> Array:
    if isinstance(value := arguments[name], InPlace) and value.rows is not None:
        return value.rows
    offsets: Array = np.arange(prod(value.shape[:rank]), dtype=np.int64) * arguments[name + STEP]
    return offsets


def c_value(container: Container, value: Any) -> Any:
    if isinstance(value, InPlace):
        return value.start
    if container.shape:
        return value.ctypes.data_as(ctypes.c_void_p)  # This pointer keeps its array alive.
    if stand_in := _STAND_INS.get(container.dtype):
        rounded = container.dtype.round(value) if container.dtype.needs_ml_dtypes else value
        with np.errstate(over="ignore"):
            return stand_in.from_buffer_copy(np.array([rounded, 0], container.dtype.name).tobytes())
    return value
