"""The properties of nodes, containers and programs, as text in both directions. Their fields' types decide how."""

from __future__ import annotations

import ast
from dataclasses import fields, replace
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.formats.expressions import parse_expression
from sdfgtool.formats.text.fragments import FragmentReader
from sdfgtool.formats.text.writer import statement
from sdfgtool.ir import nodes
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref, integer
from sdfgtool.ir.nodes import Container, Effect, Loop, Operation, Program, Threads
from sdfgtool.ir.spelling import spell

T = TypeVar("T")
STATEMENT = "statement"
# What is structure, what steps keep for themselves, and what the statement and the memlets already say.
_HIDDEN = {
    *("id", "source", "body", "bodies", "conditions", "children", "operations", "absorbed", "proven", "threads"),
    *("target", "value", "factors", "matrix", "right", "rank", "inputs", "outputs", "connectors", "effects"),
    "routine",
    *("containers", "last_id", "last_private_id", "transitions", "history"),
}
_KINDS: tuple[type, ...] = (
    *(nodes.Tasklet, nodes.Einsum, nodes.Elementwise, nodes.Copy, nodes.Transpose, nodes.Reduce, nodes.Contraction),
    *(nodes.Cholesky, nodes.Solve, nodes.Fourier, *get_args(nodes.Statement), Container, Program, Threads),
)


@cache
def _types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    shown = [field.name for field in fields(kind) if field.name not in _HIDDEN]
    return {name: hints[name] for name in sorted(shown, key=lambda name: name == "label")}


def choices() -> dict[str, dict[str, list[str]]]:
    """For each kind of thing, the properties that take one of a few values."""
    found = {
        kind.__name__: {name: options for name, hint in _types(kind).items() if (options := _options(hint))}
        for kind in _KINDS
    }
    return found | {"Loop": found["Loop"] | found["Threads"]}


def _options(hint: Any) -> list[str]:
    if hint is bool:
        return ["false", "true"]
    return list(DType.__members__) if hint is DType else list(get_args(hint)) if get_origin(hint) is Literal else []


def properties_of(thing: Any) -> dict[str, str]:
    found = {STATEMENT: statement(thing)} if isinstance(thing, Operation | Effect) else {}
    found |= {name: _text(getattr(thing, name)) for name in _types(thing.__class__)}
    return found | properties_of(thing.threads) if isinstance(thing, Loop) and thing.threads else found


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join("..." if each is None else _text(each) for each in value)
    if isinstance(value, Expr):
        return spell(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def with_property(thing: T, name: str, text: str, reader: FragmentReader) -> T:
    subject: Any = thing
    if isinstance(subject, Loop) and subject.threads and name in _types(Threads):
        changes = {"threads": with_property(subject.threads, name, text, reader)}
    elif name in (types := _types(subject.__class__)):
        changes = {name: _parse(types[name], text, reader)}
    else:
        raise InvalidProgram(f"a {type(thing).__name__.lower()} has no property {name}{suggestion(name, types)}")
    changed: T = replace(subject, **changes)
    return changed


def _parse(hint: Any, text: str, reader: FragmentReader) -> Any:
    if hint is str:
        return text
    text = text.strip()
    if options := _options(hint):
        if text not in options:
            raise InvalidProgram(f"expected one of {', '.join(options)}, not {text!r}")
        return text == "true" if hint is bool else DType[text] if hint is DType else text
    if get_origin(hint) is tuple:
        listed = parse_expression(f"[{text}]")
        if not isinstance(listed, ast.List):
            raise InvalidProgram(f"{text!r} is not a list with commas between its items")
        return tuple(_parse(get_args(hint)[0], ast.unparse(item), reader) for item in listed.elts)
    if type(None) in get_args(hint):
        return None if text in ("", "...") else _parse(get_args(hint)[0], text, reader)
    value = reader.text(text)
    if hint is int and integer(value) is None:
        raise InvalidProgram(f"expected an integer, not {text!r}")
    if hint is Ref and not isinstance(value, Ref):
        raise InvalidProgram(f"{text!r} is not a container or a part of one")
    return integer(value) if hint is int else value
