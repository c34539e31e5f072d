"""`run --capture`, and the commands that reuse what it saves."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from sdfgtool.cli.main import cli
from sdfgtool.errors import BadArgument, RunFailed, SdfgError

GATHER = """
def f(B: float64[N], U: float64[N], A: float64[N], at: int32[N]):
    T: float64[N]
    for t in range(3):
        for i in range(N):
            T[i] = A[at[i]] + t
    U[:] = T[:] * 2
    B[:] = U[:] + 1
"""
INTERPRET = ("--backend", "interpret")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXXFLAGS", "-O0")
    Path("f.py").write_text(GATHER)
    Path("longer.py").write_text(GATHER.replace("A: float64[N]", "A: float64[N + 1]"))
    arrays = {"B": np.zeros(3), "U": np.zeros(3), "at": np.array([2, 0, 1], np.int32)}
    np.savez("in.npz", A=np.array([10.0, 20, 30]), **arrays)
    np.savez("longer.npz", A=np.ones(4), **arrays)


def invoke(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def capture(*words):
    return invoke("run", "f.py", "--inputs", "in.npz", "--capture", "data", *INTERPRET, *words)


def test_a_capture_holds_the_arguments_from_before_the_call_and_each_write():
    assert "captured 4 writes" in capture("--watch", "T", "--watch", "B").stderr
    with np.load("data/arguments.npz") as saved:
        assert (saved["B"].tolist(), saved["N"]) == ([0, 0, 0], 3)
    expected = {"00001-T@2": [30, 10, 20], "00002-T@2": [31, 11, 21], "00003-T@2": [32, 12, 22]}
    expected["00004-B@5"] = [65, 25, 45]
    invoke("run", "f.py", "--capture", "data", *INTERPRET)
    assert {path.stem: np.load(path).tolist() for path in Path("data/writes").iterdir()} == expected
    capture("--watch", "U")
    assert [path.name for path in Path("data/writes").iterdir()] == ["00001-U@4.npy"]


def test_other_commands_reuse_it():
    capture()
    assert json.loads(invoke("profile", "f.py", "--capture", "data", "--json", *INTERPRET).stdout)["sizes"] == {"N": 3}
    assert invoke("verify", "f.py", "f.py", "--inputs", "data", *INTERPRET).stdout == "the same on 1 input\n"
    assert "at = [2 0 1]" in invoke("debug", "f.py", "--capture", "data", "-c", "print at").stdout
    assert "kept untuned" in invoke("optimize", "f.py", "--capture", "data", "--tune", "0").stderr


def test_a_stale_capture_is_noticed_and_taken_again_from_inputs():
    capture()
    before = Path("data/arguments.npz").read_bytes()
    for command in ("run", "profile"):
        with pytest.raises(BadArgument, match=r"no longer fits: A \(float64\[N \+ 1\]\) must have the shape \(4,\)"):
            invoke(command, "longer.py", "--capture", "data", *INTERPRET)
    assert Path("data/arguments.npz").read_bytes() == before
    again = ("profile", "longer.py", "--capture", "data", *INTERPRET)
    assert "took it again" in invoke(*again, "--inputs", "longer.npz").stderr
    assert invoke(*again).exit_code == 0


def test_seeded_data_is_made_again_at_other_sizes():
    Path("g.py").write_text("def g(A: float64[N]): A[:] = 1")
    invoke("run", "g.py", "--capture", "data", "-DN=2", *INTERPRET)
    assert "took it again" in invoke("run", "g.py", "--capture", "data", "-DN=5", *INTERPRET).stderr
    assert json.loads(invoke("run", "g.py", "--capture", "data", "--json", *INTERPRET).stdout)["sizes"] == {"N": 5}


def test_a_failed_call_leaves_its_capture():
    np.savez("in.npz", A=np.ones(1), B=np.ones(1), U=np.ones(1), at=np.array([7], np.int32))
    with pytest.raises(RunFailed):
        capture()
    assert "A[7] is out of bounds" in invoke("debug", "f.py", "--capture", "data", "-c", "continue").stdout


def test_verify_names_the_first_container_and_index_that_differ():
    Path("wrong.py").write_text(GATHER.replace("+ t", "+ t + (t > 0 and i == 1)"))
    words = ("verify", "f.py", "wrong.py", "--capture", "data", "--json", *INTERPRET)
    capture()
    done = invoke(*words)
    difference = json.loads(done.stdout)["difference"]
    assert (done.exit_code, difference["container"], difference["index"]) == (1, "U", [1])
    capture("--watch", "T")
    difference = json.loads(invoke(*words).stdout)["difference"]
    assert (difference["container"], difference["index"]) == ("T", [1])
    assert difference["problem"].startswith("after write 2 of 3, by loop i (id 2), T[1] is 12.0 instead of 11.0")


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({}, ["profile", "--capture", "data"], "there is no capture in data"),
        ({}, ["run", "--watch", "T"], "needs --capture"),
        ({}, ["run", "--capture", "data", "--inputs", "in.npz", "--watch", "TT"], "did you mean T"),
        ({}, ["run", "--capture", "data", "--inputs", "in.npz", "--watch", "A"], "nothing to watch"),
        ({"arguments.npz": "mine"}, ["run", "--capture", "data", "--inputs", "in.npz"], "would be lost"),
        ({"capture.json": "{}"}, ["run", "--capture", "data", "--inputs", "in.npz"], "capture.json: "),
        (
            {"capture.json": '{"format": "sdfgtool-capture", "version": 2}'},
            ["profile", "--inputs", "data"],
            "version 2",
        ),
    ],
)
def test_mistakes_change_nothing(files, words, message):
    Path("data").mkdir()
    for name, content in files.items():
        Path("data", name).write_text(content)
    with pytest.raises(SdfgError, match=message):
        invoke(*words, "f.py", *INTERPRET)
    assert {path.name: path.read_text() for path in Path("data").iterdir()} == files


def test_a_damaged_capture_says_how_to_take_it_again():
    invoke("run", "f.py", "--inputs", "in.npz", "--capture", "kept", *INTERPRET)
    Path("kept/arguments.npz").write_text("junk")
    with pytest.raises(BadArgument, match="is damaged; give --inputs"):
        invoke("debug", "f.py", "--capture", "kept", "-c", "continue")
    assert "took it again" in invoke("run", "f.py", "--inputs", "in.npz", "--capture", "kept", *INTERPRET).stderr


def test_a_definition_overrides_a_captured_scalar_for_one_call():
    Path("g.py").write_text("def g(A: float64[N], scale: float64):\n    A[:] = A[:] * scale\n")
    np.savez("g.npz", A=np.ones(2), scale=2.0)
    invoke("run", "g.py", "--inputs", "g.npz", "--capture", "data", *INTERPRET)
    assert "[5. 5.]" in invoke("run", "g.py", "--capture", "data", "-D", "scale=5", *INTERPRET).stdout
    with pytest.raises(BadArgument, match="would change the capture"):
        invoke("run", "g.py", "--capture", "data", "-D", "scale=5", "--watch", "A", *INTERPRET)
    assert "[2. 2.]" in invoke("run", "g.py", "--capture", "data", *INTERPRET).stdout
