"""Given the very objects that DaCe gets, we leave in them what DaCe 2 does, and so does DaCe running our export."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from peers.test_dace_runs_exports import SETTINGS

SCRIPT = Path(__file__).with_name("dace_data.py")
# The interpreter runs no C++, and needs the lengths of all arrays.
NOT_INTERPRETED = ("use --backend cpu", "which the pointer A does not tell")


@pytest.mark.skipif("DACE_PYTHON" not in os.environ, reason="needs DaCe in DACE_PYTHON: make test-peers")
def test_results_are_daces(tmp_path):
    theirs = os.environ["DACE_PYTHON"]
    packages = subprocess.check_output([theirs, "-c", "import site; print(site.getsitepackages()[0])"], text=True)
    both = {"PYTHONPATH": packages.strip()}
    for python, tasks, variables in (
        (theirs, "save,dace", {}),
        (sys.executable, "interpret,text,optimized,write", both),
        (theirs, "export", {}),
    ):
        subprocess.run(
            [python, SCRIPT, tasks, tmp_path], cwd=tmp_path, check=True, env=os.environ | SETTINGS | variables
        )
    failures = {path.stem: path.read_text() for path in tmp_path.glob("*.txt")}
    excused = {
        name
        for name, text in failures.items()
        if name.endswith(".interpret") and any(each in text for each in NOT_INTERPRETED)
    }
    assert {name: text for name, text in failures.items() if name not in excused} == {}
    names = [path.stem for path in tmp_path.glob("*.sdfg")]
    assert names
    for name in names:
        expected = np.load(tmp_path / f"{name}.dace.npz")
        for run in {f"{name}.{way}" for way in ("interpret", "text", "optimized", "export")} - excused:
            found = np.load(tmp_path / f"{run}.npz")
            for key in expected:
                np.testing.assert_allclose(found[key], expected[key], 1e-6, err_msg=run)
