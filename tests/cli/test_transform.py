import json

import numpy as np
import pytest

from support import EXAMPLES, sdfgtool

MATMUL, SEIDEL = EXAMPLES / "matmul.sdfg.py", EXAMPLES / "seidel.sdfg.py"
PLUGIN = '''
from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import splice
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class StopEarly(Step):
    """Drops a loop's last iterations, which is wrong."""

    loop: Loop
    dropped: Annotated[int, "how many to drop"] = 1

    def apply(self, context):
        shorter = replace(self.loop, stop=(poly(self.loop.stop) - self.dropped).expr())
        return Outcome(Context(replace(context.program, body=splice(context.program.body, self.loop.id, [shorter]))))
'''


@pytest.fixture
def plugin(tmp_path):
    """The environment in which another package provides a step."""
    (tmp_path / "early.py").write_text(PLUGIN)
    (info := tmp_path / "early-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: early\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[sdfgtool.transforms]\nStopEarly = early:StopEarly\n")
    return {"PYTHONPATH": str(tmp_path)}


def test_a_pipe_from_a_recipe_to_the_profiler():
    tiled = sdfgtool("transform", EXAMPLES / "gemm_loops/docc.json", "--recipe", "tile.json")
    report = sdfgtool(
        "profile", "--repeat", 3, "-D", "_s0=9", "-D", "_s1=9", "-D", "_s2=9", "--json", stdin=tiled.stdout
    )
    assert len(json.loads(report.stdout)["samples_ms"]) == 3


def test_a_local_recipe_hides_the_bundled_one(tmp_path):
    (tmp_path / "tile.json").write_text('[{"transformation_type": "LoopToMap", "subgraph": {"0": {"loop": "i"}}}]')
    text = sdfgtool("transform", MATMUL, "--recipe", "tile.json", "--to", "text", cwd=tmp_path).stdout
    assert "map_range" in text and "_tile" not in text


def test_a_refusal_has_status_1_and_writes_nothing(tmp_path):
    words = [
        "transform",
        SEIDEL,
        "-t",
        "LoopTiling t tile_size=2",
        "-t",
        "OMPTransform j",
        "-o",
        "out",
        "--record",
        "r",
    ]
    done = sdfgtool(*words, cwd=tmp_path)
    assert done.returncode == 1 and "step 2 (OMPTransform): refused loop j" in done.stderr
    assert not list(tmp_path.iterdir())
    for option in (["--skip-inapplicable"], ["--until", 1]):
        assert sdfgtool(*words, *option, cwd=tmp_path).returncode == 0
        assert [each["transformation_type"] for each in json.loads((tmp_path / "r").read_text())] == ["LoopTiling"]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["transform", MATMUL], 2, "give either --list"),
        (["transform", MATMUL, "--recipe", "none.json"], 2, "bundled recipes, blas.json"),
        (["transform", MATMUL, "-t", "LoopTiling i tile=3"], 1, "did you mean tile_size"),
        (["transform", MATMUL, "-t", "LoopTiling 'i"], 1, "no closing quotation"),
        (["replay", MATMUL, EXAMPLES / "demo.sh"], 1, "not valid JSON at line 1"),
        (["replay", MATMUL, EXAMPLES / "lu/dace2.sdfg"], 1, "this is a program, not a recipe"),
        (["history", MATMUL, "--undo", 1], 1, "the history has 0"),
        (["verify", MATMUL, SEIDEL], 1, "only one of the programs has the array B"),
    ],
)
def test_mistakes_get_a_cause_and_a_status(words, status, cause):
    done = sdfgtool(*words)
    assert done.returncode == status and cause in done.stderr + done.stdout


def test_a_recorded_recipe_rebuilds_the_program_whatever_the_hash_seed(tmp_path):
    first = sdfgtool("transform", MATMUL, "--recipe", "matmul", "--record", "r.json", cwd=tmp_path, PYTHONHASHSEED="1")
    for seed in "23":
        assert sdfgtool("replay", MATMUL, "r.json", cwd=tmp_path, PYTHONHASHSEED=seed).stdout == first.stdout


def test_history_lists_undoes_and_records(tmp_path):
    sdfgtool("transform", MATMUL, "-t", "LoopTiling i tile_size=2", "-t", "LoopToMap j", "-o", "p", cwd=tmp_path)
    sdfgtool("history", "p", "--undo", 1, "-o", "p", cwd=tmp_path)
    listing = sdfgtool("history", "p", cwd=tmp_path).stdout
    assert listing == "  1  LoopTiling 1 tile_size=2\n  2  LoopToMap 2  (undone)\n"
    assert len(json.loads(sdfgtool("history", "p", "--record", "-", cwd=tmp_path).stdout)) == 1
    assert "map_range" in sdfgtool("history", "p", "--redo", 1, "--to", "text", cwd=tmp_path).stdout


