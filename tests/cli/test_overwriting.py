"""No output takes the place of an input, or of a program in another format, unless the user says so."""

import gzip
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import sdfgtool
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from support import EXAMPLES

TEXT = "def f(x: float64[N]):\n    for i in range(N):\n        x[i] = 1\n"
TILE = "-t 'LoopTiling i tile_size=4'"


@pytest.fixture(autouse=True)
def _originals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "gemm_loops/dace2.sdfg", "dace.sdfg")
    shutil.copy(EXAMPLES / "gemm_loops/docc.json", "docc.json")
    Path("packed.sdfgz").write_bytes(gzip.compress(Path("dace.sdfg").read_bytes()))
    Path("text.py").write_text(TEXT)
    Path("native.sdfg").write_text(sdfgtool.loads(TEXT).dumps())
    Path("steps.json").write_text('[{"transformation_type": "Simplify", "subgraph": {}, "parameters": {}}]')
    Path("link").symlink_to("dace.sdfg")
    Path("page.html").symlink_to("native.sdfg")
    Path("folder").mkdir()
    shutil.copy("dace.sdfg", "folder/program.sdfg")
    np.savez("in.npz", x=np.zeros(3))
    np.savez("folder/arguments.npz", x=np.zeros(3))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def fault_of(line):
    name, *words = shlex.split(line)
    return CliRunner().invoke(getattr(import_module(f"sdfgtool.cli.{name}"), name), words).exception


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simplify dace.sdfg -o dace.sdfg", "give --to dace to keep"),
        ("simplify docc.json -o folder/../docc.json", "give --to docc to keep"),
        ("simplify dace.sdfg -o link", "is a DaCe 2 program"),
        ("convert packed.sdfgz -o packed.sdfgz", "is a DaCe 2 program"),
        ("convert native.sdfg -o text.py", "give --to text to keep"),
        ("optimize text.py --record new.json -o dace.sdfg", "give --to dace"),
        (f"transform text.py {TILE} -o text.py", "give --to text"),
        ("replay text.py steps.json -o docc.json", "give --to docc"),
        ("history native.sdfg --undo 0 -o dace.sdfg", "give --to dace"),
        ("history native.sdfg --record native.sdfg", "overwritten by a recipe"),
        (f"transform text.py {TILE} --record new.json -o ./new.json", "two outputs"),
        ("transform text.py --recipe steps.json --to native -o steps.json", "also an input"),
        ("replay text.py steps.json -o steps.json", "also an input"),
        ("optimize text.py --inputs in.npz --record in.npz", "also an input"),
        ("show dace.sdfg -o dace.sdfg", "overwritten by a program in the text form"),
        ("codegen text.py -o text.py", "would be overwritten"),
        ("view native.sdfg -o page.html", "is a native program"),
        ("run text.py -o text.py", "overwritten by an archive"),
        ("run text.py --inputs folder -o folder/arguments.npz", "part of an input"),
        ("profile text.py -o dace.sdfg", "would be overwritten"),
        ("build folder/program.sdfg -o folder", "name another folder"),
    ],
)
def test_what_would_lose_a_file_is_refused_and_writes_nothing(line, message):
    before = contents()
    assert isinstance(fault := fault_of(line), BadArgument) and message in str(fault)
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "name"), [("simplify -o dace.sdfg", "dace.sdfg"), ("replay text.py - -o steps.json", "steps.json")]
)
def test_a_redirected_input_is_kept_too(line, name):
    before = contents()
    with Path(name).open() as stream:
        done = subprocess.run([sys.executable, "-m", "sdfgtool", *line.split()], stdin=stream, capture_output=True)
    assert done.returncode == 2 and b"would be overwritten" in done.stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("simplify dace.sdfg --to dace -o dace.sdfg", "dace"),
        ("simplify dace.sdfg --to native -o dace.sdfg", "native"),
        ("simplify native.sdfg -o native.sdfg", "native"),
        ("simplify dace.sdfg -o out", "native"),
        ("convert text.py --to docc -o out", "docc"),
        ("show dace.sdfg -o out", "text"),
        ("codegen text.py -o out", None),
        ("replay text.py steps.json --record steps.json", "recipe"),
        ("run text.py --backend interpret --inputs in.npz -o in.npz", "archive"),
        ("replay text.py steps.json --record /dev/null -o /dev/null", None),
    ],
)
def test_a_rule_can_be_run_again(line, kind):
    assert [fault_of(line), fault_of(line)] == [None, None]
    assert files.kind_at(Path(line.split()[-1])) == kind


def test_python_replaces_another_format_only_when_told():
    program, before = sdfgtool.load("dace.sdfg"), contents()
    with pytest.raises(sdfgtool.SdfgError, match='give to="dace" to keep its format'):
        program.save("link")
    with pytest.raises(sdfgtool.SdfgError, match="name another folder"):
        program.build("folder")
    assert contents() == before
    program.save("dace.sdfg", to="native")
    program.save("dace.sdfg")
    assert Path("dace.sdfg").read_text() == program.dumps()
