"""Systems of constraints over atoms, decided by isl. Whatever is not affine becomes a variable that may be anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from sdfgtool.analysis.accesses import Accesses, Scope, is_unknown
from sdfgtool.analysis.extremes import alternatives
from sdfgtool.ir.algebra import Poly, direction, poly
from sdfgtool.ir.expr import COMPARISONS, Const, Expr, Op, Ref, integer

if TYPE_CHECKING:
    import islpy

_CASES, _CHOICES, _VARIABLE = re.compile("floor|min|max"), re.compile("!=| or |not "), re.compile(r"\bv\d+")
_BUDGET = 300_000  # isl's count of operations for one question: about a tenth of a second.


class TooHard(Exception):
    """isl ran out of its budget, or gave up."""


_budgeted: list[islpy.Context] = []  # Those of the open `solver` calls.


@contextmanager
def solver(budget: int = _BUDGET) -> Iterator[Callable[[str], islpy.Set]]:
    """Gives a parser of sets. The outermost call's budget also covers all that islpy makes in its default context."""
    import islpy  # Takes longer to load than most commands take to run.

    # isl has one count for each context, so a question within another gets a context of its own.
    context = islpy.Context() if _budgeted else islpy.DEFAULT_CONTEXT
    context.reset_operations()
    context.set_max_operations(budget)
    _budgeted.append(context)
    try:
        yield partial(islpy.Set, context=context)
    except islpy.Error as error:
        raise TooHard from error
    except Exception:
        try:  # A spent budget shows in many ways, even as None for a string, but then isl refuses the least of jobs.
            islpy.Set("{ [0] }", context)
        except islpy.Error:
            raise TooHard from None
        raise
    finally:
        _budgeted.pop().set_max_operations(0)


