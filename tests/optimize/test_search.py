"""Candidates compete under the model, and the program as read is one of them."""

from dataclasses import replace

import pytest

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.model.comparison import Model
from sdfgtool.model.machine import usual_cpu
from sdfgtool.optimize import optimizer
from sdfgtool.optimize.attempts import Attempts, State
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.search import Beam, compete
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.schedules.versioning import LoopVersioning
from sdfgtool.transforms.step import Context
from support import assert_same, parse, run, sample

ROWS = """
def f(A: float64[N, M], B: float64[N, M]):
    for i in range(N):
        for j in range(M):
            B[i, j] = A[i, j] + 1.0
"""
BANDS = """
def f(x: float64[N], edges: float64[B], sums: float64[B]):
    for b in range(B):
        s = 0.0
        for i in range(N):
            if x[i] > edges[b]:
                s += x[i]
        sums[b] = s
"""


def steps_of(program):
    return [step["transformation_type"] for step in program.history.steps]


def search(text, **sizes):
    program = parse(text)
    return Attempts(State(Context(program))), Target(model=Model(program, usual_cpu(threads=2), sizes))


def taken(attempts):
    return [step["transformation_type"] for step in attempts.state.steps]


def interchange(attempts):
    return attempts.apply(LoopInterchange(every(Loop, attempts.program.body)[0]))


def test_the_best_candidate_wins_and_one_that_breaks_down_is_out():
    attempts, target = search(ROWS)
    candidates = {
        "columns": lambda: interchange(attempts),
        "broken": lambda: attempts.apply(Parallelize()) and 1 / 0,
        "threads": lambda: attempts.apply(Parallelize()),
    }
    assert compete(attempts, target, None, candidates)
    assert taken(attempts) == ["Parallelize"] and len(attempts.failures) == 1


def test_no_change_beats_a_loss():
    attempts, target = search(ROWS)
    assert not compete(attempts, target, None, {"columns": lambda: interchange(attempts)})
    assert taken(attempts) == []


def test_the_beam_drops_an_early_gain_that_bars_a_greater_one():
    attempts, target = search(ROWS.replace("[i, j]", "[j, i]").replace("N, M", "M, N"), N=300, M=300)
    beam = Beam(attempts, target)
    beam.advance("early", lambda: attempts.apply(Parallelize()), may_skip_within=3)
    beam.advance("late", lambda: taken(attempts) or (interchange(attempts) and attempts.apply(Parallelize())))
    beam.finish()
    assert taken(attempts) == ["LoopInterchange", "Parallelize"]


def test_steps_that_lose_are_taken_back(monkeypatch):
    monkeypatch.setattr(optimizer, "_restructure", lambda attempts, *_: interchange(attempts))
    assert "LoopInterchange" not in steps_of(optimize(parse(ROWS), Target(sizes={"N": 3000, "M": 3000})).program)


def test_the_machine_decides():
    text = ROWS.replace("A[i, j] + 1.0", "A[j, i]").replace("A: float64[N, M]", "A: float64[M, N]")
    small, huge = (
        steps_of(optimize(parse(text), Target(usual_cpu(caches=caches), {"N": 2048, "M": 2048})).program)
        for caches in ({1: 64 << 10, 2: 256 << 10}, {1: 1 << 40})
    )
    assert small[:-1] == huge == ["Simplify", "Parallelize"]


def test_a_schedule_for_a_long_loop_leaves_a_copy_for_a_short_one():
    program = parse(BANDS)
    result = optimize(program, Target()).program
    assert steps_of(result)[-2:] == ["LoopVersioning", "VectorLanes"]
    assert [bool(loop.lanes) for loop in every(Loop, result.body)] == [True, False, False, False]
    for bands in (0, 3, 40):
        inputs = sample(program, N=21, B=bands)
        assert_same(run(result, **inputs), run(program, **inputs))
    assert "LoopVersioning" not in steps_of(optimize(program, Target(sizes={"N": 10**6, "B": 200})).program)


@pytest.mark.parametrize(
    ("change", "reason"), [({"sizes": "i"}, "not an integer argument"), ({"least": -1}, "must be from 0")]
)
def test_versions_need_a_fixed_size(change, reason):
    program = parse(ROWS)
    with pytest.raises(Refused, match=reason):
        replace(LoopVersioning(every(Loop, program.body)[0], "N, M"), **change).apply(Context(program))
