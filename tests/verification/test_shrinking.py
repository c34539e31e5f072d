"""`verify --shrink`."""

import shlex

import numpy as np
import pytest

from sdfgtool.formats import files
from sdfgtool.verification.search import compare_seeded
from sdfgtool.verification.shrinking.shrinker import Shrinker
from sdfgtool.verification.subject import Setting
from support import parse, sdfgtool, shown

PLUGIN = '''
from dataclasses import dataclass, replace

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import const
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import splice
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class Backwards(Step):
    """Runs a loop backwards, without a look at its dependences."""

    loop: Loop

    def apply(self, context):
        start, stop = ((poly(each) - 1).expr() for each in (self.loop.stop, self.loop.start))
        loop = replace(self.loop, start=start, stop=stop, step=const(-1))
        return Outcome(Context(replace(context.program, body=splice(context.program.body, loop.id, [loop]))))
'''
PROGRAM = """
def f(A: float64[N], B: float64[N], C: float64[N, M], alpha: float64, M: int64, N: int64):
    T: float64[N]
    for k in range(N):
        T[k] = alpha * A[k]
    for i in range(1, N):
        A[i] = 0.5 * A[i]
        T[i] = T[i - 1] * alpha + exp(A[i])
    for m in range(N):
        B[m] = T[m]
        for j in range(M):
            C[m, j] = C[m, j] + B[m]
"""


@pytest.mark.long
def test_a_wrong_step_from_a_plugin_is_shrunk_to_a_case_that_shows_it(tmp_path):
    (tmp_path / "backwards.py").write_text(PLUGIN)
    (info := tmp_path / "backwards-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: backwards\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[sdfgtool.transforms]\nBackwards = backwards:Backwards\n")
    (tmp_path / "p.py").write_text(PROGRAM)

    def run(*words, **options):
        return sdfgtool(*words, cwd=tmp_path, PYTHONPATH=str(tmp_path), **options)

    steps = "LoopTiling m tile_size=4", "Backwards k", "Backwards i", "LoopToMap j"
    run("transform", "p.py", *(word for step in steps for word in ("-t", step)), "-o", "q")
    done = run("verify", "p.py", "q", "-D", "N=40", "-D", "M=9", "--backend", "interpret", "--shrink", "my case")
    summary, command = done.stderr.splitlines()
    assert done.returncode == 1 and summary.startswith("shrunk to 1 of 5 statements, the step Backwards and 4 of")
    assert shown(files.load(tmp_path / "my case/program.sdfg.py")) == "for i in range(1, N):\n    T[i] = T[i - 1]\n"
    assert {name: each.tolist() for name, each in np.load(tmp_path / "my case/inputs.npz").items()} == {
        "N": 3,
        "T": [1, 2, 3],
    }
    replay, verify = (shlex.split(each)[1:] for each in command.split("|"))
    again = run(*verify, stdin=run(*replay).stdout)
    assert again.returncode == 1 and "T[2] is 2.0 instead of 1.0" in again.stdout


@pytest.mark.parametrize("backend", ["interpret", pytest.param("cpu", marks=pytest.mark.long)])
def test_programs_without_steps_between_them_lose_what_they_share(backend):
    first, second = parse(PROGRAM), parse(PROGRAM.replace("0.5 * A[i]", "0.25 * A[i]"))
    verdict = compare_seeded(first, second, setting := Setting(backend), {"N": 9, "M": 2}, {})
    shrinker = Shrinker(second, verdict.case, verdict.difference, setting, lambda text: None)
    shrinker.run()
    best = shrinker.best
    assert [shown(best.first), shown(best.second)] == [
        f"for i in range(1, N):\n    A[i] = {factor} * A[i]\n" for factor in (0.5, 0.25)
    ]
    assert best.arguments["N"] == 2 and best.first.arguments == ("A", "N") and not best.steps


@pytest.mark.long
def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "inputs.npz").write_text("mine")
    done = sdfgtool("verify", "a", "b", "--shrink", tmp_path)
    assert done.returncode == 2 and "is not empty" in done.stderr


@pytest.mark.long
def test_a_folder_that_cannot_be_made_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").write_text("mine")
    done = sdfgtool("verify", "a", "b", "--shrink", tmp_path / "file" / "case")
    assert done.returncode == 2 and "file is no folder that can be written to" in done.stderr
