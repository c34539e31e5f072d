"""A profile report, as the page's overlay takes it."""

from __future__ import annotations

from statistics import median
from typing import Any

from sdfgtool.editor.sizes import lengths_first
from sdfgtool.errors import BadArgument
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import walk
from sdfgtool.profiling.report import Report, digest_of, element_times
from sdfgtool.profiling.selection import title


def is_on(report: Report, program: Program) -> bool:
    """As far as it tells."""
    return "digest" not in report or report["digest"] == digest_of(program)


def times_of(report: Report, program: Program) -> dict[str, Any]:
    """Ids mean nothing in another program, so each element must still be what the report calls it."""
    nodes = {node.id: node for node in walk(program.body)}
    if (name := report.get("program", program.name)) != program.name:
        raise BadArgument(f"the report is on {name}, but the program is {program.name}")
    for element in report.get("elements", ()):
        found = title(node, program) if (node := nodes.get(element["id"])) else "missing"
        if not node or element.get("title", found) != found:
            raise BadArgument(
                f"the report is on another version of {program.name}: its element {element['id']} is "
                f"{element.get('title', 'timed')}, but here that is {found}; profile this file"
            )
    if not is_on(report, program):
        raise BadArgument(f"the report is on another version of {program.name}; profile this file")
    sizes = {name: int(size) for name, size in report.get("sizes", {}).items() if isinstance(size, int)}
    whole = median(report["samples_ms"])
    scale = whole / (report.get("instrumented_ms") or whole)  # Only calls with timers have parts, and are slower.
    times = {element: scale * time for element, time in element_times(report).items()} | {program.body.id: whole}
    return {"times": times, "sizes": lengths_first(program, sizes), "calls": len(report["samples_ms"])}
