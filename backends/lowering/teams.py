"""Starts the threads once around a sequential loop, rather than for each parallel loop in it."""

from __future__ import annotations

from functools import partial, reduce

from sdfgtool.analysis.work import most_work
from sdfgtool.ir.expr import op
from sdfgtool.ir.lowered import Lowered, Lowering, Team
from sdfgtool.ir.nodes import Callback, Foreign, Loop, Node, Sequence, Statement, While
from sdfgtool.ir.tree import children, escaping_jumps, is_library_node, map_bodies, walk, with_children

_MOST_ESTIMATES = 16


def form_teams(program: Lowered) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> Statement:
        if isinstance(node, Sequence):
            return inside(node)
        if not (shared := parallel_loops(node)) or shared[0] is node:
            return node
        if not isinstance(node, Loop | While) or escaping_jumps(node) or any(map(_has_own_threads, walk(node))):
            return map_bodies(node, inside)
        deepest = sorted(shared, key=lambda loop: -_depth(loop))[:_MOST_ESTIMATES]
        work = reduce(partial(op, "max"), dict.fromkeys(most_work(loop, node) for loop in deepest))
        return Team((node,), work=work, id=draft.private_id())

    def inside(sequence: Sequence) -> Sequence:
        return with_children(sequence, map(visit, sequence.children))

    return draft.finish(inside(program.body))


def parallel_loops(node: Node) -> list[Loop]:
    """The outermost ones, the node itself included."""
    if isinstance(node, Loop) and node.schedule == "parallel":
        return [node]
    return [loop for child in children(node) for loop in parallel_loops(child)]


def _has_own_threads(node: Node) -> bool:
    """Within a team, a library or the user's code would get none."""
    return is_library_node(node) or type(node) in (Foreign, Callback)


def _depth(node: Node) -> int:
    return isinstance(node, Loop | While) + max(map(_depth, children(node)), default=0)
