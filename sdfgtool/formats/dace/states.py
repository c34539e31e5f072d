"""A state as a sequence: its maps and consume scopes lifted into loops, and the rest in blocks between them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import get_args

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.bindings import Descriptor, owned
from sdfgtool.formats.dace.cpp import condition_of
from sdfgtool.formats.dace.generation import generation_order
from sdfgtool.formats.dace.graph import Edge, Vertex, read_graph
from sdfgtool.formats.dace.library import read_library_node
from sdfgtool.formats.dace.memlets import Memlets, Port
from sdfgtool.formats.dace.messages import communicates, read_message
from sdfgtool.formats.dace.references import Reference, Undecided
from sdfgtool.formats.dace.resolutions import in_any_order
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.settings import read_setting, sets_reference
from sdfgtool.formats.dace.streams import StreamCopies, pop, while_popping
from sdfgtool.formats.dace.tasklets import read_tasklet
from sdfgtool.formats.dace.units import Unit, in_order
from sdfgtool.formats.dace.writes import Piece, assignment, beside, copy, in_blocks
from sdfgtool.formats.document import Json
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Ref, Slice, const, negate
from sdfgtool.ir.nodes import Axis, Foreign, If, Loop, LoopKind, Node, Schedule, Sequence, Statement, Tasklet, Threads
from sdfgtool.ir.tree import every, mentioned

ReadNested = Callable[[Vertex, list[Port], list[Port], Scope], Sequence]
_SCHEDULES: dict[str, Schedule] = {
    **dict.fromkeys(("Default", "GPU_Default", "SVE_Map"), "auto"),
    **dict.fromkeys(("Sequential", "Unrolled"), "sequential"),
    "CPU_Multicore": "parallel",
    **dict.fromkeys(("GPU_Device", "GPU_Persistent"), "gpu_device"),
    **dict.fromkeys(("GPU_ThreadBlock", "GPU_ThreadBlock_Dynamic"), "gpu_block"),
}


def read_state(entry: Json, scope: Scope, read_nested: ReadNested) -> list[Statement]:
    if entry.raw("nodes") == [] and entry.raw("edges") == []:
        return []
    at = scope.place(entry)
    if entry["attributes"].raw("symbol_instrument") == "Restore":
        raise Unsupported("restoring symbols from a data report")
    children = _State(read_graph(entry, scope), scope, read_nested).contents(None, at.id)
    return [Sequence(children, kind="state", id=at.id, label=at.label)] if children else []


class _State:
    def __init__(self, vertices: list[Vertex], scope: Scope, read_nested: ReadNested) -> None:
        self.scope, self.read_nested, self.memlets = scope, read_nested, Memlets(scope)
        self.shared, self.findings, self.draft = scope.shared, scope.shared.findings, scope.draft
        self.streams, self.generated = StreamCopies(scope), cache(partial(generation_order, vertices))
        self.members: dict[Vertex | None, list[Vertex]] = defaultdict(list)
        for vertex in vertices:
            self.members[vertex.parent].append(vertex)

    def contents(self, parent: Vertex | None, sequence_id: int) -> tuple[Statement, ...]:
        pieces: list[Piece] = []
        with self.shared.inside(sequence_id):
            for unit in in_order(self.members[parent], parent, self.memlets, self.generated):
                self.shared.reading = partial(getattr, unit, "at")
                try:
                    pieces += self.for_each_target(unit, self.unit)
                except InvalidProgram as error:
                    self.findings.add(str(error), unit.at)
        return in_blocks(pieces, self.draft)

    def for_each_target(self, unit: Unit, read: Callable[[Unit], list[Piece]]) -> list[Piece]:
        """Reads the unit, in one branch for each container that a reference among its operands may point to."""
        reference: Reference
        try:
            return read(unit)
        except Undecided as undecided:
            reference = undecided.reference
        bodies, last = [], len(reference.targets) - 1
        try:
            for reference.chosen in range(last + 1):
                if reference.chosen:
                    self.renumber(unit)
                bodies.append(self.draft.sequence(in_blocks(self.for_each_target(unit, read), self.draft)))
        finally:
            reference.chosen = None
        conditions = (*map(reference.points_to, range(last)), TRUE)
        return [If(conditions, tuple(bodies), id=self.draft.private_id(), source=unit.at.source)]

    def renumber(self, unit: Unit) -> None:
        unit.id = self.draft.next_id()
        if isinstance(unit, Vertex) and (nested := unit.attributes["sdfg"]):
            self.shared.number(nested)

    def unit(self, unit: Unit) -> list[Piece]:
        if isinstance(unit, Edge):
            return self.copy(unit)
        if unit.is_entry:
            return (self.map if unit.kind == "MapEntry" else self.consume)(unit) if unit.is_sound else []
        if unit.kind == "Tasklet" and self.scope.references and unit.is_sound and sets_reference(unit):
            return read_setting(unit, self.memlets)
        if not (ports := self.memlets.ports(unit)) or not unit.is_sound:
            return []
        match unit.kind:
            case "Tasklet":
                return read_tasklet(unit, *ports, self.scope)
            case "LibraryNode" if communicates(unit):
                return read_message(unit, *ports, self.scope)
            case "LibraryNode" | "Reduce":
                return read_library_node(unit, *ports, self.scope)
            case "NestedSDFG":
                return [self.read_nested(unit, *ports, self.scope)]
            case "EmptyTasklet":
                return []
        raise Unsupported(f"a node of type {unit.kind}")

    def copy(self, edge: Edge) -> list[Piece]:
        source, last = edge.first().source, edge.last()
        at = Node(id=edge.id, source=last.target.source or source.source or edge.at.source)
        if last.target_connector == "set" and (reference := self.scope.references.get(last.target.data)):
            settings = reference.redirection(self.memlets.origin(edge))
            return [assignment(target, value, beside(at, self.scope)) for target, value in settings]
        if last.target_connector == "set" and self.scope.structures.has(last.target.data):
            raise Unsupported(f"setting {last.target.data}, a reference in a structure")
        (origin, destination), *members = self.memlets.copies(edge)
        if origin.is_stream or destination.is_stream:
            return self.streams.copy(origin, destination, at)
        others = (piece for ends in members for piece in copy(*ends, beside(at, self.scope), self.scope))
        return [*copy(origin, destination, at, self.scope), *others]

    def check_outer_memlets(self, entry: Vertex) -> None:
        """They only summarise the inner ones, so their ranges are not read."""
        for edge in (*entry.incoming, *(edge for vertex in entry.exits for edge in vertex.outgoing)):
            try:
                if edge.data:
                    self.scope.check_rank(edge.data, edge.memlet["subset"])
            except InvalidProgram as error:
                self.findings.add(str(error), edge.at)

    def loads(self, entry: Vertex, in_force: ExitStack) -> list[Piece]:
        """An entry's own connectors each read one element, and name it for the range and the body."""
        return [
            piece
            for edge in entry.incoming
            if edge.data and not edge.target_connector.startswith("IN_")
            for piece in self.load(edge, in_force)
        ]

    def load(self, edge: Edge, in_force: ExitStack) -> list[Piece]:
        loaded = Ref(self.scope.declare(edge.target_connector, self.scope.descriptor(edge.data).dtype))

        def read(_: Unit) -> list[Piece]:
            return [Tasklet(loaded, self.memlets.source(edge).ref, id=edge.id, source=edge.target.source)]

        pieces = self.for_each_target(edge, read)
        in_force.enter_context(self.scope.naming(edge.target_connector, loaded))
        return pieces

    def bounds(self, dimension: Json, entry: Vertex) -> Slice:
        with self.findings.catching(entry.at):
            return self.scope.subsets.range(dimension)
        return Slice(ZERO, ZERO, ONE)  # The body may hold further faults.

    def map(self, entry: Vertex) -> list[Piece]:
        attributes, shared = entry.attributes, self.shared
        if (spelled := attributes.field("schedule", str, "Default")) == "CPU_Persistent":
            return self.team(entry)
        if spelled not in _SCHEDULES:
            raise Unsupported(f"the schedule {spelled}")
        parameters, ranges = list(attributes["params"]), list(attributes["range"]["ranges"])
        if not 0 < len(parameters) == len(ranges):
            raise InvalidProgram(f"the map has {len(parameters)} parameters but {len(ranges)} ranges")
        self.check_outer_memlets(entry)
        first_resolved, ordered, body_id = len(shared.resolved), shared.ordered, self.draft.private_id()
        schedule, changes = _SCHEDULES[spelled], self.scope.changes
        with ExitStack() as in_force:
            if schedule != "sequential":
                in_force.enter_context(shared.sharing_out())
            loads = self.loads(entry, in_force)
            headers = [
                (self.bounds(bounds, entry), in_force.enter_context(self.scope.parameter(name.get(str))))
                for name, bounds in zip(parameters, ranges, strict=True)
            ]
            body = Sequence(self.contents(entry, body_id), id=body_id)
        shared.map_bodies.add(body.id)
        if (shared.ordered > ordered or self.scope.changes > changes) and not schedule.startswith("gpu"):
            schedule = "sequential"
        reductions: tuple[str, ...] = ()
        if schedule != "sequential":
            body, reductions = self.reducing(body, [var for _, var in headers], first_resolved)
        kind: LoopKind = "for" if schedule == "sequential" else "reduce" if reductions else "map"
        label, source = attributes.field("label", str, ""), entry.source
        grid = _threads(attributes["gpu_block_size"], len(headers)) if schedule == "gpu_device" else {}
        for position, (bounds, var) in reversed(list(enumerate(headers))):
            header = var, bounds.start, bounds.stop, body, bounds.step, kind, schedule, reductions
            loop = Loop(*header, threads=grid.get(position), id=entry.id + position, label=label, source=source)
            body = self.draft.sequence([loop])
        return [*loads, *body.children]

    def reducing(self, body: Sequence, parameters: list[str], first_resolved: int) -> tuple[Sequence, tuple[str, ...]]:
        """The body of a concurrent map, and the containers in which its iterations resolve conflicts."""
        body, apart = in_any_order(body, self.shared.extrema, parameters)
        return body, tuple(name for name in dict.fromkeys(self.shared.resolved[first_resolved:]) if name not in apart)

    def team(self, entry: Vertex) -> list[Piece]:
        """Each thread runs a `CPU_Persistent` map's body once, with its number as the parameter, whatever the range."""
        attributes, shared, scope, at = entry.attributes, self.shared, self.scope, entry.at
        size, parameters = attributes.field("omp_num_threads", int, 0), list(attributes["params"])
        if not parameters:
            raise InvalidProgram("the map has no parameter")
        self.check_outer_memlets(entry)
        first_resolved, effects, ordered = len(shared.resolved), shared.effects, shared.ordered + scope.changes
        count, body_id = Ref(scope.declare("threads", DType.int32)), self.draft.private_id()
        with ExitStack() as in_force:
            loads, team = self.loads(entry, in_force), in_force.enter_context(shared.forming_team())
            number = in_force.enter_context(scope.parameter(parameters[0].get(str)))
            in_force.enter_context(scope.naming("__omp_num_threads", const(size) if size > 0 else count))
            body = Sequence(self.contents(entry, body_id), id=body_id)
        shared.map_bodies.add(body_id)
        if any(re.search(r"\bomp[_ ]", node.code) for node in every(Foreign, body)):
            raise Unsupported("C++ that uses OpenMP in a CPU_Persistent map")
        is_ordered = shared.ordered + scope.changes > ordered
        has_own_effects = shared.effects - effects > team.shared_effects
        if size > 0 and not team.shares_work:
            body, reductions = (body, ()) if is_ordered else self.reducing(body, [number], first_resolved)
            kind: LoopKind = "for" if is_ordered else "reduce" if reductions else "map"
            schedule: Schedule = "sequential" if is_ordered else "parallel"
            header = number, ZERO, const(size), body, ONE, kind, schedule, reductions
            return [*loads, Loop(*header, id=at.id, label=at.label, source=at.source)]
        if has_own_effects or mentioned(body) & {number, count.name}:
            cause = "how its threads share the maps in it" if size > 0 else "the number of threads; set omp_num_threads"
            raise Unsupported(f"a CPU_Persistent map whose result depends on {cause}")
        return [*loads, body]

    def consume(self, entry: Vertex) -> list[Piece]:
        """One processing element takes all chunks, which is among the orders that DaCe allows."""
        attributes, scope, at = entry.attributes, self.scope, entry.at
        inlet = entry.inlets.get("IN_stream")
        if inlet is None or not (stream := self.memlets.source(inlet)).is_stream:
            raise InvalidProgram("no stream leads to IN_stream of the consume scope")
        size, dtype = const(max(attributes.field("chunksize", int, 1), 1)), stream.binding.container.dtype
        chunk = scope.temporary("element", dtype, () if size == ONE else (size,))
        self.memlets.popped[entry] = owned(Descriptor(inlet.data, dtype, (size,)), scope.containers[chunk.name])
        body_id, popping = self.draft.private_id(), pop(stream, chunk, at, scope)
        count = ONE if size == ONE else popping.outputs[2]
        with ExitStack() as in_force:
            loads = self.loads(entry, in_force)
            is_done = condition_of(attributes["condition"])
            condition = negate(scope.code.read(is_done)) if is_done else TRUE
            in_force.enter_context(scope.naming(attributes.field("pe_index", str, ""), ZERO))
            in_force.enter_context(scope.naming(f"__dace_{attributes.field('label', str, '')}_numelems", count))
            body = Sequence(self.contents(entry, body_id), id=body_id)
        self.shared.map_bodies.add(body_id)
        popping = replace(popping, id=self.draft.private_id())  # Recipes count on the body's ids coming first.
        return [*loads, while_popping(popping, condition, [body], at, self.draft)]


def _threads(block_size: Json, rank: int) -> dict[int, Threads]:
    """By the position of a map's parameter. The last one runs along x."""
    sizes = [int(text) for each in block_size if (text := str(each.value)).isdecimal() and int(text)]
    if not sizes or len(sizes) < len(list(block_size)) or rank > len(get_args(Axis)):
        return {}
    return {rank - 1 - at: Threads(axis, [*sizes, 1, 1][at]) for at, axis in enumerate(get_args(Axis)[:rank])}
