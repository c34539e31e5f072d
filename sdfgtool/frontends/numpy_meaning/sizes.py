"""What is known of integers. A question about the arguments is answered for this call, and becomes a guard."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, takewhile
from typing import Any

import dace
import sympy
from sympy.core.function import Application

from sdfgtool.errors import Unsupported
from sdfgtool.frontends.jit.variant import formula

Index = Any  # A SymPy polynomial over symbols.
MOST_UNROLLED = 32


def symbol(name: str) -> Index:
    return dace.symbol(name)


class py_floor(sympy.Function):  # type: ignore[misc]
    """Rounds a quotient down, as it does in DaCe's code. Its `int_floor` truncates, which analyses find harder."""

    is_integer = True

    @classmethod
    def eval(cls, dividend: Index, divisor: Index) -> Index | None:
        return dividend // divisor if dividend.is_Integer and divisor.is_Integer and divisor != 0 else None


@lru_cache(maxsize=1 << 10)
def _printed(expr: Index) -> str:
    return str(expr)


def _slope(expr: Index, varying: Index) -> Index:
    """SymPy takes long to differentiate."""
    terms = expr.as_coefficients_dict()
    is_linear = all(term == varying or varying not in term.free_symbols for term in terms)
    return sympy.sympify(terms[varying]) if is_linear else expr.diff(varying)


