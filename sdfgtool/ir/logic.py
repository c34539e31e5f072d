"""Whether conditions cover every case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from math import prod

from sdfgtool.ir.algebra import OPERATORS, Poly, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import COMPARISONS, Cast, Const, Expr, Op, op
from sdfgtool.ir.intervals import Intervals, limits
from sdfgtool.ir.typecheck import Containers, operand_type, type_of

Subject = Poly | Expr
Test = Callable[[Mapping[Subject, int]], int]
_MAX_CASES = 4096


def is_exhaustive(conditions: Iterable[Expr], containers: Containers, intervals: Intervals | None = None) -> bool:
    """Whether one of them provably holds. `x < 0` and `x >= 0` are exhaustive for an integer, but not with NaN."""
    samples: dict[Subject, set[int]] = defaultdict(set)
    known = intervals or Intervals(containers)

    def side(expr: Expr, common: DType) -> Poly:
        """One that may wrap around is not looked into."""
        is_exact = known.is_exact(expr) and known.of(expr).lies_in(limits(common))
        return poly(expr if is_exact else Cast(common, expr))

    def test_of(condition: Expr) -> Test:
        match condition:
            case Const(value):
                return lambda _: bool(value)
            case Op("and" | "or" | "not" as name, args):
                tests = list(map(test_of, args))
                return lambda case: OPERATORS[name](*(test(case) for test in tests))
            case Op(name, (left, right)) if (
                name in COMPARISONS and not (common := _compared_in(condition, containers)).is_float
            ):
                difference = side(left, common) - side(right, common)
                offset = difference.terms.get((), 0)
                subject, sign = difference - offset, 1
                if -subject in samples:
                    subject, sign = -subject, -1
                samples[subject].update(near - sign * offset for near in (-1, 0, 1))
                return lambda case: OPERATORS[name](sign * case[subject] + offset, 0)
            case Op("ne", sides):
                return test_of(op("not", Op("eq", sides)))
        samples[condition] = {0, 1}
        return lambda case: case[condition]

    tests = list(map(test_of, conditions))
    if prod(map(len, samples.values())) > _MAX_CASES:
        return False
    cases = (dict(zip(samples, values, strict=True)) for values in product(*samples.values()))
    return all(any(test(case) for test in tests) for case in cases)


def _compared_in(comparison: Op, containers: Containers) -> DType:
    return operand_type(comparison.op, [type_of(arg, containers) for arg in comparison.args])
