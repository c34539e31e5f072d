"""The model must rank what any HPC engineer would, and count the work of any schedule alike."""

import pytest

from sdfgtool.formats import files
from sdfgtool.model.comparison import Model
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.machine import usual_cpu
from sdfgtool.model.sizes import typical_sizes
from sdfgtool.optimize.optimizer import optimize
from sdfgtool.optimize.target import Choices, Target
from support import EXAMPLES, parse

HEAD = "def f(A: float64[N, N], B: float64[N, N], x: float64[N], T: int64):\n"
ROWS = """
    for i in map_range(N, schedule="auto"):
        for j in map_range(N, schedule="auto"):
            B[i, j] = A[i, j] + 1.0
"""


def seconds(body, machine=None, **sizes):
    return Estimator(machine or usual_cpu(), {"N": 3001, "T": 10} | sizes).seconds(parse(HEAD + body))


def test_a_pass_over_memory_takes_its_bytes_at_the_memory_s_rate():
    streaming = 3 * 8 * 3001**2 / usual_cpu().gbytes_per_s / 1e9
    assert streaming < seconds(ROWS) < 1.5 * streaming


def test_rows_beat_columns():
    assert seconds(ROWS.replace("[i, j]", "[j, i]")) > 2 * seconds(ROWS)


def test_rows_that_share_cache_sets_are_slower():
    columns = ROWS.replace("[i, j]", "[j, i]")
    assert seconds(columns, N=4096) > 1.5 * seconds(columns, N=4097)


def test_data_that_fits_a_cache_is_faster_for_each_element():
    assert seconds(ROWS, N=601) / 601**2 < 0.6 * seconds(ROWS) / 3001**2


def test_threads_help_long_loops_only():
    one, many = usual_cpu(threads=1), usual_cpu(threads=8)
    assert seconds(ROWS, one) > 4 * seconds(ROWS, many)
    assert seconds(ROWS, one, N=20) == seconds(ROWS, many, N=20)


def test_wider_vectors_help_arithmetic():
    body = ROWS.replace("A[i, j] + 1.0", "exp(A[i, j])")
    assert (
        seconds(body, usual_cpu(vector_bytes=16))
        > 1.6 * seconds(body)
        > 1.9 * seconds(body, usual_cpu(vector_bytes=64))
    )


def test_a_recurrence_takes_its_latency():
    line = "    for j in range(1, N):\n        x[j] = x[j - 1] / 3.0 + 1.0\n"
    assert seconds(line) > 5 * seconds(line.replace("x[j - 1]", "x[j]"))


def test_a_triangle_is_half_a_square_and_a_guard_counts_as_often_as_it_holds():
    square = ROWS.replace("A[i, j] + 1.0", "exp(A[i, j])")
    assert seconds(square.replace("j in map_range(N", "j in map_range(i")) == pytest.approx(
        seconds(square) / 2, rel=0.1
    )
    guarded = square.replace("        for j", "        if i % 4 == 0:\n          for j")
    assert seconds(guarded) == pytest.approx(seconds(square) / 4, rel=0.3)


def test_tiles_and_wavefronts_do_not_change_the_count_of_operations():
    """With caches that hold everything and one thread, only the overheads of the loops are left."""
    machine = usual_cpu(threads=1, caches={1: 1 << 40})
    plain = files.load(EXAMPLES / "cholesky/dace2.sdfg")
    versions = (optimize(plain, Target(choices=Choices(tile=tile, copies=1, model=False))).program for tile in (0, 96))
    untiled, tiled = map(Estimator(machine, {"N": 3000}).seconds, versions)
    assert tiled != untiled and tiled == pytest.approx(untiled, rel=0.25)


def test_a_change_is_weighed_without_the_rest():
    old, new = (parse(HEAD + ROWS * 3 + last) for last in (ROWS.replace("[i, j]", "[j, i]"), ROWS))
    before, after = Model(old, usual_cpu(), {"N": 3001}).differences([old, new])
    assert before > 2 * after and after == pytest.approx(seconds(ROWS), rel=0.05)


def test_a_dimension_with_named_members_is_short():
    text = """
    def f(q: float64[S, N], rain: int32, snow: int32, ice: int32):
        for i in range(N):
            q[rain, i] = q[snow, i] + q[ice, i]
    """
    assert all(sizes["N"] > 5 * sizes["S"] for sizes in typical_sizes(parse(text), {}))


def test_typical_sizes_leave_room_for_filters_and_try_short_rows():
    text = """
    def f(A: float64[N, M], w: float64[P], T: int64):
        for t in range(T):
            for i in range(N - P):
                for j in range(M):
                    A[i, j] += w[0]
    """
    square, tall = typical_sizes(parse(text), {})
    assert square["N"] == square["M"] > 10 * square["P"] and tall["N"] > 100 * tall["M"] and square["T"] > 1
    assert [each["M"] for each in typical_sizes(parse(text), {"M": 7})] == [7]


def test_bounds_inside_a_maximum_get_the_same_sizes_as_plain_ones():
    text = "def f(A: float64[N], first: int64, last: int64):\n    for i in range({}):\n        A[first + i] = 0.0\n"
    plain, clamped = (parse(text.format(stop)) for stop in ("last - first", "max(last - first, 1)"))
    assert typical_sizes(clamped, {}) == typical_sizes(plain, {})
