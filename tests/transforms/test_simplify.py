import textwrap
from collections import Counter

import numpy as np
import pytest

from random_scalars import random_program
from sdfgtool.analysis.validation import validate
from sdfgtool.ir.nodes import Effect, Loop, Tasklet, While
from sdfgtool.ir.tree import every
from sdfgtool.transforms.graph.simplify import simplify
from support import parse, run, shown

HEADER = "def f(A: float64[6], B: float64[6], C: float64[3, 2], K: int32[6], F: float32[6], n: int32, m: int64):\n"
DATA = {
    "A": np.array([1.5, -2.0, 0.25, np.nan, 7.0, -0.0]),
    "B": np.linspace(-1, 1, 6),
    "C": np.arange(6.0).reshape(3, 2),
    "K": np.array([4, 2, 0, 5, 1, 3], np.int32),
    "F": np.array([2.0**24, 0.1, 0.2, -1, 3, 0.7], np.float32),
}


def program_of(body):
    return parse(HEADER + textwrap.indent(body.replace("; ", "\n"), "    "))


def assert_same_bits(before, after, sizes=((0, 0), (1, 3), (3, 2), (-2, 5))):
    assert not validate(after, warnings=False).errors
    for n, m in sizes:
        expected, found = (run(program, **DATA, n=n, m=m) for program in (before, after))
        assert {name: found[name].tobytes() for name in DATA} == {name: expected[name].tobytes() for name in DATA}


def simplified(body):
    """The statements that remain, once it is checked that they give the same bits and are a fixed point."""
    program = program_of(body)
    result = simplify(program).program
    assert_same_bits(program, result)
    assert simplify(result).program is result
    return "; ".join(line.replace("    ", " ") for line in shown(result).splitlines())


PROPAGATION = [
    ("a = m; b = a + 1; a = a + 5; A[0] = b; A[1] = b; A[2] = a", "A[0] = m + 1; A[1] = m + 1; A[2] = m + 5"),
    ("a = 2; b = a * 3; for i in range(b):;  A[i + a - 2] = b", "for i in range(6):;  A[i] = int64(6)"),
    ("if m > 2:;  k = 3; else:;  k = 5; A[0] = k", "A[0] = int64(3) if m > 2 else int64(5)"),
    ("if m > 2:;  k = 3;  B[0] = 1; else:;  k = 3; A[k] = 1", "if m > 2:;  B[0] = 1; A[3] = 1"),
    ("k = 1; if m > 2:;  k = 3;  return; A[k] = 1", "if m > 2:;  return; A[1] = 1"),
    (
        "x: float32 = 16777216; y: float32 = 1; A[0] = x + y - x; A[1] = x + y",
        "A[0] = float32(0.0); A[1] = float32(16777216.0)",
    ),
    ("k: int32 = 2.75; A[0] = k; A[1] = k", "A[0] = 2; A[1] = 2"),
    ("c: int8 = 100; c = c + c; K[0] = c; K[1] = c", "K[0] = int8(-56); K[1] = int8(-56)"),
    ("a = -7; K[0] = a // 2; K[1] = a % 2", "K[0] = int64(-4); K[1] = int64(1)"),
    ("x = 0.0; A[0] = A[5] + x; A[1] = A[3] * x", "A[0] = A[5] + 0.0; A[1] = A[3] * 0.0"),
    ("s = 3; T: float64[s]; T[:] = 1; A[0] = T[2]", "T: float64[3]; T[0:3] = 1; A[0] = T[2]"),
    ("T: array(float64[2], values=[1.5, 2.5]); k = 1; A[0] = T[k]; A[k] = 0", "A[0] = 2.5; A[1] = 0"),
    ("p = A[0] < 1; if p == 1:;  B[0] = 1", "if A[0] < 1:;  B[0] = 1"),
]
DEAD_CODE = [
    (
        "k = 0; if k > 0:;  A[0] = 1; elif m > 1:;  A[1] = 1; elif k == 0:;  A[2] = 1",
        "if m > 1:;  A[1] = 1; else:;  A[2] = 1",
    ),
    ("k = 0; for i in range(k):;  A[i] = 1; while k > 0:;  k = k - 1", "pass"),
    ("A[0] = 1; return; A[1] = 1", "A[0] = 1"),
    ("k = 0; for i in range(6):;  k = k + 1;  A[i] = 0", "for i in range(6):;  A[i] = 0"),
    ("T: float64[6]; for i in range(6):;  if A[i] > 0:;   T[i] = 1", "pass"),
    ("B[:] = 0; for i in range(6):;  B[i] = A[i] + 1", "for i in range(6):;  B[i] = A[i] + 1"),
    ("for i in range(m, m + 1):;  A[i] = i", "A[m] = m"),
    ("if m < 2:;  A[0] = 1; elif m >= 2:;  A[1] = 1", "if m < 2:;  A[0] = 1; else:;  A[1] = 1"),
    ("if A[3] < 0:;  pass; else:;  B[0] = 1", "if not A[3] < 0:;  B[0] = 1"),
    ("T: float64[1]; T[:] = 2; T[0] = T[0] * A[0]; B[0] = T[0]", "B[0] = 2.0 * A[0]"),
    ("with call():;  if m > 2:;   return;  A[0] = 1; A[1] = 1", "if m <= 2:;  A[0] = 1; A[1] = 1"),
]
LOOPS = [
    ("k = 0; s = 2; while k < m:;  A[k] = 1;  k = k + s", "for k in range(0, m, 2):;  A[k] = 1"),
    ("k = 0; e = m - 1; while k < e:;  A[k] = 1;  k = k + 1;  e = m - 1", "for k in range(int64(m - 1)):;  A[k] = 1"),
    ("k = 0; while k < m:;  A[k] = 1;  k = k + 1; K[0] = k", "for k in range(m):;  A[k] = 1; K[0] = max(int64(0), m)"),
    (
        "T: float64[2]; T[:] = 0; for i in range(3):;  for j in range(2):;   T[j] = 1;   T[j] += C[i, j]; "
        " A[i] = T[0] * T[1]",
        "for i in range(3):;  T: float64[2];  for j in range(2):;   T[j] = 1;   T[j] = T[j] + C[i, j]; "
        " A[i] = T[0] * T[1]",
    ),
]


