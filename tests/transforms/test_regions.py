"""The steps on columns, invariant branches, guarded scalars and indirect subscripts."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
from random_columns import indented

from sdfgtool.errors import Refused
from sdfgtool.formats import files
from sdfgtool.ir.expr import ONE, Ref, const
from sdfgtool.ir.nodes import If, Loop
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample
from transforming import assert_equivalent, assert_refused, assert_rewrites, transformed

FEW = (0, 1, 5)
SWEEPS = """
def f(A: float64[K, N], B: float64[K, N], r: float64[1], K: int64, N: int64):
    T: float64[K, N]
    for k in range(K):
        for i in map_range(N):
            T[k, i] = 2 * A[k, i]
    for k in range(1, K):
        for j in map_range(2, N + 1):
            {}
"""


def test_blocks_go_outermost_and_temporaries_shrink():
    after = """
    for i_block in map_range(0, N, 4, schedule="auto"):
        T: float64[K, 4]
        for k in range(K):
            for i_column in map_range(min(4, N - i_block)):
                T[k, i_column] = 2 * A[k, i_block + i_column]
        for k in range(1, K):
            for i_column in map_range(max(0, -i_block + 1), min(4, N - i_block)):
                B[k, i_block + i_column] = B[k - 1, i_block + i_column] + T[k, i_column]
    """
    text = SWEEPS.format("B[k, j - 1] = B[k - 1, j - 1] + T[k, j - 1]")
    assert_rewrites(text, "BlockColumns i size=4", after=after, sizes=FEW)


def test_contiguous_columns_get_the_stride_1():
    text = """
    def f(A: float64[N, K], K: int64, N: int64):
        T: float64[N, K]
        for k in range(K):
            for i in range(N):
                T[i, k] = A[i, k]
        for k in range(K):
            for j in range(N):
                A[j, k] = T[j, K - 1 - k]
    """
    assert assert_rewrites(text, "BlockColumns i size=2 contiguous=true", sizes=FEW).containers["T"].strides == (
        ONE,
        const(2),
    )


def test_a_sum_over_columns_becomes_one_over_blocks():
    text = SWEEPS.format("r[0] += T[k, j - 1]").replace("map_range(2", "range(2")
    assert every(Loop, assert_rewrites(text, "BlockColumns i size=2", sizes=FEW).body)[0].reductions == ("r",)
    assert_refused(text, "StrictFloatingPoint", "BlockColumns i", because="another column")


@pytest.mark.parametrize(
    ("line", "because"),
    [
        ("B[k, j - 1] = T[k, j - 1] + T[k, j - 2]", "T.*another column"),
        ("A[k, j - 2] = T[k, j - 1]", "another column"),
        ("B[k, N - j] = T[k, j - 1]", "another column"),
        ("if T[k, j - 1] > 0: break", "T.*another column"),
    ],
)
def test_columns_that_depend_on_each_other_are_refused(line, because):
    assert_refused(SWEEPS.format(line), "BlockColumns i", because=because)


FLAT = """
def f(A: float64[K * N], K: extent, N: extent):
    T: float64[K * N]
    for n in range(K * N):
        T[n] = A[n]
    for k in range(1, K):
        for i in range({}):
            T[k * N + i] += T[(k - 1) * N + i]
            A[k * N + i] = T[k * N + i]
"""


def test_flat_arrays_have_columns_if_their_rows_do_not_overlap():
    result = assert_rewrites(FLAT.format("N"), "LoopUnflattening n row=N", "BlockColumns i size=2", sizes=(1, 2, 5))
    assert result.containers["T"].shape == (Ref("K"), const(2))
    assert_refused(FLAT.format("N + 1"), "LoopUnflattening n row=N", "BlockColumns i", because="another column")


def test_a_loop_is_unflattened_only_by_extents_that_divide_it():
    assert_refused(FLAT.format("N"), "LoopUnflattening n row=2*N", because="does not divide")
    assert_refused(FLAT.format("N").replace("extent", "int64"), "LoopUnflattening n row=N", because="negative")


DECAY = """
def f(A: float64[K, N], r: float64[1], K: int64, N: int64):
    V: float64[1]
    s = 1.0
    V[0] = 1.0
    for k in range(K):
        {}
        for i in range(N):
            A[k, i] *= s * V[0]
    r[0] = s * V[0]
