"""Spellings of one solver reach one schedule, and nests that are not affine get one too."""

from dataclasses import replace

import numpy as np
import pytest

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.model.machine import usual_cpu
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from support import EXAMPLES, assert_same, parse, run

TARGET = Target(usual_cpu(vector_bytes=16), choices=Choices(model=False))


def optimized(text, target=TARGET, **inputs):
    """The names of the steps, and the new program, which has run beside the old one."""
    result = optimize(program := parse(text), target)
    assert not result.failures
    assert_same(run(result.program, **inputs), run(program, **inputs))
    return [step["transformation_type"] for step in result.program.history.steps], result.program


def matrix(size):
    half = np.random.default_rng(0).random((size, size))
    return half + half.T + 2 * size * np.eye(size)


CHOLESKY = """
def f(A: float64[N, N]):
    s: float64
    for i in range(N):
        for j in range(i):
            s = einsum('k,k->', A[i, 0:j], A[j, 0:j])
            A[i, j] = (A[i, j] - s) / A[j, j]
        s = einsum('k,k->', A[i, 0:i], A[i, 0:i])
        A[i, i] = sqrt(A[i, i] - s)
"""
BY_COLUMNS = """
def f(A: float64[N, N]):
    s: float64
    for j in range(N):
        T: float64[N - j - 1]
        s = einsum('k,k->', A[j, 0:j], A[j, 0:j])
        A[j, j] = sqrt(A[j, j] - s)
        T[:] = einsum('ik,k->i', A[j + 1:N, 0:j], A[j, 0:j])
        d = A[j, j]
        A[j + 1:N, j] = (A[j + 1:N, j] - T) / d
"""


LU_BY_ROWS = """
def f(A: float64[N, N]):
    s: float64
    for i in range(N):
        for j in range(i):
            s = einsum('k,k->', A[i, 0:j], A[0:j, j])
            A[i, j] = (A[i, j] - s) / A[j, j]
        for j in range(i, N):
            s = einsum('k,k->', A[i, 0:i], A[0:i, j])
            A[i, j] = A[i, j] - s
"""


def test_an_elimination_by_rows_reaches_the_form_of_one_by_steps():
    steps, _ = optimized(LU_BY_ROWS, A=matrix(19))
    assert {"AccumulateInPlace", "LoopJoin", "DelayUpdate"} <= set(steps)


@pytest.mark.long
@pytest.mark.parametrize("text", [CHOLESKY, BY_COLUMNS], ids=["rows", "columns"])
def test_a_solver_in_slices_is_tiled_in_place(text):
    steps, program = optimized(text, A=matrix(7))
    assert steps.count("AccumulateInPlace") == 2
    assert any(loop.kind == "map" and len(every(Loop, loop)) > 3 for loop in every(Loop, program.body))


PIVOTED = """
def f(A: float64[N, N]):
    for k in range(N):
        p = k
        for i in range(k + 1, N):
            if abs(A[i, k]) > abs(A[p, k]):
                p = i
        for j in range(N):
            held = A[k, j]
            A[k, j] = A[p, j]
            A[p, j] = held
        for i in range(k + 1, N):
            A[i, k] = A[i, k] / A[k, k]
            for j in range(k + 1, N):
                A[i, j] = A[i, j] - A[i, k] * A[k, j]
"""


@pytest.mark.parametrize("strict_fp", [False, pytest.param(True, marks=pytest.mark.long)])
def test_an_elimination_with_pivots_delays_its_updates(strict_fp):
    steps, _ = optimized(PIVOTED, replace(TARGET, strict_fp=strict_fp), A=matrix(20)[::-1].copy())
    assert "DelayUpdate" in steps and ("LoopsToBLAS" in steps) != strict_fp


def test_an_elimination_without_pivots_runs_in_parallel_blocks():
    steps, _ = optimized((EXAMPLES / "lu/dace2.sdfg").read_text(), A=matrix(19))
    assert {"DelayUpdate", "AffineSchedule"} & set(steps)


LATTICE = """
def f(T: int64, A: float64[9, N, M], shifts: int64[9]):
    B: float64[9, N, M]
    for t in range(T):
        for i in range(N):
            for j in range(M):
                total = 0.0
                for d in range(9):
                    total = total + A[d, i, j]
                for d in range(9):
                    B[d, i, j] = A[d, i, j] / total
        for d in range(9):
            for i in range(N):
                for j in range(M):
                    A[d, (i + shifts[d]) % N, (j - shifts[d]) % M] = B[d, i, j]
"""


def test_a_lattice_collides_on_lanes_and_streams_in_straight_pieces():
    steps, program = optimized(LATTICE, T=2, A=np.random.default_rng(0).random((9, 2, 5)), shifts=np.arange(9) - 4)
    assert "SplitAtWrap" in steps
    assert any(loop.lanes and len(every(Loop, loop.body)) == 2 for loop in every(Loop, program.body))


def test_a_sweep_over_one_colour_steps_over_the_other():
    text = """
    def f(A: float64[N, M]):
        for colour in range(2):
            for i in range(1, N - 1):
                for j in range(1, M - 1):
                    if (i + j) % 2 == colour:
                        A[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])
    """
    assert "StepOverResidues" in optimized(text, A=matrix(6))[0]


def test_clamped_subscripts_are_straightened_along_the_rows():
    text = """
    def f(A: float64[N, M], B: float64[N, M]):
        for j in range(M):
            for i in range(N):
                B[i, j] = A[(i + 1) % N, max(j - 1, 0)] + A[(i - 1) % N, min(j + 1, M - 1)]
    """
    steps, program = optimized(text, A=matrix(4), B=matrix(4))
    assert "SplitInterior" in steps and len(every(Loop, program.body)) == 4
