from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Block, Node, Program, Sequence, Statement
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    every,
    is_return_target,
    mentioned,
    outermost_loops,
    path_to,
)
from sdfgtool.transforms.graph.structure import require_steady_layouts, with_sequence
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class NestSDFG(Step):
    """Makes a nested program of the statements from `first` to `last`, or of `first` alone.

    Both lie directly in the same loop or branch. Transients of theirs that only they use move into the nested program.
    """

    first: Node
    last: Node | None = None

    RESULTS = {"call": "the call of the new program"}
    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, draft = context.program, Draft(context.program)
        paths = [path_to(program.body, end.id) for end in (self.first, self.last or self.first)]
        shared = [a for a, b in zip(paths[0][:-1], paths[1][:-1], strict=False) if a is b and isinstance(a, Sequence)]
        if not shared:
            raise Refused("it is the whole program")
        parent = shared[-1]
        cut = _Cut(paths, draft, list(parent.locals))
        statements = list(cut.opened(parent))
        start, stop = (cut.position(path[-1], statements) for path in paths)
        if stop < start:
            raise Refused(f"{describe(paths[1][-1])} comes before it")
        call = Sequence(tuple(statements[start : stop + 1]), id=draft.next_id(), source=self.first.source)
        if jumps := escaping_jumps(call):
            raise Refused(f"the {jumps[0].kind} (id {jumps[0].id}) would have to leave the nested program")

        rest = Sequence((*statements[:start], *statements[stop + 1 :]), id=parent.id)
        owned = _unowned(program) if parent is program.body else []
        needed = {*mentioned(rest), *names(*(e for each in program.containers.values() for e in each.layout_exprs))}
        private = [name for name in (*cut.owned, *owned) if name in mentioned(call) and name not in needed]
        call = replace(call, kind="call", locals=tuple(private))
        require_steady_layouts(call, program.containers)
        new = replace(
            parent,
            children=(*statements[:start], call, *statements[stop + 1 :]),
            locals=tuple(name for name in cut.owned if name not in private),
        )
        return Outcome(Context(draft.finish(with_sequence(program.body, new))), {"call": call.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return map(cls, outermost_loops(context.program.body))


@dataclass
class _Cut:
    """Opens the states and blocks around both ends, so that these are statements of one sequence."""

    paths: list[list[Node]]
    draft: Draft
    owned: list[str]

    def opened(self, sequence: Sequence) -> Iterator[Statement]:
        around, ends = {node.id for path in self.paths for node in path[:-1]}, {path[-1].id for path in self.paths}
        for child in sequence.children:
            if child.id in around and isinstance(child, Sequence) and not is_return_target(child):
                self.owned += child.locals
                yield from self.opened(child)
            elif child.id in around and isinstance(child, Block):
                runs = [tuple(run) for _, run in groupby(child.operations, lambda each: each.id in ends and (each.id,))]
                yield replace(child, operations=runs[0])
                yield from (replace(child, operations=run, absorbed=(), id=self.draft.private_id()) for run in runs[1:])
            else:
                yield child

    def position(self, end: Node, statements: list[Statement]) -> int:
        for at, each in enumerate(statements):
            if each.id == end.id or (isinstance(each, Block) and each.operations[:1] == (end,)):
                return at
        raise Refused(f"{describe(end)} is not a statement of the loop or branch that holds the other end")


def _unowned(program: Program) -> list[str]:
    """The transient arrays that exist during the whole call of the program."""
    taken = {*program.arguments, *(name for each in every(Sequence, program.body) for name in each.locals)}
    arrays = (each for each in program.containers.values() if each.shape and not (each.persistent or each.values))
    return [each.name for each in arrays if each.name not in taken]
