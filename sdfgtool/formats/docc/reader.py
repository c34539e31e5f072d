"""Reads a docc file, keeping its ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import get_args

from sdfgtool.analysis.findings import Findings
from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.c_loops import counted_loop, keep_final_values, while_loop
from sdfgtool.formats.docc.dataflow import read_block
from sdfgtool.formats.docc.graph import Graph, element
from sdfgtool.formats.docc.memory import EXPRESSIONS, Memory, layout
from sdfgtool.formats.docc.structures import Structures
from sdfgtool.formats.docc.targets import Binding, Targets
from sdfgtool.formats.docc.variables import declare_global, declare_result, returned, with_first_values
from sdfgtool.formats.document import Json
from sdfgtool.formats.ownership import place_locals
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import FALSE, TRUE, Expr, Ref, names
from sdfgtool.ir.nodes import (
    Axis,
    Block,
    Effect,
    If,
    Jump,
    Loop,
    LoopKind,
    Node,
    Operation,
    Program,
    Schedule,
    Sequence,
    Statement,
    Tasklet,
    Threads,
    While,
)
from sdfgtool.ir.tree import every, walk, written

_SCHEDULES: dict[str, Schedule] = {"SEQUENTIAL": "sequential", "CPU_PARALLEL": "parallel", "VECTORIZE": "vector"}


def read(document: Json, findings: Findings) -> Program:
    draft = Draft()
    draft.last_id = document["element_counter"].get(int)
    _check_ids(document["root"].required(), draft.last_id)
    arguments = tuple(name.get(str) for name in document["arguments"].required())
    memory = Memory(draft, arguments)
    structures = Structures(
        document, (node["dataflow"] for node in _control_flow(document["root"]) if node["dataflow"]), memory
    )
    structures.flatten()
    linkages = {each["name"].get(str): each["linkage_type"].value for each in document["externals"]}
    declare_result(document["return_type"], memory)
    for name, entry in document["containers"].items():
        try:
            if name in linkages and entry.raw("type") != "function":
                declare_global(name, entry, linkages[name], memory)
            elif name not in linkages and name not in structures.names:
                memory.declare(name, entry)
        except InvalidProgram as error:
            findings.add(f"container {name}: {error}")
    if memory.opaque:
        _learn_pointee_types(document["root"], memory)

    passed = [name for name in memory.arguments if "." not in name and name not in memory.refused]
    arguments = memory.arguments = tuple(
        name for name in (*passed, *structures.members) if name not in structures.names
    )
    start = tuple(memory.follow(Targets(document["root"], _bindings(document["root"], memory), arguments)))
    body = _Reader(memory, findings).sequence(document["root"])
    if start:
        body = replace(body, children=(Block(start, id=draft.private_id()), *body.children))
    body = with_first_values(keep_final_values(draft, body), memory)
    memory.drop_pointers()
    # What only a map's body uses is private to each iteration, though docc declares it with everything else.
    reduced = {loop.body.id: loop.reductions for loop in every(Loop, body) if loop.kind != "for"}

    def confines(name: str, sequence: Sequence) -> bool:
        if sequence.id not in reduced or name in reduced[sequence.id]:
            return False
        return name not in memory.allocated_in or sequence.id in memory.allocated_in[name]

    transients = [
        name
        for name, each in draft.containers.items()
        if name not in arguments and not (each.persistent or each.values)
    ]
    body = place_locals(draft, body, transients, confines, _only_updated(body))
    return replace(
        draft.finish(body),
        name=document["name"].get(str),
        arguments=tuple(name for name in arguments if name not in memory.refused),
        parameters=structures.parameters(passed),
        transitions=bool(document["root"]["transitions"]),
    )


def _schedule(entry: Json) -> tuple[Schedule, Threads | None]:
    name, properties = entry["value"].get(str, "SEQUENTIAL"), entry["properties"]
    if name in _SCHEDULES:
        return _SCHEDULES[name], None
    if name.removesuffix("_Offload") not in ("CUDA", "ROCM"):
        raise Unsupported(f"the schedule {name}")
    level = properties["target_level"].get(str, "X_GRID") if name.endswith("_Offload") else ""
    size, dimension = (
        properties["parallel_size" if level else "block_size"].get(str, "32"),
        properties["dimension"].get(str, "0"),
    )
    if not size.isdecimal() or len(size) > 9 or dimension not in ("0", "1", "2"):
        raise Unsupported(f"a GPU schedule with the size {size} and the dimension {dimension}")
    threads = Threads(get_args(Axis)[int(dimension)], int(size), "CUDA" if name.startswith("CUDA") else "ROCM", level)
    return "gpu_device" if not level or level.endswith("GRID") else "gpu_block", threads


def _control_flow(entry: Json) -> Iterator[Json]:
    """The node and all below it."""
    yield entry
    bodies = (holder["root"] for holder in (entry, *entry["branches"]) if holder["root"])
    for child in (*entry["children"], *entry["transitions"], *bodies):
        yield from _control_flow(child)


def _check_ids(root: Json, counter: int) -> None:
    """Recipes name elements by id, and new ids continue from the counter."""
    ids = Counter(
        each["element_id"].get(int)
        for node in _control_flow(root)
        for each in (node, *node["dataflow"]["nodes"], *node["dataflow"]["edges"])
    )
    for element_id, count in ids.items():
        if count > 1:
            raise InvalidProgram(f"{count} elements have the id {element_id}")
    if max(ids) > counter or min(ids) < 0:
        raise InvalidProgram(
            f"ids run from {min(ids)} to {max(ids)}, but must lie between 0 and element_counter, {counter}"
        )


def _learn_pointee_types(root: Json, memory: Memory) -> None:
    """An opaque pointer has the type as which it is first accessed."""
    for dataflow in (node["dataflow"] for node in _control_flow(root)):
        with suppress(InvalidProgram):  # Reported when the block is read.
            data = {element(node).id: node["data"].get(str, "") for node in dataflow["nodes"]}
            for edge in dataflow["edges"]:
                for end in ("src", "dst"):
                    memory.learn_type(
                        edge[f"{end}_member"].get(str, data.get(edge[end].get(int), "")),
                        layout(edge["base_type"]).dtype,
                    )


def _bindings(root: Json, memory: Memory) -> dict[int, list[Binding]]:
    found: dict[int, list[Binding]] = {}
    for block in _control_flow(root):
        with suppress(InvalidProgram):  # Reported when the block is read.
            if any(
                edge["dst_conn"].value == "ref" or edge["src_conn"].value == "_ret"
                for edge in block["dataflow"]["edges"]
            ):
                graph = Graph(block["dataflow"], memory, Findings())
                found[element(block).id] = [_binding(graph, node_id) for node_id in graph.order()]
    return found


def _binding(graph: Graph, node_id: int) -> Binding:
    if graph.nodes[node_id]["code"].value == "Malloc":
        return Binding(node_id, graph.name_at(graph.outputs(node_id, "_ret")[0], "dst"))
    for edge in graph.references(node_id):
        offsets = [*(index.value for index in edge["subset"]), edge["base_type"]["offset"].value or "0"]
        return Binding(
            node_id, graph.name_at(edge, "dst"), graph.name_at(edge, "src"), any(each != "0" for each in offsets)
        )
    return Binding(node_id)


def _only_updated(body: Sequence) -> set[str]:
    """The scalars that nothing gives a first value. docc's frontend counts on 0 for the result of `einsum("i,i->")`."""
    updated: set[str] = set()
    assigned: set[str] = set()
    for node in walk(body):
        if isinstance(node, Tasklet) and node.target.is_scalar and node.target.name in names(node.value):
            updated.add(node.target.name)
        elif isinstance(node, Operation | Effect):
            assigned |= written(node)
    return updated - assigned


