"""Constant and persistent arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sdfgtool.runtime.executable import Executable, launcher_for
from sdfgtool.verification.comparison import compare_on
from sdfgtool.verification.subject import Setting
from support import parse, run, sample

COUNTER = """
    def f(A: int64[N]):
        P: array(int64[N], persistent=True)
        calls: array(int64[1], persistent=True)
        calls[0] += 1
        for i in map_range(N, schedule="parallel"):
            P[i] += 1
            A[i] = 1000 * calls[0] + P[i]
"""


def test_constants(backend, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")
    program = parse("""
        def f(A: complex128[N, 2], B: complex128[N, 2]):
            Z: array(complex64[2], values=[1 + 2j, 0.5])
            for i in map_range(N, schedule="parallel"):
                W: array(int8[2, 2], values=[1, -2, 3.5, 300])
                for j in range(2):
                    B[i, j] = A[i, j] + W[i % 2, j] * Z[j]
    """)
    found = run(program, backend, A=np.zeros((4, 2), complex), B=np.zeros((4, 2), complex))
    assert found["B"].tolist() == [[1 + 2j, -1], [3 + 6j, 22]] * 2


def test_persistent_arrays_last_while_their_layout_does(backend):
    program = parse(COUNTER)
    first, second = (Executable(program, launcher_for(program, backend)) for _ in range(2))

    def call(function, size):
        function(A := np.zeros(size, int))
        (value,) = set(A.tolist())
        return value

    assert [call(first, size) for size in (3, 3, 5, 5, 3)] == [1001, 2002, 3001, 4002, 5001]
    with ThreadPoolExecutor(4) as pool:
        seen = sorted(pool.map(lambda _: call(second, 30 if backend == "interpret" else 30000), range(40)))
    assert seen == [1001 * count for count in range(1, 41)]


def test_verification_sees_what_a_call_leaves_for_the_next():
    program = parse(COUNTER)
    setting, arguments = Setting("interpret"), sample(program, N=3)
    assert compare_on(program, program, setting, arguments).is_same
    forgetful = parse(COUNTER.replace("P[i] += 1", "P[i] = 1"))
    assert "in a second call, A[0] is 2001 instead of 2002" in str(
        compare_on(program, forgetful, setting, arguments).difference
    )
