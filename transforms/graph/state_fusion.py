from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.merging import changing_sizes, merged_blocks
from sdfgtool.ir.nodes import Block, Node, Sequence
from sdfgtool.ir.tree import describe, every, path_to, splice, written
from sdfgtool.transforms.graph.structure import require_steady_layouts
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class StateFusion(Step):
    """Makes one state of two that follow each other directly.

    All operations keep their order, also those between which no data flows. `second` is by default the next state.
    """

    first: Sequence
    second: Sequence | None = None

    RESULTS = {"state": "the fused state, which has the id of the first"}
    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, first = context.program, self.first
        for each in filter(None, (first, self.second)):
            if not _is_state(each):
                raise Refused(f"{describe(each)} is not a state")
        *_, parent, _ = first, *path_to(program.body, first.id)
        siblings = parent.children if isinstance(parent, Sequence) and parent is not first else (first,)
        following = siblings[[each.id for each in siblings].index(first.id) + 1 :]
        second = next(filter(_does_something, following), None)
        if isinstance(second, Block):
            raise Refused(f"the edge that leaves it assigns {', '.join(sorted(written(second)))}")
        if not isinstance(second, Sequence) or not _is_state(second):
            raise Refused(f"{describe(second)} follows it, which is not a state" if second else "no state follows it")
        if self.second and self.second.id != second.id:
            raise Refused(f"the state that follows it has the id {second.id}, not {self.second.id}")

        seam = merged_blocks((*first.children[-1:], *second.children[:1]), changing_sizes(program))
        fused = replace(
            first,
            children=(*first.children[:-1], *seam, *second.children[1:]),
            locals=first.locals + second.locals,
            source=first.source or second.source,
        )
        require_steady_layouts(fused, program.containers)
        body = splice(splice(program.body, second.id, []), first.id, [fused])
        return Outcome(Context(replace(program, body=body)), {"state": first.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [
            cls(first, second)
            for parent in every(Sequence, context.program.body)
            for first, second in pairwise(each for each in parent.children if not isinstance(each, Block))
            if isinstance(first, Sequence) and isinstance(second, Sequence) and _is_state(first) and _is_state(second)
        ]


def _is_state(sequence: Sequence) -> bool:
    return sequence.kind == "state"


def _does_something(node: Node) -> bool:
    return not isinstance(node, Block) or bool(node.operations)
