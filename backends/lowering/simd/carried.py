"""What passes from one iteration to the next. Each lane keeps its own, and they are merged after the loop."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce

from sdfgtool.analysis.simd.selections import Selection, follows_from_counter
from sdfgtool.analysis.updates import identity
from sdfgtool.backends.lowering.ranges import value_at
from sdfgtool.backends.lowering.simd.copies import Copies
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref, const, op, replaced
from sdfgtool.ir.nodes import Block, If, Loop, Statement
from sdfgtool.ir.rewriting import with_counter


class Accumulator:
    def __init__(self, name: str, fold: str, copies: Copies, vectors: int) -> None:
        self.names, self.total, self.fold, self.draft = (name,), Ref(name), fold, copies.draft
        self.own = _in_lanes(self.total, copies, vectors)

    def start(self) -> list[Statement]:
        neutral = identity(self.fold, self.draft.containers[self.total.name].dtype)
        return [self.draft.assignment(each, neutral) for each in self.own]

    def merge(self, done: Expr) -> list[Statement]:
        return [self.draft.assignment(self.total, op(self.fold, self.total, _folded(self.fold, self.own)))]


class Contest:
    """Of a selection. Each lane notes its `best` value, and `when` it met that: the iteration's `position`."""

    def __init__(self, selection: Selection, loop: Loop, position: Ref, copies: Copies, vectors: int) -> None:
        self.selection, self.loop, self.position, self.draft = selection, loop, position, copies.draft
        self.copies, self.vectors = copies, vectors
        record, containers = selection.record, self.draft.containers
        self.deferred = [each for each in selection.payloads if follows_from_counter(each.value, loop)]
        eager = [record, *(each for each in selection.payloads if each not in self.deferred)]
        self.notes = [
            (each, self.draft.scalar(f"{each.target.name}_own", containers[each.target.name].dtype)) for each in eager
        ]
        self.best, self.when = self.notes[0][1], self.draft.scalar("when", DType.int32)
        self.names = (self.when.name, *(note.name for _, note in self.notes))
        self.fold = "max" if selection.order in ("gt", "ge") else "min"
        self.tie = "min" if selection.order in ("gt", "lt") else "max"
        self.never = const(DType.int32.highest if self.tie == "min" else -1)

    def branch(self) -> If:
        """To stand in the place of the selection's."""
        selection, draft = self.selection, self.draft
        comparison = replaced(selection.comparison, selection.record.target, self.best)
        noting = tuple(replace(tasklet, target=note) for tasklet, note in self.notes)
        body = draft.sequence([Block(noting, id=draft.private_id()), draft.assignment(self.when, self.position)])
        condition = replaced(selection.branch.conditions[0], selection.comparison, comparison)
        return replace(selection.branch, conditions=(condition,), bodies=(body,))

    def in_lanes(self, scalar: Ref) -> list[Ref]:
        return _in_lanes(scalar, self.copies, self.vectors)

    def start(self) -> list[Statement]:
        worst = identity(self.fold, self.draft.containers[self.best.name].dtype)
        starts = ((self.best, worst), (self.when, self.never))
        return [self.draft.assignment(each, value) for scalar, value in starts for each in self.in_lanes(scalar)]

    def merge(self, done: Expr) -> list[Statement]:
        """Positions count from `done` iterations."""
        draft, record, times = self.draft, self.selection.record, self.in_lanes(self.when)
        top, winner = draft.scalar("top", draft.containers[self.best.name].dtype), draft.scalar("winner", DType.int32)
        pairs = zip(self.in_lanes(self.best), times, strict=True)
        contenders = [op("blend", op("eq", best, top), when, self.never) for best, when in pairs]
        won = [op("eq", when, winner) for when in times]
        commit: list[Statement] = []
        for each, note in self.notes:  # Without branches, since no predictor knows which vector has won.
            values: list[Expr] = [*self.in_lanes(note)]
            for mask, value in zip(won[1:], values[1:], strict=True):
                values[0] = op("blend", mask, value, values[0])
            commit.append(draft.assignment(each.target, op("pick", values[0], reduce(partial(op, "either"), won))))
        deferred = draft.sequence(draft.assignment(each.target, each.value) for each in self.deferred)
        commit += with_counter(deferred, self.loop.var, value_at(self.loop, op("add", done, winner)), draft).children
        return [
            draft.assignment(top, _folded(self.fold, self.in_lanes(self.best))),
            draft.assignment(winner, _folded(self.tie, contenders)),
            draft.when(op("and", op("ne", winner, self.never), op(self.selection.order, top, record.target)), commit),
        ]


def _in_lanes(scalar: Ref, copies: Copies, vectors: int) -> list[Ref]:
    return [Ref(copies.of(scalar.name, vector)) for vector in range(vectors)]


def _folded(fold: str, vectors: Iterable[Expr]) -> Expr:
    return op(f"fold_{fold}", reduce(partial(op, {"and": "both", "or": "either"}.get(fold, fold)), vectors))
