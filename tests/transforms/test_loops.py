import numpy as np
import pytest

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from support import parse, run, shown
from transforming import assert_refused, assert_rewrites, replayed, transformed


def nest(outer, inner, statement, arrays="A: float64[2 * N + 4, 2 * N + 4]"):
    return f"""
        def f({arrays}, N: int64):
            for i in {outer}:
                for j in {inner}:
                    {statement}
    """


def single(bounds, *statements):
    body = "\n".join(f"        {statement}" for statement in statements)
    return f"def f(A: float64[N + 12], B: float64[N + 12], N: int64):\n    for i in {bounds}:\n{body}\n"


def kinds(program):
    return [(loop.var, loop.kind, loop.schedule) for loop in every(Loop, program.body)]


def test_tiling_counts_iterations_not_indices():
    assert_rewrites(
        single("range(1, N, 3)", "A[i] += 1"),
        "LoopTiling i tile_size=2",
        after="""
            for i_tile0 in range(1, N, 6):
                for i in range(i_tile0, min(i_tile0 + 6, N), 3):
                    A[i] = A[i] + 1
        """,
        sizes=(0, 1, 2, 12, 13, 14),
    )


def test_tiling_a_descending_loop_keeps_its_order():
    assert_rewrites(single("range(N, 0, -2)", "A[0] = 0.5 * A[0] + i"), "MultiLevelTiling i tile_size=4 tile_size_2=2")


@pytest.mark.parametrize(
    ("statements", "step", "reason"),
    [
        (["A[i] = 0"], "LoopTiling i tile_size=1", "tile_size is 1"),
        (["if A[i] > 0.5:", "    break"], "LoopTiling i tile_size=4", "a break .* can end loop i early"),
        (["if A[i] > 0.5:", "    return"], "LoopSplit i split_point=2", "a return"),
        (["A[i] = 0"], "LoopSplit i split_point=i", "no fixed value"),
        (["A[i] = 0"], "LoopSplit i split_point=M", "not a scalar of the program"),
        (["A[i] = 0"], "LoopShift i offset=0.5", "must be made of integers"),
        (["A[i] = 0"], "LoopShift i offset=0", "the offset is 0"),
        (["A[i] = 0"], "LoopPeeling i", "no loop within a tile"),
        (["A[i] = 0"], "UnrollTransform i", "no constant bound"),
        (["A[i] = 0"], "LoopDistribute i", "its body has 1 part"),
        (["A[i] = 0"], "LoopInterchange i", "no loop lies directly inside"),
        (["A[i] = 0"], "MapCollapse i", "count is 2"),
    ],
)
def test_refusals_give_their_reason(statements, step, reason):
    assert_refused(single("range(N)", *statements), step, because=reason)


def test_interchange_turns_a_triangle_around():
    assert_rewrites(
        nest("range(N)", "range(i + 1)", "A[i, j] = i + 0.5 * j"),
        "LoopInterchange i j",
        after="""
            for j in range(N):
                for i in range(j, N):
                    A[i, j] = i + 0.5 * j
        """,
    )


@pytest.mark.parametrize("outer", ["range(N)", "range(1, N, 3)", "range(N, -1, -2)"])
@pytest.mark.parametrize("inner", ["range(i, N)", "range(i // 2, 2 * i)", "range(i, -1, -1)", "range(0, i, 2)"])
def test_interchange_visits_each_point_once(outer, inner):
    assert_rewrites(nest(outer, inner, "A[i, j] += 1"), "LoopInterchange i")


@pytest.mark.parametrize("inner", ["range(1, N)", "map_range(1, N)"])
def test_interchange_refuses_to_reverse_a_dependence_even_of_a_map(inner):
    text = nest("range(1, N)", inner, "A[i, j] = 0.5 * A[i - 1, j + 1]")
    assert_refused(
        text, "LoopInterchange i j", because=r"iteration \(i=2, j=1\) reads A\[1, 2\], which \(i=1, j=2\) writes"
    )


