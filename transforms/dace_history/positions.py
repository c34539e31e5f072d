"""DaCe's history names a node by its position in the graph as it then was, but the file has only the first and last.

So this follows the positions: a graph lists its nodes in the order of their making, and each transformation that has a
step removes and adds known ones.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from sdfgtool.formats.dace.shared import Shared, branches, subregions
from sdfgtool.formats.document import Json


@dataclass(eq=False)
class Dimension:
    """One of a map's parameters. `origin` is the id of its loop in the first graph, if it is there."""

    name: str
    origin: int | None = None
    tile_size: str | None = None  # DaCe takes that for its length.


@dataclass(eq=False)
class Map:
    """It has two positions, those of its entry and its exit."""

    dimensions: list[Dimension]


@dataclass(eq=False)
class Access:
    """A private one is the only access to its transient."""

    is_private: bool = False
    producer: Map | None = None
    consumers: set[Map | None] = field(default_factory=set)


@dataclass(eq=False)
class Other:
    """A tasklet, a library node, or with a `region` a nested SDFG."""

    id: int | None = None
    region: Region | None = None


@dataclass(eq=False)
class Gap(Other):
    """Any number of nodes, so the positions from here on are not known."""


@dataclass(eq=False)
class State:
    """`lone_map` stands at a position that is not known yet. `lost_by` says why no position is known any more."""

    nodes: list[Map | Access | Other]
    lone_map: Map | None = None
    lost_by: str = ""

    def remove(self, *gone: Map | Access | Other) -> None:
        self.nodes = [each for each in self.nodes if each not in gone]

    def join(self, first: Map, second: Map, kept: int) -> None:
        """The first keeps its entry. Its exit is the second's if `kept` is 1, and its own if 0."""
        positions = [[at for at, each in enumerate(self.nodes) if each is one] for one in (first, second)]
        staying = {positions[0][0], positions[kept][-1]}
        others = ((at, each) for at, each in enumerate(self.nodes) if at in staying or each not in (first, second))
        self.nodes = [first if at in staying else each for at, each in others]
        for access in (each for each in self.nodes if isinstance(each, Access)):
            access.producer = first if access.producer is second else access.producer
            access.consumers = {first if each is second else each for each in access.consumers}


@dataclass(eq=False)
class Region:
    """An SDFG, a loop, a conditional or a branch. `blocks` is None where they are not known."""

    blocks: list[State | Region] | None
    id: int | None = None
    start: int = 0
    is_numbered: bool = True

    def numbered(self) -> list[Region]:
        """By DaCe's `cfg_id`, as far as that is known."""
        return [each for each in takewhile(lambda each: each.blocks is not None, self._all()) if each.is_numbered]

    def outline(self) -> list[list[int]] | None:
        """For each state, the dimensions of its maps in the order of their nodes. None if not all are known."""
        regions = list(self._all())
        states = [block for region in regions for block in region.blocks or () if isinstance(block, State)]
        if any(region.blocks is None for region in regions) or any(state.lost_by for state in states):
            return None
        if any(isinstance(each, Gap) for state in states for each in state.nodes):
            return None
        rows = ([*state.nodes, state.lone_map, state.lone_map] for state in states)
        return [found for row in rows if (found := [len(each.dimensions) for each in row if isinstance(each, Map)])]

    def _all(self) -> Iterator[Region]:
        yield self
        for block in self.blocks or ():
            inner = [block] if isinstance(block, Region) else [getattr(each, "region", None) for each in block.nodes]
            for region in filter(None, inner):
                yield from region._all()


def positions_in(sdfg: Json) -> Region:
    """With the ids that the reader gives."""
    shared = Shared(True)
    shared.number(sdfg)
    return _sdfg(sdfg, shared.ids)


def _sdfg(sdfg: Json, ids: dict[int, int]) -> Region:
    accesses = (node for region in subregions(sdfg) for block in region["nodes"] for node in block["nodes"])
    counts = Counter(node["attributes"].field("data", str, "") for node in accesses if node.raw("type") == "AccessNode")
    arrays = sdfg["attributes"]["_arrays"]
    once = (name for name in counts if counts[name] == 1)
    return _region(sdfg, ids, {name for name in once if arrays[name]["attributes"].field("transient", bool, False)})


def _region(entry: Json, ids: dict[int, int], private: set[str]) -> Region:
    parts = [*entry["nodes"], *(region for _, region in branches(entry))]
    is_state = ("SDFGState", "BreakBlock", "ContinueBlock", "ReturnBlock")
    blocks = [(_state if part.raw("type") in is_state else _region)(part, ids, private) for part in parts]
    is_numbered = entry.raw("type") != "ConditionalBlock" or entry.raw("cfg_list_id") is not None
    start = entry.raw("start_block")
    return Region(blocks, ids.get(id(entry.value)), start if type(start) is int else 0, is_numbered)


def _state(state: Json, ids: dict[int, int], private: set[str]) -> State:
    entries, nodes = list(state["nodes"]), list[Map | Access | Other]()
    for entry in entries:
        attributes, own = entry["attributes"], ids[id(entry.value)]
        if entry.raw("type") == "MapEntry":
            nodes.append(Map([Dimension(each.get(str), own + at) for at, each in enumerate(attributes["params"])]))
        elif entry.raw("type") == "AccessNode":
            nodes.append(Access(attributes.field("data", str, "") in private))
        else:
            nodes.append(Other(own, _sdfg(attributes["sdfg"], ids) if attributes["sdfg"] else None))
    by_key = {str(entry.raw("id")): at for at, entry in enumerate(entries)}
    for at, entry in enumerate(entries):
        if entry.raw("type") == "MapEntry" and (end := by_key.get(str(entry.raw("scope_exit")))) is not None:
            nodes[end] = nodes[at]
    for edge in state["edges"]:
        if (ends := [by_key.get(str(edge.raw(key)), -1) for key in ("src", "dst")]) and -1 not in ends:
            source, target = nodes[ends[0]], nodes[ends[1]]
            if isinstance(source, Access):
                source.consumers.add(target if isinstance(target, Map) else None)
            if isinstance(target, Access) and isinstance(source, Map):
                target.producer = source
    return State(nodes)
