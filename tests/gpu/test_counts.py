"""What `analyze` says of kernels, on ones whose counts can be worked out by hand."""

import json
import shutil

import pytest

from support import sdfgtool

KNOWN = """
def f(A: float64[64, 64], B: float64[64, 64], sums: float64[64], x: float32[4096]):
    for i in map_range(4096, schedule="gpu_device"):
        x[i] = 2 * x[i]
    for j in map_range(64, schedule="gpu_device"):
        B[j, 0] = A[j, 0]
    for k in map_range(4096, schedule="gpu_device"):
        if k % 32 == 0:
            for n in range(50):
                x[k] = sqrt(x[k] + n)
    for m in reduce_range(4096, into=[sums], schedule="gpu_device"):
        sums[m % 64] += 1.0
    for b in map_range(8, schedule="gpu_device"):
        T: float32[1024]
        for r in map_range(32, schedule="gpu_block"):
            T[32 * r] = x[r]
        for s in map_range(32, schedule="gpu_block"):
            B[b, s + 1] = T[992 - 32 * s]
"""


def kernels(*words, **variables):
    done = sdfgtool("analyze", "-", "--json", *words, stdin=KNOWN, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["gpu"]["kernels"]


def test_sectors_divergence_atomics_and_conflicts():
    stream, column, divergent, summing, banks = kernels("--backend", "cuda", NVCC="no-such-nvcc")
    assert (stream["moved_bytes"], stream["used_share"], stream["sectors_per_request"]) == (4 * 4096, 1, 4)
    assert (column["moved_bytes"], column["used_share"], column["sectors_per_request"]) == (2 * 64 * 32, 0.25, 32)
    assert stream["active_share"] == 1 and divergent["active_share"] < 0.15
    assert (stream["atomics"], summing["atomics"]) == (0, 4096)
    assert banks["conflicts_per_request"] == pytest.approx(31) and "registers" not in stream


@pytest.mark.long
def test_a_matrix_in_shared_memory_is_padded_against_conflicts():
    text = KNOWN.replace("[1024]", "[32, 32]").replace("[32 * r]", "[r, 0]").replace("[992 - 32 * s]", "[31 - s, 0]")
    done = sdfgtool("analyze", "-", "--json", "--backend", "cuda", stdin=text, NVCC="no-such-nvcc")
    assert json.loads(done.stdout)["gpu"]["kernels"][-1]["conflicts_per_request"] == 0


@pytest.mark.long
@pytest.mark.parametrize(("backend", "compiler"), [("cuda", "nvcc"), ("hip", "hipcc")])
def test_the_vendors_compiler_gives_registers_and_occupancy(backend, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    stream, *_, banks = kernels("--backend", backend)
    assert 4 <= stream["registers"] <= 32 and (stream["spilled_bytes"], stream["occupancy"]) == (0, 1)
    assert (stream["shared_bytes"], banks["shared_bytes"]) == (0, 4096)


@pytest.mark.long
def test_clang_counts_the_same():
    if not (clang := shutil.which("clang++") or shutil.which("clang++-19")):
        pytest.skip("clang++ is not installed")
    stream, column, *_ = kernels("--backend", "hip", HIPCC="no-such-hipcc", CXX=clang)
    assert (stream["used_share"], stream["sectors_per_request"], column["used_share"]) == (1, 8, 0.25)


def test_a_target_needs_a_gpu_backend():
    assert "--arch needs --backend cuda or hip" in sdfgtool("analyze", "-", "--arch", "sm_90", stdin=KNOWN).stderr
