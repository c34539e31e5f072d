"""The graph of one state: its edges, scopes and memlet paths, checked for dangling parts."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import Any

from sdfgtool.analysis.findings import Findings
from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.shared import source_of
from sdfgtool.formats.document import Json
from sdfgtool.formats.ordering import Cycle, raise_cycle
from sdfgtool.ir.nodes import Node, Source

_ENTRY_OF = {"MapExit": "MapEntry", "ConsumeExit": "ConsumeEntry"}
_WITH_BARE_EDGES = ("AccessNode", "LibraryNode", "Reduce")


class Vertex:
    """`parent` is the entry of the map or consume scope that holds it. An exit lies where its `entry` does."""

    def __init__(self, json: Json, scope: Scope) -> None:
        self.json, self.attributes, self._files = json, json["attributes"], scope.files
        self.id = scope.shared.ids[id(json.value)]
        self.kind = kind = json.field("type", str)
        self.data = self.attributes.field("data", str) if kind == "AccessNode" else ""
        self.is_entry, self.is_sound = kind in ("MapEntry", "ConsumeEntry"), True
        self.incoming: list[Edge] = []
        self.outgoing: list[Edge] = []
        self.parent: Vertex | None = None
        self.entry: Vertex | None = None
        self.exits: list[Vertex] = []

    @property
    def source(self) -> Source | None:
        return source_of(self.attributes, self._files)

    @property
    def at(self) -> Node:
        return Node(id=self.id, label=self.json.field("label", str, ""), source=self.source)

    @cached_property
    def inlets(self) -> dict[str, Edge]:
        """The edges that bring data, by their connector."""
        return {edge.target_connector: edge for edge in reversed(self.incoming) if edge.data}

    @cached_property
    def outlets(self) -> dict[str, list[Edge]]:
        found: dict[str, list[Edge]] = {}
        for edge in self.outgoing:
            if edge.data:
                found.setdefault(edge.source_connector, []).append(edge)
        return found

    def holds(self, name: str) -> bool:
        """Whether it is an access node of this container, or of a structure with this member."""
        return name == self.data or name.startswith(f"{self.data}.")

    def mark_faulty(self) -> None:
        """It will not be read, unless it is a map, whose body may hold further faults."""
        self.is_sound = self.kind == "MapEntry"

    def connectors(self, side: str) -> dict[str, Any]:
        """Their names, and the JSON of their types. The oldest files list only names."""
        if type(declared := self.attributes.raw(side)) is dict:
            return declared
        return {} if declared is None else {name.get(str): None for name in self.attributes[side]}


class Edge:
    """`data` is empty for a memlet that only orders its ends."""

    __slots__ = ("data", "id", "memlet", "source", "source_connector", "target", "target_connector")

    def __init__(self, json: Json, edge_id: int, source: Vertex, target: Vertex) -> None:
        self.id, self.source, self.target = edge_id, source, target
        self.source_connector = json.field("src_connector", str, "")
        self.target_connector = json.field("dst_connector", str, "")
        self.memlet = json["attributes"]["data"]["attributes"]
        self.data = self.memlet.field("data", str, "")

    @property
    def at(self) -> Node:
        """An edge has no source line, so it borrows that of the code at one of its ends."""
        ends = sorted((self.target, self.source), key=lambda end: end.kind == "AccessNode")
        return Node(id=self.id, source=ends[0].source or ends[1].source)

    def first(self) -> Edge:
        """The edge at which this one's path begins, outside all the maps that it enters.

        The element that a consume scope has popped comes from the scope's entry.
        """
        entry = self.source
        if not entry.is_entry or (entry.kind == "ConsumeEntry" and self.source_connector == "OUT_stream"):
            return self
        wanted = "IN_" + self.source_connector.removeprefix("OUT_")
        if wanted not in entry.inlets:
            raise InvalidProgram(f"dangling edge {self.id}: no data reaches {wanted} of map {entry.id}")
        return entry.inlets[wanted].first()

    def last(self) -> Edge:
        if not self.target.entry:
            return self
        wanted = "OUT_" + self.target_connector.removeprefix("IN_")
        if not (outer := self.target.outlets.get(wanted)):
            raise InvalidProgram(f"dangling edge {self.id}: no data leaves {wanted} of map exit {self.target.id}")
        if len({edge.data for edge in outer}) > 1:
            raise Unsupported(f"one connector of map exit {self.target.id} feeding several containers")
        return outer[0].last()


def read_graph(state: Json, scope: Scope) -> list[Vertex]:
    """The vertices in the file's order. Those with faults are reported and marked."""
    findings, ids = scope.shared.findings, scope.shared.ids
    vertices = [Vertex(entry, scope) for entry in state["nodes"]]
    by_position = {str(position): vertex for position, vertex in enumerate(vertices)}
    for entry in state["edges"]:
        ends = str(entry.value.get("src")), str(entry.value.get("dst"))
        source, target = by_position.get(ends[0]), by_position.get(ends[1])
        if source is None or target is None:
            known = source or target
            at = Node(id=ids[id(entry.value)], source=known.source if known else None)
            findings.add(f"dangling edge: its state has no node at position {ends[source is not None]}", at)
            continue
        edge = Edge(entry, ids[id(entry.value)], source, target)
        source.outgoing.append(edge)
        target.incoming.append(edge)
    for vertex in vertices:
        faults = _connector_faults(vertex, "in", [edge.target_connector for edge in vertex.incoming])
        for fault in faults + _connector_faults(vertex, "out", [edge.source_connector for edge in vertex.outgoing]):
            findings.add(fault, vertex.at)
            vertex.mark_faulty()
        if vertex.kind in _ENTRY_OF:
            vertex.entry = by_position.get(str(vertex.json.raw("scope_entry")))
            if vertex.entry is None or vertex.entry.kind != _ENTRY_OF[vertex.kind]:
                raise InvalidProgram(f"map exit {vertex.id} names no map entry")
            vertex.entry.exits.append(vertex)
    while len(ordered := _topological(vertices)) < len(vertices):
        _cut_a_cycle(vertices, findings)
    if any(vertex.is_entry for vertex in vertices):
        for vertex in ordered:
            _find_parent(vertex)
    return vertices


