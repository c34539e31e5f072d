"""A store under a mask writes whole vectors only where that is in bounds, and no other thread can notice."""

import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.backends.lowering.simd.blending import BlendedStore
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample

CLIP = """
def f(A: float64[M, N], N: int64, M: int64):
    for j in map_range(M, schedule="parallel"):
        T: float64[N]
        for i in range(N):
            T[i] = 0
        for i in map_range(N, lanes=1):
            if A[j, i] > 0.5 and 0 < i < N - 1:
                {target} = A[j, i]
        for i in range(N):
            A[j, i] += T[i]
"""


def is_blended(text):
    lowered = compiling_backend("cpu").lower(parse(text), "vectorize")
    return bool(every(BlendedStore, lowered.body))


def test_an_array_of_one_thread_is_blended():
    text = CLIP.format(target="T[i]")
    assert is_blended(text)
    inputs = sample(program := parse(text), N=37, M=3)
    assert_same(run(program, "cpu", **inputs), run(program, **inputs))


@pytest.mark.parametrize("target", ["T[i - 1]", "T[i + 1]", "A[j, i]"])
def test_an_argument_or_an_element_that_may_not_exist_is_not(target):
    assert not is_blended(CLIP.format(target=target))


@pytest.mark.parametrize(("rows", "expected"), [("range(M)", True), ('map_range(M, schedule="parallel")', False)])
def test_nor_is_an_array_that_threads_share(rows, expected):
    text = f"""
    def f(A: float64[M, N], N: int64, M: int64):
        T: float64[M, N]
        for j in {rows}:
            for i in map_range(N, lanes=1):
                if A[j, i] > 0.5:
                    T[j, i] = 1
        A[0, 0] = T[0, 0]
    """
    assert is_blended(text) == expected
