"""The order in which the parts of a state or of a map run. Each inner map counts as one, and so does each copy."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, pairwise

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.callbacks import is_callback
from sdfgtool.formats.dace.compounds import Compound
from sdfgtool.formats.dace.conflicts import copied_region, precedences
from sdfgtool.formats.dace.cpp import assigned_names, code_of
from sdfgtool.formats.dace.graph import Edge, Vertex
from sdfgtool.formats.dace.grid_code import DISTRIBUTED
from sdfgtool.formats.dace.memlets import Memlets
from sdfgtool.formats.dace.messages import communicates
from sdfgtool.formats.dace.references import Undecided
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.ordering import execution_order

Unit = Vertex | Edge
Rank = tuple[int, int]
_UNSEEN, _STREAMS = "<unseen>", "<streams>"  # Each counts as one container.


def in_order(
    members: list[Vertex], parent: Vertex | None, memlets: Memlets, generated: Callable[[], dict[Vertex, int]]
) -> list[Unit]:
    """The `members` of this scope that compute, and its copies. `generated` gives the order in which DaCe has them."""
    units: dict[int, Unit] = {}
    predecessors: dict[int, list[int]] = {}
    accesses: dict[int, str] = {}

    def sources(edges: list[Edge]) -> list[int]:
        """A map has the id of its entry."""
        return [(edge.source.entry or edge.source).id for edge in edges if edge.source is not parent]

    for vertex in members:
        if vertex.entry:
            continue
        if vertex.kind != "AccessNode":
            units[vertex.id], predecessors[vertex.id] = vertex, sources(vertex.incoming)
            continue
        copies = []
        try:
            accesses[vertex.id] = _access(vertex, memlets)
            leaving = [edge for edge in vertex.outgoing if edge.target.entry] if parent else []
            copies = [edge for edge in vertex.incoming + leaving if memlets.is_copy(edge)]
        except InvalidProgram as error:
            memlets.scope.shared.findings.add(str(error), vertex.at)
        predecessors[vertex.id] = [edge.id for edge in copies if edge.target is vertex]
        predecessors[vertex.id] += sources([edge for edge in vertex.incoming if edge not in copies])
        for copy in copies:  # A memlet without data orders the copies into its access node too.
            ordering = [edge for edge in vertex.incoming if not edge.data and copy.target is vertex]
            units[copy.id], predecessors[copy.id] = copy, sources([copy, *ordering])
    for edge in parent.outgoing if parent else ():
        if edge.target.entry and memlets.is_copy(edge):
            units[edge.id], predecessors[edge.id] = edge, []
    if len(units) < 2:
        return list(units.values())
    scope = memlets.scope
    # The access nodes of a map lie outside it. Stand-ins for them make reads precede writes inside it too.
    stand_ins = count(-1, -1)
    for unit_id, unit in units.items() if parent else ():
        incoming, outgoing = _edges(unit)
        is_copy = isinstance(unit, Edge)  # Its memlet may name the inner end.
        for edge in incoming:
            if edge.data and edge.source is parent:
                predecessors[unit_id].append(read := next(stand_ins))
                accesses[read], predecessors[read] = _root(edge.first().source.data if is_copy else edge.data), []
        for edge in outgoing:
            if edge.data and edge.target.entry is parent:
                predecessors[write := next(stand_ins)] = [unit_id]
                accesses[write] = _root(edge.last().target.data if is_copy else edge.data)
    # Only for arrays does a read go before a write that no edge orders.
    streams = {node for node, name in accesses.items() if _is_stream(name, scope)}
    memories = accesses | {node: f"queue {node}" for node in streams}

    def among(nodes: Iterable[int]) -> list[Unit]:
        return [units[node] for node in nodes if node in units]

    own, positions = execution_order(predecessors, memories), generated()
    order = among(own)
    ranks = {unit.id: _rank(unit, positions) for unit in order}
    if not streams and all(ranks[left.id] <= ranks[right.id] for left, right in pairwise(order)):
        return order
    if streams or _is_order_felt(order, ranks, scope):
        waiting = {unit.id for unit in order if _waits(unit, scope)}
        by_rank = sorted(predecessors, key=lambda node: (node in waiting, ranks.get(node, (-1, 0))))
        theirs = among(execution_order({node: predecessors[node] for node in by_rank}, memories))
        if theirs != order:  # Only what conflicts follows DaCe, since recipes count on the places of the rest.
            ahead = _conflicts(theirs, predecessors, accesses, memlets)
            order = among(execution_order({node: predecessors[node] + ahead.get(node, []) for node in own}, {}))
    _warn_of_overtaken_writes(order, ranks, scope)
    return order


def _conflicts(
    order: list[Unit], predecessors: dict[int, list[int]], accesses: dict[int, str], memlets: Memlets
) -> dict[int, list[int]]:
    """For each unit, those before it that it conflicts with. Code that acts unseen conflicts with all."""
    scope = memlets.scope
    reads = {unit.id: {_UNSEEN} for unit in order}
    writes = {unit.id: {_UNSEEN} if isinstance(unit, Vertex) and _acts_unseen(unit, scope) else set() for unit in order}
    for node, sources in predecessors.items():
        for source in sources:
            unit, access, uses = (node, source, reads) if node in reads else (source, node, writes)
            if unit in uses and (name := accesses.get(access)):
                if _is_stream(name, scope) or scope.kinds.get(name) == "Stream":  # A pop changes it too.
                    writes[unit].add(_STREAMS)
                if scope.is_view(name) or name in scope.references:  # Any memory may lie behind it.
                    writes[unit].add(_UNSEEN)
                is_stand_in = access < 0 and name in scope.bindings
                uses[unit].add(scope.bindings[name].container.name if is_stand_in else name)
    copies = (unit for unit in order if isinstance(unit, Edge))
    regions = {copy.id: region for copy in copies if (region := copied_region(copy, memlets))}
    return precedences([unit.id for unit in order], reads, writes, regions)


def _root(name: str) -> str:
    return name.partition(".")[0]


def _is_stream(name: str, scope: Scope) -> bool:
    return name in scope.containers and scope.containers[name].storage == "stream"


def _waits(unit: Unit, scope: Scope) -> bool:
    """Code waits for an element that it pops. So the pushes go first, which leaves the queue's order as it is."""
    is_code = isinstance(unit, Vertex) and unit.kind != "ConsumeEntry"
    return is_code and any(scope.kinds.get(edge.data) == "Stream" for edge in _edges(unit)[0])


