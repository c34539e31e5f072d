"""Products with packed panels. The interpreter also finds reads outside an array, and of padding that nobody set."""

import random

import numpy as np
import pytest

from sdfgtool.analysis.validation import validate
from sdfgtool.ir.nodes import Contraction, If
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample
from transforming import assert_refused, replayed, transformed

SMALL_BLOCKS = "rows=3 vectors=1 panel_bytes=32"


def nest(update, i="N", j="M", k="K", dtype="float64", order="ijk"):
    ranges = {"i": i, "j": j, "k": k}
    loops = "".join(f"{'    ' * at}for {var} in range({ranges[var]}):\n" for at, var in enumerate(order, 1))
    arrays = ", ".join(f"{name}: {dtype}[S, S]" for name in "ABC")
    return f"def f({arrays}, x: {dtype}, N: int64, M: int64, K: int64):\n{loops}{' ' * 16}{update}\n"


def assert_agree(before, after, sizes, backend="interpret"):
    assert not validate(after).errors
    for N, M, K in sizes:
        inputs = sample(before, N=N, M=M, K=K, **{"S": max(N, M, K) + 2} if "S" in before.containers else {})
        assert_same(run(after, backend, **inputs), run(before, backend, **inputs))


PLAIN = "C[i, j] += x * A[i, k] * B[k, j]"
NESTS = {
    "rectangle": nest(PLAIN, i="1, N", j="2, M", k="1, K"),
    "transposed": nest("C[j, i] -= A[k, i] * B[j, k]", order="kij"),
    "syr2k": nest("C[i, j] += A[j, k] * x * B[i, k] + B[j, k] * x * A[i, k]", j="i + 1"),
    "upper result": nest(PLAIN, j="i, M"),
    "in place": nest("B[i, j] += A[k, i] * B[k, j]", k="i + 1, N"),
    "from the right": nest("B[i, j] += B[i, k] * A[k, j]", k="j + 1, M"),
    "band": nest(PLAIN, k="max(i - 2, 0), min(i + 2, K)"),
    "two triangles": nest(PLAIN, j="i + 1", k="i, N"),
    "shortest paths": nest("C[i, j] = min(C[i, j], A[i, k] + B[k, j])", dtype="int32"),
    "in order": nest("C[i, j] = 3 * C[i, j] + (A[i, k] - B[j, k]) * k", dtype="int64"),
    "known sums": nest("B[i, j] += A[i, k] * B[k, j]", i="min(N, 1)", j="i, M", k="i + 1, 2"),
    "known triangle": nest(PLAIN, i="2", j="i + 1", k="i, 2"),
    "slices": nest("B[i, j] += A[i + 1 + k, i] * B[i + 1 + k, j]", k="N - i - 1"),
    "slices of the result": nest("C[i, i + j] += A[k, i] * A[k, i + j]", j="N - i"),
    "distances": nest("d = A[i, k] - B[j, k]; C[i, j] += d * d"),
    "two updates": nest("C[k, j] += B[i, j] * A[i, k]; C[i, j] += B[k, j] * A[i, k]", k="i"),
    "complex": nest("C[i, j] += conj(A[k, i]) * B[k, j]", dtype="complex128"),
}


@pytest.mark.parametrize("name", NESTS)
def test_results_stay_the_same(name):
    program = parse(NESTS[name])
    result = transformed(program, f"PackProducts {program.body.children[0].var} {SMALL_BLOCKS}")
    assert_agree(program, result, [(0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1), (7, 9, 5)])


@pytest.mark.parametrize(
    "name", [name if name == "two triangles" else pytest.param(name, marks=pytest.mark.long) for name in NESTS]
)
def test_several_tiles_on_the_cpu(name):
    program = parse(NESTS[name])
    result = transformed(program, f"PackProducts {program.body.children[0].var}")
    assert_agree(program, result, [(5, 3, 2), (395, 401, 389)], "cpu")


@pytest.mark.long
@pytest.mark.parametrize("seed", range(60))
def test_random_triangles(seed):
    rng, order, ranges = random.Random(seed), "".join(random.Random(seed).sample("ijk", 3)), {}
    for at, var in enumerate(order):
        tied = [other for other in order[:at] if {var, other} != {"j", "k"}]
        starts = ["0", "1", *tied, *(f"max({other} - 2, 0)" for other in tied)]
        stops = ["NMK"[at], *(f"{other} + 1" for other in tied), *(f"min(N - {other}, M)" for other in tied)]
        ranges[var] = f"{rng.choice(starts)}, {rng.choice(stops)}"
    program = parse(nest("C[i, j] = 3 * C[i, j] + A[i, k] * B[k, j]", dtype="int64", order=order, **ranges))
    outcome = replayed(program, f"PackProducts {order[0]} {SMALL_BLOCKS}", skip_inapplicable=True)
    assert "sums" in outcome.program.containers or "N -" in str(ranges)
    assert_agree(program, outcome.program, [[rng.randrange(11) for _ in "NMK"] for _ in range(4)])


