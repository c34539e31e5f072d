"""A built folder, used from Fortran, C, CMake and pkg-config, in another place and on other CPUs."""

import json
import os
import platform
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from sdfgtool.backends.cpu.features import FEATURES
from sdfgtool.backends.cpu.toolchain import blas_folder
from sdfgtool.backends.cxx.fortran import fortran_module
from sdfgtool.backends.interface import Probes
from sdfgtool.errors import BadArgument, MissingFromMachine
from sdfgtool.runtime import built
from sdfgtool.runtime.folder import build_folder
from support import EXAMPLES, parse, sdfgtool

STRICT_FORTRAN = "gfortran", "-std=f2008", "-pedantic", "-Wall", "-Wno-intrinsic-shadow", "-Werror"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86-64 CPUs")


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {', '.join(tools)}")


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("array", "dimensions"),
    [
        ("float64[N, M, 3]", "3, M, N"),
        ("float64[N + 1, 1, 2 * M - 1]", "2*M - 1, 1, N + 1"),
        ("float64[N // 2, M]", "M, *"),
        ("float64[N, M // 2]", "*"),
        ("float64[...]", "*"),
        ("array(float64[N, M], strides=[1, N])", "N, M"),
        ("array(float64[N, M, 4], strides=[4, 4 * N, 1])", "4, N, M"),
        ("array(float64[N, M], strides=[S, 1])", "S, N"),
        ("array(float64[N, M, 3], strides=[4 * S, 4, 1])", "4, S, N"),
        ("array(float64[N, M], strides=[S, T])", "*"),
        ("array(float64[N], strides=[2])", "*"),
    ],
)
def test_dimensions_are_in_fortrans_order(array, dimensions):
    assert f"intent(in) :: A({dimensions})\n" in fortran_module(parse(f"def f(A: {array}): pass"), "sdfg_f")


