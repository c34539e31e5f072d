"""Which loops get lanes, and the cases that random loops seldom reach."""

import shutil
import subprocess

import numpy as np
import pytest

from random_lanes import arguments, program_text
from sdfgtool.backends.cxx.names import BUILT_IN, c_type
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample, shown
from transforming import assert_refused

CPU = compiling_backend("cpu")


def with_lanes(program):
    return [loop.var for loop in every(Loop, CPU.lower(program, "schedule").body) if loop.lanes]


def agrees(program, **given):
    expected = run(program, **given)
    assert_same(run(program, "cpu", **given), expected)
    assert_same(run(CPU.lower(program), **given), expected)


@pytest.mark.parametrize(
    ("schedule", "body", "remark"),
    [
        ("sequential", "B[i] = A[i] + 1", None),
        ("sequential", "k[0] += K[i]", None),
        ("sequential", "if A[i] > B[0]: B[0] = A[i]; k[0] = i", None),
        ("vector", "B[0] += A[i]", None),
        ("sequential", "B[0] += exp(A[i])", "would change the order in which B is rounded"),
        ("vector", "B[i] = B[i - 1]", r"reads B"),
        ("vector", "B[K[i]] += 1", "lane by lane"),
        ("vector", "B[i] = float16(A[i])", "a float of fewer than 32 bits"),
        ("vector", "if A[i] > 0: break", "can end it early"),
        ("vector", "foreign('a = 1;', outputs={'a': B[i]})", "cannot run in lanes"),
        ("vector", "T: float64[i]; T[0] = 1; B[i] = T[0]", "differs in size"),
        ("vector", "if A[i] > B[0]: B[0] = A[i]\n        A[i] = B[0]", "while its best value is being sought"),
        ("vector", "if A[i] > B[0]: B[1] = B[0]; B[0] = A[i]", "B"),
        ("vector", "if A[i] > B[0] and A[K[i]] > 0: B[0] = A[i]", "B"),
    ],
)
def test_a_loop_gets_lanes_or_a_reason(schedule, body, remark):
    header = "def f(A: float64[N], B: float64[N], K: int32[N], k: int64[1]):"
    program = parse(f"{header}\n    for i in range(1, N, schedule='{schedule}'):  # @1\n        {body}")
    assert ("i" in with_lanes(program)) == (remark is None)
    assert remark is None or remark in CPU.lower(program, "schedule").remarks[1]


@pytest.mark.parametrize(("order", "at"), [(">", 1), (">=", 35), ("<", 4), ("<=", 38)])
def test_ties_and_nan_choose_as_the_sequential_loop_does(order, at):
    program = parse(f"""
        def f(A: float32[N], best: float32[1], at: int64[1]):
            for i in range(N):
                if A[i] {order} best[0]:
                    best[0] = A[i]
                    at[0] = i
    """)
    assert with_lanes(program) == ["i"]
    values = np.tile(np.array([1, 3, np.nan, 3, -0.0, 1, 0.0, 1], "float32"), 5)
    found = run(program, "cpu", A=values, best=np.ones(1, "float32"), at=np.zeros(1, int))
    assert found["at"][0] == at and found["best"].tobytes() == values[at].tobytes()


def test_long_loops_align_their_stores_wherever_they_start():
    program = parse("""
        def f(A: float32[N], B: float32[N], first: int64):
            for i in range(first, N):
                B[i] += A[i]
    """)
    assert "until_aligned" in shown(CPU.lower(program))
    for first in (0, 1, 7, 13, 299):
        agrees(program, **sample(program, N=300) | {"first": first})


def test_an_operand_is_packed_only_where_the_loop_would_load_it():
    program = parse("""
        def f(x: float32[N, E], codes: float32[C, D], nearest: int32[N]):
            for i in map_range(N, lanes=2):
                best: float32 = 1e30
                for c in range(C):
                    distance: float32 = 0
                    for d in range(D):
                        distance += (x[i, d] - codes[c, d]) ** 2
                    if distance < best:
                        best = distance
                        nearest[i] = c
    """)
    assert "x_packed" in shown(CPU.lower(program))
    for sizes in ({"C": 5, "D": 3, "E": 3}, {"C": 0, "D": 3, "E": 1}, {"C": 2, "D": 0, "E": 0}):
        agrees(program, **sample(program, N=21, **sizes))


