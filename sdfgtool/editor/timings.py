"""The estimated and the measured times of a program's nests, as the page lists them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sdfgtool.backends.interface import CompilingBackend, backend_named
from sdfgtool.editor.measurements import times_of
from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import ids_in, walk
from sdfgtool.model.comparison import estimator_for
from sdfgtool.optimize.target import target_for
from sdfgtool.profiling.comparison import FEWEST_PAIRS
from sdfgtool.profiling.measurement import Subject, busy_warnings, measure
from sdfgtool.profiling.report import Report, report_of
from sdfgtool.profiling.selection import select, title
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for

_TIMED_LEVELS = 2


def reports_on(
    programs: Mapping[str, Program], arguments: Mapping[str, Any], backend: str, emulate: bool, repeat: int
) -> tuple[list[Report], list[str]]:
    """Times them in alternation. Also returns the warnings that `profile` would give, with the programs' names."""
    subjects, doubts = [], list[str]()
    for name, program in programs.items():
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as given:
            signature, launcher = Signature(program), launcher_for(program, backend, emulate)
            subject = Subject(signature, launcher, signature.bind(arguments), backend, emulate)
            has_timers = isinstance(backend_named(backend), CompilingBackend)
            subjects.append(subject.instrumented(select(program, "nests", _TIMED_LEVELS)) if has_timers else subject)
        doubts += dict.fromkeys(f"On {name}: " * (len(programs) > 1) + str(each.message) for each in given)
    timings = measure(subjects, max(repeat, FEWEST_PAIRS) if len(programs) > 1 else repeat)
    return list(map(report_of, subjects, timings)), [*doubts, *busy_warnings(timings)]


def simulation_warnings(report: Report) -> Iterator[str]:
    if report.get("emulated") or report.get("backend") == "interpret":
        runner, real = ("emulator", "a GPU") if report.get("emulated") else ("interpreter", "compiled code")
        yield f"These are the {runner}'s times, which say nothing about {real}."


class NestTimes:
    """In milliseconds. None stands for what has not been measured, or cannot be estimated.

    The backend that a report was measured with overrules the given one.
    """

    def __init__(self, program: Program, backend: str, sizes: Mapping[str, int], report: Report | None) -> None:
        self.program, self.report = program, report
        self.times: dict[int, float] = times_of(report, program)["times"] if report else {}
        self.estimates: dict[int, float] = {}
        self.backend = str((report or {}).get("backend", backend))
        with suppress(SdfgError):  # The interpreter has no model.
            estimator = estimator_for(target_for(sizes, backend=self.backend).machine, sizes)
            self.estimates = {node: 1e3 * time.seconds for node, time in estimator.times(program).items()}

    @property
    def whole(self) -> dict[str, float | None]:
        return self._of(self.program.body)

    def _of(self, node: Node) -> dict[str, float | None]:
        estimate = sum(map(self.estimates.__getitem__, ids_in(node) & self.estimates.keys()))
        return {"time": self.times.get(node.id), "estimate": estimate or None}

    def row(self, node: Node) -> dict[str, Any]:
        what, _, writes = title(node, self.program).partition(" -> ")
        return {"id": node.id, "what": what, "writes": writes, **self._of(node)}

    def timed_rows(self) -> Iterator[dict[str, Any]]:
        nodes = {node.id: node for node in walk(self.program.body)}
        depths: dict[int | None, int] = {None: -1}
        for each in (self.report or {}).get("elements", ()):
            depths[each["id"]] = depths[each["parent"]] + 1
            yield self.row(nodes[each["id"]]) | {"depth": depths[each["id"]]}


def profile_of(program: Program, report: Report, backend: str) -> dict[str, Any]:
    """For the overlay and the Run tab."""
    nests = NestTimes(program, backend, report["sizes"], report)
    return times_of(report, program) | nests.whole | {"nests": list(nests.timed_rows())}
