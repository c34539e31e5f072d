"""AffineSchedule, and the steps that prepare a nest for it."""

from dataclasses import replace

import islpy
import numpy as np
import pytest

from random_nests import with_maps_reversed
from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every, rewrite
from sdfgtool.transforms.affine import generation, model
from sdfgtool.transforms.step import Context
from support import parse, run, sample, shown
from transforming import assert_equivalent, assert_refused, assert_rewrites, replayed, transformed

SIZES = (0, 1, 5)
HEADER = "def f(A: float64[N + 4, M + 4], B: float64[N + 4, M + 4], V: float64[N + 4], out: float64[2]):"


def nest(*lines, header=HEADER):
    return "\n    ".join([header, *"\n".join(lines).split("\n")])


def step(program, *orders, var="i"):
    """The orders are those of the nest's units, in turn."""
    loop = next(each for each in every(Loop, program.body) if each.var == var)
    units = model.Model(loop, Context(program)).units
    entries = "; ".join(f"{unit.key}: {order}" for unit, order in zip(units, orders, strict=True))
    return f"AffineSchedule {loop.id} order='{entries}'"


def scheduled(text, *orders, var="i", sizes=SIZES):
    """Runs the new program beside the old one, also with its maps backwards, and checks their promises."""
    program = parse(text) if isinstance(text, str) else text
    result = transformed(program, step(program, *orders, var=var))
    for version in (result, with_maps_reversed(result)):
        assert_equivalent(program, version, sizes)
    assert_maps_hold(result)
    return result


def assert_maps_hold(program):
    dependences = Context(program).literal_dependences
    for loop in every(Loop, program.body):
        if loop.kind == "map":
            assert concurrency(loop, dependences, trust=False).obstacle is None


def refused(text, *orders, because):
    with pytest.raises(Refused, match=because):
        transformed(program := parse(text), step(program, *orders))


def kinds(program):
    return [loop.kind for loop in every(Loop, program.body)]


COPY = nest("for i in range(N):\n for j in range(M):\n  B[i, j] = A[i, j] + i")
SWEEP = nest("for i in range(N):\n for j in range(M):\n  A[i + 1, j + 1] = A[i, j + 2] + A[i + 1, j]")
ROWS = nest("for i in range(N):\n V[i] = 0.0\n for j in range(M):\n  V[i] += A[i, j] * B[0, j]")
HANDED = nest("for i in range(N):\n t = V[i]\n for j in range(M):\n  B[i, j] = t")
ROW = "for j in range(M):\n  T[j] = A[i, j]\n for j in range(M):\n  B[i, j] = T[M - 1 - j]"
PRODUCT = """
def f(A: TYPE[N, M], B: TYPE[M, N], C: TYPE[N, N]):
    for i in range(N):
        for j in range(N):
            for k in range(M):
                C[i, j] += A[i, k] * B[k, j]
"""
BLOCKED = "i // 2, j // 2, jam(i % 2), jam(j % 2), k"


def test_tiles_become_maps():
    assert kinds(scheduled(COPY, "i // 2, j // 2, i, j")) == ["map"] * 4


def test_a_wavefront_runs_its_diagonals_as_maps():
    assert kinds(scheduled(SWEEP, "2 * i + j, i")) == ["for", "map"]


def test_a_sum_may_run_backwards_and_becomes_a_reduction():
    assert kinds(scheduled(ROWS, "0, i", "1, -j, i")) == ["map", "reduce", "map"]


def test_a_sum_keeps_its_order_under_strict_floating_point():
    program = transformed(parse(ROWS), "StrictFloatingPoint")
    assert kinds(scheduled(program, "0, i", "1, j, i")) == ["map", "for", "map"]
    with pytest.raises(Refused, match="no longer follow"):
        transformed(program, step(program, "0, i", "1, -j, i"))


def test_a_float16_sum_keeps_its_order():
    refused(PRODUCT.replace("TYPE", "float16"), "i, j, -k", because="no longer follow")


