"""C++ tasklets in kernels: their helpers exist on the device, and a call of a host function is an error."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from emulating import Emulated
from sdfgtool.backends.gpu.dialects import Cuda
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.ir.expr import COMPLEX_MATH, MATH, PREDICATES
from support import assert_same, parse, run, sdfgtool

VENDORS = pytest.mark.parametrize(("backend", "compiler"), [("cuda", "nvcc"), ("hip", "hipcc")])
HOST_CALL = """
def f(A: float64[N]):
    global_code("double twice(double x) { return 2 * x; }")
    for i in map_range(N, schedule="gpu_device"):
        foreign("double y = a;\\nb = twice(y);", inputs={"a": A[i]}, outputs={"b": A[i]})
"""
ON_COMPLEX = [
    *(f"{left} {sign} {right}" for sign in "+-*/" for left, right in (("z", "w"), ("z", "x"), ("x", "w"))),
    *(f"dace::math::{name}(z)" for name in ("conj", "abs", "real", "imag", *COMPLEX_MATH)),
    *("Abs(z)", "-z", "std::arg(z)", "std::norm(z)", "(z *= w)", "dace::math::ipow(w, 3)"),
    *(f"dace::math::pow(w, {exponent})" for exponent in ("z", "x", "2")),
    "Abs(dace::complex64(x, x))",
]
ON_REAL = [
    *(
        f"dace::math::{name}({', '.join([each] * arity)})"
        for name, arity in MATH.items()
        for each in ("x", "float(x)", "n")
    ),
    *(f"dace::math::{name}({each})" for name in (*PREDICATES, "abs", "fabs", "ifloor") for each in ("x", "n")),
    *(
        f"{name}({pair})"
        for name in ("min", "max", "Min", "Max", "py_floor", "py_mod", "dace::math::pow")
        for pair in ("x, n", "n, 3")
    ),
    *("Abs(x)", "Abs(n)", "Abs(float(x))", "int_floor(n, 2)", "int_ceil(n, 2)", "dace::math::ipow(x, n)"),
]


def computing(values, schedule="gpu_device"):
    code = " ".join(f"r[{at}] = dace::complex128({value});" for at, value in enumerate(values))
    return parse(f"""
        def f(Z: complex128[N, 2], X: float64[N], K: int64[N], R: complex128[N, {len(values)}]):
            for i in map_range(N, schedule="{schedule}"):
                foreign("{code}", inputs={{"z": Z[i, 0], "w": Z[i, 1], "x": X[i], "n": K[i]}}, outputs={{"r": R[i, :]}})
    """)


def test_complex_helpers_give_the_values_of_the_host(monkeypatch):
    monkeypatch.setenv("NVCC", "not-installed")
    given = {
        "Z": np.array([[0.5 + 2j, -1 + 0.25j], [-3 - 1j, 2 + 0j]]),
        "X": np.array([1.5, -0.75]),
        "K": np.array([1, 2]),
    }
    given["R"] = np.zeros((2, len(ON_COMPLEX)), complex)
    assert_same(Emulated(computing(ON_COMPLEX))(**given), run(computing(ON_COMPLEX, "sequential"), "cpu", **given))


def test_nvcc_is_told_to_refuse_host_calls():
    assert "-Werror=cross-execution-space-call" in Cuda().command(["nvcc"], ["sm_80"], is_strict=False)


@pytest.mark.long
@VENDORS
def test_every_helper_compiles_for_the_device(backend, compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    values, chosen = [*ON_COMPLEX, *ON_REAL], compiling_backend(backend)
    code = chosen.generate(computing(values))
    (source := tmp_path / f"f{code.suffix}").write_text(code.source)
    command = [*chosen.toolchain(code, chosen.dialect.usual_arch).command, *chosen.dialect.device_only, source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if backend == "cuda":
        assert (tmp_path / "f.ptx").read_text().count("st.global") >= len(values)


@pytest.mark.long
@VENDORS
@pytest.mark.parametrize("command", [("build", "-o", "out"), ("run", "--emulate")])
def test_a_host_call_in_a_kernel_is_refused(backend, compiler, command, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    done = sdfgtool(*command, "--backend", backend, stdin=HOST_CALL, cwd=tmp_path)
    assert done.returncode == 1 and re.search(r"C\+\+ tasklet.*line 2.*twice", done.stderr), done.stderr
