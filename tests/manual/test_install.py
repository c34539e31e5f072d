"""Installs the project into a clean environment, and runs the README's example outside the checkout.

PYTHONS lists other interpreters to try, with spaces between them. The package index must be in reach.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import EXAMPLES

pytestmark = pytest.mark.long

ROOT = EXAMPLES.parent
COMPILERS = [name for name in ("g++", "clang++", "clang++-19") if shutil.which(name)]
CALL = """
import numpy as np
A, B, C = np.ones((3, 4)), np.ones((4, 5)), np.ones((3, 5))
{example}
assert (C == 9).all() and "site-packages" in sdfgtool.__file__
"""


@pytest.fixture(autouse=True)
def _without_other_packages(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The wheel is built from the sdist, and both from the last commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    folder = tmp_path_factory.mktemp("dist")
    check("git", "clone", ROOT, folder / "clone")
    check(sys.executable, "-m", "build", "--outdir", folder, folder / "clone")
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("python", [sys.executable, *os.environ.get("PYTHONS", "").split()])
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_readme_works_once_installed(kind, python, sources, tmp_path):
    check(python, "-m", "venv", tmp_path / "env")
    check(tmp_path / "env/bin/pip", "install", "--no-compile", sources[kind])
    shutil.copy(EXAMPLES / "gemm_loops/dace2.sdfg", tmp_path / "in.sdfg")
    *_, commands, example = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    commands = re.sub(r"^sdfgtool edit .*", "", commands, flags=re.M)  # It waits for a user.
    for compiler in COMPILERS:
        variables = os.environ | {"PATH": f"{tmp_path}/env/bin:{os.environ['PATH']}", "CXX": compiler, "CXXFLAGS": ""}
        check("bash", "-euo", "pipefail", "-c", commands, cwd=tmp_path, env=variables)
        check("python", "-c", CALL.format(example=example), cwd=tmp_path, env=variables)


@pytest.mark.skipif("EXTRAS" not in os.environ, reason="installs DaCe twice: make test-peers")
@pytest.mark.parametrize(("kind", "pins"), [("wheel", []), ("git", ["dace==2.0.0a10"])])
def test_the_extra_dace_works_once_installed(kind, pins, sources, tmp_path):
    """With the newest DaCe, and with the one that GT4Py pins."""
    source = (
        sources[kind].as_uri() if kind == "wheel" else sources[kind].replace("://", "://localhost")
    )  # For old pips.
    check(sys.executable, "-m", "venv", tmp_path / "env")
    check(tmp_path / "env/bin/pip", "install", f"sdfgtool[dace] @ {source}", *pins, "pytest")
    tests = shutil.copytree(ROOT / "tests", tmp_path / "tests")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    options = ["--long", "--import-mode=importlib", "-o", f"pythonpath={tests}", "-q"]
    check(tmp_path / "env/bin/python", "-c", "import dace")  # Else the tests would be skipped.
    check(tmp_path / "env/bin/pytest", *options, tests / "frontends", cwd=tmp_path)
