import copy
import doctest
import gc
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sdfgtool
from sdfgtool import SdfgError
from support import EXAMPLES
from support import sdfgtool as command

PREFIX_SUM = "def prefix(A: float64[N]):\n    for i in range(1, N):\n        A[i] += A[i - 1]\n"
KERNEL = EXAMPLES / "softmax" / "dace2.sdfg"


@pytest.mark.parametrize("name", ["python.md", "structures.md"])
def test_the_examples_of_the_manual(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Path(__file__).parents[2] / "docs" / name
    failed, attempted = doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert attempted and not failed


def test_importing_loads_nothing_and_loading_needs_no_numpy():
    script = f"""
import sys, sdfgtool
assert sorted(name for name in sys.modules if name.startswith("sdfgtool")) == ["sdfgtool", "sdfgtool.errors"]
sdfgtool.loads({PREFIX_SUM!r}).dumps(), sdfgtool.Builder
assert not {{"numpy", "click", "jinja2", "sdfgtool.transforms"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_exported_names():
    assert " ".join(sdfgtool.__all__) == "Builder Program SdfgError jit load load_built loads on_stream validate"
    assert all(getattr(sdfgtool, name).__name__ == name for name in sdfgtool.__all__)


def test_the_bytes_are_those_of_the_command():
    expected = command("transform", KERNEL, "-t", "Simplify", "--recipe", "tile").stdout
    assert sdfgtool.load(KERNEL).replay("tile").simplify().dumps() == expected


@pytest.mark.parametrize(
    ("words", "call"),
    [
        (["show", "absent.py"], lambda: sdfgtool.load("absent.py")),
        (["show", "bad.py"], lambda: sdfgtool.load("bad.py")),
        (["replay", "good.py", "absent"], lambda: sdfgtool.load("good.py").replay("absent")),
        (["replay", "good.py", "refused.json"], lambda: sdfgtool.load("good.py").replay(Path("refused.json"))),
        (["codegen", "good.py", "--backend", "cup"], lambda: sdfgtool.load("good.py").codegen("cup")),
    ],
)
def test_errors_are_those_of_the_command(words, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.py").write_text(PREFIX_SUM)
    Path("bad.py").write_text(PREFIX_SUM.replace("A[i - 1]", "B[i]"))
    Path("refused.json").write_text(
        json.dumps([{"transformation_type": "LoopToMap", "subgraph": {"0": {"loop": "i"}}}])
    )
    with pytest.raises(SdfgError) as raised:
        call()
    done = command(*words, cwd=tmp_path)
    assert (f"sdfgtool: {raised.value}\n", raised.value.status) == (done.stderr, done.returncode)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: sdfgtool.load(PREFIX_SUM), "sdfgtool.loads reads the content"),
        (lambda _: sdfgtool.load(7), "expected a path, found int"),
        (lambda _: sdfgtool.loads(KERNEL), "expected text or bytes"),
        (lambda _: sdfgtool.Program("x"), "comes from sdfgtool.load"),
        (lambda _: sdfgtool.load_built(EXAMPLES), "not a folder from `sdfgtool build`"),
        (lambda program: program.dumps("txt"), "did you mean text"),
        (lambda program: program.transform("LoopTilng i"), "did you mean LoopTiling"),
        (lambda program: program.transform(["LoopToMap i"]), "a step is an object"),
        (lambda program: program.replay(7), "a recipe is an array of steps"),
        (lambda program: program.compile("interpret")(np.zeros(3, int)), "A must hold float64"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(SdfgError, match=message):
        call(sdfgtool.loads(PREFIX_SUM))


def test_a_skipped_step_is_a_warning_at_the_callers_line():
    program = sdfgtool.loads(PREFIX_SUM)
    with pytest.warns(UserWarning, match="step 1 .LoopToMap.: skipped: refused") as caught:
        tiled = program.transform("LoopToMap i", "LoopTiling i tile_size=4", skip_inapplicable=True)
    assert caught[0].filename == __file__
    assert [step["transformation_type"] for step in tiled.history] == ["LoopTiling"]


def test_a_program_is_a_value():
    program = sdfgtool.loads(PREFIX_SUM)
    tiled = program.transform("LoopTiling i tile_size=4")
    tiled.history[0]["parameters"]["tile_size"] = 8
    assert program.transform(*tiled.history) == tiled != program and not program.history
    assert len({tiled, pickle.loads(pickle.dumps(tiled)), copy.deepcopy(tiled)}) == 1
    assert repr(tiled) == "<Program prefix(A: float64[N], N: int64) after 1 step>"
    with pytest.raises(AttributeError, match="never changes"):
        program.name = "other"


@pytest.mark.parametrize("form", ["native", "text", "docc", "dace", "dace1"])
def test_each_format_loads_again(form, tmp_path):
    sdfgtool.loads(PREFIX_SUM).save(tmp_path / "saved", to=form)
    with (tmp_path / "saved").open() as file:
        function = sdfgtool.load(file).compile("interpret")
    function(A=(array := np.ones(4)), N=4)
    assert array.tolist() == [1, 2, 3, 4]


def test_validate_lists_errors_and_warnings():
    (error,) = sdfgtool.validate(io.StringIO(PREFIX_SUM.replace("A[i - 1]", "y")))
    assert (error.severity, error.message, error.element_id, error.source.line) == ("error", "unknown name y", 2, 3)
    (warning,) = sdfgtool.validate(sdfgtool.loads(PREFIX_SUM.replace("range", "map_range")))
    assert warning.severity == "warning" and "conflict" in warning.message
    assert sdfgtool.validate(KERNEL) == []


def test_build_and_load_built(tmp_path):
    program = sdfgtool.loads(PREFIX_SUM)
    program.build(tmp_path)
    function = sdfgtool.load_built(tmp_path)
    function(array := np.ones(3))
    assert array.tolist() == [1, 2, 3] and repr(function) == "<compiled prefix(A: float64[N], N: int64)>"
    assert (tmp_path / "prefix.cpp").read_text() == program.codegen()


def test_deep_programs_load_and_pythons_settings_stay():
    before = sys.getrecursionlimit(), gc.get_threshold()
    program = sdfgtool.loads(f"def f(A: float64[1]):\n    A[0] = {' + '.join(['A[0]'] * 600)}")
    assert str(program).count("+") == 599 and (sys.getrecursionlimit(), gc.get_threshold()) == before


@pytest.mark.parametrize("method", ["dumps", "compile", "codegen"])
def test_a_format_or_backend_that_is_no_string_gets_a_message(method):
    with pytest.raises(sdfgtool.SdfgError, match="must be a string, not list"):
        getattr(sdfgtool.loads("def f(A: float64[1]):\n A[0] = 1"), method)([])
