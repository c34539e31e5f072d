"""The generated code, and the element behind each of its lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import SdfgError
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Operation, Program
from sdfgtool.ir.tree import expressions, walk


def code_of(program: Program, backend_name: str) -> dict[str, Any]:
    """The source as `codegen` prints it, or why there is none. `owners` pairs lines' numbers with elements' ids."""
    try:
        source = compiling_backend(backend_name).generate(program).source
    except SdfgError as refusal:
        return {"refusal": str(refusal)}
    return {"source": source, "owners": list(_owners(source)), "heirs": _heirs(program, forward_scalars(program))}


def _heirs(program: Program, forwarded: Program) -> dict[int, int]:
    """For each operation whose value is computed where it is used, the element that uses it."""
    remaining = {node.id for node in walk(forwarded.body)}
    heirs: dict[int, int] = {}
    next_reader: dict[str, int] = {}
    for node in reversed(list(walk(program.body))):
        if isinstance(node, Operation) and node.id not in remaining and node.target.name in next_reader:
            heirs[node.id] = next_reader[node.target.name]
        next_reader |= dict.fromkeys(names(*expressions(node)), heirs.get(node.id, node.id))
    return heirs


def _owners(source: str) -> Iterator[tuple[int, int]]:
    marks = (re.search(r"  // id (-?\d+)$", line) for line in source.split("\n"))
    yield from ((number, int(mark[1])) for number, mark in enumerate(marks, 1) if mark)
