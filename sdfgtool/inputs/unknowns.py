"""Integers that vary while a program runs, and how to state an inequality over them without naming them.

`A[i + 1]` in `range(first, last)` needs `N - i - 2 >= 0` for each `i`, and so `N - last - 1 >= 0`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Literal

from sdfgtool.analysis.extremes import alternatives, extreme
from sdfgtool.inputs.solver import Clause
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.spelling import spell

_MOST_CLAUSES = 24


@dataclass(frozen=True)
class Unknown:
    """A loop's counter, an `element` of an argument, or one of several values. Without `limits` it may be anything.

    One that `sweeps` takes all the values between its limits in one call.
    """

    limits: tuple[Poly, Poly] | None
    sweeps: bool = False
    element: str = ""


@dataclass
class Unknowns:
    """The limits of each speak only of arguments and of unknowns that came before it."""

    known: dict[str, Unknown] = field(default_factory=dict)

    def new(self, unknown: Unknown) -> Ref:
        self.known[name := f"#{len(self.known):07}"] = unknown
        return Ref(name)

    def inside(self, value: Poly) -> list[str]:
        """The latest comes last."""
        return sorted(names(*(atom for monomial in value.terms for atom in monomial)) & self.known.keys())

    def behind(self, value: Poly) -> set[str]:
        """Those in the value, and in their limits."""
        found: set[str] = set()
        pending = self.inside(value)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += [each for limit in self.known[name].limits or () for each in self.inside(limit)]
        return found

    def always(self, value: Poly, facts: Iterable[Poly]) -> list[Clause] | None:
        """Clauses under which the value is never negative where no fact is. None if nothing can be said."""
        return self._clauses(value, tuple(facts), "always")

    def sometimes(self, value: Poly) -> list[Clause]:
        """Clauses under which each call has a moment when the value is not negative."""
        return self._clauses(value, (), "sometimes") or []

    def _clauses(
        self, value: Poly, facts: tuple[Poly, ...], when: Literal["always", "sometimes"]
    ) -> list[Clause] | None:
        parts = [self._without_latest(each, facts, when) for each in alternatives(value, "min")[:_MOST_CLAUSES]]
        if all(part is None for part in parts):
            return None
        return list(dict.fromkeys(clause for part in parts for clause in part or ()))

    def _without_latest(
        self, value: Poly, facts: tuple[Poly, ...], when: Literal["always", "sometimes"]
    ) -> list[Clause] | None:
        if not (inside := self.inside(value)):
            literals = alternatives(value, "max")
            if any((each.constant or 0) >= 0 and each.constant is not None for each in literals):
                return []
            return [frozenset(each for each in literals if each.constant is None)]
        name = inside[-1]
        upper = when == "sometimes" and self.known[name].sweeps
        bounds = {_bound(value, name, limits, upper): None for limits in self._limits(name, facts)}
        ways = [way for each in bounds if each is not None and (way := self._clauses(each, facts, when)) is not None]
        # Any one of the bounds will do.
        return [frozenset().union(*each) for each in islice(product(*ways), _MOST_CLAUSES)] if ways else None

    def _limits(self, name: str, facts: tuple[Poly, ...]) -> Iterator[tuple[Poly, Poly]]:
        """Its own, and those with one end from a fact."""
        if not (own := self.known[name].limits):
            return
        yield own
        for fact in facts:
            if self.inside(fact)[-1:] == [name] and (linear := fact.linear_in(name)) and abs(linear[0]) == 1:
                yield (-linear[1], own[1]) if linear[0] > 0 else (own[0], linear[1])


def _bound(value: Poly, name: str, limits: tuple[Poly, Poly], upper: bool) -> Poly | None:
    """A factor such as the `stride` in `i * stride` is taken to be positive."""
    alone = Ref(name)
    slope = Poly(
        {
            tuple(atom for atom in monomial if atom != alone): factor
            for monomial, factor in value.terms.items()
            if monomial.count(alone) == 1
        }
    )
    rest, signs = value - slope * alone, {factor > 0 for factor in slope.terms.values()}
    if len(signs) == 1 and name not in names(rest.expr(), slope.expr()):
        return rest + slope * limits[signs.pop() == upper]
    return extreme(value, name, limits, upper)


def in_order(clauses: Iterable[Clause]) -> list[Clause]:
    """Without repeats and empty ones, and the same in every process."""
    distinct = {clause for clause in clauses if clause}
    return sorted(distinct, key=lambda clause: (len(clause), sorted(spell(poly(each).expr()) for each in clause)))
