"""Ranks versions of one program by the time of the parts in which they differ."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cache
from math import isclose
from statistics import geometric_mean

from sdfgtool.ir.difference import changed_part
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import ids_in
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.gpu_estimate import GpuEstimator
from sdfgtool.model.gpus import Gpu
from sdfgtool.model.machine import Machine
from sdfgtool.model.sizes import typical_sizes

_CLEAR_LOSS, _TRIFLE = 1.15, 20e-6
_FEW_ELEMENTS = 100_000
_LONG = 300  # Elements. In a longer program, a change is estimated without the statements that share its caches.


def estimator_for(machine: Machine, sizes: Mapping[str, int]) -> Estimator | GpuEstimator:
    return GpuEstimator(machine, sizes) if isinstance(machine, Gpu) else Estimator(machine, sizes)


class Model:
    """For a program and all that steps make of it. Where sizes are missing, it takes a mean over typical ones."""

    def __init__(self, program: Program, machine: Machine, given: Mapping[str, int] | None = None) -> None:
        guesses = typical_sizes(program, given or {})
        if isinstance(machine, Gpu):  # It is easy to leave most of a GPU idle.
            guesses += [each for each in typical_sizes(program, given or {}, _FEW_ELEMENTS)[:1] if each not in guesses]
        self.cases = cases = [estimator_for(machine, sizes) for sizes in guesses]
        extents = names(*(extent for array in program.containers.values() for extent in array.shape if extent))
        self.guessed = extents & cases[0].sizes.keys() - (given or {}).keys() - program.assumptions.keys()
        self._with = cache(lambda name, value: estimator_for(machine, {**cases[0].sizes, name: value}))

    def seconds(self, program: Program) -> float:
        return _mean(case.seconds(program) for case in self.cases)

    def differences(self, versions: list[Program]) -> list[float]:
        """For a program and then each of its changed versions, the seconds of what not all of them have."""
        first, *others = versions
        pairs = [(first, each) for each in others]
        if len(ids_in(first.body)) > _LONG:
            pairs = [(changed_part(first, each), changed_part(each, first)) for each in others]
        by_case = []
        for case in self.cases:
            changes = [_change(case, *pair) for pair in pairs]
            stood = {node: seconds for before, _ in changes for node, seconds in before.items()}
            kept = (sum(seconds for node, seconds in stood.items() if node not in before) for before, _ in changes)
            by_case.append([sum(stood.values()), *(own + new for own, (_, new) in zip(kept, changes, strict=True))])
        return [_mean(own) for own in zip(*by_case, strict=True)]

    def with_size(self, name: str, value: int) -> Model:
        other = copy(self)
        other.cases = [self._with(name, value)]
        return other

    def loses_at(self, name: str, value: int, old: Program, new: Program) -> bool:
        """Whether the new version is clearly the slower one if this size has that value, and the others stay large."""
        before, after = _change(self._with(name, value), changed_part(old, new), changed_part(new, old))
        return after > _CLEAR_LOSS * sum(before.values()) + _TRIFLE


def _change(case: Estimator | GpuEstimator, old: Program, new: Program) -> tuple[dict[int, float], float]:
    """The seconds of each part that goes or changes, and of all that take their place."""
    before, after = ({node: time.seconds for node, time in case.times(each).items()} for each in (old, new))
    same = {node for node, seconds in before.items() if isclose(after.get(node, -1), seconds, rel_tol=1e-6)}
    gone = {node: seconds for node, seconds in before.items() if node not in same}
    return gone, sum(seconds for node, seconds in after.items() if node not in same)


def _mean(seconds: Iterable[float]) -> float:
    return geometric_mean(max(each, 1e-9) for each in seconds)