def test_complex_functions_keep_their_special_values(compiler):
    program = parse("""
        def f(Z: complex128[N], E: complex128[N], A: float64[N], Q: complex128[N]):
            for i in map_range(N, schedule="vector"):
                E[i] = exp(Z[i])
                A[i] = abs(Z[i])
                Q[i] = (1 + 2j) / Z[i] + sqrt(Z[i])
    """)
    parts = [0, 1, -2.5, 1e-200, 1e200, 709.9]
    given = sample(program, N=len(parts) ** 2) | {"Z": np.array([complex(a, b) for a in parts for b in parts])}
    assert with_lanes(program) == ["i"]
    found, expected = run(program, "cpu", **given), run(program, **given)
    assert_same(found, expected)
    np.testing.assert_allclose(found["A"], expected["A"], rtol=1e-15)


def test_strict_results_are_the_same_in_lanes(compiler):
    text = """
        def f(A: float64[N], B: float64[N], Z: complex128[N], F: float32[N]):
            strict_fp()
            for i in range(N):
                B[i] = exp(A[i]) * sin(A[i]) + A[i] ** 3.0 + A[i] ** 1.5 + abs(exp(Z[i]) / Z[i]) + log(F[i]) + PREVIOUS
    """
    in_lanes, in_order = (parse(text.replace("PREVIOUS", each)) for each in ("0", "0 * B[max(i - 1, 0)]"))
    assert (with_lanes(in_lanes), with_lanes(in_order)) == (["i"], [])
    given = sample(in_lanes, N=100)
    given |= {name: abs(given[name]) for name in "AF"}
    assert run(in_lanes, "cpu", **given)["B"].tobytes() == run(in_order, "cpu", **given)["B"].tobytes()


THREADED = """
    if case < 0:
        for t in range(3):
            for i in reduce_range(N, into=[sums], schedule="parallel"):
                Y[i] = Y[i] + X[i]
                sums[0] += X[i]
"""


@pytest.mark.long
def test_lanes_and_threads_run_on_aarch64(tmp_path):
    if not all(map(shutil.which, ("aarch64-linux-gnu-g++", "qemu-aarch64"))):
        pytest.skip("aarch64-linux-gnu-g++ and qemu-aarch64 are not both installed")
    cases = [*range(300, 330), -1]
    program = parse(program_text(cases[:-1]) + THREADED.lstrip("\n"))
    given = arguments(21)
    arrays = [name for name in program.arguments if program.containers[name].shape]
    kinds = {name: BUILT_IN.get(each.dtype) or c_type(each.dtype) for name, each in program.containers.items()}
    passed = (
        f"({kinds[name]}*){name}" if name in arrays else str(given.get(name, "atoi(words[1])"))
        for name in program.arguments
    )
    lines = ["#include <stdio.h>", "#include <stdlib.h>", "int main(int, char** words) {"]
    lines += (f"alignas(16) unsigned char {name}[] = {{{str([*given[name].tobytes(), 0])[1:-1]}}};" for name in arrays)
    lines.append(f"if (sdfg_f({', '.join(passed)})) return 1;")
    lines += (f"fwrite({name}, 1, sizeof {name} - 1, stdout);" for name in arrays)
    (source := tmp_path / "f.cpp").write_text(CPU.generate(program).source + "\n".join([*lines, "}"]))
    flags = "-std=c++17 -O3 -fopenmp -fwrapv -fno-math-errno -fno-trapping-math -DSDFG_PARALLEL_WORK=0"
    subprocess.run(["aarch64-linux-gnu-g++", *flags.split(), source, "-o", tmp_path / "f"], check=True)
    for case in cases:
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", tmp_path / "f", str(case)]
        output, found = subprocess.run(command, check=True, capture_output=True).stdout, {}
        for name in arrays:
            like = given[name]
            found[name], output = (
                np.frombuffer(output[: like.nbytes], like.dtype).reshape(like.shape),
                output[like.nbytes :],
            )
        assert_same(found, run(program, **given, case=case))


