"""All that the page is told about a program."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from sdfgtool.analysis.cost.report import analyze
from sdfgtool.analysis.findings import Finding
from sdfgtool.editor.properties import properties_of
from sdfgtool.editor.scene import scene_of
from sdfgtool.errors import SdfgError
from sdfgtool.formats.native import Positions
from sdfgtool.formats.text.writer import declaration, listing
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every

_ABOUT_CONTAINER = re.compile(r"container ([\w.]+): ")
_TYPICAL_SIZE = 1000
_LARGEST_EXACT = 2**53  # In JavaScript's numbers.


def describe(
    program: Program, faults: Iterable[Finding], positions: Positions, lists_unused: bool = False
) -> dict[str, Any]:
    """With `lists_unused`, containers that nothing is connected to are drawn too."""
    (text, lines), arguments = listing(program), set(program.arguments)
    containers = {
        name: {"text": declaration(each), "isArgument": name in arguments, "properties": properties_of(each)}
        for name, each in program.containers.items()
    }
    return {
        "scene": scene_of(program, lists_unused),
        "properties": properties_of(program),
        "containers": containers,
        "text": text,
        "lines": lines,
        "faults": list(map(_fault, faults)),
        "positions": positions,
    }


def _fault(finding: Finding) -> dict[str, Any]:
    container = _ABOUT_CONTAINER.match(finding.message)
    place = {"container": container[1]} if container else {"id": finding.element_id}
    return {"severity": finding.severity, "message": finding.message, **place}


def costs_of(program: Program) -> dict[str, Any]:
    """For each measure and element, the number of a tree and whether that is only a bound. Many share a tree."""
    try:
        report = analyze(program)
    except SdfgError as refusal:
        return {"refusal": str(refusal)}
    numbers: dict[Any, int] = {}
    trees: list[Any] = []
    measures: dict[str, dict[int, tuple[int, bool]]] = {"operations": {}, "bytes": {}}
    used: set[str] = set()
    for element_id, cost in report.elements.items():
        for name, counts in (("operations", [cost.flops]), ("bytes", [cost.bytes_read, cost.bytes_written])):
            if (formulas := tuple(count.formula for count in counts)) not in numbers:
                numbers[formulas] = len(trees)
                trees.append(["+", *(_exactly(count.tree) for count in counts)])
                used.update(*(formula.symbols for formula in formulas))
            measures[name][element_id] = numbers[formulas], any(count.certainty == "bound" for count in counts)
    starts = names(*(loop.start for loop in every(Loop, program.body) if direction(loop.step) > 0))
    starts -= names(*(expr for container in program.containers.values() for expr in container.layout_exprs))
    typical = [(name, 1 if name in starts else _TYPICAL_SIZE) for name in report.symbols if name in used]
    return {"symbols": typical, "trees": trees, **measures}


def _exactly(tree: Any) -> Any:
    if isinstance(tree, list):
        return list(map(_exactly, tree))
    return ["digits", str(tree)] if isinstance(tree, int) and abs(tree) > _LARGEST_EXACT else tree
