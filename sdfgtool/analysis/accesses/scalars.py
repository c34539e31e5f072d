"""The values of the scalars at one point of a program, over atoms, and expressions restated through them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from sdfgtool.analysis.accesses.records import Scope
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.expr import TRUE, Cast, Const, Expr, Op, Ref, map_parts, names, parts, subexpressions
from sdfgtool.ir.intervals import Interval, Intervals, is_polynomial_in, wraps_once
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.ir.tree import written
from sdfgtool.ir.typecheck import is_exact_integer, type_of

_LARGEST_OFFSET = 1 << 16


@dataclass(frozen=True, slots=True)
class _Assigned:
    """What is known of an integer scalar while it has this `value`, which lies in `interval`.

    If its arithmetic may wrap around, `value` is unknown. It is then `unwrapped`, or else lies in one of `wrapped`.
    """

    value: Expr
    interval: Interval
    unwrapped: Expr | None = None
    wrapped: tuple[Interval, ...] = ()
    is_address: bool = False


class Saved(NamedTuple):
    values: dict[str, Expr]
    assigned: dict[str, _Assigned]
    intervals: Intervals
    may_wrap: bool


class Scalars:
    """`depths` gets, for each new atom, the number of loops that it varies with."""

    def __init__(
        self, program: Program, arrays_only: bool, given: Mapping[str, int] | None, depths: dict[str, int]
    ) -> None:
        self.containers, self.depths = program.containers, depths
        self.mutable, self.passed = written(program.body), set(program.arguments)
        self.numbers: Iterator[object] = count()
        self.values: dict[str, Expr] = {}
        fixed = {name: Interval(value, value) for name, value in (given or {}).items() if name not in self.mutable}
        self.intervals, self.is_hopeful = Intervals.at_start(program).given(fixed), arrays_only and given is None
        self.assigned: dict[str, _Assigned] = {}
        self.may_wrap = False  # Whether any of those ever did.
        self.saved: Saved | None = None  # Statements share it until something that it holds changes.

    def save(self, wanted: Iterable[str]) -> Saved:
        values = {name: self.values[name] for name in sorted(wanted)}
        assigned = {name: self.assigned[name] for name in values if name in self.assigned}
        self.saved = Saved(values, assigned, self.intervals, self.may_wrap)
        return self.saved

    def restore(self, saved: Saved, node: Node, wanted: Iterable[str]) -> None:
        """To go on at the node."""
        self.values = {name: saved.values[name] for name in wanted}
        self.assigned = {name: each for name, each in saved.assigned.items() if name in self.values}
        self.intervals, self.may_wrap, self.saved = saved.intervals, saved.may_wrap, None
        self.numbers = (f"{node.id}.{number}" for number in count())  # The same whichever node comes first.

    def is_fixed(self, expr: Expr) -> bool:
        """Whether it is over atoms as it stands."""
        if type(expr) is Ref:
            return expr.name in self.passed and expr.name not in self.mutable
        return type(expr) is not Cast and all(map(self.is_fixed, parts(expr)))

    def atom(self, prefix: str, depth: int) -> Ref:
        name = f"{prefix}{next(self.numbers)}"
        self.depths[name] = depth
        return Ref(name)

    def forget(self, changed: Iterable[str], scope: Scope) -> None:
        for name in sorted(changed):
            if not self.containers[name].shape:
                self.values[name], self.saved = self.atom(f"{name}?", len(scope.frames)), None

    def resolve(self, expr: Expr, scope: Scope, through: Mapping[str, Expr] | None = None) -> Expr:
        """An index expression over atoms. `through` has other values for some scalars."""
        if type(expr) is Const:
            return expr
        if type(expr) is Ref:
            if through and expr.name in through:
                return through[expr.name]
            if expr.is_scalar:
                return self.values.get(expr.name) or (expr if expr.memlet is None else Ref(expr.name))
            if expr.name in self.mutable:
                return self.atom(f"{expr.name}?", len(scope.frames))
        elif type(expr) is Cast:
            if self.intervals_for(expr).keeps_value(expr):
                if self.is_exact(expr.arg):
                    return self.resolve(expr.arg, scope)
                if self.is_parameter(own := Cast(type_of(expr.arg, self.containers), expr.arg)):
                    return simplify(own)
            return self.atom("?", len(scope.frames))
        return map_parts(expr, lambda part: self.resolve(part, scope, through))

    def is_parameter(self, conversion: Cast) -> bool:
        """Though it may wrap around, it has one value throughout a call."""
        return self.is_fixed(conversion.arg) and wraps_once(conversion, self.containers)

    def is_exact(self, expr: Expr) -> bool:
        constants = (abs(part.value) for part in subexpressions(expr) if type(part) is Const)
        if self.is_hopeful and is_exact_integer(expr, self.containers) and max(constants, default=0) < _LARGEST_OFFSET:
            return True
        return self.intervals_for(expr).is_exact(expr)

    def assignments_in(self, expr: Expr) -> dict[str, _Assigned]:
        known = ((name, self.assigned[name]) for name in names(expr) if name in self.assigned)
        return {name: each for name, each in known if each.value is self.values[name]}

    def intervals_for(self, expr: Expr) -> Intervals:
        return self.intervals.given({name: each.interval for name, each in self.assignments_in(expr).items()})

    def assign(self, name: str, expr: Expr, scope: Scope) -> None:
        stored, intervals = Cast(self.containers[name].dtype, expr), self.intervals_for(expr)
        found = _Assigned(self.resolve(stored, scope), intervals.of(stored))
        if (self.may_wrap or not self.is_exact(expr)) and intervals.keeps_value(stored):
            is_address, wrapped = intervals.is_address_arithmetic(expr), tuple(intervals.wrapped(expr))
            through = self.addresses_in(expr) if is_address else {}
            if wrapped or through:
                self.may_wrap, unwrapped = True, self.resolve(expr, scope, through)
                found = replace(found, unwrapped=unwrapped, wrapped=wrapped, is_address=is_address)
        self.values[name], self.assigned[name], self.saved = found.value, found, None

    def addresses_in(self, expr: Expr) -> dict[str, Expr]:
        """The scalars whose arithmetic wraps around just as it would in this subscript."""
        return {
            name: each.unwrapped
            for name, each in self.assignments_in(expr).items()
            if each.unwrapped and each.is_address and is_polynomial_in(name, expr)
        }

    def subscript(self, ref: Ref, at: int, scope: Scope) -> Expr:
        """It also sees through a scalar that would leave the array by wrapping around."""
        through = self.addresses_in(expr := ref.index[at])
        for name, each in self.assignments_in(expr).items():
            if each.unwrapped and each.wrapped and self.intervals_for(expr).leaves_array(name, each.wrapped, ref, at):
                through[name] = each.unwrapped
        return self.resolve(expr, scope, through)

    def guarded(self, scope: Scope, condition: Expr) -> Scope:
        return scope if condition == TRUE else replace(scope, guards=(*scope.guards, self.condition(condition, scope)))

    def condition(self, expr: Expr, scope: Scope) -> Expr:
        if isinstance(expr, Op) and expr.op in ("and", "or", "not"):
            return map_parts(expr, lambda part: self.condition(part, scope))
        if self.is_exact(expr):
            return self.resolve(expr, scope)
        return self.atom("?", len(scope.frames))
