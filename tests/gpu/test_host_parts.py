"""What a GPU program leaves on the host runs as the CPU's backend would run it."""

import json
import shutil
import subprocess
import warnings

import numpy as np
import pytest

from emulating import Emulated, assert_emulates
from sdfgtool.backends.gpu.dialects import Cuda
from sdfgtool.backends.gpu.lowering import GPU_PASSES
from sdfgtool.backends.gpu.timers import outside_kernels_only
from sdfgtool.backends.gpu.toolchain import host_arch, targets_of
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.backends.lowering.pipeline import lower
from sdfgtool.errors import BadArgument
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Cholesky, Fourier, Lapack, Loop, Solve, Tasklet
from sdfgtool.ir.tree import every, walk
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import target_for
from support import assert_same, parse, run, sample, sdfgtool

CUDA = compiling_backend("cuda")
KERNEL = 'for k in map_range(N, schedule="gpu_device"):\n  A[k] += 1'
MIXED = """
def f(A: float64[N, N], x: float64[N], y: float64[N], w: complex128[N], h: float16[N], turn: complex128, half: float16):
    T: float64[N, N]
    history: array(float64[N], persistent=True)
    weights: array(float64[2], values=[0.25, 0.75])
    for t in range(3):
        for i in map_range(N, schedule="gpu_device"):
            s = x[i] * 0.5
            x[i] = s + 1.0
        s = 0.0
        for i in reduce_range(N, into=[s], schedule="auto"):
            for j in reduce_range(N, into=[s], schedule="auto"):
                s = s + exp(A[i, j] * x[j] * 0.01 * t) * weights[j % 2]
        for i in map_range(N, schedule="gpu_device"):
            y[i] = y[i] + s
    T[:, :] = einsum("ik,kj->ij", A, A)
    last = 7.0
    for t in range(N):
        history[t] = y[t] + T[t, t]
        last = history[t]
        w[t] = w[t] * turn
        h[t] = half
    for i in map_range(N, schedule="gpu_device"):
        y[i] = history[i] + last
"""
ON_DEVICE = """
    def f(A: array(float64[N, N], storage="gpu_global", strides=[1, N]), B: array(float64[N, 2], storage="gpu_global"),
          L: float64[N, N], pivots: array(int32[N], storage="gpu_global"), info: array(int32[2], storage="gpu_global")):
        S: array(float64[N, N], storage="gpu_global")
        for i in map_range(N, schedule="auto"):
            for j in range(i + 1):
                S[i, j] = 0.1 * A[i, j] + (9.0 if i == j else 0.0)
        L[:, :] = cholesky(S)
        potrf(S, info[0])
        for i in map_range(N, schedule="auto"):
            for j in range(i + 1):
                L[i, j] += S[i, j]
        B[:, 0] = solve(A, B[:, 1])
        getrf(A, pivots, info[1])
        getrs(A, pivots, B, info[1])
"""
TRANSFORM = """
    def f(x: array(float64[N], storage="gpu_global"), z: array(complex128[N, 2], storage="gpu_global")):
        z[:, 1] = fft(x)
"""


def parts_of(text):
    return lower(parse(text), GPU_PASSES, "host").functions


def around_a_kernel(statements, declarations=""):
    return f"def f(A: float64[N], B: float64[N], n: int64[1]):\n {declarations}\n {statements}\n {KERNEL}"


@pytest.mark.parametrize(
    ("statements", "count"),
    [
        ("for i in map_range(N):\n  B[i] = 1", 1),
        ("for i in range(N):\n  B[i] = 1\n n[0] = 1\n B[:] = 2 * B", 1),
        ("for i in map_range(100):\n  B[0] += 1", 0),
        ("for t in range(2):\n  m = n[0]\n  for i in range(m):\n   B[0] += 1", 1),
        ("for i in range(N):\n  if B[i] > 0:\n   return", 0),
        ('for i in range(N):\n  foreign("b = 1;", outputs={"b": B[i]})', 1),
        ('for i in range(N):\n  foreign("cudaDeviceSynchronize();", outputs={"b": B[i]})', 0),
        ("m = 0\n for i in range(N):\n  m = m + 1\n T: float64[m]\n T[:] = 1\n B[0] = T[0]", 1),
    ],
)
def test_which_statements_are_parts(statements, count):
    program = parse(around_a_kernel(statements))
    lowered = lower(program, GPU_PASSES, "host")
    assert len(lowered.functions) == count
    if "foreign" not in statements:
        inputs = sample(program, N=3) | {"n": np.array([2])}
        assert_same(run(lowered, **inputs), run(program, **inputs))


