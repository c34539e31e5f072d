"""The steps that free a solver of its scalars, and that delay the updates of an elimination."""

import textwrap

import numpy as np
import pytest

from support import parse, run, shown
from transforming import assert_equivalent, assert_refused, assert_rewrites, transformed


def program(body, arguments="A: float64[N, N], b: float64[N], x: float64[N]"):
    return f"def f({arguments}):\n" + textwrap.indent(textwrap.dedent(body), "    ")


def substitution(result, start="0.0", update="s + A[i, k] * x[k]", stop="i"):
    return program(f"for i in range(N):\n s = {start}\n for k in range({stop}):\n  s = {update}\n {result}")


IN_PLACE = "AccumulateInPlace k container=s"


def test_a_sum_that_is_subtracted_accumulates_in_the_result():
    after = """
        for i in range(N):
            x[i] = b[i]
            for k in range(i):
                x[i] = x[i] - A[i, k] * x[k]
            x[i] = x[i] / A[i, i]
    """
    assert_rewrites(substitution("x[i] = (b[i] - s) / A[i, i]"), IN_PLACE, after=after)


@pytest.mark.parametrize(
    "result", ["x[i] - s", "s - b[i]", "s + x[i]", "s * s + b[i]", "b[i] + s if b[i] > 0.5 else 1.0"]
)
@pytest.mark.parametrize(("start", "update"), [("0.0", "s - A[i, k] * x[k]"), ("b[i]", "A[i, k] + s")])
def test_each_form_of_a_sum_accumulates_in_place(result, start, update):
    assert_rewrites(substitution(f"x[i] = {result}", start, update), IN_PLACE, sizes=(0, 4))


def test_a_recurrence_that_is_no_sum_keeps_its_start():
    assert_rewrites(substitution("x[i] = b[i] - s", update="0.5 * s + x[k]"), IN_PLACE, sizes=(4,))


def test_strict_floating_point_keeps_every_rounding_in_place():
    before = transformed(parse(substitution("x[i] = (b[i] - s) / A[i, i]")), "StrictFloatingPoint")
    inputs = {"A": np.random.default_rng(0).random((9, 9)), "b": np.linspace(1, 2, 9), "x": np.zeros(9)}
    assert np.array_equal(run(transformed(before, IN_PLACE), **inputs)["x"], run(before, **inputs)["x"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (substitution("x[i] = b[i] - s", stop="i + 1"), "may use the element"),
        (substitution("x[i] = (b[i] - s) * x[i]"), "may use the element"),
        (substitution("x[i] = b[i] - s\n b[i] = s"), "used again"),
        (substitution("m = i // 2\n x[m] = s"), "not known yet"),
        (substitution("if s > 1.0:\n  break\n x[i] = s"), "stands in the way"),
        (substitution("x[i] = s", start="float32(0.0)", update="s + float32(x[k])"), "float32"),
    ],
)
def test_what_keeps_a_sum_in_its_scalar(text, reason):
    assert_refused(text, IN_PLACE, because=reason)


SCALING = "for k in range(N):\n d = A[k, k]\n for i in range({}, N):\n  A[i, k] = A[i, k] / d"


def test_a_divisor_is_read_from_its_array_unless_the_loop_overwrites_it():
    assert "/ A[k, k]" in shown(assert_rewrites(program(SCALING.format("k + 1")), "ReloadScalar i container=d"))
    assert_refused(program(SCALING.format("k")), "ReloadScalar i container=d", because="may use the element")


def test_a_range_cannot_read_an_array_that_its_loop_writes():
    body = SCALING.format("k + 1").replace("  A[i, k] =", "  for j in range(int64(d)):\n   A[i, k] =")
    assert_refused(program(body), "ReloadScalar i container=d", because="in its range")


@pytest.mark.parametrize("values", ["1, N, 3", "N - 1, -1, -2", "N - 1, r, -3", "r, N, 2"])
def test_a_loop_with_any_constant_step_is_expanded_and_distributed(values):
    body = f"for r in range(N):\n for i in range({values}):\n  s = A[r, i] * 2.0\n"
    body += "  for k in range(N):\n   A[k, i] = A[k, i] + s"
    assert_rewrites(program(body), "ExpandTemporary i container=s", "LoopDistribute i", sizes=(0, 1, 2, 6, 7))


