"""What `verify` says of pairs of programs. The interpreter runs them, but for what only compiled code does."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sdfgtool.api.recipes import read_steps
from sdfgtool.transforms.replayer import replay
from sdfgtool.verification.comparison import compare_on
from sdfgtool.verification.reference import CLOCK, UNWRITTEN
from sdfgtool.verification.search import compare_seeded
from sdfgtool.verification.subject import Setting
from support import parse, sdfgtool


def each(statement, types="A: float64[N], B: float64[N]"):
    return f"def f({types}):\n for i in range(N):\n  " + statement.replace("\n", "\n  ")


def verdict(first, second, backend="interpret", **given):
    programs = (parse(program) if isinstance(program, str) else program for program in (first, second))
    return compare_seeded(*programs, Setting(backend), given, {})


@pytest.mark.parametrize(
    ("first", "second", "types"),
    [
        ("B[i] = max(A[i], 0.0)", "B[i] = A[i]", "A: float64[N], B: float64[N]"),
        ("B[i] = A[i] // 2", "B[i] = tdiv(A[i], 2)", "A: int32[N], B: int32[N]"),
        ("B[i] = x // 2", "B[i] = tdiv(x, 2)", "x: int32, B: int32[N]"),
        ("B[i] = min(A[i], 5000.0)", "B[i] = A[i]", "A: float64[N], B: float64[N]"),
        ("B[i] = A[i] > 273.16", "B[i] = A[i] >= 273.16", "A: float64[N], B: int32[N]"),
        ("B[i] = A[i] > 0.25", "B[i] = A[i] >= 0.25", "A: float32[N], B: int32[N]"),
        ("B[i] = A[i] > 1e-14", "B[i] = A[i] > 2e-14", "A: float64[N], B: int32[N]"),
        ("B[i] = sqrt(A[i])", "B[i] = sqrt(abs(A[i]))", "A: float64[N], B: float64[N]"),
        ("B[i] = A[i] ^ (A[i] >> 16)", "B[i] = A[i]", "A: uint32[N], B: uint32[N]"),
        ("B[i] = floor(A[i]) + 1", "B[i] = ceil(A[i])", "A: float64[N], B: float64[N]"),
        ("B[i] = A[i % 64]", "k = i\nB[i] = A[k]", "A: float64[N], B: float64[N]"),
        ("B[i] = 1e5 if i else 0.115", "B[i] = 1e5 if i else -0.115", "B: float32[N + 3]"),
        (
            "B[i] = log(A[i] - 5e4) if i else 0.0",
            "B[i] = sqrt(A[i] - 5e4) if i else 0.0",
            "A: float64[N], B: float64[N]",
        ),
        ("B[i] = A[at[i]]", "B[i] = A[i]", "A: float64[N], B: float64[N], at: int32[N]"),
        ("if mode == 42:\n B[i] = 1", "if mode == 42:\n B[i] = 2", "mode: int32, B: float64[N]"),
        ("B[i] = 1\nif i > 500:\n B[i] = 2", "B[i] = 1\nif i > 500:\n B[i] = 3", "B: float64[N]"),
    ],
)
def test_differences_that_need_the_right_values(first, second, types):
    assert verdict(each(first, types), each(second, types)).difference.container == "B"


def test_a_difference_inside_a_domain_with_a_halo():
    text = """
        def f(A: float64[a1 - a0], B: float64[b1 - b0], a0: int32, a1: int32, b0: int32, b1: int32):
            for i in range(b0, b1):
                B[i - b0] = A[i - a0 - 2] + A[i - a0 + 2] + {}
    """
    assert verdict(text.format(0), text.format("1000 * (i - b0)")).difference.index == (1,)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (each("B[i] = A[i] * 2.0"), each("B[i] = A[i] + A[i]")),
        (each("B[i] = max(A[i], 0.0)"), each("B[i] = A[i] if A[i] > 0 else 0.0")),
        (each("B[i] = A[i] * (B[i] + 3.0)"), each("B[i] = A[i] * B[i] + 3.0 * A[i]")),
        (each("t = 2.0 * A[i]\nB[i] = t * 3.0"), each("t = A[i]\nB[i] = t * 6.0")),
        (each("t = 1.0\nB[i] = A[i]"), each("t = 2.0\nB[i] = A[i]")),
        (each("B[i] = A[i]"), each("B[i] = A[i]").replace("range(N)", "range(N - 1, -1, -1)")),
        (each("B[i] = A[i]"), each("B[i - 1] = A[i - 1]").replace("range(N)", "range(1, N + 1)")),
        (each("B[i] = A[i]"), "def f(A: float64[N], B: float64[N]): B[:] = A[:]"),
    ],
)
def test_rewrites_are_the_same(first, second):
    assert verdict(first, second).is_same


def test_results_that_are_all_nan_prove_nothing():
    first, second = (each(f"B[i] = sqrt(-{offset} - abs(A[i]))") for offset in (1, 2))
    for other in (first, second):
        assert verdict(first, other, N=3).doubts[0] == "what is written to B is NaN or infinite"


def test_loops_that_never_ran_prove_nothing():
    assert verdict(each("B[i] = A[i]"), each("B[i] = A[i]"), N=0).doubts == ("no element of any array changes",)


RARE = "B[i] = A[i]\nif sin(A[i]) > 2:\n B[i] = {}"


def test_code_that_differs_must_have_run():
    arguments = {"A": np.ones(3), "B": np.zeros(3), "N": 3}
    first, second, other = (
        parse(each(RARE.format(value)) + more) for value, more in ((1, ""), (2, ""), (1, "\n  t = 1"))
    )
    doubts = compare_on(first, second, Setting("interpret"), arguments).doubts
    assert "never ran" in doubts[0] and "sin(A[i]) > 2 is not taken" in doubts[0]
    assert compare_on(first, other, Setting("interpret"), arguments).is_same


def test_an_edit_that_no_input_shows_is_in_doubt():
    first, second = (each(f"B[i] = min(cos(A[i]), {limit})") for limit in (5.0, 6.0))
    (doubt,) = verdict(first, second, N=2).doubts
    assert "no input shows the effect" in doubt and "min(cos(A[i]), 6.0) for min(cos(A[i]), 5.0)" in doubt


def test_an_edit_through_a_temporary_is_in_doubt_too():
    first, second = each("B[i] = min(cos(A[i]), 5.0)"), each("t = cos(A[i])\nB[i] = min(t, 6.0)")
    assert "no input shows the effect" in verdict(first, second, N=2).doubts[0]


def test_a_finite_boundary_does_not_make_up_for_nan():
    first, second = (each(f"B[i] = sqrt(-{offset} - abs(A[i])) if i else 1.0") for offset in (1, 2))
    assert verdict(first, second).doubts[0] == "what is written to B is NaN or infinite"


def test_a_loop_whose_length_is_data_ends():
    text = "def f(A: float64[1], T: float64, dt: float64):\n for i in range(int64(T / dt)):\n  A[0] += dt"
    assert verdict(text, text).is_same


def test_a_hidden_edit_among_others_is_in_doubt():
    first, second = (
        each(f"t = {a} * A[i]\nB[i] = t * {b}\nB[i] += sin(t) > {c}") for a, b, c in ((2, 3, 5), (3, 2, 6))
    )
    (doubt,) = compare_on(
        parse(first), parse(second), Setting("interpret"), {"A": np.ones(2), "B": np.ones(2), "N": 2}
    ).doubts
    assert "sin(t) > 6" in doubt


def test_proven_steps_answer_for_rare_branches_but_not_for_empty_loops():
    first = parse(
        each(RARE.format(1), "A: float64[N], B: float64[N], C: float64[M]") + "\n for j in range(M):\n  C[j] = 1"
    )
    second = replay(first, read_steps(("LoopShift i offset=2", "LoopTiling j tile_size=4"), "-t")).program
    arguments = {"A": np.ones(3), "B": np.zeros(3), "C": np.zeros(2), "N": 3, "M": 2}
    assert compare_on(first, second, Setting("interpret"), arguments).is_same
    assert not compare_on(first, replace(second, history=None), Setting("interpret"), arguments).is_same
    (doubt,) = compare_on(first, second, Setting("interpret"), arguments | {"C": np.zeros(0), "M": 0}).doubts
    assert "loop j" in doubt and "is empty" in doubt


UNSET = """
    def f(A: float64[N], B: float64[N], top: float64[1]):
        T: float64[N + 1]
        for i in range({}):
            T[i] = A[i]
        top[0] = reduce("add", T[0:N + 1], axes=[0], initial=0)
        B[:] = T[0:N]
