"""The nodes and edges of one state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

from sdfgtool.formats.dace_export.descriptors import Descriptors, type_entry
from sdfgtool.formats.dace_export.interface import identifier
from sdfgtool.formats.dace_export.model import CodeUnit, CopyUnit, Entry, MapUnit, NestedUnit, Unit
from sdfgtool.formats.dace_export.ordering import extra_predecessors, needs_gate
from sdfgtool.formats.dace_export.ports import Port, Subset, subset_of
from sdfgtool.ir.expr import Slice

_SCHEDULES = {
    "auto": "Default",
    "sequential": "Sequential",
    "vector": "Sequential",
    "parallel": "CPU_Multicore",
    "gpu_device": "GPU_Device",
    "gpu_block": "GPU_ThreadBlock",
}


class WriteNested(Protocol):
    def __call__(self, unit: NestedUnit) -> Entry:
        """The attributes of its node."""


class _End(NamedTuple):
    node: int
    connector: str | None = None


class _Memlet(NamedTuple):
    """`data` is DaCe's name for the container or view."""

    data: str
    subset: Subset


@dataclass
class _Scope:
    """The state itself, or a map with the nodes `entry` and `exit`. `names` has DaCe's names of private containers."""

    names: Mapping[str, str]
    entry: int | None = None
    exit: int | None = None
    private: frozenset[str] = frozenset()
    current: dict[str, int] = field(default_factory=dict)  # The access node with each container's latest content.

    def has_nodes(self, name: str) -> bool:
        return self.entry is None or name in self.private


