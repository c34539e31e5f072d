"""The steps that split a loop's range at wraps and edges, or step over the iterations that a test skips."""

import random
import textwrap

import numpy as np
import pytest

from sdfgtool.errors import Refused
from sdfgtool.ir.expr import Op, subexpressions
from sdfgtool.ir.nodes import If, Loop
from sdfgtool.ir.tree import every, expressions, walk
from support import parse, run
from transforming import assert_refused, assert_rewrites, transformed

ARGUMENTS = "A: float64[N], B: float64[N], shifts: int64[3], c: int32"


def program(body, values="N"):
    return f"def f({ARGUMENTS}):\n    for i in range({values}):\n" + textwrap.indent(body, "        ")


def assert_agree(before, after, cases):
    for size, c in cases:
        inputs = {"A": np.arange(size) + 1.0, "B": np.zeros(size), "shifts": np.array([c, 1, -2]), "c": c}
        found, expected = run(after, **inputs), run(before, **inputs)
        assert all(np.array_equal(found[name], expected[name]) for name in "AB"), (size, c)


def operators(program):
    """In the loop that has kept its variable, after Simplify."""
    (loop,) = (each for each in every(Loop, transformed(program, "Simplify").body) if each.var == "i")
    parts = (part for node in walk(loop.body) for expr in expressions(node) for part in subexpressions(expr))
    return {part.op for part in parts if isinstance(part, Op)} | {"if" for _ in every(If, loop)}


CASES = [(0, 0), (1, 1), (2, -1), (3, 7), (7, 0), (7, 2), (7, -3), (7, -9)]


def test_the_interior_of_a_periodic_stencil_has_plain_subscripts():
    after = """
        for i0 in range(min(1, N)):
            B[i0] = A[(i0 - 1) % N] + A[(i0 + 1) % N]
        for i in range(1, N - 1):
            B[i] = A[i - 1] + A[i + 1]
        for i1 in range(max(1, N - 1), N):
            B[i1] = A[(i1 - 1) % N] + A[(i1 + 1) % N]
    """
    assert_rewrites(
        program("B[i] = A[(i - 1) % N] + A[(i + 1) % N]"), "SplitInterior i", after=after, sizes=(0, 1, 2, 5)
    )


@pytest.mark.parametrize("values", ["N", "N - 1, -1, -1"])
@pytest.mark.parametrize(
    "body",
    [
        "A[i] = A[max(i - 2, 0)] + A[min(i + 1, N - 1)]",
        "if i == 0 or i >= N - 2:\n B[i] = 1.0\nelse:\n B[i] = A[i - 1] + B[i + 1]",
        "left = trem(i - 1 + N, N)\nA[i] = A[i] + A[left]",
        "A[i] = A[i] + A[(c - i - 1) % N]",
        "for d in range(3):\n B[(i + shifts[d]) % N] = 0.5 * B[(i + shifts[d]) % N] + A[i]",
        "for d in range(-1, 2):\n if 0 <= i + d and i + d < N:\n  B[i] = B[i] + A[i + d]",
    ],
)
def test_the_interior_has_no_wraps_clamps_or_tests(body, values):
    after = transformed(before := parse(program(body, values)), "SplitInterior i")
    assert not operators(after) & {"mod", "trem", "min", "max", "if"}
    assert_agree(before, after, CASES)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("B[i] = A[i % 2]", "no wrap"),
        ("if c >= 0 and c < 3:\n B[i] = A[(i + shifts[c]) % N]", "no wrap"),
        ("if c > 0:\n for d in range(0, 3, c):\n  B[i] = A[(i + d * d) % N]", "no wrap"),
        ("c = c + 1\nB[i] = A[(i + c) % N]", "no wrap"),
        ("if i == 0:\n B[i] = 1.0\nif A[i] > 2.0:\n break", "early"),
    ],
)
def test_what_has_no_interior(body, reason):
    assert_refused(program(body), "SplitInterior i", because=reason)


def test_an_interior_that_ends_at_the_lowest_integer_is_empty():
    before = parse(program("B[i] = A[(i + shifts[0]) % N]", "N - 1, -1, -1"))
    inputs = {"A": np.arange(4.0), "B": np.zeros(4), "shifts": np.full(3, 4 - 2**63), "c": 0}
    assert np.array_equal(run(transformed(before, "SplitInterior i"), **inputs)["B"], inputs["A"])


@pytest.mark.parametrize("values", ["N", "N - 1, 0, -1"])
@pytest.mark.parametrize("subscript", ["(i + c) % N", "(shifts[0] - i) % N"])
def test_both_parts_of_a_rotation_are_straight(subscript, values):
    after = transformed(before := parse(program(f"A[{subscript}] = A[i] + A[0]", values)), "SplitAtWrap i")
    assert "mod" not in operators(after)
    assert_agree(before, after, CASES)


