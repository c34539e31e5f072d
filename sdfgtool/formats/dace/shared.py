"""What the SDFGs of one file have in common while it is read: ids, names, and what is known of each container."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import orjson

from sdfgtool.analysis.findings import Findings
from sdfgtool.formats.dace.forms import Form, StructNames
from sdfgtool.formats.document import Json
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Container, Message, Node, Parameter, Source


@dataclass
class Team:
    """The threads of a `CPU_Persistent` map. They share out the maps inside it, which have `shared_effects`."""

    shares_work: bool = False
    shared_effects: int = 0


@dataclass
class Shared:
    """`since_2` tells which version's meanings hold."""

    since_2: bool
    findings: Findings = field(default_factory=Findings)
    draft: Draft = field(default_factory=Draft)
    ids: dict[int, int] = field(default_factory=dict)  # By the identity of an element's JSON object.
    arguments: dict[str, None] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)  # Arguments whose names were given away before they were met.
    lifetimes: dict[str, str] = field(default_factory=dict)  # Of the transients that some sequence may own.
    homes: dict[str, int] = field(default_factory=dict)  # The id of the nested SDFG that declares a container.
    open_sequences: frozenset[int] = frozenset()  # The states, map bodies and nested SDFGs being read.
    around: dict[str, frozenset[int]] = field(default_factory=dict)  # Those that hold all of a container's nodes.
    zeroed: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)  # Containers made for map parameters.
    busy: set[str] = field(default_factory=set)  # Those of them that cannot be used again just now.
    map_bodies: set[int] = field(default_factory=set)
    resolved: list[str] = field(default_factory=list)  # The target of each write with conflict resolution.
    extrema: set[int] = field(default_factory=set)  # The ids of those writes that take a float's minimum or maximum.
    thread_local: set[str] = field(default_factory=set)
    team: Team | None = None
    reading: Callable[[], Node | None] = lambda: None  # The element that a warning is about.
    ordered: int = 0  # Counts the statements that two threads must not run at once.
    constants: dict[int, Container] = field(default_factory=dict)  # By the identity of their JSON.
    code: dict[str, dict[object, str]] = field(default_factory=dict)  # C++ by its kind, and by what it is once for.
    grids: dict[object, Message] = field(default_factory=dict)  # What makes each process grid.
    structures: dict[str, Parameter | None] = field(default_factory=dict)  # None for a transient.
    shadows: dict[str, str] = field(default_factory=dict)  # Each with the container that it sees as another type.
    struct_names: StructNames = field(default_factory=StructNames)
    changed_members: frozenset[str] = frozenset()  # Numbers that the caller sees change, which makes them arrays.
    _numbers: dict[str, int] = field(default_factory=dict)

    def add(self, container: Container) -> Container:
        """Declares the container, under a numbered name if its own is taken."""
        containers, wanted = self.draft.containers, container.name
        if wanted in containers:
            number = self._numbers.get(wanted, 0)
            while f"{wanted}_{number}" in containers:
                number += 1
            self._numbers[wanted] = number
            container = replace(container, name=f"{wanted}_{number}")
        containers[container.name] = container
        return container

    def add_structure(self, wanted: str, form: Form, is_argument: bool, dtype: object) -> str:
        """Gives the name with which those of its members start."""
        choices = (wanted, *(f"{wanted}_{number}" for number in range(len(self.structures))))
        name = next(each for each in choices if each not in self.structures)
        self.structures[name] = (
            replace(self.struct_names.parameter(name, form), origin=orjson.dumps(dtype).decode() if dtype else "")
            if is_argument
            else None
        )
        return name

    @contextmanager
    def inside(self, sequence_id: int) -> Iterator[None]:
        outer = self.open_sequences
        self.open_sequences = outer | {sequence_id}
        try:
            yield
        finally:
            self.open_sequences = outer

    @contextmanager
    def forming_team(self) -> Iterator[Team]:
        outer, self.team = self.team, Team()
        try:
            yield self.team
        finally:
            self.team = outer

    @contextmanager
    def sharing_out(self) -> Iterator[None]:
        """Around a concurrent map. In a team, each of its iterations runs on one thread only."""
        team, effects, self.team = self.team, self.effects, None
        try:
            yield
        finally:
            self.team = team
            if team:
                team.shares_work, team.shared_effects = True, team.shared_effects + self.effects - effects

    def note_access(self, name: str) -> None:
        known = self.around.get(name)
        self.around[name] = self.open_sequences if known is None else known & self.open_sequences

    @property
    def effects(self) -> int:
        """Counts the statements that do more when they run twice."""
        return self.ordered + len(self.resolved)

    def number(self, sdfg: Json) -> None:
        """Region by region, in the file's order: each block followed by its nodes and edges, then the transitions."""
        for region in subregions(sdfg):
            for block in region["nodes"]:
                self._give_id(block)
                if block.value.get("type") == "SDFGState":
                    self._number_state(block)
            for edge in region["edges"]:
                self._give_id(edge)

    def _number_state(self, state: Json) -> None:
        for node in state["nodes"]:
            self._give_id(node)
            if node.value.get("type") not in ("AccessNode", "Tasklet"):
                attributes = node["attributes"]
                self.draft.last_id += max(len(attributes.field("params", list, [])) - 1, 0)
                if nested := attributes["sdfg"]:
                    self.number(nested)
        for edge in state["edges"]:
            self._give_id(edge)

    def _give_id(self, entry: Json) -> None:
        if type(entry.value) is not dict:
            entry.required().get(dict)
        self.ids[id(entry.value)] = self.draft.next_id()


def subregions(entry: Json) -> Iterator[Json]:
    """The region and all the regions in it, not counting nested SDFGs."""
    yield entry
    for block in entry["nodes"]:
        if block.raw("type") != "SDFGState":
            yield from subregions(block)
    for _, region in branches(entry):
        yield from subregions(region)


def branches(entry: Json) -> list[tuple[Json, Json]]:
    pairs = [list(branch) for branch in entry["branches"]]
    if any(len(pair) != 2 for pair in pairs):
        raise entry["branches"].fault("expected pairs of a condition and a region")
    return [(condition, region) for condition, region in pairs]


def source_of(attributes: Json, files: list[str]) -> Source | None:
    if attributes.raw("debuginfo") is None:
        return None
    info = attributes["debuginfo"]
    if (line := info.field("start_line", int, 0)) <= 0:
        return None
    index = info.field("file_index", int, -1)
    return Source(files[index] if 0 <= index < len(files) else info.field("filename", str, ""), line)
