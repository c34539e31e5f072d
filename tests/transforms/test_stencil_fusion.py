from pathlib import Path

import numpy as np
import pytest

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Loop, Tasklet
from sdfgtool.ir.tree import every, outermost_loops
from sdfgtool.transforms.offers import offers
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from support import assert_same, parse, run, shown
from transforming import assert_refused, assert_rewrites, transformed

DATA = Path(__file__).parents[1] / "data" / "fusion"
SIZES = (0, 1, 3)
MERGE, RECOMPUTE = "HorizontalExecutionMerging i#0 i#1", "OTFMapFusion i#0 i#1"
FIELD = "float64[N + 2, M + 2, 3]"


def stage(statement, halo=0):
    loops = [f"for i in map_range({1 - halo}, N + {1 + halo}):", f"    for j in map_range({1 - halo}, M + {1 + halo}):"]
    return [*loops, *(f"        {line}" for line in statement.split("\n"))]


def vertical(*lines, over="range(1, 3)"):
    return [f"for k in {over}:", *(f"    {line}" for line in lines)]


def stencil(*lines):
    head = f"def f(A: {FIELD}, B: {FIELD}, C: {FIELD}, N: int64, M: int64):"
    return "\n    ".join([head, f"T: {FIELD}", f"U: {FIELD}", *lines])


def two_stages(first, second, halo=0):
    return stencil(*vertical(*stage(first, halo), *stage(second)))


def test_stages_in_a_vertical_loop_merge_and_their_field_is_dropped():
    assert_rewrites(
        two_stages("T[i, j, k] = A[i + 1, j, k] + B[i, j, k - 1]", "B[i, j, k] = T[i, j, k] * 2"),
        MERGE,
        sizes=SIZES,
        after="""
            for k in range(1, 3):
                for i in map_range(1, N + 1):
                    for j in map_range(1, M + 1):
                        T: float64
                        T = A[i + 1, j, k] + B[i, j, k - 1]
                        B[i, j, k] = T * 2
        """,
    )


def test_stages_merge_with_their_vertical_loops_at_a_vertical_offset():
    text = stencil(*vertical(*stage("B[i, j, k] = A[i, j, k]")), *vertical(*stage("C[i, j, k] = B[i, j, k - 1]")))
    merged = assert_rewrites(text, "HorizontalExecutionMerging k#0", sizes=SIZES)
    assert [loop.kind for loop in every(Loop, merged.body)] == ["for", "map", "map"]
    assert_refused(text.replace("k - 1", "3 - k"), "HorizontalExecutionMerging k#0", because="would reverse")


def test_sweeps_up_and_down_merge_and_keep_one_column():
    up = vertical("T[i, j, k] = A[i, j, k] + (T[i, j, k - 1] if k > 0 else 0.0)", over="range(3)")
    down = vertical("B[i, j, k] = T[i, j, k]", over="range(2, -1, -1)")
    merged = assert_rewrites(stencil(*stage("\n".join(up)), *stage("\n".join(down))), MERGE, sizes=SIZES)
    assert "        T: float64[3]\n" in shown(merged)


def test_the_merged_stage_starts_where_the_first_did_and_statements_keep_their_lines():
    program = parse(two_stages("T[i, j, k] = A[i, j, k]", "B[i, j, k] = T[i, j, k]"))
    merged = transformed(program, MERGE)
    assert [loop.source.line for loop in every(Loop, merged.body)] == [4, 5, 6]
    assert [node.source.line for node in every(Tasklet, merged.body)] == [7, 10]


@pytest.mark.parametrize(
    ("second", "because"),
    [
        ("C[i, j, k] = B[i + 1, j, k]", r"B has a read after write at the offset \[1, 0, 0\]"),
        ("C[i, j, k] = B[i, j - 1, k]", r"B has a read after write at the offset \[0, -1, 0\]"),
        ("A[i, j, k] = 0", r"A has a write after read at the offset \[-1, 0, 0\]"),
        ("B[i, j + 1, k] = 0", r"B has a write after write at the offset \[0, 1, 0\]"),
        ("C[i, j, k] = B[1, j, k]", "B has a read after write at an offset that varies"),
    ],
)
def test_horizontal_offsets_are_refused(second, because):
    assert_refused(two_stages("B[i, j, k] = A[i - 1, j, k]", second), MERGE, because=because)


def test_other_points_are_refused():
    assert_refused(two_stages("B[i, j, k] = 0", "C[i, j, k] = 0", halo=1), MERGE, because="cover different points")


