"""The first program's results on some inputs, and which differences from them count."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from sdfgtool.errors import BadArgument, RunFailed
from sdfgtool.inputs.habits import thresholds
from sdfgtool.ir.nodes import Foreign, Program
from sdfgtool.ir.tree import every
from sdfgtool.runtime.arguments import Array
from sdfgtool.runtime.executable import has_state
from sdfgtool.verification.difference import Difference, differing, first_of, nudged, unequal
from sdfgtool.verification.running import DIRECTED, NEAREST, SECOND_CALL, Arguments, Results
from sdfgtool.verification.subject import Setting, Subject
from sdfgtool.verification.tracing import ENDLESS, FILLS, Fill, Trace
from sdfgtool.verification.watching import first_wrong_write

CLOCK = "depends on a clock or on other outside state"
UNWRITTEN = "depends on memory that was never written"
UNSTEADY = "changes from run to run"
_OTHER_FILLS = (Fill(np.nan, -1), Fill(0.375, 2))
_NUDGES, _REPEATS = 2, 3
_SPARE_ROUNDS = 1 << 29  # For the second program on the user's inputs, where only the first bounds it.
_PATIENCE = 20  # Seconds, and times as long as the tracer, for a call on seeded data.


class _Runs(NamedTuple):
    """One build of the first program: its results, and a way to run it on other arguments and in a rounding mode."""

    expected: Results
    again: Callable[[Arguments, int], Results]
    has_known_fill: bool = False


@dataclass
class Case:
    """One set of arguments. A `while` loop of the first program may take `most_rounds` on it.

    One that `is_extreme` has values that the program was hardly written for.
    """

    first: Subject
    arguments: Arguments
    fill: Fill = FILLS[0]
    most_rounds: int = ENDLESS
    is_extreme: bool = False
    seconds: int = field(default=0, init=False)

    @cached_property
    def trace(self) -> Trace:
        start = time.monotonic()
        trace = self.first.tracer(self.arguments, self.fill, self.most_rounds)
        if self.most_rounds != ENDLESS:
            self.seconds = round(_PATIENCE * (1 + time.monotonic() - start))
        return trace

    @cached_property
    def expected(self) -> Results:
        return self.first.run(self.arguments, self.seconds)

    def traced(
        self, subject: Subject, arguments: Arguments | None = None, fill: Fill | None = None, rounding: int = NEAREST
    ) -> Trace:
        most_rounds = 10 * (self.trace.rounds + _SPARE_ROUNDS if self.most_rounds == ENDLESS else self.most_rounds)
        return subject.tracer(arguments or self.arguments, fill or self.fill, most_rounds, rounding)

    @cached_property
    def unwritten(self) -> dict[str, Array]:
        """The elements of each result that change with the content of undefined memory."""
        wanted = self.trace.results
        found = {name: np.zeros(array.shape, np.bool) for name, array in wanted.items()}
        for fill in (each for each in (*FILLS, *_OTHER_FILLS) if each != self.fill):
            with suppress(RunFailed):
                for name, array in self.traced(self.first, fill=fill).results.items():
                    found[name] |= unequal(array, wanted[name])
        return found


class Reference:
    """`unreliable` has the results that the first program itself does not decide, each with the reason.

    Where results differ, the `watched` containers are compared after each write, to find where the difference begins.
    """

    def __init__(
        self, program: Program, setting: Setting, is_traced: bool = True, watched: tuple[str, ...] = ()
    ) -> None:
        self.setting, self.watched = replace(setting, twice=has_state(program)), watched
        self.first = Subject(program, self.setting.for_reference(program), is_traced)
        self.unreliable: dict[str, str] = {}
        self.excused: set[str] = set()  # Those that differed even where undefined memory was filled alike.
        self._is_traced, self._has_foreign_code = is_traced, bool(every(Foreign, program.body))
        self._thresholds = thresholds(program.body)

    def subject(self, program: Program) -> Subject:
        return Subject(program, self.setting, self._is_traced)

    def look_for_clocks(self, case: Case) -> None:
        """The tracer has no threads, so only C++ tasklets can make two of its runs differ."""
        for _ in range(_REPEATS * (self._has_foreign_code and self.first.can_be_traced)):
            for name, array in case.traced(self.first).results.items():
                if unequal(array, case.trace.results[name]).any():
                    self.unreliable[name.removeprefix(SECOND_CALL)] = CLOCK

    def look_for_unwritten(self, case: Case) -> None:
        for name, elements in case.unwritten.items() if self.first.can_be_traced else ():
            if elements.any():
                self.unreliable.setdefault(name.removeprefix(SECOND_CALL), UNWRITTEN)

    def difference(self, second: Subject, case: Case) -> Difference | None:
        return self.traced_difference(second, case) or self.built_difference(second, case)

    def traced_difference(self, second: Subject, case: Case, marks: set[int] | None = None) -> Difference | None:
        """The `marks` gain those that the second program's tracer reaches."""
        if not second.is_traced or not self.first.is_traced:
            return None

        def results() -> Results:
            trace = case.traced(second)
            (set() if marks is None else marks).update(trace.marks)
            return trace.results

        def again(arguments: Arguments, rounding: int) -> Results:
            return case.traced(self.first, arguments, rounding=rounding).results

        return self._compared(second, case, results, _Runs(case.trace.results, again, has_known_fill=True))

    def built_difference(self, second: Subject, case: Case) -> Difference | None:
        """That of the code which users get."""

        def between(first: Subject, second: Subject) -> Difference | None:
            expected = case.expected if first is self.first else first.run(case.arguments, case.seconds)
            runs = _Runs(expected, lambda arguments, rounding: first.run(arguments, case.seconds, rounding))
            return self._compared(second, case, lambda: second.run(case.arguments, case.seconds), runs)

        first = self.first
        if (found := between(first, second)) and UNWRITTEN in self.unreliable.values():
            # What lies in the heap may reach elements that none of the tracer's fills does.
            found = between(first := first.zeroed, second := second.zeroed)
        if found and case.is_extreme:
            # On such values a fused multiply-add can turn an exact 0 into anything, which no rounding mode does.
            return between(first.strict, second.strict)
        return found

    def _compared(self, second: Subject, case: Case, results: Callable[[], Results], runs: _Runs) -> Difference | None:
        scalars = self.first.signature.scalars
        sizes = {name: case.arguments[name] for name, scalar in scalars.items() if scalar.dtype.is_integer}
        try:
            found = results()
        except (BadArgument, RunFailed) as error:
            return Difference(f"only the second program fails: {error}", sizes)
        if not (difference := self._mismatch(case, found, runs)):
            return None
        if earlier := first_wrong_write(self.first, second, self.watched, case.arguments):
            ending = "" if earlier.problem.endswith(difference.problem) else f"\nin the end, {difference.problem}"
            difference = replace(earlier, problem=earlier.problem + ending)
        return replace(difference, sizes=sizes)

    def _mismatch(self, case: Case, found: Results, runs: _Runs) -> Difference | None:
        variants: list[Results] = []
        for label in {**runs.expected, **found}:
            name = label.removeprefix(SECOND_CALL)
            wanted, given = (each.get(label, case.arguments.get(name)) for each in (runs.expected, found))
            if wanted is None or given is None or wanted.shape != given.shape:
                return Difference(f"{name} has another shape in the second program")
            if self.unreliable.get(name) == CLOCK or not (wrong := differing(given, wanted)).any():
                continue
            if label in runs.expected:
                variants = variants or list(self._variants(case, runs))
                wrong = differing(given, wanted, [each[label] for each in variants])
                wrong = self._reliable(wrong, label, case, runs) if wrong.any() else wrong
            if case.is_extreme:  # Which of infinity and NaN an overflow ends in depends on the order of a sum.
                wrong &= np.isfinite(given) | np.isfinite(wanted)
            if wrong.any():
                return first_of(wrong, name, given, wanted, SECOND_CALL * (label != name))
        return None

    def _variants(self, case: Case, runs: _Runs) -> Iterator[Results]:
        """The first program's results under other roundings."""
        nudges = ((nudged(case.arguments, self._thresholds, seed), NEAREST) for seed in range(_NUDGES))
        for arguments, rounding in chain(nudges, ((case.arguments, mode) for mode in DIRECTED)):
            with suppress(RunFailed):
                yield runs.again(arguments, rounding)

    def _reliable(self, wrong: Array, label: str, case: Case, runs: _Runs) -> Array:
        """Those of the wrong elements that the first program decides."""
        name = label.removeprefix(SECOND_CALL)
        with suppress(RunFailed):
            self.look_for_clocks(case)
            unwritten = case.unwritten[label] if self.first.can_be_traced else np.zeros_like(wrong)
            if unwritten.any():
                self.unreliable.setdefault(name, UNWRITTEN)
                self.excused.update([name] * (runs.has_known_fill and bool((wrong & unwritten).any())))
            if self.unreliable.get(name) == CLOCK:
                return np.zeros_like(wrong)
            wrong = wrong & ~unwritten
        for _ in range(_REPEATS * bool(wrong.any())):
            if (unsteady := wrong & differing(runs.again(case.arguments, NEAREST)[label], runs.expected[label])).any():
                self.unreliable.setdefault(name, UNSTEADY)
                wrong = wrong & ~unsteady
        return wrong
