"""Measures the optimizer's alternatives on the user's own arguments, and keeps the fastest that gives their results."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Program
from sdfgtool.optimize.optimizer import Optimized, optimize
from sdfgtool.optimize.target import ALTERNATIVES, GPU_ALTERNATIVES, Target
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.timing import time_calls
from sdfgtool.verification.reference import Case, Reference
from sdfgtool.verification.subject import Setting

_CALLS = 5
_CLEAR_GAIN = 0.97  # A smaller one may be noise.


@dataclass(frozen=True)
class Trial:
    """A candidate has a time, or else a `problem`."""

    change: str
    milliseconds: float | None = None
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.change}: {self.problem or f'{self.milliseconds:.4g} ms'}"


@dataclass
class Tuning:
    """`best` is always verified, or else the untuned result, so the search may be stopped at any moment."""

    program: Program
    target: Target
    arguments: Mapping[str, Any]
    best: Optimized
    trials: list[Trial] = field(default_factory=list)
    winner: Trial | None = None

    def run(self, seconds: float, progress: Callable[[str], None]) -> None:
        """Changes one choice at a time, and starts over after a gain. What is under way when time is up is finished."""
        end = time.monotonic() + seconds
        progress("running the program as it is")
        reference = Reference(self.program, Setting(self.target.backend, is_large=True), is_traced=False)
        case = Case(reference.first, self.arguments)
        self.winner = self._measure("untuned", self.best, reference, case)
        if self.winner.milliseconds is None:
            raise SdfgError(f"the optimized program is not to be trusted: {self.winner.problem}")
        seen = [self.best.program.history]
        for change, target in self._neighbours():
            if time.monotonic() >= end:
                return
            progress(f"best {self.winner}; trying {change}")
            candidate = optimize(self.program, target)
            if candidate.program.history not in seen:
                seen.append(candidate.program.history)
                trial = self._measure(change, candidate, reference, case)
                if trial.milliseconds is not None and trial.milliseconds < _CLEAR_GAIN * (
                    self.winner.milliseconds or 0
                ):
                    self.best, self.target, self.winner = candidate, target, trial

    def _neighbours(self) -> Iterator[tuple[str, Target]]:
        start = None
        while start is not self.target:
            start = self.target
            for name, values in (GPU_ALTERNATIVES if start.is_gpu else ALTERNATIVES).items():
                for value in values:
                    choices = replace(self.target.choices, **{name: value})
                    yield f"{name}={value}", replace(self.target, choices=choices)

    def _measure(self, change: str, candidate: Optimized, reference: Reference, case: Case) -> Trial:
        signature, launcher = Signature(candidate.program), launcher_for(candidate.program, self.target.backend)
        if difference := reference.difference(reference.subject(candidate.program), case):
            trial = Trial(change, problem=str(difference))
        else:
            samples = in_child(lambda: time_calls(launcher, signature, self.arguments, _CALLS))
            trial = Trial(change, statistics.median(each.milliseconds - (each.of_transfers or 0) for each in samples))
        self.trials.append(trial)
        return trial
