"""Where a transient is used, and the changes for one that a fusion has moved or left unused."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import replace

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement
from sdfgtool.ir.tree import (
    children,
    expressions,
    ids_in,
    map_bodies,
    mentioned,
    mentioning,
    owned_by,
    reduced_in,
    rewrite,
)


def home(root: Node, name: str) -> list[Node]:
    """The path to the innermost node that holds all uses of a container."""
    path = [root]
    while name not in names(*expressions(path[-1])):
        users = mentioning(children(path[-1]), name)
        if len(users) != 1:
            break
        path += users
    return path


def disowned(body: Sequence, released: set[str]) -> Sequence:
    """With no sequence owning these transients."""

    def release(sequence: Sequence) -> Sequence:
        if released.isdisjoint(sequence.locals):
            return sequence
        return replace(sequence, locals=tuple(name for name in sequence.locals if name not in released))

    def visit(node: Statement) -> list[Statement]:
        return [release(node) if isinstance(node, Sequence) else map_bodies(node, release)]

    return release(rewrite(body, visit, within=lambda node: not released.isdisjoint(owned_by(node))))


def unreduced(body: Sequence, arrays: set[str], loops: Set[int]) -> Sequence:
    """With these loops no longer reducing into arrays that their iterations have ceased to share."""

    def visit(node: Statement) -> list[Statement]:
        if node.id not in loops or not isinstance(node, Loop) or arrays.isdisjoint(node.reductions):
            return [node]
        left = tuple(name for name in node.reductions if name not in arrays)
        return [replace(node, reductions=left, kind="reduce" if left else "map")]

    return rewrite(body, visit, within=lambda node: not arrays.isdisjoint(reduced_in(node)))


def without_unused(body: Sequence, arrays: Iterable[str], draft: Draft) -> Sequence:
    """Forgets those of the arrays that are transients and that nothing mentions any more."""
    unused = set(arrays) - mentioned(body) - set(draft.base.arguments)
    for name in unused:
        del draft.containers[name]
    return unreduced(disowned(body, unused), unused, ids_in(body)) if unused else body


def detached(ref: Ref) -> Ref:
    """For a memlet that moves to another node."""
    return replace(ref, memlet=None, access=None)
