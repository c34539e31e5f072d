"""Values at a point of a grid, as a graph without repeats. Operators have NumPy's meaning."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, MATH, PREDICATES, Expr, const

# These need no kernel, so they decide constants at once, and ranges ahead of a call.
EVALUATED: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "tdiv": lambda left, right: (left - np.fmod(left, right)) // right,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "select": np.where,
}
# The functions that GT4Py spells otherwise than the IR.
_SPELLINGS = {
    "minimum": "min",
    "maximum": "max",
    "power": "pow",
    "gamma": "tgamma",
    "round": "rint",
    "round_away_from_zero": "round",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_TO_INTEGER = ("floor", "ceil", "trunc", "rint", "round")


@dataclass(eq=False)
class Field:
    """An array, whose element for the index `i` along a dimension is `i + origin`. A table lists neighbours.

    A temporary may get its shape and origins late, once its readers are known.
    """

    name: str
    dtype: DType
    dims: tuple[str, ...]
    shape: tuple[Expr, ...] = ()
    origins: tuple[Expr, ...] = ()
    is_table: bool = False

    def cover(self, ranges: Mapping[str, tuple[Expr, Expr]]) -> Field:
        self.shape = tuple((poly(ranges[dim][1]) - ranges[dim][0]).expr() for dim in self.dims)
        self.origins = tuple((-poly(ranges[dim][0])).expr() for dim in self.dims)
        return self


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    """An operator of the IR, a `cast`, or one of these, with its `detail`:

    - `const`: the value. `scalar`: the argument's name. `index`: the dimension of which it is the present index.
    - `load`: the field, of which `args` are the indices.
    - `moved`: a dimension. It is its first operand, where the index along that dimension is the second.
    - `same`: what tells it from its first operand. The others only lend it their dimensions.
    - `carry`: the field that holds a scan's state. `scan`: its `Scan`; the operands are the next state.

    It varies along `dims`. One that `is_known` is an integer or a truth value that needs no field's content but a
    table's. Operands have lower numbers.
    """

    op: str
    args: tuple[Term, ...]
    detail: Any
    dtype: DType
    dims: frozenset[str]
    number: int
    is_known: bool
    is_carried: bool

    @property
    def base_and_offset(self) -> tuple[Term, int]:
        is_offset = self.op == "add" and self.dtype is DType.int64 and self.args[1].op == "const"
        return (self.args[0], self.args[1].detail) if is_offset else (self, 0)

    def offset_along(self, dim: str) -> int | None:
        """If it is the present index of this dimension and a constant."""
        base, offset = self.base_and_offset
        return offset if base.op == "index" and base.detail == dim else None


class Terms:
    """Makes each term once."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Term] = {}

    def make(self, op: str, args: tuple[Term, ...], dtype: DType, detail: Any = None) -> Term:
        key = op, args, dtype, repr(detail) if op == "const" else detail
        if key not in self._made:
            dims = frozenset[str]().union(*(arg.dims for arg in args), [detail] if op == "index" else [])
            if op == "moved":
                dims = (args[0].dims - {detail}) | args[1].dims
            is_plain = op in EVALUATED or op in ("const", "scalar", "index", "cast", "moved", "same")
            is_plain = is_plain or (op == "load" and detail.is_table)
            is_known = is_plain and not dtype.is_float and all(arg.is_known for arg in args)
            is_carried = op == "carry" or any(arg.is_carried for arg in args)
            self._made[key] = Term(op, args, detail, dtype, dims, len(self._made), is_known, is_carried)
        return self._made[key]

    def const(self, value: int | float, dtype: DType) -> Term:
        return self.make("const", (), dtype, const(value, dtype).value)

    def literal(self, text: str, dtype: DType) -> Term:
        if dtype is DType.bool:
            return self.const(text.lower() in ("true", "1"), dtype)
        return self.const(int(text) if text.lstrip("+-").isdigit() else float(text), dtype)

    def scalar(self, name: str, dtype: DType) -> Term:
        return self.make("scalar", (), dtype, name)

    def index(self, dim: str, offset: int = 0) -> Term:
        return self.plus(self.make("index", (), DType.int64, dim), offset)

    def plus(self, term: Term, offset: int) -> Term:
        return self.apply("add", self.cast(term, DType.int64), self.const(offset, DType.int64))

    def load(self, field: Field, index: Iterable[Term] | None = None) -> Term:
        """By default at the present point."""
        index = map(self.index, field.dims) if index is None else index
        return self.make("load", tuple(self.cast(each, DType.int64) for each in index), field.dtype, field)

    def moved(self, term: Term, dim: str, index: Term) -> Term:
        if dim not in term.dims or index is self.index(dim):
            return term
        return self.make("moved", (term, self.cast(index, DType.int64)), term.dtype, dim)

    def cast(self, term: Term, dtype: DType) -> Term:
        if term.dtype is dtype:
            return term
        if term.op == "const" and (dtype.is_float or np.isfinite(term.detail)):
            return self.const(term.detail, dtype)
        return self.make("cast", (term,), dtype)

    def select(self, condition: Term, yes: Term, no: Term) -> Term:
        yes, no = self._in_one_type(yes, no)
        if condition.op == "const" or yes is no:
            return yes if condition.detail else no
        if yes.dtype is DType.bool and yes.op == no.op == "const" and condition.dtype is DType.bool:
            return condition if yes.detail else self.apply("not", condition)
        return self.make("select", (condition, yes, no), yes.dtype)

    def call(self, function: str, *args: Term) -> Term:
        """A function or operator, by its name in GT4Py or else in the IR."""
        op, args = _SPELLINGS.get(function, function), self._in_one_type(*args)
        first, last, dtype = args[0], args[-1], args[0].dtype
        if op in ("min", "max") and dtype.is_float:  # The IR's pass on a NaN only from their first operand.
            if first.op == "const":
                first, last = last, first
            if last.op == "const" and not np.isnan(last.detail):
                return self.apply(op, first, last)
            is_beyond = self.apply("lt" if op == "min" else "gt", last, first)
            return self.select(self.apply("or", is_beyond, self.apply("ne", last, last)), last, first)
        if dtype.is_float:
            return self.apply(op, *args)
        if op in _TO_INTEGER:
            return first
        if op in ("div", "floordiv", "mod", "fmod"):
            return self._integer_division({"div": "tdiv", "fmod": "trem"}.get(op, op), first, last)
        if op in MATH:
            return self.apply(op, *(self.cast(arg, DType.float64) for arg in args))
        return self.apply(op, *args)

    def _integer_division(self, op: str, left: Term, right: Term) -> Term:
        """By 0 it is 0. It never traps, not even on the lowest integer and -1, since `where` works out both sides."""
        zero, one = (self.const(value, left.dtype) for value in (0, 1))
        could_trap = self.apply("eq", right, zero)
        if left.dtype.is_signed:
            could_trap = self.apply("or", could_trap, self.apply("eq", right, self.const(-1, left.dtype)))
        instead = zero if op in ("mod", "trem") else self.apply("mul", left, right)
        return self.select(could_trap, instead, self.apply(op, left, self.select(could_trap, one, right)))

    def apply(self, op: str, *args: Term) -> Term:
        """An operator of the IR, on operands of one type."""
        dtype = DType.bool if op in COMPARISONS or op in PREDICATES else args[0].dtype
        constants = [arg for arg in args if arg.op == "const"]
        if op in EVALUATED and len(constants) == len(args):
            with np.errstate(all="ignore"):
                return self.const(EVALUATED[op](*(np.array(arg.detail, arg.dtype.name) for arg in args)).item(), dtype)
        if op in ("and", "or") and constants:
            decides = constants[0].detail == (op == "or")
            return constants[0] if decides else next(arg for arg in args if arg.op != "const")
        if op == "add" and dtype is DType.int64 and args[1].op == "const":
            base, offset = args[0].base_and_offset
            total = self.const(offset + args[1].detail, dtype)
            return self.make(op, (base, total), dtype) if total.detail else base
        return self.make(op, args, dtype)

    def rebuilt(self, term: Term, args: tuple[Term, ...]) -> Term:
        """With other operands of the same types."""
        match term.op:
            case "load":
                return self.load(term.detail, args)
            case "cast":
                return self.cast(args[0], term.dtype)
            case "select":
                return self.select(*args)
        return self.apply(term.op, *args)

    def _in_one_type(self, *args: Term) -> tuple[Term, ...]:
        """A float keeps its width beside an integer, as in C."""
        types = [arg.dtype.name for arg in args if arg.dtype.is_float] or [arg.dtype.name for arg in args]
        return tuple(self.cast(arg, DType[np.result_type(*types).name]) for arg in args)


def below(roots: Iterable[Term]) -> list[Term]:
    """The roots and all that they are made of, operands first."""
    found, pending = set[Term](), list(roots)
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += term.args
    return sorted(found, key=lambda term: term.number)


def weight(term: Term) -> int:
    """Of this operation alone, in additions."""
    if term.is_known or not term.dims:
        return 0
    if term.op in ("div", "sqrt", "floordiv", "mod", "tdiv", "trem"):
        return 6
    if term.op == "pow":
        return 2 if term.args[1].op == "const" and term.args[1].detail in range(17) else 20
    return 2 if term.op == "load" else 20 if term.op in MATH and term.op not in _TO_INTEGER else 1
