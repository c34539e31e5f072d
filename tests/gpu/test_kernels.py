"""Programs that are scheduled for a GPU, in the emulator."""

import re
import shutil
from textwrap import dedent

import numpy as np
import pytest

from emulating import MATMUL, Emulated, assert_emulates
from sdfgtool.errors import Unsupported
from support import assert_same, parse, run, sample, sdfgtool
from transforming import transformed

DEVICE, BLOCK = 'schedule="gpu_device"', 'schedule="gpu_block"'
both_backends = pytest.mark.parametrize("backend", ["cuda", "hip"])


def program(body, arguments="A: float64[N, M], B: float64[N, M], x: float64[N], y: float64[M], out: float64[3]"):
    lines = [line for line in body.splitlines() if line.strip()]
    margin = min(len(line) - len(line.lstrip()) for line in lines)
    return parse(f"def f({arguments}):\n" + "".join(f"    {line[margin:]}\n" for line in lines))


def test_grids_of_any_shape():
    emulated = assert_emulates(
        program(f"""
        for i in map_range(N - 1, -1, -1, {DEVICE}):
            for j in map_range(1, M, 3, {DEVICE}):
                A[i, j] += i - j
        for i in map_range(N, {DEVICE}):
            for j in map_range(min(i, M), {DEVICE}):
                if j == 2:
                    continue
                B[i, j] = A[i, j]
        for i in map_range(N, {DEVICE}):
            for a in map_range(2, {DEVICE}):
                for b in map_range(2, {DEVICE}):
                    for j in map_range(M // 4, {DEVICE}):
                        A[i, 4 * j + 2 * a + b] *= a + 2
    """)
    )
    assert len(emulated.launches) == 3 and not emulated.warnings


def test_x_goes_to_the_loop_with_unit_stride():
    code = Emulated(
        program(f"""
        for j in map_range(M, {DEVICE}):
            for i in map_range(N, {DEVICE}):
                A[i, j] = B[i, j]
    """)
    ).own_code
    assert "j = sdfg::thread_x()" in code and "i = sdfg::thread_y()" in code


@both_backends
def test_reductions_of_the_grid_its_rows_and_its_columns(backend):
    emulated = assert_emulates(
        program(f"""
        s = 1.5
        for i in reduce_range(N, into=[s, out], {DEVICE}):
            for j in reduce_range(M, into=[s, out], {DEVICE}):
                s += A[i, j]
                out[1] = max(out[1], 3 * B[i, j])
        out[0] = s
        for i in map_range(N, {DEVICE}):
            for j in reduce_range(M, into=[x], {DEVICE}):
                x[i] += A[i, j]
        for i in reduce_range(N, into=[y], {DEVICE}):
            for j in map_range(M, {DEVICE}):
                y[j] = min(y[j], B[i, j])
    """),
        backend=backend,
    )
    assert all(word in emulated.own_code for word in ("block_total", "warp_total", "atomically"))


def test_a_scalar_that_one_thread_sets_comes_back_from_a_grid_with_one_row():
    assert_emulates(
        program(f"""
        s = 1.5
        for i in map_range(1, {DEVICE}):
            for j in map_range(M, {DEVICE}):
                if j == 2:
                    s = y[j]
        out[0] = s
    """)
    )


@both_backends
def test_kernels_get_versions_for_assumed_values(backend):
    source = program(
        f"""
        for i in reduce_range(N, into=[y], {DEVICE}):
            T: float64[M]
            for j in range(M):
                T[j] = A[i, j] * M
            y[0] += T[M - 1]
        for i in map_range(N, {DEVICE}):
            top = 0.0
            for j in reduce_range(M, into=[top], {BLOCK}):
                top = max(top, A[i, j])
            A[i, 0] = top
    """,
        "A: array(float64[N, M], strides=[M * s, s]), y: float64[1], N: int64, "
        "M: assume(int64, 5), s: assume(int64, 1)",
    )
    emulated, launched = Emulated(source, backend), []
    for sizes in ({"N": 70, "M": 5, "s": 1}, {"N": 70, "M": 9, "s": 1}, {"N": 70, "M": 5, "s": 2}):
        inputs = sample(source, **sizes)
        assert_same(emulated(**inputs), run(source, **inputs))
        launched += [each.kernel for each in emulated.launches]
    assert len(set(launched)) == 6 and re.search(r"double T_\d\[5\];", emulated.own_code)