def test_a_wrap_beside_an_empty_loop_keeps_its_shift():
    before = parse(program("for d in range(c):\n A[(i + 2) % N] = 1.0\nif A[0] > 0.0:\n B[i] = A[(i + 2) % N]"))
    assert_agree(before, transformed(before, "SplitAtWrap i"), [(5, 0), (5, 1)])


def test_a_range_beyond_the_period_may_wrap_twice():
    assert_refused(program("B[(i + c) % N] = 1.0", "N + 2"), "SplitAtWrap i", because="at most once")


@pytest.mark.parametrize("values", ["1, N", "N - 1, 1, -1"])
@pytest.mark.parametrize(
    "test",
    ["if (i + 1) % 3 == c:", "if (c - i) % 2 != 0:", "if i & 3 == 1:", "if trem(i, 2) != c:\n continue\nif True:"],
)
def test_a_step_replaces_the_test_of_a_remainder(test, values):
    after = transformed(before := parse(program(f"{test}\n A[i] = A[i] + A[i - 1]", values)), "StepOverResidues i")
    assert "if" not in operators(after)
    assert_agree(before, after, CASES)


@pytest.mark.parametrize(
    ("test", "reason"),
    [("trem(i + c, 2) == 1", "negative"), ("i % 3 != 1", "more than one"), ("i % 2 == i % 3", "fixed value")],
)
def test_a_test_that_no_step_replaces(test, reason):
    assert_refused(program(f"if {test}:\n B[i] = 1.0"), "StepOverResidues i", because=reason)


def test_random_edges_are_split_off_without_a_change():
    choose, applied = random.Random(0).choice, 0

    def position():
        return f"{choose(['i', 'i', 'N - i', 'i + d'])} + {choose([-2, -1, 0, 1, 3, 'c', 'shifts[d]'])}"

    def subscript():
        return choose([f"({position()}) % N", f"trem({position()} + 20 * N, N)", f"max(min({position()}, N - 1), 0)"])

    for _ in range(25):
        test = f"{position()} {choose(['<', '<=', '==', '!=', '>', '>='])} {choose([0, 2, 'N - 1', 'N'])}"
        body = f"for d in range({choose([1, 2])}):\n A[{subscript()}] = A[{subscript()}] + 1.0\n"
        body += f" if {test}:\n  B[0] = B[0] + A[{subscript()}]"
        before = parse(program(body, choose(["N", "1, N", "N - 2, -1, -1"])))
        try:
            after = transformed(before, "SplitInterior i")
        except Refused:
            continue
        applied += 1
        assert_agree(before, after, [(0, 0), (1, -1), (3, 2), (9, -1)])
    assert applied > 15


PARTS = """
def f(A: float64[N, N]):
    for r in range(N):
        for i in range({}):
            A[r, i] = A[r, i] + A[r, 0]
        for j in range({}):
            A[r, j] = A[r, j] + {}
"""


@pytest.mark.parametrize("ranges", [("r", "r, N"), ("N - 1, r, -1", "r, -1, -1")])
def test_a_loop_that_carries_on_is_joined(ranges):
    assert len(every(Loop, assert_rewrites(PARTS.format(*ranges, "A[r, 0]"), "LoopJoin i j", sizes=(0, 4)).body)) == 2


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        (("2, r", "r, N", "A[r, 0]"), "before it starts"),
        (("r", "r + 1, N", "A[r, 0]"), "where it stops"),
        (("r", "r, N", "A[0, r]"), "not the same"),
    ],
)
def test_loops_that_are_not_one(parts, reason):
    assert_refused(PARTS.format(*parts), "LoopJoin i j", because=reason)


def test_a_kernel_is_not_joined_into_a_loop_on_the_host():
    text = program("B[i] = 1.0", '2, schedule="gpu_device"').replace("range", "map_range")
    assert_refused(text + "\n    for j in range(2, 4):\n        B[j] = 1.0", "LoopJoin i j", because="GPU")


@pytest.mark.parametrize(
    ("step", "guard", "body"),
    [
        ("SplitInterior i", "c > 0", "if c > 0: B[i] = A[(i + s) % N]"),
        ("SplitInterior i", "c > 0", "if c > 0:\n for k in range(s):\n  B[i] += A[(i + k * k) % N]"),
        ("StepOverResidues i", "N > 0", "if i % 2 == s: B[i] = A[i]"),
    ],
)
def test_a_shift_needs_no_value_where_it_is_not_used(step, guard, body):
    before = parse(program(body).replace("\n", f"\n    s: int32\n    if {guard}: s = c\n", 1))
    assert_agree(before, transformed(before, step), CASES)
