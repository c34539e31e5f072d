import pytest

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.regions.workspace import PrivatizeWorkspace
from sdfgtool.transforms.step import Context
from support import assert_same, parse, run, sample
from transforming import assert_refused

TRANSIENT = """
def f(A: float64[N, M], s: float64[N]):
    W: float64[M]
    W[:] = 0.0
    for i in range(N):
        for j in range(1, M):
            W[j] = A[i, j] if j == 1 else W[j - 1] + A[i, j]
        for j in range(M - 1, 0, -1):
            A[i, j] = W[j] * 0.5
"""
ARGUMENT = TRANSIENT.replace("):\n    W: float64[M]\n    W[:] = 0.0", ", W: float64[M]):")


def column_loop(program):
    return next(loop for loop in every(Loop, program.body) if loop.var == "i")


@pytest.mark.parametrize("text", [TRANSIENT, ARGUMENT, ARGUMENT.replace("range(N)", "range(N - 1, -1, -2)")])
def test_a_workspace_no_longer_ties_the_columns(text):
    program = parse(text)
    result = optimize(program, Target()).program
    assert "PrivatizeWorkspace" in [step["transformation_type"] for step in result.history.steps]
    assert every(Loop, result.body)[0].kind == "map"
    for sizes in ((0, 3), (1, 1), (2, 2), (6, 7)):
        inputs = sample(program, N=sizes[0], M=sizes[1])
        assert_same(run(result, **inputs), run(program, **inputs))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TRANSIENT.replace("j == 1", "j == 0"), "may not have written"),
        (TRANSIENT + "    s[0] = W[0]\n", "read outside"),
        (ARGUMENT.replace("range(1, M)", "range(1, M - i)").replace("M - 1, 0", "M - i - 1, 0"), "not all iterations"),
        (ARGUMENT + "        if s[i] > 0:\n            W[0] = 1.0\n", "not all iterations"),
        (
            ARGUMENT + "        if s[i] > 0:\n            break\n",
            "not all iterations|may not have written|not known ahead",
        ),
    ],
)
def test_refusals(text, reason):
    program = parse(text)
    with pytest.raises(Refused, match=reason):
        PrivatizeWorkspace(column_loop(program), "W").apply(Context(program))


def test_the_iterations_of_a_map_do_not_store_each_others_parts():
    text = """
    def f(A: float64[N, 3, M], W: float64[N, M]):
        for c in map_range(N):
            for i in range(3):
                for j in range(M):
                    W[c, j] = A[c, i, j]
                for j in range(M):
                    A[c, i, j] = W[c, M - 1 - j]
    """
    assert_refused(text, "BlockColumns c size=2", "PrivatizeWorkspace i array=W", because="would store all of W")
