"""The little linear algebra that judging loops takes."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from math import gcd

from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Expr, Ref, names, substitute

Rows = tuple[tuple[int, ...], ...]


@lru_cache(maxsize=1 << 14)
def independent_rows(rows: Rows) -> tuple[int, ...]:
    """The positions of those that are no combination of earlier ones."""
    basis: dict[int, tuple[int, tuple[int, ...]]] = {}
    for position, row in enumerate(rows):
        for lead, other in basis.values():
            if factor := row[lead]:
                row = tuple([own * other[lead] - factor * value for own, value in zip(row, other, strict=True)])
        if common := gcd(*row):
            basis[position] = next(at for at, value in enumerate(row) if value), tuple([each // common for each in row])
    return tuple(basis)


@lru_cache(maxsize=1 << 12)
def solved(equations: Rows) -> tuple[Fraction, ...]:
    """Each equation has its coefficients and then its right side. They must be independent."""
    rows = list(equations)
    for column in range(len(rows)):
        pivot = next(at for at in range(column, len(rows)) if rows[at][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        lead = rows[column]
        for at, row in enumerate(rows):
            if at != column and row[column]:
                rows[at] = tuple([a * lead[column] - row[column] * b for a, b in zip(row, lead, strict=True)])
    return tuple(Fraction(row[-1], row[at]) for at, row in enumerate(rows))


def change(expr: Expr, steps: dict[str, Poly | Expr | int]) -> Poly:
    """By how much the expression grows when these variables do."""
    moving = {name: poly(step) for name, step in steps.items() if name in names(expr)}
    return _change(expr, tuple(moving.items())) if moving else poly(0)


@lru_cache(maxsize=1 << 14)
def _change(expr: Expr, steps: tuple[tuple[str, Poly], ...]) -> Poly:
    value, total = poly(expr), poly(0)
    for monomial, factor in value.terms.items():
        moved = [step for name, step in steps if name in names(*monomial)]
        others = tuple(atom for atom in monomial if not any(atom == Ref(name) for name, _ in steps))
        if not moved:
            continue
        if len(others) != len(monomial) - 1 or any(name in names(*others) for name, _ in steps):
            return poly(substitute(expr, {name: (step + Ref(name)).expr() for name, step in steps})) - value
        total += moved[0] * Poly({others: factor})
    return total


def dimensions(index: tuple[Expr, ...], counters: Iterable[str]) -> int:
    """Of the set of elements that the counters reach: 1 for `x[i + k]`, and 2 for `A[i, j]` or `A[(i + k) * N + j]`."""
    return _dimensions(index, tuple(counters))


@lru_cache(maxsize=1 << 14)
def _dimensions(index: tuple[Expr, ...], counters: tuple[str, ...]) -> int:
    moves = [
        {(at, term): factor for at, each in enumerate(index) for term, factor in change(each, {name: 1}).terms.items()}
        for name in counters
    ]
    columns = list({column: None for move in moves for column in move})
    return len(independent_rows(tuple(tuple(move.get(column, 0) for column in columns) for move in moves)))
