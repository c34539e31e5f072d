"""A tasklet that sets a reference, to one of its pointers and a distance from that."""

from __future__ import annotations

import ast
import re

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.cpp import assignments_of, code_of
from sdfgtool.formats.dace.expressions import Code
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Memlets
from sdfgtool.formats.dace.views import pointers_into
from sdfgtool.formats.dace.writes import Piece, assignment, beside
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import Ref, names


def sets_reference(tasklet: Vertex) -> bool:
    return any(edge.data and edge.last().target_connector == "set" for edge in tasklet.outgoing)


def read_setting(tasklet: Vertex, memlets: Memlets) -> list[Piece]:
    scope, (text, language) = memlets.scope, code_of(tasklet.attributes["code"])
    text = re.sub(r"&\s*(\w+)\s*\[(.*)\]", r"\1 + (\2)", text)
    target = next(
        edge.last().target for edge in tasklet.outgoing if edge.data and edge.last().target_connector == "set"
    )
    refusal = Unsupported(f"setting the reference {target.data} to other than an input pointer plus a distance")
    try:
        statements = assignments_of(Json({"string_data": text, "language": language}))
    except Unsupported:
        raise refusal from None
    if [name for name, _ in statements] != list(tasklet.outlets) or sum(map(len, tasklet.outlets.values())) > 1:
        raise refusal
    operands = {name: memlets.source(edge) for name, edge in tasklet.inlets.items()}
    pointers = {name: Ref(f"&{name}") for name in pointers_into(tasklet)}
    value = statements[0][1]
    if any(isinstance(node, ast.Subscript) and ast.unparse(node.value) in operands for node in ast.walk(value)):
        raise refusal
    total = poly(Code(scope, {name: each.ref for name, each in operands.items()} | pointers).read(value))
    for name, pointer in pointers.items():
        distance = total - pointer
        if target.data in scope.references and names(distance.expr()).isdisjoint(names(*pointers.values())):
            settings = scope.references[target.data].redirection(operands[name].ref, distance)
            return [assignment(*pair, beside(tasklet.at, scope)) for pair in settings]
    raise refusal