@needs("gfortran")
def test_fortran_passes_each_type_under_awkward_names(tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O0")
    name, many = "x" * 99, ", ".join(f"{'y' * 70}{number}: int32" for number in range(40))
    program = parse(f"""
        def {name}(
            A: complex128[n, N], a: uint8, c_double: bool, end: complex64, _a: float16, größe: uint64[1], a_2: float32,
            {many}, N: int64, n: int64,
        ):
            A[1, 0] = end * a + a_2 + _a if c_double else 0
            A[0, 2] = größe[0] / 2 + {"y" * 70}39
    """)
    build_folder(program, tmp_path)
    (tmp_path / "main.f90").write_text(f"""
        use, intrinsic :: iso_c_binding
        use {name[:63]}, only: &
            f => {f"sdfg_{name}"[:63]}
        complex(c_double_complex) :: z(3, 2) = 0
        if (f(z, 200, .true._c_bool, (1., 2.), transfer(int(z"3c00"), 1.), [-1_c_int64_t], 0.5, &
            {"0, " * 39}&
            2048, 3_c_int64_t, 2_c_int64_t) /= 0) error stop 1
        if (abs(z(1, 2) - (201.5d0, 400d0)) > 0 .or. abs(z(3, 1) - 2d0**63 - 2048) > 0) error stop 2
        end
    """)
    output(*STRICT_FORTRAN, "-c", f"{name}.f90", cwd=tmp_path)
    output("gfortran", "-ffree-line-length-none", "main.f90", "-L.", f"-l{name}", "-Wl,-rpath,.", cwd=tmp_path)
    output("./a.out", cwd=tmp_path)


@pytest.mark.long
@needs("gfortran", "cmake", "pkg-config")
@pytest.mark.parametrize("arch", ["native", pytest.param("x86-64,native", marks=on_x86)])
def test_the_examples_call_blas_after_a_move_and_without_the_venv(tmp_path, arch):
    output(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    packages, theirs = next(venv.glob("lib/*/site-packages")), blas_folder().parents[1]
    for folder in theirs.glob("scipy_openblas32*"):
        shutil.copytree(folder, packages / folder.name)
    (packages / "rest.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    build = "build", EXAMPLES / "multiply.sdfg.py", "-o", tmp_path / "first", "--arch", arch
    output(venv / "bin/python", "-P", "-m", "sdfgtool", *build)
    shutil.rmtree(venv)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    for file in filter(Path.is_file, moved.rglob("*")):
        places = tmp_path, sys.prefix, os.environ["XDG_CACHE_HOME"]
        assert not [place for place in places if os.fsencode(place) in file.read_bytes()], file
    assert "OpenBLAS" in next(moved.glob("support/*LICENSE*")).read_text()

    flags = output("pkg-config", "--cflags", "--libs", "multiply", env=os.environ | {"PKG_CONFIG_PATH": str(moved)})
    output(*STRICT_FORTRAN, moved / "multiply.f90", EXAMPLES / "fortran/main.f90", *flags.split(), cwd=tmp_path)
    output("cmake", "-S", EXAMPLES / "cmake", "-B", tmp_path / "callers", f"-DCMAKE_PREFIX_PATH={moved}")
    output("cmake", "--build", tmp_path / "callers")
    for caller in ("a.out", "callers/from_fortran"):
        assert output(tmp_path / caller, env={}) == "Fortran has the product\n"
    assert output(tmp_path / "callers/from_c", env={}) == "C[7][3] is 4200\n"
    loading = subprocess.run(tmp_path / "a.out", env={"LD_DEBUG": "files"}, capture_output=True, text=True).stderr
    assert f"calling init: {moved}/support/libscipy_openblas" in loading

    without_package = f"""if True:
        import sys, numpy as np, sdfgtool
        sys.modules["scipy_openblas32"] = None
        sdfgtool.load_built({str(moved)!r})(np.ones((99, 99)), np.ones((99, 99)), C := np.empty((99, 99)))
        print(C[1, 2])
    """
    assert output(sys.executable, "-c", without_package) == "99.0\n"


def test_a_debug_build_is_for_one_cpu(tmp_path):
    with pytest.raises(BadArgument, match="is for one CPU, not for a, b"):
        build_folder(parse("def f(): pass"), tmp_path, arch="a, b", probes=Probes(debug=True))


WIDTH = """
def width(__return: int64[1]):
    foreign("bytes = __BIGGEST_ALIGNMENT__;", outputs={"bytes": __return[0]})
"""
CALLER = """
#include <stdio.h>
#include "width.h"
int main(void) {
    int64_t bytes = 0;
    const int status = sdfg_width(&bytes);
    printf("%s %d %d", sdfg_width_target() ? sdfg_width_target() : "none", status, (int)bytes);
}
"""
BYTES = {"x86-64-v2": 16, "x86-64-v3": 32, "x86-64-v4": 64}


@pytest.fixture(scope="module")
def for_three_cpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("width")
    archs = "--arch", "x86-64-v3,x86-64-v2", "--arch", "x86-64-v4"
    assert sdfgtool("build", "-o", folder, *archs, stdin=WIDTH, CXX="g++").returncode == 0
    (folder / "caller.c").write_text(CALLER)
    output("cc", "caller.c", "-Wall", "-Werror", "-L.", "-lwidth", f"-Wl,-rpath,{folder}", cwd=folder)
    return folder


@pytest.mark.long
@on_x86
def test_c_and_python_choose_the_same_target(for_three_cpus, monkeypatch):
    target, status, width = output(for_three_cpus / "a.out").split()
    assert (int(status), int(width), built.load_built(for_three_cpus)()[0]) == (0, BYTES[target], BYTES[target])
    for each in json.loads((for_three_cpus / "build.json").read_text())["targets"]:
        if BYTES[each["arch"]] <= BYTES[target]:
            monkeypatch.setattr(built, "cpu_features", lambda features=each["cpu_features"]: set(features))
            assert built.load_built(for_three_cpus)()[0] == BYTES[each["arch"]]
    monkeypatch.setattr(built, "cpu_features", set)
    with pytest.raises(MissingFromMachine, match=r"built for a CPU with .*sse4_2"):
        built.load_built(for_three_cpus)


@pytest.mark.long
@on_x86
@needs("qemu-x86_64")
@pytest.mark.parametrize(
    ("cpu", "expected"),
    [
        ("core2duo", "none 3 0"),
        ("Nehalem", "x86-64-v2 0 16"),
        ("Haswell", "x86-64-v3 0 32"),
        ("Haswell,-xsave", "x86-64-v2 0 16"),
        ("Haswell,-movbe", "x86-64-v2 0 16"),
    ],
)
def test_an_older_cpu_gets_an_older_target(for_three_cpus, cpu, expected):
    assert output("qemu-x86_64", "-cpu", cpu, for_three_cpus / "a.out") == expected


@pytest.mark.long
@on_x86
@needs("g++")
def test_the_bits_of_features_are_those_of_the_compilers_header():
    text = output("g++", "-dM", "-E", "-include", "cpuid.h", "-x", "c++", os.devnull)
    masks = {words[1]: words[2] for line in text.splitlines() if len(words := line.split(maxsplit=2)) == 3}
    for feature in FEATURES.values():
        if not feature.word.startswith("hwcap"):
            mask = masks["bit_" + {"SSE4A": "SSE4a"}.get(feature.macro, feature.macro)]
            assert mask.replace("u", "") == f"(1 << {feature.bit})", feature
