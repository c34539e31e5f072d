"""The nodes and edges of a docc block, and its edges as memlets."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from sdfgtool.analysis.findings import Findings
from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.docc.expressions import literal
from sdfgtool.formats.docc.memory import EXPRESSIONS, Memory, layout
from sdfgtool.formats.document import Json
from sdfgtool.formats.ordering import Cycle, execution_order
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref
from sdfgtool.ir.nodes import Node, Operation, Source, Tasklet
from sdfgtool.ir.typecheck import converted, type_of

Place = dict[str, Any]  # The id and the source line of a new node.


def element(entry: Json) -> Node:
    """The id and source line of any docc element."""
    info = entry["debug_info"]
    known = info["has"].get(bool, False)
    source = Source(info["filename"].get(str, ""), info["start_line"].get(int, 0)) if known else None
    return Node(id=entry["element_id"].get(int), source=source)


class Graph:
    def __init__(self, dataflow: Json, memory: Memory, findings: Findings) -> None:
        self.memory, self.containers, self.findings = memory, memory.containers, findings
        self.nodes = dict(sorted(((element(node).id, node) for node in dataflow["nodes"]), key=lambda pair: pair[0]))
        self.dimensions: dict[int, list[tuple[str, Expr, Expr]]] = {}  # Of each Einsum node.
        self.edge_ids = [element(edge).id for edge in dataflow["edges"]]
        self.incoming: dict[int, list[Json]] = defaultdict(list)
        self.outgoing: dict[int, list[Json]] = defaultdict(list)
        for edge in dataflow["edges"]:
            source, target = edge["src"].get(int), edge["dst"].get(int)
            if missing := [end for end in (source, target) if end not in self.nodes]:
                findings.add(f"dangling edge: its block has no node {missing[0]}", element(edge))
            else:
                self.outgoing[source].append(edge)
                self.incoming[target].append(edge)

    def order(self) -> list[int]:
        """Each cycle is reported and cut, so that its nodes can still be checked."""
        predecessors = {node: [edge["src"].get(int) for edge in self.incoming[node]] for node in self.nodes}
        accesses = {at: node["data"].get(str) for at, node in self.nodes.items() if node["type"].value == "access_node"}
        while True:
            try:
                return execution_order(predecessors, accesses)
            except Cycle as cycle:
                source, target = cycle.nodes[-2:]
                self.findings.add(str(cycle), element(self.nodes[target]))
                predecessors[target] = [node for node in predecessors[target] if node != source]

    def has_sound_memlets(self, node_id: int) -> bool:
        """Reports each faulty memlet of a tasklet, under the id of its edge."""
        if self.nodes[node_id]["type"].value != "tasklet":
            return True
        faults = Findings()
        for edge in self.incoming[node_id]:
            with faults.catching(element(edge)):
                self.value(edge)
        for edge in self.outgoing[node_id]:
            with faults.catching(element(edge)):
                self.memlet(edge, "dst")
        self.findings.merge(faults)
        return not faults

    def place(self, entry: Json) -> Place:
        """A node that is read once for each target of a pointer cannot keep its id."""
        at = element(entry)
        return {"id": self.memory.draft.private_id() if self.memory.assumed else at.id, "source": at.source}

    def references(self, node_id: int) -> list[Json]:
        """The edges that come straight from other data to an access node."""
        is_access = self.nodes[node_id]["type"].value == "access_node"
        return [edge for edge in self.incoming[node_id] if is_access and self.is_data(edge["src"])]

    def names_used(self, node_id: int) -> list[str]:
        """The containers whose memory a node reads, writes or takes the address of."""
        node = self.nodes[node_id]
        ends = [edge["src"] for edge in self.references(node_id)]
        if node["type"].value in ("tasklet", "library_node") and node["code"].value not in ("Malloc", "Free"):
            ends = [
                *(edge["src"] for edge in self.incoming[node_id]),
                *(edge["dst"] for edge in self.outgoing[node_id]),
            ]
        return [self.nodes[end.get(int)]["data"].get(str, "") for end in ends]

    def is_data(self, end: Json) -> bool:
        return self.nodes[end.get(int)]["type"].value in ("access_node", "constant_node")

    def inputs(self, node_id: int, connectors: list[str]) -> list[Json]:
        edges = {edge["dst_conn"].get(str): edge for edge in self.incoming[node_id]}
        for connector, edge in edges.items():
            if connector not in connectors:
                self.findings.add(f"dangling edge: node {node_id} has no input {connector}", element(edge))
        if missing := [connector for connector in connectors if connector not in edges]:
            raise InvalidProgram(f"dangling connector: no edge leads to {', '.join(missing)}")
        if len(edges) < len(self.incoming[node_id]):
            raise InvalidProgram("two edges lead to one connector")
        return [edges[connector] for connector in connectors]

    def outputs(self, node_id: int, connector: str) -> list[Json]:
        for edge in self.outgoing[node_id]:
            if (name := edge["src_conn"].get(str)) != connector:
                raise InvalidProgram(f"dangling edge {element(edge).id}: the node has no output {name}")
        if not self.outgoing[node_id]:
            raise InvalidProgram(f"dangling connector: no edge leaves {connector}")
        return self.outgoing[node_id]

    def written_and_read(self, node_id: int, target: str, others: list[str]) -> list[Json]:
        """The pointer that is written through comes first. Only in the oldest files does its edge leave the node."""
        if any(edge["dst_conn"].value == target for edge in self.incoming[node_id]) or not self.outgoing[node_id]:
            return self.inputs(node_id, [target, *others])
        return [self.outputs(node_id, target)[0], *self.inputs(node_id, others)]

    def data_end(self, edge: Json) -> str:
        return "src" if self.is_data(edge["src"]) else "dst"

    def name_at(self, edge: Json, end: str) -> str:
        node = self.nodes[edge[end].get(int)]
        if node["type"].value != "access_node":
            raise InvalidProgram(f"edge {element(edge).id} must end at an access node")
        return edge[f"{end}_member"].get(str, node["data"].get(str))

    def identified(self, ref: Ref, edge: Json, end: str) -> Ref:
        return ref if self.memory.assumed else replace(ref, memlet=element(edge).id, access=edge[end].get(int))

    def memlet(self, edge: Json, end: str, indices: Json | None = None) -> Ref:
        subset = tuple(map(EXPRESSIONS.index, indices or edge["subset"]))
        return self.identified(
            self.memory.element(self.name_at(edge, end), layout(edge["base_type"]), subset), edge, end
        )

    def value(self, edge: Json, indices: Json | None = None) -> Expr:
        node = self.nodes[edge["src"].get(int)]
        value: Expr
        if node["type"].value == "constant_node":
            value = literal(node["data"].get(str), layout(node["data_type"]).dtype or DType.int64)
        else:
            value = self.memlet(edge, "src", indices)
        return self.as_seen(value, edge)

    def as_seen(self, value: Expr, edge: Json) -> Expr:
        dtype = layout(edge["base_type"]).dtype
        return converted(value, dtype, self.containers) if dtype else value

    def store(self, edge: Json, value: Expr) -> tuple[Ref, Expr]:
        """The value passes through the edge's type, where that is not the container's."""
        target = self.memlet(edge, "dst")
        is_own_type = layout(edge["base_type"]).dtype is self.containers[target.name].dtype
        return target, value if is_own_type else self.as_seen(value, edge)

    def stores(self, node_id: int, connector: str, value: Expr, place: Place) -> list[Operation]:
        edges = self.outputs(node_id, connector)
        if len(edges) == 1:
            return [Tasklet(*self.store(edges[0], value), **place)]
        draft = self.memory.draft
        result = Ref(draft.declare("result", type_of(value, self.containers)))
        copies = [Tasklet(*self.store(edge, result), id=draft.private_id()) for edge in edges]
        return [Tasklet(result, value, **place), *copies]

    def region(
        self,
        edge: Json,
        shape: tuple[Expr, ...],
        strides: tuple[Expr, ...],
        dtype: DType | None = None,
        offset: Expr = ZERO,
    ) -> Ref:
        if edge["subset"].value:
            raise Unsupported(f"a subset on edge {element(edge).id}, which passes a pointer")
        end = self.data_end(edge)
        return self.identified(self.memory.region(self.name_at(edge, end), dtype, shape, strides, offset), edge, end)
