"""Describes what a function reads from outside, so that a build serves only while all that is as it was.

A *path* is a Python expression that leads to such a value from the function `f` or its arguments `a`.
"""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sdfgtool.runtime.foreign_arrays import DeviceView, is_foreign_array, on_host, viewed

_CONSTANTS = (bool, int, float, complex, str, np.generic, np.dtype, Enum, type(None), type(...))
_INTO_FUNCTION = re.compile(r"\.__(globals|closure|defaults|kwdefaults)__")
_annotations = WeakKeyDictionary[FunctionType, str]()


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_foreign_array(value)


def is_input(path: str, value: Any) -> bool:
    """Whether the program takes it as an argument. A number is built in, unless the call gives it."""
    is_number = type(value) in (int, float, complex) or isinstance(value, np.number)
    return is_array(value) or (is_number and path.startswith("a[") and not _INTO_FUNCTION.search(path))


def needs_copy(array: np.ndarray[Any, Any]) -> bool:
    """Compiled code takes neither negative strides nor unusual ones."""
    is_odd = any(n > 1 and (stride < 0 or stride % array.itemsize) for n, stride in zip(array.shape, array.strides))  # noqa: B905
    return is_odd or not array.flags.aligned or not array.dtype.isnative


def layout_of(array: Any) -> str | int | None:
    """C or F for a contiguous array, and else the axis with a unit stride."""
    if array.flags.c_contiguous or needs_copy(array):
        return "C"
    units = (axis for axis in range(array.ndim) if array.strides[axis] == array.itemsize and array.shape[axis] > 1)
    return "F" if array.flags.f_contiguous else max(units, default=None)


class Describer:
    """Numbers the inputs as it meets them. An array that is reached by two paths is one input.

    Another library's array is among the `originals`, and a view of it among the `inputs`.
    """

    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.originals: list[Any] = []
        self.numbers: dict[str, int] = {}
        self.constants: dict[str, Any] = {}

    def __call__(self, path: str, value: Any) -> str:
        if not is_input(path, value):
            self.constants[path] = value
            return describe_constant(value)
        earlier = (number for number, each in enumerate(self.originals) if each is value and is_array(value))
        number = self.numbers[path] = next(earlier, len(self.inputs))
        if number == len(self.inputs):
            self.originals.append(value)
            self.inputs.append(_as_input(path, value))
        if not is_array(seen := self.inputs[number]):
            return f"input {number}: {type(value).__name__}"
        kind = (
            type(value).__name__ + f" on {seen.backend or 'cuda'}"
            if isinstance(seen, DeviceView)
            else type(value).__name__
        )
        return f"input {number}: {kind} {seen.dtype.name} {seen.ndim} {layout_of(seen)}"

    @property
    def backend(self) -> str:
        """That of the side on which the arrays are."""
        return next((each.backend or "cuda" for each in self.inputs if isinstance(each, DeviceView)), "cpu")


def _as_input(path: str, value: Any) -> Any:
    """An array without dimensions is a number, which the host passes."""
    if not is_foreign_array(value):
        return value
    view = viewed(re.sub(r"^a\[(\d+)\]", lambda found: f"argument {int(found[1]) + 1}", path), value)
    return view if view.ndim else on_host(view)


def describe_constant(value: Any) -> str:
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if isinstance(value, _CONSTANTS):
        return f"{kind} {value.tobytes().hex() if isinstance(value, np.generic) else repr(value)}"
    if isinstance(value, CodeType):
        return digest_of(value)
    if isinstance(value, tuple | list):
        return f"{kind} {len(value)} {getattr(value, '_fields', '')}"
    if isinstance(value, dict):
        return f"{kind} {[key for key in value if isinstance(key, str | int)]}"
    if kind.startswith(("dace.", "sympy.")) and not wrapped_attribute(value):
        return f"{kind} {value} {getattr(value, 'dtype', '')} {getattr(value, 'strides', '')}"
    if isinstance(value, ModuleType) or callable(value):
        return f"{kind} {getattr(value, '__module__', '')} {getattr(value, '__name__', '')}"
    return kind


def digest_of(code: CodeType) -> str:
    """It leaves out the file's name, which a notebook changes each time that it starts."""

    def content(value: Any) -> Any:
        if not isinstance(value, CodeType):
            return sorted(map(repr, value)) if isinstance(value, frozenset) else value
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & 0xFFF
        return value.co_code, list(map(content, value.co_consts)), names, counts, list(value.co_lines())

    return hashlib.sha256(repr(content(code)).encode()).hexdigest()[:32]


def wrapped_attribute(value: Any) -> str | None:
    """Where one of our functions or a DaCe program keeps its Python function."""
    kind = type(value).__module__, type(value).__name__
    return {
        ("sdfgtool.frontends.jit.function", "Jitted"): "__wrapped__",
        ("dace.frontend.python.parser", "DaceProgram"): "f",
    }.get(kind)


def dace_annotations(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, annotation in function.__annotations__.items():
        with suppress(Exception):  # As in DaCe, a string that cannot be evaluated says nothing.
            value = eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation
            if type(value).__module__.startswith("dace.") and (hasattr(value, "strides") or hasattr(value, "ctype")):
                found[name] = value
    return found


def annotation_text(function: FunctionType) -> str:
    """Python evaluates annotations once, so this is kept."""
    if function not in _annotations:
        _annotations[function] = repr(
            {name: describe_constant(each) for name, each in dace_annotations(function).items()}
        )
    return _annotations[function]
