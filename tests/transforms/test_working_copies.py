"""Steps that give a nest a copy of an array. COPIES sets how many random nests are tried."""

import os
import random
from contextlib import suppress

import pytest

from random_nests import with_maps_reversed
from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from support import parse, shown
from transforming import assert_equivalent, assert_refused, assert_rewrites, transformed

SHIFT = """
    def f(A: float64[N]):
        for i in range(N - 1):
            A[i] = A[i] + A[i + 1]
"""
SWEEP = """
    def f(A: float64[N, M]):
        for i in range(1, N):
            for j in range(1, M):
                A[i, j] = A[i - 1, j] + A[i, j - 1]
"""


def test_a_read_ahead_of_the_writes_goes_to_a_copy_and_frees_the_loop():
    program = assert_rewrites(SHIFT, "ReadFromCopy i array=A", "Parallelize")
    assert "A[i] = A[i] + A_before[i + 1]" in shown(program)
    assert [loop.kind for loop in every(Loop, program.body)] == ["map"]


@pytest.mark.parametrize(
    "body",
    [
        "A[i + 1] = A[i]",
        "A[i] = A[0]",
        "A[i + 1] = 1.0; B[i] = A[i + 1]; A[i] = 2.0",
        "A[P[i]] = A[i + 1]",
    ],
)
def test_a_read_that_may_see_a_write_is_refused(body):
    text = f"def f(A: float64[N], B: float64[N], P: int64[N]):\n    for i in range(N - 1):\n        {body}\n"
    assert_refused(text, "ReadFromCopy i array=A", because="no read of A is proven")


def test_no_copy_is_made_while_other_iterations_use_the_array():
    text = SWEEP.replace("range(1, N)", "map_range(N)").replace("i - 1", "i")
    assert_refused(text, "CopyToLayout j array=A direction=1,0", because="other iterations of loop i")


@pytest.mark.parametrize("direction", ["1,0", "1,1", "1,-2", "3,1"])
def test_a_nest_works_on_a_copy_along_any_direction(direction):
    program = assert_rewrites(SWEEP, f"CopyToLayout i array=A direction={direction}", sizes=(0, 1, 2, 9))
    assert ("else:" in shown(program)) == (direction != "1,0")  # A skewed copy of a thin array would be too large.


@pytest.mark.parametrize("direction", ["1", "2,2", "1,5", "a,1", "1,,0"])
def test_a_direction_must_suit_the_array(direction):
    assert_refused(SWEEP, f"CopyToLayout i array=A direction={direction}", because="needs 2 integers")


@pytest.mark.parametrize(
    ("statement", "reason"), [("A[i, :] = 1.0", "no single element"), ("A[i, 0] = 1.0; return", "jump past")]
)
def test_what_a_copy_cannot_follow_is_refused(statement, reason):
    text = f"def f(A: float64[N, M]):\n    for i in range(N):\n        {statement}\n"
    assert_refused(text, "CopyToLayout i array=A direction=1,1", because=reason)


def test_a_transient_that_is_only_partly_written_can_be_copied():
    text = """
        def f(A: float64[N, N]):
            T: float64[N, N]
            for i in range(N):
                for j in range(i + 1):
                    T[i, j] = A[j, i]
            for k in range(N):
                A[k, 0] = T[k, k]
    """
    assert_rewrites(text, "CopyToLayout i array=T direction=1,1")


def random_updates(chance):
    """An imperfect nest whose statements all read and write one small array."""
    lines = ["def f(A: float64[7, 7], N: int64):"]

    def add(counters):
        indent = "    " * (len(counters) + 1)
        for _ in range(chance.choice([1, 1, 2])):
            if (len(counters) < 3 and chance.random() < 0.6) or not counters:
                var = "ijk"[len(counters)]
                span = chance.choice(["N", "N", "N - 1, -1, -1", *(f"{each}, N" for each in counters)])
                lines.append(f"{indent}for {var} in range({span}):")
                add([*counters, var])
            else:
                a, b, c = (", ".join(f"{chance.choice(counters)} + {chance.randrange(3)}" for _ in "ij") for _ in "abc")
                guard = chance.choice(["", "", "", f"if A[{c}] > 0: "])
                lines.append(f"{indent}{guard}A[{a}] = 0.5 * A[{b}] + 0.25 * A[{c}]")

    add([])
    return "\n".join(lines)


@pytest.mark.long
@pytest.mark.parametrize("step", ["ReadFromCopy", "CopyToLayout direction=1,0", "CopyToLayout direction=-2,1"])
def test_copies_keep_the_results_of_random_nests(step):
    applied = 0
    for seed in range(int(os.environ.get("COPIES", 200 if step == "ReadFromCopy" else 20))):
        original = parse(random_updates(chance := random.Random(seed)))
        with suppress(Refused):
            changed = transformed(original, f"{step} @{chance.choice(every(Loop, original.body)).id} array=A")
            with suppress(Refused):
                changed = with_maps_reversed(transformed(changed, "Parallelize"))
            assert_equivalent(original, changed, sizes=(0, 5))
            applied += 1
    assert applied >= 8
