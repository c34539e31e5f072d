"""Algebra of index expressions. Only rules that hold for all integers are used."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from math import prod

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    COMPARISONS,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    const,
    integer,
    map_parts,
    names,
    op,
    operands_of,
    subexpressions,
    without_ids,
)
from sdfgtool.ir.spelling import spell

Monomial = tuple[Expr, ...]
INTEGER_DIVISIONS = ("floordiv", "mod", "tdiv", "trem")
_MAX_EXPONENT = 16
_MAX_TERMS, _MAX_DEGREE, _MAX_BITS = 10_000, 256, 1024
_CACHED = 1 << 16


class Poly:
    """A polynomial with integer coefficients. Its atoms are references and whatever else is not a sum or product."""

    __slots__ = ("_expr", "_hash", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self._hash: int | None = None
        self._expr: Expr | None = None

    def __add__(self, other: Poly | Expr | int) -> Poly:
        terms = defaultdict(int, self.terms)
        for monomial, factor in poly(other).terms.items():
            terms[monomial] += factor
        return Poly(terms)

    def __neg__(self) -> Poly:
        return Poly({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Poly | Expr | int) -> Poly:
        terms = defaultdict(int, self.terms)
        for monomial, factor in poly(other).terms.items():
            terms[monomial] -= factor
        return Poly(terms)

    def __mul__(self, other: Poly | Expr | int) -> Poly:
        terms: dict[Monomial, int] = defaultdict(int)
        if len(self.terms) * len(poly(other).terms) > _MAX_TERMS:
            raise InvalidProgram(f"an index expression multiplies out to more than {_MAX_TERMS} terms")
        for right, right_factor in poly(other).terms.items():
            for left, left_factor in self.terms.items():
                monomial = tuple(sorted(left + right, key=spell)) if left and right else left + right
                terms[monomial] += (factor := left_factor * right_factor)
                if len(monomial) > _MAX_DEGREE or factor.bit_length() > _MAX_BITS:
                    raise InvalidProgram(
                        f"an index expression has a product of more than {_MAX_DEGREE} factors or {_MAX_BITS} bits"
                    )
        return Poly(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    @property
    def constant(self) -> int | None:
        """The value, if it has no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    def linear_in(self, name: str) -> tuple[int, Poly] | None:
        """`(c, rest)` such that this is `c * name + rest`, where `rest` does not use the name."""
        alone = (Ref(name),)
        rest = {monomial: factor for monomial, factor in self.terms.items() if monomial != alone}
        if any(name in names(*monomial) for monomial in rest):
            return None
        return self.terms.get(alone, 0), Poly(rest)

    def expr(self) -> Expr:
        """In the order that people write: products first, subtractions and the constant last."""
        if self._expr is not None:
            return self._expr
        total: Expr | None = None
        for monomial, factor in sorted(self.terms.items(), key=_term_order):
            size = factor if total is None else abs(factor)
            if monomial and size == -1:
                factors: list[Expr] = [op("neg", monomial[0]), *monomial[1:]]
            else:
                factors = [*monomial] if monomial and size == 1 else [const(size), *monomial]
            term = reduce(lambda left, right: op("mul", left, right), factors)
            total = term if total is None else op("add" if factor > 0 else "sub", total, term)
        self._expr = total or const(0)
        return self._expr


def _term_order(term: tuple[Monomial, int]) -> tuple[bool, bool, int, list[str]]:
    monomial, factor = term
    return not monomial, factor < 0, -len(monomial), [spell(atom) for atom in monomial]


def poly(value: Poly | Expr | int) -> Poly:
    if isinstance(value, Poly):
        return value
    return Poly({(): value}) if isinstance(value, int) else _poly(value)


@lru_cache(maxsize=_CACHED)
def _poly(expr: Expr) -> Poly:
    match expr:
        case Const(value, dtype) if not dtype.is_float:
            return poly(int(value))
        case Ref(name) if expr.is_scalar:
            return _atom(Ref(name))
        case Cast():
            return _atom(expr)
        case Op("add", (left, right)):
            return poly(left) + right
        case Op("sub", (left, right)):
            return poly(left) - right
        case Op("mul", (left, right)):
            return poly(left) * right
        case Op("neg", (arg,)):
            return -poly(arg)
        case Op("pow", (base, Const(int(exponent)))) if 0 <= exponent <= _MAX_EXPONENT:
            return reduce(operator.mul, [poly(base)] * exponent, poly(1))
        case Op("min" | "max" as name, args):
            return _extremum(name, args)
        case Op("floordiv" | "mod" | "tdiv" | "trem" as name, (left, right)):
            return _division(name, poly(left), poly(right))
        case Op("select", (condition, yes, no)):
            return _atom(op("select", condition, simplify(yes), simplify(no)))
    return _atom(map_parts(expr, simplify))


def _atom(expr: Expr) -> Poly:
    return Poly({(without_ids(expr),): 1})