"""


@pytest.mark.parametrize(("line", "name"), [("s = s / 2", "s"), ("V[0] /= 2", "V"), ("r[0] += 1", "r")])
def test_what_each_block_repeats_must_not_outlive_it(line, name):
    assert_refused(DECAY.format(line), "BlockColumns i", because=f"every block would write {name}")


def test_no_block_sets_the_size_of_an_array_that_all_use():
    text = """
    def f(A: float64[K, N], K: int64, N: int64):
        for k in range(K):
            m = k
            for i in range(N):
                A[k, i] += m
        m = K + 1
        T: float64[N, m]
        for j in range(N):
            T[j, K] = 1
            A[0, j] += T[j, K]
    """
    assert_refused(text, "BlockColumns j", because="every block would write m")


def test_each_block_gets_its_own_of_what_only_the_region_uses():
    text = (
        DECAY.format("s = 0.5 * k; V[0] = s")
        .replace("    r[0] = s * V[0]\n", "")
        .replace("s = 1.0\n    V[0] = 1.0", "pass")
    )
    assert "V" in every(Loop, assert_rewrites(text, "BlockColumns i size=2", sizes=FEW).body)[0].body.locals


@pytest.mark.parametrize(("first", "shape"), [("0", const(2)), ("1", Ref("N"))])
def test_in_a_time_loop_a_temporary_shrinks_only_if_each_step_fills_it(first, shape):
    text = f"""
    def f(A: float64[3, N], N: int64):
        T: float64[3, N]
        for step in range(2):
            for j in range(N):
                if step == 0 or {first} == 0:
                    T[0, j] = A[0, j]
            for k in range(1, 3):
                for i in range(N):
                    T[k, i] = T[k - 1, i] + A[k, i]
                    A[k, i] = T[k, i]
    """
    first, last = every(Loop, parse(text).body)[1:3]
    result = assert_rewrites(text, f"BlockColumns i {first.id} {last.id} size=2", sizes=FEW)
    assert result.containers["T"].shape[1] == shape


FLAGGED = """
def f(A: float64[K, N], mode: int32, N: int64, K: int64):
    t: float64
    for k in range(K):
        for j in range(N):
            t = A[k, j] + 1
            A[k, j] = t * t
        for i in range(N):
            if mode == 0:
                t = A[k, i]
            elif mode == 1:
                t = 2.0
            A[k, i] += t
"""


def unswitched(text):
    program = parse(text)
    return transformed(program, f"LoopUnswitching i {every(If, program.body)[0].id}")


def test_a_scalar_that_only_odd_modes_carry_leaves_those_one_block():
    assert_refused(FLAGGED, "BlockColumns j", because="share t")
    program, blocked = parse(FLAGGED), transformed(unswitched(FLAGGED), "Parallelize", "BlockColumns j#0 size=2")
    assert [loop.kind for loop in every(Loop, blocked.body) if loop.var == "j_column"] == ["map", "for", "map", "map"]
    assert isinstance(every(Loop, blocked.body)[0].step, Ref)
    for mode in range(3):
        inputs = sample(program, mode=mode, N=5, K=2)
        assert_same(run(blocked, **inputs), run(program, **inputs))


def test_with_a_copy_for_the_odd_modes_a_block_of_one_column_has_no_loops_over_columns():
    program = parse(FLAGGED)
    blocked = transformed(unswitched(FLAGGED), "Parallelize", "BlockColumns j#0 size=1 copy=true")
    (either,) = blocked.body.children
    assert [loop.var for loop in every(Loop, either.bodies[0])] == ["j_block", "k"]
    for mode in range(3):
        inputs = sample(program, mode=mode, N=5, K=2)
        assert_same(run(blocked, **inputs), run(program, **inputs))


def test_a_column_outside_the_range_of_a_loop_skips_it():
    text = SWEEPS.format("B[k, j - 1] = B[k - 1, j - 1] + T[k, j - 1]")
    assert len(every(If, assert_rewrites(text, "BlockColumns i size=1", sizes=FEW).body)) == 1


def test_unswitching_keeps_the_varying_part_of_a_condition():
    text = """
    def f(A: float64[N], flag: int32, N: int64):
        for i in range(N):
            if flag and A[i] > 0:
                A[i] = 1.0
            else:
                A[i] = 2.0
    """
    after = """
    if flag:
        for i in range(N):
            A[i] = 1.0 if A[i] > 0 else 2.0
    else:
        for i in range(N):
            A[i] = 2.0
    """
    step = f"LoopUnswitching i {every(If, parse(text).body)[0].id}"
    assert_rewrites(text, step, "Simplify", after=after, sizes=FEW)
    for test in ("i > flag", "N // flag > 1", "A[0] > 0"):
        assert_refused(text.replace("flag and A[i] > 0", test), step, because="fixed value")


GUARDED = """
def f(A: float64[N], B: float64[N], N: int64):
    t: float64
    t = 5.0
    for i in range(N):
        if A[i] > 0.5:
            t = A[i] * A[i]
        {}
        if {}:
            B[i] = t
    {}
"""


@pytest.mark.parametrize("test", ["A[i] > 0.5", "B[i] > 1 and A[i] > 0.5"])
def test_a_scalar_under_related_conditions_is_private(test):
    result = assert_rewrites(GUARDED.format("B[i] += 1", test, "pass"), "PrivatizeScalar scalar=t", "Parallelize")
    assert every(Loop, result.body)[0].kind == "map"


@pytest.mark.parametrize(
    "parts",
    [
        ("B[i] += 1", "A[i] > 0.25", "pass"),
        ("B[i] += 1", "B[i] > 1 or A[i] > 0.5", "pass"),
        ("A[i] += 1", "A[i] > 0.5", "pass"),
        ("B[i] += 1", "A[i] > 0.5", "B[0] = t"),
    ],
)
def test_a_scalar_that_may_be_carried_is_refused(parts):
    assert_refused(GUARDED.format(*parts), "PrivatizeScalar scalar=t", because="may read")


SCRATCH = """
def f(A: float64[N, K], wet: float64[N], N: int64, K: int64):
    T: float64[K]
    for i in range(N):
        if wet[i] > 0.5:
            for k in range({first}, K):
                T[k] = A[i, k] + 1
        if wet[i] > {limit}:
            for k in range(K):
                A[i, k] = T[K - 1 - k]
