"""The steps for GPUs, each run before and after."""

import numpy as np
import pytest

from emulating import MATMUL, ON_GRID, Emulated, assert_emulates
from sdfgtool.formats import files
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.nodes import Copy, Loop
from sdfgtool.ir.tree import every
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from support import assert_same, parse, run, shown
from transforming import assert_refused, transformed

ODD = [{"N": 9, "M": 7, "K": 21}, {"N": 1, "M": 5, "K": 1}, {"N": 4, "M": 4, "K": 0}]
TILED = (*ON_GRID, "LoopTiling k tile_size=4")
A_ON_GPU = "__daisy_cuda_1_A"


def assert_moves(text, *steps, **options):
    return assert_emulates(transformed(parse(text), *steps), parse(text), **options)


def nest(body, header="range(K)", inner="map_range(M)"):
    lines = "".join(f"\n                    {line}" for line in body.split("\n"))
    return (
        MATMUL.replace("\n                    C[i, j] += A[i, k] * B[k, j]", lines)
        .replace("range(K)", header)
        .replace("map_range(M)", inner)
    )


def test_a_tile_larger_than_the_block_is_loaded_completely():
    code = assert_moves(MATMUL, *ON_GRID, "GPUTiling k size=16", sizes=ODD).own_code
    assert code.count("__shared__") == 2 and code.count("__syncthreads") == 2


def test_a_tiled_reduction_is_guarded_where_blocks_do_not_divide():
    assert (
        "__shared__"
        in assert_moves(
            nest("C[i, j] += A[i, k] * B[k, j]", "reduce_range(K, into=[C])"), *ON_GRID, "GPUTiling k size=4", sizes=ODD
        ).own_code
    )


def test_barriers_need_no_condition_propagation():
    text = nest("if k > 1:\n    C[i, j] += A[i, k] * B[k, j]", "range(K - 1, -1, -2)")
    assert (
        "__syncthreads"
        in assert_moves(text, *TILED, f"KernelLocalStorage k {A_ON_GPU}", sizes=ODD, backend="hip").own_code
    )


def test_local_storage_in_shared_memory():
    text = """
        def f(A: float64[N, K + 2, 3], C: float64[N, M, K]):
            for i in map_range(N):
                for j in map_range(M):
                    for k in range(K):
                        for d in range(3):
                            C[i, j, k] += j * A[i, k, d] - A[i, k + 2, d]
    """
    steps = f"InLocalStorage k {A_ON_GPU} storage_type=NV_Shared", "OutLocalStorage k storage_type=NV_Shared"
    assert assert_moves(text, *TILED, *steps, sizes=ODD).own_code.count("__shared__") == 2


@pytest.mark.parametrize(
    ("text", "steps", "because"),
    [
        (MATMUL, ON_GRID, "no constant bound"),
        (MATMUL, (ON_GRID[0], TILED[-1]), "only one GPU map"),
        (
            nest("C[i, j] += A[i, k]", "map_range(1)"),
            (*ON_GRID, "CUDAParallelizeNestedMap k block_size=2"),
            "it is a GPU map",
        ),
        (nest("C[i, j] += A[i, k] * A[j, k]"), TILED, "more than one place"),
        (nest("C[i, j] += A[i, k % 2]"), TILED, "not polynomial"),
        (nest("C[i, j] += A[i, 0]"), TILED, "does not move with the loop"),
        (nest("n = k + 0\nC[i, j] += A[n, k]"), TILED, "uses n, which the loop writes"),
        (nest("C[i, j] += A[min(i, 0), k]").replace("min(i, 0)", "i + j"), TILED, "no thread dimension is free"),
        (nest("if C[i, j] > 0:\n    C[i, j] += A[i, k]"), TILED, "is read only if"),
        (nest("C[i, j] += A[i, k] if j else 0.0"), TILED, "a choice within the tasklet"),
        (nest("C[i, j] += A[i, k]", "range(min(j, K))"), TILED, "the threads of a block may part"),
        (nest("C[i, j] += A[i, k]", inner="map_range(min(i, M))"), TILED, "ranges depend on each other"),
        (nest("C[i, j] += A[i, k]"), (*ON_GRID, "LoopTiling k tile_size=4096"), "KiB of shared memory"),
    ],
)
def test_kernel_local_storage_says_why_not(text, steps, because):
    assert_refused(text, *steps, f"KernelLocalStorage k {A_ON_GPU}", because=because)


