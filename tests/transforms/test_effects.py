"""The loop steps on opaque code, streams, constants, persistent arrays, solvers and GPU schedules."""

import numpy as np
import pytest

from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Cholesky, Contraction, Foreign, Loop, Solve
from sdfgtool.ir.tree import every, flatten
from support import parse, run, sample
from transforming import assert_equivalent, assert_refused, assert_rewrites, transformed

PRINT = """foreign('printf("%d", (int)i);', inputs={'i': i}, effects=['outside'])"""


def program(*lines):
    head = "def f(A: float64[N, N], B: float64[N, N], out: float64[2 * N * N], P: int64[N], N: int64):"
    return "\n    ".join([head, 'S: array(float64[N + 1], storage="stream")', "n: int64", *lines])


def nest(*body, outer="map_range(N)", inner="map_range(N)"):
    return program(f"for i in {outer}:", f"    for j in {inner}:", *(f"        {line}" for line in body))


@pytest.mark.parametrize("effect", [PRINT, "push(S[0], A[i, j])"])
@pytest.mark.parametrize("step", ["LoopInterchange i", "OMPTransform i", "LoopToMap j", "TileNest i"])
def test_effects_keep_their_order(effect, step):
    text = nest(effect, outer="range(N)", inner="range(N)")
    assert_refused(text, step, because="(acts outside the program|S\\[0\\])")


def test_effects_are_not_distributed_or_fused_past_each_other():
    assert_refused(nest(PRINT, PRINT), "LoopDistribute j", because="acts outside the program")
    for effect, because in ((PRINT, "acts outside the program"), ("push(S[0], i)", "reverse a dependence")):
        text = program("for i in range(N):", f"    {effect}", "for i in range(N):", f"    {effect}")
        assert_refused(text, "MapFusion i#0", because=because)


def test_a_map_promises_nothing_about_its_queues():
    assert_refused(nest("push(S[P[i]], j)"), "OMPTransform i", because="must run in order")


@pytest.mark.parametrize("effect", ["foreign('b = 1;', outputs={'b': B[i, j]})", "push(S[j], i)"])
def test_effects_get_threads_but_no_vector_lanes(effect):
    assert every(Loop, transformed(parse(nest(effect)), "OMPTransform j").body)[1].schedule == "parallel"
    assert_refused(nest(effect), "VectorizeTransform j", because="cannot run in vector lanes")


@pytest.mark.parametrize(
    "steps",
    [["LoopSplit j split_point=1"], ["UnrollAndJam j factor=2"], ["LoopTiling j tile_size=2", "LoopPeeling j"]],
)
def test_code_with_a_state_is_not_copied_but_pushes_are(steps):
    counter = "foreign('static int n; b = n++;', outputs={'b': B[i, j]})"
    assert_refused(nest(counter, inner="range(N)"), *steps, because="its code cannot be copied")
    text = nest("push(S[0], A[i, j] + j)", outer="range(N)", inner="range(N)")
    assert_rewrites(f"{text}\n    out[:] = 0.0\n    pop(S[0], out[:], n)", *steps, sizes=(0, 1, 5))


@pytest.mark.parametrize("operand", ["A[i, 0]", "A[i, 0:N]"])
def test_what_opaque_code_touches_is_not_staged(operand):
    text = nest("B[i, j] = A[i, 0]", f"foreign('*(&a + 1) = 0;', outputs={{'a': {operand}}})", inner="range(N)")
    assert_refused(text, "OutLocalStorage j A", because="may rely on where its elements lie")


def test_time_steps_do_not_come_to_share_a_stream():
    lines = ["for t in range(3):", '    Q: array(float64[N], storage="stream")', "    for i in range(N):"]
    text = program(*lines, "        push(Q[i], t)", "        push(Q[i], t)", "        pop(Q[i], A[i, 0], n)")
    assert_refused(text, "TimeTiling t", because="starts empty in each step")


@pytest.mark.parametrize("step", ["UnrollAndJam i factor=2", "LoopSplit j split_point=1", "InLocalStorage j"])
def test_copies_of_a_body_keep_constants_and_persistent_arrays(step):
    constant = "W: array(float64[2], values=[0.5, 2.0])"
    text = nest(constant, "K[i] += W[j % 2] * V[1]", "B[i, j] = K[i]", inner="range(N)")
    declarations = "K: array(float64[N], persistent=True)\n    V: array(float64[2], values=[3.0, 4.0])\n    n: int64"
    assert_rewrites(text.replace("n: int64", declarations), step, sizes=(0, 1, 3))


PRODUCT = """
    def f(A: {0}[N, N], B: {0}[N, N], C: {0}[N, N], N: int64):
        for i in range(N):
            for j in range(N):
                for k in range(N):
                    C[i, j] += {1} * B[k, j]
"""


def test_complex_products_go_to_blas():
    before = parse(PRODUCT.format("complex128", "A[i, k]"))
    after = transformed(before, "LoopsToBLAS i")
    assert every(Contraction, after.body)
    inputs = sample(before, N=3)
    np.testing.assert_allclose(run(after, **inputs)["C"], run(before, **inputs)["C"])