def test_the_other_triangle_is_neither_read_nor_written():
    program = parse(nest(PLAIN, j="i + 1", k="i + 1"))
    inputs = sample(program, N=7, M=7, K=7, S=7)
    inputs["A"][np.triu_indices(7, 1)] = np.nan
    inputs["B"][6, :] = np.inf
    found = run(transformed(program, f"PackProducts i {SMALL_BLOCKS}"), **inputs)["C"]
    assert np.isfinite(found[:6]).all() and (np.triu(found, 1) == np.triu(inputs["C"], 1)).all()


def test_strict_arithmetic_gives_the_same_bits():
    strict = transformed(parse(NESTS["syr2k"]), "StrictFloatingPoint")
    inputs = sample(strict, N=7, M=7, K=7, S=7)
    assert (run(transformed(strict, "PackProducts i"), **inputs)["C"] == run(strict, **inputs)["C"]).all()


def test_the_record_has_this_machine_s_block():
    (step,) = transformed(parse(nest(PLAIN)), "PackProducts i").history.steps
    assert all(step["parameters"][name] for name in ("rows", "vectors", "panel_bytes"))


@pytest.mark.parametrize(
    ("text", "because"),
    [
        (nest("B[i, j] -= A[i, k] * B[k, j]", k="i"), "an operand is part of the result"),
        (nest("C[i, j] += C[i, k] * B[k, j]", order="kij"), "an operand is part of the result"),
        (nest("C[i + j, 0] += A[i, k] * B[k, j]"), "update one element"),
        (nest(PLAIN, k="j, i"), "tied to both"),
        (nest(PLAIN, j="2 * i"), "no rectangle or triangle"),
        (nest(PLAIN, k="0, K, 2"), "a step other than 1"),
        (nest("C[i, j] += A[i, k] * B[k, j] * A[i, j]"), "for each element of the result"),
        (nest("C[i, j] += A[i, k] // B[k, j]", dtype="int64"), "not defined for all operands"),
        (nest("C[i, j] += A[i, k] * B[k, j] if k < j + i else 0.0"), "has a condition"),
    ],
)
def test_refusals(text, because):
    assert_refused(text, f"PackProducts {parse(text).body.children[0].var}", because=because)


def layer(
    product="einsum('ik,jk->ij', A[:, :], B[:, :])", epilogue="C[i, j] = max(T[i, j] + b[j], 0.0)", after="", row=""
):
    return f"""
def f(A: float64[N, K], B: float64[M, K], C: float64[N, M], x: float64, N: int64, M: int64, K: int64):
    T: float64[N, M]
    b: float64[M]
    {"T[:, :] = C[:, :]" * ("beta" in product)}
    T[:, :] = {product}  # @1
    b[:] = x
    for i in map_range(N):
        {row}
        for j in map_range(M):
            {epilogue}
    {after}
"""


@pytest.mark.parametrize(
    "text",
    [
        layer(),
        layer(product="einsum('jk,ik->ij', B[:, :], A[:, :], alpha=x, beta=1)"),
        layer(epilogue="C[i, j] = T[i, j] - s", row="s = A[i, 0] if K > 0 else 0.0"),
        layer(after="C[:, :] = C[:, :] - T[:, :]"),
        layer(epilogue="T[i, j] = T[i, j] * b[j] + i", after="C[:, :] = T[:, :]"),
    ],
)
def test_an_epilogue_is_fused_for_short_sums(text):
    program = parse(text)
    result = transformed(program, f"FuseEpilogue 1 longest_sum=5 {SMALL_BLOCKS}")
    fused, apart = every(If, result.body)[0].bodies
    assert not every(Contraction, fused) and every(Contraction, apart)
    assert_agree(program, result, [(0, 3, 3), (3, 0, 3), (3, 3, 0), (7, 9, 5), (2, 3, 6)])


def test_a_known_short_sum_needs_no_temporary():
    program = parse(layer().replace(", K]", ", 9]"))
    result = transformed(program, "FuseEpilogue 1")
    assert "T" not in result.containers
    assert_agree(program, result, [(7, 11, 0)])


@pytest.mark.long
def test_an_epilogue_over_several_tiles_on_the_cpu():
    program = parse(layer())
    assert_agree(program, transformed(program, "FuseEpilogue 1"), [(101, 203, 9), (7, 9, 256), (7, 9, 257)], "cpu")


@pytest.mark.parametrize(
    ("text", "because"),
    [
        (layer(epilogue="C[i, j] = T[i, j] - T[i, 0]"), "another tile"),
        (layer(epilogue="C[i, j] = T[i, j] - s", row="s = C[i, 0]"), "uses C outside"),
        (layer(row="C[i, 0] += 1"), "uses C outside"),
        (layer(epilogue="A[i, j] = T[i, j]"), "changes A"),
        (layer().replace("map_range(M)", "range(M)"), "not two maps"),
        (layer().replace(", K]", ", 300]"), "300 terms"),
    ],
)
def test_refused_epilogues(text, because):
    assert_refused(text, "FuseEpilogue 1", because=because)