def test_each_offset_is_computed_once():
    assert_rewrites(
        two_stages(
            "T[i, j, k] = A[i, j, k] * j",
            "x = T[i - 1, j, k] + T[i, j + 1, k]\nB[i, j, k] = x * T[i - 1, j, k]",
            halo=1,
        ),
        RECOMPUTE,
        sizes=SIZES,
        after="""
            for k in range(1, 3):
                for i in map_range(1, N + 1):
                    for j in map_range(1, M + 1):
                        T_0 = A[i - 1, j, k] * j
                        T_1 = A[i, j + 1, k] * (j + 1)
                        x = T_0 + T_1
                        B[i, j, k] = x * T_0
        """,
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("T[i, j, k] = A[i, j, k]\nU[i, j, k] = T[i, j, k] + 1", "B[i, j, k] = T[i + 1, j, k] * U[i + 1, j, k]"),
        ("T[i, j, k] = 0\nfor r in range(3):\n    T[i, j, k] += A[i, j, r]", "B[i, j, k] = T[i, j - 1, k]"),
        ("if A[i, j, k] > 0.5:\n    T[i, j, k] = 1\nelse:\n    T[i, j, k] = 2", "B[i, j, k] = T[i + 1, j, k]"),
        ("T[i, j, k] = A[i, j, k]", "if i < N:\n    B[i, j, k] = T[i + 2, j, k]"),
        ("x = A[i, j, k]\nT[i, j, k] = x", "x = 3.0\nfor r in range(2):\n    B[i, j, k] += T[i + r, j, k] * x"),
    ],
    ids=["two fields", "a sum", "branches", "a guarded read", "an inner loop and a name in both"],
)
def test_the_producer_and_its_fields_vanish(first, second):
    fused = assert_rewrites(two_stages(first, second, halo=1), RECOMPUTE, sizes=SIZES)
    assert "T" not in fused.containers and len(outermost_loops(every(Loop, fused.body)[0])) == 1


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_value_is_converted_as_the_field_did(dtype):
    text = two_stages("T[i, j, k] = A[i, j, k] * 7", "B[i, j, k] = T[i + 1, j, k]", halo=1)
    assert_rewrites(text.replace("T: float64", f"T: {dtype}"), RECOMPUTE, sizes=(3,))


def test_a_read_that_only_a_condition_keeps_inside_the_field_is_not_computed():
    text = two_stages("T[i, j, k] = A[i, j, k]", "B[i, j, k] = T[i + 2, j, k] if i < N else 0.0", halo=1)
    assert_refused(text, RECOMPUTE, because="cannot be proven to write all")


def test_a_producer_that_is_still_needed_stays():
    assert_rewrites(
        two_stages("C[i, j, k] = A[i, j, k]", "B[i, j, k] = C[i + 1, j, k]", halo=1), RECOMPUTE, sizes=SIZES
    )


def test_flat_indices_and_strides_are_solved():
    text = """
        def f(A: float64[N * M], B: float64[N * M], N: int64, M: int64):
            T: float64[2 * N * M]
            for i in map_range(N):
                for j in map_range(M):
                    T[2 * i * M + j] = A[i * M + j] + i
            for p in map_range(1, N):
                for q in map_range(M - 1):
                    B[p * M + q] = T[(2 * p - 2) * M + q + 1]
    """
    assert "T" not in assert_rewrites(text, "OTFMapFusion i", sizes=SIZES).containers


@pytest.mark.parametrize(
    ("first", "second", "because"),
    [
        ("C[i, j, k] = A[i, j, k]", "B[i, j, k] = C[i + 1, j, k]", "cannot be proven to write all of that"),
        ("if A[i, j, k] > 0.5:\n    C[i, j, k] = 1", "B[i, j, k] = C[i, j, k]", "cannot be proven to write all"),
        ("T[i, j, k] = A[i, j, k]", "B[i, j, k] = T[i + 1, j, k] if i < N else 0.0", "cannot be proven to write all"),
        ("T[i, j, k] = A[i - 1, j, k]", "A[i, j, k] = T[i, j, k]", "changes A, so computing again"),
        ("C[i, j, k] += A[i, j, k]", "B[i, j, k] = C[i, j, k]", "the same iteration may not have written"),
        ("C[i, j, k] = 1\nC[i, j, k - 1] = 2", "B[i, j, k] = C[i, j, k]", "uses both"),
        ("C[1, j, k] = A[i, j, k]", "B[i, j, k] = C[1, j, k]", "the value of i does not follow"),
        ("foreign('t = rand();', outputs={'t': T[i, j, k]})", "B[i, j, k] = T[i, j, k]", "must not run more often"),
    ],
)
def test_recomputing_is_refused(first, second, because):
    assert_refused(two_stages(first, second), RECOMPUTE, because=because)


def stage_count(program):
    return sum(loop.var.startswith("__j") for loop in every(Loop, program.body))


@pytest.mark.long
def test_the_stages_of_a_gt4py_stencil_become_one():
    """GT4Py 1.1.12 wrote the file with its own two merging passes switched off."""
    folder = DATA / "gt4py_stages"
    program = files.read((folder / "dace2.sdfg.gz").read_bytes(), "test")
    counts, inputs = [stage_count(program)], dict(np.load(folder / "inputs.npz"))
    for name in ("HorizontalExecutionMerging", "OTFMapFusion"):
        while steps := [
            each.step for each in offers(program) if each.step["transformation_type"] == name and not each.refusal
        ]:
            program = replay(program, parse_recipe(steps[:1], "test")).program
        counts.append(stage_count(program))
        assert_same(run(program, **inputs), np.load(folder / "expected.npz"))
    assert counts == [6, 4, 1]
