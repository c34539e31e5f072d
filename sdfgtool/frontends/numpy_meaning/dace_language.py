"""Functions with streams, C++ or other constructs that Python cannot run. DaCe's front end reads them uncorrected."""

from __future__ import annotations

import ast
import contextlib
import inspect
import io
import re
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import dace
import numpy as np
import sympy
from dace.frontend.python.newast import ProgramVisitor

from sdfgtool.analysis.bounds import interval
from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.frontends.jit.captures import is_array, wrapped_attribute
from sdfgtool.frontends.jit.variant import Contract
from sdfgtool.frontends.live_graphs import serialized
from sdfgtool.frontends.numpy_meaning.aliases import Place
from sdfgtool.frontends.numpy_meaning.graph import Graph, Value, legal_name
from sdfgtool.frontends.numpy_meaning.outside import Captured, Outside, is_foreign
from sdfgtool.frontends.numpy_meaning.source import definition_of
from sdfgtool.ir.expr import Op, op, subexpressions
from sdfgtool.ir.intervals import array_lengths
from sdfgtool.ir.nodes import Loop, Program, Reduce
from sdfgtool.ir.tree import expressions, walk
from sdfgtool.ir.typecheck import type_of

_PLAIN_PACKAGES = ("builtins", "math", "cmath", "numpy", "dace", "sympy")
_EXTREMES = ("max", "min", "maximum", "minimum", "amax", "amin", "argmax", "argmin", "clip")
_SIGNS: dict[type, str] = {ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}


class Spelled(NamedTuple):
    """An operator in the source."""

    sign: str
    place: Place


def with_other_meaning(program: Program, operators: list[Spelled]) -> Spelled | None:
    """One of the source's operators, if the program has what DaCe makes of it where that differs from Python's."""
    known, signs = dict.fromkeys(array_lengths(program), (0, 2**40)), set[str]()
    for node in walk(program.body) if operators else ():
        if isinstance(node, Loop) and (ends := interval(op("min", node.start, node.stop), known)):
            known[node.var] = ends[0], 2**40
        if isinstance(node, Reduce) and node.op in _EXTREMES and program.containers[node.target.name].dtype.is_float:
            signs |= set(_EXTREMES)
        for each in (part for expr in expressions(node) for part in subexpressions(expr) if isinstance(part, Op)):
            if each.op in ("min", "max", "fmin", "fmax") and type_of(each, program.containers).is_float:
                signs |= set(_EXTREMES)
            elif each.op in ("tdiv", "trem", "fmod", "floor"):
                is_natural = all((interval(operand, known) or (-1,))[0] >= 0 for operand in each.args)
                signs |= {"/"} if each.op == "tdiv" else set()
                signs |= set() if is_natural else {"//" if each.op == "tdiv" else "%", "//" * (each.op == "floor")}
    return next((each for each in operators if each.sign in signs), None)


def parse_as_dace(
    function: FunctionType, signature: inspect.Signature, arguments: tuple[Any, ...]
) -> tuple[str, Contract, list[Spelled]]:
    outside, report, code = Outside(), io.StringIO(), function.__code__
    outside.declare_in(graph := Graph("inputs", outside.sizes))
    try:
        outside.arguments(signature, arguments)
        _follow(outside, Captured(function, "f"), seen := dict[int, Any]())
        program, given = dace.program(function), dict(zip(signature.parameters, arguments, strict=True))
        described = {name: _described(graph, outside, f"a[{at}]", given[name]) for at, name in enumerate(given)}
        with contextlib.redirect_stdout(report):  # DaCe prints the place of an error.
            sdfg = program.to_sdfg(simplify=False, **{name: described[name] for name in program.argnames})
    except Exception as error:
        places = re.findall(r'in File "(.*)", line (\d+)', f"{error}{report.getvalue()}")
        file, line = places[0] if places else (code.co_filename, code.co_firstlineno)
        raise InvalidProgram(f"{file}:{line}: {str(error).partition(chr(10))[0] or type(error).__name__}") from error
    finally:
        ProgramVisitor.progress_bar = None
    numbers = outside.describe.numbers
    names = {name: numbers[f"a[{at}]"] for at, name in enumerate(given) if f"a[{at}]" in numbers}
    names |= {each.name: number for number, each in enumerate(outside.inputs) if each.name in _symbols(given)}
    for name, (_, _, find, _) in program.resolver.closure_arrays.items():
        names[name] = next(number for number, each in enumerate(outside.describe.originals) if each is find())
    sdfg.name, used = legal_name(function.__name__), sdfg.arglist()
    names = {name: number for name, number in names.items() if name in used}
    sdfg.arg_names = list(names)
    count = sum(name.startswith("__return") for name in used)
    formula = "None" if not count else "r[0]" if "__return" in used else "tuple(r)"
    contract = Contract(outside.reads, outside.sizes.guards, formula, passed=list(names.values()))
    functions = (each for each in seen.values() if isinstance(each, FunctionType) and not is_foreign(each))
    return serialized(sdfg, dace), contract, [each for own in functions for each in _operators(own)]


