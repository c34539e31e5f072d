"""The names with which a nested SDFG starts: its symbols and its connectors."""

from __future__ import annotations

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import Binding, Descriptor, alias, misfit, owned, renamed
from sdfgtool.formats.dace.compounds import Compound
from sdfgtool.formats.dace.connectors import Whole
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Port
from sdfgtool.formats.dace.operands import operand_of
from sdfgtool.formats.dace.reinterpreting import seen_as
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.unknown_sizes import sized_like
from sdfgtool.ir.expr import ONE, Ref, names, refs
from sdfgtool.ir.nodes import Statement
from sdfgtool.ir.typecheck import converted, type_of


def enter(vertex: Vertex, inputs: list[Port], outputs: list[Port], outer: Scope) -> tuple[Scope, list[Statement]]:
    """The inner scope, and the copies with which the call begins."""
    if not (sdfg := vertex.attributes["sdfg"]):
        path = vertex.attributes.field("ext_sdfg_path", str, "")
        if not path:
            sdfg.required()
        raise Unsupported(f"the nested SDFG in the file {path}; load it with load_external in DaCe and save again")
    inner = Scope(sdfg, outer.shared, outer, vertex.id)
    for name, entry in vertex.attributes["symbol_mapping"].items():
        if name == "?" or (name in outer.constants and name in inner.constants):  # DaCe does not pass it.
            continue
        value = outer.subsets.number(entry)
        implied = type_of(value, outer.containers)
        dtype = inner.symbol_type(name) or implied
        if outer.floors and implied.size > dtype.size and implied.value[0] == dtype.value[0]:
            dtype = implied  # DaCe 2 widens a symbol to a value of its kind.
        is_index = not (dtype.is_float or implied.is_float) and dtype.size >= 4
        inner.define(name, value if is_index else converted(value, dtype, outer.containers))
    inputs, outputs, changed = list(inputs), list(outputs), {port.operand.ref.name for port in outputs}
    for whole in outer.handed:
        if whole.edge.source is vertex:
            changed.update(whole.compound.root.containers)
        if row := _hand_over(whole, inner):
            (outputs if whole.edge.source is vertex else inputs).append(row)
    # Since 2.0, a connector with the outer descriptor is indexed like it. Else it starts where its memlet does.
    connectors = [
        (port, renamed(port.operand.binding, _descriptor(port, inner)) if outer.floors else None)
        for port in (*outputs, *inputs)
    ]
    copies = _copy_symbols(inner, changed)
    for port, same in connectors:
        name, operand = port.connector, port.operand
        if (bound := inner.bindings.get(name)) is None:
            is_output = any(port is each for each in outputs)
            inner.bindings[name] = same or _connected(port, inner, None if is_output else copies)
        elif bound.container.name != operand.ref.name:  # In one container, DaCe too goes by the first output.
            raise Unsupported(f"the connector {name}, which stands for two containers")
    return inner, copies


def _descriptor(port: Port, inner: Scope) -> Descriptor:
    if inner.structures.has(port.connector):
        raise Unsupported(f"the connector {port.connector}, which sees numbers as a structure")
    return sized_like(inner.descriptor(port.connector), port.operand.binding)


def _hand_over(whole: Whole, inner: Scope) -> Port | None:
    """Binds a connector to a structure. One that stands for a row of a table is a port like any other."""
    name, structures = whole.connector, inner.structures
    place = whole.compound.seen_as(structures.form(name), whole.subset, inner, inner.floors)
    if not isinstance(place, Compound):
        return Port(name, None, operand_of(place, None, whole.edge, whole.access))
    if not structures.has(name):
        raise Unsupported(f"the connector {name}, which sees the structure {place.path} as numbers")
    if getattr(structures.places.setdefault(name, place), "path", "") != place.path:
        raise Unsupported(f"the connector {name}, which stands for two containers")
    return None


def _connected(port: Port, inner: Scope, copies: list[Statement] | None) -> Binding:
    """An input of one element may be converted on its way in, if there are `copies` to do that."""
    descriptor, operand = _descriptor(port, inner), port.operand
    container, origin = operand.binding.container, operand.binding.select(operand.subset)
    is_single = operand.is_single and all(size == ONE for size in descriptor.shape)
    if descriptor.dtype is not container.dtype and container.shape and (copies is None or not is_single):
        return seen_as(descriptor, container, origin, inner.shared, f"the connector {port.connector}")
    if descriptor.dtype is container.dtype or copies is None or not is_single:
        binding = alias(descriptor, container, origin, confined=True)
        if problem := misfit(binding, origin):
            inner.warn(f"the connector {problem}")
        return binding
    own = inner.declare(port.connector, descriptor.dtype, "SDFG")
    copies.append(inner.draft.assignment(Ref(own), operand.ref))
    return owned(descriptor, inner.containers[own])


def _copy_symbols(inner: Scope, changed: set[str]) -> list[Statement]:
    """A mapped symbol stands for its outer expression, unless one of the two can change during the call."""
    copies: list[Statement] = []
    for name, value in list(inner.symbols.items()):
        if name in inner.assignments or names(value) & changed or not all(ref.is_scalar for ref in refs(value)):
            own = Ref(inner.declare(name, inner.symbol_type(name) or type_of(value, inner.containers), "SDFG"))
            copies.append(inner.draft.assignment(own, value))
            inner.define(name, own)
    return copies
