"""A loop's expressions as expressions on vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sdfgtool.analysis.simd.divergence import Divergence
from sdfgtool.analysis.simd.normal_form import as_bit_operation, is_call
from sdfgtool.backends.lowering.ranges import value_at
from sdfgtool.backends.lowering.simd.copies import Copies
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, may_fail, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    COMPARISONS,
    FALSE,
    TRUE,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    cast,
    const,
    integer,
    is_small_power,
    map_parts,
    names,
    op,
    parts,
    subexpressions,
)
from sdfgtool.ir.lowered import MOST_LANES
from sdfgtool.ir.nodes import Block, If, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every
from sdfgtool.ir.typecheck import converted, operand_type, type_of

_ON_COMPLEX = ("add", "sub", "neg", "mul", "div", "conj", "real", "imag", "eq", "ne", "abs", "exp")
_FARTHEST = 4  # Elements that lie further apart are gathered.


class Touch(NamedTuple):
    """The lanes of a mask have accessed an element, so that they may again, whatever else is off."""

    mask: Expr
    has_lanes: bool
    is_write: bool


@dataclass(frozen=True)
class On:
    """The lanes that are on in one of the vectors side by side. With `has_lanes`, some lane of some vector is."""

    vector: int
    mask: Expr
    has_lanes: bool
    touched: dict[Ref, Touch] = field(default_factory=dict)

    def within(self, mask: Expr, has_lanes: bool) -> On:
        return On(self.vector, mask, has_lanes, dict(self.touched))


class Values:
    """`done` is the number of iterations before those of the first vector. Statements are appended to `out`.

    `given` makes the values of the varying scalars that the loop does not set, from the number of a vector.
    """

    def __init__(
        self, divergence: Divergence, copies: Copies, done: Expr, given: Mapping[str, Callable[[Expr], Expr]]
    ) -> None:
        self.divergence, self.copies, self.done, self.given = divergence, copies, done, given
        self.loop, self.draft, self.containers = divergence.loop, copies.draft, copies.draft.containers
        self.assigned = {each.target.name for each in every(Tasklet, self.loop)}
        self.out: list[Statement] = []
        self.temporaries: list[str] = []
        self._held: set[Expr] = set()

    @contextmanager
    def collecting(self) -> Iterator[list[Statement]]:
        outer, self.out = self.out, []
        yield self.out
        self.out = outer

    def emit(self, tasklet: Tasklet) -> None:
        self.out.append(Block((tasklet,), id=self.draft.private_id()))

    def assign(self, target: Ref, value: Expr) -> None:
        self.out.append(self.draft.assignment(target, value))

    def variable(self, wanted: str, dtype: DType, value: Expr | None = None) -> Ref:
        self.temporaries.append((made := self.copies.new(wanted, dtype)).name)
        if value:
            self.assign(made, value)
        return made

    def held(self, wanted: str, value: Expr) -> Expr:
        """The value as it is now, under a name."""
        if value not in self._held:
            self._held.add(value := self.variable(wanted, type_of(value, self.containers), value))
        return value

    def condition(self, expr: Expr, on: On) -> Expr:
        dtype = type_of(expr, self.containers)
        return self.value(expr if dtype is DType.bool else op("ne", expr, const(0, dtype)), on)

    def value(self, expr: Expr, on: On) -> Expr:
        if not self.divergence.is_varying(expr):
            return self.uniform(expr, on)
        if isinstance(expr, Ref):
            return self.in_lane(expr, on.vector) if expr.is_scalar else self.load(expr, on)
        if isinstance(expr, Cast):
            arg = self.value(expr.arg, on)
            return Cast(expr.dtype, self.tamed(arg, 0, on) if self.may_trap(expr) else arg)
        assert isinstance(expr, Op)
        if expr.op in ("select", "and", "or"):
            return self.choice(expr, on)
        if expr.op == "not":
            return op("not", self.condition(expr.args[0], on))
        return self.narrow_comparison(expr, on) or self.operation(as_bit_operation(expr, self.containers) or expr, on)

    def uniform(self, expr: Expr, on: On) -> Expr:
        """Where no lane may be on, nothing that could fail is computed unless one is."""
        if on.has_lanes:
            self.touch(expr, on, is_write=False)
            return expr
        if isinstance(expr, Ref) and not expr.is_scalar:
            if expr in on.touched:
                return expr
            return op("load_if", map_parts(expr, lambda part: self.uniform(part, on)), op("any", on.mask))
        if self.may_trap(expr):
            return op("select", op("any", on.mask), expr, const(0, type_of(expr, self.containers)))
        return map_parts(expr, lambda part: self.uniform(part, replace(on, touched=dict(on.touched))))

    def may_trap(self, expr: Expr) -> bool:
        """Whether some operands give the operator no defined result."""
        if isinstance(expr, Cast):
            return expr.dtype.is_integer and type_of(expr.arg, self.containers).is_float
        if not isinstance(expr, Op) or expr.op not in (*INTEGER_DIVISIONS, "shl", "shr"):
            return False
        return not type_of(expr, self.containers).is_float and not 0 < (integer(expr.args[1]) or 0) < 32

    def touch(self, expr: Expr, on: On, is_write: bool) -> None:
        if isinstance(expr, Ref) and not expr.is_scalar and self.assigned.isdisjoint(names(*parts(expr))):
            known = on.touched.get(expr)
            if not known or (is_write and known.mask == on.mask):
                on.touched[expr] = Touch(on.mask, on.has_lanes, is_write)

    def tamed(self, value: Expr, harmless: float, on: On) -> Expr:
        """With an operand in the lanes that are off that neither traps nor takes a library's slow path."""
        if on.mask == TRUE or isinstance(value, Const):
            return value
        return op("blend", on.mask, value, const(harmless, type_of(value, self.containers)))

    def operation(self, expr: Op, on: On) -> Expr:
        name, args = expr.op, [self.value(arg, on) for arg in expr.args]
        common = operand_type(name, [type_of(arg, self.containers) for arg in args])
        if not _has_vector_form(expr, common):
            held = (arg if isinstance(arg, Const) else self.held("operand", arg) for arg in args)
            return op("each_lane", op(name, *held), on.mask)
        if is_call(expr):
            args = [
                self.tamed(converted(arg, common, self.containers), 2 if name == "acosh" else 0.5, on) for arg in args
            ]
        elif name in ("shl", "shr"):
            args[1] = self.tamed(args[1], 0, on)
        return op(name, *args)

    def narrow_comparison(self, expr: Op, on: On) -> Expr | None:
        """In 32 bits, so that `i < N` or `labels[i] == k` does not halve the lanes of a loop over float32."""
        if expr.op not in COMPARISONS:
            return None
        at = int(self.divergence.is_varying(expr.args[1]))
        own, other = expr.args[at], expr.args[1 - at]
        types = [type_of(each, self.containers) for each in (own, other)]
        if self.divergence.is_varying(other) or types != [DType.int32, DType.int64]:
            return self.comparison_of_counter(expr, on)
        varying, wide = self.held("operand", self.value(own, on)), self.uniform(other, on)
        narrow = cast(DType.int32, wide)
        inside, outside = (op(expr.op, *pair[:: 1 - 2 * at]) for pair in ((varying, narrow), (const(0), wide)))
        return op("select", op("eq", narrow, wide), inside, outside)

    def comparison_of_counter(self, expr: Op, on: On) -> Expr | None:
        var, step = Ref(self.loop.var), integer(self.loop.step)
        if var not in expr.args or step not in (1, -1):
            return None
        other = expr.args[expr.args[0] == var]
        if self.divergence.is_varying(other) or self.containers[var.name].dtype is not DType.int64:
            return None
        if not type_of(other, self.containers).is_signed:
            return None
        first, reach = widened(self.counter(on.vector), self.containers), const(MOST_LANES, DType.int64)
        low = op("sub", op("max", first, const(DType.int64.lowest + MOST_LANES, DType.int64)), reach)
        high = op("add", op("min", first, const(DType.int64.highest - MOST_LANES, DType.int64)), reach)
        near = op("min", op("max", self.uniform(other, on), low), high)
        distance = cast(DType.int32, op("sub", near, first))
        own = self.copies.index if step == 1 else op("neg", self.copies.index)
        return op(expr.op, *((own, distance) if expr.args[0] == var else (distance, own)))

    def choice(self, expr: Op, on: On) -> Expr:
        test, *sides = expr.args
        if expr.op == "select":
            dtype, translate = type_of(expr, self.containers), self.value
        else:
            dtype, translate = DType.bool, self.condition
            sides = [sides[0], FALSE] if expr.op == "and" else [TRUE, sides[0]]
        chosen = self.condition(test, on)
        if not self.divergence.is_varying(test):
            return self.uniform_choice(
                chosen, [(side, on.within(on.mask, on.has_lanes)) for side in sides], dtype, translate
            )
        if any(map(self.needs_mask, sides)):
            chosen = self.held("test", chosen)
        values = [
            translate(side, on.within(self.held("on", both(on.mask, holds)), False) if self.needs_mask(side) else on)
            for side, holds in zip(sides, (chosen, op("not", chosen)), strict=True)
        ]
        if expr.op == "select":
            return op("blend", chosen, *values)
        return op("both", chosen, values[0]) if expr.op == "and" else op("either", chosen, values[1])

    def uniform_choice(
        self, test: Expr, sides: list[tuple[Expr, On]], dtype: DType, translate: Callable[[Expr, On], Expr]
    ) -> Expr:
        values, bodies = [], []
        for side, on in sides:
            with self.collecting() as statements:
                values.append(translate(side, on))
            bodies.append(statements)
        if not any(bodies):
            return op("select", test, *values)
        chosen, draft = self.variable("chosen", dtype), self.draft
        ends = (
            draft.sequence([*body, draft.assignment(chosen, value)]) for body, value in zip(bodies, values, strict=True)
        )
        self.out.append(If((test, TRUE), tuple(ends), id=draft.private_id()))
        return chosen

    def needs_mask(self, expr: Expr) -> bool:
        return may_fail(expr) or any(is_call(part) or self.may_trap(part) for part in subexpressions(expr))

    def load(self, ref: Ref, on: On) -> Expr:
        if self.is_whole_vector(ref):
            element = self.element(ref, on)
            return element if on.has_lanes else op("load_if", element, op("any", on.mask))
        if known := on.touched.get(ref):
            on = replace(on, mask=known.mask, has_lanes=known.has_lanes)
        self.touch(ref, on, is_write=False)
        step = self.step(ref)
        return op("load", self.element(ref, on) if step else self.in_lane(ref, on.vector), const(step), on.mask)

    def is_whole_vector(self, ref: Ref) -> bool:
        """Whether all lanes want the same element of a private array."""
        return ref.name in self.divergence.private_arrays and not self.divergence.is_varying(*parts(ref))

    def step(self, ref: Ref) -> int:
        step = self.divergence.step(ref)
        return (
            step if step in (1, -1) or (1 < step <= _FARTHEST and not self.containers[ref.name].dtype.is_complex) else 0
        )

    def element(self, ref: Ref, on: On) -> Ref:
        """For an access whose first address is worked out even if all lanes are off."""

        def subscript(expr: Expr) -> Expr:
            if self.divergence.is_varying(expr):
                return map_parts(expr, subscript)
            return self.uniform(expr, on)

        safe = ref if on.has_lanes else map_parts(ref, subscript)
        element = self.in_lane(safe, on.vector)
        assert isinstance(element, Ref)
        return element

    def iteration(self, vector: int) -> Expr:
        return (poly(self.copies.count) * vector + self.done).expr()

    def counter(self, vector: int) -> Expr:
        """The loop's variable in the first lane."""
        return value_at(self.loop, self.iteration(vector))

    def in_lane(self, expr: Expr, vector: int, is_index: bool = False) -> Expr:
        """The scalar expression with each lane's own containers and value of the loop's variable."""
        if not self.divergence.is_varying(expr):
            return expr
        if not isinstance(expr, Ref):
            return map_parts(expr, lambda part: self.in_lane(part, vector, is_index and not isinstance(expr, Cast)))
        if expr.name in self.given:
            return self.given[expr.name](self.iteration(vector))
        if expr.name == self.loop.var:
            offset = (poly(self.loop.step) * self.copies.index).expr()
            if is_index:
                return (poly(self.counter(vector)) + offset).expr()
            dtype = self.containers[expr.name].dtype
            first = converted(widened(self.counter(vector), self.containers), dtype, self.containers)
            offset = offset if abs(integer(self.loop.step) or 1 << 32) < 1 << 16 else widened(offset, self.containers)
            return converted(op("add", first, offset), dtype, self.containers)
        element = map_parts(expr, lambda part: self.in_lane(part, vector, is_index=True))
        assert isinstance(element, Ref)
        is_own = expr.name in self.divergence.varying
        return Ref(self.copies.of(expr.name, vector), element.index, element.view) if is_own else element


def both(mask: Expr, condition: Expr) -> Expr:
    return condition if mask == TRUE else mask if condition == TRUE else op("both", mask, condition)


def _has_vector_form(expr: Op, common: DType) -> bool:
    if common.is_complex:
        return expr.op in _ON_COMPLEX
    if expr.op in INTEGER_DIVISIONS:
        return not common.is_float and (integer(expr.args[1]) or 0) > 0
    if expr.op == "pow" and not common.is_float:
        return is_small_power(expr) and (integer(expr.args[1]) or 0) >= 0
    return expr.op != "round"
