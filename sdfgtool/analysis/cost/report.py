"""What a program and each of its elements cost, as closed forms in the program's integer arguments.

    report = analyze(program, {"N": 512})
    report.total.flops.value                 # an int, or None if it needs the data or a symbol without a value
    cost = report.elements[7]                # any node, by its id: loop, branch, sequence, block or operation
    cost.bytes_read.at({"N": 64})            # the same count at other values
    cost.bytes_read.tree                     # for JSON
    cost.loop.kind                           # "parallel", "reduction" or "carried"; `loop` is None for other nodes

A `Cost` has the counts `flops`, `bytes_read`, `bytes_written`, `distinct_bytes`, `work`, `depth` and `runs`. Each takes
in all that lies below the element, over all its runs in one call. A count's `certainty` is "exact", "bound" (the truth
is at most that) or "unknown". All is worked out on demand, and only `loop` and `depth` need the dependence analysis.

A tree is an integer, a symbol's name, or a list of an operator and its operands. A name that starts with `?` depends on
the data, and has no value.

    ["+", a, ...]  ["*", a, ...]  ["min", a, ...]  ["max", a, ...]  ["pow", a, b]
    ["/", a, b]            leaves no remainder
    ["floor", a, b]        a / b rounded down, and 0 if b is 0
    ["step", a]            1 if a >= 0, else 0
    ["log2", a]            rounded up, and 0 if a < 2
    ["sum", name, n, a]    of a, for the symbol `name` from 0 to n - 1
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from sdfgtool.analysis.cost.depth import Depths
from sdfgtool.analysis.cost.evaluation import tree_of, value_of
from sdfgtool.analysis.cost.formula import Formula
from sdfgtool.analysis.cost.loops import Verdict, Verdicts
from sdfgtool.analysis.cost.memory import Footprints, PeakMemory
from sdfgtool.analysis.cost.operations import FLOPS, READ, WORK, WRITTEN
from sdfgtool.analysis.cost.survey import Site, Survey
from sdfgtool.analysis.cost.tally import is_unknown
from sdfgtool.ir.nodes import Loop, Program, While

_SAMPLE_SIZE = 100  # At which the lower of two bounds is picked.


@dataclass(frozen=True)
class Count:
    formula: Formula
    is_exact: bool
    values: Mapping[str, int]

    @property
    def certainty(self) -> Literal["exact", "bound", "unknown"]:
        if any(map(is_unknown, self.formula.symbols)):
            return "unknown"
        return "exact" if self.is_exact or not self.formula else "bound"

    @cached_property
    def value(self) -> int | None:
        """At the values that `analyze` was given."""
        return self.at(self.values)

    def at(self, values: Mapping[str, int]) -> int | None:
        return value_of(self.formula, values)

    @property
    def tree(self) -> Any:
        return tree_of(self.formula)


class Cost:
    def __init__(self, report: Report, site: Site) -> None:
        self.node, self._report, self._site = site.node, report, site

    def _tallied(self, measure: str) -> Count:
        tally = self._site.tally
        return Count(tally.formula(measure), self._site.certain and measure not in tally.bounded, self._report.values)

    @cached_property
    def flops(self) -> Count:
        return self._tallied(FLOPS)

    @cached_property
    def bytes_read(self) -> Count:
        return self._tallied(READ)

    @cached_property
    def bytes_written(self) -> Count:
        return self._tallied(WRITTEN)

    @cached_property
    def work(self) -> Count:
        """The flops, and the comparisons and integer operations that are not part of a subscript or a range."""
        return self._tallied(WORK)

    @cached_property
    def distinct_bytes(self) -> Count:
        return Count(*self._report.footprints.of(self.node), self._report.values)

    @cached_property
    def depth(self) -> Count:
        depth = Count(*self._report.depths.of(self.node), self._report.values)
        sample = dict.fromkeys(self._report.symbols, _SAMPLE_SIZE) | self._report.values
        if depth.is_exact or (work := self.work.at(sample)) is None or (depth.at(sample) or 0) <= work:
            return depth
        return replace(self.work, is_exact=False)  # The bound is loose, as it is for skewed tiles.

    @cached_property
    def runs(self) -> Count:
        return Count(self._site.place.visits, self._site.certain, self._report.values)

    @property
    def loop(self) -> Verdict | None:
        return self._report.verdicts.of(self.node) if isinstance(self.node, Loop | While) else None


class Report:
    """`elements` is in program order. `symbols` are the arguments that counts may use."""

    def __init__(self, program: Program, values: Mapping[str, Any]) -> None:
        self.program, self.survey, self.verdicts = program, Survey(program), Verdicts(program)
        self.symbols = [name for name in program.arguments if name in self.survey.scalars.parameters]
        self.values = {name: int(values[name]) for name in self.symbols if isinstance(values.get(name), Integral)}
        self.elements = {element_id: Cost(self, site) for element_id, site in self.survey.sites.items()}
        self.total = self.elements[program.body.id]

    @cached_property
    def footprints(self) -> Footprints:
        return Footprints(self.survey)

    @cached_property
    def depths(self) -> Depths:
        return Depths(self.survey, self.verdicts)

    @cached_property
    def peak_transient_bytes(self) -> Count:
        peak = PeakMemory(self.survey)
        return Count(peak.bytes, peak.is_exact, self.values)


def analyze(program: Program, values: Mapping[str, Any] | None = None) -> Report:
    """Of `values`, only the integer arguments matter, so all arguments of a call will do."""
    return Report(program, values or {})
