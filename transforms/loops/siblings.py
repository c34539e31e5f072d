"""The statements that stand beside a loop, in the body of the loop around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.accesses import Access
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Block, Effect, Loop, Node, Operation, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import describe, escaping_jumps, every, flatten, path_to, splice
from sdfgtool.transforms.step import Context


@dataclass(frozen=True)
class Siblings:
    """Each block among the `statements` has one operation. The loop itself is the one `at` that position."""

    outer: Loop
    statements: list[Statement]
    at: int

    @classmethod
    def of(cls, loop: Loop, draft: Draft) -> Self:
        around = [node for node in path_to(draft.base.body, loop.id)[:-1] if isinstance(node, Loop)]
        statements = one_by_one(around[-1].body, draft) if around else []
        if loop.id not in (ids := [each.id for each in statements]):
            raise Refused("it does not lie directly in another loop")
        if any(map(runs_on_gpu, (*around, *every(Loop, around[-1])))):
            raise Refused("it runs on the GPU")
        return cls(around[-1], statements, ids.index(loop.id))

    def require_apart(self, among: Callable[[Access, Access], bool], context: Context) -> None:
        """Refuses if such a write and such another access can touch one element in one iteration."""
        for found in context.literal_dependences.find(self.outer, "=", among, trust=False):
            first, second = describe(found.first.node), describe(found.second.node)
            raise Refused(f"{second} may use the element of {found.container} that {first} writes")

    def replaced_by(self, statements: Iterable[Statement], draft: Draft) -> Program:
        body = replace(flatten(self.outer.body), children=tuple(statements))
        return draft.finish(splice(draft.base.body, self.outer.id, [replace(self.outer, body=body)]))


def one_by_one(body: Sequence, draft: Draft) -> list[Statement]:
    """Its statements, with a block for each operation."""
    statements: list[Statement] = []
    for child in flatten(body).children:
        if isinstance(child, Block) and len(child.operations) > 1:
            statements.append(replace(child, operations=child.operations[:1]))
            statements += (Block((each,), child.kind, id=draft.private_id()) for each in child.operations[1:])
        else:
            statements.append(child)
    return statements


def lone_tasklet(statement: Node) -> Tasklet | None:
    match statement:
        case Block((Tasklet() as tasklet,)) if type(tasklet) is Tasklet:
            return tasklet
    return None


def require_plain_code(statements: Iterable[Statement]) -> None:
    """Only tasklets take an element in place of a scalar."""
    for statement in statements:
        library = (each for each in every(Operation, statement) if type(each) is not Tasklet)
        for node in (*escaping_jumps(statement), *every(Effect, statement), *library):
            raise Refused(f"{describe(node)} stands in the way")
