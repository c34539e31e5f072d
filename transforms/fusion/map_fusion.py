from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Loop, Node, Program, Statement
from sdfgtool.ir.tree import mentioned, written
from sdfgtool.transforms.fusion.joining import fuse, ranges_agree
from sdfgtool.transforms.fusion.neighbours import line_of, lines
from sdfgtool.transforms.fusion.shrinking import shrink_intermediates
from sdfgtool.transforms.step import Context, Outcome, Step


def handed_over(first: Node, second: Node, program: Program) -> list[str]:
    """The arrays that the first writes and the second uses."""
    return sorted(name for name in written(first) & mentioned(second) if program.containers[name].shape)


def fuse_and_shrink(context: Context, first: Loop, second: Loop, depth: int = 0) -> Outcome:
    draft = Draft(context.program)
    fusion = fuse(context, first, second, draft, depth)
    program = shrink_intermediates(draft.finish(fusion.body), first.id, handed_over(first, second, context.program))
    return Outcome(Context(program), {"loop": first.id, "inner": fusion.loops[-1]}, notes=fusion.notes)


def partners(program: Program) -> Iterator[tuple[Loop, Loop]]:
    """Each loop with the next one, and with the first loop that uses what it writes if their ranges agree."""
    for line in lines(program.body):
        loops = [statement for statement in line if isinstance(statement, Loop)]
        for at, first in enumerate(loops[:-1]):
            yield first, loops[at + 1]
            consumer = next((loop for loop in loops[at + 1 :] if handed_over(first, loop, program)), None)
            if consumer and consumer is not loops[at + 1] and ranges_agree(first, consumer):
                yield first, consumer


def later_statements(program: Program, loop: Loop) -> tuple[Statement, ...]:
    line = line_of(program, loop)
    return line[[each.id for each in line].index(loop.id) + 1 :]


@dataclass(frozen=True)
class MapFusion(Step):
    """Joins two loop nests, as deep as their ranges agree and their dependences allow, and shrinks what passes between.

    Ranges agree if they have the same length and step. Statements between the nests move before or behind them, also
    across states. The result is a map only if its iterations are still independent. A transient that nothing else uses
    shrinks as with ShrinkArray. Without role 1, the nest takes in every later one that it can.
    """

    first: Loop
    second: Loop | None = None
    depth: Annotated[int, "the most levels to join; 0 for no limit"] = 0

    RESULTS = {"loop": "the joint outermost loop", "inner": "the innermost loop that was joined"}

    def apply(self, context: Context) -> Outcome:
        if self.depth < 0:
            raise Refused(f"depth is {self.depth}, but must be 0 or more")
        later = [self.second] if self.second else later_statements(context.program, self.first)
        outcome, refusals = None, []
        notes: list[str] = []
        for loop_id in [each.id for each in later if isinstance(each, Loop)]:
            first, second = context.loop(self.first.id), context.loop(loop_id)
            try:
                self.require_relation(first, second, context.program)
                outcome = fuse_and_shrink(context, first, second, self.depth)
            except Refused as refusal:
                refusals.append(refusal)
            else:
                context, notes = outcome.context, [*notes, *outcome.notes]
        if outcome is None:
            raise refusals[0] if refusals else Refused("no loop follows it")
        return Outcome(context, outcome.results, notes=tuple(notes))

    def require_relation(self, first: Loop, second: Loop, program: Program) -> None:
        """Refuses the pairs that a variant of this step is not for."""

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(*pair) for pair in partners(context.program)] if cls is MapFusion else []


@dataclass(frozen=True)
class MapFusionVertical(MapFusion):
    """MapFusion of a nest with one that uses what it writes."""

    def require_relation(self, first: Loop, second: Loop, program: Program) -> None:
        if not handed_over(first, second, program):
            raise Refused(f"loop {second.var} uses no array that it writes; MapFusionHorizontal joins such loops")


@dataclass(frozen=True)
class MapFusionHorizontal(MapFusion):
    """MapFusion of a nest with one that uses nothing that it writes."""

    def require_relation(self, first: Loop, second: Loop, program: Program) -> None:
        if arrays := handed_over(first, second, program):
            raise Refused(f"loop {second.var} uses {arrays[0]}, which it writes; MapFusionVertical joins such loops")
