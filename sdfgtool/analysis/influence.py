"""Which containers can influence which, whatever the order of the statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import Effect, Loop, Node, Operation
from sdfgtool.ir.tree import expressions, walk, written

Sources = Mapping[str, set[str]]


def sources_in(root: Node, operands: Callable[[Expr], set[str]] = names) -> Sources:
    """For each container, the `operands` of the values that are stored in it."""
    found: dict[str, set[str]] = defaultdict(set)
    for node in walk(root):
        if isinstance(node, Loop):
            found[node.var].update(*map(operands, expressions(node)))
        elif isinstance(node, Operation | Effect):
            for name in written(node):
                found[name].update(*map(operands, expressions(node)[isinstance(node, Operation) :]))
    return dict(found)


def upstream(containers: Iterable[str], sources: Sources) -> set[str]:
    """These, and all that they are computed from."""
    found = set(containers)
    pending = list(found)
    while pending:
        pending += (new := sources.get(pending.pop(), set()) - found)
        found |= new
    return found