def test_partial_sums_that_are_read_keep_their_order():
    text = nest("for i in range(N):\n for j in range(M):\n  V[i] += A[i, j]\n  B[i, j] = V[i]")
    assert kinds(scheduled(text, "j, i")) == ["for", "map"]
    refused(text, "i, -j", because="depend in V")


def test_sign_cuts_a_loop_at_a_point():
    assert "in map_range(min(M, i0)" in shown(scheduled(COPY, "i, sign(j - i), j"))


@pytest.mark.parametrize(
    "loops",
    [
        "for i in range(N - 1, -1, -2):\n for j in range(1, M, 3):",
        "for i in range(N):\n for j in range(max(i - 2, 0), min(M, i + 2), 2):",
        "for i in range(tdiv(N - 3, 2), N):\n for j in range(min(M, max(i, 1)) // 2):",
        "for i in range(N):\n for j in range(min(M, N * M) if N > 1 else 0):",
        "for i in range(0):\n for j in range(M):",
        "for i in range(N):\n for j in range(i, i):",
        "i: uint32\nj: int32\nfor i in range(N):\n for j in range(M - 1, -1, -1):",
    ],
)
@pytest.mark.parametrize("order", ["j // 2, i + j, j", "i // 2, jam(i % 2), j"])
def test_ranges_of_all_kinds(loops, order):
    scheduled(nest(f"{loops}\n  B[i + 1, j] += A[i + 1, j] * (i - 3)"), order)


def test_a_unit_that_runs_once_needs_no_variable():
    scheduled(nest("for i in range(1):\n V[i] = 1.0"), "0")
    scheduled(nest("for i in range(1):\n V[i] = 1.0"), "()")


def test_flat_indices_and_views():
    header = "def f(F: float64[N * M + M], N: extent, M: extent):"
    flat = nest("for i in range(N):\n for j in range(M):\n  F[(i + 1) * M + j] += F[i * M + j]", header=header)
    assert kinds(scheduled(flat, "j, i")) == ["map", "for"]
    seen = nest("for i in range(N):\n for j in range(M):\n  A.view(1, [N, M], [M + 4, 1])[i, j] = A[i, j]")
    refused(seen, "i, -j", because="depend in A")


def test_data_dependent_accesses_may_meet_anywhere():
    loops = "for i in range(N):\n for j in range(M):\n  V[int64(2 * A[i, j])]"
    refused(nest(f"{loops} = B[i, j]"), "j, i", because="depend in V")
    assert kinds(scheduled(nest(f"{loops} += B[i, j]"), "j, i")) == ["reduce", "reduce"]


def test_library_nodes_and_irregular_loops_stay_whole():
    text = nest(
        'for i in range(N):\n V[i] = reduce("add", A[i, 0:M], initial=0.0)',
        " for k in range(int64(2 * V[i]) % 3):\n  B[i, k] = 0.0\n for j in range(M):\n  A[i, j] = V[i]",
    )
    scheduled(text, "0, -i", "1, j, i")
    refused(text, "1, i", "0, j, i", because="no longer follow")


def test_a_scalar_that_is_live_across_units_or_after_the_nest_keeps_its_order():
    scheduled(HANDED, "i, 0", "i, 1, -j")
    refused(HANDED, "0, i", "1, i, j", because="depend in t")
    last = nest("t = 0.0\nfor i in range(N):\n for j in range(M):\n  t = A[i, j]\nout[0] = t")
    refused(last, "j, i", because="depend in t")


def test_a_range_may_come_from_a_scalar_of_the_nest():
    scheduled(nest("for i in range(N):\n n = min(i + 1, M)\n for j in range(n):\n  B[i, j] = 1.0"), "0, i", "1, j, i")


def test_a_local_size_stays_with_the_array_that_needs_it():
    text = nest(
        "for i in range(N):\n n: int64\n n = i + 1\n for j in range(M):\n  T: float64[n]",
        "  T[i] = A[i, j]\n  B[i, j] = T[i]",
    )
    scheduled(text, "i, 0", "i, 1, -j")
    refused(text, "0, i", "1, i, j", because="depend in n")


