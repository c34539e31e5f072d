"""The Makefile, the C program and the CI script of examples/pipeline."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import EXAMPLES

pytestmark = pytest.mark.long


@pytest.fixture
def shell(tmp_path):
    folder = shutil.copytree(EXAMPLES / "pipeline", tmp_path / "a café", ignore=shutil.ignore_patterns("build"))
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "MAKEFLAGS": ""}
    return lambda line: subprocess.run(line, shell=True, cwd=folder, env=variables, capture_output=True, text=True)


def test_make_builds_a_c_program_and_follows_the_recipe(shell):
    assert shell("make -s >/dev/null && build/caller").stdout == "58 64\n139 154\n"
    assert shell("make -q").returncode == 0
    assert "replay" in shell("touch programs/gemm_loops.json && make -n").stdout


def test_the_ci_script_passes_and_stops_at_a_bad_recipe(shell):
    done = shell("OMP_NUM_THREADS=1 MAX_SLOWDOWN=100000% sh ci.sh")  # Tests do not judge speed.
    assert done.returncode == 0 and "verified on" in done.stderr
    done = shell("sed -i s/Parallelize/Paralyze/ programs/gemm_loops.json && sh ci.sh")
    assert done.returncode == 1 and "did you mean Parallelize" in done.stderr
