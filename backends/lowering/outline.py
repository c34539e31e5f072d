"""Cuts a long program into parts, since a compiler's time grows much faster than the length of a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Node, Program, Sequence, Statement, While
from sdfgtool.ir.tree import children, escaping_jumps, every, map_bodies, mentioned, written

_LOOP_WEIGHT = 10  # Any other node weighs 1.
_PART_WEIGHT = 200  # So much work that the call costs nothing beside it.
_LONGEST_WHOLE = 3 * _PART_WEIGHT


def outline(program: Program, closed: Collection[int]) -> Program:
    """Wraps runs of statements in plain sequences, each to become a function. The `closed` loops stay as they are."""
    outliner, body = _Outliner(program, closed), program.body
    if outliner.weight(body) <= _LONGEST_WHOLE:
        return program
    elsewhere = {*program.arguments, *(name for sequence in every(Sequence, body) for name in sequence.locals)}
    owned = (*body.locals, *(name for name in program.containers if name not in elsewhere))
    return outliner.draft.finish(outliner.sequence(replace(body, locals=owned)))


class _Outliner:
    def __init__(self, program: Program, closed: Collection[int]) -> None:
        self.draft, self.containers, self.closed = Draft(program), program.containers, closed
        self._weights: dict[int, int] = {}

    def weight(self, node: Node) -> int:
        if node.id not in self._weights:
            own = _LOOP_WEIGHT if isinstance(node, Loop | While) else 1
            self._weights[node.id] = own + sum(map(self.weight, children(node)))
        return self._weights[node.id]

    def sequence(self, sequence: Sequence) -> Sequence:
        if self.weight(sequence) <= _PART_WEIGHT:
            return sequence
        arrays = [name for name in sequence.locals if self.containers[name].shape]
        runs = self.runs(sequence.children, names(*(e for name in arrays for e in self.containers[name].layout_exprs)))
        used = [set().union(*map(mentioned, run)) for run in runs]
        users = Counter(name for each in used for name in each)
        movable = {name for name in arrays if users[name] == 1}
        statements: list[Statement] = []
        moved: set[str] = set()
        for run, mentions in zip(runs, used, strict=True):
            # A call in an innermost loop would keep it from being vectorized.
            has_loops = any(every(Loop, statement) for statement in run)
            if len(run) == 1 or sum(map(self.weight, run)) < _PART_WEIGHT // 4 or not has_loops:
                statements += map(self.inside, run)
            else:
                moved.update(owned := sorted(mentions & movable))
                statements.append(replace(self.draft.sequence(run), locals=tuple(owned)))
        kept = tuple(name for name in sequence.locals if name not in moved)
        return replace(sequence, children=tuple(statements), locals=kept)

    def runs(self, statements: Iterable[Statement], sizes: set[str]) -> list[list[Statement]]:
        """A statement stands alone if it is long, jumps away, or sets a size that an allocation has to wait for."""
        runs: list[list[Statement]] = []
        room = 0
        for statement in statements:
            weight = self.weight(statement)
            is_alone = weight > _PART_WEIGHT or escaping_jumps(statement) or not sizes.isdisjoint(written(statement))
            if is_alone or room <= 0:
                runs.append([])
                room = 0 if is_alone else _PART_WEIGHT
            runs[-1].append(statement)
            room -= weight
        return runs

    def inside(self, statement: Statement) -> Statement:
        if isinstance(statement, Sequence):
            return self.sequence(statement)
        return statement if statement.id in self.closed else map_bodies(statement, self.sequence)
