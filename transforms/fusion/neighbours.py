"""Statements that run one after the other, in whatever states and calls, and moving others out from between."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.effects import both_act_outside
from sdfgtool.ir.nodes import Node, Program, Sequence, Statement
from sdfgtool.ir.tree import children, describe, escaping_jumps, flatten, is_return_target, path_to, touched, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.fusion.excerpt import Place
from sdfgtool.transforms.graph.structure import with_sequence
from sdfgtool.transforms.step import Context


def lines(node: Node) -> Iterator[tuple[Statement, ...]]:
    """Each longest run of statements in the node that follow each other."""
    inner = flatten(node).children if isinstance(node, Sequence) else children(node)
    if isinstance(node, Sequence):
        yield flatten(node).children
    for child in inner:
        yield from lines(child)


def line_of(program: Program, node: Node) -> tuple[Statement, ...]:
    """The run of statements that has this statement, or the block of this operation."""
    path = path_to(program.body, node.id)[:-1]
    at = max(at for at, each in enumerate(path) if isinstance(each, Sequence))
    while at and isinstance(path[at - 1], Sequence) and not is_return_target(_sequence(path[at])):
        at -= 1
    return flatten(_sequence(path[at])).children


def _sequence(node: Node) -> Sequence:
    assert isinstance(node, Sequence)
    return node


@dataclass(frozen=True)
class Stretch:
    """From one statement to a later one. `holder`, in `root`, has both, with their own sequences dissolved."""

    root: Sequence
    holder: Sequence
    start: int
    stop: int
    place: Place

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.holder.children[self.start : self.stop]

    def replaced(self, statements: list[Statement]) -> Sequence:
        """The program's body with these in their stead."""
        old = self.holder.children
        return with_sequence(
            self.root, replace(self.holder, children=(*old[: self.start], *statements, *old[self.stop :]))
        )

    def conflict(self, one: Node, other: Node, containers: Containers) -> str | None:
        """What one changes and the other uses. A scalar that is dead between them is each one's own."""
        if both_act_outside(one, other):
            return "what it does outside the program"
        shared = (written(one) & touched(other, containers)) | (written(other) & touched(one, containers))
        return min((name for name in shared if containers[name].shape or name in self.place.live), default=None)

    def cleared(self, containers: Containers) -> tuple[list[Statement], list[Statement]]:
        """The statements in between, as those that can run before the first and those that can run after the last."""
        first, *between, last = self.statements
        before: list[Statement] = []
        after: list[Statement] = []
        for statement in between:
            if jumps := escaping_jumps(statement):
                raise Refused(f"a {jumps[0].kind} (id {jumps[0].id}) can skip {describe(last)}")
            conflicts = (self.conflict(earlier, statement, containers) for earlier in (first, *after))
            if (behind := next(filter(None, conflicts), None)) is None:
                before.append(statement)
            elif ahead := self.conflict(statement, last, containers):
                raise Refused(
                    f"{describe(statement)} lies between them: {behind} keeps it after the first, "
                    f"and {ahead} before the second"
                )
            else:
                after.append(statement)
        return before, after


def stretch(context: Context, first: Statement, last: Statement) -> Stretch:
    paths = [path_to(context.program.body, each.id) for each in (first, last)]
    common = sum(a is b for a, b in zip(*paths, strict=False))
    holder, inner = paths[0][common - 1], [node for path in paths for node in path[common:-1]]
    if not isinstance(holder, Sequence) or not all(
        isinstance(node, Sequence) and not is_return_target(node) for node in inner
    ):
        raise Refused(f"{describe(last)} does not come later in the same loop body or branch")
    low, high = (_position(holder, path[common]) for path in paths)
    if low > high:
        raise Refused(f"{describe(last)} comes before it")
    old = holder.children
    opened = flatten(replace(holder, children=old[low : high + 1]))
    holder = replace(opened, children=(*old[:low], *opened.children, *old[high + 1 :]))
    start, stop = _position(holder, first), _position(holder, last) + 1
    liveness = context.liveness
    live = liveness.after[last.id].union(*(liveness.before[each.id] for each in holder.children[start:stop]))
    return Stretch(context.program.body, holder, start, stop, Place.at(paths[0][:common], live))


def _position(sequence: Sequence, child: Node) -> int:
    return [each.id for each in sequence.children].index(child.id)
