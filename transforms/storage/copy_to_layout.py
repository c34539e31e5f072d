from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, maximum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, ZERO, Expr, Ref, map_parts, op
from sdfgtool.ir.layout import fastest_first
from sdfgtool.ir.nodes import If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import clone, renamed
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import escaping_jumps, map_expressions, splice, written
from sdfgtool.transforms.loops.legality import require_copyable
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.working_copies import shape_to_copy

STEEPEST = 4
_MOST_GROWTH = 4  # Of each extent, by the skew.


@dataclass(frozen=True)
class CopyToLayout(Step):
    """Lets a nest work on a copy of an array in which the elements along a direction are neighbours in memory.

    The direction `1,0` transposes a row-major matrix, and `1,1` stores it by diagonals, as a wavefront reads it. If the
    nest writes the array, it is copied back. A skewed copy is larger than the array: where an extent would grow
    beyond five times its size, the nest runs as it was.
    """

    loop: Loop
    array: Annotated[str, "an array that the nest uses element by element"]
    direction: Annotated[
        str, f"a step for each dimension, separated by commas, from -{STEEPEST} to {STEEPEST}; one is 1"
    ]

    RESULTS = {"loop": "the nest itself"}

    def apply(self, context: Context) -> Outcome:
        loop, name, draft = self.loop, self.array, Draft(context.program)
        shape = shape_to_copy(name, loop, context.program)
        if escaping_jumps(loop):
            raise Refused("it may jump past the copy back")
        skew = _Skew(_parsed(self.direction, name, len(shape)), shape, fastest_first(draft.containers[name])[::-1])
        copy = draft.declare(f"{name}_laid_out", draft.containers[name].dtype, skew.shape)

        def moved(expr: Expr) -> Expr:
            expr = map_parts(expr, moved)
            if not isinstance(expr, Ref) or expr.name != copy:
                return expr
            if expr.view or expr.slices:
                raise Refused(f"{spell(replace(expr, name=name))} is no single element")
            return replace(expr, index=skew.in_copy(expr.index))

        nest = map_expressions(renamed(draft.sequence([loop]), name, copy, draft), moved).children
        back = [skew.copying(name, copy, draft, is_back=True)] if name in written(loop) else []
        whole = draft.sequence([skew.copying(name, copy, draft, is_back=False), *nest, *back])
        result: Statement = replace(whole, locals=(copy,))
        if limits := skew.limits():
            require_copyable(loop)
            loop_id, body_id = draft.loop_ids()
            plain = draft.sequence([replace(loop, id=loop_id, body=clone(loop.body, body_id, draft))])
            result = If((_all(limits), TRUE), (replace(whole, locals=(copy,)), plain), id=draft.child_id())
        return Outcome(Context(draft.finish(splice(context.program.body, loop.id, [result]))), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return []  # Only the loop that gets the lanes tells which direction is worth a copy.


def _parsed(direction: str, name: str, rank: int) -> list[int]:
    steps = [int(each) for each in direction.split(",")] if re.fullmatch(r" *-?\d *(, *-?\d *)*", direction) else []
    if len(steps) != rank or 1 not in steps or max(map(abs, steps)) > STEEPEST:
        wanted = f"{rank} integers from -{STEEPEST} to {STEEPEST}, one of them 1"
        raise Refused(f"direction is {direction!r}, but {name} needs {wanted}")
    return steps


def _all(tests: Iterable[Expr]) -> Expr:
    return reduce(partial(op, "and"), tests)


class _Skew:
    """The dimension `along` comes last. Each other one is shifted against it, so as to hold still in the direction."""

    def __init__(self, steps: list[int], shape: tuple[Expr, ...], slowest_first: list[int]) -> None:
        self.steps, self.old_shape, self.along = steps, shape, next(at for at in slowest_first if steps[at] == 1)
        self.others, self.fastest = [at for at in slowest_first if at != self.along], slowest_first[-1]
        self.last = poly(maximum(poly(shape[self.along]) - 1, 0))
        self.shape = (*((self.growth(at) + shape[at]).expr() for at in self.others), shape[self.along])

    def growth(self, at: int) -> Poly:
        return self.last * abs(self.steps[at])

    def shift(self, at: int, along: Expr) -> Poly:
        return self.last * max(self.steps[at], 0) - poly(along) * self.steps[at]

    def in_copy(self, index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        along = index[self.along]
        return *((self.shift(at, along) + index[at]).expr() for at in self.others), along

    def limits(self) -> list[Expr]:
        """Under which the copy is small enough, as far as that depends on the sizes."""
        length = self.old_shape[self.along]
        skewed = [at for at in self.others if self.steps[at] and self.old_shape[at] != length]
        return [
            op("le", (poly(length) * abs(self.steps[at])).expr(), (poly(self.old_shape[at]) * _MOST_GROWTH).expr())
            for at in skewed
        ]

    def copying(self, array: str, copy: str, draft: Draft, is_back: bool) -> Statement:
        """Maps over the copy's elements. The innermost writes neighbours."""
        order = [*self.others, self.along]
        counters = {at: Ref(draft.declare(draft.numbered_name("at"), DType.int64)) for at in order}
        along = counters[self.along]
        index = [
            along if at == self.along else (poly(counters[at]) - self.shift(at, along)).expr() for at in sorted(order)
        ]
        pair = Ref(copy, tuple(counters.values())), Ref(array, tuple(index))
        body: Statement = draft.assignment(*(pair[::-1] if is_back else pair))
        skewed = [at for at in self.others if self.steps[at]]
        if tests := [
            test for at in skewed for test in (op("ge", index[at], ZERO), op("lt", index[at], self.old_shape[at]))
        ]:
            body = If((_all(tests),), (draft.sequence([body]),), id=draft.child_id())
        extents = dict(zip(order, self.shape, strict=True))
        for at in sorted(order, key=lambda at: not (is_back and at == self.fastest)):
            loop_id, body_id = draft.loop_ids()
            body = Loop(
                counters[at].name,
                ZERO,
                extents[at],
                Sequence((body,), id=body_id),
                kind="map",
                schedule="auto",
                id=loop_id,
            )
        return body
