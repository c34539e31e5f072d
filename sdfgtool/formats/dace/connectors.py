"""The ports of a tasklet whose connectors hold structs, vectors or another type, or are tested for None."""

from __future__ import annotations

import re
from contextlib import suppress
from copy import copy
from functools import partial
from typing import NamedTuple

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import Descriptor, Subset, alias, owned
from sdfgtool.formats.dace.compounds import Compound
from sdfgtool.formats.dace.cpp import code_of
from sdfgtool.formats.dace.expressions import type_named
from sdfgtool.formats.dace.forms import structs_in
from sdfgtool.formats.dace.graph import Edge, Vertex
from sdfgtool.formats.dace.operands import Port, operand_of
from sdfgtool.formats.dace.records import Path, Record, split_cpp, split_python
from sdfgtool.formats.dace.reinterpreting import seen_as
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import floor_div, poly, product
from sdfgtool.ir.expr import ONE, Slice
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.parameters import GIVEN
from sdfgtool.ir.spelling import spell


class Whole(NamedTuple):
    """One end of a memlet path that moves a structure, or a subset of an array of them."""

    connector: str
    compound: Compound
    subset: Subset | None
    edge: Edge
    access: int | None


def add_members(tasklet: Vertex, wholes: list[Whole], inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
    """Adds a port for each member that the code uses, and has the code name these."""
    text, language = code_of(tasklet.attributes["code"])
    added: set[str] = set()

    def connect(connector: str, path: Path) -> str:
        if (name := "__".join((connector, *path))) not in added:
            added.add(name)
            for whole in (each for each in wholes if each.connector == connector):
                ports = inputs if whole.edge.target is tasklet else outputs
                ports.append(_member_port(name, whole, path, ports is outputs, language != "Python"))
        return name

    records = {
        each.connector: Record(
            each.compound.form,
            each.edge.memlet.field("wcr", str, "") if each.edge.source is tasklet else "",
            partial(connect, each.connector),
        )
        for each in wholes
    }
    types = {each.name: each for name in scope.structures.names for each in structs_in(scope.structures.form(name))}
    _set_code(tasklet, split_python(text, records, types) if language == "Python" else split_cpp(text, records))


def _member_port(name: str, whole: Whole, path: Path, is_output: bool, is_cpp: bool) -> Port:
    place = whole.compound.along(path)
    if isinstance(place, Compound) or (is_cpp and whole.compound.is_array):
        raise Unsupported(f"the member {'.'.join(path)} of several structs at the connector {whole.connector}")
    edge = copy(whole.edge)
    if is_output:  # The code resolves conflicts itself, and leaves alone what it does not assign.
        edge.memlet = Json(edge.memlet.get(dict) | {"wcr": None, "dynamic": True})
    operand = operand_of(place, whole.subset if whole.compound.is_array else None, edge, whole.access)
    dtype = place.container.dtype.name
    declared = dtype if place.descriptor.is_scalar else {"type": "pointer", "dtype": dtype}
    return Port(name, declared if is_cpp else None, operand)


def name_tested_arrays(tasklet: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
    """A connector is None if its array is. Our own pointers are never null, so C++ gets one that can be."""
    text, language = code_of(tasklet.attributes["code"])
    if language == "Python":
        for port in (*inputs, *outputs) if "None" in text else ():
            tested = rf"(?<![\w.]){re.escape(port.connector)}(?=\s*(is(\s+not)?|[=!]=)\s*None\b)"
            _set_code(tasklet, text := port.operand.edge.data.join(re.split(tested, text)[::3]))
        return
    for name, binding in scope.bindings.items():
        if binding.container.name + GIVEN in scope.containers and re.search(rf"(?<![\w.]){re.escape(name)}\b", text):
            raise Unsupported(f"C++ that names the optional array {name} without a connector")
    for ports in (inputs, outputs):
        for at, (name, declared, operand) in enumerate(list(ports)):
            flag = scope.containers.get(operand.ref.name + GIVEN)
            if flag and (type(declared) is dict or (declared is None and not operand.is_single)):
                ports[at] = Port(f"{name}__data", declared, operand)
                given = owned(Descriptor(flag.name, flag.dtype, is_scalar=True), flag)
                inputs.append(Port(f"{name}__given", None, operand_of(given, None, operand.edge, None)))
                _set_code(tasklet, text := f"const auto {name} = {name}__given ? {name}__data : nullptr;\n{text}")


def with_declared_type(port: Port, is_output: bool, scope: Scope) -> Port:
    """DaCe takes the bytes at a memlet's start for the connector's type."""
    declared, operand = port.declared, port.operand
    is_pointer = type(declared) is dict and declared.get("type") == "pointer"
    container, spelled = operand.binding.container, declared.get("dtype") if is_pointer else declared
    if type(spelled) is not str or not (dtype := type_named(spelled)) or dtype is container.dtype:
        return port
    with suppress(Unsupported):
        if not is_pointer and port.value_type(is_output):
            return port
    count = floor_div(product(region_shape(operand.ref)) * container.dtype.size, poly(dtype.size)).expr()
    descriptor = Descriptor(operand.edge.data, dtype, (count if is_pointer and operand.ref.slices else ONE,))
    binding = seen_as(descriptor, container, operand.ref, scope.shared, f"the connector {port.connector}")
    return port._replace(operand=operand_of(binding, None, operand.edge, operand.access))


def check_shadows(tasklet: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
    """Inputs are read ahead of the code only where they have an output's name."""
    if (shadows := scope.shared.shadows) and re.search(r"[;\n]\s*\S", code_of(tasklet.attributes["code"])[0]):
        for read, changed in ((a.operand.ref.name, b.operand.ref.name) for a in inputs for b in outputs):
            if read != changed and (owner := shadows.get(read, read)) == shadows.get(changed, changed):
                raise Unsupported(
                    f"a tasklet of several statements that reads {owner} as one type and writes it as another"
                )


def with_vector_type(port: Port, tasklet: Vertex, scope: Scope) -> Port:
    """A connector on an array of vectors is one. If the code only picks its lanes, it is an array of these."""
    operand, text = port.operand, code_of(tasklet.attributes["code"])[0]
    descriptor, declared = operand.binding.descriptor, port.declared
    if descriptor.has_lanes and type(declared) is not str:
        declared = {"type": "vector", "dtype": descriptor.dtype.name, "elements": spell(descriptor.shape[-1])}
    if type(declared) is not dict or declared.get("type") != "vector":
        return port
    container, width = operand.binding.container, scope.subsets.index(Json(declared)["elements"])
    if operand.is_single and container.shape and not operand.wcr:  # The memlet names the first lane.
        lanes = Descriptor(descriptor.name, descriptor.dtype, (width,))
        operand = operand_of(alias(lanes, container, operand.ref), None, operand.edge, operand.access)
        port = port._replace(operand=operand)
    is_picked = not re.search(rf"(?<![\w.]){re.escape(port.connector)}\b(?!\s*\[)", text)
    is_one = sum(type(position) is Slice for position in operand.subset) == 1
    is_same = declared.get("dtype") == descriptor.dtype.name
    return port._replace(declared=None if is_picked and is_one and is_same else declared)


def _set_code(tasklet: Vertex, text: str) -> None:
    """Not in the file, which may be read again."""
    code = {"string_data": text, "language": code_of(tasklet.attributes["code"])[1]}
    tasklet.attributes = Json(tasklet.attributes.get(dict) | {"code": code})
