"""What a `Callback` passes and gets back, and what the format of a `Print` asks for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Expr, Ref
from sdfgtool.ir.layout import whole
from sdfgtool.ir.nodes import Callback, Passing, Program, Sequence, Statement
from sdfgtool.ir.tree import effects_in, rewrite

ADDRESS = DType.uint64  # Of a function, an object or a string. The object at 0 is None.
_CONVERSION = re.compile(r"%([-+ #0]*\d{0,4}(?:\.\d{0,4})?)(hh|h|ll|l|z|t|j|)(.?)", re.DOTALL)
_BITS = {"hh": 8, "h": 16, "": 32}


class Passed(NamedTuple):
    kind: Passing
    value: Expr | str


def callback(function: Expr, parameters: Iterable[Passed], results: Iterable[Passed], **place: Any) -> Callback:
    parameters, results = list(parameters), list(results)
    outputs = [each.value for each in (*(each for each in parameters if each.kind == "array"), *results)]
    values = [each.value for each in parameters if each.kind != "array"]
    return Callback(
        tuple(ref for ref in outputs if isinstance(ref, Ref)),
        (function, *(value for value in values if isinstance(value, Expr))),
        tuple(each.kind for each in parameters),
        tuple(each.kind for each in results),
        tuple(text for text in values if isinstance(text, str)),
        **place,
    )


def passed(node: Callback) -> tuple[list[Passed], list[Passed]]:
    """The parameters and the results."""
    outputs, inputs = iter(node.outputs), iter(node.inputs[1:])
    sources: dict[str, Iterator[Expr | str]] = {"text": iter(node.texts), "array": outputs}
    parameters = [Passed(kind, next(sources.get(kind, inputs), "")) for kind in node.parameters]
    return parameters, list(map(Passed, node.results, outputs))


def reach(node: Callback) -> tuple[Ref, ...]:
    return node.outputs[node.parameters.count("array") + len(node.results) :]


def reaching(node: Callback, arrays: Iterable[Ref]) -> Callback:
    return replace(node, outputs=(*node.outputs[: len(node.outputs) - len(reach(node))], *arrays))


def with_reach(program: Program) -> Program:
    """A function may hold on to any array of the caller, as a halo exchange does, so no use of one may pass it."""
    arrays = (program.containers[name] for name in program.arguments)
    held = (each for each in arrays if each.shape and not each.opaque)
    refs = (Ref(each.name, whole(size or ONE for size in each.shape)) for each in held)
    return replace(program, body=_all_reaching(program.body, refs))


def without_reach(body: Sequence) -> Sequence:
    """To ask what the program itself uses."""
    return _all_reaching(body, ())


def _all_reaching(body: Sequence, arrays: Iterable[Ref]) -> Sequence:
    if "outside" not in effects_in(body):
        return body
    listed = tuple(arrays)

    def visit(node: Statement) -> list[Statement]:
        return [reaching(node, listed) if isinstance(node, Callback) else node]

    return rewrite(body, visit, within=effects_in)


class Conversion(NamedTuple):
    """`%-8.3f` has the `options` `-8.3` and the `letter` `f`. It lies at `span` in its format."""

    options: str
    letter: str
    dtype: DType
    span: tuple[int, int]


def conversions(format: str) -> list[Conversion]:
    """Those that take an operand."""
    found = []
    for each in _CONVERSION.finditer(format):
        options, length, letter = each.groups()
        if each[0] == "%%":
            continue
        if letter in tuple("diuxXo") or (letter == "c" and not length):
            dtype = DType[f"{'u' * (letter not in 'dic')}int{_BITS.get(length, 64)}"]
        elif letter in tuple("eEfFgG") and length in ("", "l"):
            dtype = DType.float64
        elif letter == "s" and not length:
            dtype = ADDRESS
        else:
            raise InvalidProgram(f"printf cannot take {each[0]!r}; it has %d, %i, %u, %x, %o, %c, %e, %f, %g and %s")
        found.append(Conversion(options, letter, dtype, each.span()))
    return found
