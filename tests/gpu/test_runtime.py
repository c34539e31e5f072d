"""Device times, the vendors' compilers and BLAS, and the commands."""

import ctypes
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import sdfgtool as api
from emulating import MATMUL, ON_GRID, Emulated
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.timing import time_calls
from support import EXAMPLES, parse, sample, sdfgtool
from transforming import transformed

SCALE = "def f(A: float64[N], B: float64[N]):\n for i in map_range(N):\n  B[i] += 2 * A[i]"
VENDORS = pytest.mark.parametrize(
    ("backend", "compiler", "arch"), [("cuda", "nvcc", "sm_90"), ("hip", "hipcc", "gfx90a")]
)
# Follows the vendors' documentation of the call, in which matrices lie by columns.
MOCK_BLAS = """
extern "C" { int calls; int CREATE(void** handle) { *handle = &calls; return 0; }
int GEMM(void*, int ta, int tb, int m, int n, int k, const double* alpha, const double* A, int lda, long long sa,
         const double* B, int ldb, long long sb, const double* beta, double* C, int ldc, long long sc, int count) {
  ta -= PLAIN, tb -= PLAIN, ++calls;
  if ((ta | tb) & ~1 || lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return 7;
  for (int b = 0; b < count; ++b) for (int i = 0; i < m; ++i) for (int j = 0; j < n; ++j) {
    double sum = 0, &c = C[b * sc + i + j * ldc];
    for (int p = 0; p < k; ++p)
      sum += A[b * sa + (ta ? p + i * lda : i + p * lda)] * B[b * sb + (tb ? j + p * ldb : p + j * ldb)];
    c = *alpha * sum + (*beta ? *beta * c : 0);
  }
  return 0;
}}
"""
CALL_BLAS = """
extern "C" bool try_vendor(int64_t* n, double* a, double* b, double* c) {
  return sdfg::vendor_product<double>(
      n[0], n[1], n[2], n[3], 2, {a, n[4], n[5], n[6]}, {b, n[7], n[8], n[9]}, 0.5, {c, n[10], n[11], n[12]});
}
"""


def test_transfers_are_timed_apart():
    emulated = Emulated(moved := transformed(parse(SCALE), "GPUTransformSDFG"))
    samples = time_calls(emulated.launcher, Signature(moved), sample(moved, N=9), repeat=2)
    assert len(samples) == 2 and all(each.milliseconds > each.of_transfers > 0 for each in samples)


@pytest.mark.parametrize(
    ("backend", "create", "plain"), [("cuda", "cublasCreate_v2", 0), ("hip", "hipblasCreate", 111)]
)
def test_products_reach_the_vendors_blas_in_its_layout(backend, create, plain, tmp_path, monkeypatch):
    names = [f"-DCREATE={create}", f"-DGEMM={create.partition('Create')[0]}DgemmStridedBatched", f"-DPLAIN={plain}"]
    subprocess.run(
        ["c++", "-shared", "-fPIC", *names, "-xc++", "-", "-o", tmp_path / "blas.so"],
        input=MOCK_BLAS.encode(),
        check=True,
    )
    monkeypatch.setenv("SDFGTOOL_GPU_BLAS", str(tmp_path / "blas.so"))
    product = transformed(parse(MATMUL), "LoopsToBLAS i", "GPUTransformSDFG")
    try_vendor = ctypes.CDLL(str(Emulated(product, backend, lambda source: source + CALL_BLAS).library)).try_vendor
    try_vendor.restype, chance = ctypes.c_bool, np.random.default_rng(0)

    def matrices(rows, columns):
        padded = chance.random((2, rows + 1, columns + 2))[:, :rows, :columns]
        return padded if chance.random() < 0.5 else chance.random((2, columns, rows)).transpose(0, 2, 1)

    def offer(a, b, c):
        strides = [stride // 8 for each in (a, b, c) for stride in (*each.strides[1:], each.strides[0])]
        sizes = np.array([*c.shape, a.shape[2], *strides])
        return try_vendor(*(ctypes.c_void_p(each.ctypes.data) for each in (sizes, a, b, c)))

    for m, n, k in chance.integers(1, 4, (60, 3)):
        a, b, c = matrices(m, k), matrices(k, n), matrices(m, n)
        expected = 2 * a @ b + 0.5 * c
        assert offer(a, b, c)
        np.testing.assert_allclose(c, expected)
    assert not offer(np.ones((2, 4, 6))[:, :, ::2], np.ones((2, 3, 2)), np.ones((2, 4, 2)))


@pytest.mark.long
@VENDORS
def test_the_vendors_compiler_builds_a_sample(backend, compiler, arch, tmp_path):
    """GPU_KERNELS names a folder with other kernels."""
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    folder = os.environ.get("GPU_KERNELS")
    kernels = (
        sorted(EXAMPLES.joinpath(folder).glob("*/dace2.sdfg"))
        if folder
        else [EXAMPLES / name / "dace2.sdfg" for name in ("mlp", "softmax")]
    )
    for program in [
        api.loads(MATMUL.replace("\n    ", "\n")).transform(*ON_GRID, "GPUTiling k size=8"),
        *(api.load(each).optimize(backend) for each in kernels),
    ]:
        chosen = compiling_backend(backend)
        code = chosen.generate(program._tree)
        (source := tmp_path / f"{code.name}{code.suffix}").write_text(code.source)
        toolchain = chosen.toolchain(code, arch)
        command = [
            *toolchain.command,
            *["-Xptxas=-v"] * (backend == "cuda"),
            source,
            "-o",
            tmp_path / "out.so",
            *toolchain.libraries,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert not re.search(r"[1-9]\d* bytes spill", done.stdout + done.stderr), program.name


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("nvcc") or bool(shutil.which("nvidia-smi")), reason="needs nvcc, and no GPU")
def test_a_built_folder_without_a_gpu(tmp_path):
    moved = sdfgtool("optimize", "--backend", "cuda", stdin=SCALE).stdout
    assert sdfgtool("build", "--backend", "cuda", "--arch", "gfx90a", "-o", tmp_path, stdin=moved).returncode == 2
    assert sdfgtool("build", "--backend", "cuda", "--arch", "sm_90", "-o", tmp_path, stdin=moved).returncode == 0
    done = sdfgtool("run", tmp_path, "-D", "N=4")
    assert done.returncode == 3 and "no NVIDIA GPU" in done.stderr and "--emulate" in done.stderr
    subprocess.run(["cc", "-fsyntax-only", "-xc", tmp_path / "f.h"], check=True)


def test_the_commands_without_a_gpu(tmp_path):
    (plain := tmp_path / "plain.py").write_text(SCALE)
    moved = tmp_path / "moved"
    assert (
        "a kernel, with i along x" in sdfgtool("optimize", plain, "--backend", "hip", "--explain", "-o", moved).stderr
    )
    report = json.loads(sdfgtool("run", moved, "--backend", "hip", "--emulate", "--json", "-D", "N=300").stdout)
    assert report["launches"] == [{"kernel": "kernel_1", "threads": 512, "count": 1}]
    assert "the same on" in sdfgtool("verify", plain, moved, "--backend", "hip", "--emulate").stdout
    assert sdfgtool("run", moved, "--backend", "cpu", "--emulate").returncode == 2
    if not compiling_backend("hip").dialect.devices():
        done = sdfgtool("run", moved, "--backend", "hip")
        assert done.returncode == 3 and "--emulate" in done.stderr