class System:
    """Constraints on up to two instances, side 0 and side 1, which agree in their outermost `shared` loops.

    `exact` stays true while every solution is one that the program can really reach.
    """

    def __init__(self, accesses: Accesses, shared: int = 0) -> None:
        self.accesses, self.shared = accesses, shared
        self.variables: dict[tuple[tuple[Expr, ...], int], str] = {}
        self.constraints: list[str] = []
        self.exact = True

    def term(self, value: Poly | Expr | int, side: int = 0) -> str:
        """The value in isl's syntax."""
        terms = [
            f"{factor}*{self._monomial(monomial, side)}" if monomial else str(factor)
            for monomial, factor in poly(value).terms.items()
        ]
        return f"({' + '.join(terms) or 0})"

    def _monomial(self, monomial: tuple[Expr, ...], side: int) -> str:
        match monomial:
            case (Op("min" | "max" as name, (left, right)),):
                return f"({name}({self.term(left, side)}, {self.term(right, side)}))"
            case (Op("floordiv" | "mod" | "tdiv" | "trem" as name, (left, right)),) if (integer(right) or 0) > 0:
                dividend, divisor = self.term(left, side), integer(right)
                quotient = f"floor({dividend}/{divisor})"
                if name in ("tdiv", "trem"):
                    quotient = f"floor((max({dividend}, 0))/{divisor}) - floor((max(-1*{dividend}, 0))/{divisor})"
                return f"({quotient})" if name.endswith("div") else f"({dividend} - {divisor}*({quotient}))"
            case (Ref(name, (), None),) if not is_unknown(name):
                pass
            case _:
                self.exact = False
        return self.variable(monomial, side)

    def variable(self, monomial: tuple[Expr, ...], side: int = 0) -> str:
        varies = max(map(self.accesses.depth, monomial)) > self.shared
        return self.variables.setdefault((monomial, side if varies else 0), f"v{len(self.variables)}")

    def condition(self, expr: Expr, side: int) -> str:
        match expr:
            case Op("and" | "or" as name, (left, right)):
                return f"({self.condition(left, side)} {name} {self.condition(right, side)})"
            case Op("not", (arg,)):
                return f"(not {self.condition(arg, side)})"
            case Op(name, (left, right)) if name in COMPARISONS:
                return (
                    f"({self.term(left, side)} {'=' if name == 'eq' else COMPARISONS[name]} {self.term(right, side)})"
                )
            case Const(value):
                return "(0 = 0)" if value else "(0 = 1)"
        return f"({self.term(expr, side)} != 0)"

    def require(self, constraint: str) -> None:
        self.constraints.append(constraint)

    def within(self, scope: Scope, side: int = 0) -> System:
        """Requires that the instance runs."""
        self.exact &= scope.certain
        for frame in scope.frames:
            value, rising = self.term(Ref(frame.atom), side), direction(frame.step) > 0
            # A bound that is a minimum is several constraints, which costs isl far less than a case distinction.
            for start in alternatives(poly(frame.start), "max" if rising else "min"):
                self.require(f"{value} {'>=' if rising else '<='} {self.term(start, side)}")
            for stop in alternatives(poly(frame.stop), "min" if rising else "max"):
                self.require(f"{value} {'<' if rising else '>'} {self.term(stop, side)}")
            if not (step := poly(frame.step).constant):
                self.exact = False
            elif abs(step) > 1:
                self.require(f"({value} - {self.term(frame.start, side)}) mod {abs(step)} = 0")
        for guard in scope.guards:
            self.require(self.condition(guard, side))
        return self

    def _text(self, constraints: Iterable[str], outputs: Iterable[str] = ()) -> str:
        columns = ", ".join([*self.variables.values(), *outputs])
        return f"{{ [{columns}] : {' and '.join(dict.fromkeys(constraints)) or '0 = 0'} }}"

    def solvable(self, *extra: str) -> bool:
        """Whether there is a solution with these further constraints. Raises TooHard."""
        # Case distinctions are what takes time, and most systems are refuted without those that have any.
        plain = [each for each in (*self.constraints, *extra) if not _CASES.search(each)]
        return self._all_hold(plain) and self._all_hold([*self.constraints, *extra])

    def _all_hold(self, constraints: list[str]) -> bool:
        """isl multiplies out disjunctions, even those that share no variable, as conditions on data seldom do."""
        has_choices = any(map(_CHOICES.search, constraints))
        answers = []
        for text in map(_as_set, _connected(constraints)) if has_choices else [self._text(constraints)]:
            answers.append(_solvable(text))
            if answers[-1] is False:
                return False
        if None in answers:
            raise TooHard
        return True

    def example(self, wanted: list[str], *extra: str) -> list[int]:
        """The values of the wanted terms in a small solution of a solvable system. Raises TooHard."""
        natural = [f"{variable} >= 0" for variable in self.variables.values()]
        columns = [f"w{position}" for position in range(len(wanted))]
        equations = [f"{column} = {term}" for column, term in zip(columns, wanted, strict=True)]
        small = self.solvable(*extra, *natural)
        with solver() as parse:
            import islpy

            solutions = parse(self._text([*self.constraints, *extra, *equations, *(natural if small else ())], columns))
            for at in range(len(self.variables) if small else 0):
                lowest = min((piece.dim_min_val(at) for piece in _pieces(solutions)), key=islpy.Val.to_python)
                solutions = solutions.fix_val(islpy.dim_type.set, at, lowest)
            point = solutions.sample_point()
            positions = range(len(self.variables), len(self.variables) + len(wanted))
            return [int(point.get_coordinate_val(islpy.dim_type.set, at).to_python()) for at in positions]

    def highest(self, term: str) -> int | None:
        """The term's maximum in a solvable system, or None if it has none. Raises TooHard."""
        with solver() as parse:
            solutions = parse(self._text([*self.constraints, f"w = {term}"], ["w"]))
            values = [piece.dim_max_val(len(self.variables)) for piece in _pieces(solutions)]
            return max(int(value.to_python()) for value in values) if all(value.is_int() for value in values) else None

    def inevitable(self, constraint: str) -> bool:
        """Whether all arguments that have a solution have one that meets the constraint. Raises TooHard."""
        varying = [name for (atoms, _), name in self.variables.items() if max(map(self.accesses.depth, atoms))]
        arguments = ", ".join(name for name in self.variables.values() if name not in varying)
        with solver() as parse:
            runs, meets = (
                parse(f"[{arguments}] -> {{ [{', '.join(varying)}] : {' and '.join(constraints)} }}").params()
                for constraints in (["0 = 0", *self.constraints], [constraint, *self.constraints])
            )
            return bool(runs.is_subset(meets))


def _pieces(union: islpy.Set) -> list[islpy.Set]:
    """isl gives wrong extremes for a union that has an empty piece, so each piece is asked alone."""
    return [piece.to_set() for piece in union.get_basic_sets() if not piece.is_empty()]


def _connected(constraints: list[str]) -> list[list[str]]:
    """In groups that have no variable in common."""
    groups: list[tuple[set[str], list[str]]] = []
    for constraint in dict.fromkeys(constraints):
        used, members = set(_VARIABLE.findall(constraint)), list[str]()
        for group in [each for each in groups if not used.isdisjoint(each[0])]:
            groups.remove(group)
            used, members = used | group[0], members + group[1]
        groups.append((used, [*members, constraint]))
    return [members for _, members in groups]


def _as_set(constraints: list[str]) -> str:
    """With its variables numbered anew, so that like questions have one text."""
    columns: dict[str, str] = {}
    text = _VARIABLE.sub(lambda found: columns.setdefault(found[0], f"v{len(columns)}"), " and ".join(constraints))
    return f"{{ [{', '.join(columns.values())}] : {text} }}"


@lru_cache(maxsize=1 << 14)
def _solvable(text: str) -> bool | None:
    """None if it is too hard, which is as well worth remembering."""
    with suppress(TooHard), solver() as parse:
        return not parse(text).is_empty()
    return None
