"""All that the page is told about a program."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from sdfgtool.analysis.findings import Finding
from sdfgtool.editor.properties import properties_of
from sdfgtool.editor.scene import scene_of
from sdfgtool.formats.native import Positions
from sdfgtool.formats.text.writer import declaration, listing
from sdfgtool.ir.nodes import Program

_ABOUT_CONTAINER = re.compile(r"container ([\w.]+): ")


def describe(
    program: Program, faults: Iterable[Finding], positions: Positions, lists_unused: bool = False
) -> dict[str, Any]:
    """With `lists_unused`, containers that nothing is connected to are drawn too."""
    (text, lines), arguments = listing(program), set(program.arguments)
    containers = {
        name: {
            "text": declaration(each),
            "isArgument": name in arguments,
            "itemBytes": each.dtype.size,
            "properties": properties_of(each),
        }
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
