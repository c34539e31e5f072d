"""Messages as DaCe's `comm` nodes, and callbacks and prints as Python tasklets."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.messages import CONNECTORS, ROUTINE_OF_NODE
from sdfgtool.formats.dace_export.descriptors import Descriptors, type_entry
from sdfgtool.formats.dace_export.model import CodeUnit, Entry, Lowered
from sdfgtool.formats.dace_export.ports import Port, port_for
from sdfgtool.formats.dace_export.tasklets import code_block
from sdfgtool.ir.callbacks import Passed, conversions, passed
from sdfgtool.ir.expr import Const, Expr, Ref
from sdfgtool.ir.layout import region_shape, region_strides
from sdfgtool.ir.messages import BUFFERS, LISTS, OUTPUTS, listed
from sdfgtool.ir.nodes import Callback, Message, OutsideCall, Print
from sdfgtool.ir.tree import every, expressions, mentioned

_NODE_OF_ROUTINE = {routine: name for name, routine in reversed(ROUTINE_OF_NODE.items())}
_MODULES = {"Waitall": "wait", "ReduceScatter": "reduce_scatter"}
_IN_DACE_1 = ("send", "recv", "wait", "bcast", "reduce", "allreduce", "scatter", "gather", "allgather", "alltoall")
_RESULTS = {"rank": "_rank", "size": "_size", "split": "_newcomm", "from_fortran": "_handle"}
_ATTRIBUTES = {"send_counts": "send_counts", "recv_counts": "recv_counts", "offsets": "recv_displs"}


def call_unit(node: OutsideCall, lowered: Lowered) -> CodeUnit:
    if isinstance(node, Message):
        return _message(node, lowered)
    ports = _Ports(lowered)
    if isinstance(node, Print):
        format = node.format
        for each in reversed(conversions(format)):  # DaCe passes each operand as it is, so the lengths must fit.
            length = "ll" * (each.dtype.size == 8 and each.letter in "diuxXo")
            format = f"{format[: each.span[0]]}%{each.options}{length}{each.letter}{format[each.span[1] :]}"
        code = f"printf({', '.join([repr(format), *map(ports.read, node.inputs)])})"
    else:
        assert isinstance(node, Callback)
        parameters, results = passed(node)
        function, words = ports.read(node.inputs[0]), list(map(ports.parameter, parameters))
        if len(results) == 1 and results[0].kind != "array":
            code = f"{ports.add(ports.writes, results[0].value)} = {function}({', '.join(words)})"
        else:
            words += [ports.add(ports.writes, each.value, is_pointer=True) for each in results]
            code = f"{function}({', '.join(words)})"
    return CodeUnit(
        kind="Tasklet",
        label=type(node).__name__.lower(),
        attributes={"code": code_block(code), "side_effects": True},
        reads=tuple(ports.reads),
        writes=tuple(ports.writes),
        uses=mentioned(node),
        side_effects=True,
    )


class _Ports:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.reads, self.writes = lowered, list[Port](), list[Port]()

    def add(self, ports: list[Port], ref: Expr | str, is_pointer: bool = False) -> str:
        assert isinstance(ref, Ref)
        name = f"__{'in' if ports is self.reads else 'out'}_{len(ports)}"
        port = port_for(name, ref, self.lowered.program.containers[ref.name], through_view=True)
        ports.append(replace(port, is_pointer=is_pointer or bool(ref.slices)))
        return name

    def read(self, value: Expr) -> str:
        if isinstance(value, Ref) and value.name in self.lowered.symbols:
            return value.name
        return "None" if isinstance(value, Const) else self.add(self.reads, value)

    def parameter(self, each: Passed) -> str:
        if isinstance(each.value, str):
            return repr(each.value)
        name = self.read(each.value)
        return self.add(self.writes, each.value) if each.kind == "array" else name


def callback_type(name: str, descriptors: Descriptors) -> Entry:
    """DaCe has it on the symbol, and works out the shapes of its arrays from the arguments."""
    program = descriptors.lowered.program

    def described(each: Passed) -> Entry:
        if isinstance(each.value, Const | str):
            dtype = {"type": "string"} if each.kind == "text" else {"type": "pointer", "dtype": "void"}
            return {"type": "Scalar", "attributes": {"dtype": dtype, "shape": ["1"]}}
        assert isinstance(each.value, Ref)
        container = program.containers[each.value.name]
        if each.kind != "array":
            return {"type": "Scalar", "attributes": {"dtype": type_entry(container), "shape": ["1"]}}
        layout = replace(container, shape=region_shape(each.value), strides=region_strides(each.value, container))
        if sizes := layout.layout_names.difference(program.arguments):
            raise Unsupported(f"a DaCe file in which {name} gets an array whose size {min(sizes)} is no argument")
        return {"type": "Array", "attributes": descriptors.layout(layout)}

    types = [
        {
            "type": "callback",
            "arguments": list(map(described, parameters)),
            "returntypes": list(map(described, results)),
        }
        for parameters, results in (
            passed(node) for node in every(Callback, program.body) if node.inputs[0] == Ref(name)
        )
    ]
    if any(each != types[0] for each in types):
        raise Unsupported(f"a DaCe file in which the callback {name} is called with several signatures")
    return types[0] if types else {"type": "callback", "arguments": [], "returntypes": []}


def _message(node: Message, lowered: Lowered) -> CodeUnit:
    routine, containers, is_started = node.routine, lowered.program.containers, "request" in node.roles
    is_between_two = routine in ("send", "recv")
    name = f"I{routine}" if is_between_two and is_started else _NODE_OF_ROUTINE[routine]
    if routine == "wait" and "found_source" not in node.roles and "found_tag" not in node.roles:
        name = "Waitall"
    if lowered.major == 1 and (
        routine not in _IN_DACE_1 or "comm" in node.roles or (is_started and not is_between_two)
    ):
        raise Unsupported(f"this mpi.{routine} (id {node.id}) in a file for DaCe 1; use --to dace")
    reads, writes, counts = list[Port](), list[Port](), defaultdict[str, int](int)
    for role, ref in zip(node.roles, expressions(node), strict=True):
        if role in LISTS - BUFFERS:
            continue
        assert isinstance(ref, Ref)
        counts[role] += 1
        if role in ("sent", "received"):
            if lowered.major > 1:  # Such connectors only keep the order.
                port = port_for(f"_{role}_{counts[role]}", ref, containers[ref.name])
                reads.append(replace(port, connector=f"_in{port.connector}"))
                writes += [port] * (role == "received")
            continue
        connector = _RESULTS[routine] if role == "result" else CONNECTORS[role][-1 if is_between_two else 0]
        port = port_for(connector, ref, containers[ref.name])
        (writes if role in OUTPUTS else reads).append(port)
        reads += [replace(port, connector="_inbuffer")] * (routine == "bcast" and role == "into")
    text = Descriptors(lowered, frozenset()).text
    attributes: Entry = {
        key: [*map(text, listed(node, role))] for role, key in _ATTRIBUTES.items() if role in node.roles
    }
    attributes |= {"op": f"MPI_{node.op.upper()}"} if node.op else {}
    attributes |= {"nonblocking": True} if is_started and not is_between_two else {}
    module = _MODULES.get(name) or name.lower().replace("comm", "comm_")
    return CodeUnit(
        kind="LibraryNode",
        label=name,
        classpath=f"dace.libraries.{'comm' if lowered.major > 1 else 'mpi'}.nodes.{module}.{name}",
        attributes={"name": name, "implementation": "MPI", **attributes},
        reads=tuple(reads),
        writes=tuple(writes),
        uses=mentioned(node),
        side_effects=True,
    )
