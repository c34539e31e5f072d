"""What `optimize` does to each kind of nest. Each program runs before and after."""

import numpy as np
import pytest

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Contraction, Loop
from sdfgtool.ir.tree import every, mentioned, outermost_loops
from sdfgtool.model.machine import usual_cpu
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from support import EXAMPLES, assert_same, parse, run, sample

# Tiles so small that the tests' sizes cross their edges.
SMALL = Target(
    usual_cpu(threads=1, caches={1: 256, 2: 512 << 10}),
    choices=Choices(tile=12, time_tile=2, row_bytes=96, model=False),
)


def optimized(text, target=SMALL, backend="interpret", **sizes):
    program = parse(text) if isinstance(text, str) else text
    result = optimize(program, target)
    for values in (sizes, dict.fromkeys(sizes, 3)):
        inputs = sample(program, **values)
        assert_same(run(result.program, backend, **inputs), run(program, **inputs))
    return result.program


def steps_of(program):
    return [step["transformation_type"] for step in program.history.steps]


def order_of(program):
    """That of the one AffineSchedule, for the statement with the most loops."""
    (step,) = (each for each in program.history.steps if each["transformation_type"] == "AffineSchedule")
    return max((each.partition(": ")[2] for each in step["parameters"]["order"].split("; ")), key=len)


def temporaries(program):
    used = mentioned(program.body).difference(program.arguments)
    return sorted(len(program.containers[name].shape) for name in used if program.containers[name].shape)


def test_a_chain_of_array_expressions_becomes_one_nest():
    text = """
    def f(A: float64[N, M], B: float64[N, M]):
        T: float64[N, M]
        U: float64[N, M]
        T[:, :] = exp(A)
        U[:, :] = T * T + A
        B[:, :] = U / T
    """
    program = optimized(text, N=4, M=5)
    assert (len(every(Loop, program.body)), temporaries(program)) == (2, [])


def test_stencil_stages_are_computed_where_they_are_needed():
    program = optimized(files.load(EXAMPLES / "hdiff/dace2.sdfg"), N=7, M=6, K=2)
    assert (len(outermost_loops(program.body)), temporaries(program)) == (1, []) and "OTFMapFusion" in steps_of(program)


def test_reductions_are_fused_row_by_row():
    program = optimized(files.load(EXAMPLES / "softmax/dace2.sdfg"), B=2, N=3, M=9)
    assert (len(outermost_loops(program.body)), temporaries(program)) == (1, [1])


def test_two_passes_over_a_matrix_become_one():
    program = optimized(files.load(EXAMPLES / "atax/dace2.sdfg"), N=5, M=6)
    assert sum("A" in mentioned(nest) for nest in outermost_loops(program.body)) == 1


def test_no_fusion_costs_a_loop_its_threads():
    text = """
    def f(A: float64[N], B: float64[N], C: float64[N]):
        for i in range(1, N):
            B[i] = exp(A[i])
        for i in range(1, N):
            C[i] = B[i] + B[i - 1]
    """
    program = optimized(text, N=9)
    assert [loop.kind for loop in every(Loop, program.body)] == ["map", "map"]


def test_a_recurrence_of_sums_runs_in_wavefronts():
    text = """
    def f(L: float64[N, N], b: float64[N], x: float64[N]):
        for i in range(N):
            given = b[i]
            known = 0.0
            for j in range(i):
                known += L[i, j] * x[j]
            x[i] = (given - known) / (N + L[i, i])
    """
    program = optimized(text, N=41)
    waves, tiles, *_ = every(Loop, outermost_loops(program.body)[-1])
    assert "i // 12 + j // 12, i // 12," in order_of(program) and (waves.kind, tiles.kind) == ("for", "map")


def test_a_product_through_an_accumulator_goes_to_blas():
    text = """
    def f(A: float64[N, K], B: float64[M, K], C: float64[N, M]):
        for i in range(N):
            for j in range(M):
                total = 0.0
                for k in range(K):
                    total += A[i, k] * B[j, k]
                C[i, j] = 2.0 * total
    """
    program = optimized(text, N=4, M=5, K=6)
    assert len(every(Contraction, program.body)) == 1


@pytest.mark.parametrize("file", ["cholesky/dace1.sdfg", "cholesky/docc.json"])
def test_solvers_are_blocked_for_caches_threads_and_registers(file):
    program = files.load(EXAMPLES / file)
    result = optimize(program, SMALL)
    waves_and_tiles, register_blocks = "i // 12 + j // 12, i // 12, k // 12", "i // 3, j // 3, jam(i % 3), jam(j % 3)"
    assert order_of(result.program) == f"{waves_and_tiles}, {register_blocks}, k, 0"
    noise = np.random.default_rng(0).random((29, 29))
    size = next(name for name in program.arguments if name != "A")
    inputs = {"A": noise @ noise.T + 29 * np.eye(29), size: 29}
    assert_same(run(result.program, **inputs), run(program, **inputs))


def test_time_steps_are_tiled():
    result = optimized(files.load(EXAMPLES / "jacobi_2d/dace2.sdfg"), backend="cpu", N=47, M=16, steps=5)
    assert "TilePipeline" in steps_of(result)


def test_a_loop_is_split_around_its_pivot():
    text = """
    def f(D: float64[N, N]):
        for k in range(N):
            for i in range(N):
                for j in range(N):
                    D[i, j] = min(D[i, j], D[i, k] + D[k, j])
    """
    program = optimized(text, N=7)
    assert order_of(program) == "k, sign(i - k), i, sign(j - k), j"
    assert every(Loop, program.body)[1].kind != "for"


def test_a_recurrence_down_columns_runs_along_rows():
    text = """
    def f(A: float64[N, M]):
        for j in range(M):
            A[0, j] = 1.0
            for i in range(1, N):
                A[i, j] += 0.5 * A[i - 1, j]
    """
    program = optimized(text, N=6, M=7)
    assert order_of(program).endswith("i, j") and every(Loop, program.body)[-1].kind == "map"


def test_a_transpose_is_tiled():
    program = optimized("def f(A: float64[N, M], B: float64[M, N]):\n    B[:, :] = transpose(A)", N=35, M=33)
    assert order_of(program) == "n0 // 32, n1 // 32, n0, n1"


def test_sizes_that_fit_in_a_tile_get_none():
    program = files.load(EXAMPLES / "lu/dace2.sdfg")
    result = optimize(program, Target(sizes={"N": 10})).program
    assert [loop.var for loop in every(Loop, result.body)] == ["k", "i", "j"]


def test_strict_results_are_the_same_to_the_last_bit():
    program = files.load(EXAMPLES / "gemm_loops/dace2.sdfg")
    inputs = sample(program, N=13, M=37, K=14)
    strict = optimize(program, Target(strict_fp=True)).program
    assert run(strict, "cpu", **inputs)["C"].tobytes() == run(program, **inputs)["C"].tobytes()


@pytest.mark.parametrize("kernel", ["blackscholes", "mlp", "nbody", "histogram"])
def test_the_recorded_steps_rebuild_the_program(kernel):
    program = files.load(EXAMPLES / kernel / "dace2.sdfg")
    result = optimize(program, Target()).program
    again = replay(program, parse_recipe(list(result.history.steps), "found")).program
    assert files.write(again, "native") == files.write(result, "native")
