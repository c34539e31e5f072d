"""What `optimize` chooses for a GPU."""

import pytest

import sdfgtool
from emulating import assert_emulates
from sdfgtool.errors import BadArgument
from sdfgtool.formats.machines import machine_named
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import every
from sdfgtool.model.gpus import GPUS
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from sdfgtool.runtime.arguments import Signature
from support import assert_same, parse, run, sample
from transforming import assert_equivalent


def own_code(text):
    original = parse(text)
    moved = optimize(original, target_for({}, backend="cuda")).program
    return assert_emulates(moved, original, sizes=[{"N": 37, "M": 70}]).own_code


def test_no_fusion_makes_each_term_of_a_sum_atomic():
    code = own_code("""
        def f(A: float64[N, M], x: float64[M], t: float64[N], y: float64[M]):
            for i in range(N):
                for j in range(M):
                    t[i] += A[i, j] * x[j]
            for i in range(N):
                for j in range(M):
                    y[j] += A[i, j] * t[i]
    """)
    assert code.count("__global__") == 2 and "identity() +" not in code


def test_a_recurrence_gets_a_thread_and_not_a_block():
    code = own_code("""
        def f(A: float64[N, M]):
            for i in map_range(N):
                T: float64[M]
                for j in range(M):
                    T[j] = A[i, M - 1 - j]
                for j in range(1, M):
                    A[i, j] = A[i, j - 1] * T[j]
    """)
    assert "thread_x()" in code and "thread_in_block()" not in code


def shapes(text, backend="cuda", machine=None, **sizes):
    """For each kernel, the number of loops in its grid and of those that a block shares."""
    original = parse(text)
    result = optimize(original, target_for(sizes, backend=backend, machine=machine))
    assert not result.failures
    inputs = sample(original, **dict.fromkeys(Signature(original).scalars, 5))
    assert_same(run(result.program, **inputs), run(original, **inputs))
    schedules = ([loop.schedule for loop in every(Loop, kernel)] for kernel in kernels_in(result.program.body))
    return [(each.count("gpu_device"), each.count("gpu_block")) for each in schedules]


def test_two_nests_in_a_map_get_both_of_their_dimensions():
    text = """
        def f(h: float64[C, K], flux: float64[C, K]):
            for k in map_range(K):
                for c in map_range(1, C):
                    flux[c, k] = h[c, k] - h[c - 1, k]
                for c in map_range(1, C - 1):
                    h[c, k] += flux[c + 1, k] - flux[c, k]
    """
    assert shapes(text, C=100_000, K=60) == [(2, 0), (2, 0)]


BLOCKS = """
    def f(A: float64[B, N], ends: int64[B]):
        for b in map_range(B):
            last = min(ends[b], N)
            for i in map_range(last):
                A[b, i] = 2 * A[b, i]
"""


def test_a_loop_over_a_few_large_blocks_stays_on_the_host():
    assert shapes(BLOCKS, B=2, N=10_000_000) == [(1, 0)]
    assert shapes(BLOCKS, "hip", GPUS["mi300"], B=100_000, N=256) == [(1, 1)]


def test_columns_get_a_thread_each_with_their_temporaries():
    text = """
        def f(A: float64[K, N], B: float64[K, N]):
            T: float64[K, N]
            for k in range(1, K):
                for i in range(N):
                    T[k, i] = A[k, i] + A[k - 1, i]
                for i in range(N):
                    A[k, i] = 0.5 * T[k, i]
            for k in range(K - 2, 0, -1):
                for i in range(N):
                    B[k, i] = B[k + 1, i] * T[k, i]
    """
    assert shapes(text) == [(1, 0)]
    assert "sdfg::Interleaved<double> T(" in own_code(text.replace("K", "M"))


def test_a_search_for_a_peak_gets_threads():
    code = own_code("""
        def f(A: float64[N, M]):
            for t in range(3):
                peak = -1.0
                row = 0
                column = 0
                for i in range(N):
                    for j in range(M):
                        if A[i, j] > peak:
                            peak = A[i, j]
                            row = i
                            column = j
                A[row, column] = -peak
    """)
    assert "sdfg::Max<double>" in code and "sdfg::Min<int64_t>" in code


def test_many_steps_over_short_vectors_take_one_launch():
    original = parse("""
        def f(L: float64[N, N], x: float64[N]):
            for i in range(N):
                total = 0.0
                for j in range(i):
                    total += L[i, j] * x[j]
                x[i] = (x[i] - total) / (N + L[i, i])
                for k in range(i):
                    x[k] = 0.5 * x[k] + x[i]
    """)
    moved = optimize(original, target_for({"N": 1000}, backend="cuda")).program
    assert [launch.count for launch in assert_emulates(moved, original, sizes=[{"N": 0}, {"N": 90}]).launches] == [1]


def test_a_machine_must_suit_the_backend():
    with pytest.raises(BadArgument, match="the machine is a GPU, and the backend cpu"):
        target_for({}, machine=machine_named("H100"))


def test_a_product_of_narrow_floats_is_left_to_the_library():
    program = sdfgtool.loads('def f(A: bfloat16[N, K], C: bfloat16[N, N]):\n C[:, :] = einsum("ik,jk->ij", A, A)')
    assert "sdfg::gemm<float, bfloat16_t>" in program.optimize("cuda").codegen("cuda")


def steps_for(text, **sizes):
    original = parse(text)
    result = optimize(original, target_for(sizes, backend="cuda"))
    assert not result.failures
    assert_emulates(result.program, original, sizes=[{"N": 37, "M": 70}, {"N": 41, "M": 3}])
    return [step["transformation_type"] for step in result.program.history.steps]


@pytest.mark.long
@pytest.mark.parametrize(
    ("step", "body"),
    [
        ("InLocalStorage", "B[j, i] = 2 * A[i, j]"),
        ("ReadFromCopy", "A[i, j] = A[i + 1, j] + A[i, j + 1]"),
    ],
)
def test_lanes_get_neighbouring_elements_and_maps_get_copies(step, body):
    text = f"""
        def f(A: float64[N, M], B: float64[M, N]):
            for i in range(N - 1):
                for j in range(M - 1):
                    {body}
    """
    assert step in steps_for(text, N=4000, M=4000)


@pytest.mark.long
def test_wavefronts_work_on_a_copy_along_them():
    text = """
        def f(A: float64[N, M]):
            for t in range(12):
                for i in range(1, N - 1):
                    for j in range(1, M - 1):
                        A[i, j] = 0.25 * (A[i - 1, j] + A[i, j - 1] + A[i + 1, j] + A[i, j + 1])
    """
    assert "CopyToLayout" in steps_for(text, N=4000, M=4000)


def test_a_factorization_takes_a_step_for_each_column_and_no_wavefronts():
    original = parse("""
        def f(A: float64[N, N]):
            for i in range(N):
                for j in range(i):
                    for k in range(j):
                        A[i, j] -= A[i, k] * A[j, k]
                    A[i, j] /= A[j, j]
    """)
    moved = optimize(original, target_for({"N": 2000}, backend="cuda")).program
    assert spell(every(Loop, moved.body)[0].stop) in ("N", "N - 1")
    assert_equivalent(original, moved)
