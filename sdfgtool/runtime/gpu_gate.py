"""Repeats a call of GPU code that `Signature.bind` has accepted, without checking it again.

The key of a call has each array's address, type and layout, and so settles their alignments and overlaps too. Under it
lie plans, each with the arguments as C takes them and the range that each integer may have. Arrays of other libraries
are looked at anew for each call, which also orders their streams.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.analysis.bounds import Interval
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Container
from sdfgtool.runtime.arguments import checked_scalar
from sdfgtool.runtime.executable import Executable, c_value
from sdfgtool.runtime.foreign_arrays import DeviceView, viewed
from sdfgtool.runtime.gpu import GpuCall
from sdfgtool.runtime.structures import Flat

_NUMBERS = frozenset((int, float, bool, complex, *(np.dtype(letter).type for letter in "?bBhHiIlLqQefdFD")))
_MOST_KEYS, _MOST_PLANS_OF_KEY = 1024, 32


class _Number(NamedTuple):
    """Its places among the given arguments and among C's. Without `convert`, C takes it as it is."""

    given: int
    passed: int
    convert: Callable[[Any], Any] | None
    allowed: Interval | None


class _Plan(NamedTuple):
    """It keeps no array alive. `results` are places among the given arguments."""

    call_with: Callable[[Any], GpuCall]
    function: Any
    passed: list[Any]
    numbers: list[_Number]
    results: list[int]

    def arguments(self, given: tuple[Any, ...]) -> list[Any] | None:
        passed = self.passed.copy()
        for source, target, convert, allowed in self.numbers:
            passed[target] = value = convert(given[source]) if convert else given[source]
            if allowed and not allowed[0] <= value <= allowed[1]:
                return None
        return passed


class GpuGate:
    def __init__(self, executable: Executable, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._executable, self._guard, self._signature = executable, guard, executable.signature
        self._plans: dict[Hashable, list[_Plan]] = {}

    def call(self, /, *positional: Any, **named: Any) -> Any:
        given, names = (*positional, *named.values()), (*self._executable.order[: len(positional)], *named)
        key: list[object] = [len(positional), *named]
        views: dict[str, DeviceView] = {}
        for name, value in zip(names, given, strict=False):
            if (kind := type(value)) in _NUMBERS:
                key.append(kind)
            elif kind is np.ndarray:
                key.append((value.ctypes.data, value.dtype, value.shape, value.strides, value.flags.num))
            elif type(view := value if kind is DeviceView else viewed(name, value)) is DeviceView:
                views[name] = view
                key.append((view.place, view.backend, view.flags.writeable))
            else:
                key.append(None)
        for plan in self._plans.get(found := tuple(key), ()):
            if (passed := plan.arguments(given)) is not None:
                call = plan.call_with(partial(plan.function, *passed))
                call.take(views)
                call()
                results = [given[at] for at in plan.results]
                return tuple(results) if len(results) > 1 else results[0] if results else None
        with self._guard():
            return self._check_and_call(found, positional, named, views)

    def _check_and_call(
        self, key: Hashable, positional: tuple[Any, ...], named: dict[str, Any], views: dict[str, DeviceView]
    ) -> Any:
        executable = self._executable
        originals = executable.flat(positional, named).given
        call, arguments = executable.prepare_flat(Flat(given := originals | views))
        if isinstance(call, GpuCall) and self._is_passed_as_given(given, arguments):
            self._remember(key, call, given, arguments)
        call()
        owners = {name: originals[name] for name, view in views.items() if view is not originals[name]}
        return executable.results(arguments | owners)

    def _is_passed_as_given(self, given: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
        """Whether the key tells all about the call: no array is missing or was converted, and all else is a number."""
        arrays = self._signature.arrays
        if not all(
            type(given.get(name)) in (np.ndarray, DeviceView) and given[name] is arguments[name] for name in arrays
        ):
            return False
        return all(type(value) in _NUMBERS for name, value in given.items() if name not in arrays)

    def _remember(self, key: Hashable, call: GpuCall, given: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
        """Ranges take some work, which is spent only once an integer has changed."""
        signature = self._signature
        if len(self._plans) >= _MOST_KEYS:
            self._plans.clear()
        if len(plans := self._plans.get(key, [])) >= _MOST_PLANS_OF_KEY:
            return
        ranges = {name: (value, value) for name, value in signature.integers(arguments).items()}
        ranges |= signature.ranges(arguments) if plans else {}
        places, passed, numbers = {name: at for at, name in enumerate(given)}, [], []
        for at, name in enumerate(signature.program.arguments):
            if name in signature.arrays:
                passed.append(ctypes.c_void_p(arguments[name].ctypes.data))
                continue
            passed.append(c_value(scalar := signature.scalars[name], arguments[name]))
            if name in given:
                numbers.append(_Number(places[name], at, _converter(scalar, type(given[name])), ranges.get(name)))
        call_with, results = (
            partial(GpuCall, call.library, call.entry, call.name),
            [places[name] for name in signature.returned],
        )
        self._plans[key] = [_Plan(call_with, call.function, passed, numbers, results), *plans]


def _converter(scalar: Container, kind: type) -> Callable[[Any], Any] | None:
    """An integer's range lies within its type's."""
    if (kind is int and scalar.dtype.is_integer) or (kind is float and scalar.dtype in (DType.float64, DType.float32)):
        return None
    return lambda value: c_value(scalar, checked_scalar(scalar, value))
