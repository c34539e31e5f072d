"""For steps that read a scalar earlier than the program did, or outside the conditions under which it did."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ZERO, Expr, Ref, cast, names
from sdfgtool.ir.nodes import Sequence
from sdfgtool.ir.tree import every, owned_by
from sdfgtool.transforms.graph.structure import with_sequence
from sdfgtool.transforms.step import Context


def with_start_values(body: Sequence, early: Iterable[Expr], context: Context, draft: Draft) -> Sequence:
    """The step's new body, in which the scalars of these expressions start as 0 if they could be without a value."""
    program = context.program
    for name in sorted(names(*early).difference(program.arguments)):
        if (scalar := program.containers.get(name)) is None or scalar.shape:
            continue
        if name in context.liveness.before[_owner(program.body, name).children[0].id]:
            start, owner = draft.assignment(Ref(name), cast(scalar.dtype, ZERO)), _owner(body, name)
            body = with_sequence(body, replace(owner, children=(start, *owner.children)))
    return body


def _owner(root: Sequence, name: str) -> Sequence:
    return next(each for each in every(Sequence, root) if name in each.locals) if name in owned_by(root) else root