class Graph:
    def __init__(self, descriptors: Descriptors, write_nested: WriteNested) -> None:
        self.descriptors, self.write_nested = descriptors, write_nested
        self.nodes: list[Entry] = []
        self.edges: list[Entry] = []
        self.members: dict[int | None, list[int]] = defaultdict(list)
        self.entered: set[int] = set()
        self.left: set[int] = set()

    def state(self, units: Sequence[Unit]) -> Entry:
        self.fill(_Scope({}), units)
        scopes = {str(-1 if entry is None else entry): members for entry, members in self.members.items()}
        return {"type": "SDFGState", "attributes": {}, "nodes": self.nodes, "edges": self.edges, "scope_dict": scopes}

    def node(self, kind: str, label: str, attributes: Entry, entry: int | None) -> int:
        at = len(self.nodes)
        place = {"id": at, "scope_entry": None if entry is None else str(entry), "scope_exit": None}
        if entry is not None:
            place["scope_exit"] = self.nodes[entry]["scope_exit"]
        self.nodes.append({"type": kind, "label": label, "attributes": attributes, **place})
        self.members[entry].append(at)
        return at

    def edge(self, source: _End, target: _End, memlet: Entry | None = None) -> None:
        for end, side in ((source, "out_connectors"), (target, "in_connectors")):
            if end.connector:
                self.nodes[end.node]["attributes"].setdefault(side, {}).setdefault(end.connector, None)
        self.left.add(source.node)
        self.entered.add(target.node)
        self.edges.append(
            {
                "type": "MultiConnectorEdge",
                "src": str(source.node),
                "src_connector": source.connector or None,
                "dst": str(target.node),
                "dst_connector": target.connector or None,
                "attributes": {"data": {"type": "Memlet", "attributes": memlet or {"volume": "0"}}},
            }
        )

    def access(self, name: str, scope: _Scope) -> int:
        data = self.descriptors.use(name, scope.names.get(name))
        attributes: Entry = {"data": data, **({"setzero": True} if self.descriptors.is_persistent(name) else {})}
        return self.node("AccessNode", data, attributes, scope.entry)

    def fill(self, scope: _Scope, units: Sequence[Unit]) -> None:
        done: list[int] = []  # For each unit, a node that comes after it.
        for unit, earlier in zip(units, extra_predecessors(units, scope.has_nodes), strict=True):
            done.append(self.unit(unit, scope, [done[at] for at in earlier]))

    def unit(self, unit: Unit, scope: _Scope, earlier: list[int]) -> int:
        inputs = {}
        for name in (port.name for port in unit.reads if scope.has_nodes(port.name)):
            if name not in scope.current:
                scope.current[name] = self.access(name, scope)
            inputs[name] = scope.current[name]
        if earlier and needs_gate(unit) and inputs:
            name, latest = next(iter(inputs.items()))
            # Its other readers need not wait, so a node that has edges already is not the gate.
            inputs[name] = self.access(name, scope) if latest in self.entered | self.left else latest
            self.order([*earlier, *([latest] if latest in self.entered else [])], inputs[name])
            earlier = []
        sources = [self.source(port, inputs.get(port.name), scope) for port in unit.reads]
        first, last = (-1, -1) if isinstance(unit, CopyUnit) else self.own_nodes(unit, scope)
        outputs = {name: self.access(name, scope) for name in _distinct(unit.writes) if scope.has_nodes(name)}
        targets = [self.target(port, outputs.get(port.name), scope) for port in unit.writes]
        scope.current |= outputs
        if isinstance(unit, CopyUnit):
            self.copy(unit, sources[0], targets[0])
            ends = (end.node for end, _ in (*targets, *sources) if not end.connector)
            self.locate(next(ends), unit)  # An edge has no place of its own.
        else:
            for port, (end, memlet) in zip(unit.reads, sources, strict=True):
                self.edge(end, _End(first, self.connector(unit, port, "IN_")), self.memlet(memlet, port))
            for port, (end, memlet) in zip(unit.writes, targets, strict=True):
                self.edge(_End(last, self.connector(unit, port, "OUT_")), end, self.memlet(memlet, port))
            self.order(earlier, first)
            self.locate(first, unit)
        if isinstance(unit, CodeUnit) and unit.kind == "Tasklet":
            self.declare_values(unit, self.nodes[first]["attributes"])
        return next(iter(outputs.values()), last)

    def locate(self, node: int, unit: Unit) -> None:
        """A node that stands for several lines of a file spans them."""
        if unit.sources:
            file = unit.sources[0].file
            lines = [source.line for source in unit.sources if source.file == file]
            place = {"start_line": min(lines), "end_line": max(lines), "start_column": 0, "end_column": 0}
            self.nodes[node]["attributes"].setdefault("debuginfo", {"type": "DebugInfo", **place, "filename": file})

    def connector(self, unit: Unit, port: Port, side: str) -> str:
        if isinstance(unit, NestedUnit):
            return self.descriptors.nested_name(port.connector)
        return side + port.connector if isinstance(unit, MapUnit) else port.connector

    def declare_values(self, unit: CodeUnit, attributes: Entry) -> None:
        """Left to itself, DaCe makes a pointer of any connector whose subset it cannot simplify to one element."""
        stored = [port for port in unit.writes if port.volume or port.wcr]
        for side, ports in (("in_connectors", unit.reads), ("out_connectors", stored)):
            for port in ports:
                container = self.descriptors.containers[port.name]
                subset = port.windows[-1].subset if port.windows else port.subset
                if port.is_pointer:
                    attributes[side][port.connector] = {"type": "pointer", "dtype": type_entry(container)}
                elif subset and container.storage != "stream" and all(each.first == each.last for each in subset):
                    attributes[side][port.connector] = type_entry(container)

    def order(self, earlier: list[int], node: int) -> None:
        for other in dict.fromkeys(earlier):
            self.edge(_End(other), _End(node))

    def memlet(self, memlet: _Memlet, port: Port) -> Entry | None:
        return self.descriptors.memlet(memlet.data, memlet.subset, port) if memlet.subset else None

    def path(self, port: Port, scope: _Scope) -> tuple[list[int], list[_Memlet]]:
        """The nodes of the port's views, and the memlets on the container and on each of them."""
        memlets = [_Memlet(self.descriptors.use(port.name, scope.names.get(port.name)), port.subset)]
        memlets += [_Memlet(self.descriptors.view(port.name, window), window.subset) for window in port.windows]
        return [self.node("AccessNode", data, {"data": data}, scope.entry) for data, _ in memlets[1:]], memlets

    def source(self, port: Port, node: int | None, scope: _Scope) -> tuple[_End, _Memlet]:
        views, memlets = self.path(port, scope)
        ends = [_End(scope.entry or 0, f"OUT_{port.name}") if node is None else _End(node), *map(_End, views)]
        for (outer, view), memlet in zip(pairwise(ends), memlets, strict=False):
            self.edge(outer, _End(view.node, "views"), self.memlet(memlet, port))
        return ends[-1], memlets[-1]

    def target(self, port: Port, node: int | None, scope: _Scope) -> tuple[_End, _Memlet]:
        views, memlets = self.path(port, scope)
        ends = [_End(scope.exit or 0, f"IN_{port.name}") if node is None else _End(node), *map(_End, views)]
        for (outer, view), memlet in zip(pairwise(ends), memlets, strict=False):
            self.edge(_End(view.node, "views"), outer, self.memlet(memlet, port))
        return ends[-1], memlets[-1]

    def copy(self, unit: CopyUnit, source: tuple[_End, _Memlet], target: tuple[_End, _Memlet]) -> None:
        """The memlet names the end outside the map, if there is one."""
        names_source = not target[0].connector
        own, other = (source[1], target[1]) if names_source else (target[1], source[1])
        memlet = self.descriptors.memlet(own.data, own.subset, unit.reads[0])
        memlet |= {"other_subset": self.descriptors.subset(other.subset), "is_data_src": names_source}
        self.edge(source[0], target[0], memlet)

    def own_nodes(self, unit: Unit, scope: _Scope) -> tuple[int, int]:
        """The node that takes the unit's inputs, and the one that gives its outputs."""
        label = identifier(unit.label)
        if isinstance(unit, MapUnit):
            return self.map(unit, label, scope)
        if isinstance(unit, NestedUnit):
            node = self.node("NestedSDFG", label, {"label": label, **self.write_nested(unit)}, scope.entry)
        else:
            assert isinstance(unit, CodeUnit)
            node = self.node(unit.kind, label, {"label": label, **unit.attributes}, scope.entry)
            self.nodes[node] |= {"classpath": unit.classpath} if unit.classpath else {}
        return node, node

    def map(self, unit: MapUnit, label: str, outer: _Scope) -> tuple[int, int]:
        loops = unit.loops
        attributes = {
            "label": label,
            "params": [loop.var for loop in loops],
            "range": self.descriptors.subset(
                subset_of(tuple(Slice(each.start, each.stop, each.step) for each in loops))
            ),
            "schedule": _SCHEDULES[loops[0].schedule],
            "unroll": loops[0].unroll and loops[0].schedule in ("sequential", "vector"),
        }
        block = [loop.threads for loop in reversed(loops) if loop.threads and loop.schedule == "gpu_device"]
        if [threads.axis for threads in block] == ["x", "y", "z"][: len(loops)]:  # DaCe's x is the last parameter.
            attributes["gpu_block_size"] = [*(str(threads.block_size) for threads in block), "1", "1"][:3]
        entry = self.node("MapEntry", label, attributes, outer.entry)
        self.nodes[entry]["scope_exit"] = str(entry + 1)
        leaving = self.node("MapExit", label, {}, entry)
        own = {port.name for inner in unit.body for port in (*inner.reads, *inner.writes)} & unit.private
        names = {**outer.names, **{name: self.descriptors.private_name(name) for name in sorted(own)}}
        self.fill(_Scope(names, entry, leaving, unit.private), unit.body)
        for node in self.members[entry][1:]:
            is_entry = self.nodes[node]["type"] == "MapEntry"
            if node not in self.entered:
                self.order([entry], node)
            if node + is_entry not in self.left:
                self.order([node + is_entry], leaving)
        return entry, leaving


def _distinct(ports: Iterable[Port]) -> Iterable[str]:
    return dict.fromkeys(port.name for port in ports)
