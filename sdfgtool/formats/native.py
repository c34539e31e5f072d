"""The native file: versioned JSON that loses nothing. docs/formats.md describes it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import orjson

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.formats.document import Json
from sdfgtool.formats.effects import declared, migrated
from sdfgtool.formats.expressions import ExpressionReader
from sdfgtool.ir import nodes
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref, map_parts, refs
from sdfgtool.ir.nodes import Container, History, Node, Parameter, Program, Source, Threads
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions, map_own_expressions

FORMAT = "sdfgtool"
VERSION = 1
Positions = Mapping[str, tuple[int, int]]  # By its key, how far the editor's user has moved an element: right and down.
_NODES: dict[str, type[Node]] = {
    "sequence": nodes.Sequence,
    "block": nodes.Block,
    "loop": nodes.Loop,
    "while": nodes.While,
    "if": nodes.If,
    "jump": nodes.Jump,
    "tasklet": nodes.Tasklet,
    "einsum": nodes.Einsum,
    "elementwise": nodes.Elementwise,
    "copy": nodes.Copy,
    "transpose": nodes.Transpose,
    "reduce": nodes.Reduce,
    "contraction": nodes.Contraction,
    "cholesky": nodes.Cholesky,
    "solve": nodes.Solve,
    "fourier": nodes.Fourier,
    "lapack": nodes.Lapack,
    "foreign": nodes.Foreign,
    "push": nodes.Push,
    "pop": nodes.Pop,
    "message": nodes.Message,
    "callback": nodes.Callback,
    "print": nodes.Print,
}
_TAGS = {kind: tag for tag, kind in _NODES.items()}
_OTHER_KEYS = {"format", "version", "type", "memlets", "positions"}  # Those that are no field of a class.
_EXPRESSIONS = ExpressionReader()


def write(program: Program, positions: Positions | None = None) -> bytes:
    document = {"format": FORMAT, "version": VERSION, **_encode_program(program)}
    if positions:
        document["positions"] = [[key, *positions[key]] for key in sorted(positions)]
    if history := program.history:
        document["history"] = {
            "origin": _encode_program(history.origin),
            "steps": history.steps,
            "undone": history.undone,
        }
    try:
        return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        raise InvalidProgram(f"the program cannot be stored: {error}") from None


def read(document: Json) -> Program:
    if (version := document["version"].get(int)) > VERSION:
        raise InvalidProgram(
            f"the file has format version {version}, but this sdfgtool reads up to {VERSION}; upgrade it"
        )
    program = _decode_program(document)
    if history := document["history"]:
        steps, undone = (tuple(step.get(dict) for step in history[key]) for key in ("steps", "undone"))
        return replace(program, history=History(_decode_program(history["origin"]), steps, undone))
    return program


def read_positions(document: Json) -> Positions:
    entries = [list(entry) for entry in document["positions"]]
    if any(len(entry) != 3 for entry in entries):
        raise document["positions"].fault("expected a key and two integers in each entry")
    return {key.get(str): (across.get(int), down.get(int)) for key, across, down in entries}


def _encode_program(program: Program) -> dict[str, Any]:
    encoded = _encode_fields(replace(program, containers={}, history=None))
    return encoded | {"containers": list(map(_encode_fields, program.containers.values()))}


def _decode_program(document: Json) -> Program:
    containers = [_decode_fields(Container, entry) for entry in document["containers"].required()]
    program: Program = _decode_fields(Program, document, containers={c.name: c for c in containers}, history=None)
    return program


def _encode_fields(value: Any) -> dict[str, Any]:
    present = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: _encode(content) for field, content in present if content != field.default}


def _encode(value: Any) -> Any:
    match value:
        case Expr():
            return spell(value)
        case DType():
            return value.name
        case tuple():
            return [_encode(item) for item in value]
        case frozenset():
            return sorted(value)
        case Threads() | Parameter():
            return _encode_fields(value)
        case Node():
            encoded = {"type": _TAGS[type(value)], **_encode_fields(value)}
            operands = enumerate(ref for expr in expressions(value) for ref in refs(expr))
            memlets = [[at, ref.memlet, ref.access] for at, ref in operands if ref.memlet is not None]
            return encoded | {"memlets": memlets} if memlets else encoded
    return value


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _decode_fields(kind: type, entry: Json, /, **given: Any) -> Any:
    known = {field.name for field in fields(kind)} | _OTHER_KEYS
    if unknown := entry.get(dict).keys() - known:
        raise entry.fault(f"unknown key {min(unknown)}{suggestion(min(unknown), known)}")
    for field in fields(kind):
        if field.name not in given and (entry[field.name] or field.default is MISSING):
            given[field.name] = _decode(_field_types(kind)[field.name], entry[field.name].required())
    return kind(**given)


def _decode(expected: Any, entry: Json) -> Any:
    origin, options = get_origin(expected), get_args(expected)
    if origin in (tuple, frozenset):
        return origin(_decode(options[0], item) for item in entry)
    if origin in (Union, UnionType) and type(None) in options:
        return _decode(options[0], entry) if entry else None
    if origin is Literal or expected is DType:
        allowed = options or tuple(DType.__members__)
        if entry.value not in allowed:
            raise entry.fault(f"expected one of {', '.join(allowed)}")
        return DType[entry.value] if expected is DType else entry.value
    if expected is Source:
        if len(place := list(entry)) != 2:
            raise entry.fault("expected a file and a line")
        return Source(place[0].get(str), place[1].get(int))
    if expected in (Threads, Parameter):
        return _decode_fields(expected, entry)
    if expected in (str, int, bool):
        return entry.get(expected)
    value = _decode_expression(entry) if expected in (Expr, Ref) else _decode_node(entry)
    if not isinstance(value, expected):
        raise entry.fault(f"a {type(value).__name__} cannot stand here")
    return value


def _decode_expression(entry: Json) -> Expr:
    text = entry.get(str)
    try:
        return _EXPRESSIONS.text(text)
    except InvalidProgram as error:
        raise entry.fault(str(error)) from None


def _decode_node(entry: Json) -> Node:
    if (tag := entry["type"].get(str)) not in _NODES:
        raise entry.fault(f"unknown type {tag!r}")
    node: Node = _decode_fields(_NODES[tag], entry)
    memlets = [[number.get(int) if number else None for number in memlet] for memlet in entry["memlets"]]
    if any(len(memlet) != 3 for memlet in memlets):
        raise entry["memlets"].fault("expected a position and two ids in each entry")
    ids = {at: (memlet, access) for at, memlet, access in memlets}
    seen = -1

    def identify(expr: Expr) -> Expr:
        nonlocal seen
        if isinstance(expr, Ref) and (seen := seen + 1) in ids:
            expr = replace(expr, memlet=ids[seen][0], access=ids[seen][1])
        return map_parts(expr, identify)

    node = map_own_expressions(node, identify) if ids else node
    return declared(migrated(node)) if isinstance(node, nodes.Foreign) else node
