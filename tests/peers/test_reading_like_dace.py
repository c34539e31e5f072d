"""We compute from a file what DaCe 2 and DaCe 1 do, and so does DaCe from our export of it; or else we say so."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from peers.test_dace_runs_exports import SETTINGS, version
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import every
from sdfgtool.runtime.executable import executable_for

SCRIPT = Path(__file__).with_name("dace_programs.py")
# The programs on which we differ, each with what `validate` says.
DIFFERENT = {
    "columns_to_other_columns": "reshapes strided data",
    "connector_of_integers_on_floats": "sees the float64 of A as int64",
    "output_that_is_narrower": "sees the int64 of B as int32",
    "ceiling_of_floats": "ceiling of a floating-point number",
    "unordered_write_and_read": "no edge orders this write",
}


def differences(found, path):
    expected = np.load(path)
    return [name for name in expected if not np.allclose(found[name], expected[name], 1e-9, 1e-12, equal_nan=True)]


def after_two_calls(program, inputs):
    values = {name: value.copy(order="K") if value.ndim else value[()] for name, value in np.load(inputs).items()}
    function = executable_for(program, "cpu" if every(Foreign, program.body) else "interpret")
    for _ in range(2):
        function(**values)
    return values


@pytest.mark.parametrize("peer", [version("dace", "DACE_PYTHON"), version("dace1", "DACE1_PYTHON")])
def test_results_are_daces(peer, tmp_path):
    form, python = peer

    def in_dace(task):
        subprocess.run([python, SCRIPT, task, tmp_path], cwd=tmp_path, check=True, env=os.environ | SETTINGS)

    in_dace("build")
    results = {path.name.removesuffix(".out.npz"): path for path in sorted(tmp_path.glob("*.out.npz"))}
    assert len(results) > 2 * len(list(tmp_path.glob("*.txt"))), "DaCe ran too few of the programs"
    faults, exported = {}, []
    for name, expected in results.items():
        program, findings = files.check((tmp_path / f"{name}.sdfg").read_bytes(), name)
        if name in DIFFERENT:
            assert any(DIFFERENT[name] in finding.message for finding in findings), name
        elif findings.errors:  # DaCe 1 makes a local of an undeclared symbol, and then indexes by that.
            assert (form, name) == ("dace1", "symbol_assigned"), findings
        else:
            stored = files.read(files.write(program, "native"), name)
            faults[name] = differences(after_two_calls(stored, tmp_path / f"{name}.in.npz"), expected)
            (tmp_path / f"{name}.export").write_bytes(files.write(program, form))
            exported.append(name)
    in_dace("rerun")
    for name in exported:
        path = tmp_path / f"{name}.again.npz"
        faults[f"{name}, exported"] = differences(np.load(path), results[name]) if path.exists() else ["does not run"]
    assert {name: fault for name, fault in faults.items() if fault} == {}
