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
from sdfgtool.model.comparison import estimator_for
from sdfgtool.model.gpus import GPUS
from sdfgtool.model.machine import usual_cpu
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
    with pytest.raises(BadArgument, match="the MI300 needs the backend hip, not cuda"):
        target_for({}, backend="cuda", machine=machine_named("MI300"))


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


def optimized(text, **sizes):
    """Checked in the interpreter alone, with the names of its steps."""
    original = parse(text)
    result = optimize(original, target_for(sizes, backend="cuda"))
    assert not result.failures
    inputs = sample(original, **dict.fromkeys(Signature(original).scalars, 5))
    assert_same(run(result.program, **inputs), run(original, **inputs))
    return result, [step["transformation_type"] for step in result.program.history.steps]


def test_no_interchange_takes_a_wavefront_s_threads_away():
    text = """
        def f(x: float64[N], D: float64[N, N]):
            for i in range(1, N):
                for j in range(1, N):
                    D[i, j] = abs(x[i] - x[j]) + min(D[i - 1, j], min(D[i, j - 1], D[i - 1, j - 1]))
    """
    assert shapes(text, N=5000) == [(1, 0)]


SCAN_IN_TIME_LOOP = """
    def f(x: float64[N], T: int64):
        for t in range(T):
            for i in range(N):
                x[i] = sin(x[i])
            for i in range(1, N):
                x[i] = cos(x[i - 1] + x[i])
"""


@pytest.mark.parametrize(("length", "step"), [(10_000_000, "GPURunOnHost"), (50, "GPUOneBlock")])
def test_a_long_recurrence_between_kernels_goes_to_the_host(length, step):
    assert step in optimized(SCAN_IN_TIME_LOOP, N=length, T=100)[1]


@pytest.mark.long
def test_a_solver_for_many_columns_launches_each_step_over_all_of_them():
    text = """
        def f(U: float64[N, N], B: float64[N, M]):
            for j in range(M):
                for i in range(N - 1, -1, -1):
                    for k in range(i + 1, N):
                        B[i, j] -= U[i, k] * B[k, j]
                    B[i, j] /= 2 + U[i, i]
    """
    assert shapes(text, N=4000, M=2000) == [(2, 0), (1, 0)]


@pytest.mark.long
def test_a_loop_with_arrays_of_its_own_can_take_one_launch():
    original = parse("""
        def f(A: float64[8, 30], y: float64[N]):
            for k in range(1, N):
                z: float64[k]
                W: float64[8, 30]
                for i in range(k):
                    z[i] = y[i] + 0.5 * y[k - i - 1]
                for i in range(k):
                    y[i] = 0.5 * z[i]
                for i in range(8):
                    for j in range(30):
                        W[i, j] = 0.5 * A[7 - i, 29 - j] + y[0]
                A[:, :] = W[:, :]
    """)
    moved = optimize(original, target_for({"N": 500}, backend="cuda")).program
    assert [launch.count for launch in assert_emulates(moved, original, sizes=[{"N": 0}, {"N": 70}]).launches] == [1]


@pytest.mark.long
def test_a_direction_that_no_layout_suits_does_not_hide_another():
    text = """
        def f(A: float32[N, M], T: int64):
            for t in range(T):
                for i in range(N - 2, 0, -1):
                    for j in range(1, M - 1):
                        A[i, j] = A[i + 1, j] + A[i, j - 1] + A[i - 1, j] + A[i, j + 1] + A[i + 1, j + 1]
    """
    assert "CopyToLayout" in optimized(text, N=4000, M=4000, T=50)[1]


def test_a_sum_over_two_axes_costs_the_same_in_a_scalar_and_on_the_device():
    text = """
        def f(A: float64[N, N], out: float64[1]):
            total = 0.0
            for i in range(N):
                for j in range(N):
                    total += A[i, j]
            out[0] = total
    """
    estimates = optimized(text, N=800)[0].estimates
    assert estimates.optimized < 2 * estimates.as_read


def test_a_factorization_costs_what_the_host_s_library_takes():
    program = parse("def f(A: float64[N, N], L: float64[N, N]):\n L[:, :] = cholesky(A)")
    on_gpu, on_cpu = (estimator_for(each, {"N": 2000}).seconds(program) for each in (GPUS["a100"], usual_cpu()))
    assert on_cpu < on_gpu < 1.5 * on_cpu


@pytest.mark.long
@pytest.mark.parametrize(("steps", "is_on_host"), [(1_000_000, True), (100, False)])
def test_very_many_steps_over_tiny_arrays_go_to_the_host(steps, is_on_host):
    original = parse("""
        def f(F: float64[3, 3], x: float64[3], path: float64[N, 3]):
            for t in range(N):
                path[t, :] = einsum("ij,j->i", F, x)
                for d in range(3):
                    x[d] = sin(path[t, d])
            path[:, :] = 2 * path[:, :]
    """)
    moved = optimize(original, target_for({"N": steps}, backend="cuda")).program
    assert len(assert_emulates(moved, original, sizes=[{"N": 0}, {"N": 9}]).launches) == (1 if is_on_host else 2)


def test_an_array_that_is_read_both_ways_has_its_transposed_tile_staged():
    text = """
        def f(A: float64[N, N], S: float64[N, N]):
            for i in map_range(N):
                for j in map_range(N):
                    S[i, j] = A[i, j] + A[j, i]
    """
    assert shapes(text, N=4000) == [(2, 6)]