@pytest.mark.parametrize(
    ("dtype", "factor", "because"),
    [("float16", "A[i, k]", "BLAS needs"), ("complex64", "conj(A[i, k])", "not an element of an array")],
)
def test_products_that_blas_would_change_stay_loops(dtype, factor, because):
    assert_refused(PRODUCT.format(dtype, factor), "LoopsToBLAS i", because=because)


@pytest.mark.parametrize("operation", ["cholesky(A[:, :])", "solve(A[:, :], B[:, :])", "inverse(A[:, :])"])
@pytest.mark.parametrize("target", ["A", "B"])
def test_solvers_expand_to_loops(operation, target):
    before = parse(program("for i in range(N):", "    A[i, i] += N", f"{target}[:, :] = {operation}"))
    after = transformed(
        before, f"ExpandLibraryNode {(every(Cholesky, before.body) or every(Solve, before.body))[0].id}"
    )
    assert not every(Cholesky, after.body) and not every(Solve, after.body)
    assert_equivalent(before, after, (0, 1, 4))


@pytest.mark.parametrize(
    ("step", "because"),
    [
        ("LoopInterchange i", "has the schedule gpu_block"),
        ("MapCollapse i", "has the schedule gpu_block"),
        ("OMPTransform i", "part of a GPU kernel"),
        ("VectorizeTransform j", "part of a GPU kernel"),
        ("InLocalStorage j A", "one GPU thread's own"),
    ],
)
def test_a_gpu_kernel_is_not_torn_apart(step, because):
    kernel = nest(
        "B[i, j] = A[i, 0]", outer='map_range(N, schedule="gpu_device")', inner='map_range(N, schedule="gpu_block")'
    )
    assert_refused(kernel, step, because=because)


def test_a_kernel_is_fused_only_with_a_kernel_and_only_to_a_kernel():
    def kernels(schedule, column):
        first = ['for i in map_range(1, N, schedule="gpu_device"):', "    A[0, i] = 1"]
        return program(*first, f'for j in map_range(1, N, schedule="{schedule}"):', f"    B[0, j] = A[0, {column}]")

    fused = assert_rewrites(kernels("gpu_device", "j"), "MapFusion i", sizes=(3,))
    assert [loop.schedule for loop in every(Loop, fused.body)] == ["gpu_device"]
    assert_refused(kernels("auto", "j"), "MapFusion i", because="its schedule is gpu_device")
    assert_refused(kernels("gpu_device", "j - 1"), "MapFusion i", because="could not run on the GPU")


def loops(*bodies):
    return [line for body in bodies for line in ("for i in range(N):", f"    {body}")]


def test_a_statement_between_fused_loops_passes_only_code_that_stays_inside():
    between = PRINT.replace(": i}", ": N}")
    text = program(*loops(PRINT), between, *loops("B[i, 0] = 1"))
    assert [type(each) for each in flatten(transformed(parse(text), "MapFusion i#0").body).children] == [Loop, Foreign]
    between = "foreign('b = getchar();', outputs={'b': B[0, 0]}, effects=['outside'])"
    text = program(*loops(PRINT), between, *loops("B[i, 0] += 1"))
    assert_refused(text, "MapFusion i#0", because="what it does outside the program keeps it after the first")


def test_a_loop_with_one_statement_that_acts_outside_is_distributed():
    after = transformed(parse(nest(PRINT, "B[i, j] = 1", inner="range(N)")), "LoopDistribute j")
    assert len(every(Loop, after.body)) == 3


def test_simplify_keeps_code_without_outputs_and_its_order():
    before = parse(program(*loops(PRINT, PRINT.replace("%d", "%x"))))
    after = transformed(before, "Simplify")
    assert [(each.code, each.effects) for each in every(Foreign, after.body)] == [
        (each.code, {"outside"}) for each in every(Foreign, before.body)
    ]


def test_a_stated_effect_counts_though_the_code_does_not_show_it():
    counter = "foreign('b = NEXT;', outputs={'b': B[i, j]}, effects=['static_state'])"
    assert_refused(nest(counter, inner="range(N)"), "UnrollAndJam j factor=2", because="its code cannot be copied")


def test_overlapping_tiles_do_not_repeat_what_acts_outside():
    def producer_start(statement):
        first = ["for i in range(N):", "    A[0, i] = 1", "    if i == 2:", f"        {statement}"]
        text = program(*first, "for j in range(N - 1):", "    B[0, j] = A[0, j + 1]")
        steps = "LoopTiling i tile_size=2", "LoopTiling j tile_size=2", "TileFusion i_tile0 j_tile0"
        return every(Loop, transformed(parse(text), *steps).body)[1].start

    assert isinstance(producer_start("out[i] = 1"), Ref)  # From the tile's start, so the overlap runs twice.
    assert not isinstance(producer_start(PRINT), Ref)
