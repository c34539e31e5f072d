import pytest

from sdfgtool.backends.gpu.lowering import GPU_PASSES
from sdfgtool.backends.lowering.pipeline import CPU_PASSES
from support import EXAMPLES, sdfgtool

ON_CPU = """
def f(A: float64[N, M], x: float64[N], H: float64[...], P: int64[N], steps: int64):
    T: float64[N]
    for t in range(steps):
        for i in map_range(N, schedule="parallel"):
            T[i] = 0.0
            for j in reduce_range(M, into=[T], schedule="vector"):
                T[i] += A[i, j]
                A[i, j] *= 0.5
        for i in reduce_range(N, into=[H], schedule="parallel"):
            H[P[i]] += T[i]
    x[:] = 1.0
"""
ON_GPU = """
def f(A: float64[N, M], x: float64[N]):
    for i in map_range(N, schedule="gpu_device"):
        for j in reduce_range(M, into=[x], schedule="gpu_device"):
            x[i] += A[i, j]
"""


def test_the_source_is_the_same_in_every_process_and_needs_no_compiler(tmp_path):
    file = EXAMPLES / "softmax" / "dace2.sdfg"
    printed = sdfgtool("codegen", stdin=file.read_bytes(), PYTHONHASHSEED="1", CXX="missing").stdout
    sdfgtool("codegen", file, "-o", tmp_path / "out.cpp", PYTHONHASHSEED="2")
    assert "#pragma omp parallel" in printed
    assert [line for line in printed.splitlines() if "#include" in line] == ["#include <stdint.h>"]
    assert (tmp_path / "out.cpp").read_text() == printed


def test_an_invalid_program_leaves_the_output_as_it_was(tmp_path):
    (output := tmp_path / "out.cpp").write_text("old")
    done = sdfgtool("codegen", "-o", output, stdin="def f(A: float64[2]): A[0] = B[0]")
    assert (done.returncode, output.read_text()) == (1, "old")
    assert "unknown name B" in done.stderr


def test_the_interpreter_makes_no_code():
    done = sdfgtool("codegen", "--backend", "interpret", stdin="def f(A: float64[2]): A[0] = 1")
    assert done.returncode == 2
    assert "makes no code" in done.stderr


def after(name, backend, text):
    done = sdfgtool("codegen", "--backend", backend, "--after", name, stdin=text)
    assert done.returncode == 0, done.stderr
    compile(done.stdout, name, "exec")
    return done.stdout


def test_after_shows_the_cpus_passes_up_to_the_one_named():
    early, late = after("accumulate", "cpu", ON_CPU), after("allocate", "cpu", ON_CPU)
    assert "update(T_part, T_part + A[i, j], across=[j])" in early
    shown = ["with team(", "with lanes(", "varying(", "store(", "atomic(", "checkpoint(", "def part_", "allocate(T)"]
    assert [each for each in (*shown, "release(T)") if each in early or each not in late] == []


def test_after_shows_the_gpus_passes_up_to_the_one_named():
    early, late = after("place", "cuda", ON_GPU), after("allocate", "hip", ON_GPU)
    assert "update(x[i], x[i] + A[i, j], across=[j])" in early
    shown = [
        "def kernel_1(",
        "with launch(trips=[max(0, M), N, 1], block=[warps, any, 1], gathers=[x]):",
        'with total(gpu_x_part, "add", over="warp"):',
        "atomic(gpu_x[i], gpu_x[i] + gpu_x_part)",
    ]
    assert [each for each in shown if each in early or each not in late] == []


@pytest.mark.parametrize(("backend", "passes"), [("cpu", CPU_PASSES), ("cuda", GPU_PASSES)])
def test_an_unknown_pass_is_refused_with_the_backends_own(backend, passes):
    done = sdfgtool("codegen", "--backend", backend, "--after", "outlin", stdin=ON_GPU)
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        f"unknown pass outlin; there are {', '.join(passes)}" in done.stderr and "did you mean outline" in done.stderr
    )
