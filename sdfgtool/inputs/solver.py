"""Finds integers that satisfy clauses of inequalities, each as near to its target as those before it allow.

It narrows intervals. That is enough for the sums and differences of a few names that bounds are made of, and takes
milliseconds for hundreds of names, where an exact solver takes seconds. What it finds is checked before any call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from sdfgtool.analysis.bounds import Interval, interval
from sdfgtool.ir.algebra import Monomial, Poly
from sdfgtool.ir.expr import Expr, Ref, names, op

Clause = frozenset[Poly]  # At least one of them is not negative.
_MOST_VISITS = 40  # Of one clause. Inequalities that contradict each other narrow by one at a time, without end.
_NEIGHBOURS = 16


class _Term(NamedTuple):
    factor: int
    monomial: Monomial
    product: Expr | None  # None for the constant.


_Literal = tuple[_Term, ...]


class Solver:
    def __init__(self, domains: Mapping[str, Interval]) -> None:
        self.domains = dict(domains)
        self._clauses: list[tuple[_Literal, ...]] = []
        self._users: dict[str, list[int]] = defaultdict(list)

    def copy(self) -> Solver:
        other = Solver(self.domains)
        other._clauses = list(self._clauses)
        other._users.update((name, list(users)) for name, users in self._users.items())
        return other

    def add(self, clause: Clause) -> bool:
        """One that contradicts those before it is left out."""
        number, used = len(self._clauses), names(*(atom for each in clause for term in each.terms for atom in term))
        self._clauses.append(tuple(map(_literal, clause)))
        for name in used:
            self._users[name].append(number)
        if self._settle({}, [number]):
            return True
        self._clauses.pop()
        for name in used:
            self._users[name].pop()
        return False

    def fix(self, name: str, target: int) -> bool:
        """Whether a value was found. If none was, the name is fixed all the same."""
        low, high = self.domains[name]
        nearest = min(max(target, low), high)
        around = (nearest + sign * distance for distance in range(1, _NEIGHBOURS) for sign in (1, -1))
        for value in (nearest, *around):
            if low <= value <= high and self._settle({name: (value, value)}, self._users[name]):
                return True
        self.domains[name] = nearest, nearest
        return False

    def _settle(self, narrowed: Mapping[str, Interval], clauses: Iterable[int]) -> bool:
        """On a contradiction, nothing changes."""
        domains, pending = {**self.domains, **narrowed}, dict.fromkeys(clauses)
        visits: dict[int, int] = defaultdict(int)
        while pending:
            del pending[number := next(iter(pending))]
            visits[number] += 1
            possible = [each for each in self._clauses[number] if _may_hold(each, domains)]
            if not possible or visits[number] > _MOST_VISITS:
                return False
            for name, low, high in _narrowings(possible[0], domains) if len(possible) == 1 else ():
                if low > high:
                    return False
                domains[name] = low, high
                pending.update(dict.fromkeys(self._users[name]))
        self.domains = domains
        return True


def _literal(value: Poly) -> _Literal:
    return tuple(_Term(factor, monomial, _product(monomial)) for monomial, factor in value.terms.items())


def _product(factors: Monomial) -> Expr | None:
    return reduce(lambda left, right: op("mul", left, right), factors) if factors else None


def _highest(literal: _Literal, domains: Mapping[str, Interval]) -> list[int] | None:
    """Of each term; None if one has no bound yet."""
    found = []
    for factor, _, product in literal:
        if (ends := interval(product, domains) if product else (1, 1)) is None:
            return None
        found.append(factor * ends[factor > 0])
    return found


def _may_hold(literal: _Literal, domains: Mapping[str, Interval]) -> bool:
    return (highest := _highest(literal, domains)) is None or sum(highest) >= 0


def _narrowings(literal: _Literal, domains: Mapping[str, Interval]) -> Iterator[tuple[str, int, int]]:
    """Each term must make up for what the others lack at their highest."""
    if (highest := _highest(literal, domains)) is None:
        return
    total = sum(highest)
    for (slope, monomial, _), own in zip(literal, highest, strict=True):
        open_atoms = []
        for atom in monomial:
            if (ends := interval(atom, domains)) and ends[0] == ends[1]:
                slope *= ends[0]
            else:
                open_atoms.append(atom)
        if slope and len(open_atoms) == 1 and isinstance(atom := open_atoms[0], Ref):
            (low, high), needed = domains[atom.name], own - total
            new = (max(low, -(-needed // slope)), high) if slope > 0 else (low, min(high, needed // slope))
            if new != (low, high):
                yield atom.name, *new
