"""Messages, callbacks and prints in the text form."""

from __future__ import annotations

import ast
from typing import Any, Protocol

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.formats.expressions import excerpt
from sdfgtool.ir.callbacks import ADDRESS, Passed, callback, passed
from sdfgtool.ir.expr import Const, Expr, Ref, const
from sdfgtool.ir.messages import LISTS, OUTPUTS, ROUTINES, message, operands
from sdfgtool.ir.nodes import Callback, Container, Message, OutsideCall, Print
from sdfgtool.ir.spelling import spell

_BY_POSITION = ("data", "into", "requests", "result")


class Reader(Protocol):
    containers: dict[str, Container]

    def read(self, node: ast.expr) -> Expr: ...
    def operand(self, node: ast.expr) -> Ref: ...


def call_text(node: OutsideCall) -> str:
    if isinstance(node, Message):
        words = (
            [_operand_text(role, value) for role, value in operands(node).items()] if node.routine in ROUTINES else []
        )
        return f"mpi.{node.routine}({', '.join([*words, *[f'op={node.op!r}'] * bool(node.op)])})"
    if isinstance(node, Print):
        return f"printf({', '.join([repr(node.format), *map(spell, node.inputs)])})"
    assert isinstance(node, Callback)
    parameters, results = ([*map(_passed_text, each)] for each in passed(node))
    words = [*map(spell, node.inputs[:1]), *parameters, *[f"into=[{', '.join(results)}]"] * bool(results)]
    return f"callback({', '.join(words)})"


def _operand_text(role: str, value: Expr | list[Expr]) -> str:
    text = spell(value) if isinstance(value, Expr) else f"[{', '.join(map(spell, value))}]"
    return text if role in _BY_POSITION else f"{role}={text}"


def _passed_text(each: Passed) -> str:
    if isinstance(each.value, str):
        return repr(each.value)
    if each.kind == "object" and isinstance(each.value, Const) and not each.value.value:
        return "None"
    return f"{each.kind}({spell(each.value)})" if each.kind in ("object", "string") else spell(each.value)


def read_call(call: ast.Call, reader: Reader, place: dict[str, Any]) -> OutsideCall | None:
    match call:
        case ast.Call(ast.Attribute(ast.Name("mpi"), routine)):
            return _message(routine, call, reader, place)
        case ast.Call(ast.Name("printf"), [ast.Constant(str(format)), *values], []):
            return Print((), tuple(map(reader.read, values)), format, **place)
        case ast.Call(ast.Name("callback"), [function, *values], [] | [ast.keyword("into")] as keywords):
            results = [each for keyword in keywords for each in _elements(keyword.value)]
            sides = [_passed(each, reader, False) for each in values], [_passed(each, reader, True) for each in results]
            return callback(reader.read(function), *sides, **place)
    return None


def _elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node]


def _message(name: str, call: ast.Call, reader: Reader, place: dict[str, Any]) -> Message:
    if not (routine := ROUTINES.get(name)):
        raise InvalidProgram(f"unknown routine mpi.{name}{suggestion(name, ROUTINES)}")
    allowed = (*routine.roles, *["op"] * routine.reduces)
    given = dict(zip(allowed, call.args, strict=False))
    for role, value in ((keyword.arg or "**", keyword.value) for keyword in call.keywords):
        if role not in allowed or role in given:
            raise InvalidProgram(f"mpi.{name} has no further operand {role}; it has {', '.join(allowed)}")
        given[role] = value
    if len(call.args) > len(allowed):
        raise InvalidProgram(f"mpi.{name} has too many operands; it has {', '.join(allowed)}")
    op = given.pop("op", ast.Constant("sum" * routine.reduces))
    if not (isinstance(op, ast.Constant) and isinstance(op.value, str)):
        raise InvalidProgram(f'expected an op such as "sum", found {excerpt(op)}')
    found: dict[str, list[Expr]] = {}
    for role, value in given.items():
        read = reader.operand if role in OUTPUTS else reader.read
        found[role] = [read(each) for each in (_elements(value) if role in LISTS else [value])]
    return message(name, found, op.value, **place)


def _passed(node: ast.expr, reader: Reader, is_result: bool) -> Passed:
    read = reader.operand if is_result else reader.read
    match node:
        case ast.Constant(str(text)) if not is_result:
            return Passed("text", text)
        case ast.Constant(None) if not is_result:
            return Passed("object", const(0, ADDRESS))
        case ast.Call(ast.Name("object"), [inner], []):
            return Passed("object", read(inner))
        case ast.Call(ast.Name("string"), [inner], []):
            return Passed("string", read(inner))
    value = read(node)
    if not isinstance(value, Ref):
        return Passed("number", value)
    opaque = reader.containers[value.name].opaque if value.name in reader.containers else ""
    return Passed("array" if value.slices else opaque if opaque in ("object", "string") else "number", value)