def test_a_map_that_moves_outwards_loses_a_promise_that_no_longer_holds():
    text = nest("range(1, N)", 'map_range(1, N, schedule="parallel")', "A[i, j] = 0.5 * A[i - 1, j - 1]")
    assert kinds(assert_rewrites(text, "LoopInterchange i")) == [("j", "for", "sequential"), ("i", "for", "sequential")]


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_interchange_after_skewing_loses_no_iteration(factor):
    text = nest("range(1, N)", "range(1, N)", "A[i, j] = 0.5 * A[i - 1, j + 1] + 0.25 * A[i, j - 1]")
    assert_rewrites(text, f"LoopSkewing i j skew_factor={factor}", "LoopInterchange i j")


def test_flat_indices_are_seen_through_before_and_after_skewing():
    text = nest("range(1, N)", "range(N - 1)", "A[j + i * N] = 0.5 * A[j + 1 + (i - 1) * N]", "A: float64[...]")
    assert_refused(text, "LoopInterchange i", because=r"reads A\[\d, \d\]")
    assert_rewrites(text, "LoopSkewing i", "LoopInterchange i")


@pytest.mark.parametrize(
    "steps",
    [
        ["LoopSkewing i j skew_factor=2"],
        ["LoopShift j offset=N"],
        ["LoopTiling j tile_size=2", "LoopPeeling j"],
        ["LoopTiling j tile_size=2", "LoopPeeling j predicate=true"],
        ["UnrollAndJam i factor=3"],
        ["MapCollapse i"],
    ],
)
@pytest.mark.parametrize("dtype", ["int64", "uint64", "int32"])
def test_a_tasklet_still_reads_the_variable_with_its_old_value_and_type(steps, dtype):
    text = f"""
        def f(A: float64[N, N], N: int64):
            j: {dtype}
            for i in range(N):
                for j in range(N):
                    A[i, j] = (j - 1) % 1000 + 0.5 * i
    """
    assert_rewrites(text, *steps)


def test_distribute_makes_a_second_loop_over_a_fresh_variable():
    assert_rewrites(
        single("range(N)", "A[i + 1] = i", "B[i] = A[i]"),
        "LoopDistribute i",
        after="""
            for i in range(N):
                A[i + 1] = i
            for i0 in range(N):
                B[i0] = A[i0]
        """,
    )


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (["A[i] = 1", "B[i] = A[i + 1]"], r"iteration \(i=1\) writes A\[1\], which \(i=0\) reads"),
        (["t = A[i]", "B[i] = t"], "t carries a value"),
        (["T: float64[2]", "T[0] = A[i]", "B[i] = T[0]"], "T carries a value"),
        (["if A[i] > 0.5:", "    continue", "B[i] = 0"], "has a continue"),
    ],
)
def test_distribute_refuses(statements, reason):
    assert_refused(single("range(N)", *statements), "LoopDistribute i", because=reason)


def test_a_distributed_recurrence_does_not_become_parallel():
    text = single("range(1, N)", "A[i] = 1", "B[i] = B[i - 1] + A[i]")
    assert_refused(text, "LoopDistribute i", "OMPTransform i0", because=r"reads B\[1\]")


@pytest.mark.parametrize("point", ["-3", "0", "4", "N+5", "N//2", "idiv(N,2)"])
@pytest.mark.parametrize("bounds", ["range(2, N)", "range(1, N, 3)", "range(N, 0, -2)"])
def test_split_runs_no_extra_iteration(bounds, point):
    assert_rewrites(single(bounds, "A[0] = 0.5 * A[0] + i"), f"LoopSplit i split_point={point}")


def test_peeling_gives_full_tiles_constant_bounds():
    assert_rewrites(
        single("range(N)", "B[i] = A[i] + 1"),
        "LoopTiling i tile_size=4",
        "LoopPeeling i",
        after="""
            for i_tile0 in range(0, N, 4):
                if i_tile0 + 3 < N:
                    for i in range(4):
                        B[i + i_tile0] = A[i + i_tile0] + 1
                else:
                    for i in range(4):
                        if i + i_tile0 < N:
                            B[i + i_tile0] = A[i + i_tile0] + 1
        """,
    )


