"""The calls that a Python tasklet makes of callbacks and of `printf`, and the arguments that are only handed on."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import alias
from sdfgtool.formats.dace.descriptors import describe, dtype_of, opaque_kind
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece, assignment, beside
from sdfgtool.formats.document import Json
from sdfgtool.formats.expressions import excerpt
from sdfgtool.ir.callbacks import ADDRESS, Passed, callback, conversions
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const
from sdfgtool.ir.layout import region_shape, subscript
from sdfgtool.ir.nodes import Elementwise, Node, Print
from sdfgtool.ir.typecheck import converted

_ARRAYS = ("Array", "ArrayView", "View", "ArrayReference", "Reference")


class Tasklet(Protocol):
    scope: Scope
    at: Node

    def read(self, node: ast.expr) -> Expr: ...
    def connector(self, name: str) -> Operand | None: ...


Store = Callable[[ast.expr, Expr], list[Piece]]


def is_callback(name: str, scope: Scope) -> bool:
    return opaque_kind(scope.declared.get(name)) == "function"


def mark_opaque_arguments(scope: Scope) -> None:
    types = scope.declared | {name: entry["attributes"].raw("dtype") for name, entry in scope.arrays.items()}
    for name in scope.shared.arguments:
        if (kind := opaque_kind(types.get(name))) == "request":
            raise Unsupported(f"the request {name} as an argument")
        scope.containers[name] = replace(scope.containers[name], opaque=kind) if kind else scope.containers[name]


def refuse_opaque_in_cpp(text: str, ports: list[Port], scope: Scope) -> None:
    for name in (*(port.operand.edge.data for port in ports), *re.findall(r"\w+", text)):
        entry = scope.arrays.get(name)
        if kind := opaque_kind(entry["attributes"].raw("dtype") if entry else scope.declared.get(name)):
            raise Unsupported(f"C++ code that uses the {kind} {name}")


def read_printf(args: list[ast.expr], tasklet: Tasklet) -> Print:
    """Strings that are spelled out become part of the format."""
    match args:
        case [ast.Constant(str(format)), *values] if len(wanted := conversions(format)) == len(values):
            pass
        case _:
            raise InvalidProgram(
                "printf needs a format that is spelled out, and an operand for each of its conversions"
            )
    inputs = []
    for conversion, value in reversed([*zip(wanted, values, strict=True)]):
        if conversion.letter == "s" and isinstance(value, ast.Constant) and isinstance(value.value, str):
            text = (f"%{conversion.options}s" % value.value).replace("%", "%%")
            format = format[: conversion.span[0]] + text + format[conversion.span[1] :]
        else:
            inputs.append(tasklet.read(value))
    tasklet.scope.shared.ordered += 1
    at = beside(tasklet.at, tasklet.scope)
    return Print((), tuple(reversed(inputs)), format, id=at.id, source=at.source)


def read_callback(name: str, args: list[ast.expr], tasklet: Tasklet, store: Store) -> tuple[Expr | None, list[Piece]]:
    """Its value, if it returns one number or object, and the statements. Other results are its last arguments."""
    call, declared = _Call(tasklet), tasklet.scope.attributes["symbols"][name]
    parameters, results = (
        [each for each in declared[key] if _is_something(each)] for key in ("arguments", "returntypes")
    )
    is_function = len(results) == 1 and not _is_array(results[0])
    if len(args) != (count := len(parameters) + len(results) * (not is_function)):
        raise InvalidProgram(f"the callback {name} takes {count} arguments, not {len(args)}")
    if not (function := tasklet.scope.value(name)):
        raise InvalidProgram(f"nothing gives the callback {name} to this nested SDFG")
    given = list(map(call.parameter, parameters, args))
    targets: list[ast.expr | None] = [None] if is_function else [*args[len(parameters) :]]
    returned = [call.result(kind, target, store) for kind, target in zip(results, targets, strict=True)]
    tasklet.scope.shared.ordered += 1
    at = beside(tasklet.at, tasklet.scope)
    node = callback(function, given, returned, id=at.id, label=name, source=at.source)
    return node.outputs[-1] if is_function else None, [*call.before, node, *call.after]


def _is_array(declared: Json) -> bool:
    return isinstance(declared.value, dict) and declared.raw("type") in _ARRAYS


def _type_of(declared: Json) -> Any:
    """A callback's signature has descriptors or bare types."""
    is_descriptor = isinstance(declared.value, dict) and "attributes" in declared.value
    return declared["attributes"].raw("dtype") if is_descriptor else declared.value


def _is_something(declared: Json) -> bool:
    return declared.value not in (None, "void")


class _Call:
    def __init__(self, tasklet: Tasklet) -> None:
        self.tasklet, self.scope = tasklet, tasklet.scope
        self.before: list[Piece] = []
        self.after: list[Piece] = []

    def parameter(self, declared: Json, node: ast.expr) -> Passed:
        if _is_array(declared):
            return Passed("array", self.array(declared, node))
        if isinstance(node, ast.Constant) and node.value is None:
            return Passed("object", const(0, ADDRESS))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return Passed("text", node.value)
        if (kind := opaque_kind(_type_of(declared))) in ("object", "string"):
            return Passed("object" if kind == "object" else "string", self.tasklet.read(node))
        dtype = dtype_of(_type_of(declared), f"the argument {excerpt(node)}")
        return Passed("number", converted(self.tasklet.read(node), dtype, self.scope.containers))

    def result(self, declared: Json, target: ast.expr | None, store: Store) -> Passed:
        if (kind := opaque_kind(_type_of(declared))) not in ("", "object"):
            raise Unsupported(f"a callback that returns a {kind}")
        if target and _is_array(declared) and not kind:
            return Passed("array", self.array(declared, target))
        result = Ref(self.scope.declare("result", dtype_of(_type_of(declared), "a callback's result")))
        self.after += store(target, result) if target else []
        return Passed("object" if kind else "number", result)

    def array(self, declared: Json, node: ast.expr) -> Ref:
        scope, at = self.scope, self.tasklet.at
        if not isinstance(node, ast.Name) or opaque_kind(_type_of(declared)):
            raise Unsupported(f"{excerpt(node)} as an array for a callback")
        operand = self.tasklet.connector(node.id)
        binding = operand.binding if operand else scope.binding(node.id)
        region = operand.unsqueezed() if operand else binding.select(binding.everything(), False)
        container, rank = binding.container, len(declared["attributes"].field("shape", list, [1]))
        if container.storage == "stream" or dtype_of(_type_of(declared), node.id) is not container.dtype:
            raise InvalidProgram(f"the callback takes another kind of array than {binding.descriptor.name}")
        if not region.slices:  # A transient of one element is a scalar.
            copy = scope.temporary(node.id, container.dtype, (ONE,) * rank)
            self.before.append(assignment(subscript(copy, (ZERO,) * rank), region, beside(at, scope)))
            self.after.append(assignment(region, subscript(copy, (ZERO,) * rank), beside(at, scope)))
            return copy
        if len(region.slices) != rank:
            seen = alias(describe(node.id, declared, scope.subsets.index), container, region)
            region = seen.select(seen.everything(), False)
        if container.values:
            region, constant = scope.temporary(node.id, container.dtype, region_shape(region)), region
            self.before.append(Elementwise(region, constant, id=scope.draft.private_id(), source=at.source))
        return region