"""


@pytest.mark.long
def test_a_result_from_unwritten_memory_is_named_and_not_compared():
    first = parse(UNSET.format("N"))
    found = verdict(first, UNSET.format("N").replace("        for", "        T[N] = 5\n        for"), "cpu")
    assert found.is_same and found.unreliable == {"top": UNWRITTEN}


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("s += A[i]\nB[i] = s", "B[0] is"),
        ("s = 0.0\nB[i] = A[i] + 0 * (A[i + i] > 0)", "A[2 * i] is out of bounds"),
        ("s = 0.0\nwhile s < 1:\n B[i] = A[i]", "does not seem to end"),
    ],
)
def test_the_second_program_may_not_rely_on_luck(statement, problem):
    second = each(statement).replace("):\n for", "):\n s: float64\n for", 1)
    found = verdict(each("s = 0.0\nB[i] = A[i]"), second, "cpu", **({"N": 1} if "+=" in statement else {}))
    assert problem in found.difference.problem.replace("i + i", "2 * i")


@pytest.mark.long
def test_a_clock_is_named_and_not_compared():
    clock = (
        "foreign('t = std::chrono::steady_clock::now().time_since_epoch().count();', inputs={}, outputs={'t': T[0]})"
    )
    timed = each("B[i] = A[i]", "A: float64[N], B: float64[N], T: int64[1]") + f"\n {clock}"
    found = verdict(timed, timed, "cpu", N=3)
    assert found.is_same and found.unreliable == {"T": CLOCK}


@pytest.mark.long
def test_a_difference_from_rounding_alone_is_none():
    first = each("t = A[i] * 0.1\nB[i] = 1 / (t * 3.0 - A[i] * 0.3)")
    second = each("t = A[i] * 3.0\nB[i] = 1 / (t * 0.1 - A[i] * 0.3)\nu = 0")
    assert verdict(first, second).difference is None


def test_the_commands_exit_with_1_where_it_is_inconclusive(tmp_path):
    (tmp_path / "p").write_text(each("B[i] = sqrt(-1 - abs(A[i]))"))
    np.savez(tmp_path / "in.npz", A=np.ones(3), B=np.ones(3))
    done = sdfgtool("verify", "p", "p", "--inputs", "in.npz", "--backend", "interpret", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["same"], report["difference"]) == (1, False, None) and "NaN" in report[
        "inconclusive"
    ][0]
    done = sdfgtool("transform", "p", "-t", "LoopToMap i", "--verify", "--inputs", "in.npz", "-o", "q", cwd=tmp_path)
    assert done.returncode == 1 and "inconclusive" in done.stderr and not (tmp_path / "q").exists()