def _operators(function: FunctionType) -> Iterator[Spelled]:
    for node in ast.walk(definition_of(function).node):
        called = getattr(getattr(node, "func", None), "attr", None) or getattr(getattr(node, "func", None), "id", "")
        if sign := called if called in _EXTREMES else _SIGNS.get(type(getattr(node, "op", None))):
            yield Spelled(sign, (function.__code__.co_filename, getattr(node, "lineno", 0)))


def _symbols(given: dict[str, Any]) -> dict[str, Any]:
    last = list(given.values())[-1:]
    return last[0] if last and isinstance(last[0], dict) else {}


def _described(graph: Graph, outside: Outside, path: str, value: Any) -> Any:
    """An array gets symbols for its sizes. DaCe cannot ask which must be equal, so those are that are equal now."""
    if is_array(value):
        value = outside.describe.inputs[outside.describe.numbers[path]]
    if not isinstance(value, np.ndarray) or not value.ndim:
        return value[()] if isinstance(value, np.ndarray) else value
    sizes, own = outside.sizes, outside.inputs[outside.describe.numbers[path]]
    for extent in own.shape:
        sizes.are_equal(extent, next(each for each in sizes.extents if sizes.value(each) == sizes.value(extent)))

    def wide(expr: Any) -> Any:
        expr = sympy.sympify(sizes.normal(expr))
        return expr.xreplace({each: dace.symbol(each.name, dace.int64) for each in expr.free_symbols})

    dtype = graph.sdfg.arrays[own.name].dtype
    return dace.data.Array(dtype, list(map(wide, own.shape)), strides=list(map(wide, own.strides)))


def _follow(outside: Outside, value: Value, seen: dict[int, Any]) -> None:
    """Records all that DaCe may read through the value."""
    if isinstance(value, tuple | list):
        for each in value:
            _follow(outside, each, seen)
    if not isinstance(value, Captured) or id(found := value.object) in seen:
        return
    seen[id(found)] = found
    package = (getattr(found, "__module__", None) or type(found).__module__).partition(".")[0]
    if attribute := wrapped_attribute(found):
        if isinstance(found, dace.frontend.python.parser.DaceProgram):  # It would keep old globals, and old graphs.
            found.global_vars = dace.program(found.f).global_vars
            found._cache.clear()
        _follow(outside, outside.attribute(value, attribute), seen)
    elif isinstance(found, dict):
        _follow(outside, [outside.item(value, key) for key in found], seen)
    elif isinstance(found, FunctionType) and package not in _PLAIN_PACKAGES:
        outside.annotations(value)
        _follow(
            outside, [outside.attribute(value, each) for each in ("__code__", "__defaults__", "__kwdefaults__")], seen
        )
        _follow_names(outside, value, definition_of(found).node, seen)
    elif (found.__name__.partition(".")[0] if isinstance(found, ModuleType) else package) not in _PLAIN_PACKAGES:
        raise Unsupported(f"a {type(found).__name__} as a value, beside DaCe's own constructs")


def _follow_names(outside: Outside, function: Captured, node: ast.AST, seen: dict[int, Any]) -> None:
    root, attributes = node, list[str]()
    while isinstance(root, ast.Attribute):
        attributes, root = [root.attr, *attributes], root.value
    code = function.object.__code__
    if not isinstance(root, ast.Name):
        decorators = getattr(root, "decorator_list", []) if getattr(root, "name", "") == code.co_name else []
        for child in (each for each in ast.iter_child_nodes(root) if each not in decorators):
            _follow_names(outside, function, child, seen)
    elif root.id not in (*code.co_varnames, *code.co_cellvars):
        with contextlib.suppress(NameError):  # Such as a local of a tasklet.
            value = outside.free_variable(function, root.id)
            for name in attributes:
                value = outside.attribute(value, name) if isinstance(value, Captured) else value
            _follow(outside, value, seen)
