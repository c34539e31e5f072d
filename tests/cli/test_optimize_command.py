import json

import pytest

from support import EXAMPLES, sdfgtool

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


@pytest.mark.parametrize(
    "words",
    [
        ("-D", "Q=3"),
        ("--backend", "interpret"),
        ("--tune", "-1"),
        ("--tune", "nan"),
        ("--scheduler", "tcp://127.0.0.1:1"),
    ],
)
def test_wrong_usage(words):
    assert sdfgtool("optimize", LU, *words).returncode == 2


def test_tuning_reports_its_trials_and_writes_a_program(tmp_path):
    done = sdfgtool("optimize", "--tune", "0", "-D", "N=9", "-D", "M=9", "-o", "out.sdfg", stdin=SCALE, cwd=tmp_path)
    assert "kept untuned" in done.stderr
    assert sdfgtool("validate", "out.sdfg", cwd=tmp_path).returncode == 0


def test_several_programs_go_to_folders_and_take_the_sizes_that_they_have(tmp_path):
    for name, text in {"a/k.sdfg.py": SCALE, "b/k.sdfg.py": SCALE.replace("M", "K")}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    words = "optimize", "a/k.sdfg.py", "b/k.sdfg.py", "-D", "K=4", "--to", "text"
    reports = json.loads(sdfgtool(*words, "--json", "--record", "out", "-o", "out", cwd=tmp_path).stdout)
    assert [each["file"] for each in reports] == list(words[1:3])
    assert ["assume" in (tmp_path / "out" / name).read_text() for name in words[1:3]] == [False, True]
    assert "Assume" in (tmp_path / "out/b/k.recipe.json").read_text()
    assert "is also an input" in sdfgtool(*words, "-o", ".", cwd=tmp_path).stderr


def test_an_output_that_cannot_be_written_is_refused_ahead_of_tuning(tmp_path):
    done = sdfgtool("optimize", "--tune", "600", "--record", "nowhere/r.json", stdin=SCALE, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "sdfgtool: nowhere/r.json: No such file or directory\n")
