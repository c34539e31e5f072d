"""Recipes that docc recorded, with the programs that docc made of them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from emulating import Emulated
from marks import mostly_long
from sdfgtool.formats import files
from sdfgtool.transforms.for_docc import for_docc, obstacles
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.targets.recording import recipe_of
from support import assert_same, run

TESTS = Path(__file__).parents[1]
# RECIPES names a folder with more such cases.
FOLDERS = sorted(Path(os.environ.get("RECIPES", TESTS / "data" / "recipes")).iterdir())
each_case = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def replayed(folder):
    requests = parse_recipe(json.loads((folder / "recipe.json").read_text()), folder.name)
    return replay(files.load(next(folder.glob("program.json*"))), requests).program


def gpu_backend(folder):
    recipe = (folder / "recipe.json").read_text()
    return "hip" if "ROCM" in recipe else "cuda" if "CUDA" in recipe else None


def control_flow(node):
    own = [(node["element_id"], node.get("schedule_type", {}).get("value", "SEQUENTIAL"))] if "indvar" in node else []
    inner = [*node.get("children", []), *node.get("branches", []), *([node["root"]] if "root" in node else [])]
    return own + [loop for child in inner for loop in control_flow(child)]


@each_case
def test_ids_and_results_are_doccs(folder):
    program, theirs = replayed(folder), json.loads(files.decode(next(folder.glob("docc_result.json*")).read_bytes()))
    exported = files.write(program, "docc")
    assert program.last_id == theirs["element_counter"]
    assert control_flow(json.loads(exported)) == control_flow(theirs)
    inputs, expected = np.load(folder / "inputs.npz"), np.load(folder / "expected.npz")
    assert_same(run(program, **inputs), expected)
    if b"barrier_local" not in exported:
        assert_same(run(files.read(exported, "export"), **inputs), expected)


@pytest.mark.parametrize("folder", mostly_long(filter(gpu_backend, FOLDERS)), ids=lambda folder: folder.name)
def test_our_gpu_code_and_doccs_give_its_results(folder):
    program, backend = replayed(folder), gpu_backend(folder)
    inputs, expected = np.load(folder / "inputs.npz"), np.load(folder / "expected.npz")
    assert_same(Emulated(program, backend)(**inputs), expected)
    if b"barrier_local" not in files.write(program, "docc"):
        assert_same(Emulated(files.load(next(folder.glob("docc_result.json*"))), backend)(**inputs), expected)


@each_case
@pytest.mark.long
def test_recorded_with_targets_it_gives_the_same_program(folder):
    program = replayed(folder)
    assert replay(program.history.origin, parse_recipe(recipe_of(program), "again")).program == program


@pytest.mark.parametrize("name", ["einsum_dot", "gpu_shared_in_local_storage"])
def test_steps_for_docc_are_spelled_as_it_recorded_them(name):
    program = replayed(folder := TESTS / "data" / "recipes" / name)
    ours, theirs = list(map(for_docc, program.history.steps)), json.loads((folder / "recipe.json").read_text())
    assert not list(obstacles(ours)) and replay(program.history.origin, parse_recipe(ours, name)).program == program
    for own, step in zip(ours, theirs, strict=True):
        assert all(own[key] == step[key] for key in step if key.endswith("_element_id"))
        assert own["parameters"].get("storage_type") == step.get("parameters", {}).get("storage_type")


def test_what_docc_cannot_replay_is_named():
    local = {"transformation_type": "InLocalStorage", "subgraph": {"0": {"element_id": 1}, "1": {"container": "A"}}}
    assert list(obstacles([{"transformation_type": "Simplify"}, local])) == [
        "docc has no step Simplify",
        "docc needs the id of an access node where step 2 (InLocalStorage) names A",
    ]


@pytest.mark.parametrize("folder", [each for each in FOLDERS if "v06" not in each.name], ids=lambda folder: folder.name)
@pytest.mark.skipif("DOCC_PYTHON" not in os.environ, reason="needs docc: make test-peers")
def test_docc_replays_the_steps_for_it(folder, tmp_path):
    (tmp_path / "program.json").write_text(files.decode(next(folder.glob("program.json*")).read_bytes()))
    (tmp_path / "recipe.json").write_text(json.dumps(list(map(for_docc, replayed(folder).history.steps))))
    command = [os.environ["DOCC_PYTHON"], TESTS / "peers" / "replay_in_docc.py", "program.json", "recipe.json"]
    result = json.loads(subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout)
    theirs = json.loads(files.decode(next(folder.glob("docc_result.json*")).read_bytes()))
    assert control_flow(result) == control_flow(theirs)


@each_case
@pytest.mark.skipif("DOCC_PYTHON" not in os.environ, reason="needs docc: make test-peers")
def test_docc_compiles_and_runs_the_export(folder, tmp_path):
    """A program for a GPU is only validated."""
    (tmp_path / "export.json").write_bytes(files.write(replayed(folder), "docc"))
    script = TESTS / "peers" / "run_in_docc.py"
    command = [os.environ["DOCC_PYTHON"], script, "export.json", folder.absolute() / "inputs.npz", "out.npz"]
    subprocess.run(command[:3] if gpu_backend(folder) else command, cwd=tmp_path, check=True)
    if not gpu_backend(folder):
        assert_same(np.load(tmp_path / "out.npz"), np.load(folder / "expected.npz"))
