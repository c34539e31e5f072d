"""A test of a loop's variable, such as `k < top`, has one outcome in all lanes of nearly every vector.

Those vectors get a body in which it is an ordinary branch, since loads under a mask are slow on many CPUs where they
miss the cache. Unlike a split of the range, this takes one more copy of the body for any number of tests.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import (
    COMPARISONS,
    TRUE,
    Cast,
    Expr,
    Op,
    Ref,
    conditional_parts,
    integer,
    map_parts,
    names,
    op,
    parts,
    subexpressions,
    substitute,
)
from sdfgtool.ir.intervals import Intervals
from sdfgtool.ir.nodes import Block, If, Loop, Statement
from sdfgtool.ir.tree import every, expressions, map_own_expressions, owned_by, rewrite, walk, with_operations, written
from sdfgtool.ir.typecheck import Containers, type_of


def guards_anything(loop: Loop) -> bool:
    """Whether it steps by 1 and has a branch, or a choice with a load on one side."""
    found = (part for node in walk(loop.body) for expr in expressions(node) for part in subexpressions(expr))
    guarded = (may_fail(part) for each in found for part, when in conditional_parts(each) if when != TRUE)
    return integer(loop.step) in (1, -1) and (bool(every(If, loop)) or any(guarded))


class CounterTests:
    """`uniform` is the loop with each such test made at `first`. It serves from there to `last` if they `agree`."""

    def __init__(self, loop: Loop, first: Ref, last: Ref, containers: Containers) -> None:
        self._var, self._ends, self._containers = loop.var, (first, last), containers
        self._changing = (written(loop) | owned_by(loop)) - {loop.var}
        self._intervals, self._is_rising = Intervals(containers).inside(loop), integer(loop.step) == 1
        self._checks: dict[Expr, None] = {}
        self.uniform = replace(loop, body=rewrite(loop.body, self._statement))

    @property
    def agree(self) -> Expr | None:
        """None if it has no such test."""
        return reduce(partial(op, "and"), self._checks) if self._checks else None

    def _statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [with_operations(node, (map_own_expressions(each, self._expression) for each in node.operations))]
        return [map_own_expressions(node, self._expression) if isinstance(node, If) else node]

    def _expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Ref) or self._var not in names(expr):
            return expr
        if not isinstance(expr, Op) or expr.op not in COMPARISONS or (steps := self._moving_parts(expr)) is None:
            return map_parts(expr, self._expression)
        for part, is_rising in steps:
            if not (self._intervals.keeps_value(part) if isinstance(part, Cast) else self._intervals.is_exact(part)):
                # It must not wrap around in between.
                self._checks[op("lt" if is_rising else "gt", *self._at_ends(part))] = None
        for order in ("lt", "gt") if expr.op in ("eq", "ne") else (expr.op,):
            self._checks[op("eq", *self._at_ends(op(order, *expr.args)))] = None
        return self._at_ends(expr)[0]

    def _moving_parts(self, test: Op) -> list[tuple[Expr, bool]] | None:
        """From the variable outwards, and whether each rises. None unless all move by 1, and the rest holds still."""
        if may_fail(test) or not self._changing.isdisjoint(names(test)):
            return None

        def within(expr: Expr) -> list[tuple[Expr, bool]] | None:
            if isinstance(expr, Ref):
                return [(expr, self._is_rising)]
            moving = [at for at, part in enumerate(parts(expr)) if self._var in names(part)]
            name = "add" if isinstance(expr, Cast) or expr is test else getattr(expr, "op", "")
            types = (type_of(each, self._containers) for each in (*parts(expr), *[expr] * (expr is not test)))
            if len(moving) != 1 or name not in ("add", "sub", "neg") or not all(each.is_signed for each in types):
                return None
            inner = within(parts(expr)[moving[0]])
            turns = name == "neg" or (name == "sub" and moving == [1])
            return inner and [*inner, (expr, inner[-1][1] != turns)]

        found = within(test)
        return found and found[:-1]

    def _at_ends(self, expr: Expr) -> list[Expr]:
        return [substitute(expr, {self._var: end}) for end in self._ends]
