"""Moves a branch out of the loop whose whole body it is, if its condition is the same in all iterations.

for i in range(N):                  if 0 < N and on[k]:
    if on[k]: A[k, i] = 0     ->        for i in range(N): A[k, i] = 0

Compilers do so only for short bodies, and seldom if the condition loads.
"""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.algebra import direction
from sdfgtool.ir.expr import TRUE, names, op
from sdfgtool.ir.lowered import Lowered, Lowering
from sdfgtool.ir.nodes import If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import rewrite, written


def unswitch(program: Lowered) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> list[Statement]:
        match node:
            case Loop(body=Sequence((If((condition,), (body,)) as branch,), ())) if node.schedule != "parallel":
                if condition != TRUE and names(condition).isdisjoint(written(node)):
                    is_entered = op("lt" if direction(node.step) > 0 else "gt", node.start, node.stop)
                    runs = widened(is_entered, draft.containers)  # The number of iterations could overflow.
                    loop = replace(node, body=replace(node.body, children=body.children, locals=body.locals))
                    inside = replace(body, children=(loop,), locals=())
                    return [replace(branch, conditions=(op("and", runs, condition),), bodies=(inside,))]
        return [node]

    return draft.finish(rewrite(program.body, visit))
