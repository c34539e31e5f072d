"""Two versions of a program side by side, for the editor and for `view A B`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sdfgtool.editor.description import describe
from sdfgtool.editor.lineage import Lineage
from sdfgtool.editor.measurements import times_of
from sdfgtool.editor.sizes import guessed_sizes, lengths_first
from sdfgtool.editor.timings import NestTimes, simulation_warnings
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every
from sdfgtool.profiling.comparison import ratio
from sdfgtool.profiling.report import Report
from sdfgtool.profiling.text import timer_warnings


def comparison_of(
    names: Sequence[str],
    programs: Sequence[Program],
    lineage: Lineage,
    backend: str,
    sizes: Mapping[str, int],
    reports: Sequence[Report] = (),
) -> dict[str, Any]:
    """Each sequence has the earlier version first. The sizes of the reports overrule the given ones."""
    if reports:
        sizes = times_of(reports[1], programs[1])["sizes"] | times_of(reports[0], programs[0])["sizes"]
        sides = [NestTimes(each, backend, sizes, report) for each, report in zip(programs, reports, strict=True)]
    else:
        sizes = guessed_sizes(programs[0], {**programs[1].assumptions, **sizes})
        sizes = guessed_sizes(programs[1], sizes) | sizes
        sides = [NestTimes(each, backend, sizes, None) for each in programs]
    changes = [
        {
            "nests": [list(map(side.row, nests)) for side, nests in zip(sides, (each.before, each.after), strict=True)],
            "steps": [label for _, label in sorted(each.steps.items())],
            "isChanged": each.is_changed,
        }
        for each in lineage.changes
    ]
    return {
        "sides": [
            {"name": name, "shown": describe(side.program, (), {}), "times": side.times, **side.whole}
            for name, side in zip(names, sides, strict=True)
        ],
        "changes": changes,
        "otherSteps": lineage.other_steps,
        "isTraced": lineage.is_traced,
        "sizes": lengths_first(programs[0], sizes),
        "speedup": ratio(*(each["samples_ms"] for each in reports))._asdict() if reports else None,
        "warnings": list(_warnings(names, sides, reports)),
    }


def _warnings(names: Sequence[str], sides: Sequence[NestTimes], reports: Sequence[Report]) -> Iterator[str]:
    yield from dict.fromkeys(doubt for each in reports for doubt in simulation_warnings(each))
    for name, side in zip(names, sides, strict=True):
        yield from (f"On {name}: {doubt}" for doubt in timer_warnings(side.report or {}))
        if side.backend == "cpu" and any(map(runs_on_gpu, every(Loop, side.program.body))):
            yield f"{name} has GPU kernels, but its figures are the CPU's; choose a GPU with --backend."
    if reports:
        first, second = (each.get("sizes", {}) for each in reports)
        if any(first.get(name, size) != size for name, size in second.items()):
            yield "The two were timed at different sizes."
    if set(sides[0].program.arguments) != set(sides[1].program.arguments):
        yield "The two take different arguments, so they may not do the same work."
