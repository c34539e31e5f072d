"""The generators of pipelines, of chains of products, and of the places of transients."""

from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from support import assert_same, parse, run, sample

FIRST_WINS = Target(choices=Choices(model=False))


def optimized(text, **sizes):
    result = optimize(program := parse(text), FIRST_WINS)
    inputs = sample(program, **sizes)
    assert_same(run(result.program, **inputs), run(program, **inputs))
    assert not result.failures
    return result.program, [step["transformation_type"] for step in result.program.history.steps]


def test_the_components_of_a_field_move_inside_its_rows():
    text = """
    def f(q: float64[2, N, M], N: int64, M: int64, S: int64):
        for t in range(S):
            flux: float64[N, M]
            for i in range(N):
                for j in range(M):
                    flux[i, j] = q[0, i, j] * q[1, i, j]
            for d in map_range(2):
                old: float64[N, M]
                for i in range(N):
                    for j in range(M):
                        old[i, j] = q[d, i, j]
                for i in range(N):
                    for j in range(M):
                        q[d, i, j] = old[max(i - 1, 0), j] - flux[(i + 1) % N, M - 1 - j]
                for i in range(N):
                    q[d, i, 0] = 0
    """
    program, steps = optimized(text, N=40, M=2, S=3)
    assert "TilePipeline" in steps and "flux" not in program.containers


def test_a_pipeline_in_a_while_loop_ends_at_a_stage_that_does_not_fit():
    text = """
    def f(A: float64[N, M], B: float64[N, M], N: int64, M: int64):
        change = 1.0
        while change > 0.1:
            T: float64[N, M]
            for i in range(N):
                for j in range(M):
                    T[i, j] = A[i, j]
            for i in range(1, N - 1):
                for j in range(M):
                    A[i, j] = T[i - 1, j] - T[i + 1, j]
            for i in range(N):
                for j in range(M):
                    B[i, j] = A[N - 1 - i, j]
            change = change / 4
    """
    program, steps = optimized(text, N=21, M=2)
    assert steps.count("FusePipeline") == 1 and "T_rows" in program.containers


def test_scores_shrink_to_one_head_though_the_products_see_one_batch():
    scores = "S.view(0, [B * H, N, N], [N * N, N, 1])[0:B * H, 0:N, 0:N]"
    text = f"""
    def f(Q: float32[B * H, N, N], R: float32[B * H, N, N], B: int64, H: int64, N: int64):
        S: float32[B, H, N, N]
        {scores} = einsum('aik,ajk->aij', Q[0:B * H, 0:N, 0:N], Q[0:B * H, 0:N, 0:N])
        for b in map_range(B):
            for h in map_range(H):
                for i in map_range(N):
                    for j in map_range(N):
                        S[b, h, i, j] = tanh(S[b, h, i, j])
        R[0:B * H, 0:N, 0:N] = einsum('aik,akj->aij', {scores}, Q[0:B * H, 0:N, 0:N])
    """
    program, _ = optimized(text, B=2, H=3, N=3)
    assert len(program.containers["S"].shape) == 2


def test_only_a_transient_that_is_walked_across_its_rows_is_padded():
    text = """
    def f(A: float64[N, N], N: int64):
        T: float64[N, N]
        for i in range(N):
            for j in range(N):
                T[i, j] = A[i, j]
        for i in range(N):
            for j in range(N):
                A[i, j] = T[i, j] + T[{}]
    """
    assert "PadArray" in optimized(text.format("j, i"), N=3)[1]
    assert "PadArray" not in optimized(text.format("N - 1 - i, j"), N=3)[1]


def test_a_transient_gets_the_layout_of_the_arguments():
    text = """
    def f(A: array(float64[N, M], strides=[1, N]), N: int64, M: int64):
        T: float64[N, M]
        for i in range(N):
            for j in range(M):
                T[i, j] = A[i, j]
        for i in range(N):
            for j in range(M):
                A[i, j] = T[N - 1 - i, M - 1 - j]
    """
    program, _ = optimized(text, N=3, M=4)
    assert program.containers["T"].strides == program.containers["A"].strides