def test_each_copy_of_a_unit_has_its_own_local_size():
    text = nest(
        "for i in range(N):\n for j in range(M):\n  n: int64\n  n = j + 1\n  T: float64[n]",
        "  T[j] = A[i, j]\n  B[i, j] = T[j]",
    )
    scheduled(text, "i // 2, jam(i % 2), j")


def test_a_local_that_nothing_uses_is_no_obstacle():
    text = nest(f"T: float64[M]\nfor i in range(N):\n U: float64[i + 1]\n {ROW}")
    scheduled(text, "i, 0, j", "i, 1, -j")
    assert_rewrites(text, "ExpandTemporary i container=T", sizes=SIZES)


@pytest.mark.parametrize(("size", "reason"), [("i + 1", "changes from one"), ("N // M + 1", "may not be defined")])
def test_a_shared_local_needs_a_size_that_is_known_before_the_nest(size, reason):
    text = nest(f"for i in range(M):\n T: float64[{size}]\n T[0] = 1.0\n for j in range(N):\n  B[j, i] = T[0]")
    refused(text, "i, 0", "i, 1, j", because=reason)


def test_a_map_around_the_nest_loses_its_promise_if_its_scalar_is_no_longer_its_own():
    text = nest(
        "for k in map_range(N):\n for i in range(M):\n  t = A[k, i]\n  for j in range(1):\n   B[k, i] = t",
    )
    assert kinds(scheduled(text, "i, 0", "i, 1"))[0] == "map"
    assert kinds(scheduled(text, "i // 2, i, 0", "(i + 1) // 2, i, 1"))[0] == "for"


def test_a_return_from_the_body_is_a_jump():
    program = parse(
        nest("for i in range(N):\n with call():\n  if i > 1:\n   return\n  for j in range(M):\n   V[i] = j")
    )
    (loop,) = program.body.children
    program = replace(program, body=replace(program.body, children=(replace(loop, body=loop.body.children[0]),)))
    with pytest.raises(Refused, match="has a jump"):
        step(program, "0, i", "1, i, j")


@pytest.mark.parametrize("dtype", ["float64", "complex64", "int8"])
def test_a_jam_keeps_its_sums_in_registers(dtype):
    result = scheduled(PRODUCT.replace("TYPE", dtype), BLOCKED)
    kernel = next(loop for loop in every(Loop, result.body) if len(loop.reductions) == 4)
    assert {str(result.containers[name].dtype) for name in kernel.reductions} == {dtype}


def test_a_jam_loads_nothing_that_a_condition_guards():
    text = nest("for i in range(N):\n for j in range(M):\n  V[i] += A[i, j] + (B[N + j, 0] if j < 4 else 0.0)")
    assert "B_" not in shown(scheduled(text, "i // 2, jam(i % 2), j"))


def test_two_jams_one_after_the_other():
    text = nest("for i in range(N):\n for j in range(M):\n  V[i] += A[i, j]\n for j in range(M):\n  B[i, j] = V[i]")
    scheduled(text, "i // 2, 0, jam(i % 2), j", "i // 2, 1, jam(i % 2), j")
    text = nest("for i in range(N):\n for j in range(M):\n  V[i] += A[i, j]\n for j in range(2):\n  B[i, j] = 1.0")
    refused(text, *["i // 2, jam(i % 2), j"] * 2, because="shares its loops")
    refused(text, "i // 2, jam(i % 2), j", "0, i // 2, jam(i % 2), j", because="two jams overlap")