def test_a_tasklet_that_may_share_global_state_stays_with_it():
    tasklet = 'for i in range(N):\n  foreign("b = ++calls;", outputs={"b": B[i]})'
    assert not parts_of(around_a_kernel(tasklet, 'global_code("static int calls;")'))


def test_nothing_leaves_a_map_that_will_be_a_kernel():
    assert not parts_of("""
        def f(A: array(float64[N], storage="gpu_global")):
            for i in map_range(N, schedule="auto"):
                s = 0.0
                for j in range(N):
                    s = s + j
                A[i] = s
    """)


def test_a_program_without_host_work_is_one_unit_for_the_vendors_compiler():
    code = CUDA.generate(parse(around_a_kernel("B[0] = 1")))
    assert not code.host and not code.splitter and "HOST_PARTS" not in code.source


def test_members_of_structures_are_plain_arguments_of_the_parts():
    program = parse("""
        def f(body: pointer(Body), out: float64[N], N: int64):
            class Body:
                count: int64
                mass: float64[:]
            with unpacked():
                body.count: int64
                body.mass: float64[body.count]
            for i in range(body.count):
                out[0] += body.mass[i]
    """)
    with pytest.warns(UserWarning, match="nothing in"):
        host = CUDA.generate(program).host
    assert any("." in name for name in program.arguments) and host.entry.endswith("_host")


def test_a_result_does_not_keep_a_kernels_scalar_alive():
    text = around_a_kernel(
        'for i in map_range(N, schedule="gpu_device"):\n  s = B[i]\n  B[i] = s * s\n'
        " for i in range(N):\n  B[i] += 1\n s = 1.0\n for i in range(N):\n  s = s + B[i]\n B[0] = s"
    )
    with warnings.catch_warnings(action="error"):
        assert "gpu_s" not in CUDA.lower(parse(text)).containers


def test_factorizations_of_device_arrays_go_to_the_host():
    program = parse(ON_DEVICE)
    lowered = CUDA.lower(program)
    called = (node for part in lowered.functions for node in walk(part.body))
    assert sum(isinstance(node, Cholesky | Solve | Lapack) for node in called) == 5
    inputs = sample(program, N=3)
    assert_same(run(lowered, **inputs), run(program, **inputs))


def test_an_info_on_the_device_does_not_cost_a_routine_its_library():
    text = 'def f(A: float64[N, N], info: array(int32[1], storage="gpu_global")):\n potrf(A, info[0])'
    (part,) = parts_of(text)
    assert every(Lapack, part.body)


@pytest.mark.parametrize(("length", "places"), [("64", (1, 0)), ("N", (1, 1)), ("1000000", (0, 1))])
def test_only_short_transforms_go_to_the_host(length, places):
    lowered = lower(parse(TRANSFORM.replace("[N", f"[{length}")), GPU_PASSES, "libraries")
    sides = [lowered.containers[node.target.name].storage for node in every(Fourier, lowered.body)]
    assert (sides.count("default"), sides.count("gpu_global")) == places


def test_the_hosts_threads_have_no_timers():
    program = parse(
        around_a_kernel('for i in map_range(N, schedule="auto"):  # @1\n  for j in range(N):  # @2\n   B[i] += j')
    )
    with pytest.warns(UserWarning, match="inside the host's parallel loops, so none on @2"):
        assert outside_kernels_only(program, (1, 2)) == (1,)


def test_the_hosts_cpu_may_follow_the_gpus():
    assert (targets_of(Cuda(), "sm_80,sm_90,znver3"), host_arch(Cuda(), "sm_90,znver3")) == (
        ["sm_80", "sm_90"],
        "znver3",
    )
    assert host_arch(Cuda(), "sm_90") in ("x86-64-v3", "generic")
    for wrong in ("znver3", "sm_90,gfx90a", "sm_90,90", "sm_90,"):
        with pytest.raises(BadArgument, match="is no target of nvcc"):
            targets_of(Cuda(), wrong)


