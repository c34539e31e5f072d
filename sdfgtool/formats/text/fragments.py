"""Reads single statements and expressions of the text form, as an editor takes them in."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

from sdfgtool.analysis.findings import Findings
from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.expressions import excerpt, expanded, parse_statements
from sdfgtool.formats.text.reader import TextReader
from sdfgtool.formats.text.vocabulary import implicit_type
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.nodes import Container, Effect, Node, Operation, Tasklet
from sdfgtool.ir.typecheck import type_of


class FragmentReader(TextReader):
    """Unknown names are left for validation to report, since what they stand for may be supplied next."""

    def __init__(self, draft: Draft) -> None:
        super().__init__("", "", Findings())
        self.draft, self.containers = draft, draft.containers

    def leaf(self, text: str, at: Node) -> Operation | Effect:
        """An assignment, or a call such as `push` or `foreign`."""
        place: dict[str, Any] = {"id": at.id, "source": at.source}
        statements = [
            expanded(each) if isinstance(each, ast.AugAssign) else each for each in parse_statements(text.strip())
        ]
        match statements:
            case [ast.Assign([ast.Name(name)], value)] if name not in self.containers:
                return self.first_assignment(name, value, place)
            case [ast.Assign([target], value)]:
                return self.operation(target, value, place)
            case [ast.Expr(ast.Call()) as call] if isinstance(effect := self.statement(call, at), Effect):
                return effect
        raise InvalidProgram(f"expected one assignment, such as y[i] = a * x[i], not {excerpt(text)}")

    def first_assignment(self, name: str, value: ast.expr, place: dict[str, Any]) -> Operation:
        """The scalar takes the type of its value. If that has none yet, the name stays unknown."""
        self.containers[name] = Container(name, DType.float64)
        try:
            operation = self.operation(ast.Name(name), value, place)
        finally:
            del self.containers[name]
        with suppress(InvalidProgram):
            if isinstance(operation, Tasklet):
                self.containers[name] = Container(name, implicit_type(type_of(operation.value, self.containers)))
        return operation
