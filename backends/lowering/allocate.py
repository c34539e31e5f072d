"""Allocates each local array just before its first use, and frees one on the heap right after its last."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.backends.lowering.storage import is_constant
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.lowered import Allocate, Function, Lowered, Lowering, Release
from sdfgtool.ir.nodes import Block, Sequence, Statement
from sdfgtool.ir.tree import map_bodies, mentioned, with_children


def allocate(program: Lowered) -> Lowered:
    draft, containers = Lowering(program), program.containers

    def visit(node: Statement) -> Statement:
        return inside(node) if isinstance(node, Sequence) else map_bodies(node, inside)

    def inside(sequence: Sequence) -> Sequence:
        pieces = list(map(visit, sequence.children))
        if not (arrays := {name for name in sequence.locals if containers[name].shape}):
            return with_children(sequence, pieces)
        pieces = [each for piece in pieces for each in split(piece, arrays)]
        uses = [sorted(mentioned(piece) & arrays) for piece in pieces]
        last_use = {name: at for at, used in enumerate(uses) for name in used if is_freed(name)}
        statements: list[Statement] = []
        for at, (piece, here) in enumerate(zip(pieces, uses, strict=True)):
            statements += [Allocate((Ref(name),), id=draft.private_id()) for name in here if name in arrays]
            arrays.difference_update(here)
            ending = [name for name in here if last_use.get(name) == at < len(pieces) - 1]
            statements += [piece, *(Release((Ref(name),), id=draft.private_id()) for name in ending)]
        return with_children(sequence, statements)

    def split(node: Statement, arrays: set[str]) -> list[Statement]:
        if not isinstance(node, Block) or len(node.operations) == 1 or arrays.isdisjoint(mentioned(node)):
            return [node]
        return [replace(node, operations=(each,), id=draft.private_id()) for each in node.operations]

    def is_freed(name: str) -> bool:
        array = containers[name]
        return array.storage != "stack" and not array.persistent and not is_constant(array)

    draft.functions = [
        replace(each, body=inside(each.body)) if type(each) is Function else each for each in program.functions
    ]
    return draft.finish(inside(program.body))
