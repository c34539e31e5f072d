"""Joins statements that run in order into a graph of access nodes and memlets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sdfgtool.editor.memlets import Memlet
from sdfgtool.ir.nodes import Program

Element = dict[str, Any]
ENTRY, EXIT = "entry", "exit"  # The ends of an edge that crosses the border of the map around it.


class Dataflow:
    """Each write makes an access node. Dashed edges keep the order of accesses between which no data flows.

    Inside a map, the containers in `inputs` come from its entry and those in `outputs` go to its exit.
    """

    def __init__(self, program: Program, inputs: Collection[str] = (), outputs: Collection[str] = ()) -> None:
        self.program, self.inputs, self.outputs = program, inputs, outputs
        self.nodes: dict[str, Element] = {}
        self.edges: list[Element] = []
        self.latest: dict[str, str] = {}
        self.writer: dict[str, Element] = {}  # The edge into each container's latest access node.
        self.readers: dict[str, list[str]] = defaultdict(list)
        self.bits: dict[str, int] = {}
        self.ancestors: dict[str, int] = defaultdict(int)

    def add(self, element: Element, memlets: list[Memlet]) -> None:
        key = element["key"]
        self.nodes[key], self.bits[key] = element, 1 << len(self.bits)
        self.ancestors[key] = self.bits[key]
        for memlet in (memlet for memlet in memlets if not memlet.is_write):
            if memlet.name not in self.latest:
                self.latest[memlet.name] = ENTRY if memlet.name in self.inputs else self.access(key, memlet)
            self.connect(self.latest[memlet.name], key, element, memlet)
            self.readers[memlet.name].append(key)
        for memlet in (memlet for memlet in memlets if memlet.is_write):
            previous = [self.writer[memlet.name]["from"]] if memlet.name in self.writer else []
            for earlier in reversed([*previous, *self.readers[memlet.name]]):
                if not self.ancestors[key] & self.bits[earlier]:
                    self.ancestors[key] |= self.ancestors[earlier]
                    self.edges.append({"key": f"{earlier}>{key}", "kind": "order", "from": earlier, "to": key})
            self.leave(memlet.name, is_last=False)
            self.latest[memlet.name], self.readers[memlet.name] = self.access(key, memlet), []
            self.writer[memlet.name] = self.connect(key, self.latest[memlet.name], element, memlet)

    def finish(self) -> Element:
        for name in self.writer:
            self.leave(name, is_last=True)
        return {"children": list(self.nodes.values()), "edges": self.edges}

    def leave(self, name: str, is_last: bool) -> None:
        """What nothing in the map reads goes straight to its exit."""
        if name not in self.outputs or not (edge := self.writer.get(name)):
            return
        if not self.readers[name]:
            del self.nodes[edge["to"]]
            edge["to"] = EXIT
        elif is_last:
            self.edges.append(edge | {"key": f"{edge['key']}>", "from": edge["to"], "to": EXIT})

    def access(self, owner: str, memlet: Memlet) -> str:
        key = f"{owner}.{'w' if memlet.is_write else 'r'}.{memlet.name}"
        key += f".{memlet.position}" * (key in self.nodes)
        kind = "access" if memlet.name in self.program.containers else "open"
        self.nodes[key] = {"key": key, "kind": kind, "text": memlet.name, "container": memlet.name}
        if memlet.access_id is not None:
            self.nodes[key]["access"] = memlet.access_id
        return key

    def connect(self, source: str, target: str, element: Element, memlet: Memlet) -> Element:
        place = f"{'w' if memlet.is_write else 'r'}.{memlet.name}" if memlet.position is None else memlet.position
        edge: Element = {"key": f"{element['key']}:{place}", "kind": "memlet", "from": source, "to": target}
        edge |= {"text": memlet.text, "container": memlet.name}
        if memlet.position is not None:
            edge |= {"owner": element["id"], "position": memlet.position}
        if memlet.elements != 1:
            edge["elements"] = memlet.elements
        if memlet.element_id is not None:
            edge["memlet"] = memlet.element_id
        self.ancestors[target] |= self.ancestors[source]
        self.edges.append(edge)
        return edge
