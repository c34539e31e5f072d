"""What a release stored opens whole. The files in stored/ are never rewritten."""

import json
import platform
import shutil
import subprocess

import numpy as np
import pytest

import sdfgtool as api
from compatibility.interface import STORED
from sdfgtool.editor.storage import positions_in
from sdfgtool.formats import machines, native
from sdfgtool.profiling import report
from sdfgtool.runtime import captures, folder
from sdfgtool.tuning import database
from support import sdfgtool

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored library is for x86-64")


def assert_scales(function):
    A, B = np.arange(15.0).reshape(5, 3), np.ones((5, 3))
    function(A=A, B=B, alpha=2.0)
    np.testing.assert_array_equal(B, 2 * A + 1)


def test_each_format_version_has_its_files():
    for module in (native, report, captures, folder, machines, database):
        assert STORED.with_name(str(module.VERSION)).is_dir(), module.__name__


@pytest.mark.parametrize("name", ["scale.sdfg", "scale.sdfg.py"])
def test_a_program_runs(name):
    assert_scales(api.load(STORED / name).compile("interpret"))


@pytest.mark.parametrize("name", sorted(file.name for file in STORED.glob("programs/*.sdfg")))
def test_a_native_program_loses_nothing(name):
    file = STORED / "programs" / name
    assert str(api.load(file)) == file.with_suffix(".sdfg.py").read_text()
    assert api.loads(api.load(file).dumps()) == api.load(file)


@pytest.mark.parametrize("name", ["printing.sdfg", "printing.sdfg.py"])
def test_an_output_without_a_name_becomes_the_effect_outside(name):
    text = str(program := api.load(STORED / name))
    assert "inputs={'i': i}, outputs={'a': A[i]}, effects=['outside'])" in text
    assert "outputs={'a': A[0]}, effects=['static_state'])" in text
    assert api.loads(program.dumps()) == program
    assert sdfgtool("run", STORED / name, "-D", "N=4").stdout.startswith("0,1,2,3,")
    refusal = sdfgtool("transform", STORED / name, "-t", "GPUTransformMap i")
    assert refusal.returncode == 1 and "acts outside the program" in refusal.stderr


def test_a_machine_loses_nothing():
    file = STORED / "machine.json"
    assert json.loads(machines.write_machine(machines.load_cpu(file))) == json.loads(file.read_text())


def test_the_origin_of_a_history_is_migrated_too():
    undone = sdfgtool("history", STORED / "printing.sdfg", "--undo", 1, "-o", "-").stdout
    assert "effects=['outside']" in str(api.loads(undone))


def test_a_native_file_keeps_its_history_and_positions():
    stored = STORED / "scale.sdfg"
    undone = sdfgtool("history", stored, "--undo", 1, "-o", "-").stdout
    assert str(api.loads(undone)) == str(api.load(STORED / "scale.sdfg.py"))
    redone = api.loads(sdfgtool("history", stored, "--redo", 1, "-o", "-").stdout)
    assert redone.history == json.loads((STORED / "recipe.json").read_text())
    assert positions_in(stored.read_bytes()) == {"3": (12, -8)}


def test_a_recipe_replays_to_the_same_program():
    result = api.load(STORED / "scale.sdfg.py").replay(STORED / "recipe.json")
    assert str(result) == str(api.load(STORED / "built" / "program.sdfg"))


@on_x86
def test_a_built_folder_is_called_from_python():
    assert_scales(api.load_built(STORED / "built"))


@on_x86
def test_a_c_caller_works_with_the_stored_library_and_with_a_new_one(tmp_path):
    shutil.copytree(STORED / "built", tmp_path / "old")
    api.load(STORED / "scale.sdfg").build(tmp_path / "new")
    subprocess.run(["cc", STORED / "caller.c", "-Iold", "-Lold", "-lscale"], cwd=tmp_path, check=True)
    for library in ("old", "new"):
        assert subprocess.check_output("./a.out", cwd=tmp_path, env={"LD_LIBRARY_PATH": library}) == b"3 13\n"


def test_a_report_is_a_baseline_and_an_overlay(tmp_path):
    program, stored = STORED / "scale.sdfg.py", STORED / "report.json"
    done = sdfgtool("profile", program, "--baseline", stored, "--max-slowdown", "1000000%", "--json", "--threads", 1)
    assert json.loads(done.stdout)["baseline"]["verdict"] == "ok"
    assert sdfgtool("view", program, "--profile", stored, "-o", tmp_path / "graph.svg").returncode == 0
    assert ">601 ns<" in (tmp_path / "graph.svg").read_text()  # The nest's share of the median.


def test_a_capture_gives_its_arguments(tmp_path):
    capture = shutil.copytree(STORED / "capture", tmp_path / "capture")
    done = sdfgtool("debug", STORED / "scale.sdfg.py", "--capture", capture, "-c", "print alpha, N")
    assert "alpha = 2.5" in done.stdout and "N = 4" in done.stdout
    assert sdfgtool("verify", STORED / "scale.sdfg.py", STORED / "scale.sdfg", "--capture", capture).returncode == 0


def test_settings_are_read():
    done = sdfgtool("config", "--json", SDFGTOOL_CONFIG=str(STORED / "settings.toml"), CXX="", OMP_NUM_THREADS="")
    settings = json.loads(done.stdout)["settings"]
    assert [settings[key]["value"] for key in ("backend", "repeat", "threads")] == ["interpret", 7, 3]