@pytest.mark.parametrize(
    ("text", "order", "reason"),
    [
        (SWEEP, "j, i", r"iteration \(i=\d+, j=\d+\) of -?\d+ would no longer follow"),
        (SWEEP, "i // 2, jam(i % 2), j", "would reverse a dependence in A"),
        (COPY, "i", "same time"),
        (COPY, "()", "same time"),
        (COPY, "", "is not an expression"),
        (COPY, "i,, j", "cannot parse"),
        (COPY, "i, k", "k is neither"),
        (COPY, "i, j, A[0, 0]", "A is neither"),
        (COPY, "i, j, i * j", "not affine"),
        (COPY, "i, j / 2", "not affine"),
        (COPY, "i, j, i // N", "not affine"),
        (COPY, "i, j, 1 // 0", "not affine"),
        (COPY, "i, j, i[0]", "not affine"),
        (COPY, "i, j, i[0:1]", "range"),
        (COPY, "i, j, sign(i, j)", "the function sign"),
        (COPY, "i, j, 1j", "not affine"),
        (COPY, "i, 2097152 * j", "could overflow"),
        (COPY, "i // 524288 // 524288 // 524288 // 524288, i, j", "could overflow"),
        (COPY, "i, jam(j)", "just before the last"),
        (COPY, "jam(i % 2), i // 2, j", "just before the last"),
        (COPY, "jam(i), j", "fixed range"),
        (COPY, "i // 100, jam(i % 100), j", "more than 64 copies"),
        (nest("for i in range(N):\n V[i] = V[i + N // M]"), "i + N // M", "not affine"),
        (nest("for i in range(N // M):\n V[i] = 0.0"), "i", "range is not affine"),
        (nest("for i in range(N):\n if V[i] > 0.5:\n  break"), "i", "has a jump"),
    ],
)
def test_refused_orders(text, order, reason):
    refused(text, order, because=reason)


def test_an_order_names_each_unit_once():
    _, second = step(parse(ROWS), "i, 0", "i, 1, j").rstrip("'").split("; ")
    assert_refused(ROWS, f"AffineSchedule i order='{second}'", because="lacks an entry")
    assert_refused(ROWS, f"AffineSchedule i order='{second}; {second}'", because="one entry for each")
    assert_refused(nest("for i in range(N):\n pass"), "AffineSchedule i order=''", because="does nothing")


@pytest.mark.parametrize("budget", [100, 1000, 10_000, 40_000])
def test_a_spent_budget_is_a_refusal(budget, monkeypatch):
    monkeypatch.setattr(model, "BUDGET", budget)
    generation._syntax_tree.cache_clear()
    refused(PRODUCT.replace("TYPE", "float64"), BLOCKED, because="too intricate")


def test_a_question_within_another_leaves_it_its_budget():
    with pytest.raises(TooHard), solver(1000):
        for _ in range(100):
            with solver() as parse_set:
                assert not parse_set("{ [i] : i > 0 }").is_empty()
            islpy.Set("{ [i, j] : 0 < i < j }").is_empty()


def test_a_proof_does_not_cover_scalars():
    """Whether a scalar is an iteration's own also depends on the code around the loop, which later steps change."""
    program = parse(nest("t = 0.0\nfor i in map_range(N):\n t = V[i]\n V[i] = 2 * t\nout[0] = t"))
    body = rewrite(program.body, lambda node: [replace(node, proven=True) if isinstance(node, Loop) else node])
    assert " t" in concurrency(every(Loop, body)[0], Context(replace(program, body=body)).literal_dependences).obstacle


def test_an_expanded_scalar_lets_the_loop_be_split():
    scheduled(assert_rewrites(HANDED, "ExpandTemporary i container=t", sizes=SIZES), "0, i", "1, j, i")


@pytest.mark.parametrize(
    "opening", ["T: float64[M]\nfor i in range(N):", "for i in range(N - 1, 0, -1):\n T: float64[M]"]
)
def test_an_expanded_array_gains_a_dimension(opening):
    result = assert_rewrites(nest(f"{opening}\n {ROW}"), "ExpandTemporary i container=T", sizes=SIZES)
    assert len(result.containers["T_0"].shape) == 2


def test_a_temporary_that_grows_is_expanded_at_its_largest():
    text = nest("for i in range(N):\n T: float64[i + 1]\n T[i] = V[i]\n V[i] = 2 * T[i]")
    result = assert_rewrites(text, "ExpandTemporary i container=T")
    assert "T_0: float64[max(N, 0), max(N, 0)]" in shown(result)