def test_atomics_of_every_width():
    arguments = "a: int8[9], b: uint16[9], c: int32[9], d: bool[9], e: float32[9], z: complex128[9], N: int64"
    source = f"""
        for i in reduce_range(N, into=[a, b, c, d, e, z], {DEVICE}):
            at = i * i % 9
            a[at] += 3
            b[at] |= i
            c[at] = max(c[at], int32(i))
            d[at] = d[at] or i == 5
            e[at] *= 1.01
            z[at] += complex(i, 1.0)
    """
    emulated = assert_emulates(program(source, arguments))
    assert not emulated.warnings and emulated.own_code.count("atomically") == 6


def test_neighbouring_updates_are_atomic():
    source = program(f"for i in reduce_range(N - 1, into=[x], {DEVICE}):\n x[i] += 1\n x[i + 1] += 1", "x: float64[N]")
    emulated = Emulated(source)
    assert list(emulated(x=np.zeros(600))["x"]) == [1, *[2] * 598, 1]
    assert emulated.own_code.count("atomically") == 2


@both_backends
def test_a_block_for_each_row(backend):
    emulated = assert_emulates(
        program(f"""
        for i in reduce_range(N, into=[y], {DEVICE}):
            row: float64[M]
            few: array(float64[5], storage="gpu_shared")
            top = x[i]
            for j in reduce_range(M, into=[top], {BLOCK}):
                row[j] = 2 * A[i, j]
                top = max(top, A[i, j])
            for j in map_range(5, {BLOCK}):
                few[j] = j * top
            n = 0
            while few[0] < 2:
                n += 1
                few[0] += 1
                for j in map_range(M, {BLOCK}):
                    B[i, j] += row[M - 1 - j] * few[4 - n]
            for t in range(3):
                x[i] += t
                n += 1
            for j in map_range(M, {BLOCK}):
                y[j] += n * x[i]
    """),
        backend=backend,
    )
    assert "__shared__ double few[5]" in emulated.own_code and "per_block" in emulated.own_code


def test_private_arrays_lie_in_registers_or_in_one_allocation():
    emulated = assert_emulates(
        program(f"""
        for i in map_range(N, {DEVICE}):
            small: float64[2]
            large: float64[i + 1]
            small[:] = x[i]
            large[:] = small[1]
            x[i] = reduce("add", large, initial=1.0)
    """)
    )
    assert "double small[2];" in emulated.own_code and emulated.own_code.count("sdfg::Workspace") == 1


def test_a_map_whose_iterations_conflict_runs_in_order():
    emulated = assert_emulates(program(f"for i in map_range(1, N, {DEVICE}):\n x[i] += x[i - 1]"))
    assert "runs in order" in emulated.warnings[0] and [each.threads for each in emulated.launches] == [1]


def test_the_host_waits_for_what_it_needs():
    """A download arrives only when the host waits, as one into pinned memory does."""
    source = program(f"""
        D: array(float64[3], storage="gpu_global")
        for i in map_range(3, {DEVICE}):
            D[i] = 7
        out[:] = copy(D[:])
        h = out[0]
        if D[1] > 0:
            for i in map_range(N, {DEVICE}):
                x[i] = h
    """)
    emulated = assert_emulates(source)
    assert list(emulated(**sample(source, N=2, M=1))["x"]) == [7, 7]
    impatient = Emulated(source, edit=lambda text: text.replace("    sdfg::await_transfers();\n    h =", "    h ="))
    assert list(impatient(**sample(source, N=2, M=1))["x"]) != [7, 7]