def test_distribution_follows_the_direction_of_a_strided_loop():
    body = "for i in range(N - 3, 1, -2):\n b[i] = x[i {} 2]\n x[i] = A[i, i]"
    assert_rewrites(program(body.format("-")), "LoopDistribute i", sizes=(9, 10))
    assert_refused(program(body.format("+")), "LoopDistribute i", because="earlier iterations")


SEARCH = """
for k in range(N):
    p = k
    for m in range(k + 1, N):
        if abs(A[m, k]) > abs(A[p, k]):
            p = m
"""
SWAP = """
    for c in range(N):
        held = A[k, c]
        A[k, c] = A[p, c]
        A[p, c] = held
"""
UPDATE = """
    for i in range(k + 1, N):
        A[i, k] = A[i, k] / A[k, k]
        for j in range(k + 1, N):
            A[i, j] = A[i, j] - A[i, k] * A[k, j]
"""
BY_COLUMNS = """
    for m in range(k + 1, N):
        A[m, k] = A[m, k] / A[k, k]
    for i in range(k + 1, N):
        for j in range(k + 1, N):
            A[j, i] = A[j, i] - A[j, k] * A[k, i]
"""
WITH_A_FACTOR = """
    for i in range(k + 1, N):
        factor = A[i, k] / A[k, k]
        for j in range(k, N):
            A[i, j] = A[i, j] - factor * A[k, j]
        b[i] = b[i] - factor * b[k]
"""
ANY_ROW = "\nfor k in range(N):\n    p = int64(b[k] * 1000.0) % N\n"
LU = SEARCH + SWAP + UPDATE


def delayed(before, size):
    return transformed(before, f"DelayUpdate k i size={size}")


@pytest.mark.parametrize(
    "body",
    [
        LU,
        SEARCH + SWAP + BY_COLUMNS,
        SEARCH + "    if k == 4:\n        break" + SWAP + UPDATE + "b[0:N] = copy(x[0:N])",
        ANY_ROW + SWAP + "    if k == 5:\n        return" + UPDATE,
        "for k in range(N):" + UPDATE + "    if k == 3:\n        return",
        SEARCH + "    if p != k:" + textwrap.indent(SWAP, "    ") + WITH_A_FACTOR,
        "for k in range(N):\n    if k > 0: p = N - 1\n    if k > 0:" + textwrap.indent(SWAP, "    ") + UPDATE,
        ANY_ROW + SWAP + UPDATE + SWAP.replace("[k, c]", "[N - 1, c]"),
        "for k in range(1, N - 1):"
        + UPDATE.replace("A[i, j] - A[i, k] * A[k, j]", "min(A[i, j], A[i, k] + A[k, j] * x[k])"),
    ],
)
def test_delayed_updates_give_the_same_bits(body):
    before = parse(program(body))
    for size, count in ((2, 0), (2, 2), (2, 7), (3, 10)):
        random = np.random.default_rng(count)
        inputs = {"A": random.uniform(-1, 1, (count, count)), "b": random.random(count), "x": random.random(count)}
        found, expected = (run(each, **inputs) for each in (delayed(before, size), before))
        assert all(np.array_equal(found[name], expected[name]) for name in inputs)


def test_the_updates_of_a_flat_matrix_are_delayed():
    body = LU
    for row, column in ((row, column) for row in "kmpi" for column in "kcj"):
        body = body.replace(f"[{row}, {column}]", f"[{row} * N + {column}]")
    before = parse(program(body, "A: float64[N * N], N: int64"))
    assert_equivalent(before, delayed(before, 3), sizes=(9,))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (LU.replace("A[m, k]", "A[m, m]"), "pending"),
        (LU.replace("* A[k, j]", "* A[N - 1, j]"), "both loops"),
        (LU.replace("* A[k, j]", "* A[j, i]"), "both loops"),
        (LU.replace("j in range(k + 1, N)", "j in range(k + 1, i)"), "fixed end"),
        (SEARCH + "    if A[p, k] == 0.0:\n        continue" + SWAP + UPDATE, "can skip"),
        (SEARCH + SWAP.replace("        held =", "        p = c\n        held =") + UPDATE, "pending"),
    ],
)
def test_updates_that_cannot_wait(body, reason):
    assert_refused(program(body), "DelayUpdate k i", because=reason)