def test_a_tile_larger_than_a_fixed_array_is_no_error():
    text = "def f(A: float64[6], N: int64):\n    for i in range(N):\n        A[i] = i"
    assert_rewrites(text, "LoopTiling i tile_size=8", "LoopPeeling i", sizes=(0, 3, 6))


def test_unrolling_a_descending_loop_keeps_its_order():
    text = "def f(s: int64[1]):\n    for i in range(2, -3, -2):\n        s[0] = 10 * s[0] + (i + 3)"
    for step in ("UnrollTransform i", "UnrollAndJam i factor=2"):
        assert run(transformed(parse(text), step), "cpu", s=np.zeros(1, np.int64))["s"] == [531]


def test_tiling_then_vectorizing_writes_all_elements_and_none_beyond():
    program = transformed(
        parse(single("map_range(10)", "B[i] = A[i] + 1")), "LoopTiling i tile_size=4", "VectorizeTransform i"
    )
    assert list(run(program, "cpu", A=np.zeros(12), B=np.zeros(12))["B"]) == [1] * 10 + [0] * 2


def test_a_descending_map_runs():
    program = transformed(parse(single("map_range(3, 0, -1)", "A[i] = 1")), "OMPTransform i")
    assert list(run(program, "cpu", A=np.zeros(12), B=np.zeros(12))["A"][:5]) == [0, 1, 1, 1, 0]


def test_jamming_refuses_to_reverse_a_dependence():
    assert_refused(
        nest("range(1, N)", "range(N)", "A[i, j] = A[i - 1, j + 1]"), "UnrollAndJam i factor=2", because="reverse"
    )


def test_collapsing_two_empty_ranges_runs_nothing():
    result = assert_rewrites(nest("map_range(3, N)", "map_range(4, N)", "A[i, j] += 1"), "MapCollapse i")
    assert kinds(result) == [("i_collapsed0", "map", "sequential")]


def test_a_false_map_is_demoted_before_a_step_can_hide_its_conflict():
    result = replayed(parse(nest("map_range(1, N)", "map_range(N)", "A[i, j] = A[i - 1, j]")), "MapCollapse i")
    assert "is no map" in result.remarks[0]
    assert kinds(result.program) == [("i_collapsed0", "for", "sequential")]


def test_nest_tiling_puts_the_tile_loops_outermost_and_unit_stride_innermost():
    text = nest("range(N)", "range(i + 1)", "A[j, i] = A[j, i] + 1")
    result = assert_rewrites(text, "TileNest i tile_size=2 inner_tile_size=3")
    assert [var for var, _, _ in kinds(result)] == ["i_tile0", "j_tile0", "j", "i"]


def test_nest_tiling_says_what_it_left_alone():
    text = """
        def f(A: float64[N, N], B: float64[N, N]):
            for t in range(3):
                for i in range(N):
                    for j in range(N):
                        B[i, j] = A[j, i]
                for i in range(N):
                    for j in range(N):
                        A[i, j] = 0.5 * B[i, j]
    """
    result = replayed(parse(text), "TileNest t")
    assert "left loop t (id 1) alone" in result.remarks[0]
    assert shown(result.program).count("_tile") > 4


@pytest.mark.parametrize("steps", [["LoopSplit i split_point=2"], ["UnrollAndJam i factor=2"]])
def test_a_copied_body_has_its_own_declared_loop_variable(steps):
    text = """
        def f(A: float64[N, 3]):
            for i in range(N):
                k: int32
                for k in range(3):
                    A[i, k] += k
    """
    assert_rewrites(text, *steps)


@pytest.mark.parametrize("offset", ["-9223372036854775807", "N**16", "1<<N", "bitxor(N,1)", "2147483647*N*N"])
def test_an_offset_cannot_overflow_the_range(offset):
    assert_refused(single("range(N)", "A[i] = 1"), f"LoopShift i offset={offset}", because="offset has")


