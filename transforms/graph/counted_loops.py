"""Finds the `while` loops that only count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from sdfgtool.analysis.sweep import BackwardSweep
from sdfgtool.formats.c_loops import counted_loop, final_value, stop_and_step
from sdfgtool.ir.algebra import may_fail, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, Cast, Expr, Op, Ref, names, refs, subexpressions
from sdfgtool.ir.intervals import LONGEST, Interval, limits
from sdfgtool.ir.nodes import Block, If, Loop, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import (
    escaping_jumps,
    expressions,
    flatten,
    mentioned,
    walk,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import operand_type, type_of


def recover_counted_loops(program: Program, counts: Counter[str]) -> Program:
    if not any(isinstance(node, While) for node in walk(program.body)):
        return program
    recovery = _Recovery(program, counts)
    new = recovery.run()
    return new if new is program else recovery.draft.finish(new.body)


class _Recovery(BackwardSweep):
    def __init__(self, program: Program, counts: Counter[str]) -> None:
        super().__init__(program)
        self.draft, self.counts = Draft(program), counts
        owned = (name for node in walk(program.body) if isinstance(node, Sequence) for name in node.locals)
        self.never_counters = {*program.arguments, *self.sizes, *owned}

    def loop(self, loop: Loop | While) -> list[Statement]:
        if isinstance(loop, Loop):
            return super().loop(loop)
        tested = names(loop.condition)
        needed_after = tested & self.live | tested & self.live_at_target["return"]
        (new,) = super().loop(loop)
        assert isinstance(new, While)
        counted = self.counted(new, needed_after)
        self.counts["WhileToLoop"] += bool(counted)
        return counted or [new]

    def counted(self, loop: While, needed_after: set[str]) -> list[Statement] | None:
        changing = names(loop.condition) & written(loop)
        if len(changing) != 1 or changing & self.never_counters:
            return None
        counter, jumps = Ref(changing.pop()), {jump.kind for jump in escaping_jumps(loop.body)}
        split = _without_update(loop.body, counter)
        if not split or "continue" in jumps or (jumps and counter.name in needed_after):
            return None
        body, update = split
        dtype, condition = self.containers[counter.name].dtype, self.as_bound(loop.condition, counter.name)
        if not condition or not dtype.is_signed or not self.has_constant_step(update) or _has_guard(condition):
            return None
        found = stop_and_step(counter.name, condition, update.value, self.containers)
        if not found or not self.never_wraps(counter.name, *found, body):
            return None
        statements = counted_loop(self.draft, loop, counter.name, counter, condition, update.value, body)
        if statements and counter.name in needed_after and isinstance(new := statements[-1], Loop):
            statements.append(self.draft.assignment(counter, widened(final_value(new), self.draft.containers)))
        return statements

    def has_constant_step(self, update: Tasklet) -> bool:
        is_modular = self.intervals.is_modular(update.value, type_of(update.value, self.containers))
        return is_modular and bool((poly(update.value) - update.target).constant)

    def as_bound(self, test: Expr, counter: str) -> Expr | None:
        """The same test as an index expression. A side that may wrap around stays typed, inside a conversion."""
        if self.intervals.is_exact(test):
            return test
        if not isinstance(test, Op):
            return None
        if test.op in ("and", "not"):
            args = [self.as_bound(arg, counter) for arg in test.args]
            return None if None in args else Op(test.op, tuple(filter(None, args)))
        types = [type_of(arg, self.containers) for arg in test.args]
        if test.op not in COMPARISONS or not operand_type(test.op, types).is_signed:
            return None
        sides = [
            arg if self.intervals.is_exact(arg) else Cast(dtype, arg)
            for arg, dtype in zip(test.args, types, strict=True)
        ]
        return Op(test.op, tuple(sides))

    def never_wraps(self, counter: str, bound: Expr, stride: Expr, body: Sequence) -> bool:
        """Whether the counter stays in its type in every run that ends with a result."""
        dtype, step = self.containers[counter].dtype, poly(stride).constant or 0
        stop = self.intervals.of(bound, is_index=True)
        if step > 0:
            is_safe, wrapped = stop.high - 1 + step <= dtype.highest, Interval(dtype.lowest, dtype.lowest + step - 1)
        else:
            is_safe, wrapped = stop.low + 1 + step >= dtype.lowest, Interval(dtype.highest + step + 1, dtype.highest)
        # After a wrap, a step that divides the type's size meets the same values forever, and a small one nearly so.
        is_endless = not escaping_jumps(body) and (
            abs(step).bit_count() == 1 or (1 << 8 * dtype.size) // abs(step) >= LONGEST
        )
        if not stop.lies_in(limits(DType.int64)):  # By one, the loop may be endless. By more, the bound is wrong.
            return is_endless and stop.lies_in(Interval(dtype.lowest - (step < 0), dtype.highest + (step > 0)))
        return (
            is_safe
            or is_endless
            or any(
                self.intervals.leaves_array(counter, [wrapped], ref, at)
                for ref in _first_accesses(body)
                for at in range(len(ref.index))
            )
        )


def _has_guard(condition: Expr) -> bool:
    """Whether one test may be there to keep a later one from failing."""
    return may_fail(condition) and any(isinstance(term, Op) and term.op == "and" for term in subexpressions(condition))


def _first_accesses(body: Sequence) -> Iterator[Ref]:
    """Some of those that every iteration makes."""
    for child in flatten(body).children:
        operations = child.operations if isinstance(child, Block) else ()
        exprs = [expr for each in operations if isinstance(each, Tasklet) for expr in expressions(each)]
        for expr in child.conditions[:1] if isinstance(child, If) else exprs:
            if not any(isinstance(part, Op) and part.op in ("and", "or", "select") for part in subexpressions(expr)):
                yield from refs(expr)
        if escaping_jumps(child):
            return


def _without_update(body: Sequence, counter: Ref) -> tuple[Sequence, Tasklet] | None:
    """The body without the last statement that mentions the counter, if that one assigns it."""
    for at, child in reversed(list(enumerate(body.children))):
        if counter.name in mentioned(child) or counter.name in written(child):
            if not isinstance(child, Block):
                return None
            update = next(each for each in reversed(child.operations) if counter.name in mentioned(each))
            if not isinstance(update, Tasklet) or update.target != counter:
                return None
            rest = with_operations(child, (each for each in child.operations if each is not update))
            return with_children(body, (*body.children[:at], rest, *body.children[at + 1 :])), update
    return None
