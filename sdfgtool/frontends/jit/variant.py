"""One build of a function, and the calls for which it is right."""

from __future__ import annotations

import builtins
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sdfgtool.errors import BadArgument, RunFailed
from sdfgtool.frontends.jit.captures import Describer, annotation_text, describe_constant, is_array, needs_copy
from sdfgtool.runtime.foreign_arrays import DeviceView, copy_of, library_of, on_host, owner_of, strided_view, viewed
from sdfgtool.runtime.gpu_streams import under_way

FIRST_FAULT, UNFIT = 1_000_000, -1  # Of several faults the highest is kept, since later ones may be mere consequences.


@dataclass(frozen=True)
class Contract:
    """`reads` has the description of what each path must lead to. The formulas are over the call's inputs `x`.

    All `guards` must hold. `result` makes what the function returns from the program's results `r`. With `faults`, the
    last result is 0, or counts down from FIRST_FAULT to the one that occurred. It is UNFIT, and nothing else is done,
    if one of the `premises` on the content of arrays is negative. The program takes the inputs that are `passed`, by
    default all, and changes those of its arguments that are `written`.
    """

    reads: dict[str, str]
    guards: list[str]
    result: str
    faults: list[str] | None = None
    premises: list[str] = field(default_factory=list)
    passed: list[int] | None = None
    written: list[int] = field(default_factory=list)


