from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.nodes import Block, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import every, splice
from sdfgtool.transforms.einsum.accumulation import block_of
from sdfgtool.transforms.loops.legality import loaded_size
from sdfgtool.transforms.step import Context, Outcome, Step


class PublicDraft(Draft):
    """Users go on to transform these loops, so they get ordinary ids."""

    def private_id(self) -> int:
        return self.next_id()


def in_place_of(operation: Operation, new: list[Statement], draft: Draft, owned: tuple[str, ...] = ()) -> Sequence:
    """The program's body, with the operation's block split around the statements that take its place."""
    block = block_of(operation, draft.base)
    at = block.operations.index(operation)
    before = [replace(block, operations=block.operations[:at])] if at else []
    rest = Block(block.operations[at + 1 :], id=draft.next_id())
    return splice(draft.base.body, block.id, [*before, *new, *([rest] if rest.operations else [])], owned)


@dataclass(frozen=True)
class ExpandLibraryNode(Step):
    """Turns a library node, such as a product, a reduction or a copy, into loops that other steps can work on."""

    node: Operation

    RESULTS = {"nests": "the new outermost loops"}

    def apply(self, context: Context) -> Outcome:
        if isinstance(self.node, Tasklet):
            raise Refused("it is no library node")
        draft = PublicDraft(context.program)
        steps, temporaries = separate(self.node, draft)
        if loaded_size(draft):
            raise Refused("it needs a copy of its operand, whose size would depend on an element of an array")
        loops = [statement for step in steps for statement in expand(step, draft)]
        program = draft.finish(in_place_of(self.node, loops, draft, temporaries))
        return Outcome(Context(program), selections={"nests": [each.id for each in loops if isinstance(each, Loop)]})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(node) for node in every(Operation, context.program.body) if not isinstance(node, Tasklet)]
