"""Library nodes that other packages define. docs/library-nodes.md describes the interface."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from sdfgtool.analysis.findings import Findings
from sdfgtool.analysis.validation import validate
from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.surroundings import note_code
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.formats.document import Json
from sdfgtool.formats.text import reader
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, Expr, Ref, substitute
from sdfgtool.ir.inlining import inlined
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.loops import Field
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import effects_in, written

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "sdfgtool.library_nodes"


class Operand(NamedTuple):
    """`rank` does not count the dimensions of which the memlet has one element."""

    dtype: str
    rank: int


@dataclass(frozen=True)
class NodeDescription:
    """What a registered function is told. `attributes` is the node's JSON, and the operands go by their connectors."""

    classpath: str
    attributes: Mapping[str, Any]
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]


@cache
def registered() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # Slow, and needed only for a node that is not ours.

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def read_registered(node: LibraryNode, classpath: str) -> list[Piece]:
    entry = registered()[classpath]
    try:
        program = _definition(node, entry)
        arrays, scalars = _arguments(node, program)
        body = inlined(program, arrays, scalars, node.scope.draft, node.at.source)
    except InvalidProgram as error:
        raise InvalidProgram(f"{entry.value}, which defines {classpath}: {error}") from None
    if program.global_code:
        note_code(Json({"code_global": {"string_data": program.global_code, "language": "CPP"}}), node.scope.shared)
    node.scope.shared.ordered += "outside" in effects_in(body)
    return [*node.loops.prologue, replace(body, **node.place)]


def _definition(node: LibraryNode, entry: EntryPoint) -> Program:
    inputs, outputs = (
        {name: Operand(node.type_of(each.ref).name, len(each.ref.slices)) for name, each in side.items()}
        for side in (node.inputs, node.outputs)
    )
    try:
        text = entry.load()(NodeDescription(entry.name, node.attributes.get(dict, {}), inputs, outputs))
    except Exception as error:  # It is another package's code.
        raise InvalidProgram(f"{type(error).__name__}: {error}") from None
    if not isinstance(text, str):
        raise InvalidProgram(f"expected a program in the text form, found {type(text).__name__}")
    findings = Findings()
    program = reader.read(textwrap.dedent(text), "", findings)
    if faults := validate(program, findings, warnings=False).errors:
        raise InvalidProgram(": ".join(str(part) for part in (faults[0].source, faults[0].message) if part))
    return program


def _arguments(node: LibraryNode, program: Program) -> tuple[dict[str, Field], dict[str, Expr]]:
    """A size is that of the first operand that has it as an extent. Other scalars are the graph's symbols."""
    parameters, changed = [program.containers[name] for name in program.arguments], written(program.body)
    arrays = {each.name: _array(node, each, each.name in changed) for each in parameters if each.shape}
    if missing := node.outputs.keys() - arrays.keys():
        raise InvalidProgram(f"the output {min(missing)} needs an argument that is an array, if only of one element")
    pairs = [
        (name, declared, found)
        for name, field in arrays.items()
        for declared, found in zip(program.containers[name].shape, field.shape, strict=True)
        if declared
    ]
    scalars = {own.name: node.loops.size(found) for _, own, found in reversed(pairs) if isinstance(own, Ref)}
    for name in (each.name for each in parameters if not each.shape and each.name not in scalars):
        if (operand := node.inputs.get(name)) and not operand.is_single:
            raise InvalidProgram(f"{name} is a scalar, but its memlet {operand.edge.id} has several elements")
        scalars[name] = operand.ref if operand else node.scope.code.name(name)
    for name, declared, found in pairs:
        if (poly(needed := substitute(declared, scalars)) - found).constant:
            raise InvalidProgram(f"{name} has {spell(found)} elements where {spell(needed)} are needed")
    return arrays, scalars


def _array(node: LibraryNode, parameter: Container, is_changed: bool) -> Field:
    """An output starts with the content of the input of its name."""
    name, rank = parameter.name, len(parameter.shape)
    if name in node.outputs:
        field = node.field(node.outputs[name])
        if name in node.inputs and node.inputs[name].ref != field.ref:
            node.fill(field.ref, node.inputs[name].ref)
    elif name not in node.inputs or is_changed:
        raise InvalidProgram(f"the node has no {'output' if is_changed else 'connector'} {name}")
    else:
        field = node.apart(node.inputs[name])
    if (dtype := node.type_of(field.ref)) is not parameter.dtype:
        raise InvalidProgram(f"{name} is declared as {parameter.dtype}, but is {dtype}")
    if len(field.shape) == rank:
        return field
    if len(field.ref.slices) not in (0, rank):
        raise InvalidProgram(f"{name} is declared with {rank} dimensions, but has {len(field.ref.slices)}")
    return Field(field.ref, region_shape(field.ref) or (ONE,) * rank)
