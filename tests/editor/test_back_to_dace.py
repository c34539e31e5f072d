"""A DaCe file that has been edited is still DaCe's to run."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sdfgtool.ir.nodes import Tasklet
from sdfgtool.ir.tree import every
from support import EXAMPLES, assert_same, run, sample

pytestmark = pytest.mark.long


def test_an_edited_file_runs_in_dace_with_its_maps_still_parallel(editor, tmp_path, monkeypatch):
    dace = pytest.importorskip("dace", reason="needs DaCe: make test-long")
    work = editor(original := EXAMPLES / "jacobi_2d/dace2.sdfg", "jacobi.sdfg")
    unedited, last = work.program, every(Tasklet, work.program.body)[-1]
    line = work.state()["shown"]["text"].splitlines()[work.state()["shown"]["lines"][last.id] - 1]
    work.do("change", address={"id": last.id}, name="statement", value=line.split("#")[0].strip().replace("0.2", "0.3"))
    work("save", name="jacobi.sdfg", form="dace", overwrites=True)

    def parallel_loops(path):
        return sum(
            code.clean_code.count("#pragma omp parallel for") for code in dace.SDFG.from_file(str(path)).generate_code()
        )

    assert parallel_loops(tmp_path / "jacobi.sdfg") == parallel_loops(original) > 0
    np.savez(tmp_path / "in.npz", **(inputs := sample(work.program, N=9, M=7, steps=2)))
    monkeypatch.setenv("DACE_compiler_cpu_args", "-fPIC -O0 -w")
    runner = Path(__file__).parents[1] / "peers/run_in_dace.py"
    subprocess.run([sys.executable, runner, "jacobi.sdfg", "in.npz", "out.npz"], cwd=tmp_path, check=True)
    found = np.load(tmp_path / "out.npz")
    assert_same(found, run(work.program, **inputs))
    assert not np.allclose(found["A"], run(unedited, **inputs)["A"])
