"""Two versions of a program side by side, for the editor and for `view A B`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sdfgtool.editor.description import describe
from sdfgtool.editor.lineage import Lineage
from sdfgtool.editor.measurements import times_of
from sdfgtool.editor.sizes import guessed_sizes
from sdfgtool.editor.timings import NestTimes, simulation_warnings
from sdfgtool.ir.nodes import Program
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
    warnings = [
        f"On {name}: {doubt}" for name, each in zip(names, reports, strict=False) for doubt in timer_warnings(each)
    ]
    warnings[:0] = dict.fromkeys(doubt for each in reports for doubt in simulation_warnings(each))
    if reports and any(sizes.get(name, size) != size for name, size in reports[1].get("sizes", {}).items()):
        warnings.append("The two were timed at different sizes.")
    if set(programs[0].arguments) != set(programs[1].arguments):
        warnings.append("The two take different arguments, so they may not do the same work.")
    return {
        "sides": [
            {"name": name, "shown": describe(side.program, (), {}), "times": side.times, **side.whole}
            for name, side in zip(names, sides, strict=True)
        ],
        "changes": changes,
        "otherSteps": lineage.other_steps,
        "isTraced": lineage.is_traced,
        "sizes": sizes,
        "speedup": ratio(*(each["samples_ms"] for each in reports))._asdict() if reports else None,
        "warnings": warnings,
    }
