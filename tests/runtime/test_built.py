"""A built folder, called from Python and from C."""

import ctypes.util
import gc
import json
import platform
import shutil
import subprocess

import numpy as np
import pytest

from sdfgtool.errors import BadArgument, InvalidProgram, MissingFromMachine, RunFailed
from sdfgtool.runtime import built
from sdfgtool.runtime.built import load_built
from sdfgtool.runtime.folder import build_folder
from support import parse

PRODUCT = parse("""
    def product(A: float64[N, K], B: float64[K, M], alpha: float64, __return: float64[N, M]):
        __return = einsum("ik,kj->ij", A, B, alpha=alpha)
""")
A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)


@pytest.fixture
def folder(tmp_path):
    build_folder(PRODUCT, tmp_path / "built")
    return tmp_path / "built"


def test_a_moved_folder_needs_no_compiler(folder, tmp_path, monkeypatch):
    moved = folder.rename(tmp_path / "moved")
    for variable in ("PATH", "CXX", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "nothing"))
    product = load_built(moved)
    np.testing.assert_array_equal(product(A, B, alpha=2), 2 * A @ B)
    with pytest.raises(BadArgument, match="one given twice"):
        product(A, B, A=A, alpha=2)


def test_a_failed_build_leaves_no_copy_of_blas(tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-Dint64_t=} -Wfatal-errors")
    with pytest.raises(RunFailed, match="could not compile"):
        build_folder(PRODUCT, tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


def test_a_rebuild_at_the_same_path_loads_the_new_code(tmp_path):
    functions = []
    for value in (1, 2):
        build_folder(parse(f"def f(__return: int64[1]): __return[0] = {value}"), tmp_path)
        functions.append(load_built(tmp_path))
    assert [function()[0] for function in functions] == [1, 2]


def test_a_readied_call_keeps_its_arrays_alive(folder):
    product, result = load_built(folder), np.zeros((1, 1))
    given = {"A": np.ones((1, 10**5)), "B": np.ones((10**5, 1)), "alpha": 1, "__return": result}
    call = product.launcher(product.signature.bind(given))
    del given
    gc.collect()
    call()
    assert result[0, 0] == 10**5


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86-64 CPU")
def test_the_cpu_is_checked_before_loading(tmp_path, monkeypatch):
    program = parse("def f(__return: int64[1]): __return[0] = 7")
    monkeypatch.setenv("CXXFLAGS", "-march=x86-64-v2")
    for arch in ("x86-64", "x86-64-v3"):
        build_folder(program, tmp_path / arch, arch=arch)
    monkeypatch.setattr(built, "cpu_features", set)
    assert load_built(tmp_path / "x86-64")()[0] == 7
    with pytest.raises(MissingFromMachine, match=r"built for a CPU with .*avx2"):
        load_built(tmp_path / "x86-64-v3")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"version": 99}, InvalidProgram, "format version 99"),
        ({"format": "other"}, InvalidProgram, "is not sdfgtool's"),
        ({"library": "gone.so"}, InvalidProgram, "it lacks gone.so"),
        ({"library": "product.h"}, InvalidProgram, "has changed since the build"),
        ({"machine": "vax"}, MissingFromMachine, "was built for vax"),
        ({"entry": "gone"}, MissingFromMachine, "cannot load"),
    ],
)
def test_a_damaged_folder(folder, change, error, message):
    manifest = folder / "build.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(error, match=message):
        load_built(folder)


@pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed")
def test_a_c_program_includes_the_header_and_links_the_library(folder, tmp_path):
    (tmp_path / "caller.c").write_text("""
        #include <stdio.h>
        #include "product.h"
        int main(void) {
            const double A[] = {1, 2, 3, 4}, B[] = {5, 6, 7, 8};
            double C[4];
            int status = sdfg_product(A, B, 10, C, 2, 2, 2);
            printf("%g %g %g %g", C[0], C[1], C[2], C[3]);
            return status;
        }
    """)
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lproduct"]
    subprocess.run(["cc", "caller.c", "-o", "caller", *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "caller") == b"190 220 430 500"


@pytest.mark.skipif(not ctypes.util.find_library("openblas"), reason="the system has no OpenBLAS")
def test_the_system_blas(tmp_path, monkeypatch):
    monkeypatch.setenv("SDFGTOOL_BLAS", f"-l:{ctypes.util.find_library('openblas')}")
    build_folder(PRODUCT, tmp_path)
    assert json.loads((tmp_path / "build.json").read_text())["packages"] == []
    np.testing.assert_array_equal(load_built(tmp_path)(A, B, 1), A @ B)
