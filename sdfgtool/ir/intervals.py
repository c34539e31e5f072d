"""The values that integer expressions can take, and from them whether typed arithmetic can wrap around."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from sdfgtool.ir.algebra import OPERATORS, direction, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, names, parts, subexpressions
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import written
from sdfgtool.ir.typecheck import Containers, operand_type, type_of

LONGEST = 1 << 56  # No memory holds more elements, and no loop gets through more iterations.
RING = ("add", "sub", "mul", "neg")  # These give the same low bits in every width.
_LARGEST_FACTOR = 1 << 31  # A larger constant in 64-bit arithmetic is there to make it wrap, as in a hash.


class Interval(NamedTuple):
    """Both ends belong to it."""

    low: int
    high: int

    def lies_in(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def meets(self, other: Interval) -> bool:
        return self.low <= other.high and other.low <= self.high


_UNBOUNDED = Interval(-(1 << 128), 1 << 128)


def limits(dtype: DType) -> Interval:
    return _UNBOUNDED if dtype.is_float else Interval(dtype.lowest, dtype.highest)


def array_lengths(program: Program) -> set[str]:
    """The scalar arguments that are the length of a dimension of an array argument. A call checks them."""
    arguments = [program.containers[name] for name in program.arguments]
    extents = {extent.name for each in arguments for extent in each.shape if type(extent) is Ref}
    return {each.name for each in arguments if each.is_extent or each.name in extents}


class Intervals:
    """At one place in a program. A scalar that is not `known` can have any value of its type."""

    def __init__(self, containers: Containers, known: Mapping[str, Interval] | None = None) -> None:
        self.containers = containers
        if known is not None:
            self.known = known

    @classmethod
    def at_start(cls, program: Program) -> Intervals:
        containers, lengths = program.containers, array_lengths(program) - written(program.body)
        return cls(containers, {name: Interval(0, min(containers[name].dtype.highest, LONGEST)) for name in lengths})

    @cached_property
    def known(self) -> Mapping[str, Interval]:
        return {}

    def given(self, known: Mapping[str, Interval]) -> Intervals:
        return Intervals(self.containers, {**self.known, **known}) if known else self

    def inside(self, loop: Loop) -> Intervals:
        return _InLoop(self, loop)

    def of(self, expr: Expr, is_index: bool = False) -> Interval:
        """For an index, in integers without limit."""
        if type(expr) is Op and is_index:
            return _combined(expr.op, [self.of(arg, True) for arg in expr.args])
        if type(expr) is Ref and expr.name in self.known:
            return self.known[expr.name]
        dtype = type_of(expr, self.containers)
        if type(expr) is Const and not dtype.is_float:
            return Interval(int(expr.value), int(expr.value))
        found = self.of(expr.arg) if type(expr) is Cast else self._exact(expr) if type(expr) is Op else None
        return found if found and found.lies_in(limits(dtype)) and not dtype.is_float else limits(dtype)

    def is_exact(self, expr: Expr) -> bool:
        """Whether a typed expression means the same as an index expression: nothing in it rounds or wraps."""
        return self._exact(expr) is not None

    def _exact(self, expr: Expr) -> Interval | None:
        dtype = type_of(expr, self.containers)
        if dtype.is_float or type(expr) is not Op:
            return None if dtype.is_float else self.of(expr)
        args = [found for arg in expr.args if (found := self._exact(arg))]
        if len(args) < len(expr.args):
            return None
        types = [type_of(arg, self.containers) for arg in expr.args]
        common = Interval(0, DType.int64.highest) if operand_type(expr.op, types).lowest == 0 else limits(DType.int64)
        if expr.op not in ("and", "or", "not") and not all(arg.lies_in(common) for arg in args):
            return None
        found = Interval(0, 1) if dtype is DType.bool else _combined(expr.op, args)
        if expr.op in ("floordiv", "tdiv"):  # The lowest integer divided by -1 has no defined result.
            found = Interval(max(found.low, dtype.lowest), min(found.high, dtype.highest))
        return found if found.lies_in(limits(dtype)) and found.high <= DType.int64.highest else None

    def keeps_value(self, conversion: Cast) -> bool:
        """Whether it leads from an integer type to one that holds the value."""
        if not conversion.dtype.is_integer or type_of(conversion.arg, self.containers).is_float:
            return False
        low, high = self.of(conversion.arg)
        return conversion.dtype.lowest <= low and high <= min(conversion.dtype.highest, DType.int64.highest)

    def wrapped(self, expr: Expr) -> list[Interval]:
        """The values that a typed integer expression has where the same index expression has another."""
        if self.is_exact(expr):
            return []
        dtype = type_of(expr, self.containers)
        own, modulus = limits(dtype), 1 << 8 * dtype.size
        if not self.is_modular(expr, dtype):
            return [own]
        low, high = self.of(expr, is_index=True)
        above = [Interval(own.low, min(high - modulus, own.high))] * (high > own.high)
        return above + [Interval(max(low + modulus, own.low), own.high)] * (low < own.low)

    def is_modular(self, expr: Expr, dtype: DType) -> bool:
        """Whether all that may wrap around in it are sums and products in this type."""
        if type(expr) is Op and expr.op in RING and type_of(expr, self.containers) is dtype:
            return all(self.is_modular(arg, dtype) for arg in expr.args)
        return self.is_exact(expr)

    def is_address_arithmetic(self, expr: Expr) -> bool:
        """Sums and products in 64 bits, which wrap around as they would in a subscript."""
        constants = (part.value for part in subexpressions(expr) if type(part) is Const)
        return self.is_modular(expr, DType.int64) and all(abs(value) < _LARGEST_FACTOR for value in constants)

    def fits_part(self, name: str, value: Expr, ref: Ref, at: int) -> bool:
        """Whether the scalar's typed value can take its place in one of the reference's `parts`."""
        if not (wrapped := self.wrapped(value)):
            return True
        is_modular = self.is_address_arithmetic(value) and is_polynomial_in(name, parts(ref)[at])
        return (is_modular and at <= len(ref.index)) or self.leaves_array(name, wrapped, ref, at)

    def leaves_array(self, name: str, values: Iterable[Interval], ref: Ref, at: int) -> bool:
        """Whether a subscript of an element is out of bounds whenever the scalar has one of these values."""
        shape = (ref.view or self.containers[ref.name]).shape
        if ref.slices or not at < len(ref.index) == len(shape):
            return False
        extent = shape[at]
        # An array keeps the extent that it was made with, whatever is known of the scalars here.
        longest = Intervals(self.containers).of(extent, is_index=True).high if extent else LONGEST
        inside = Interval(0, min(longest, LONGEST) - 1)
        unwrapped = Interval(LONGEST - (1 << 64), (1 << 64) - 1)  # Beyond, 64 bits bring it back into the array.
        reached = (self.given({name: each}).of(ref.index[at], is_index=True) for each in values)
        return all(each.lies_in(unwrapped) and not each.meets(inside) for each in reached)


class _InLoop(Intervals):
    """Most loops are never asked about, so the work waits until one is."""

    def __init__(self, outside: Intervals, loop: Loop) -> None:
        super().__init__(outside.containers)
        self._outside, self._loop = outside, loop

    @cached_property
    def known(self) -> Mapping[str, Interval]:
        """The body cannot change the range, and runs only if that is not empty."""
        outside, loop, sign = self._outside, self._loop, direction(self._loop.step)
        known, length = dict(outside.known), (poly(loop.stop) - loop.start) * sign
        for name in names(loop.start, loop.stop):
            slope, rest = length.linear_in(name) or (0, length)
            if abs(slope) == 1:
                (low, high), least = outside.of(Ref(name)), 1 - outside.of(rest.expr(), is_index=True).high
                known[name] = Interval(max(low, least), high) if slope > 0 else Interval(low, min(high, -least))
        start, stop, step = (outside.given(known).of(each, True) for each in (loop.start, loop.stop, loop.step))
        if sign > 0:
            low, high = start.low, min(stop.high - 1, start.high + LONGEST * step.high)
        else:
            low, high = max(stop.low + 1, start.low + LONGEST * step.low), start.high
        own = limits(self.containers[loop.var].dtype)
        known[loop.var] = Interval(max(low, own.low), min(high, own.high))
        return known


def wraps_once(conversion: Cast, containers: Containers) -> bool:
    """Whether it is a polynomial of scalars, done in the type that it converts to: `int32(n + 1)` for an int32 n."""
    inside = [part for part in subexpressions(conversion.arg) if parts(part)]
    is_ring = (
        type(part) is Op and part.op in RING and type_of(part, containers) is conversion.dtype for part in inside
    )
    return conversion.dtype.is_signed and bool(inside) and all(is_ring)


def is_polynomial_in(name: str, index: Expr) -> bool:
    if type(index) is Op and index.op in RING:
        return all(is_polynomial_in(name, arg) for arg in index.args)
    return name not in names(index) or (type(index) is Ref and index.is_scalar)


def _combined(name: str, args: list[Interval]) -> Interval:
    first, last = args[0], args[-1]
    if _UNBOUNDED in args and name != "select":
        return _UNBOUNDED
    has_one_sign = last.low > 0 or last.high < 0
    if (
        name in ("add", "sub", "mul", "min", "max")
        or (name in ("floordiv", "tdiv") and has_one_sign)
        or (name in ("shl", "shr") and last.lies_in(Interval(0, 63)))
    ):
        ends = [OPERATORS[name](left, right) for left in first for right in last]
    elif name in ("neg", "bitnot", "abs"):
        ends = [*map(OPERATORS[name], first), *[0] * (name == "abs")]
    elif name in ("floordiv", "tdiv", "shr"):
        ends = [*first, 0, *(-end for end in first if last.low < 0 and name != "shr")]
    elif name in ("mod", "trem"):
        most = max(-last.low, last.high, 1) - 1
        ends = [most, 0 if (last.low if name == "mod" else first.low) >= 0 else -most]
    elif name == "bitand" and max(first.low, last.low) >= 0:
        ends = [0, min(each.high for each in args if each.low >= 0)]
    elif name in ("bitand", "bitor", "bitxor"):
        most = (1 << max(end.bit_length() if end >= 0 else (~end).bit_length() for end in (*first, *last))) - 1
        ends = [most, 0 if min(first.low, last.low) >= 0 else ~most]
    elif name == "pow" and last.lies_in(Interval(0, 64)):
        most = max(-first.low, first.high, 1) ** last.high
        ends = [most, 0 if first.low >= 0 else -most]
    elif name == "select":
        ends = [*args[1], *last]
    else:
        ends = [0, 1] if name in ("and", "or", "not", "lt", "le", "gt", "ge", "eq", "ne") else [*_UNBOUNDED]
    return Interval(min(ends), max(ends))
