"""A plain install lacks the packages of the extras."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

import sdfgtool
from sdfgtool.cli.main import cli
from sdfgtool.errors import MissingFromMachine

PROGRAM = "def f(A: float64[N]):\n    for i in range(N):\n        A[i] = 1"
ADVICE = r"an SVG picture needs the package quickjs-ng, which is not installed; .* '\.\[svg\]'"


def test_only_an_svg_needs_quickjs(tmp_path, monkeypatch):
    def view(name):
        return CliRunner().invoke(cli, ["view", "-o", str(tmp_path / name)], PROGRAM, catch_exceptions=False)

    monkeypatch.setitem(sys.modules, "quickjs", None)
    with pytest.raises(MissingFromMachine, match=ADVICE):
        view("f.svg")
    assert view("f.html").exit_code == view("f.dot").exit_code == 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["f.dot", "f.html"]
    with pytest.warns(UserWarning, match=ADVICE):
        assert sdfgtool.loads(PROGRAM)._repr_svg_() is None


@pytest.mark.long
def test_no_command_imports_the_package_of_an_extra():
    code = (
        "import sys; sys.modules |= dict.fromkeys(['quickjs', 'sympy', 'dace', 'gt4py', 'dask', 'mpi4py', 'cupy'])\n"
        "from sdfgtool.cli.main import main; main()"
    )
    for words in (["--help"], ["analyze", "--json"], ["optimize"], ["run", "-D", "N=3"]):  # The first loads them all.
        done = subprocess.run([sys.executable, "-c", code, *words], input=PROGRAM, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