def _view(base: Any, starts: list[int], shape: list[int], dimensions: list[int | None], steps: list[int]) -> Any:
    seen, library = viewed("the result", base), library_of(base)
    strides = [0 if each is None else seen.strides[each] * step for each, step in zip(dimensions, steps, strict=True)]
    corner = tuple(slice(start, None) for start in starts)
    if not library and not isinstance(seen, DeviceView):
        return as_strided(seen[corner], shape, strides)
    if library == "cupy" or (library == "torch" and min(strides, default=0) >= 0):
        return strided_view(base[corner], tuple(shape), tuple(stride // seen.itemsize for stride in strides))
    # The library has no such view, and would copy too.
    under_way.finish()
    axes = list(zip(np.indices(shape, sparse=True), dimensions, steps, strict=True))
    places = (start + sum(at * step for at, each, step in axes if each == dim) for dim, start in enumerate(starts))
    return base[tuple(np.broadcast_to(each, shape).copy() for each in places)]


def _extreme(array: Any, which: str, of_none: int) -> int:
    if not array.size:
        return of_none
    if not isinstance(array, DeviceView) or not library_of(array.owner):
        return int(getattr(on_host(array), which)())
    under_way.finish()
    return int(getattr(array.owner, which)())


_NAMES = {
    "Min": min,
    "Max": max,
    "py_floor": operator.floordiv,
    "view": _view,
    "least": lambda array: _extreme(array, "min", np.iinfo(array.dtype).max),
    "greatest": lambda array: _extreme(array, "max", np.iinfo(array.dtype).min),
    "describe": describe_constant,
    "einsum": lambda letters, array: sys.modules[library_of(array) or "numpy"].einsum(letters, array),
    "builtins": builtins,
    "annotation_text": annotation_text,
}


@lru_cache(maxsize=1 << 12)
def formula(text: str, parameters: str = "x") -> Callable[..., Any]:
    function: Callable[..., Any] = eval(f"lambda {parameters}: {text}", dict(_NAMES))
    return function


def covered(contract: Contract, function: FunctionType, arguments: tuple[Any, ...], scans: bool) -> Describer | None:
    """What this call reads, if the contract covers it. Unless it `scans`, the premises are left to the program."""
    describe, conditions = Describer(), [*contract.guards, *(f"{each} >= 0" for each in contract.premises if scans)]
    try:
        for path, description in contract.reads.items():
            if describe(path, formula(path, "f, a")(function, arguments)) != description:
                return None
        return describe if formula(" and ".join(conditions) or "True")(describe.inputs) else None
    except (LookupError, AttributeError, ValueError, ZeroDivisionError):  # What was there is gone.
        return None


def _can_be_remembered(path: str, value: Any) -> bool:
    """A list or a dict may grow while it stays the same object, and an argument must not be kept alive."""
    is_small = isinstance(value, bool | type | np.dtype | CodeType | ModuleType | None)
    return not isinstance(value, list | dict | MethodType) and (is_small or not path.startswith("a["))


class Variant:
    """`compiled` is the program's function, and may have an `attempt` for calls like those that it has had.

    Either way of calling gives NotImplemented if the content of an array does not fit the premises.
    """

    def __init__(self, contract: Contract, compiled: Callable[..., Any], program: Callable[[], Any]) -> None:
        self.contract, self.program, self._compiled = contract, program, compiled
        self._result = formula(contract.result, "x, r")
        self._guard = formula(" and ".join(each for each in contract.guards if "int(x" in each) or "True")
        self._attempt = getattr(compiled, "attempt", None) if contract.passed is None else None
        self._glance: tuple[Callable[..., Any], list[Any]] | None = None

    def attempt(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        """Makes the call only if a glance shows that it is like an earlier one. Otherwise it gives NotImplemented."""
        if self._glance is None or self._attempt is None:
            return NotImplemented
        inputs_if_alike, remembered = self._glance
        try:
            if (inputs := inputs_if_alike(function, arguments, remembered)) is None or not self._guard(inputs):
                return NotImplemented
        except Exception:  # The full comparison will tell what has changed.
            return NotImplemented
        results = self._attempt(*inputs)
        return results if results is NotImplemented else self._returned(inputs, results)

    def _remember(self, read: Describer) -> None:
        same = {path: value for path, value in read.constants.items() if _can_be_remembered(path, value)}
        first = {number: path for path, number in reversed(read.numbers.items())}
        tests = [f"{path} is same[{at}]" for at, path in enumerate(same)]
        tests += (f"describe({path}) == {self.contract.reads[path]!r}" for path in read.constants if path not in same)
        tests += (f"{path} is {first[number]}" for path, number in read.numbers.items() if path != first[number])
        inputs = "".join(f"{first[number]}, " for number in sorted(first))
        self._glance = formula(f"({inputs}) if {' and '.join(tests)} else None", "f, a, same"), list(same.values())

    def call(self, read: Describer) -> Any:
        """For a call that the contract covers."""
        inputs = read.inputs
        passed = inputs if self.contract.passed is None else [inputs[number] for number in self.contract.passed]
        copies = {at: copy_of("an array", x, "C") for at, x in enumerate(passed) if is_array(x) and needs_copy(x)}
        changed = [at for at in self.contract.written if at < len(passed) and is_array(passed[at])]
        if copies:
            self._check_originals(passed, changed)
        results = self._compiled(*(copies.get(at, each) for at, each in enumerate(passed)))
        for at in copies.keys() & changed:
            owner_of(passed[at])[...] = owner_of(copies[at])
        if all(map(operator.is_, inputs, read.originals)):
            self._remember(read)
        return self._returned(read.originals, results)

    def _check_originals(self, passed: list[Any], changed: list[int]) -> None:
        names, arrays = self.program().arguments, [at for at, each in enumerate(passed) if isinstance(each, np.ndarray)]
        for at in (at for at in changed if not passed[at].flags.writeable):
            raise BadArgument(f"{names[at]} is read-only, but the program writes to it")
        for one, other in combinations(arrays, 2):
            if (one in changed or other in changed) and np.shares_memory(passed[one], passed[other]):
                pair = f"{names[one]} and {names[other]}"
                raise BadArgument(f"{pair} overlap in memory, and the program writes to one; pass a copy")

    def _returned(self, inputs: Sequence[Any], results: Any) -> Any:
        results = results if type(results) is tuple else (results,)
        if self.contract.faults is not None and (number := results[-1].item()):
            if number == UNFIT:
                return NotImplemented
            raise RunFailed(self.contract.faults[FIRST_FAULT - number])
        return self._result(inputs, results)