def test_preview_is_a_diff():
    diff = sdfgtool("transform", MATMUL, "-t", "LoopToMap j", "--preview").stdout
    assert "-        for j in range(M):" in diff and "+        for j in map_range(M):" in diff


def test_list_adds_the_refused_steps_only_on_request():
    assert "refused" not in sdfgtool("transform", SEIDEL, "--list").stdout
    assert "refused: its iterations must run in order" in sdfgtool("transform", SEIDEL, "--list", "--all").stdout


def test_verify_accepts_a_right_recipe(tmp_path):
    done = sdfgtool("transform", SEIDEL, "--recipe", "time_tile", "--verify", "-o", "p", cwd=tmp_path)
    assert done.returncode == 0 and "verified on" in done.stderr
    np.savez(tmp_path / "in.npz", A=np.eye(5), steps=2)
    report = sdfgtool("verify", SEIDEL, "p", "--inputs", "in.npz", "--backend", "interpret", "--json", cwd=tmp_path)
    assert json.loads(report.stdout) == {
        "same": True,
        "inputs": 1,
        "difference": None,
        "inconclusive": [],
        "unreliable": {},
    }


def test_verify_names_the_first_step_that_changes_a_result(tmp_path, plugin):
    steps = ["-t", "LoopToMap i", "-t", "StopEarly k", "-t", "LoopTiling j tile_size=4"]
    done = sdfgtool("transform", MATMUL, *steps, "--verify", "-o", "p", cwd=tmp_path, **plugin)
    assert done.returncode == 1 and "step 2 (StopEarly) changes the result" in done.stderr
    assert not (tmp_path / "p").exists()
    sdfgtool("transform", MATMUL, *steps, "-o", "p", cwd=tmp_path, **plugin)
    done = sdfgtool("verify", MATMUL, "p", cwd=tmp_path, **plugin)
    assert (
        done.returncode == 1 and "step 2 (StopEarly) changes the result" in done.stdout and "C[0, 0] is" in done.stdout
    )


def test_verify_finds_a_fault_that_only_a_partial_tile_shows(tmp_path):
    text = "def f(A: float64[N]):\n for t in range(0, {}, 64):\n  for i in range(t, min(t + 64, N)):\n   A[i] += 1"
    (tmp_path / "right").write_text(text.format("N"))
    (tmp_path / "wrong").write_text(text.format("max(N - 1, 1)"))
    assert "with N=65, A[64]" in sdfgtool("verify", "right", "wrong", cwd=tmp_path).stdout


def test_a_plug_in_gets_help_and_a_schema(plugin):
    assert "how many to drop (an integer, by default 1)" in sdfgtool("steps", "StopEarly", **plugin).stdout
    assert "StopEarly" in sdfgtool("steps", "--schema", **plugin).stdout


def tiled_document():
    return json.loads(sdfgtool("transform", MATMUL, "-t", "LoopTiling i tile_size=4").stdout)


def test_a_history_with_keys_that_the_replay_ignores_is_listed():
    document = tiled_document()
    (step,) = document["history"]["steps"]
    loop_id = step["subgraph"]["0"]["element_id"]
    step["subgraph"] = {"0": {"type": "for", "element_id": loop_id}}
    assert sdfgtool("history", stdin=json.dumps(document)).stdout == f"  1  LoopTiling {loop_id} tile_size=4\n"


def test_a_damaged_origin_is_reported():
    document = tiled_document()
    document["history"]["origin"]["containers"].pop()
    for move in ("0", "1"):
        done = sdfgtool("history", "--undo", move, stdin=json.dumps(document))
        assert done.returncode == 1 and "the history starts from an invalid program" in done.stderr


def test_a_listed_step_replays_as_it_stands(tmp_path):
    listed = json.loads(sdfgtool("transform", MATMUL, "--list", "--all", "--json").stdout)
    (tmp_path / "steps.json").write_text(json.dumps([next(step for step in listed if "refused" in step), listed[0]]))
    done = sdfgtool("replay", MATMUL, "steps.json", "--skip-inapplicable", cwd=tmp_path)
    assert done.returncode == 0 and len(json.loads(done.stdout)["history"]["steps"]) == 1