class Sizes:
    """A symbol is *fixed* if the call gives its value. The others are loop variables and scalars that are set once.

    `solved` has the extents that follow from others. It outlasts a pass, and the next pass starts without them, as it
    does without the arguments that turned out to be `written`. `cases` has the values that a scalar may have got where
    paths met, each with the facts of its path. `premises` are guards on the least and greatest elements of `tables`.
    """

    def __init__(self, inputs: list[Any]) -> None:
        self._inputs = inputs
        self._sources: dict[Index, Index] = {}
        self.names: list[str] = []
        self.extents: list[Index] = []
        self.solved: dict[Index, Index] = {}
        self.written: set[str] = set()
        self._extremes: dict[Index, Index] = {}
        self._trusts_content = False
        self.restart()

    def restart(self) -> None:
        self.ranges: dict[Index, tuple[Index | None, Index | None]] = {}
        self.facts: list[Index] = []  # Each is at least 0 at the present place.
        self.cases: dict[Index, list[tuple[Index, list[Index]]]] = {}
        self.tables: dict[str, tuple[Index, Index]] = {}
        self.premises: dict[Index, None] = {}
        self._elements: dict[Index, tuple[str, int]] = {}
        self._guards: dict[str, None] = {}
        self._clamped: list[Index] = []

    def declare(self, name: str, source: str, is_extent: bool) -> Index:
        """`source` is the text that gives its value from the inputs `x`."""
        self.names.append(name)
        self.extents += [symbol(name)] * is_extent
        return self.declare_scalar(name, source)

    def declare_scalar(self, name: str, source: str) -> Index:
        """One that is a container in the graph."""
        self._sources[symbol(name)] = sympy.Symbol(source)
        return symbol(name)

    def declare_element(self, scalar: Index, table: str, number: int) -> None:
        if table not in self.written:
            self._elements[scalar] = table, number

    @property
    def guards(self) -> list[str]:
        return [*(f"{self._sources[each]} == {self.text(value)}" for each, value in self.solved.items()), *self._guards]

    def normal(self, expr: Index) -> Index:
        expr = sympy.sympify(expr)
        return expr if expr.is_Integer else expr.xreplace(self.solved).expand()

    def is_fixed(self, expr: Index) -> bool:
        return bool(sympy.sympify(expr).free_symbols <= self._sources.keys())

    def text(self, expr: Index) -> str:
        return _printed(sympy.sympify(expr).xreplace(self._sources))

    def value(self, expr: Index) -> int:
        return int(formula(self.text(sympy.sympify(expr).xreplace(self._extremes)))(self._inputs))

    def constant(self, expr: Index, what: str) -> int:
        """The build is then for this value alone."""
        if not self.is_fixed(expr := self.normal(expr)):
            raise Unsupported(f"{what} that is computed while the function runs")
        self.are_equal(expr, value := self.value(expr))
        return value

    def holds(self, expr: Index, by_content: bool = False) -> bool:
        """Whether it is at least 0 here, for all arguments that pass the guards, and `by_content` the premises."""
        expr, bounds = self.normal(expr), []
        for low in self._bounds(expr, upper=False):
            if self.is_natural(low):
                return True
            bounds.append(low)
        for low in (each for each in bounds if not each.is_Integer):
            is_true = self.value(low) >= 0
            if low.free_symbols.isdisjoint(self._extremes):
                self._guards[f"{self.text(low)} {'>=' if is_true else '<'} 0"] = None
            elif is_true:
                self.premises[low] = None
            if is_true:
                return True
        if not (by_content and self._elements):
            return False
        self._trusts_content = True
        is_true, self._trusts_content = self.holds(expr), False
        return is_true

    def _bounds(self, expr: Index, upper: bool) -> Iterator[Index]:
        related = (expr + (fact if upper else -fact) for fact in self.facts if fact.free_symbols & expr.free_symbols)
        return (end for each in chain([expr], related) if (end := self.bound(each, upper)) is not None)

    def is_natural(self, fixed: Index) -> bool:
        terms = fixed.as_coefficients_dict().items()
        is_of_extents = fixed.free_symbols <= set(self.extents) and not fixed.atoms(Application)
        return is_of_extents and all(factor >= 0 for _, factor in terms)

    def bound(self, expr: Index, upper: bool) -> Index | None:
        """In fixed symbols."""
        expr = self.normal(expr)
        while varying := expr.free_symbols - self._sources.keys():
            latest = next((each for each in reversed(self.ranges) if each in varying), None)
            if latest is None:
                return None
            rises = self._holds_along(slope := _slope(expr, latest), latest)
            end = self._end_of(latest, rises == upper) if rises or self._holds_along(-slope, latest) else None
            if end is None:
                return None
            expr = self.normal(expr.xreplace({latest: sympy.sympify(end)}))
        return expr

    def _holds_along(self, expr: Index, varying: Index) -> bool:
        """For all values in the symbol's range, of which facts say nothing."""
        if expr.is_Integer:
            return bool(expr >= 0)
        low = self.bound(expr, upper=False) if expr.has(varying) else expr
        return low is not None and self._holds_anywhere(low)

    def _holds_anywhere(self, fixed: Index) -> bool:
        facts, self.facts = self.facts, []
        verdict, self.facts = self.holds(fixed), facts
        return verdict

    def _end_of(self, varying: Index, upper: bool) -> Index | None:
        """From its range, or else from a fact that names only older symbols beside it, its table, or its cases."""
        if (end := self.ranges[varying][upper]) is not None:
            return end
        older, sign = set(takewhile(varying.__ne__, self.ranges)) | self._sources.keys(), -1 if upper else 1
        ends = ((varying - sign * fact).expand() for fact in reversed(self.facts))
        if self._trusts_content and varying in self._elements:
            return self._extremes_of(*self._elements[varying])[upper]
        end = next((each for each in ends if each.free_symbols <= older), None)
        return self._end_of_cases(varying, upper) if end is None and varying in self.cases else end

    def _extremes_of(self, table: str, number: int) -> tuple[Index, Index]:
        low, high = (self.declare_scalar(f"__{end}_{table}", f"{end}(x[{number}])") for end in ("least", "greatest"))
        if low not in self._extremes:
            self._extremes |= {each: sympy.Integer(self.value(each)) for each in (low, high)}
        return self.tables.setdefault(table, (low, high))

    def _end_of_cases(self, varying: Index, upper: bool) -> Index | None:
        """A case that only hands on another such scalar, as a loop's turn may, has that one's cases."""
        sign, (cases, facts), reached, ends = 1 if upper else -1, (self.cases, self.facts), [varying], list[Any]()
        self.cases = {}
        for value, self.facts in (case for each in reached for case in cases[each]):
            end = min(self._bounds(value, upper), key=lambda each: sign * self.value(each), default=None)
            if end is not None or value not in cases:
                ends.append(end)
            elif value not in reached:
                reached.append(value)
        self.cases, self.facts = cases, facts
        if not ends or None in ends:
            return None
        farthest = max(ends, key=lambda each: sign * self.value(each))
        return farthest if all(self._holds_anywhere(sign * (farthest - each)) for each in ends) else None

    def are_equal(self, left: Index, right: Index) -> bool | None:
        """None if that is decided only while the function runs."""
        if (difference := self.normal(left - right)).is_Integer:
            return bool(difference == 0)
        if not self.is_fixed(difference):
            return None
        if self.value(difference):
            self._guards[f"{self.text(difference)} != 0"] = None
            return False
        for extent in reversed(self.extents):
            if (factor := difference.coeff(extent)) in (1, -1) and not (rest := difference - factor * extent).has(
                extent
            ):
                solution = {extent: self.normal(-factor * rest)}
                self.solved = {
                    each: value.xreplace(solution).expand() for each, value in self.solved.items()
                } | solution
                return True
        self._guards[f"{self.text(difference)} == 0"] = None
        return True

    def pair_up(self, index: Index, extent: Index) -> None:
        """Where a loop over one extent runs through another as long, they get one name, which helps to fuse loops."""
        extent, index = self.normal(extent), self.normal(index)
        if extent not in self.extents or self.is_fixed(index) or (last := self.bound(index, upper=True)) is None:
            return
        if len(own := last.free_symbols) == 1 and own <= set(self.extents):
            self._unite(extent, next(iter(own)))
        elif len(own) > 1 and own <= set(self.extents) - {extent} and 0 < (slack := self.value(extent - last)) <= 2:
            self.are_equal(extent, last + slack)  # As where a filter slides along a signal.
        elif last.is_Integer and index.is_Symbol and last < MOST_UNROLLED:
            self._unite(extent, last + 1)

    def clamps_to(self, extent: Index) -> Index:
        """Slices that are cut to extents of one length then get one length too."""
        if self.is_fixed(extent):
            for other in self._clamped:
                self._unite(extent, other)
            self._clamped.append(extent)
        return self.normal(extent)

    def _unite(self, extent: Index, other: Index) -> None:
        if self.value(extent) == self.value(other):
            self.are_equal(extent, other)
