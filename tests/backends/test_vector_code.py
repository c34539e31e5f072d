"""What the compilers make of the generated code, for each instruction set."""

import platform
import re
import subprocess

import pytest

from random_lanes import program_text
from sdfgtool.backends.interface import compiling_backend
from support import parse

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 assembly")
KERNELS = """
def f(A: float32[N], D: float64[N], r: float32[2], K: int32[N]):
    for i in reduce_range(N, into=[r], schedule="vector"):
        r[0] += A[i]
    for i in reduce_range(N, into=[r], schedule="vector"):
        r[1] = max(r[1], A[i])
    for i in map_range(N, schedule="vector"):
        A[i] = exp(A[i])
    for i in map_range(N, schedule="vector"):
        if D[i] > 0:
            D[i] = log(D[i]) + sin(D[i]) * sqrt(D[i]) + D[i] ** 3.0
    for i in map_range(N, schedule="vector"):
        K[i] = K[i] // 7
"""


def compiled(text, arch, *flags):
    """The assembly, and the compiler's remarks."""
    cpu = compiling_backend("cpu")
    code = cpu.generate(parse(text))
    compiling = [word for word in cpu.toolchain(code, arch).command if word != "-shared"]
    command = [*compiling, *flags, "-S", "-o", "-", "-x", "c++", "-"]
    done = subprocess.run(command, input=code.source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


@pytest.mark.parametrize(
    ("arch", "register", "isa", "floats"),
    [("x86-64", "xmm", "b", 4), ("x86-64-v3", "ymm", "d", 8), ("x86-64-v4", "zmm", "e", 16)],
)
def test_reductions_and_math_use_the_widest_vectors(compiler, arch, register, isa, floats):
    assembly, _ = compiled(KERNELS, arch)
    assert re.search(rf"addps.*%{register}", assembly) and re.search(rf"maxps.*%{register}", assembly)
    for function in (f"{floats}v_expf", f"{floats // 2}v_log", f"{floats // 2}v_sin"):
        assert f"_ZGV{isa}N{function}" in assembly
    assert "pow" not in assembly and "idiv" not in assembly


def test_strict_code_calls_the_scalar_functions(compiler):
    assembly, _ = compiled(KERNELS.replace("):\n", "):\n    strict_fp()\n", 1), "x86-64-v3")
    assert "_ZGV" not in assembly and "vfm" not in assembly and re.search(r"sqrtpd.*%ymm", assembly)


@pytest.mark.long
@pytest.mark.parametrize("arch", ["x86-64", "x86-64-v3", "x86-64-v4"])
def test_random_loops_build_without_a_warning(compiler, arch):
    assert compiled(program_text(range(12)), arch)[1] == ""


def test_arrays_are_known_apart_inside_threads_and_on_the_heap(compiler):
    """Loops that read ahead of what they write are left to the compiler."""
    text = """
        def f(A: int64[N, M], B: int64[N, M]):
            T: int64[N, M]
            for i in map_range(N, schedule="parallel"):
                for j in range(M - 1):
                    T[i, j] = A[i, j]
                    A[i, j] = A[i, j + 1] + B[i, j]
            for i in range(N):
                for j in range(M - 1):
                    B[i, j] = B[i, j + 1] + T[i, j]
    """
    if compiler == "gcc":
        _, remarks = compiled(text, "x86-64-v4", "-fopt-info-vec-optimized")
        assert remarks.count("loop vectorized using 64 byte vectors") >= 2
        assert "aliasing" not in remarks
    else:
        bitcode, _ = compiled(text, "x86-64-v4", "-emit-llvm", "-fno-discard-value-names")
        assert len(re.findall(r"^vector\.body", bitcode, re.MULTILINE)) >= 2
        assert not re.search(r"%(diff\.check|found\.conflict)", bitcode)
