"""SplitSearch, and MapToForLoop."""

import numpy as np
import pytest

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from support import assert_same, parse, run
from transforming import assert_refused, assert_rewrites, transformed

PEAK = """
def f(A: float64[N, M], start: float64, found: float64[3], M: int64, N: int64):
    best = start
    row = -1
    column = -1
    for i in range(N):
        for j in range(1, M):
            x = -A[i, j]
            {}
            if j != 2 and x {} best:
                best = x
                row = i
                column = j
    found[0] = best
    found[1] = row
    found[2] = column
"""
PIVOT = """
def f(A: float64[N, M], start: float64, found: float64[3], M: int64, N: int64):
    row = 0
    for i in range(1, N):
        if abs(A[row, 0]) {} abs(A[i, 0]):
            row = i
    found[0] = row
"""


@pytest.mark.parametrize("order", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("text", [PEAK.replace("{}", "pass", 1), PIVOT], ids=["peak", "pivot"])
def test_the_same_iteration_wins_among_ties_signed_zeros_and_nans(text, order):
    program = parse(text.format(order))
    split, chance = transformed(program, "SplitSearch i"), np.random.default_rng(0)
    assert {loop.kind for loop in every(Loop, split.body)} == {"reduce"}
    values = [0.0, -0.0, 1.0, -1.0, np.nan, np.inf]
    for _ in range(25):
        rows, columns = chance.integers(0, 5), chance.integers(1, 5)
        pool = chance.choice(values, 3)
        inputs = {"A": chance.choice(pool, (rows, columns)), "start": chance.choice(pool), "found": np.zeros(3)}
        found, expected = run(split, **inputs), run(program, **inputs)
        assert_same(found, expected)
        assert np.signbit(found["found"][0]) == np.signbit(expected["found"][0])


@pytest.mark.parametrize(
    ("line", "because"),
    [("A[i, j] = x", "also share A"), ("x = x + best", "also share best"), ("x = x + row", "also share row")],
)
def test_nothing_else_may_pass_between_the_iterations(line, because):
    assert_refused(PEAK.format(line, ">"), "SplitSearch i", because=because)


def test_a_map_becomes_a_plain_loop():
    text = """
    def f(A: float64[N], N: int64):
        for i in map_range(N):
            A[i] = 2 * A[i]
    """
    assert [loop.kind for loop in every(Loop, assert_rewrites(text, "MapToForLoop i").body)] == ["for"]
    assert_refused(text, "GPUTransformSDFG", "MapToForLoop i", because="part of a GPU kernel")
