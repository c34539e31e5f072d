"""One build of a function, and the calls for which it is right."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from types import FunctionType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sdfgtool.errors import BadArgument, RunFailed
from sdfgtool.frontends.jit.captures import Describer, annotation_text, is_array, needs_copy


@dataclass(frozen=True)
class Contract:
    """`reads` has the description of what each path must lead to. The formulas are over the call's inputs `x`.

    All `guards` must hold. `result` makes what the function returns from the program's results `r`. If there are
    `faults`, the last result is the number of the one that occurred, or 0. The program takes the inputs that are
    `passed`, by default all, and changes those of its arguments that are `written`.
    """

    reads: dict[str, str]
    guards: list[str]
    result: str
    faults: list[str]
    passed: list[int] | None = None
    written: list[int] = field(default_factory=list)


def _view(base: Any, starts: list[int], shape: list[int], dimensions: list[int | None], steps: list[int]) -> Any:
    strides = [0 if each is None else base.strides[each] * step for each, step in zip(dimensions, steps, strict=True)]
    return as_strided(base[tuple(slice(start, None) for start in starts)], shape, strides)


_NAMES = {
    "Min": min,
    "Max": max,
    "py_floor": operator.floordiv,
    "view": _view,
    "builtins": builtins,
    "annotation_text": annotation_text,
}


@lru_cache(maxsize=1 << 12)
def formula(text: str, parameters: str = "x") -> Callable[..., Any]:
    function: Callable[..., Any] = eval(f"lambda {parameters}: {text}", dict(_NAMES))
    return function


def _all_of(paths: Sequence[str]) -> Callable[..., Any]:
    return formula(f"({''.join(f'{each}, ' for each in paths)})", "f, a")


def covered(contract: Contract, function: FunctionType, arguments: tuple[Any, ...]) -> Describer | None:
    """What this call reads, if the contract covers it."""
    describe = Describer()
    try:
        for path, description in contract.reads.items():
            if describe(path, formula(path, "f, a")(function, arguments)) != description:
                return None
        return describe if formula(" and ".join(contract.guards) or "True")(describe.inputs) else None
    except (LookupError, AttributeError, ValueError, ZeroDivisionError):  # What was there is gone.
        return None


def _can_be_remembered(path: str, value: Any) -> bool:
    """A list may grow while it stays the same object, and an argument that holds arrays must not be kept alive."""
    is_small = isinstance(value, bool | str | type | np.dtype | None)
    return not isinstance(value, list) and (is_small or not path.startswith("a["))


class Variant:
    """`compiled` is the program's function, and may have an `attempt` for calls like those that it has had."""

    def __init__(self, contract: Contract, compiled: Callable[..., Any], program: Callable[[], Any]) -> None:
        self.contract, self.program, self._compiled = contract, program, compiled
        self._result = formula(contract.result, "x, r")
        inputs = [path for path, description in contract.reads.items() if description.startswith("input ")]
        self._read_inputs = _all_of(inputs)
        self._read_constants = _all_of([path for path in contract.reads if path not in inputs])
        self._guard = formula(" and ".join(each for each in contract.guards if "int(x" in each) or "True")
        self._attempt = getattr(compiled, "attempt", None)
        self._constants: tuple[Any, ...] | None = None

    def attempt(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        """Makes the call only if a glance shows that it is like an earlier one. Otherwise it gives NotImplemented."""
        if self._constants is None or self._attempt is None:
            return NotImplemented
        try:
            inputs = self._read_inputs(function, arguments)
            if not all(map(operator.is_, self._read_constants(function, arguments), self._constants)):
                return NotImplemented
            if not self._guard(inputs):
                return NotImplemented
        except Exception:  # The full comparison will tell what has changed.
            return NotImplemented
        results = self._attempt(*inputs)
        return results if results is NotImplemented else self._returned(inputs, results)

    def call(self, read: Describer) -> Any:
        """For a call that the contract covers."""
        inputs = read.inputs
        passed = inputs if self.contract.passed is None else [inputs[number] for number in self.contract.passed]
        copies = {
            at: np.array(x, x.dtype.name, order="C") for at, x in enumerate(passed) if is_array(x) and needs_copy(x)
        }
        changed = [at for at in self.contract.written if at < len(passed) and is_array(passed[at])]
        if copies:
            self._check_originals(passed, changed)
        results = self._compiled(*(copies.get(at, each) for at, each in enumerate(passed)))
        for at in copies.keys() & changed:
            passed[at][...] = copies[at]
        is_simple = self.contract.passed is None and len(read.numbers) == len(inputs)
        if is_simple and all(_can_be_remembered(*each) for each in read.constants.items()):
            self._constants = tuple(read.constants.values())
        return self._returned(inputs, results)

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
        if self.contract.faults and (number := int(results[-1][0])):
            raise RunFailed(self.contract.faults[number - 1])
        return self._result(inputs, results)