@pytest.mark.parametrize(
    ("steps", "because"),
    [
        ((*TILED, "KernelLocalStorage k __daisy_cuda_1_C"), "it writes"),
        (
            (*TILED, f"KernelLocalStorage k {A_ON_GPU}", f"KernelLocalStorage k __daisy_shared_{A_ON_GPU}"),
            "staged already",
        ),
        ((*TILED, f"KernelLocalStorage k {A_ON_GPU} offset=0"), "the loop starts at k_tile0"),
        (("LoopTiling k tile_size=4", "KernelLocalStorage k A"), "no GPU kernel"),
        (("LoopTiling k tile_size=4", "InLocalStorage k A storage_type=NV_Shared"), "no GPU kernel"),
        ((ON_GRID[0], "GPUTiling k size=4"), "no array can be staged"),
        ((*ON_GRID, "GPUConditionPropagation i"), "no barrier"),
        (("GPUConditionPropagation i",), "no GPU map"),
        (("GPULoopReordering i",), "no GPU map"),
        (("CUDATransform i block_size=2048",), "between 1 and 1024"),
        ((ON_GRID[0], ON_GRID[0]), "on the GPU already"),
        (("CUDATransform j block_size=4", ON_GRID[0]), "launches a kernel"),
        ((ON_GRID[0], "CUDAParallelizeNestedMap j block_size=512"), "4 by 512 by 1"),
        ((ON_GRID[0], "ROCMParallelizeNestedMap j block_size=4"), "is a CUDA map"),
        ((ON_GRID[1],), "no GPU kernel"),
    ],
)
def test_steps_say_why_not(steps, because):
    assert_refused(MATMUL, *steps, because=because)


@pytest.mark.parametrize("step", ["CUDATransform i block_size=32", "GPUTransformMap i", "ROCMOffloadTransform i"])
def test_a_recurrence_is_no_kernel(step):
    assert_refused(
        "def f(A: float64[N]):\n for i in map_range(1, N):\n  A[i] += A[i - 1]", step, because="must run in order"
    )


def test_nested_maps_that_are_not_perfect_share_a_block():
    text = """
        def f(A: float64[N, M], x: float64[N]):
            for i in map_range(N):
                x[i] *= 2
                for j in map_range(M):
                    A[i, j] += x[i]
                x[i] = A[i, M - 1] if M > 0 else 0.0
    """
    assert "__syncthreads" in assert_moves(text, *ON_GRID).own_code


def test_older_recipes_name_their_loops_beside_the_step():
    steps = [
        {
            "transformation_type": "CUDAOffloadTransform",
            "loop_element_id": 1,
            "parallel_size": "64",
            "target_level": "X_BLOCK",
        },
        {"transformation_type": "GPUThreadBlockMap", "loop": 2},
    ]
    moved = replay(parse(MATMUL), parse_recipe(steps, "old")).program
    assert [loop.schedule for loop in every(Loop, moved.body)] == ["gpu_device", "gpu_block", "sequential"]
    assert b'"CUDA_Offload"' in files.write(replay(parse(MATMUL), parse_recipe(steps[:1], "old")).program, "docc")