def test_empty_ranges_launch_nothing_and_long_ones_stride():
    emulated = Emulated(
        program(
            f"""
        for i in map_range(5, 2, {DEVICE}):
            for j in map_range(N, {DEVICE}):
                A[j, 0] = i
        for j in map_range(2, {DEVICE}, axis="x", block_size=2):
            for i in map_range(N, {DEVICE}, axis="y", block_size=1):
                A[i, j] = i + j
    """,
            "A: int64[N, 2]",
        )
    )
    assert (emulated(A=np.zeros((200_000, 2), np.int64))["A"] == np.add.outer(np.arange(200_000), [0, 1])).all()
    assert [(each.threads, each.count) for each in emulated.launches] == [(2 * 65535, 1)]


@both_backends
def test_a_program_without_kernels(backend):
    emulated = assert_emulates(program("for i in range(N):\n x[i] = i"), backend=backend)
    assert not emulated.launches and "nothing in f is on the GPU" in emulated.warnings[0]


def test_transfers_of_any_layout():
    assert_emulates(
        program("""
        D: array(float64[M, N], strides=[1, M + 3], storage="gpu_global")
        E: array(float32[N * M], storage="gpu_global")
        D[:, :] = transpose(A)
        E[:] = copy(B)
        A[N - 1:-1:-1, 0:M:2] = copy(D.view(0, [N, M], [M + 3, 1])[0:N, 0:M:2])
        B[:, :] = copy(E[N * M - 1:-1:-1])
    """)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products(dtype):
    source = program(
        """
        C[:, :] = einsum("ik,kj->ij", A, B, alpha=2.0, beta=0.5)
        D[:, :, :] = einsum("ki,bjk->bij", B, E)
    """,
        f"A: {dtype}[N, K], B: {dtype}[K, M], C: {dtype}[N, M], D: {dtype}[2, M, N], E: {dtype}[2, N, K]",
    )
    moved = transformed(source, "GPUTransformSDFG")
    emulated = Emulated(moved, edit=lambda text: "#define SDFG_LARGE_PRODUCT 1\n" + text)
    for sizes in ({"N": 3, "M": 2, "K": 0}, {"N": 1, "M": 1, "K": 1}, {"N": 131, "M": 70, "K": 19}):
        inputs = sample(source, **sizes)
        inputs["D"][...] = np.nan
        assert_same(emulated(**inputs), run(source, "cpu", **inputs))
    assert {each.kernel for each in emulated.launches} == {"product"}


def test_arithmetic_is_that_of_the_cpu():
    assert_emulates(
        program(
            f"""
        table: array(int32[3], values=[5, -7, 2147483647])
        for i in map_range(N, {DEVICE}):
            k[i] = (table[i % 3] + k[i]) // 2 + (-k[i]) % 3 + (table[2] + k[i] > 0)
            x[i] = exp(x[i]) // 0.3 + fmax(x[i], float64("nan")) + abs(z[i]) + x[i] ** 3
            z[i] = sqrt(-z[i]) / tan(z[i]) + z[i] ** 0.5 * conj(cos(z[i])) + log10(z[i]) - sin(z[i]) * exp(z[i]) * w
    """,
            "k: int32[N], x: float64[N], z: complex128[N], w: complex64",
        )
    )


def test_names_that_the_runtime_has_taken():
    assert_emulates(
        program(
            f"for threadIdx in map_range(N, {DEVICE}):\n EOF[threadIdx] = errno * dim3",
            "EOF: float64[N], errno: float64, dim3: float64",
        )
    )


def test_a_persistent_array_stays_on_the_device():
    emulated = Emulated(
        program(
            f"""
        P: array(float64[N], storage="gpu_global", persistent=True)
        for i in map_range(N, {DEVICE}):
            P[i] += 1
            x[i] = P[i]
    """,
            "x: float64[N]",
        )
    )
    assert [emulated(x=np.zeros(size))["x"][0] for size in (3, 3, 4)] == [1, 2, 1]


def test_code_that_counts_on_its_threads():
    code = "int t = threadIdx.y * 4 + threadIdx.x; tile[t] = a; __syncthreads(); b = tile[7 - t]; __syncthreads();"
    emulated = Emulated(
        program(
            f"""
        for block in map_range(N, {DEVICE}):
            for i in map_range(2, {BLOCK}):
                for j in map_range(4, {BLOCK}):
                    T: array(float64[8], storage="gpu_shared")
                    at = 4 * i + j
                    foreign("{code}", inputs={{"a": A[block, at]}}, outputs={{"b": A[block, at], "tile": T}})
    """,
            "A: float64[N, 8]",
        )
    )
    A = np.arange(24.0).reshape(3, 8)
    assert (emulated(A=A)["A"] == A[:, ::-1]).all()


@pytest.mark.parametrize(
    ("body", "arguments", "because"),
    [
        (f"for i in map_range(N, {DEVICE}):\n x[i] = 1", "x: float64[...], N: int64", "the size of x is unknown"),
        (
            f"for i in map_range(N, {DEVICE}):\n n = x[i]\n T: int64[n]\n T[:] = 1\n x[i] = T[0]",
            "x: int64[N]",
            "has no bound",
        ),
    ],
)
def test_what_no_kernel_can_do_is_refused(body, arguments, because):
    with pytest.raises(Unsupported, match=because):
        Emulated(program(body, arguments))


def test_a_product_in_a_block_gives_each_thread_its_own_elements():
    source = f"""
        for i in map_range(N, {DEVICE}):
            T: float64[M, 5]
            for j in map_range(M, schedule="gpu_block"):
                A[i, j, 0] += 1
            T[:, :] = einsum('ac,cb->ab', A[i, :, :], W[:, :])
            A[i, :, :] = T
    """
    assert "atomically" not in assert_emulates(program(source, "A: float64[N, M, 5], W: float64[5, 5]")).own_code


def test_what_follows_from_atomics_may_round_differently():
    source = f"""
        for i in map_range(N, {DEVICE}):
            T: float64[3]
            T[:] = 0.0
            for j in reduce_range(M, into=[T], schedule="gpu_block"):
                T[j * j % 3] += A[i, j]
            B[i] = T[0] / T[1]
    """
    emulated = assert_emulates(program(source, "A: float64[N, M], B: float64[N]"), sizes=[{"N": 9, "M": 70}])
    assert "atomically" in emulated.own_code


def test_an_array_that_a_blocks_threads_hand_to_each_other_is_not_restricted():
    """nvcc takes `__restrict__` as leave to skip the load after a barrier, which the emulator cannot show."""
    source = f"""
        for i in map_range(N, {DEVICE}):
            old = x[i]
            for j in reduce_range(M, into=[x], schedule="gpu_block"):
                x[i] += A[i, j]
            for j in map_range(M, schedule="gpu_block"):
                B[i, j] = old / x[i]
    """
    code = assert_emulates(program(source, "A: float64[N, M], B: float64[N, M], x: float64[N]")).own_code
    assert re.findall(r"(const )?double\* __restrict__", code) == ["const "]


def test_device_memory_that_is_kept_serves_the_next_call():
    source = program(f"for i in map_range(N, {DEVICE}):\n x[i] += 1", "x: float64[N]")
    emulated = Emulated(source, edit=lambda code: "#undef SDFG_KEPT_DEVICE_BYTES\n" + code)
    for length in (9, 9, 7, 30, 2):
        assert list(emulated(x=np.arange(float(length)))["x"]) == list(range(1, length + 1))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_a_failed_build_names_the_vendors_compiler(tmp_path):
    done = sdfgtool(
        "build", "-", "--backend", "hip", "--arch", "gfx999", "-o", tmp_path / "built", stdin=dedent(MATMUL)
    )
    assert done.returncode and "hipcc could not compile" in done.stderr
