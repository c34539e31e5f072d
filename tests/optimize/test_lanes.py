"""Where `optimize` puts the lanes, and what it says of them."""

import json

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Target
from support import assert_same, parse, run, sample, sdfgtool

DISTANCES = """
def f(x: float32[N, D], y: float32[C, D], least: float32[N]):
    for i in range(N):
        best: float32 = 1e30
        for c in range(C):
            distance: float32 = 0
            for d in range(D):
                distance += abs(x[i, d] - y[c, d])
            if distance < best:
                best = distance
        least[i] = best
"""


def steps_and_lanes(text, target=None, **sizes):
    program = parse(text)
    result = optimize(program, target or Target()).program
    given = sample(program, **sizes)
    assert_same(run(result, "cpu", **given), run(program, **given))
    steps = [step["transformation_type"] for step in result.history.steps]
    return steps, [loop.var for loop in every(Loop, result.body) if loop.lanes]


def test_lanes_move_out_of_a_short_sum():
    assert steps_and_lanes(DISTANCES, N=37, C=5, D=3)[1] == ["i"]


def test_they_stay_inside_if_the_outer_loop_is_known_to_be_short():
    assert steps_and_lanes(DISTANCES, Target(sizes={"N": 2, "C": 300, "D": 5000}), N=2, C=5, D=30)[1] == []


def test_a_search_beside_a_sum_gets_leave_to_reorder_it():
    text = """
    def f(A: float64[N], r: float64[2], at: int64[1]):
        for i in range(N):
            r[0] += A[i]
            if A[i] > r[1]:
                r[1] = A[i]
                at[0] = i
    """
    assert steps_and_lanes(text, N=50)[1] == ["i"]


def test_an_update_is_fused_with_the_next_sum():
    text = """
    def f(w: float64[L], x: float64[N, L]):
        for n in range(N):
            y = 0.0
            for i in range(L):
                y += w[i] * x[n, i]
            for j in range(L):
                w[j] -= 0.01 * y * x[n, j]
    """
    steps, _ = steps_and_lanes(text, N=4, L=19)
    assert steps[steps.index("LoopRotation") + 1] == "MapFusion"


def test_explain_says_which_loops_have_lanes_and_why_others_have_none():
    text = """def f(A: float64[N], B: float64[N]):
    for i in range(N):
        B[i] = 2 * B[i]
    for j in range(1, N):
        A[j] = exp(A[j - 1])
    """
    nests = json.loads(sdfgtool("optimize", "--json", stdin=text).stdout)["nests"]
    assert any("has lanes" in text for text in nests[0]["done"])
    assert any("has no lanes" in text and "A[" in text for nest in nests for text in nest["obstacles"])


def test_an_iteration_with_math_calls_runs_several_vectors_side_by_side():
    text = """
    def f(x: float64[N], y: float64[N]):
        for i in range(N):
            guess = x[i]
            change = 1.0
            while abs(change) > 1e-9:
                change = (guess - cos(guess) * y[i]) / (1 + sin(guess) * y[i])
                guess -= change
            x[i] = guess
    """
    lowered = compiling_backend("cpu").lower(optimize(parse(text), Target()).program, "schedule")
    assert {loop.lanes for loop in every(Loop, lowered.body)} == {4}


def test_they_move_out_of_a_short_search_for_a_place_down_a_column():
    text = """
    def f(A: float64[N, N], best: float64[N], at: int64[N]):
        for j in map_range(N):
            top = -1e300
            place: int64 = 0
            for i in range(N):
                if A[i, j] > top:
                    top = A[i, j]
                    place = i
            best[j] = top
            at[j] = place
    """
    lowered = compiling_backend("cpu").lower(optimize(parse(text), Target(sizes={"N": 53})).program, "schedule")
    assert {loop.var[0] for loop in every(Loop, lowered.body) if loop.lanes} == {"j"}