@pytest.mark.parametrize(
    ("loops", "index", "length"),
    [
        ("for j in range(M)", "i * M + j", lambda n, m: n * m),
        ("for j in range(0, M, 4)", "i * M + j + 1", lambda n, m: (n - 1) * m + (m - 1) // 4 * 4 + 2),
        ("for j in range(M - 1, -1, -1)", "(N - 1 - i) * M + j", lambda n, m: n * m),
        ("if i + 1 < N and M > 0", "i + 1", lambda n, m: n),
    ],
)
def test_a_bare_pointer_is_copied_as_far_as_it_is_used(loops, index, length):
    original = parse(
        f"def f(F: float64[...], N: int64, M: int64):\n for i in map_range(N):\n  {loops}:\n   F[{index}] += 1"
    )
    moved = transformed(original, "CUDATransform i block_size=8")
    for n, m in ((5, 6), (2, 11), (0, 6)):
        inputs = {"F": np.zeros(length(n, m) if n else 0), "N": n, "M": m}
        assert_same(run(moved, **inputs), run(original, **inputs))


def test_a_pointer_behind_an_index_array_has_no_known_size():
    text = "def f(F: float64[...], P: int64[N], x: float64[N]):\n for i in map_range(N):\n  x[i] = F[P[i]]"
    assert_refused(text, "CUDATransform i block_size=8", because=r"size of F is unknown, and F\[P\[i\]\]")


@pytest.mark.parametrize("fullcopy", ["false", "true"])
def test_transform_map_on_a_map(fullcopy):
    text = """
        def f(A: float64[N + 4, M + 2], B: float64[N + 4, M + 2]):
            for t in range(3):
                for i in map_range(2, N + 2):
                    for j in map_range(1, M + 1, 2):
                        few: float64[2]
                        many: float64[M]
                        for k in map_range(2, schedule="auto"):
                            few[k] = A[i + k, j - 1]
                        many[:] = few[0]
                        B[i, j] += few[1] * many[M - 1] + t
    """
    emulated = assert_moves(
        text, f"GPUTransformMap i fullcopy={fullcopy}", sizes=[{"N": 0}, {"M": 0}, {"N": 5, "M": 9}]
    )
    assert ("copy(A[0:N + 4, 0:M + 2])" in shown(emulated.program)) == (fullcopy == "true")
    assert [loop.schedule for loop in every(Loop, emulated.program.body)] == [
        "sequential",
        "gpu_device",
        "gpu_device",
        "sequential",
    ]
    assert "double few[2];" in emulated.own_code
    assert emulated.own_code.index("sdfg::DeviceBuffer") < emulated.own_code.index("for (int64_t t")


@pytest.mark.parametrize("fullcopy", ["false", "true"])
def test_transform_map_on_a_reduction(fullcopy):
    text = """
        def f(A: float64[N + 2, M + 1], x: float64[N + 1], out: float64[1]):
            x[1:N + 1] = reduce("add", A[2:N + 2, 1:M + 1], axes=[1])  # @1
            s: float64
            s = reduce("max", A[1:N + 1, 0:M], initial=0.25)  # @2
            out[0] = s
    """
    emulated = assert_moves(text, f"GPUTransformMap 1 fullcopy={fullcopy}", f"GPUTransformMap 2 fullcopy={fullcopy}")
    assert sum(each.threads >= 64 for each in emulated.launches) == 2
    assert ("copy(A[0:N + 2, 0:M + 1])" in shown(emulated.program)) == (fullcopy == "true")


def test_a_whole_program_has_one_transfer_each_way():
    text = """
        def f(A: float64[N, M], B: float64[N, M], x: float64[N]):
            T: float64[N, M]
            B[:, :] = 0.5
            for t in range(3):
                norm = 1.0
                for i in reduce_range(N, into=[norm]):
                    norm += x[i] * x[i]
                scale = 1 / norm
                T[:, :] = scale * (A + B)
                B[:, :] = copy(T)
                if t == 1:
                    return
    """
    emulated = assert_moves(text, "GPUTransformSDFG")
    copies = [(each.target.name, each.value.name) for each in every(Copy, emulated.program.body)]
    assert copies[:2] == [("gpu_A", "A"), ("gpu_B", "B")] and copies[-1] == ("B", "gpu_B") and len(copies) == 5
    assert "sdfg::load" not in emulated.own_code and "await_transfers" not in emulated.own_code


def test_a_long_recurrence_and_host_code_stay_on_the_host():
    text = """
        def f(x: float64[N], y: float64[N]):
            for i in map_range(N):
                x[i] *= 2
            for i in range(1, N):
                x[i] += x[i - 1]
            for t in range(2):
                foreign("b = a;", inputs={"a": x[0]}, outputs={"b": y[0]})
                for i in map_range(N):
                    y[i] += x[i]
    """
    moved = transformed(parse(text), "GPUTransformSDFG")
    emulated, inputs = Emulated(moved), {"x": np.arange(1.0, 6), "y": np.ones(5)}
    assert_same(emulated(**inputs), run(parse(text), "cpu", **inputs))
    assert len(kernels_in(moved.body)) == 2 and all(each.threads > 1 for each in emulated.launches)


def test_threads_survive_saving():
    moved = transformed(parse(MATMUL), *ON_GRID, "GPUTiling k size=4")
    assert files.read(files.write(moved, "native"), "saved") == moved
    assert shown(files.read(files.write(moved, "text"), "saved")) == shown(moved)
    assert 'axis="y", block_size=4' in shown(moved)


def test_a_program_is_moved_only_once():
    text = "def f(A: float64[N]):\n    for i in map_range(N):\n        A[i] = 2 * A[i]\n"
    once = transformed(parse(text), "GPUTransformSDFG")
    assert shown(transformed(once, "GPUTransformSDFG")) == shown(once)


@pytest.mark.long
@pytest.mark.parametrize(("along_x", "along_y", "tile"), [(32, 8, 32), (6, 3, 5), (4, 4, 40)])
def test_lanes_that_each_stage_a_row_load_along_the_rows(along_x, along_y, tile):
    text = """
        def f(X: float64[N, K], Y: float64[M, K], C: float64[M, N]):
            for i in map_range(1, N, 2):
                for j in map_range(M):
                    for k in range(K):
                        if k != 3:
                            C[j, i] += abs(X[i, k] - Y[j, k])
    """
    steps = f"CUDATransform i block_size={along_x}", f"CUDAParallelizeNestedMap j block_size={along_y}"
    sizes = [*ODD, {"N": 75, "M": 11, "K": 45}]
    assert assert_moves(text, *steps, f"GPUTiling k size={tile}", sizes=sizes).own_code.count("for (int row") == 1
