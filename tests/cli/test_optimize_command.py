import json

import pytest

from sdfgtool.optimize import tuning
from sdfgtool.optimize.optimizer import Optimized, optimize
from sdfgtool.optimize.target import Target
from sdfgtool.runtime.timing import Sample
from support import EXAMPLES, parse, sample, sdfgtool

LU = EXAMPLES / "lu/dace2.sdfg"
SCALE = """
def f(A: float64[N, M], x: float64[M], y: float64[N]):
    for i in range(N):
        for j in range(M):
            y[i] += A[i, j] * x[j]
"""


def test_the_recipe_replays_to_the_same_bytes_under_any_hash_seed(tmp_path):
    first = sdfgtool("optimize", LU, "--record", "found.json", "--explain", cwd=tmp_path, PYTHONHASHSEED="1")
    steps = {step["transformation_type"] for step in json.loads((tmp_path / "found.json").read_text())}
    assert steps & {"DelayUpdate", "AffineSchedule"} and "runner-up" in first.stderr  # Which one depends on the CPU.
    assert sdfgtool("optimize", LU, PYTHONHASHSEED="2").stdout == first.stdout
    assert sdfgtool("replay", LU, "found.json", cwd=tmp_path).stdout == first.stdout


def test_the_report_names_what_keeps_a_loop_in_order():
    text = "def f(A: float64[N]):\n    for i in range(1, N):\n        A[i] += A[i - 1]\n"
    (nest,) = json.loads(sdfgtool("optimize", "--json", stdin=text).stdout)["nests"]
    assert nest["nest"].startswith("loop i") and "reads A[1], which (i=1) writes" in nest["obstacles"][0]


def test_the_report_has_the_estimates_for_the_whole_program():
    seconds = json.loads(sdfgtool("optimize", "--json", stdin=SCALE, OMP_NUM_THREADS="2").stdout)["estimated_seconds"]
    assert 0 < seconds["optimized"] <= seconds["as_read"]


@pytest.mark.parametrize("words", [("-D", "Q=3"), ("--backend", "interpret"), ("--tune", "-1"), ("--tune", "nan")])
def test_wrong_usage(words):
    assert sdfgtool("optimize", LU, *words).returncode == 2


def test_tuning_reports_its_trials_and_writes_a_program(tmp_path):
    done = sdfgtool("optimize", "--tune", "0", "-D", "N=9", "-D", "M=9", "-o", "out.sdfg", stdin=SCALE, cwd=tmp_path)
    assert "kept untuned" in done.stderr
    assert sdfgtool("validate", "out.sdfg", cwd=tmp_path).returncode == 0


@pytest.fixture
def search(monkeypatch):
    """Each candidate is measured as twice as fast as the one before."""
    times = (2.0**-count for count in range(99))
    monkeypatch.setattr(tuning, "in_child", lambda _: [Sample(next(times))])
    program = parse(SCALE)
    return tuning.Tuning(program, Target(), sample(program, N=9, M=9), optimize(program, Target()))


def test_tuning_keeps_the_best_when_it_is_interrupted(search):
    def interrupt(_):
        if len(search.trials) == 2:
            raise KeyboardInterrupt

    untuned = search.best
    with pytest.raises(KeyboardInterrupt):
        search.run(600, interrupt)
    assert search.winner.change == "copies=1" and search.best.program.history != untuned.program.history


def test_tuning_rejects_a_faster_candidate_with_other_results(search, monkeypatch):
    untuned, wrong = search.best, Optimized(parse(SCALE.replace("+=", "-=")), ())
    monkeypatch.setattr(tuning, "optimize", lambda *_: wrong)
    search.run(600, lambda _: None)
    assert search.best is untuned and "instead of" in search.trials[1].problem
