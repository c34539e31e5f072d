"""Lets compiled code make the calls that are like one that `Signature.bind` has accepted.

The rules for arguments exist once, in Python, since some take isl. The gate (`gate.hpp`) sums a call up in a key: the
types, shapes, strides, flags and overlaps of its arguments. Python stores a plan under the key of each call that it has
accepted, with the sizes that it has derived and the range that each integer may have.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sdfgtool.ir.nodes import Container
from sdfgtool.ir.parameters import tabled
from sdfgtool.runtime.arguments import Array, Signature, blank, layout_of
from sdfgtool.runtime.executable import CpuCall, Executable, ctrl_c_raises, fail
from sdfgtool.runtime.gpu_gate import GpuGate
from sdfgtool.runtime.loading import load_library

Function = Callable[..., Any]
Guard = Callable[[], AbstractContextManager[None]]
_INTEGER, _REAL, _COMPLEX, _BOXED, _READ_ARRAY, _WRITTEN_ARRAY = range(6)
_KINDS_OF_TYPES: dict[type, int] = {
    **dict.fromkeys((int, bool, *(np.dtype(letter).type for letter in "bBhHiIlLqQ")), _INTEGER),
    **dict.fromkeys((float, np.float16, np.float32, np.float64), _REAL),
    **dict.fromkeys((complex, np.complex128), _COMPLEX),
    **dict.fromkeys((np.bool_, np.complex64, np.ndarray), _BOXED),
}
_CALL, _ATTEMPT, _KEY_OF = range(3)
_MOST_PLANS, _MOST_DIMENSIONS, _LARGEST = 4096, 8, 2**63 - 1
_OBJECTS = ("plans", "positions", "kinds_of_types", "array_type", "item", "check_and_call", "fail", "ctrl_c_raises")
_opened: list[Callable[[object, int], Function]] = []  # One library serves all programs.


class _Gate(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.py_object) for name in _OBJECTS),
        *((name, ctypes.c_int64) for name in ("count", "result_count", "key_size")),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("parameters", "results")),
        ("entries", ctypes.POINTER(ctypes.c_void_p)),
    )


def gated(executable: Executable, guard: Guard) -> tuple[Function, Function]:
    """Two functions that call it. For a call that is like none before, the second only returns NotImplemented.

    Python's checks run inside the `guard`. Neither function is part of a cycle, so the last reference frees memory.
    """
    if executable.find_gate and not tabled(executable.signature.program) and _open(executable.find_gate):
        plans = _Plans(executable, guard)
        gate = plans.gate(plans.check_and_call)
        if executable.unpacker:
            return partial(_unpack_and_call, executable, guard, _function(gate, _CALL)), _never
        return _function(gate, _CALL), _function(gate, _ATTEMPT)
    if executable.is_for_gpu and not (executable.opaque or executable.unpacker):
        return GpuGate(executable, guard).call, _never

    def call(*positional: Any, **named: Any) -> Any:
        with guard():
            return executable(*positional, **named)

    return call, _never


def _never(*_: Any, **__: Any) -> Any:
    return NotImplemented


def _unpack_and_call(executable: Executable, guard: Guard, gate: Function, /, *positional: Any, **named: Any) -> Any:
    """The gate sees only members."""
    with guard():
        if not (flat := executable.flat(positional, named)).is_plain:
            call, arguments = executable.prepare_flat(flat)
            call()
            return executable.results(arguments)
    return gate(**flat.given)


def _open(find: Callable[[], Path | None]) -> bool:
    if not _opened and _has_known_objects() and (library := find()):
        with suppress(OSError, AttributeError):  # A Python that hides its own functions, for one.
            prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_int)
            _opened.append(prototype(("sdfg_gate_function", load_library(library.absolute(), needs_own_data=False))))
    return bool(_opened)


def _has_known_objects() -> bool:
    """Whether objects and arrays are laid out as the gate declares them. Without the GIL, they are not."""
    if sys.implementation.name != "cpython" or object.__basicsize__ != 16:
        return False
    probe = np.empty((2, 3), ">i2")
    data, rank, _, _, _, element_type, flags = (ctypes.c_int64 * 7).from_address(id(probe) + 16)
    found = data, rank & 0xFFFFFFFF, element_type, flags & 0xFFFFFFFF
    if found != (probe.ctypes.data, 2, id(probe.dtype), probe.flags.num):
        return False
    letters = ctypes.string_at(element_type + 24, 8)
    return letters[:3] == b"ih>" and int.from_bytes(letters[4:], sys.byteorder) == probe.dtype.num


def _function(gate: _Gate, which: int) -> Function:
    return _opened[0]((ctypes.addressof(gate), gate), which)


class _Plans:
    def __init__(self, executable: Executable, guard: Guard) -> None:
        self._executable, self._guard, self._signature = executable, guard, executable.signature
        self._order = self._signature.program.arguments
        self._positions = {name: at for at, name in enumerate(self._order)}
        self._plans: dict[bytes, list[tuple[object, ...]]] = {}
        self._count = 0
        self._entries = (ctypes.c_void_p * 3)()  # Known once the program's library is loaded.
        self._key_of = _function(self.gate(None), _KEY_OF)

    def gate(self, check_and_call: Function | None) -> _Gate:
        signature = self._signature
        containers = [signature.program.containers[name] for name in self._order]
        parameters = [word for each in containers for word in (_kind(each, signature), each.dtype.size)]
        results = [self._positions[name] for name in signature.results]
        ranks = (_MOST_DIMENSIONS if None in each.shape else len(each.shape) or 1 for each in containers)
        return _Gate(
            *(self._plans, self._positions, _KINDS_OF_TYPES, np.ndarray, "item", check_and_call),
            *(partial(fail, signature.program.name), ctrl_c_raises),
            *(len(containers), len(results), sum(4 + 2 * rank for rank in ranks)),
            *((ctypes.c_int64 * len(words))(*words) for words in (parameters, results)),
            self._entries,
        )

    def check_and_call(self, /, *positional: Any, **named: Any) -> Any:
        with self._guard():
            call, arguments = self._executable.prepare(positional, named)
            given = {*self._order[: len(positional)], *named}  # The gate has no stand-in for an absent array.
            if isinstance(call, CpuCall) and given.issuperset(self._signature.optional) and (entries := call.entries()):
                self._entries[:] = [*entries]
                self._positions |= dict.fromkeys(named.keys() - self._positions.keys(), -1)
                if (key := self._key_of(*positional, **named)) is not NotImplemented:
                    self._remember(key, arguments)
            call()
            return self._executable.results(arguments)

    def _remember(self, key: bytes, arguments: Mapping[str, Any]) -> None:
        """Ranges take some work, which is spent only once an integer has changed."""
        signature = self._signature
        if self._count >= _MOST_PLANS:
            self._plans.clear()
            self._count = 0
        integers = signature.integers(arguments)
        ranges = signature.ranges(arguments) if key in self._plans else {}
        words = [0, 0] * len(self._order)
        for name, value in integers.items():
            at = 2 * self._positions[name]
            low, high = ranges.get(name, (value, value))
            words[at : at + 2] = low, min(high, _LARGEST)
        makers = (_maker(signature.arrays[name], arguments[name]) for name in signature.results)
        types = set(map(type, arguments.values()))  # The key has their addresses.
        self._plans.setdefault(key, []).append((np.array(words, np.int64).tobytes(), *makers, types))
        self._count += 1


def _kind(container: Container, signature: Signature) -> int:
    if container.shape:
        return _WRITTEN_ARRAY if container.name in signature.written else _READ_ARRAY
    return _COMPLEX if container.dtype.is_complex else _REAL if container.dtype.is_float else _INTEGER


def _maker(container: Container, like: Array) -> Callable[[], Array]:
    if like.flags.c_contiguous or like.flags.f_contiguous:
        return partial(np.zeros, like.shape, like.dtype, "C" if like.flags.c_contiguous else "F")
    return partial(blank, container, layout_of(like))
