"""Turns the library nodes that the target does not call into loops, and sees through scalar temporaries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.backends.lowering.storage import is_constant
from sdfgtool.ir.expansion import expand as as_loops
from sdfgtool.ir.expansion import separate
from sdfgtool.ir.lowered import Lowered, Lowering, as_lowered
from sdfgtool.ir.nodes import Block, Operation, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import map_bodies, rewrite, walk
from sdfgtool.ir.typecheck import Containers

Keeps = Callable[[Operation, Containers, Program], bool]


def expand(program: Lowered, keeps: Keeps) -> Lowered:
    draft = Lowering(program)
    body = _without_constants(expanded(program.body, keeps, draft), draft.containers)
    return as_lowered(forward_scalars(draft.finish(body)))


def _without_constants(body: Sequence, containers: Containers) -> Sequence:
    """Takes them from the sequences that own them, since one copy serves all iterations."""
    if not (constants := {name for name, array in containers.items() if is_constant(array)}):
        return body

    def disown(sequence: Sequence) -> Sequence:
        return replace(sequence, locals=tuple(name for name in sequence.locals if name not in constants))

    return rewrite(body, lambda node: [disown(node) if isinstance(node, Sequence) else map_bodies(node, disown)])


def expanded(body: Sequence, keeps: Keeps, draft: Lowering) -> Sequence:
    def step(node: Operation) -> list[Statement]:
        is_kept = keeps(node, draft.containers, draft.base)
        return [Block((node,), id=draft.private_id())] if is_kept else as_loops(node, draft)

    def operation(node: Operation) -> Statement:
        if isinstance(node, Tasklet):
            return Block((node,), id=draft.private_id())
        steps, temporaries = separate(node, draft)
        pieces = map(step, steps)
        made = replace(draft.sequence(statement for piece in pieces for statement in piece), locals=temporaries)
        for each in walk(made):
            draft.derive(each, node)
        return made

    def statement(node: Statement) -> list[Statement]:
        return list(map(operation, node.operations)) if isinstance(node, Block) else [node]

    return rewrite(body, statement)
