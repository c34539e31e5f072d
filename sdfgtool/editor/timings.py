"""Times a version of a program beside an earlier one, for the Run tab."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sdfgtool.editor.measurements import times_of
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import ids_in, walk
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.machine import this_machine
from sdfgtool.profiling.comparison import FEWEST_PAIRS, ratio
from sdfgtool.profiling.measurement import Subject, busy_warnings, measure
from sdfgtool.profiling.report import Report, report_of
from sdfgtool.profiling.selection import select
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import launcher_for

_TIMED_LEVELS = 2
_COSTLY_TIMERS = 0.1


def timings_of(
    programs: Sequence[Program], arguments: Mapping[str, Any], backend: str, emulate: bool, repeat: int
) -> dict[str, Any]:
    """Of the first program, and in alternation of the second, if there is one."""
    subjects = [
        Subject(Signature(each), launcher_for(each, backend, emulate), arguments, backend, emulate) for each in programs
    ]
    subjects = [each.instrumented(select(each.signature.program, "nests", _TIMED_LEVELS)) for each in subjects]
    timings = measure(subjects, max(repeat, FEWEST_PAIRS) if len(programs) > 1 else repeat)
    reports = list(map(report_of, subjects, timings))
    warnings = list(busy_warnings(timings))
    if (overhead := reports[0].get("timer_overhead")) and overhead["value"] > _COSTLY_TIMERS:
        warnings.append(f"the timers slow the call by {overhead['value']:.0%}; the median is without them")
    others = [*programs[1:], programs[0]] if len(programs) > 1 else [None]
    sides = [_side(*each, backend) for each in zip(reports, programs, others, strict=True)]
    speedup = ratio(timings[1].milliseconds, timings[0].milliseconds)._asdict() if len(programs) > 1 else None
    return times_of(reports[0], programs[0]) | {"sides": sides, "speedup": speedup, "warnings": warnings}


def _side(report: Report, program: Program, other: Program | None, backend: str) -> dict[str, Any]:
    nodes = {node.id: node for node in walk(program.body)}
    twins = {node.id: node for node in walk(other.body)} if other else nodes
    estimates = Estimator(this_machine(), report["sizes"]).times(program) if backend == "cpu" else {}
    depths: dict[int | None, int] = {None: -1}

    def estimated(node: Node) -> float | None:
        return 1e3 * sum(estimates[each].seconds for each in ids_in(node) & estimates.keys()) if estimates else None

    nests = []
    for each in report.get("elements", ()):
        node, depths[each["id"]] = nodes[each["id"]], depths[each["parent"]] + 1
        own = {"depth": depths[node.id], "estimate": estimated(node), "isChanged": twins.get(node.id) != node}
        nests.append({key: each[key] for key in ("id", "title", "ms", "share")} | own)
    return {"median": report["median_ms"], "estimate": estimated(program.body), "nests": nests}