@pytest.mark.long
@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_parts_have_threads_lanes_and_blas(backend):
    program = parse(MIXED)
    with warnings.catch_warnings(action="error"):
        emulated = assert_emulates(program, sizes=[{"N": 0}, {"N": 1}, {"N": 40}], backend=backend)
    on_cpu = compiling_backend(backend).generate(program).host.source
    assert all(word in on_cpu for word in ("sdfg::share", "SDFG_VECTOR_BYTES", "sdfg::gemm"))
    assert b"cblas_dgemm" in emulated.library.read_bytes()


@pytest.mark.long
def test_the_printed_source_needs_no_second_compiler():
    program = parse(MIXED)
    alone, inputs = Emulated(program, edit=lambda source: source + "\n"), sample(program, N=9)
    assert_same(alone(**inputs), run(program, **inputs))
    assert b"cblas_dgemm" not in alone.library.read_bytes()


@pytest.mark.long
def test_factorizations_take_few_launches_and_leave_the_other_triangle_alone():
    emulated = assert_emulates(program := parse(ON_DEVICE), sizes=[{"N": 0}, {"N": 1}, {"N": 30}])
    assert sum(launch.count for launch in emulated.launches) < 30
    inputs = sample(program, N=6)
    inputs["A"][2, 3] = np.nan
    found, expected = emulated(**inputs), run(program, **inputs)
    assert found["info"][1] < 0 and np.array_equal(found["pivots"], inputs["pivots"])
    assert_same(found, expected)


@pytest.mark.long
def test_transforms_on_both_sides_of_the_limit():
    emulated = Emulated(program := parse(TRANSFORM))
    for length, is_on_host in ((0, True), (12, True), (16385, False)):
        inputs = sample(program, N=length)
        if length:
            np.testing.assert_allclose(emulated(**inputs)["z"][:, 1], np.fft.fft(inputs["x"]), atol=1e-7)
        else:
            emulated(**inputs)
        assert (sum(launch.count for launch in emulated.launches) <= 2) == is_on_host


@pytest.mark.long
def test_optimize_schedules_what_it_leaves_on_the_host():
    """Behind an index array, a bare pointer has no size that could be copied."""
    program = parse("""
        def f(P: float64[...], rows: int32[N], B: float64[N, N], x: float64[N]):
            for k in map_range(N):
                x[k] = 2 * x[k]
            for j in range(N):
                for i in range(N):
                    B[i, j] = B[i, j] * P[rows[i]]
    """)
    optimized = optimize(program, target_for({"N": 2000}, backend="cuda"))
    assert not optimized.failures
    (part,) = lower(optimized.program, GPU_PASSES, "host").functions
    (update,) = every(Tasklet, innermost := every(Loop, part.body)[-1])
    assert innermost.var in names(update.target.index[1])
    inputs = {"P": np.arange(9.0), "rows": np.arange(21, dtype="i4") % 9, "B": np.ones((21, 21)), "x": np.ones(21)}
    assert_same(Emulated(optimized.program)(**inputs), run(program, **inputs))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_without_the_cpus_compiler_the_parts_are_plain_loops(tmp_path):
    text = around_a_kernel("for i in range(N):\n  B[i] = 1")
    done = sdfgtool("build", "--backend", "cuda", "--arch", "sm_90", "-o", tmp_path, stdin=text, CXX="absent")
    assert done.returncode == 0 and "will run on one thread: no C++ compiler" in done.stderr
    assert json.loads((tmp_path / "build.json").read_text())["cpu_features"] == []


@pytest.mark.long
@pytest.mark.parametrize(("backend", "compiler", "arch"), [("cuda", "nvcc", "sm_90"), ("hip", "hipcc", "gfx90a")])
def test_the_vendors_compiler_links_the_parts(backend, compiler, arch, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    done = sdfgtool("build", "--backend", backend, "--arch", arch, "-o", tmp_path / "a b", stdin=MIXED)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    folder = shutil.move(tmp_path / "a b", tmp_path / "moved")
    assert json.loads((folder / "build.json").read_text())["packages"] == ["scipy_openblas32"]
    linked = subprocess.run(["ldd", "-r", folder / "libf.so"], capture_output=True, text=True).stdout
    assert f"{folder}/support/libscipy_openblas" in linked and "omp.so" in linked
    assert "undefined" not in linked and "not found" not in linked
