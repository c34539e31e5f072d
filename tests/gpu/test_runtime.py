"""Device times, the vendors' compilers and BLAS, and the commands."""

import json
import os
import re
import shutil
import subprocess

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


def test_transfers_are_timed_apart():
    emulated = Emulated(moved := transformed(parse(SCALE), "GPUTransformSDFG"))
    samples = time_calls(emulated.launcher, Signature(moved), sample(moved, N=9), repeat=2)
    assert len(samples) == 2 and all(each.milliseconds > each.of_transfers > 0 for each in samples)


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
    assert report["launches"] == [{"kernel": "kernel_1", "threads": 320, "count": 1}]
    assert "the same on" in sdfgtool("verify", plain, moved, "--backend", "hip", "--emulate").stdout
    assert sdfgtool("run", moved, "--backend", "cpu", "--emulate").returncode == 2
    if not compiling_backend("hip").dialect.devices():
        done = sdfgtool("run", moved, "--backend", "hip")
        assert done.returncode == 3 and "--emulate" in done.stderr
