"""A loop between kernels goes to the host with only the elements that it touches."""

import pytest

from emulating import assert_emulates
from support import parse, shown
from transforming import assert_equivalent, assert_refused, transformed

MOVED = ("Parallelize", "GPUTransformSDFG")
COLUMNS = """
    def f(A: array(float64[N, M], strides=[1, N])):
        for k in range(M):
            for r in range(1, N):
                step = sin(A[r - 1, k])
                A[r, k] += step
            for j in range(k + 1, M):
                for i in range(N):
                    A[i, j] -= 0.1 * A[i, k]
"""


def test_only_the_box_travels_and_it_keeps_the_array_s_order():
    moved = transformed(parse(COLUMNS), *MOVED, "GPURunOnHost r")
    assert_equivalent(parse(COLUMNS), moved)
    assert shown(moved).count("= copy(") == 4 and not moved.containers["step"].shape
    box = moved.containers["host_A"]
    assert box.strides[1] == box.shape[0] and "k" in box.layout_names


@pytest.mark.long
@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_a_transient_that_is_written_in_part_gives_no_download_of_garbage(backend):
    original = parse("""
        def f(x: float64[N], M: int64):
            sums: float64[N]
            for t in range(min(M, 3)):
                total = 0.0
                for r in range(0, N, 2):
                    total = 0.5 * total + x[r]
                    sums[r] = total
                for i in range(0, N, 2):
                    x[i] = sums[i] - total
    """)
    assert_emulates(transformed(original, *MOVED, "GPURunOnHost r"), original, backend=backend)


@pytest.mark.parametrize(
    ("header", "body", "reason"),
    [
        ("range(M)", "return", "jump past the transfers"),
        ("map_range(M)", "pass", "other iterations of loop k"),
        (
            "range(M)",
            'foreign("use(a);", inputs={"a": A[:, k]}, effects=["outside"])',
            "count on A being on the device",
        ),
    ],
)
def test_refusals(header, body, reason):
    text = f"""
        def f(A: array(float64[N, M], storage="gpu_global")):
            for k in {header}:
                for r in range(1, N):
                    A[r, k] += A[r - 1, k]
                    if A[r, k] > 1:
                        {body}
    """
    assert_refused(text, "GPURunOnHost r", because=reason)


def test_a_kernel_or_a_loop_without_device_arrays_is_refused():
    assert_refused(COLUMNS, "GPURunOnHost r", because="no array on the device")
    assert_refused(COLUMNS, *MOVED, "GPURunOnHost j", because="it is a kernel")