class _Reader:
    def __init__(self, memory: Memory, findings: Findings) -> None:
        self.memory, self.draft, self.findings = memory, memory.draft, findings

    def sequence(self, entry: Json) -> Sequence:
        children: list[Statement] = []
        outer = self.memory.open_sequences
        transitions = iter(entry["transitions"])
        for child in entry["children"].required():
            self.memory.open_sequences = (*outer, element(entry).id)
            with self.findings.catching(element(child)):
                children += self.statements(child)
            if (transition := next(transitions, None)) and transition["assignments"].value:
                with self.findings.catching(element(transition)):
                    children.append(self.assignments(transition))
        self.memory.open_sequences = outer
        return Sequence(tuple(children), id=element(entry).id)

    def statements(self, entry: Json) -> list[Statement]:
        at = element(entry)
        match entry["type"].get(str):
            case "sequence":
                return [self.sequence(entry)]
            case "block":
                return read_block(entry, self.memory, self.findings)
            case "assignment_block":
                return [self.assignments(entry)]
            case "if_else":
                bodies = tuple(self.sequence(branch["root"]) for branch in entry["branches"])
                conditions = tuple(self.condition(branch["condition"], at) for branch in entry["branches"])
                return [If(conditions, bodies, id=at.id, source=at.source)]
            case "for" | "map":
                body = self.sequence(entry["root"])
                with self.findings.catching(at):
                    return self.loop(entry, body)
                return [While(FALSE, body, id=at.id, source=at.source)]  # Its body may hold further faults.
            case "while":
                return [While(TRUE, self.sequence(entry["root"]), id=at.id, source=at.source)]
            case "break" | "continue" | "return" as kind:
                return [*returned(entry, self.memory), Jump(kind, id=at.id, source=at.source)]
            case other:
                raise Unsupported(f"control flow of type {other}")

    def assignments(self, entry: Json) -> Block:
        at = element(entry)
        values = {each["symbol"].get(str): EXPRESSIONS.value(each["expression"]) for each in entry["assignments"]}
        for name, value in values.items():
            if others := (names(value) - {name}) & values.keys():
                raise InvalidProgram(f"{name} is assigned from {min(others)}, which is assigned at the same time")
        tasklets = (
            Tasklet(Ref(name), values[name], id=self.draft.private_id(), source=at.source) for name in sorted(values)
        )
        return Block(tuple(tasklets), "assignments", id=at.id, source=at.source)

    def condition(self, entry: Json, at: Node) -> Expr:
        with self.findings.catching(at):
            return EXPRESSIONS.value(entry)
        return FALSE

    def loop(self, entry: Json, body: Sequence) -> list[Statement]:
        at, var = element(entry), entry["indvar"].get(str)
        init, condition, update = (EXPRESSIONS.value(entry[key]) for key in ("init", "condition", "update"))
        schedule, threads = _schedule(entry["schedule_type"])
        if not (counted := counted_loop(self.draft, at, var, init, condition, update, body)):
            return [
                self.draft.assignment(Ref(var), init),
                while_loop(self.draft, at, condition, body, [(Ref(var), update)]),
            ]
        *before, loop = counted
        assert isinstance(loop, Loop)
        kind: LoopKind = (
            "map" if entry["type"].value == "map" else "reduce" if entry["sub_type"].value == "reduce" else "for"
        )
        reduced = (each["container"].get(str) for each in entry["reductions"])
        reductions = tuple(dict.fromkeys(target for name in reduced for target in self.memory.targets.of(name)))
        unroll = entry["schedule_type"]["properties"]["unroll"].value == "full"
        return [
            *before,
            replace(loop, kind=kind, schedule=schedule, reductions=reductions, unroll=unroll, threads=threads),
        ]
