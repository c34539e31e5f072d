"""Expression trees.

Subscripts, shapes, strides and loop bounds are *index expressions*: their arithmetic is that of the integers, done in
64 bits. All other expressions, and whatever stands inside a `Cast`, are typed as in C (see `typecheck`).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from operator import is_

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.dtypes import DType


class Expr:
    __slots__ = ("_hash", "_names")  # Both are filled in on demand.


@dataclass(frozen=True, slots=True)
class Const(Expr):
    """A real number. Of a complex type it has no imaginary part: the operator `complex` supplies one."""

    value: int | float
    dtype: DType

    def __eq__(self, other: object) -> bool:
        """As a piece of a program, NaN equals itself."""
        if type(other) is not Const or self.dtype is not other.dtype:
            return False
        return self.value == other.value or (self.value != self.value and other.value != other.value)

    def __hash__(self) -> int:
        return hash((self.value if self.value == self.value else None, self.dtype))


@dataclass(frozen=True, slots=True)
class Slice(Expr):
    """In a subscript of a library node's operand: the indices `range(start, stop, step)`."""

    start: Expr
    stop: Expr
    step: Expr


@dataclass(frozen=True, slots=True)
class View:
    """Another layout for a container's memory: an index lies at `offset + sum(index * strides)` elements.

    One that `is_own_layout` only spells the container's layout with values for its symbols, so an index means the same.
    """

    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    is_own_layout: bool = False


@dataclass(frozen=True, slots=True)
class Ref(Expr):
    """A scalar, an element or a region of a container, indexed by the container's own layout or by `view`.

    As an operand of a node it is a memlet: `memlet` is the edge's id, and `access` that of the access node at its end.
    """

    name: str
    index: tuple[Expr, ...] = ()
    view: View | None = None
    memlet: int | None = field(default=None, compare=False)
    access: int | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return getattr(self, "_hash", 0) or _remember_hash(self, (self.name, self.index, self.view))

    @property
    def is_scalar(self) -> bool:
        return not self.index and self.view is None

    @property
    def has_own_layout(self) -> bool:
        return self.view is None or self.view.is_own_layout

    @property
    def slices(self) -> tuple[Slice, ...]:
        return tuple(index for index in self.index if isinstance(index, Slice))


@dataclass(frozen=True, slots=True)
class Op(Expr):
    """An operator or function of `ARITY`."""

    op: str
    args: tuple[Expr, ...]

    def __hash__(self) -> int:
        return getattr(self, "_hash", 0) or _remember_hash(self, (self.op, self.args))


@dataclass(frozen=True, slots=True)
class Cast(Expr):
    dtype: DType
    arg: Expr


def _remember_hash(expr: Expr, key: tuple[object, ...]) -> int:
    object.__setattr__(expr, "_hash", found := hash(key))
    return found


COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
PREDICATES = ("isnan", "isinf", "isfinite")
BITWISE = ("bitand", "bitor", "bitxor", "bitnot", "shl", "shr")
MATH = {  # Those of <math.h>, with their meaning there.
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "erf", "erfc", "tgamma", "lgamma"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "floor", "ceil", "trunc", "round", "rint"), 1),
    **dict.fromkeys(("atan2", "hypot", "fmod", "fmin", "fmax", "copysign"), 2),
}
COMPLEX_MATH = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
COMPLEX_PARTS = ("real", "imag")  # These and `conj` take real numbers too.
ARITY = {
    # `div` is true division; `floordiv` and `mod` round down as in Python; `tdiv` and `trem` truncate as in C.
    **dict.fromkeys(("add", "sub", "mul", "div", "floordiv", "mod", "tdiv", "trem", "pow"), 2),
    # `min` and `max` give their first operand unless the second is strictly beyond it, which decides for NaN.
    **dict.fromkeys(("min", "max", "and", "or", *COMPARISONS, *BITWISE), 2),
    **dict.fromkeys(("neg", "not", "bitnot", "abs", "conj", *COMPLEX_PARTS, *PREDICATES), 1),
    "complex": 2,  # From its real and its imaginary part. Converted to a real type, it is its real part.
    "select": 3,  # Condition, value if true, value if false; like `and` and `or`, it evaluates only what it needs.
    **MATH,
}


def const(value: int | float, dtype: DType | None = None) -> Const:
    """A constant, converted to `dtype`; by default of the type that C gives the literal."""
    if dtype is None:
        if isinstance(value, bool | float):
            return Const(value, DType.bool if isinstance(value, bool) else DType.float64)
        for dtype in (DType.int32, DType.int64, DType.uint64):
            if dtype.lowest <= value <= dtype.highest:
                return Const(value, dtype)
        raise InvalidProgram("an integer does not fit in 64 bits")
    if dtype.is_float:
        return Const(dtype.real.round(float(value)), dtype)
    if dtype is DType.bool:
        return Const(bool(value), dtype)
    if not math.isfinite(value):
        raise InvalidProgram(f"{value} is not a value of {dtype}")
    return Const(dtype.wrap(int(value)), dtype)


