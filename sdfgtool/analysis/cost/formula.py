"""Closed forms of counts: polynomials with rational coefficients, over atoms whose values are integers.

Unlike the IR's algebra it has fractions and conditions. SymPy takes nearly as long to import as a kernel takes to
analyze, and is slower at the arithmetic too: `benchmarks/algebras.py` measures both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import cache, cached_property, reduce
from itertools import count
from math import gcd, lcm, prod
from operator import mul

Rational = int | Fraction
_serials = count()


class Atom(int):
    """Each exists once, and is a number only so that monomials sort and hash quickly.

    `symbol` has a name. `floor` divides its first argument by its second. `step` is 1 if its argument is at least 0,
    and else 0. `log2` rounds up, and is 0 below 2. `sum` adds its third argument up, for each value of its first from 0
    to before its second. The others are `min`, `max` and `pow`.
    """

    kind: str
    args: tuple[Formula, ...]
    name: str
    symbols: frozenset[str]


@cache
def _atom(kind: str, args: tuple[Formula, ...], name: str = "") -> Formula:
    atom = Atom(next(_serials))
    atom.kind, atom.args, atom.name = kind, args, name
    atom.symbols = frozenset([name] if name else []).union(*(arg.symbols for arg in args))
    if kind == "sum":
        atom.symbols -= args[0].symbols
    return Formula({(atom,): 1})


Monomial = tuple[Atom, ...]


class Formula:
    def __init__(self, terms: Mapping[Monomial, Rational]) -> None:
        self.terms = {
            monomial: factor.numerator if factor.denominator == 1 else factor
            for monomial, factor in terms.items()
            if factor
        }

    def __add__(self, other: Formula | Rational) -> Formula:
        return total((self, formula(other)))

    def __neg__(self) -> Formula:
        return self * -1

    def __sub__(self, other: Formula | Rational) -> Formula:
        return self + other * -1

    def __mul__(self, other: Formula | Rational) -> Formula:
        if not isinstance(other, Formula):
            return self if other == 1 else Formula({term: factor * other for term, factor in self.terms.items()})
        terms: dict[Monomial, Rational] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                if (monomial := _joined(left, right) if left and right else left + right) is not None:
                    terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return Formula(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        return bool(self.terms)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @cached_property
    def atoms(self) -> list[Atom]:
        """Without those inside others."""
        return sorted({atom for monomial in self.terms for atom in monomial})

    @cached_property
    def symbols(self) -> frozenset[str]:
        return frozenset[str]().union(*(atom.symbols for atom in self.atoms))

    @cached_property
    def varying(self) -> Formula:
        """All but the constant term."""
        return self - self.offset

    @property
    def offset(self) -> Rational:
        return self.terms.get((), 0)

    @property
    def constant(self) -> Rational | None:
        return None if any(self.terms) else self.offset

    @property
    def denominator(self) -> int:
        return lcm(*(factor.denominator for factor in self.terms.values()))

    def slope(self, atom: Atom) -> int:
        """The coefficient of the atom alone, where that is an integer."""
        return int(self.terms.get((atom,), 0))

    def powers(self, atom: Atom) -> dict[int, Formula]:
        """What multiplies each power of the atom."""
        found: dict[int, dict[Monomial, Rational]] = {}
        for monomial, factor in self.terms.items():
            found.setdefault(monomial.count(atom), {})[tuple(each for each in monomial if each != atom)] = factor
        return {power: Formula(terms) for power, terms in found.items()}

    def map_atoms(self, change: Callable[[Atom], Formula | None]) -> Formula:
        """None leaves an atom as it is."""
        if not (changed := {atom: new for atom in self.atoms if (new := change(atom)) is not None}):
            return self
        # Most atoms become numbers, which need no multiplying out.
        numbers = {atom: new.offset for atom, new in changed.items() if new.constant is not None}
        groups: dict[Monomial, dict[Monomial, Rational]] = {}
        for monomial, factor in self.terms.items():
            if scale := prod(numbers.get(atom, 1) for atom in monomial):
                kept = tuple(atom for atom in monomial if atom not in changed)
                terms = groups.setdefault(
                    tuple(atom for atom in monomial if atom in changed and atom not in numbers), {}
                )
                terms[kept] = terms.get(kept, 0) + factor * scale
        return total(product([*map(changed.__getitem__, atoms), Formula(kept)]) for atoms, kept in groups.items())

    def substitute(self, name: str, value: Formula) -> Formula:
        return self.map_atoms(lambda atom: _substituted(atom, name, value) if name in atom.symbols else None)


ZERO, ONE = Formula({}), Formula({(): 1})


@cache
def _substituted(atom: Atom, name: str, value: Formula) -> Formula:
    return value if atom.name else rebuilt(atom, [arg.substitute(name, value) for arg in atom.args])


@cache
def _joined(left: Monomial, right: Monomial) -> Monomial | None:
    """Of two steps on one quantity the stricter is kept. None stands for zero, where they contradict each other."""
    strictest: dict[Formula, Atom] = {}
    for atom in sorted((each for each in left + right if each.kind == "step"), key=lambda each: each.args[0].offset):
        strictest.setdefault(atom.args[0].varying, atom)
    for quantity, atom in strictest.items():
        if (opposite := strictest.get(-quantity)) is not None and atom.args[0].offset + opposite.args[0].offset < 0:
            return None
    return tuple(sorted([*(atom for atom in left + right if atom.kind != "step"), *strictest.values()]))


def formula(value: Formula | Rational) -> Formula:
    return value if isinstance(value, Formula) else Formula({(): value})


def alone(atom: Atom) -> Formula:
    return Formula({(atom,): 1})


def total(parts: Iterable[Formula]) -> Formula:
    terms: dict[Monomial, Rational] = {}
    for part in parts:
        for monomial, factor in part.terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
    return Formula(terms)


def product(factors: Iterable[Formula]) -> Formula:
    return reduce(mul, list(factors) or [ONE])


def symbol(name: str) -> Formula:
    return _atom("symbol", (), name)


def floor(dividend: Formula, divisor: Formula | int) -> Formula:
    if not (by := formula(divisor).constant):
        return _atom("floor", (dividend, formula(divisor)))
    scale = lcm(dividend.denominator, by.denominator) * (1 if by > 0 else -1)
    dividend, by = dividend * scale, int(by * scale)
    whole = Formula({term: factor // by for term, factor in dividend.terms.items() if not term or factor % by == 0})
    rest = dividend - whole * by
    if rest.constant is not None:
        return whole
    if (common := gcd(by, *map(int, rest.varying.terms.values()))) > 1:
        return whole + floor(Formula({term: factor // common for term, factor in rest.terms.items()}), by // common)
    if inner := _lone_floor(rest, 1):
        return whole + floor(inner[0] + inner[2] * inner[1], inner[1] * by)
    if rest.terms[min(rest.varying.terms)] < 0:
        return whole - floor(-rest + by - 1, by)
    return whole + _atom("floor", (rest, formula(by)))


def fixed_divisor(atom: Atom) -> int | None:
    return int(atom.args[1].constant or 0) or None if atom.kind == "floor" else None


def _lone_floor(value: Formula, sign: int) -> tuple[Formula, int, Formula] | None:
    """`(a, d, rest)` such that the value is `sign * floor(a / d) + rest`, with no other floor in the rest."""
    floors = [atom for atom in value.atoms if atom.kind == "floor"]
    if len(floors) != 1 or value.slope(floors[0]) != sign or not (divisor := fixed_divisor(floors[0])):
        return None
    rest = value - alone(floors[0]) * sign
    return None if floors[0] in rest.atoms else (floors[0].args[0], divisor, rest)


def tightened(value: Formula) -> Formula:
    """The value with the smallest integer coefficients that is at least 0 just where this one is."""
    value *= value.denominator
    common = gcd(*(int(factor) for term, factor in value.terms.items() if term))
    return Formula({term: factor // common for term, factor in value.terms.items()}) if common > 1 else value


@cache
def step(value: Formula) -> Formula:
    """1 where the value is at least 0, and 0 elsewhere."""
    if value.constant is not None:
        return ONE if value.constant >= 0 else ZERO
    value = tightened(value)
    if value.atoms[0].kind == "log2" and value == alone(value.atoms[0]):
        return ONE
    for atom in value.atoms:
        if atom.kind in ("min", "max") and (slope := value.slope(atom)) and (slope > 0) == (atom.kind == "min"):
            return product(step(value + (arg - alone(atom)) * slope) for arg in atom.args)
    if inner := _lone_floor(value, 1):
        return step(inner[0] + inner[2] * inner[1])
    if inner := _lone_floor(value, -1):
        return step((inner[2] + 1) * inner[1] - 1 - inner[0])
    return _atom("step", (value,))


def extremum(kind: str, values: Iterable[Formula]) -> Formula:
    """`min` or `max`. Of values that differ by a constant, only one can win."""
    best: dict[Formula, Formula] = {}
    for value in values:
        nested = len(value.atoms) == 1 and value.atoms[0].kind == kind and value == alone(value.atoms[0])
        for each in value.atoms[0].args if nested else (value,):
            if each.varying not in best or (each.offset > best[each.varying].offset) == (kind == "max"):
                best[each.varying] = each
    winners = sorted(best.values(), key=lambda each: sorted(each.terms.items()))
    return winners[0] if len(winners) == 1 else _atom(kind, tuple(winners))


def log2(value: Formula) -> Formula:
    return _atom("log2", (value,)) if value.constant is None else formula(max(int(value.offset) - 1, 0).bit_length())


def power(base: Formula, exponent: Formula) -> Formula:
    if exponent.constant is not None and 0 <= exponent.constant <= 64:
        return product([base] * int(exponent.constant))
    return _atom("pow", (base, exponent))


def open_sum(counter: Formula, trips: Formula, term: Formula) -> Formula:
    """A sum that has no closed form, and is worked out term by term."""
    if term.symbols.isdisjoint(counter.symbols):
        return term * trips * step(trips)
    return _atom("sum", (counter, trips, term))


def rebuilt(atom: Atom, args: list[Formula]) -> Formula:
    if atom.kind in ("min", "max"):
        return extremum(atom.kind, args)
    return _BUILDERS[atom.kind](*args)


_BUILDERS: dict[str, Callable[..., Formula]] = {
    "floor": floor,
    "step": step,
    "log2": log2,
    "pow": power,
    "sum": open_sum,
}