def test_tiles_of_tiles_cannot_overflow_their_step():
    steps = ["LoopTiling i tile_size=2147483648 as=t", "LoopTiling t.outer tile_size=2147483648"]
    assert_refused(single("range(N)", "A[i] = 1"), *steps, because="could overflow")


def test_the_size_of_a_local_array_counts_as_a_read():
    text = """
        def f(A: float64[N], m: int64):
            for i in range(N):
                T: float64[m]
                T[i] = A[i]
                A[i] = 2 * T[i]
                m = m + 1
    """
    assert_refused(text, "LoopToMap i", because="in order: .* m")


def test_each_distributed_loop_keeps_a_local_scalar_of_its_own():
    text = """
        def f(A: float64[N, 9], B: float64[N], C: float64[N], P: int64[N]):
            for i in map_range(N):
                t: float64
                for j in range(P[i]):
                    t = A[i, j]
                B[i] = t
                t = 2 * B[i]
                C[i] = t
    """
    first, _, second = every(Loop, transformed(parse(text), "LoopDistribute i keep=2").body)
    assert (first.body.locals, second.body.locals) == (("t",), ("t_0",))


def test_an_array_is_no_offset():
    assert_refused(single("range(N)", "A[i] = 1"), "LoopShift i offset=A", because="not a scalar of the program$")


def test_skewing_puts_no_load_into_the_size_of_a_local():
    text = """
        def f(A: float64[9, 9], P: int64[1]):
            for i in range(P[0], 9):
                for j in range(9):
                    T: float64[j + 1]
                    T[j] = A[i, j]
                    A[i, j] = 2 * T[j]
    """
    assert_refused(text, "LoopSkewing i", because="the size of T")


def test_a_sum_that_only_the_first_part_updates_can_be_distributed():
    text = """
        def f(A: float64[N], B: float64[N], out: float64[1]):
            s = 0.0
            for i in range(N):
                s += A[i]
                B[i] = 0
            out[0] = s
    """
    assert len(kinds(assert_rewrites(text, "LoopDistribute i"))) == 2


SWEEPS = ("y = 0.0", "for j in range(N):", "    y += A[j] * B[i]", "for k in range(N):", "    A[k] -= 0.1 * y * B[k]")


@pytest.mark.parametrize("bounds", ["range(N)", "range(N, 2, -3)", "range(1, N, 2)"])
def test_rotation_lets_the_last_sweep_fuse_with_the_first(bounds):
    assert_rewrites(single(bounds, *SWEEPS), "LoopRotation i", sizes=(0, 1, 2, 3, 9))


def test_rotation_keeps_an_array_that_the_parts_share():
    parts = ("T: float64[3]", "for j in range(3):", "    T[j] = A[i + j]", "for k in range(3):", "    A[k] += T[2 - k]")
    assert_rewrites(single("range(N)", *parts), "LoopRotation i")


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (SWEEPS[:3], "fewer than two loops"),
        ((*SWEEPS, "if y > 1: continue"), "a continue"),
        (("T: float64[i + 1]", "T[:] = 1", *SWEEPS, "B[0] = T[i]"), "the size of an array"),
    ],
)
def test_rotation_refuses(statements, reason):
    assert_refused(single("range(N)", *statements), "LoopRotation i", because=reason)


def test_lanes_go_on_an_outer_loop_whose_iterations_are_independent():
    text = nest("range(N)", "range(1, N)", "A[j, i] += A[j - 1, i]")
    assert "lanes=2" in shown(transformed(parse(text), "VectorLanes i vectors=2"))
    assert_refused(text, "VectorLanes j", because="must run in order")
    assert_refused(text, "VectorLanes i vectors=9", because="from 1 to 8")
    assert_refused(text, "VectorLanes i", "VectorLanes j", because="loop i .* has the lanes")
