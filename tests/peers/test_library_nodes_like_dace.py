"""Library nodes give DaCe 2's results: whole or expanded, after each format and `optimize`, and back in DaCe."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sdfgtool
from peers.test_dace_runs_exports import SETTINGS
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import every
from support import assert_same, run

SCRIPT = Path(__file__).with_name("dace_library_programs.py")
NAMES = """
    extreme_indices reductions movements sparse_products stencils factorizations fourier_transforms blas_calls
    symbolic_sizes other_expansions cpp_run_time narrow_floats
"""
pytestmark = pytest.mark.skipif("DACE_PYTHON" not in os.environ, reason="needs DaCe in DACE_PYTHON: make test-peers")


def in_dace(task, path):
    command = [os.environ["DACE_PYTHON"], SCRIPT, task, path.parent, path.name]
    subprocess.run(command, cwd=path.parent, check=True, env=os.environ | SETTINGS)
    assert not (fault := path.with_suffix(".txt")).exists(), fault.read_text()


@pytest.fixture(scope="module", params=NAMES.split())
def case(request, tmp_path_factory):
    in_dace("build", path := tmp_path_factory.mktemp(request.param) / request.param)
    return path


@pytest.fixture(params=[".sdfg", ".expanded"])
def program(request, case):
    program, findings = files.check(case.with_suffix(request.param).read_bytes(), case.name)
    assert not [each for each in findings if each.severity == "error" or "not runnable" in each.message]
    return program


def assert_like_dace(program, backend, case):
    values = {name: value if value.ndim else value[()] for name, value in np.load(case.with_suffix(".in.npz")).items()}
    assert_same(run(program, backend, **run(program, backend, **values)), np.load(case.with_suffix(".out.npz")))


def test_results_are_daces(program, case):
    for form in ("text", "native"):
        program = files.read(files.write(program, form), case.name)
    if not every(Foreign, program.body):
        assert_like_dace(program, "interpret", case)
    assert_like_dace(program, "cpu", case)


def test_optimize_keeps_them(case):
    optimized = sdfgtool.load(case.with_suffix(".sdfg")).optimize()
    optimized.save(path := case.with_suffix(".optimized"))
    assert_like_dace(files.read(path.read_bytes(), case.name), "cpu", case)


def test_dace_computes_the_same_from_our_export(program, case):
    case.with_suffix(".export").write_bytes(files.write(program, "dace"))
    case.with_suffix(".again.npz").unlink(missing_ok=True)
    in_dace("rerun", case)
    assert_same(np.load(case.with_suffix(".again.npz")), np.load(case.with_suffix(".out.npz")))