def _extremum(name: str, args: Iterable[Expr]) -> Poly:
    """Of operands that differ by a constant, only one can win."""
    best: dict[Poly, int] = {}
    for arg in args:
        for leaf in map(poly, operands_of(name, simplify(arg))):
            offset = leaf.terms.get((), 0)
            best[leaf - offset] = OPERATORS[name](offset, best.get(leaf - offset, offset))
    winners = [rest + offset for rest, offset in best.items()]
    if len(winners) == 1:
        return winners[0]
    return _atom(reduce(lambda left, right: op(name, left, right), (winner.expr() for winner in winners)))


def _division(name: str, dividend: Poly, divisor: Poly) -> Poly:
    if by := divisor.constant:
        if dividend.constant is not None:
            return poly(OPERATORS[name](dividend.constant, by))
        if all(factor % by == 0 for factor in dividend.terms.values()):
            exact = Poly({monomial: factor // by for monomial, factor in dividend.terms.items()})
            return exact if name in ("floordiv", "tdiv") else poly(0)
    return _atom(op(name, dividend.expr(), divisor.expr()))


@lru_cache(maxsize=_CACHED)
def simplify(expr: Expr) -> Expr:
    """The normal form of an index expression."""
    return poly(expr).expr()


def minimum(*values: Poly | Expr | int) -> Expr:
    return _extremum("min", (poly(value).expr() for value in values)).expr()


def maximum(*values: Poly | Expr | int) -> Expr:
    return _extremum("max", (poly(value).expr() for value in values)).expr()


def floor_div(dividend: Poly | Expr, divisor: Poly | Expr | int) -> Poly:
    return _division("floordiv", poly(dividend), poly(divisor))


def ceil_div(dividend: Poly | Expr, divisor: Poly | Expr | int) -> Poly:
    """For a positive divisor."""
    return floor_div(poly(dividend) + divisor - 1, divisor)


def product(factors: Iterable[Poly | Expr | int]) -> Poly:
    return reduce(operator.mul, factors, poly(1))


def direction(step: Expr) -> int:
    """1 or -1. A symbolic step counts down only if it is written as negative, such as `-S`."""
    factors = poly(step).terms.values()
    return -1 if factors and all(factor < 0 for factor in factors) else 1


@lru_cache(maxsize=_CACHED)
def trip_count(start: Expr, stop: Expr, step: Expr) -> Poly:
    """The length of `range(start, stop, step)`; zero or negative if that is empty."""
    sign = direction(step)
    return ceil_div((poly(stop) - start) * sign, poly(step) * sign)


def iterations(start: Expr, stop: Expr, step: Expr) -> Expr:
    """The length of `range(start, stop, step)`, which is never negative, however far apart its ends lie."""
    return trip_count(start, (maximum if direction(step) > 0 else minimum)(start, stop), step).expr()


def _truncated(dividend: int, divisor: int) -> int:
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def _power(base: int, exponent: int) -> int:
    return DType.int64.wrap(pow(base, abs(exponent), 1 << 64)) if exponent >= 0 or abs(base) == 1 else 0


OPERATORS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv", "mod", "abs", *COMPARISONS)},
    "min": min,
    "max": max,
    "tdiv": _truncated,
    "trem": lambda dividend, divisor: dividend - divisor * _truncated(dividend, divisor),
    "pow": _power,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "bitnot": operator.invert,
    "shl": lambda value, count: value << (count & 63),
    "shr": lambda value, count: value >> (count & 63),
    "and": lambda *args: all(args),
    "or": lambda *args: any(args),
    "not": operator.not_,
    "select": lambda condition, yes, no: yes if condition else no,
}


def may_fail(expr: Expr) -> bool:
    """Whether it loads an element or divides by what may be 0, and so is safe only where the program evaluates it."""
    return any(
        (isinstance(part, Ref) and not part.is_scalar)
        or (isinstance(part, Op) and part.op in INTEGER_DIVISIONS and not integer(part.args[1]))
        for part in subexpressions(expr)
    )


def evaluate(expr: Expr, values: Mapping[str, int]) -> int | None:
    """The value of an index expression, or None if it needs more than `values`."""
    match expr:
        case Ref(name) if expr.is_scalar:
            return values.get(name)
        case Cast(dtype, arg) if dtype.is_integer:
            value = evaluate(arg, values)
            return None if value is None else dtype.wrap(value)
        case Op(name, args) if name in OPERATORS:
            known = [value for arg in args if (value := evaluate(arg, values)) is not None]
            try:
                return int(OPERATORS[name](*known)) if len(known) == len(args) else None
            except ZeroDivisionError:
                raise InvalidProgram(f"{spell(expr)} divides by zero") from None
    return integer(expr)


def evaluate_product(exprs: Iterable[Expr], values: Mapping[str, int]) -> int | None:
    factors = [evaluate(expr, values) for expr in exprs]
    return None if None in factors else prod(max(factor or 0, 0) for factor in factors)
