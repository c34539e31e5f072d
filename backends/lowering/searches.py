"""Has a search that keeps only the index of its best element keep the value too, as lanes need it.

                                        best = abs(A[at])               # If the loop runs at all.
for i in range(N):                      for i in range(N):
    if abs(A[i]) > abs(A[at]):    ->        if abs(A[i]) > best:
        at = i                                  best = abs(A[i])
                                                at = i
"""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.backends.lowering.ranges import trips
from sdfgtool.ir.expr import ZERO, Expr, Op, Ref, names, op, substitute
from sdfgtool.ir.lowered import Lowered, Lowering
from sdfgtool.ir.nodes import Block, If, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import rewrite
from sdfgtool.ir.typecheck import type_of


def remember_best_values(program: Lowered) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> list[Statement]:
        match node:
            case Loop(
                body=Sequence([If([Op("lt" | "le" | "gt" | "ge") as test], [Sequence([Block([Tasklet() as note])])])])
            ):
                return _remembering(node, test, note, draft) or [node]
        return [node]

    return draft.finish(rewrite(program.body, visit))


def _remembering(loop: Loop, test: Op, note: Tasklet, draft: Lowering) -> list[Statement] | None:
    index, containers = note.target, draft.containers
    if (
        not index.is_scalar
        or note.value != Ref(loop.var)
        or containers[index.name].dtype is not containers[loop.var].dtype
    ):
        return None
    for new, old in (test.args, test.args[::-1]):
        if index.name not in names(new) and loop.var in names(new) and substitute(new, {loop.var: index}) == old:
            best = draft.scalar("best", type_of(old, containers))
            operands: tuple[Expr, ...] = (new, best) if new is test.args[0] else (best, new)
            body = draft.sequence([draft.assignment(best, new), Block((note,), id=draft.private_id())])
            branch = If((Op(test.op, operands),), (body,), id=loop.body.children[0].id)
            search = replace(loop, body=replace(loop.body, children=(branch,)))
            return [draft.when(op("gt", widened(trips(loop), containers), ZERO), [draft.assignment(best, old), search])]
    return None
