"""The iterations of a nest of rectangles and triangles, as inequalities."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, maximum, may_fail, minimum, poly
from sdfgtool.ir.expr import ONE, Expr, Ref, names, operands_of, substitute
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions


@dataclass(frozen=True)
class Domain:
    """The points at which no constraint is negative. With coefficients of 1 and -1 only, projections are exact."""

    constraints: tuple[Poly, ...]

    @staticmethod
    def of(loops: Iterable[Loop]) -> Domain:
        constraints: list[Poly] = []
        for loop in loops:
            if loop.step != ONE or any(map(may_fail, expressions(loop))):
                raise Refused(f"loop {loop.var} has a step other than 1, or a range that cannot be worked out ahead")
            counter = poly(Ref(loop.var))
            constraints += (counter - each for each in operands_of("max", loop.start))
            constraints += (poly(each) - counter - 1 for each in operands_of("min", loop.stop))
        return Domain(tuple(constraints))

    def ties(self, *variables: str) -> bool:
        return any(names(each.expr()) >= set(variables) for each in self.constraints)

    def limits(self, var: str) -> tuple[list[Poly], list[Poly]]:
        """The variable is at least each of the first, and below each of the second."""
        starts, stops = [], []
        for each in self.constraints:
            match each.linear_in(var):
                case (1, rest):
                    starts.append(-rest)
                case (-1, rest):
                    stops.append(rest + 1)
                case (0, _):
                    pass
                case _:
                    raise Refused(f"its iterations are no rectangle or triangle, because of {spell(each.expr())} >= 0")
        return starts, stops

    def without(self, *variables: str) -> Domain:
        """The points for which these variables have some value."""
        if not variables:
            return self
        starts, stops = self.limits(variables[0])
        others = [each for each in self.constraints if variables[0] not in names(each.expr())]
        combined = (stop - start - 1 for start in starts for stop in stops)
        needed = (each for each in (*others, *combined) if each.constant is None or each.constant < 0)
        return Domain(tuple(dict.fromkeys(needed))).without(*variables[1:])

    def at(self, values: Mapping[str, Expr]) -> Domain:
        return Domain(tuple(poly(substitute(each.expr(), values)) for each in self.constraints))

    def span(self, var: str, start: Poly | Expr | None = None, stop: Poly | Expr | None = None) -> tuple[Expr, Expr]:
        """The variable's range, within `start` and `stop`."""
        starts, stops = self.limits(var)
        return maximum(*starts, *filter(None, [start])), minimum(*stops, *filter(None, [stop]))

    def between(self, var: str, first: Expr, last: Expr, for_all: bool) -> Domain:
        """Each constraint as it holds for all values of the variable from `first` to `last`, or else for some."""

        def end(constraint: Poly) -> Poly:
            rises = (constraint.linear_in(var) or (0,))[0] > 0
            return poly(substitute(constraint.expr(), {var: first if rises == for_all else last}))

        return Domain(tuple(map(end, self.constraints)))