ZERO, ONE, TRUE, FALSE = const(0), const(1), const(True), const(False)


def op(name: str, *args: Expr) -> Op:
    return Op(name, args)


def cast(dtype: DType, arg: Expr) -> Expr:
    if isinstance(arg, Const) and (dtype.is_float or math.isfinite(arg.value)):
        return const(arg.value, dtype)
    return Cast(dtype, arg)


def negate(condition: Expr) -> Expr:
    """Comparisons are not turned around, since that is wrong for NaN."""
    if isinstance(condition, Const):
        return const(not condition.value)
    if isinstance(condition, Op) and condition.op == "not":
        return condition.args[0]
    return op("not", condition)


def operands_of(name: str, expr: Expr) -> list[Expr]:
    """The leaves of a chain of one operator: a, b and c for `min(min(a, b), c)`."""
    if isinstance(expr, Op) and expr.op == name:
        return [leaf for arg in expr.args for leaf in operands_of(name, arg)]
    return [expr]


def integer(expr: Expr | None) -> int | None:
    """The value of an integer constant."""
    return int(expr.value) if isinstance(expr, Const) and not expr.dtype.is_float else None


def is_small_power(expr: Op) -> bool:
    """Whether it is multiplied out. With a larger exponent, the rounding errors would pile up."""
    exponent = expr.args[-1]
    return expr.op == "pow" and isinstance(exponent, Const) and exponent.value in range(-16, 17)


def parts(expr: Expr) -> tuple[Expr, ...]:
    # This and `map_parts` are the hottest functions of all, and `match` takes four times as long.
    if type(expr) is Ref:
        view = expr.view
        return expr.index if view is None else (*expr.index, view.offset, *view.shape, *view.strides)
    if type(expr) is Op:
        return expr.args
    if type(expr) is Cast:
        return (expr.arg,)
    return (expr.start, expr.stop, expr.step) if type(expr) is Slice else ()


def conditional_parts(expr: Expr) -> list[tuple[Expr, Expr]]:
    """Each part, with the condition under which it is evaluated."""
    if type(expr) is not Op or expr.op not in ("select", "and", "or"):
        return [(part, TRUE) for part in parts(expr)]
    test, unless = expr.args[0], op("not", expr.args[0])
    return list(zip(expr.args, (TRUE, unless if expr.op == "or" else test, unless), strict=False))


def map_parts(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Visits them in the order of `parts`. Where none changes, the result is the very same expression."""
    if not (old := parts(expr)):
        return expr
    new = tuple(map(change, old))
    if all(map(is_, old, new)):
        return expr
    if type(expr) is Op:
        return Op(expr.op, new)
    if type(expr) is Ref:
        rank, view = len(expr.index), expr.view
        if view is not None:
            first_stride = rank + 1 + len(view.shape)
            view = View(new[rank], new[rank + 1 : first_stride], new[first_stride:], view.is_own_layout)
        return Ref(expr.name, new[:rank], view, expr.memlet, expr.access)
    return Cast(expr.dtype, *new) if type(expr) is Cast else Slice(*new)


def without_ids(expr: Expr) -> Expr:
    """For an expression that is repeated elsewhere, or shared through a cache."""
    expr = map_parts(expr, without_ids)
    return Ref(expr.name, expr.index, expr.view) if isinstance(expr, Ref) else expr


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """The expression and all that is inside it, from left to right."""
    pending = [expr]
    while pending:
        yield (part := pending.pop())
        pending += parts(part)[::-1]


def refs(expr: Expr) -> list[Ref]:
    found: list[Ref] = []
    pending = [expr]
    while pending:
        if type(part := pending.pop()) is Op:
            pending += part.args[::-1]
        elif type(part) is Ref:
            found.append(part)
            pending += (part.index if part.view is None else parts(part))[::-1]
        elif type(part) is not Const:
            pending += parts(part)[::-1]
    return found


def names(*exprs: Expr) -> set[str]:
    found: set[str] = set()
    for expr in exprs:
        found.update(_names(expr))
    return found


def _names(expr: Expr) -> tuple[str, ...]:
    found: tuple[str, ...] | None = getattr(expr, "_names", None)
    if found is None:
        found = (expr.name,) if type(expr) is Ref else ()
        if inner := parts(expr):
            found = tuple(set(found).union(*map(_names, inner)))
        object.__setattr__(expr, "_names", found)
    return found


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replaces scalars, all at once."""
    if type(expr) is Ref and expr.is_scalar:
        return values.get(expr.name, expr)
    if values.keys().isdisjoint(_names(expr)):
        return expr
    return map_parts(expr, lambda part: substitute(part, values))


def replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else map_parts(expr, lambda part: replaced(part, old, new))


def rename(expr: Expr, old: str, new: str) -> Expr:
    if old not in _names(expr):
        return expr
    expr = map_parts(expr, lambda part: rename(part, old, new))
    return replace(expr, name=new) if isinstance(expr, Ref) and expr.name == old else expr
