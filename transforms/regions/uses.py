"""The accesses to arrays in a run of statements, each with its place there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sdfgtool.ir.expr import Expr, Ref, refs
from sdfgtool.ir.nodes import Loop, Node, Operation, Statement
from sdfgtool.ir.tree import children, expressions


@dataclass(frozen=True, slots=True, eq=False)
class Use:
    """`at` counts the statements before its own, and `loops` lie around it within that one.

    `index` is empty for a scalar, and for a view with another layout.
    """

    ref: Ref
    index: tuple[Expr, ...]
    node: Node
    is_write: bool
    at: int
    loops: tuple[Loop, ...]


def uses_in(statements: Iterable[Statement]) -> dict[str, list[Use]]:
    """By container, in the order of the program. Scalars are among them."""
    found: dict[str, list[Use]] = defaultdict(list)

    def visit(node: Node, at: int, loops: tuple[Loop, ...]) -> None:
        for place, ref in enumerate(ref for expr in expressions(node) for ref in refs(expr)):
            index = ref.index if ref.has_own_layout else ()
            found[ref.name].append(Use(ref, index, node, not place and isinstance(node, Operation), at, loops))
        for child in children(node):
            visit(child, at, (*loops, node) if isinstance(node, Loop) else loops)

    for at, statement in enumerate(statements):
        visit(statement, at, ())
    return dict(found)