@pytest.mark.parametrize(("before", "after"), PROPAGATION + DEAD_CODE + LOOPS)
def test_it_simplifies(before, after):
    assert simplified(before) == after


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        pytest.param("A[:] = A[:] * 2; B[:] = copy(A[:]); A[:] = A[:] + 1", "B[0:6] = copy", id="trap 1"),
        pytest.param("k = K[1]; K[1] = 0; B[0] = A[k]", "k = K[1]", id="trap 2"),
        pytest.param("A[0] = 5; B[0] = A[0]", "A[0] = 5", id="trap 6: the caller needs it"),
        pytest.param("s = K[0]; T: float64[s]; T[:] = 1; A[0] = T[s - 1]", "s = K[0]", id="trap 12"),
        pytest.param("a = K[0]; b = a + 1; a = K[1]; A[b] = a; B[b] = a", "b = ", id="trap 19"),
        pytest.param("k = 1; for i in range(m):;  A[k] = i;  k = 2; B[k] = 9", "B[k]", id="the loop may not run"),
        pytest.param("if m > 2:;  x = 0.0;  K[0] = 1; else:;  x = -0.0; A[0] = x", "A[0] = x", id="signed zeros"),
        pytest.param("if A[3] < 0:;  B[0] = 1; elif A[3] >= 0:;  B[1] = 1", "elif", id="NaN takes neither branch"),
        pytest.param("if m > 0:;  B[0] = A[m - 1]; else:;  B[0] = 0", "else:", id="a guarded read"),
        pytest.param("u: uint32 = n; k = u - 1; K[0] = k; A[k % 6] = 1", "k = ", id="an unsigned value wraps"),
        pytest.param("a: int32 = n * 2000000011; b: int32 = a % 6; A[b] = 1", "int32(", id="a signed product wraps"),
        pytest.param("z = 0; K[0] = z; if m > 9:;  A[n // z] = 1", "n // z", id="a division by zero never runs"),
        pytest.param("B[:] = 0; for i in range(6):;  if A[i] > 0:;   B[i] = 1", "B[0:6] = 0", id="trap 5"),
        pytest.param("B[:] = 0; for i in range(6):;  B[i] = B[5 - i] + 1", "B[0:6] = 0", id="it reads ahead"),
        pytest.param("B[:] = 0; for i in range(6):;  for j in range(m):;   B[i] = 1", "B[0:6] = 0", id="no trip"),
        pytest.param("B[:] = 0; if m > 2:;  return; B[:] = 1", "B[0:6] = 0", id="a return skips the overwrite"),
        pytest.param(
            "x = A[0]; for t in range(2):;  with call():;   for i in range(m):;    if i > 1:;     return; "
            "  x = 2;  B[t] = x",
            "x = A[0]",
            id="a return from an inner loop skips the overwrite",
        ),
        pytest.param(
            "k = 0; e = 3; while k < e:;  e = 5;  if k == m:;   break;  e = 3;  k = k + 1; K[0] = e",
            "K[0] = e",
            id="a break skips the reset",
        ),
        pytest.param("k = 0; while k < m:;  if A[k] < 0:;   break;  k = k + 1; K[0] = k", "while", id="a search"),
        pytest.param("k = 0; while k < m and k < K[m]:;  A[k] = 1;  k = k + 1", "while", id="a guarded bound"),
        pytest.param(
            "T: float64[2]; T[:] = 0; for i in range(3):;  T[i % 2] += 1;  A[i] = T[0]", "T[0:2] = 0", id="carried"
        ),
    ],
)
def test_it_keeps_what_is_needed(body, kept):
    assert kept in simplified(body)


