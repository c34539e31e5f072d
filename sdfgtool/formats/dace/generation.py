"""The order in which DaCe generates the nodes of a state. It decides wherever the edges leave the order open."""

from __future__ import annotations

from sdfgtool.formats.dace.graph import Vertex


def generation_order(vertices: list[Vertex]) -> dict[Vertex, int]:
    """Each one's position. DaCe takes one connected part after the other, and goes through each depth first."""
    sources = [vertex for vertex in vertices if not vertex.incoming]
    positions: dict[Vertex, int] = {}
    missing = {vertex: len({edge.source for edge in vertex.incoming}) for vertex in vertices}
    for starts in _parts(sources):
        for source, followers in starts.items():
            positions.setdefault(source, len(positions))
            stack = [iter(followers)]
            while stack:
                if (vertex := next(stack[-1], None)) is None:
                    stack.pop()
                    continue
                missing[vertex] -= 1
                if missing[vertex] <= 0 and vertex not in positions:
                    positions[vertex] = len(positions)
                    stack.append(iter(_followers(vertex)))
    return positions


def _followers(vertex: Vertex) -> list[Vertex]:
    return list(dict.fromkeys([edge.target for edge in vertex.outgoing]))


def _parts(sources: list[Vertex]) -> list[dict[Vertex, list[Vertex]]]:
    """For each part its sources, with the nodes there that follow them. An access node that is only read joins none."""
    heads = dict.fromkeys(head for source in sources for head in (_followers(source) if source.data else [source]))
    part_of: dict[Vertex, Vertex] = {}
    for head in reversed(heads):  # A part stands where its last head does.
        reached = [] if head in part_of else [head]
        part_of.setdefault(head, head)
        for vertex in reached:
            before = [edge.source for edge in vertex.incoming if edge.source.incoming or not edge.source.data]
            for other in (*before, *[edge.target for edge in vertex.outgoing]):
                if other not in part_of:
                    part_of[other] = head
                    reached.append(other)
    parts: dict[Vertex, dict[Vertex, list[Vertex]]] = {head: {} for head in heads if part_of[head] is head}
    for source in sources:
        if not source.data:
            parts[part_of[source]][source] = []
        for follower in _followers(source):
            parts[part_of[follower]].setdefault(source, []).append(follower)
    return list(parts.values())
