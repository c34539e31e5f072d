"""What `optimize` chooses for a GPU."""

from emulating import assert_emulates
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from support import parse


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