def _rank(unit: Unit, positions: dict[Vertex, int]) -> Rank:
    """A copy is made at its source, or where it arrives if it comes from outside a map."""
    if isinstance(unit, Vertex):
        return positions.get(unit, 0), 0
    return positions.get(unit.source if unit.source.data else unit.target, 0), unit.id


def _is_order_felt(order: list[Unit], ranks: dict[int, Rank], scope: Scope) -> bool:
    """Whether DaCe's order may give other results: two write one container, or code acts without memlets."""
    latest: dict[str, Rank] = {}
    for unit in order:
        if isinstance(unit, Vertex) and _acts_unseen(unit, scope):
            return True
        for edge in _edges(unit)[1]:
            name = _root(edge.target.data or edge.data)
            name = "views" if scope.is_view(name) else name
            if name and latest.setdefault(name, ranks[unit.id]) > ranks[unit.id]:
                return True
            latest[name] = ranks[unit.id]
    return False


def _acts_unseen(vertex: Vertex, scope: Scope) -> bool:
    if vertex.is_entry:
        inside = (edge.target for edge in vertex.outgoing)
        return any(_acts_unseen(each, scope) for each in dict.fromkeys(inside))
    if vertex.kind != "Tasklet":
        return communicates(vertex)
    text, language = code_of(vertex.attributes["code"])
    if any(name == "printf" or is_callback(name, scope) for name in re.findall(r"(\w+)\(", text)):
        return True
    return language != "Python" or any(map(scope.is_variable, assigned_names(text) - vertex.outlets.keys()))


def _warn_of_overtaken_writes(order: list[Unit], ranks: dict[int, Rank], scope: Scope) -> None:
    """Of each write that DaCe makes before a read of the same subset, which goes first here."""
    readers: dict[str, list[tuple[Unit, Edge]]] = defaultdict(list)
    for unit in order:
        incoming, outgoing = _edges(unit)
        for edge in outgoing:
            name = edge.target.data
            for reader, read in readers[name] if name and scope.kinds.get(name) != "Stream" else ():
                is_other = read.data == edge.data and read.memlet.raw("subset") != edge.memlet.raw("subset")
                if ranks[reader.id] > ranks[unit.id] and not is_other:
                    problem = f"no edge orders this write of {name} and its read by element {reader.id}"
                    scope.shared.findings.add(f"{problem}; here the read goes first, in DaCe not", unit.at, "warning")
        for edge in incoming:
            if edge.data:
                readers[edge.source.data].append((unit, edge))


def _access(vertex: Vertex, memlets: Memlets) -> str:
    """Takes note of an access node. Returns the name of the memory behind it."""
    scope = memlets.scope
    if vertex.attributes.raw("instrument") == "Restore":
        raise Unsupported(f"restoring {vertex.data} from a data report")
    if scope.kinds.get(vertex.data) in DISTRIBUTED:
        return vertex.data
    try:
        place = memlets.place(vertex, as_declared=False)
    except Undecided as undecided:
        return undecided.reference.name
    for edge in vertex.incoming if isinstance(place, Compound) and not place.is_behind_pointer else ():
        _resolves_in_turn(edge)
    # A structure counts as one, since its access node does not say which members it is for.
    name = _root(place.path if isinstance(place, Compound) else place.container.name)
    scope.shared.note_access(name)
    if vertex.attributes.raw("setzero") and scope.owns(_root(vertex.data)):
        scope.shared.zeroed.add(name)
    return name


def _resolves_in_turn(edge: Edge) -> bool:
    """The members of a struct are updated together, so the maps that resolve conflicts in one become loops."""
    inner = [_resolves_in_turn(each) for each in edge.source.incoming if edge.source.entry and each.data == edge.data]
    if (resolves := any(inner) or bool(edge.memlet.raw("wcr"))) and edge.source.entry:
        edge.source.entry.attributes.get(dict, {})["schedule"] = "Sequential"
    return resolves


def _edges(unit: Unit) -> tuple[list[Edge], list[Edge]]:
    if isinstance(unit, Edge):
        return [unit], [unit]
    return unit.incoming, [edge for last in unit.exits or [unit] for edge in last.outgoing]
