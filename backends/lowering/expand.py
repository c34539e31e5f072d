"""Brings a program down to what a printer handles: loops, tasklets, and the library nodes that its target calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.backends.lowering.specialize import specialize
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.nodes import Block, Operation, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import rewrite
from sdfgtool.ir.typecheck import Containers

Keeps = Callable[[Operation, Containers], bool]


def lower(program: Program, keeps: Keeps) -> Program:
    program = specialize(program)
    draft = Draft(program)
    return forward_scalars(draft.finish(expanded(program.body, keeps, draft)))


def expanded(body: Sequence, keeps: Keeps, draft: Draft) -> Sequence:
    def operation(node: Operation) -> Statement:
        if isinstance(node, Tasklet):
            return Block((node,), id=draft.private_id())
        steps, temporaries = separate(node, draft)
        pieces = (
            [Block((step,), id=draft.private_id())] if keeps(step, draft.containers) else expand(step, draft)
            for step in steps
        )
        return replace(draft.sequence(statement for piece in pieces for statement in piece), locals=temporaries)

    def statement(node: Statement) -> list[Statement]:
        return list(map(operation, node.operations)) if isinstance(node, Block) else [node]

    return rewrite(body, statement)
