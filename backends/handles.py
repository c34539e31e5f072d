"""Python's functions, objects and strings as the addresses that a program hands on, and the calls back to them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from sdfgtool.backends.interpret.memory import strided
from sdfgtool.errors import BadArgument, RunFailed
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Container

Array = np.ndarray[Any, Any]
_BYTES = "\uffff"  # In DaCe's files, it opens a literal of bytes.
_raised: ContextVar[BaseException | None] = ContextVar("raised", default=None)


class _Operand(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("layout", ctypes.POINTER(ctypes.c_int64)),
    )


_Thunk = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(_Operand))


class _Held:
    """`native` is what lies at its address. A function keeps the objects that it has `returned`."""

    def __init__(self, name: str, value: Any, native: Any = None) -> None:
        self.name, self.value, self.native = name, value, native
        self.returned: list[Handle] = []


class Handle(int):
    """An address that is valid while this lives."""

    held: _Held


_HELD = WeakValueDictionary[int, _Held]()


def _handle(held: _Held) -> Handle:
    handle = Handle(id(held) if held.native is None else ctypes.cast(held.native, ctypes.c_void_p).value or 0)
    handle.held = _HELD[handle] = held
    return handle


def handle_for(container: Container, value: Any) -> int:
    name, found = container.name, type(value).__name__
    if isinstance(value, Handle):
        return value
    if container.opaque == "object":
        return 0 if value is None else _handle(_Held(name, value))
    if container.opaque == "string":
        text = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        if not isinstance(text, str) or "\0" in text:
            raise BadArgument(f"{name} must be a string without the character 0, not {found}")
        return _handle(_Held(name, text, ctypes.create_string_buffer(text.encode(errors="surrogateescape"))))
    if not callable(value):
        raise BadArgument(f"{name} must be a function, which only a call from Python can pass, not {found}")

    def thunk(arguments: int, results: int, operands: Any) -> int:
        try:
            places = [_at(operands[at], at >= arguments) for at in range(arguments + results)]
            call_back(address, places[:arguments], places[arguments:])
        except BaseException as error:  # It cannot pass through the compiled code.
            _raised.set(error)
            return 1
        return 0

    address = int(handle := _handle(_Held(name, value, _Thunk(thunk))))
    return handle


def _held_at(address: int) -> _Held:
    if (held := _HELD.get(address)) is None:
        raise RunFailed(f"the program has taken the number {address} for a function, an object or a string")
    return held


def value_at(address: int) -> Any:
    return _held_at(address).value if address else None


def text_of(literal: str) -> str | bytes:
    return literal[1:].encode() if literal.startswith(_BYTES) else literal


def last_exception() -> BaseException:
    """What made a callback of this thread fail."""
    error = _raised.get() or RunFailed("a callback has failed")
    _raised.set(None)
    return error


class ObjectPlace:
    """Where the address of a returned object goes."""

    def __init__(self, cell: Array) -> None:
        self.cell = cell


def call_back(function: int, arguments: Sequence[Any], places: Sequence[Array | ObjectPlace]) -> None:
    held = _held_at(function)
    returned = held.value(*arguments)
    try:
        values = [returned] if len(places) == 1 else returned if places else []
        for place, value in zip(places, values, strict=True):
            if isinstance(place, ObjectPlace):
                held.returned.append(handle := _handle(_Held(held.name, value)))
                place.cell[...] = handle
            elif value is None:  # NumPy would make a NaN of it.
                raise TypeError("it has returned None")
            else:
                place[...] = np.reshape(value, ()) if not place.ndim and np.size(value) == 1 else value
    except (TypeError, ValueError, OverflowError) as error:
        raise RunFailed(f"the program cannot take what the callback {held.name} has returned: {error}") from None


def _at(operand: _Operand, is_result: bool) -> Any:
    kind = operand.type.decode()
    if kind == "string":
        return text_of(ctypes.string_at(operand.data).decode(errors="surrogateescape"))
    dtype = np.dtype(DType["uint64" if kind == "object" else kind].name)
    layout = operand.layout[: 2 * operand.rank] if operand.rank else []
    first = np.frombuffer(memoryview((ctypes.c_char * dtype.itemsize).from_address(operand.data)), dtype)
    view = strided(first, [max(extent, 0) for extent in layout[::2]], [each * dtype.itemsize for each in layout[1::2]])
    if kind == "object":
        return ObjectPlace(view) if is_result else value_at(view.item())
    return view if operand.rank or is_result else view.item()