def test_effects_stay_in_order_with_their_containers_as_they_are():
    program = program_of(
        "S: array(float64[1], storage='stream'); T: float64[1]; U: float64[6]; got: int32; k = 2; "
        "U[:] = copy(A[:]); push(S[0], U[:]); push(S[0], k); pop(S[0], T[0], got)"
    )
    result = simplify(program).program
    assert every(Effect, result.body) == every(Effect, program.body)
    assert result.containers == program.containers
    assert_same_bits(program, result)


def test_transfers_to_and_from_a_gpu_stay():
    body = "D: array(float64[1], storage='gpu_global'); D[:] = copy(A[0:1]); B[0:1] = copy(D[:])"
    assert simplified(body).count("copy(") == 2


def test_a_persistent_array_is_live_between_calls():
    assert "P[0] = A[0]" in simplified("P: array(float64[1], persistent=True); B[0] = P[0]; P[0] = A[0]")


def test_a_reduce_loop_whose_sum_is_dead_becomes_a_map():
    body = "s = 0.0; for i in reduce_range(6, into=[s]):;  s += A[i];  B[i] = 1"
    assert simplified(body) == "for i in map_range(6):;  B[i] = 1"


def test_ids_and_source_locations_survive():
    program = program_of("k = 0; for i in range(6):;  t = A[i];  B[i] = t; while k < m:;  A[k] = 0;  k = k + 1")
    result = simplify(program).program
    old_loops = *every(Loop, program.body), *every(While, program.body)
    assert [(loop.id, loop.source) for loop in every(Loop, result.body)] == [
        (loop.id, loop.source) for loop in old_loops
    ]
    assert [tasklet.source.line for tasklet in every(Tasklet, result.body)] == [5, 7]


def test_long_chains_take_as_few_rounds_as_short_ones():
    def rounds(length):
        link = "T{1}: float64[6]; T{1}[:] = copy(T{0}[:]); k{1} = k{0} + 1; if k{1} < 0:;  return; T{1}[0] += k{1}; "
        chain = "".join(link.format(at, at + 1) for at in range(length))
        program, seen = program_of(f"T0: float64[6]; T0[:] = 1; k0 = 0; {chain}A[:] = copy(T{length}[:])"), set()
        result = simplify(program, lambda number, _: seen.add(number)).program
        assert set(result.containers) == set(program.arguments)
        assert_same_bits(program, result, [(0, 0)])
        return len(seen)

    assert rounds(150) == rounds(3)


def test_random_programs_keep_every_bit():
    counts = Counter()
    for seed in range(40):
        program = parse(random_program(seed))
        result = simplify(program)
        assert_same_bits(program, result.program, [(1, 3), (3, 0)])
        counts.update(result.counts)
    assert counts.keys() >= {"RedundantArray", "WhileToLoop", "InlineSDFG", "DeadBranchElimination", "ScalarForwarding"}
