"""Which steps `optimize` takes for each kind of product, and that they keep the results."""

import numpy as np
import pytest

from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.nodes import If, Loop, Tasklet
from sdfgtool.ir.tree import every, is_innermost, mentioned
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from support import assert_same, parse, run, sample
from transforming import assert_equivalent, assert_refused, transformed

CLEARED = """
def f(A: float64[N, K], B: float64[K, N], C: float64[N, N], x: float64, N: int64, K: int64):
    for i in map_range(N):
        for j in map_range(N):
            C[i, j] = 0.0
    C[:, :] = einsum('ik,kj->ij', A[:, :], B[:, :], alpha=x, beta=1)  # @1
"""
BATCHED = """
def f(A: float32[K, N, N], B: float32[N, N], C: float32[K, N, N], N: int64, K: int64):
    T: float32[K, N, N]
    U: float32[K, N, N]
    T[:, :, :] = einsum('bik,kj->bij', A[:, :, :], B[:, :])  # @1
    U[:, :, :] = einsum('bik,bjk->bij', T[:, :, :], A[:, :, :])
    C[:, :, :] = max(U[:, :, :], float32(0.0))
"""
TRIANGLE_OF_SLICES = """
def f(A: float64[K, N], C: float64[N, N], N: int64, K: int64):
    for i in range(N):
        T: float64[N - i]
        T[:] = einsum('k,kj->j', A[:, i], A[:, i:N])
        C[i, i:N] = T[:] / 3.0
"""
LAYER = """
def f(A: float64[N, K], B: float64[K, N], C: float64[N, N], N: int64, K: int64):
    for i in range(N):
        for j in range(N):
            s = 0.0
            for k in range(K):
                s += A[i, k] * B[k, j]
            C[i, j] = max(s, 0.0)
"""
MANY_TRIANGLES = """
def f(A: float64[K, N, N], C: float64[K, N, N], N: int64, K: int64):
    for e in range(K):
        for i in range(N):
            for j in range(i + 1):
                for k in range(N):
                    C[e, i, j] += A[e, i, k] * A[e, j, k]
"""
INTEGERS = """
def f(A: int32[N, K], B: int32[K, N], C: int32[N, N], N: int64, K: int64):
    C[:, :] = einsum('ik,kj->ij', A[:, :], B[:, :])
"""


def steps_of(program):
    return {step["transformation_type"] for step in program.history.steps}


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (BATCHED, {"LoopOverBatch", "MapFusion"}),
        (TRIANGLE_OF_SLICES, {"ExpandTemporary", "PackProducts"}),
        (LAYER, {"LoopsToBLAS", "FoldZeroing", "FuseEpilogue"}),
        (BATCHED.replace("N, N", "4, 4"), {"LoopOverBatch", "ExpandLibraryNode"}),
        (INTEGERS, {"PackProducts"}),
    ],
)
def test_steps_and_results(text, steps):
    program = parse(text)
    optimized = optimize(program, Target())
    assert not optimized.failures and steps <= steps_of(optimized.program)
    assert_equivalent(program, optimized.program, (0, 1, 7))


def test_repeated_products_are_packed_only_if_large_enough():
    program = parse(MANY_TRIANGLES)
    result = optimize(program, Target()).program
    packed, plain = every(If, result.body)[0].bodies
    assert "panels" in mentioned(packed) - mentioned(plain)
    for N in (3, 11):
        inputs = sample(program, N=N, K=2)
        assert_same(run(result, **inputs), run(program, **inputs))


def test_a_matrix_times_a_vector_from_each_side_is_one_walk_along_the_rows():
    program = parse("""
        def f(A: float64[N, N], u: float64[N], x: float64[N], y: float64[N], N: int64):
            x[:] = einsum('ik,k->i', A[:, :], u[:])
            y[:] = einsum('k,kj->j', u[:], A[:, :])
    """)
    result = optimize(program, Target()).program
    reads = (ref for each in every(Tasklet, result.body) for ref in refs(each.value) if ref.name == "A")
    innermost = {loop.var for loop in every(Loop, result.body) if is_innermost(loop)}
    assert {bool(names(ref.index[1]) & innermost) for ref in reads} == {True}
    assert_equivalent(program, result, (0, 1, 7))


def test_a_sum_that_is_known_to_be_long_stays_with_blas():
    assert "FuseEpilogue" not in steps_of(optimize(parse(LAYER), Target(sizes={"K": 1000})).program)


def test_an_empty_sum_leaves_zeros_whatever_its_scale():
    program = parse(CLEARED)
    inputs = sample(program, N=3, K=0) | {"x": np.inf}
    assert_same(run(transformed(program, "FoldZeroing 1"), **inputs), run(program, **inputs))


@pytest.mark.parametrize(
    ("text", "step", "because"),
    [
        (CLEARED.replace("j in map_range(N)", "j in map_range(i + 1)"), "FoldZeroing 1", "does not clear exactly"),
        (CLEARED.replace("= 0.0", "= 1.0"), "FoldZeroing 1", "does not clear exactly"),
        (CLEARED.replace("beta=1", "beta=x"), "FoldZeroing 1", "does not simply add"),
        (CLEARED, "LoopOverBatch 1", "no batch"),
        (BATCHED.replace("A[:, :, :], B", "T[:, :, :], B"), "LoopOverBatch 1", "its operands read T"),
    ],
)
def test_refusals(text, step, because):
    assert_refused(text, step, because=because)
