"""Sets the present version of a program beside another one from its timeline."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sdfgtool.analysis.validation import validate
from sdfgtool.editor.runs import Runs
from sdfgtool.editor.timeline import Timeline, Version
from sdfgtool.errors import BadArgument
from sdfgtool.ir.nodes import Program

if TYPE_CHECKING:
    from sdfgtool.editor.lineage import Lineage
    from sdfgtool.profiling.report import Report


class Comparer:
    """The present version must be valid. Its imports wait, since the editor is to open without them."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._traced: tuple[list[Version], Lineage] | None = None

    def profile(self, timeline: Timeline, against: int, given: Mapping[str, str]) -> dict[str, Any]:
        """Alone, if the other version is the same program."""
        from sdfgtool.editor.timings import profile_of, simulation_warnings
        from sdfgtool.profiling.text import timer_warnings

        program, other = timeline.program, _rival(timeline, against)
        if _interface(other) != _interface(program):
            raise BadArgument(f"version {against} has other arguments, so it cannot run on the same inputs")
        numbers = [timeline.at] if other == program else sorted((timeline.at, against))
        programs = {f"version {number}": timeline.versions[number].program() for number in numbers}
        reports, warnings = self.runs.profile(programs, program, given)
        found = profile_of(program, reports[numbers.index(timeline.at)], self.runs.backend)
        if len(numbers) == 1:
            return found | {"warnings": [*simulation_warnings(reports[0]), *warnings, *timer_warnings(reports[0])]}
        comparison = self._compare(timeline, against, {}, reports)
        comparison["warnings"] += warnings
        return found | {"warnings": comparison["warnings"], "comparison": comparison}

    def estimate(self, timeline: Timeline, against: int, sizes: Mapping[str, int]) -> dict[str, Any]:
        if _rival(timeline, against) == timeline.program:
            which = "the present one" if against == timeline.at else "the same program"
            raise BadArgument(f"version {against} is {which}; apply a step, or pick another version under History")
        return self._compare(timeline, against, sizes, [])

    def _compare(
        self, timeline: Timeline, against: int, sizes: Mapping[str, int], reports: list[Report]
    ) -> dict[str, Any]:
        from sdfgtool.editor.comparison import comparison_of
        from sdfgtool.editor.lineage import lineage_of

        first, last = sorted((timeline.at, against))
        ends = [timeline.versions[first], timeline.versions[last]]
        if not self._traced or self._traced[0] != ends:  # Tracing replays the steps.
            self._traced = ends, lineage_of(timeline.stops(first, last))
        names, programs = [f"version {first}", f"version {last}"], [each.program() for each in ends]
        return comparison_of(names, programs, self._traced[1], self.runs.backend, sizes, reports)


def _rival(timeline: Timeline, number: int) -> Program:
    if not 0 <= number < len(timeline.versions):
        raise BadArgument(f"there is no version {number}")
    if errors := validate(other := timeline.versions[number].program(), warnings=False).errors:
        raise BadArgument(f"version {number} has a fault: {errors[0].message}")
    return other


def _interface(program: Program) -> dict[str, object]:
    arguments = map(program.containers.__getitem__, program.arguments)
    return {each.name: (each.dtype, each.shape, each.strides) for each in arguments}
