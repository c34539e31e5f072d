"""Finds the stores under a mask that may write whole vectors, which is several times as fast on many CPUs."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, TRUE, Expr, Ref, names
from sdfgtool.ir.lowered import Store
from sdfgtool.ir.nodes import Loop, Node, Program, Sequence
from sdfgtool.ir.tree import children, written
from sdfgtool.ir.typecheck import Containers


@dataclass(frozen=True, slots=True)
class BlendedStore(Store):
    """Each lane in `room` has an element, and may store its old value again."""

    room: Expr = TRUE


def unshared_arrays(program: Program) -> dict[int, Set[str]]:
    """By the id of each loop with lanes, the transients that no other thread can touch while it runs."""
    found: dict[int, Set[str]] = {}

    def visit(node: Node, own: Set[str] | None) -> None:
        if isinstance(node, Loop) and node.schedule == "parallel":
            own = frozenset()
        elif isinstance(node, Sequence) and own is not None and node.locals:
            own = own | set(node.locals)
        if isinstance(node, Loop) and node.lanes:
            found[node.id] = transients if own is None else own
        else:
            for child in children(node):
                visit(child, own)

    transients = program.containers.keys() - set(program.arguments)
    visit(program.body, None)
    return found


def has_room(target: Ref, loop: Loop, containers: Containers) -> bool:
    """Whether the subscripts that the loop moves lie within their extents in all its iterations."""
    array = containers[target.name]
    if not target.has_own_layout or loop.step != ONE:
        return False
    for index, extent in zip(target.index, target.view.shape if target.view else array.shape, strict=True):
        if loop.var in names(index):
            offset = poly(index) - Ref(loop.var)
            if extent is None or not names(offset.expr()).isdisjoint(written(loop)):
                return False
            below = alternatives(offset + loop.start, "max")
            above = alternatives(poly(extent) - offset - loop.stop, "max")
            if not all(any(each.constant is not None and each.constant >= 0 for each in end) for end in (below, above)):
                return False
    return True
