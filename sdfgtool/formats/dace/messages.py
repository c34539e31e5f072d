"""DaCe's `comm` library nodes as messages."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.grids import Grids
from sdfgtool.formats.dace.memlets import Operand, Port
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece, in_blocks
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, op
from sdfgtool.ir.layout import region_shape, region_strides, row_major, subscript, window
from sdfgtool.ir.messages import OPERATORS, ROUTINES, message
from sdfgtool.ir.nodes import Elementwise, If, Tasklet

ROUTINE_OF_NODE = {
    **{name: name.lower() for name in ("Send", "Recv", "Wait", "Barrier", "Bcast", "Reduce", "Allreduce", "Abort")},
    **{name: name.lower() for name in ("Scatter", "Gather", "Gatherv", "Allgather", "Alltoall", "Alltoallv")},
    **{f"Comm{name}": name.lower() for name in ("Rank", "Size", "Split", "Free")},
    "Isend": "send",
    "Irecv": "recv",
    "Waitall": "wait",
    "ReduceScatter": "reduce_scatter",
    "CommF2c": "from_fortran",
}
CONNECTORS = {
    "data": ("_inbuffer", "_buffer"),
    "into": ("_outbuffer", "_buffer"),
    "result": ("_rank", "_size", "_newcomm", "_handle"),
    **{role: (f"_{role}",) for role in ("dest", "tag", "root", "color", "key", "comm", "request")},
    "source": ("_src",),
    "requests": ("_request",),
    "code": ("_errorcode",),
    "handle": ("_fcomm",),
    "found_source": ("_stat_source",),
    "found_tag": ("_stat_tag",),
}
_OPERATORS = {
    **{spelled: name for name in (*OPERATORS, "avg") for spelled in (name, f"MPI_{name.upper()}", name.title())},
    "Product": "prod",
    "Logical_And": "land",
    "Logical_Or": "lor",
    "Logical_Xor": "lxor",
    "Bitwise_And": "band",
    "Bitwise_Or": "bor",
    "Bitwise_Xor": "bxor",
}
_ON_BLOCKS = ("BlockScatter", "BlockGather", "Redistribute")


def communicates(vertex: Vertex) -> bool:
    """DaCe 1 calls the library `mpi`."""
    classpath = vertex.json.field("classpath", str, "") if vertex.kind == "LibraryNode" else ""
    is_known = classpath.rpartition(".")[2] in (*ROUTINE_OF_NODE, *_ON_BLOCKS, "Dummy")
    return is_known and classpath.startswith(("dace.libraries.comm.", "dace.libraries.mpi."))


def read_message(vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> list[Piece]:
    name = vertex.json.field("classpath", str).rpartition(".")[2]
    if name == "Dummy":
        return []
    if vertex.attributes.raw("implementation") == "NCCL":
        raise Unsupported(f"{name} through NCCL")
    if any(port.operand.is_stream or port.operand.wcr for port in (*inputs, *outputs)):
        raise Unsupported(f"a stream or conflict resolution at {name}")
    scope.shared.ordered += 1
    node = _Node(name, vertex, inputs, outputs, scope)
    return node.on_blocks() if name in _ON_BLOCKS else node.plain(ROUTINE_OF_NODE[name])


class _Node:
    def __init__(self, name: str, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
        self.name, self.attributes, self.at, self.scope = name, vertex.attributes, vertex.at, scope
        self.inputs, self.outputs = ({port.connector: port.operand for port in ports} for ports in (inputs, outputs))
        self.wired = {edge.target_connector: edge.source.data for edge in vertex.incoming}
        self.grids, self.draft = Grids(scope, vertex.at), scope.draft

    def descriptor(self, key: str) -> str:
        """The name of a grid or a subarray. DaCe 1 has it in an attribute."""
        return self.wired.get(f"_{key}") or self.attributes.field(key, str, "")

    def operand(self, role: str) -> Expr | None:
        side = self.outputs if role in ("into", "result", "request", "found_source", "found_tag") else self.inputs
        found = next((side[name] for name in CONNECTORS.get(role, ()) if name in side), None)
        if not found or role == "requests":
            return found.ref if found else None
        return self.buffer(found) if role in ("data", "into") else subscript(found.ref, [ZERO] * len(found.ref.slices))

    def buffer(self, operand: Operand) -> Ref:
        """A column-major array travels column by column."""
        region, container = operand.ref, operand.binding.container
        if len(region.slices) < 2 or container.strides != row_major(container.shape[::-1])[::-1]:
            return region
        if container.strides == row_major(container.shape):
            return region
        return window(region, container, region_shape(region)[::-1], region_strides(region, container)[::-1])

    def integers(self, key: str) -> list[Expr]:
        return list(map(self.scope.subsets.index, self.attributes[key]))

    def plain(self, routine: str) -> list[Piece]:
        pieces: list[Piece] = []
        found: dict[str, Expr | list[Expr] | None] = {role: self.operand(role) for role in ROUTINES[routine].roles}
        if not (self.name in ("Isend", "Irecv") or self.attributes.raw("nonblocking")):
            found["request"] = None
        elif not found["request"]:
            raise InvalidProgram(f"{self.name} needs the output _request")
        if not found.get("comm") and (grid := self.descriptor("grid")):
            found["comm"] = self.grids.handle(grid)
        if not found.get("comm") and (fortran := self.attributes.field("fcomm", str, "")):
            found["comm"] = handle = Ref(self.scope.declare("comm", DType.int64))
            pieces.append(self.grids.message("from_fortran", result=handle, handle=self.scope.code.text(fortran)))
        found |= {key: self.integers(key) for key in ("send_counts", "recv_counts")}
        packed = [each.expr() for each in accumulate(map(poly, (ZERO, *self.integers("recv_counts")[:-1])))]
        found["offsets"] = self.integers("recv_displs") or packed
        spelled = self.attributes.field("op", str, "MPI_SUM") if ROUTINES[routine].reduces else ""
        if spelled and spelled not in _OPERATORS:
            raise Unsupported(f"the operator {spelled} of {self.name}")
        name, at = _OPERATORS.get(spelled, ""), self.at
        pieces.append(message(routine, found, name.replace("avg", "sum"), id=at.id, label=at.label, source=at.source))
        return pieces + (self.averaged(found) if name == "avg" else [])

    def averaged(self, found: dict[str, Expr | list[Expr] | None]) -> list[Piece]:
        into, root, scope = found["into"], found.get("root"), self.scope
        if found["request"] or not isinstance(into, Ref):
            raise Unsupported(f"the average of a non-blocking {self.name}")
        rank, size = (Ref(scope.declare(wanted, DType.int32)) for wanted in ("rank", "ranks"))
        share = op("div" if scope.containers[into.name].dtype.is_float else "tdiv", into, size)
        division = (Elementwise if into.slices else Tasklet)(into, share, id=self.draft.private_id())
        counting = self.grids.message("size", result=size, comm=found["comm"])
        if not isinstance(root, Expr):
            return [counting, division]
        body = self.draft.sequence(in_blocks([counting, division], self.draft))
        test = If((op("eq", rank, root),), (body,), id=self.draft.private_id())
        return [self.grids.message("rank", result=rank, comm=found["comm"]), test]

    def on_blocks(self) -> list[Piece]:
        if "_inp_buffer" not in self.inputs or "_out_buffer" not in self.outputs:
            raise InvalidProgram(f"{self.name} needs the connectors _inp_buffer and _out_buffer")
        data, into = self.inputs["_inp_buffer"].unsqueezed(), self.outputs["_out_buffer"].unsqueezed()
        if self.name == "Redistribute":
            pieces = self.grids.redistribution(self.attributes.field("redistr", str), data, into)
        else:
            subarray = self.wired.get("_subarray") or self.attributes.field("subarray_type", str)
            if self.name == "BlockScatter":
                pieces = self.grids.scatter(subarray, data, into, *map(self.descriptor, ("scatter_grid", "bcast_grid")))
            else:
                pieces = self.grids.gather(subarray, data, into, *map(self.descriptor, ("gather_grid", "reduce_grid")))
        whole = self.draft.sequence(in_blocks(pieces, self.draft))
        return [replace(whole, id=self.at.id, label=self.at.label, source=self.at.source)]
