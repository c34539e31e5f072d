"""A nest whose inner loops each have ends of their own would keep isl busy for minutes."""

import pytest

from sdfgtool.optimize import scheduling
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from support import parse


@pytest.mark.parametrize(("count", "is_searched"), [(2, True), (4, False)])
def test_an_order_is_sought_only_for_a_few(count, is_searched, monkeypatch):
    ends = ", ".join(f"a{at}: int64, b{at}: int64" for at in range(count))
    loops = "".join(f"\n        for i in range(a{at}, b{at}): A[j, i] += A[j - 1, i]" for at in range(count))
    program = parse(f"def f(A: float64[N, M], {ends}):\n    for j in range(1, N):{loops}")
    searched = []
    monkeypatch.setattr(scheduling, "find_orders", lambda model, *_: searched.append(len(model.units)) or {})
    assert not optimize(program, Target()).failures
    assert (count in searched) == is_searched