@pytest.mark.parametrize("inside", ["pass", "if j > 0: Y[i, j] = X[i, at]"])
def test_a_subscript_keeps_the_value_that_an_earlier_iteration_gave_it(inside):
    program = parse(f"""
        def f(X: float64[N, 4], Y: float64[N, 4]):
            for i in map_range(N, lanes=1):
                at: int64
                for j in range(3):
                    {inside}
                    following = j + 1
                    at = following
                    Y[i, following] += X[i, following]
                Y[i, 0] = X[i, at]
    """)
    given = sample(program, N=11)
    assert with_lanes(program) == ["i"]
    assert_same(run(CPU.lower(program), **given), run(program, **given))


def test_a_counter_is_compared_rightly_near_the_limits_of_its_type():
    program = parse("""
        def f(first: int64, count: int64[1]):
            for i in range(first, first + 30, lanes=1):
                if i < first + 20:
                    count[0] += 1
    """)
    for first in (-(2**63), 2**63 - 31):
        assert run(CPU.lower(program), first=first, count=np.zeros(1, int))["count"][0] == 20


@pytest.mark.parametrize("test", ["abs(A[i]) > abs(A[at])", "A[at] >= A[i]"])
def test_a_search_that_keeps_only_an_index_gets_lanes(test):
    program = parse(f"""
        def f(A: float64[N], found: int64[1], at: int64):
            for i in range(1, N):
                if {test}:
                    at = i
            found[0] = at
    """)
    assert with_lanes(program) == ["i"]
    for values, start in (([], 1 << 40), ([1, -3, np.nan, 3, -3, 0] * 5, 0), ([np.nan, 1, 2], 0)):
        agrees(program, A=np.array(values, float), found=np.zeros(1, int), at=start)


def test_an_index_that_ends_up_in_32_bits_does_not_halve_the_lanes():
    program = parse("""
        def f(A: float32[N], T: float32[M], at: int32[N], counts: int16[N], first: int64):
            for i in map_range(N, lanes=1):
                last: int64 = -1
                count: int64 = first
                for j in range(M):
                    if T[j] < A[i]:
                        last = j + first
                        count += 1
                at[i] = last
                counts[i] = count
    """)
    assert "lanes(bytes=4)" in shown(CPU.lower(program))
    agrees(program, **sample(program, N=19, M=7) | {"first": (1 << 40) - 3})


def test_a_settled_flag_keeps_a_sequential_loop_from_reading_on():
    text = """
        def f(A: int32[M], N: int64, found: bool[1]):
            for i in range(N):
                found[0] = found[0] or A[i] == 0
    """
    program = parse(text)
    assert run(CPU.lower(program), A=np.array([3, 0], "int32"), N=20, found=np.zeros(1, bool))["found"][0]
    assert_refused(text, "Parallelize", because="once found is settled")
    assert with_lanes(parse(text.replace("range(N)", "range(M)"))) == ["i"]


def test_a_transient_whose_rows_overlap_keeps_its_order():
    program = parse("""
        def f(A: float64[N], M: int64):
            T: array(float64[2, N], strides=[1, 1])
            T[0, 0] = 1
            for i in range(N):
                T[1, i] = T[0, i] + A[i]
            A[0] = T[1, N - 1]
    """)
    assert with_lanes(program) == []
    agrees(program, **sample(program, N=20, M=1))


def test_floats_become_wide_integers_whatever_their_size():
    text = """
    def f(A: float64[N], K: int64[N]):
        for i in map_range(N, lanes=1):
            K[i] = int64(A[i])
    """
    A = np.array([1.5, -2.5, 7.0, 0.0, 2.0**31, -(2.0**31), 3.9, 1e18, -1e15, 2.0**31 - 0.5, -3.0])
    np.testing.assert_array_equal(run(parse(text), "cpu", A=A, K=np.zeros(11, np.int64))["K"], A.astype(np.int64))
