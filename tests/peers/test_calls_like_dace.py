"""Callbacks, and MPI on four ranks, give what DaCe 2 gives. So does DaCe from our exports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from messaging import mpiexec, needs_mpi

from peers.test_dace_runs_exports import SETTINGS

pytestmark = [needs_mpi, pytest.mark.skipif(not os.environ.get("DACE_PYTHON"), reason="needs DaCe: make test-peers")]


@pytest.mark.parametrize(("kind", "ranks", "programs"), [("callbacks", 1, 2), ("messages", 4, 3)])
def test_results_are_daces(kind, ranks, programs, tmp_path):
    python = Path(os.environ["DACE_PYTHON"])
    packages = subprocess.check_output([python, "-c", "import site; print(site.getsitepackages()[0])"], text=True)
    path = os.pathsep.join((str(Path(sys.executable).parent), str(python.parent), os.environ["PATH"]))
    script = Path(__file__).with_name("dace_calls.py")
    done = mpiexec(
        ranks, "-m", "mpi4py", script, kind, cwd=tmp_path, PYTHONPATH=packages.strip(), PATH=path, **SETTINGS
    )
    assert (done.returncode, done.stdout.count("same:")) == (0, programs), done.stdout + done.stderr
