"""Flattens docc's structures. Each edge at one is rewritten to an edge at a member, which it names under `END_member`.

docc's members have numbers only, so here they are `member_0` and so on, as in its C++.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.docc.emission import PRIMITIVE_CODES, pointer_type, scalar_type
from sdfgtool.formats.docc.memory import EXPRESSIONS, Memory, primitive
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.c_layout import room
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Expr, Ref, const, integer
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Container, Parameter
from sdfgtool.ir.parameters import EXTENT, VOID, is_struct
from sdfgtool.ir.spelling import spell


class _End(NamedTuple):
    """Where an edge meets the access node of the container `name`."""

    edge: Json
    side: str
    name: str
    other: str  # The container at its other end, if there is one.


class _Reached(NamedTuple):
    """A member, and on the way to it each index with its extent and the type of what it steps over."""

    path: str
    type: Json
    steps: tuple[tuple[str, int | None, Json], ...]


def _inner(entry: Json) -> Json:
    return entry["pointee_type" if entry.raw("type") == "pointer" else "element_type"]


def _has_structure(entry: Json) -> bool:
    return bool(entry) and (entry.raw("type") == "structure" or _has_structure(_inner(entry)))


class Structures:
    """`paths` has the structure that a container is or points to, and `slots` the pointer member that one points to."""

    def __init__(self, document: Json, dataflows: Iterable[Json], memory: Memory) -> None:
        self.memory, self.types = memory, dict(document["containers"].items())
        self.definitions = {each["name"].get(str): each for each in document["structures"]}
        self.dataflows = list(dataflows) if self.definitions else []
        self.ends = [end for dataflow in self.dataflows for end in _ends(dataflow)]
        accessed = {end.name: end.edge["base_type"] for end in self.ends if _has_structure(end.edge["base_type"])}
        assigned = {end.name for end in self.ends if end.side == "dst" and end.other}
        declared = {name: entry for name, entry in self.types.items() if _has_structure(entry)}
        opaque = {name: entry for name, entry in accessed.items() if name in memory.arguments}
        self.roots = {name: entry for name, entry in (opaque | declared).items() if name not in assigned}
        self.paths, self.slots = {name: name for name in self.roots}, dict[str, _Reached]()
        self.pointees: dict[str, Json] = {}  # As the edges see them.
        self.indexed: set[str] = set()  # The pointers that lead to several structures.
        self.members: list[str] = []

    @property
    def names(self) -> set[str]:
        """The containers that are gone."""
        return {*self.paths, *self.slots}

    def flatten(self) -> None:
        known = -1
        while known < (known := len(self.names)):
            for end in self.ends:
                self._follow(end)
        for end in self.ends:
            if end.side == "dst" and end.other and end.name in self.names and end.other not in self.names:
                raise Unsupported(f"the pointer {end.name}, which leads into a structure and elsewhere")
        own = [end for end in self.ends if end.name in self.names and not (end.side == "dst" and end.other)]
        dropped = [end for end in own if end.other in self.names]
        reached = [(end, self._reached(end)) for end in own if end.other not in self.names]
        changed = {member.path for end, member in reached if end.side == "dst" or end.other}
        for end, member in reached:
            self._rewrite(end, member, member.path in changed)
        gone = {id(end.edge.value) for end in dropped}
        for dataflow in self.dataflows:
            edges = dataflow.value["edges"] = [each.value for each in dataflow["edges"] if id(each.value) not in gone]
            used = {edge.get(side) for edge in edges for side in ("src", "dst")}
            kept = (
                each
                for each in dataflow["nodes"]
                if each.raw("data") not in self.names or each.raw("element_id") in used
            )
            dataflow.value["nodes"] = [each.value for each in kept]

    def _follow(self, end: _End) -> None:
        """Takes note of a pointer that is set from a structure."""
        if end.side != "src" or not end.other or end.name not in self.names:
            return
        reached, is_loaded = self._reached(end), end.edge.raw("dst_conn") == "deref"
        is_structure = reached.type.raw("type") == "structure"
        if is_loaded:
            uses = (
                each.edge["base_type"] for each in self.ends if each.name == end.other and each.edge is not end.edge
            )
            is_structure = any(map(_has_structure, (reached.type, *uses)))
        if is_structure or (reached.type.raw("type") == "pointer" and not is_loaded):
            if (
                any(index != "0" for index, _, _ in reached.steps)
                or reached.path.partition(".")[0] not in self.memory.arguments
            ):
                raise Unsupported(f"the pointer {end.other} into an array of structures, or into a local one")
            earlier = (
                self.paths.setdefault(end.other, reached.path)
                if is_structure
                else self.slots.setdefault(end.other, reached).path
            )
            if earlier != reached.path:
                raise Unsupported(f"the pointer {end.other}, which leads to both {earlier} and {reached.path}")

    def _reached(self, end: _End) -> _Reached:
        if end.name in self.slots:
            if end.edge.raw("dst_conn") != "deref" or [each.value for each in end.edge["subset"]] != ["0"]:
                raise Unsupported(f"using {self.slots[end.name].path} other than to load that pointer")
            return self.slots[end.name]
        path, entry, steps = self.paths[end.name], end.edge["base_type"], list[tuple[str, int | None, Json]]()
        for at, index in enumerate(each.get(str) for each in end.edge["subset"]):
            if (kind := entry.raw("type")) == "structure":
                members = list(self._definition(entry)["members"])
                if not index.isdecimal() or int(index) >= len(members):
                    raise InvalidProgram(f"the structure {entry.raw('name')} has no member {index}")
                path, entry = f"{path}.member_{int(index)}", members[int(index)]
            elif kind == "array" or (kind == "pointer" and not at):
                length, entry = self._length(entry) if kind == "array" else None, _inner(entry).required()
                steps.append((index, length, entry))
                self.pointees |= {path: entry} if length is None else {}
                self.indexed |= {path} if length is None and index != "0" else set()
            else:
                raise InvalidProgram(f"{path} has too many indices")
        return _Reached(path, entry, tuple(steps))

    def _definition(self, entry: Json) -> Json:
        if (name := entry["name"].get(str)) not in self.definitions:
            raise InvalidProgram(f"unknown structure {name}")
        if self.definitions[name].raw("is_packed"):
            raise Unsupported(f"the packed structure {name}")
        return self.definitions[name]

    def _length(self, array: Json) -> int:
        if (length := integer(EXPRESSIONS.index(array["num_elements"])) or 0) < 1:
            raise Unsupported("an array in or of structures whose length is no positive constant")
        return length

    def _rewrite(self, end: _End, member: _Reached, is_changed: bool) -> None:
        path, memory, edge = member.path, self.memory, end.edge.value
        is_argument, entry = path.partition(".")[0] in memory.arguments, member.type
        edge[f"{end.side}_member"] = path
        if end.name in self.slots:
            if any(each == path or path.startswith(f"{each}.") for each in self.indexed):
                raise Unsupported(f"the pointer {path} in an array of structures")
            edge |= {"dst_conn": "ref", "base_type": entry.value if _inner(entry) else self.types[end.other].value}
            if path not in memory.containers:
                memory.arguments += (path,)
                memory.declare(path, entry)
                self.members.append(path)
            return
        is_many = self.paths[end.name] in self.indexed
        steps = [step for step in member.steps if step[1] is not None or is_many]
        while entry.raw("type") == "array" and end.other:  # An address is taken.
            steps.append(("0", self._length(entry), _inner(entry)))
            entry = _inner(entry)
        if entry.raw("type") != "scalar" or (not is_argument and any(length is None for _, length, _ in member.steps)):
            raise Unsupported(f"using {path} as a whole, or as a structure on the heap")
        dtype = primitive(entry["primitive_type"])
        if not steps and is_changed and (member.steps or end.other):
            steps = [("0", 1, entry)]
        if path not in memory.containers:
            self._declare(path, dtype, steps, is_argument)
        container = memory.containers[path]
        if end.other and container.strides != row_major(container.shape):
            raise Unsupported(f"a pointer to {path}, which lies in an array of structures")
        base = scalar_type(dtype)
        for extent in reversed(container.shape[1:]):
            base = {"type": "array", "element_type": base, "num_elements": spell(extent or ONE)}
        base = pointer_type(dtype) | {"pointee_type": base} if container.shape else base
        edge |= {"subset": [index for index, _, _ in steps], "base_type": base}

    def _declare(self, path: str, dtype: DType, steps: list[tuple[str, int | None, Json]], is_argument: bool) -> None:
        containers, extent = self.memory.containers, f"{path}{EXTENT}0"
        shape = tuple(Ref(extent) if length is None else const(length) for _, length, _ in steps)
        strides: tuple[Expr, ...] = row_major(shape)
        if is_argument:
            strides = tuple(poly(room(self._part("", "", entry)).size // dtype.size).expr() for _, _, entry in steps)
            sizes = [extent] * (Ref(extent) in shape)
            containers |= {name: Container(name, DType.int64) for name in sizes}
            self.members += [path, *sizes]
            self.memory.arguments += (path, *sizes)
        containers[path] = Container(path, dtype, shape, strides)

    def parameters(self, arguments: Iterable[str]) -> tuple[Parameter, ...]:
        """Once the types behind opaque pointers are known."""
        found = [
            self._part(name, name, self.roots[name]) if name in self.roots else Parameter(name) for name in arguments
        ]
        names: dict[str, tuple[Parameter, ...]] = {}
        return tuple(_with_distinct_types(each, names) for each in found) if any(each.type for each in found) else ()

    def _part(self, name: str, path: str, entry: Json) -> Parameter:
        match entry.raw("type"):
            case "scalar":
                return Parameter(name, primitive(entry["primitive_type"]).name)
            case "structure":
                members = enumerate(self._definition(entry)["members"])
                parts = tuple(self._part(f"member_{at}", f"{path}.member_{at}", each) for at, each in members)
                return Parameter(name, re.sub(r"\W|^(?=\d)", "_", entry["name"].get(str)), members=parts)
            case "array":
                inner = self._part(name, path, _inner(entry))
                return replace(inner, length=max(inner.length, 1) * self._length(entry))
            case "pointer" if path in self.pointees:
                inner = self._part(name, path, self.pointees[path])
                return replace(inner, pointers=("many" if path in self.indexed or inner.length else "one",), length=0)
            case "pointer" if path in self.memory.containers:
                return Parameter(name, self.memory.containers[path].dtype.name, ("many",))
            case "pointer":
                is_plain = (
                    _inner(entry).raw("type") == "scalar"
                    and _inner(entry).raw("primitive_type") in PRIMITIVE_CODES.values()
                )
                return (
                    replace(self._part(name, path, _inner(entry)), pointers=("many",))
                    if is_plain
                    else Parameter(name, VOID, ("one",))
                )
        raise Unsupported(f"the type {entry.raw('type')} in a structure")


def _with_distinct_types(part: Parameter, names: dict[str, tuple[Parameter, ...]]) -> Parameter:
    """What is known of a structure's pointers can differ from one use to the next."""
    if not is_struct(part):
        return part
    members, name = tuple(_with_distinct_types(each, names) for each in part.members), part.type
    while names.setdefault(name, members) != members:
        name = f"{part.type}_{len(names)}"
    return replace(part, type=name, members=members)


def _ends(dataflow: Json) -> list[_End]:
    nodes = (node for node in dataflow["nodes"] if node.raw("type") == "access_node")
    data = {node["element_id"].get(int): node["data"].get(str) for node in nodes}
    return [
        _End(edge, side, data[edge[side].get(int)], data.get(edge[other].get(int), ""))
        for edge in dataflow["edges"]
        for side, other in (("src", "dst"), ("dst", "src"))
        if edge[side].get(int) in data
    ]