def _topological(vertices: list[Vertex]) -> list[Vertex]:
    """Those that lie on no cycle and behind none."""
    missing = {vertex: len(vertex.incoming) for vertex in vertices}
    ordered = [vertex for vertex in vertices if not vertex.incoming]
    for vertex in ordered:
        for edge in vertex.outgoing:
            missing[edge.target] -= 1
            if not missing[edge.target]:
                ordered.append(edge.target)
    return ordered


def _cut_a_cycle(vertices: list[Vertex], findings: Findings) -> None:
    """It is reported and cut, so that the rest of the state can be checked."""
    by_id = {vertex.id: vertex for vertex in vertices}
    try:
        raise_cycle({vertex.id: [edge.source.id for edge in vertex.incoming] for vertex in vertices})
    except Cycle as cycle:
        edges = [edge for at, to in pairwise(cycle.nodes) for edge in by_id[at].outgoing if edge.target.id == to]
        newest = max(edges, key=lambda edge: edge.id)
        findings.add(str(cycle), newest.at)
        newest.source.outgoing.remove(newest)
        newest.target.incoming.remove(newest)
        if newest.data:
            newest.source.mark_faulty()
            newest.target.mark_faulty()


def _connector_faults(vertex: Vertex, side: str, attached: list[str]) -> list[str]:
    """`attached` has the connector of each edge on this side."""
    declared = vertex.connectors("in_connectors" if side == "in" else "out_connectors")
    if vertex.data and not declared and not any(attached):
        return []
    if len(attached) == len(declared) and declared.keys() == set(attached):
        return []
    used: dict[str, list[Edge]] = defaultdict(list)
    for name, edge in zip(attached, vertex.incoming if side == "in" else vertex.outgoing, strict=True):
        used[name].append(edge)
    needed = () if vertex.kind == "LibraryNode" else declared  # A library node's reader knows which are optional.
    faults = [f"dangling connector: no edge is attached to {name}" for name in needed if name not in used]
    for name, edges in used.items():
        if name and name not in declared:
            faults.append(f"dangling edge {edges[0].id}: the node has no {side}put {name}")
        elif name and side == "in" and len(edges) > 1 and vertex.kind not in _ENTRY_OF:
            faults.append(f"{len(edges)} edges lead to the connector {name}")
        elif not name and vertex.kind not in _WITH_BARE_EDGES:
            faults += [
                f"dangling edge {edge.id}: it carries {edge.data} but has no connector" for edge in edges if edge.data
            ]
    return faults


def _find_parent(vertex: Vertex) -> None:
    parents = {edge.source if edge.source.is_entry else edge.source.parent for edge in vertex.incoming}
    if len(parents) > 1 or (vertex.entry and parents != {vertex.entry}):
        raise InvalidProgram(f"the edges into node {vertex.id} cross the boundary of a map")
    vertex.parent = vertex.entry.parent if vertex.entry else next(iter(parents), None)