@pytest.mark.parametrize(
    ("lines", "name", "reason"),
    [
        ("for i in range(N):\n V[i] = 0.0", "t", "does not write t"),
        ("for i in range(N):\n V[i] = 0.0", "V", "outlives the call"),
        ("t = 0.0\nfor i in range(N):\n t += V[i]\n V[i] = t", "t", "carries a value"),
        ("for i in range(N):\n n = i\n for j in range(n):\n  V[j] = 0.0", "n", "part of a range"),
        ("for i in range(0, N, N):\n t = V[i]\n V[i] = t * t", "t", "its step"),
        ("for i in range(2 ** 60):\n t = V[i]\n if t > 0:\n  break", "t", "end loop i early"),
        (f"T: float64[M]\nfor i in range(N):\n {ROW}\nout[0] = T[0]", "T", "reads T outside"),
        ("T: float64[2]\nT[:] = 0.0\nfor i in range(N):\n V[i] = T[0]\n T[0] = i", "T", "may not have written"),
        ("for i in range(N):\n T: float64[i * i % 3 + 1]\n T[0] = 1.0\n V[i] = T[0]", "T", "size of T changes"),
        ("for i in range(M):\n T: float64[N // M + 1]\n T[0] = 1.0\n A[0, i] = T[0]", "T", "may not be defined"),
        ("for i in range(N):\n T: float64[2]\n T[:] = 1.0\n V[i] = T.view(1, [1], [1])[0]", "T", "through a view"),
        ("for i in range(N):\n for j in map_range(M):\n  t = A[i, j]\n  B[i, j] = t * t", "t", "loop j .* would share"),
        (
            "for i in range(N):\n for j in map_range(M):\n  T: float64[1]\n  T[0] = A[i, j]\n  B[i, j] = T[0]",
            "T",
            "loop j .* would share",
        ),
        ('for i in map_range(N, schedule="gpu_device"):\n t = V[i]\n V[i] = t * t', "t", "GPU"),
    ],
)
def test_refused_expansions(lines, name, reason):
    assert_refused(nest(lines), f"ExpandTemporary i container={name}", because=reason)


def test_a_sunk_scalar_keeps_its_rounding():
    text = nest("t: float32\nfor i in range(N):\n t = 0.1 * V[i]\n for j in range(M):\n  B[i, j] = t")
    program = parse(text)
    result, inputs = transformed(program, "SinkScalars"), sample(program, N=3, M=3)
    assert "B[i, j] = float32(0.1 * V[i])" in shown(result)
    np.testing.assert_array_equal(run(result, **inputs)["B"], run(program, **inputs)["B"])


@pytest.mark.parametrize(
    "body",
    [
        "t = V[i]\n for j in range(M):\n  V[j] += t",
        "t = V[i]\n V[i] = 0.0\n for j in range(M):\n  B[i, j] = t",
        "t = V[i]\n if i > 1:\n  t = 0.0\n for j in range(M):\n  B[i, j] = t",
        "t = exp(V[i])\n for j in range(M):\n  B[i, j] = t",
        't = V[i]\n for j in map_range(M, schedule="gpu_device"):\n  B[i, j] = t',
    ],
)
def test_scalars_that_stay_where_they_are(body):
    assert_refused(nest(f"for i in range(N):\n {body}"), "SinkScalars", because="no cheap value")


def test_parallelize_marks_what_is_independent_and_says_why_the_rest_is_not():
    text = nest("for i in range(N):\n for j in range(M):\n  A[i + 1, j] = A[i, j]\n  out[0] += B[i, j]")
    outcome = replayed(parse(text), "Parallelize")
    assert kinds(outcome.program) == ["for", "reduce"]
    assert "loop i" in outcome.remarks[0] and "runs in order" in outcome.remarks[0]
    assert_refused(SWEEP, "Parallelize", because="runs in order")
    assert_refused(COPY, "Parallelize", "Parallelize", because="no loop is left")


def test_strict_floating_point_takes_back_reductions_and_their_proofs():
    result = transformed(scheduled(ROWS, "0, i", "1, j, i"), "StrictFloatingPoint")
    assert [(loop.kind, loop.proven) for loop in every(Loop, result.body)] == [
        ("map", True),
        ("for", False),
        ("map", True),
    ]
    assert_refused(ROWS, "StrictFloatingPoint", "StrictFloatingPoint", because="strict already")
