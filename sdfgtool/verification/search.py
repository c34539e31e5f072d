"""Tries seeded inputs until two programs differ, or until the runs have looked at all the code in which they do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sdfgtool.analysis.influence import sources_in, upstream
from sdfgtool.errors import BadArgument, RunFailed, SdfgError
from sdfgtool.inputs.generator import Generator, Plan
from sdfgtool.inputs.sizes import Shapes
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Program
from sdfgtool.verification.comparison import Comparison, Verdict, stray_array
from sdfgtool.verification.difference import Difference
from sdfgtool.verification.lineage import Lineage, Stages
from sdfgtool.verification.plans import Plans
from sdfgtool.verification.reference import Case
from sdfgtool.verification.subject import Setting
from sdfgtool.verification.tracing import FILLS

_WORK = {"interpret": 3e5, "cuda": 3e6, "hip": 3e6}  # Of one case.
_NATIVE_WORK = 1e8
_ROUNDS = {"interpret": 3_000}  # Of all `while` loops together, and of any counted loop beyond the known work.
_NATIVE_ROUNDS = 1_000_000
_BYTES = 64 << 20
_BUDGET = 4  # The work of the opening, and that of the variations, in units of the largest case.
_UNPROVEN_EFFORT = 8  # Where nothing but the runs speaks for the second program.
_FEWEST_VARIATIONS, _MOST_VARIATIONS, _MOST_IN_VAIN = 100, 600, 200


def compare_seeded(
    first: Program,
    second: Program,
    setting: Setting,
    given: Mapping[str, Any],
    shapes: Shapes,
    watched: tuple[str, ...] = (),
    stages: Stages | None = None,
) -> Verdict:
    """`given` scalars and `shapes` stay as they are."""
    if stray := stray_array(first, second):
        return Verdict(0, stray)
    comparison = Comparison(Lineage(first, second, stages), setting, watched)
    return comparison.verdict(_Search(comparison, given, shapes).run())


class _Search:
    """It counts cases and work and never seconds, so the answer is the same on every machine."""

    def __init__(self, comparison: Comparison, given: Mapping[str, Any], shapes: Shapes) -> None:
        self.comparison, self.first = comparison, comparison.reference.first
        self.programs = comparison.lineage.first, comparison.lineage.second
        self.generator = Generator(self.first.signature, given, shapes, self.programs, self.first.is_traced)
        self.plans = Plans(self.generator, self.programs)
        self.opening = list(self.plans.opening())
        # A program of fixed size may be larger than the limits.
        usual = self.generator.sizes.solve(self.opening[0].aim)
        self.least_work = self.generator.work(usual)
        self.most_work = max(_WORK.get(comparison.reference.setting.backend, _NATIVE_WORK), self.least_work)
        self.most_bytes = max(_BYTES, self.generator.bytes(usual))
        self.is_unproven = not comparison.is_identical and not comparison.lineage.claims_steps
        self.most_work *= _UNPROVEN_EFFORT if self.is_unproven else 1
        self.spent = 0
        self.fruitful: list[Plan] = []
        self.failures: list[SdfgError] = []

    def run(self) -> Difference | None:
        comparison = self.comparison
        for plan in self.opening:
            if found := self._try(plan, self.most_work, is_kept=True):
                return found
        for plan in self.plans.larger() if self.is_unproven else ():
            if found := self._try(plan, self.most_work):
                return found
        small = max(self.most_work / _MOST_IN_VAIN, 10 * self.least_work)
        in_vain, self.spent, steering = 0, 0, self._steering()
        for _ in range(_MOST_VARIATIONS):
            if in_vain >= (_MOST_IN_VAIN if steering else _FEWEST_VARIATIONS * self.is_unproven):
                break
            progress, base = comparison.progress, self.plans.random.choice(self.fruitful or self.opening)
            if found := self._try(self.plans.variation(base, steering or self.first.program.arguments), small):
                return found
            in_vain, steering = (in_vain + 1, steering) if comparison.progress == progress else (0, self._steering())
        if not comparison.count:
            raise self.failures[0]
        return None

    def _steering(self) -> set[str]:
        """The containers that decide about what is still in doubt."""
        comparison = self.comparison
        if comparison.unseen or comparison.blanks():
            return set(self.first.program.containers)
        deciding = names(*(each for _, gap in comparison.gaps() for each in gap.conditions))
        return {name for each in self.programs for name in upstream(deciding, sources_in(each.body))}

    def _try(self, plan: Plan, most_work: float, is_kept: bool = False) -> Difference | None:
        generator, comparison = self.generator, self.comparison
        values = generator.sizes.solve(plan.aim)
        effort, progress = generator.work(values), comparison.progress
        if effort > min(most_work, _BUDGET * self.most_work - self.spent):
            return None
        if generator.bytes(values) > self.most_bytes:
            return None
        self.spent += effort
        fill = FILLS[plan.seed % len(FILLS)]
        most_rounds = _ROUNDS.get(comparison.reference.setting.backend, _NATIVE_ROUNDS) + effort
        try:
            case = Case(self.first, generator.draw(plan, values), fill, most_rounds, bool(plan.style or plan.own))
            found = comparison.take(case, is_kept)
        except (BadArgument, RunFailed) as failure:
            self.failures.append(failure)
            return None
        if comparison.progress != progress:
            self.fruitful.append(plan)
        return found
