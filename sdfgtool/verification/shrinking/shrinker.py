"""Tries smaller steps, programs and inputs in turn, and keeps each with which `verify` still finds a difference."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sdfgtool.analysis.validation import validate
from sdfgtool.analysis.work import work
from sdfgtool.errors import SdfgError
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Effect, Operation, Program
from sdfgtool.ir.tree import walk
from sdfgtool.transforms.history import history_of
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.verification.difference import Difference
from sdfgtool.verification.reference import Case, Reference
from sdfgtool.verification.running import Arguments
from sdfgtool.verification.shrinking import inputs, programs
from sdfgtool.verification.subject import Setting

Steps = tuple[Mapping[str, Any], ...]
_BUDGET, _COST_OF_BUILDS = 3000, 20  # In interpreted trials. It counts no seconds, so the result is the same anywhere.
_MOST_INTERPRETED = 2e4  # Work.
_ROUNDS = 10_000  # Of `while` loops, beyond those on the failing input. A statement that ended one may be gone.


@dataclass(frozen=True)
class Reproducer:
    """Replaying `steps` on the first program gives the second. Without any, the two were shrunk side by side."""

    first: Program
    second: Program
    steps: Steps
    arguments: Arguments
    difference: Difference

    @property
    def statements(self) -> int:
        return sum(isinstance(node, Operation | Effect) for node in walk(self.first.body))


class Shrinker:
    """`best` shows the difference at any time, so the work can be cut short."""

    def __init__(
        self, second: Program, case: Case, difference: Difference, setting: Setting, progress: Callable[[str], None]
    ) -> None:
        self._setting, self._case, self._progress = setting, case, progress
        self._budget, self._interprets = _BUDGET, False
        self._rounds = _ROUNDS + case.trace.rounds if case.first.is_traced else case.most_rounds
        self._given = case.first.program, second
        first, second = (replace(each, history=None) for each in self._given)
        self.best = Reproducer(first, second, (), inputs.fitted(first, case.arguments), difference)

    def run(self) -> None:
        self._take_any(inputs.seeded_smaller(self.best.first, self.best.arguments))
        self._find_step(_steps_between(*self._given))
        self._shrink_sizes()
        self._shrink_code()
        for name in programs.passable_transients(self.best.first) if self.best.steps else ():
            self._take((programs.as_arguments([name], self.best.first),))
        self._shrink_code()
        self._take_any(inputs.seeded_smaller(self.best.first, self.best.arguments))
        self._shrink_sizes()
        for name in self.best.first.arguments:
            self._take_any(inputs.with_plainer(name, self.best.first, self.best.arguments))
        self._shrink_code()

    def _find_step(self, steps: Steps) -> None:
        """The first that changes the result, alone and on the program as it finds it; else with those before it."""
        first, arguments = self.best.first, self.best.arguments

        def differs(count: int) -> bool:
            return bool(self._judge((first,), steps[:count], arguments))

        count = bisect_left(range(len(steps) + 1), True, lo=1, key=differs) if steps else 1
        if count <= len(steps):
            before = replace(_after(first, steps[: count - 1]), history=None)
            if not self._take((before,), steps[count - 1 : count]):
                self._take((first,), steps[:count])

    def _shrink_code(self) -> None:
        start = None
        while start is not self.best:
            start = self.best
            for edit in (
                programs.edits_of(start.first) if start.steps else programs.common_edits(start.first, start.second)
            ):
                if self._budget > 0 and (edited := tuple(map(edit, self._programs)))[0] is not self.best.first:
                    self._take(programs.without_unused(edited))

    def _shrink_sizes(self) -> None:
        for name in self.best.first.arguments:
            while self._take_any(inputs.with_smaller(name, self.best.first, self.best.arguments)):
                pass

    @property
    def _programs(self) -> tuple[Program, ...]:
        return (self.best.first,) if self.best.steps else (self.best.first, self.best.second)

    def _take_any(self, candidates: Iterable[Arguments]) -> bool:
        return any(self._take(self._programs, arguments=each) for each in candidates)

    def _take(self, given: tuple[Program, ...], steps: Steps = (), arguments: Arguments | None = None) -> bool:
        if found := self._judge(given, steps or self.best.steps, arguments or self.best.arguments):
            self.best = found
            self._progress(f"shrinking: {found.statements} statements, {inputs.elements_in(found.arguments)} inputs")
        return bool(found)

    def _judge(self, given: tuple[Program, ...], steps: Steps, arguments: Arguments) -> Reproducer | None:
        """A difference of another kind, or one that rests on undefined memory, would be another fault."""
        with suppress(SdfgError):
            if self._budget > 0 and not any(validate(each, warnings=False).errors for each in given):
                first, second = given[0], _after(given[0], steps) if steps else given[1]
                found = self._difference(first, second, arguments := inputs.fitted(first, arguments))
                if found and bool(found.container) == bool(self.best.difference.container):
                    return Reproducer(first, second, steps, arguments, found)
        return None

    def _difference(self, first: Program, second: Program, arguments: Arguments) -> Difference | None:
        """Once the interpreter has shown it, nothing small is compiled any more."""
        sizes = {name: each for name, each in arguments.items() if isinstance(each, int)}
        if (evaluate(work(first.body), sizes) or 0) <= _MOST_INTERPRETED:
            self._budget -= 1
            with suppress(*() if self._interprets else (SdfgError,)):
                if (found := self._compared(first, second, arguments, Setting("interpret"))) or self._interprets:
                    self._interprets = True
                    return found
        self._budget -= _COST_OF_BUILDS
        return self._compared(first, second, arguments, self._setting)

    def _compared(self, first: Program, second: Program, arguments: Arguments, setting: Setting) -> Difference | None:
        reference = Reference(first, setting)
        case = replace(self._case, first=reference.first, arguments=arguments, most_rounds=self._rounds)
        if reference.first.is_traced and not case.trace.results:  # This raises if the first program fails.
            return None
        is_quick = setting.backend == "interpret" and reference.first.is_traced
        found = (reference.traced_difference if is_quick else reference.difference)(reference.subject(second), case)
        return None if found and found.container in reference.unreliable else found


def _after(program: Program, steps: Steps) -> Program:
    return replay(program, parse_recipe([dict(step) for step in steps], "recipe")).program


def _steps_between(first: Program, second: Program) -> Steps:
    """None unless they really lead from the one to the other."""
    earlier, steps = history_of(first).steps, history_of(second).steps
    with suppress(SdfgError):
        if steps[: len(earlier)] == earlier and _after(first, steps[len(earlier) :]) == second:
            return steps[len(earlier) :]
    return ()
