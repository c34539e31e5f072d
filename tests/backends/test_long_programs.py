"""A long program is compiled in parts, which must pass each other all that they share."""

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.backends.lowering import outline
from support import assert_same, parse, run, sample

STAGE = """
        T#: float64[N]
        for i in map_range(N, schedule="auto"):
            T#[i] = A[i] * scale + K[i % 2] + t
        if A[#] > 0.5:
            scale = scale / 2
        for i in range(N):
            total += T#[i]
            push(Q[0], i)
        small[# % 2] = total
        with call():
            for i in range(N):
                if A[i] > 0.9:
                    return
                P[i] += small[# % 2]
        m#: int64 = t + # + 1
        V#: float64[m#]
        V#[:] = scale
        B[#, t] = reduce("add", V#, initial=P[0])
        pop(Q[0], C[#, :], n[#])
        if t == 2 and total > 9 * #:
            continue
"""
PROGRAM = f"""
def f(A: float64[N], B: float64[3, 4], C: int32[3, 5], n: int64[3], scale: float64):
    K: array(float64[2], values=[1, 2])
    P: array(float64[N], persistent=True)
    Q: array(int32[1], storage="stream")
    small: float64[2]
    total: float64 = 0
    for t in range(4):{"".join(STAGE.replace("#", str(stage)) for stage in range(3))}
    A[0] = total + scale
"""


def test_parts_give_the_same_results(compiler, monkeypatch):
    monkeypatch.setattr(outline, "_PIECE_WEIGHT", 30)
    monkeypatch.setattr(outline, "_LONGEST_WHOLE", 0)
    program = parse(PROGRAM)
    lowered = compiling_backend("cpu").lower(program)
    assert len(lowered.functions) >= 6
    given = sample(program, N=9)
    assert_same(run(program, "cpu", **given), run(program, **given))
    assert_same(run(lowered, **given), run(program, **given))


def test_thousands_of_statements_need_no_deep_recursion():
    lines = (f"\n    if A[0] > {at}:\n        A[1] += 1\n    x = x + A[1]" for at in range(1050))
    program = parse(f"def f(A: float64[2], x: float64):{''.join(lines)}\n    A[0] = x")
    assert compiling_backend("cpu").generate(program).source.count("if (") == 1050
    assert run(program, A=np.array([2.0, 0]), x=0)["A"].tolist() == [2099, 2]


@pytest.mark.parametrize(
    ("body", "is_independent"),
    [
        ("A[i + 1, 0] = A[i + 1, 1]", True),
        ("t = A[0, 2 * i]; A[1, 2 * i] = t", True),
        ("A[i + 1, 0] = A[i, 0]", False),
        ("A[i, 0] = A[0, i] + A[1, 0]", False),
        ("A[i // 2, 0] = i", False),
        ("A[i - i, 0] = i", False),
        ("k = 5 - i; A[i + k, 0] = i", False),
        ("A[i:i + 2, 0] = i", False),
        ("A[i, 0] = x; x = i", False),
    ],
)
def test_the_quick_proof_of_independence(body, is_independent):
    program = parse(
        f"def f(A: float64[N, N], x: float64):\n    for i in map_range(N - 2, schedule='auto'):\n        {body}"
    )
    assert ("Runs in order" not in compiling_backend("cpu").generate(program).source) == is_independent
