"""What is known about the scalars at one place in a program, and expressions with that filled in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, direction, poly, simplify
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, Slice, integer, map_parts, names, subexpressions
from sdfgtool.ir.intervals import RING, Intervals, limits, wraps_once
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import written
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.graph.folding import convert, folded

_MAX_SIZE = 15  # Of a value that is repeated at each use, in nodes.


@dataclass(frozen=True, slots=True, eq=False)
class Version:
    """Stands for one write of a container. `value` holds while the scalars in it have the versions in `inputs`."""

    value: Expr | None = None
    inputs: tuple[tuple[str, Version | None], ...] = ()
    is_undefined: bool = False


class Facts:
    """A write makes a new version, and so outdates at no cost whatever was computed from the old one."""

    def __init__(self, program: Program) -> None:
        self.containers, self.intervals = program.containers, Intervals.at_start(program)
        self.parameters = set(program.arguments) - written(program.body)
        self.versions: dict[str, Version | None] = {}

    def value_of(self, name: str) -> Expr | None:
        version = self.versions.get(name)
        if version is None or any(self.versions.get(each) is not then for each, then in version.inputs):
            return None
        return version.value

    def is_undefined(self, name: str) -> bool:
        return (version := self.versions.get(name)) is not None and version.is_undefined

    def saved(self, containers: Iterable[str]) -> dict[str, Version | None]:
        return {name: self.versions.get(name) for name in containers}

    def forget(self, changed: Iterable[str], is_undefined: bool = False) -> None:
        self.versions.update(dict.fromkeys(changed, Version(is_undefined=is_undefined)))

    def assume(self, values: Mapping[str, Expr]) -> None:
        """Each of these scalars, which must have been forgotten, now equals its value."""
        for name, value in values.items():
            self.versions[name] = Version(value, tuple((each, self.versions.get(each)) for each in names(value)))

    def assign(self, name: str, value: Expr) -> None:
        """Only constants, copies and small integer expressions of scalars are remembered."""
        self.versions[name] = Version()
        dtype = self.containers[name].dtype
        if (isinstance(value, Const) or _is_scalar(value) or dtype.is_integer) and self._is_symbolic(value):
            value = convert(_anonymous(value), dtype, self.containers)
            if name not in names(value) and (dtype.is_integer or not isinstance(value, Cast)):
                self.assume({name: self._collected(value, dtype)})

    def _is_symbolic(self, value: Expr) -> bool:
        if isinstance(value, Const) or _is_scalar(value):
            return True
        for size, part in enumerate(subexpressions(value)):
            if isinstance(part, Op):
                is_plain = part.op in (*RING, "min", "max") or (
                    part.op in INTEGER_DIVISIONS and bool(integer(part.args[1]))
                )
            else:
                is_plain = (_is_scalar(part) or not isinstance(part, Ref)) and not type_of(
                    part, self.containers
                ).is_float
            if size == _MAX_SIZE or not is_plain:
                return False
        return True

    def _collected(self, value: Expr, dtype: DType) -> Expr:
        """Sums and products that are all done in one type wrap around alike in any order."""
        if not isinstance(value, Op) or not dtype.is_signed:
            return value
        for part in subexpressions(value):
            is_ring = isinstance(part, Ref) or (isinstance(part, Op) and part.op in RING)
            if not isinstance(part, Const) and not (is_ring and type_of(part, self.containers) is dtype):
                return value
        try:
            collected = simplify(value)
        except InvalidProgram:  # Its constants outgrow 64 bits.
            return value
        return convert(collected, dtype, self.containers) if self._is_symbolic(collected) else value

    def typed(self, expr: Expr) -> Expr:
        if type(expr) is Const:
            return expr
        if type(expr) is not Ref:
            return folded(map_parts(expr, self.typed), self.containers)
        if expr.is_scalar:
            return self.value_of(expr.name) or expr
        ref = self.place(expr)
        array = self.containers[ref.name]
        if array.values and not ref.slices:
            position = address(ref, array).constant
            if position is not None and 0 <= position < len(array.values):
                return convert(array.values[position], array.dtype, self.containers)
        return ref

    def place(self, ref: Ref) -> Ref:
        """The same element or region, with simpler subscripts."""
        positions = count()
        new = map_parts(ref, lambda part: self.index(part, (ref, next(positions))))
        assert isinstance(new, Ref)
        return new

    def range(self, start: Expr, stop: Expr, step: Expr) -> tuple[Expr, Expr, Expr]:
        new = self.index(step)
        if new is not step and (not poly(new).terms or direction(new) != direction(step)):
            new = step  # How a step is written decides which way it counts.
        return self.index(start), self.index(stop), new

    def index(self, expr: Expr, part_of: tuple[Ref, int] | None = None) -> Expr:
        if type(expr) is Const and expr.dtype is DType.int32:
            return expr
        if type(expr) is Slice:
            ends = iter(self.range(expr.start, expr.stop, expr.step))
            return map_parts(expr, lambda _: next(ends))
        new = self._in_index(expr, part_of)
        if new is not expr and self._overflows(new):
            return expr
        if type(new) is Op or type(new) is Const:
            try:
                new = simplify(new)
            except InvalidProgram:  # Its constants outgrow 64 bits.
                return expr
        # Code that divides by zero may never run, but it is invalid once that is evident.
        return expr if new is expr or new == expr or _divides_by_zero(new) else new

    def _in_index(self, expr: Expr, part_of: tuple[Ref, int] | None) -> Expr:
        if type(expr) is Op:
            return map_parts(expr, lambda part: self._in_index(part, part_of))
        value = self.typed(expr)
        if value is expr and type(expr) is not Cast:
            return expr
        bare = self._without_widening(value)
        if type(bare) is not Op:
            return expr if type(bare) is Cast and type(expr) is Ref else bare
        if self.intervals.is_exact(bare):
            return bare
        if type(expr) is Ref and part_of and self.intervals.fits_part(expr.name, bare, *part_of):
            return bare
        # A value that may wrap around stays typed. The analyses know it again by its text, if it never changes.
        typed = Cast(type_of(bare, self.containers), bare)
        is_parameter = names(bare) <= self.parameters and wraps_once(typed, self.containers)
        return typed if is_parameter or type(expr) is Cast else expr

    def _overflows(self, index: Expr) -> bool:
        """Whether a part surely leaves 64 bits, where the algebra of the integers no longer holds."""
        if type(index) is Op and any(map(self._overflows, index.args)):
            return True
        return not names(index) and not self.intervals.of(index, is_index=True).meets(limits(DType.int64))

    def _without_widening(self, value: Expr) -> Expr:
        """An index is computed in 64 bits anyway."""
        while isinstance(value, Cast) and self.intervals.keeps_value(value):
            value = value.arg
        return value


def is_same(first: Expr | None, second: Expr | None) -> bool:
    """Unlike `==`, it tells 0.0 from -0.0."""
    return first is second or (first == second and repr(first) == repr(second))


@lru_cache(maxsize=4096)
def difference(stop: Expr, start: Expr) -> int | None:
    """If it is a constant."""
    return (poly(stop) - start).constant


def _divides_by_zero(expr: Expr) -> bool:
    return any(
        type(part) is Op and part.op in INTEGER_DIVISIONS and integer(part.args[1]) == 0
        for part in subexpressions(expr)
    )


def _is_scalar(expr: Expr) -> bool:
    return isinstance(expr, Ref) and expr.is_scalar


def _anonymous(expr: Expr) -> Expr:
    """Without the ids of memlets, which would be repeated at each use."""
    return Ref(expr.name) if isinstance(expr, Ref) else map_parts(expr, _anonymous)