"""


def test_an_array_under_related_conditions_is_private():
    result = assert_rewrites(SCRATCH.format(first=0, limit=0.5), "PrivatizeArray i array=T", "Parallelize", sizes=FEW)
    assert every(Loop, result.body)[0].kind == "map"
    assert_refused(SCRATCH.format(first=1, limit=0.5), "PrivatizeArray i array=T", because="may read")
    assert_refused(SCRATCH.format(first=0, limit=0.25), "PrivatizeArray i array=T", because="may read")
    assert_refused(
        SCRATCH.format(first=0, limit=0.5) + "    wet[0] = T[0]", "PrivatizeArray i array=T", because="outside"
    )


def guarded_lines(rng, depth):
    lines = []
    for _ in range(rng.randint(1, 4 - depth)):
        test = rng.choice(["A[i] > 0.5", "A[i] > 0.5", "not A[i] > 0.5", "i > 1", "i > 2", "i > 2 and A[i] > 0.5"])
        head = rng.choice([f"if {test}:"] * 5 + [f"for j{depth} in range(i % 3):"])
        if depth < 2 and rng.random() < 0.9 - 0.6 * depth:
            lines += [head, *indented(guarded_lines(rng, depth + 1))]
        else:
            lines += rng.choices(["t = A[i] + i", "B[i] += t", "A[i] = 1 - A[i]", "continue"], [6, 3, 1, 0.3 * depth])
    return lines


def test_a_scalar_that_the_proof_accepts_carries_nothing():
    rng, accepted = random.Random(0), 0
    head = "def f(A: float64[N], B: float64[N], N: int64):\n    t = 5.0\n    for i in range(N):\n"
    for _ in range(int(os.environ.get("GUARDS", "100"))):
        program = parse(head + "".join(f"        {line}\n" for line in guarded_lines(rng, 0)))
        with suppress(Refused):
            assert_equivalent(program, transformed(program, "PrivatizeScalar scalar=t"), sizes=(12,))
            accepted += 1
    assert accepted


GATHER = """
def f(A: float64[5, K, 3], B: float64[K, E], row: int32[M, 2], block: int32[M, 2], K: int64, E: int64, M: int64):
    for k in range(K):
        for e in range(1, E):
            for n in range(2):
                {}
"""
LOAD = "B[k, e] += A[row[e, n], k, block[e, n] - 1]"


@pytest.mark.parametrize("format_name", ["native", "text", "dace"])
@pytest.mark.parametrize(("levels", "indices"), [(3, 4), (0, 0)])
def test_hoisted_addresses_read_only_the_indices_that_the_nest_would(levels, indices, format_name):
    program, rng = parse(GATHER.format(LOAD)), np.random.default_rng(0)
    hoisted = transformed(program, "HoistAddresses k")
    assert len(hoisted.containers["offsets"].shape) == 3
    row, block = (rng.integers(*ends, (indices, 2), np.int32) for ends in ((0, 5), (1, 4)))
    inputs = {"A": rng.random((5, levels, 3)), "B": np.zeros((levels, 4)), "row": row, "block": block}
    assert_same(run(files.read(files.write(hoisted, format_name), "test"), **inputs), run(program, **inputs))


RETURNING = "\n                    ".join(("with call():", "if e >= M: return", LOAD))


@pytest.mark.parametrize("line", [f"if e < M: {LOAD}", RETURNING, f"{LOAD}; row[e, n] = k; block[e, n] = 1"])
def test_indices_that_are_guarded_or_change_stay(line):
    assert_refused(GATHER.format(line), "HoistAddresses k", because="no load")


def test_no_table_is_filled_with_a_variable_whose_value_is_still_needed():
    text = """
    def f(A: float64[5, K], B: float64[K, E], row: int32[E], K: int64, E: int64):
        e = 7
        for k in range(K):
            x = e
            for e in range(E):
                B[k, e] = A[row[e], k] + x
            e = 3
    """
    assert_refused(text, "HoistAddresses k", because="would destroy")


def test_a_transient_takes_another_layout():
    text = SWEEPS.format("B[k, j - 1] = T[k - 1, j - 2]")
    assert assert_rewrites(text, "PermuteLayout array=T dimension=0", sizes=FEW).containers["T"].strides == (
        ONE,
        Ref("K"),
    )
    assert_refused(text, "PermuteLayout array=A dimension=0", because="not a transient")
    assert_refused(text, "PermuteLayout array=T dimension=2", because="has 2")
