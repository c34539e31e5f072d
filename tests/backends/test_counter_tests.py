"""Tests of a loop's variable are ordinary branches in the vectors whose lanes agree on them."""

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.backends.lowering.simd.counter_tests import CounterTests
from sdfgtool.ir.expr import TRUE
from sdfgtool.ir.lowered import Lanes, Store
from sdfgtool.ir.nodes import If
from sdfgtool.ir.tree import every
from support import assert_same, parse, run

CPU = compiling_backend("cpu")
HIGHEST = 2**31 - 1
TESTS = (
    "i < c",
    "c == i",
    "i - 2 != c",
    "N - 1 - i >= c",
    "-i > -c and i >= 1",
    "int32(i) + c < 0",
    "int8(i + 120) > 0",
    "c - int32(i) <= 5",
)


def program_with(tests, bounds="N", lanes=1):
    branches = "".join(f"\n        if {test}: B[{at}, i] = A[i]" for at, test in enumerate(tests))
    header = f"def f(A: float64[N], B: float64[{len(tests)}, N], c: int32):"
    return parse(f"{header}\n    for i in map_range({bounds}, lanes={lanes}):{branches}")


def compare(program, candidate, *backend):
    for c in (0, 5, 16, HIGHEST - 5, -HIGHEST + 2):
        given = {"A": np.arange(1.0, 20), "B": np.zeros((program.containers["B"].shape[0].value, 19)), "c": c}
        assert_same(run(candidate, *backend, **given), run(program, **given))


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(("bounds", "lanes"), [("N", 1), ("N - 1, -1, -1", 2)])
def test_such_vectors_store_without_a_mask(test, bounds, lanes):
    program = program_with([test], bounds, lanes)
    lowered = CPU.lower(program, "vectorize")
    (region,) = every(Lanes, lowered.body)
    assert {each.mask for each in every(Store, every(If, region)[0].bodies[0])} == {TRUE}
    compare(program, lowered)


def test_compiled_code_agrees():
    compare(program := program_with(TESTS), program, "cpu")


@pytest.mark.parametrize("test", ["i % 2 == 0", "2 * i < c", "i < A[0]", "i * i > c", "uint64(i - 3) < 9"])
def test_other_tests_keep_their_masks(test):
    program = program_with([test])
    lowered = CPU.lower(program, "vectorize")
    assert TRUE not in {each.mask for each in every(Store, lowered.body)}
    compare(program, lowered)


def test_it_fails_if_the_lanes_are_taken_to_agree(monkeypatch):
    monkeypatch.setattr(CounterTests, "agree", TRUE)
    with pytest.raises(AssertionError):
        compare(program := program_with(["i < c"]), CPU.lower(program, "vectorize"))
