"""Gives each transient an owner: a scalar the innermost loop to which it is private, and all the rest the program."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.ir.expr import names
from sdfgtool.ir.lowered import Lanes, Lowered
from sdfgtool.ir.nodes import Loop, Node, Sequence, Statement, While
from sdfgtool.ir.tree import children, expressions, map_bodies, rewrite


def privatize(program: Lowered) -> Lowered:
    containers, liveness = program.containers, Liveness(program)
    gained: dict[int, set[str]] = {}

    def unowned(node: Node) -> set[str]:
        """What the node uses, and what must lie further out."""
        outer = set().union(*map(unowned, children(node)))
        if isinstance(node, Sequence):
            outer.difference_update(node.locals, (node.count, node.index) if isinstance(node, Lanes) else ())
        elif isinstance(node, Loop | While):
            outer.difference_update([node.var] if isinstance(node, Loop) else [])
            gained[node.body.id] = outer & liveness.private_to(node)
            outer -= gained[node.body.id]
        return outer | names(*expressions(node)) | liveness.reads(node) if expressions(node) else outer

    def adopt(sequence: Sequence) -> Sequence:
        new = gained.get(sequence.id)
        return replace(sequence, locals=(*sequence.locals, *sorted(new))) if new else sequence

    def visit(node: Statement) -> list[Statement]:
        return [map_bodies(node, adopt)]

    rest = unowned(program.body)
    rest |= names(*(expr for name in rest for expr in containers[name].layout_exprs))
    gained[program.body.id] = rest - {*program.arguments, *program.body.locals}
    return replace(program, body=adopt(rewrite(program.body, visit)))
