"""PadArray, ShareMemory and AlignProduct."""

import pytest

from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Contraction
from sdfgtool.ir.tree import every
from support import parse
from transforming import assert_refused, assert_rewrites

HEADER = "def f(A: float64[N, M], N: int64, M: int64):"


def text(*lines):
    return "\n    ".join([HEADER, *lines]) + "\n"


def nest(statement, rows="N", indent=""):
    return [f"{indent}for i in range({rows}):", f"{indent}    for j in range(M):", f"{indent}        {statement}"]


def transients(program):
    return {name: each for name, each in program.containers.items() if each.shape and name not in program.arguments}


def test_rows_and_planes_are_padded_only_at_a_multiple_of_the_period():
    source = text("T: float64[2, N, M]", *nest("T[1, i, j] = A[i, j]"), *nest("A[i, j] = T[1, N - 1 - i, j]"))
    strides = assert_rewrites(source, "PadArray array=T period=256", sizes=(0, 4, 32)).containers["T"].strides
    sizes = ({"N": 3, "M": 31}, {"N": 3, "M": 32}, {"N": 4, "M": 32})
    assert [[evaluate(each, values) for each in strides] for values in sizes] == [
        [93, 31, 1],
        [120, 40, 1],
        [168, 40, 1],
    ]


@pytest.mark.parametrize(
    ("declaration", "use", "name", "because"),
    [
        ("T: float64[N, M]", "T[i, j]", "A", "no transient"),
        ("T: float64[N, M]", "T.view(0, [N * M], [1])[i * M + j]", "T", "may rely on where"),
        ("T: array(float64[N, M], strides=[M + 1, 1])", "T[i, j]", "T", "has gaps"),
        ("T: float64[N, 100]", "T[i, 0]", "T", "no stride"),
    ],
)
def test_a_layout_that_is_not_free_or_not_crowded_is_not_padded(declaration, use, name, because):
    assert_refused(text(declaration, *nest(f"{use} = A[i, j]")), f"PadArray array={name}", because=because)


def chain(last="V[i, j]", third="float64[N + 1, M]", ahead=(), inside=("T: float64[N, M]",)):
    stages = (
        "T[i, j] = A[i, j] + t",
        "U[i, j] = T[N - 1 - i, j]",
        "V[i, j] = U[N - 1 - i, j] * 2",
        f"A[i, j] = {last}",
    )
    body = [*inside, "U: float64[N, M]", f"V: {third}", *(line for each in stages for line in nest(each))]
    return text(*ahead, "for t in range(2):", *(f"    {line}" for line in body))


def test_a_transient_takes_the_place_of_one_that_is_no_longer_needed():
    left = transients(assert_rewrites(chain(), "ShareMemory", sizes=(0, 1, 3)))
    assert {name: evaluate(each.shape[0], {"N": 5}) for name, each in left.items()} == {"T": 6, "U": 5}


@pytest.mark.parametrize(
    "source",
    [
        chain(last="V[i, j] + T[i, j]"),
        chain(third="float32[N, M]"),
        chain(third="float64[N + 100, M]"),
        chain(third="float64[N + t, M]"),
        chain(last="V.view(0, [N * M], [1])[i * M + j]"),
        chain(ahead=["T: float64[N, M]"], inside=()),
    ],
)
def test_transients_that_overlap_in_time_or_differ_keep_their_own_memory(source):
    assert_refused(source, "ShareMemory", because="no two transients")


def batch(target="T.view(0, [N * M, 2, 3], [6, 1, 2])[0:N * M, 0:2, 0:3]"):
    return f"""
    def f(X: float64[N * M, 2, 4], Y: float64[4, N * M, 3], T: float64[N, M, 3, 2], N: int64, M: int64):
        {target} = einsum('aik,kaj->aij', X[0:N * M, 0:2, 0:4], Y[0:4, 0:N * M, 0:3])
    """


def aligned(source):
    (node,) = every(Contraction, parse(source).body)
    return f"AlignProduct {node.id} array=T"


def test_a_batch_is_split_into_the_dimensions_of_its_result():
    (node,) = every(Contraction, assert_rewrites(batch(), aligned(batch()), sizes=(0, 1, 3)).body)
    assert node.target.view is None and len(node.target.slices) == 4


@pytest.mark.parametrize(
    ("target", "because"),
    [
        ("T.view(0, [N * M, 2, 3], [6, 3, 1])[0:N * M, 0:2, 0:3]", "whole dimensions"),
        ("T.view(N - M, [N * M, 2, 3], [6, 1, 2])[0:N * M, 0:2, 0:3]", "first element"),
    ],
)
def test_a_view_that_cuts_across_dimensions_is_refused(target, because):
    assert_refused(batch(target), aligned(batch(target)), because=because)


def test_strict_floating_point_keeps_the_order_of_a_split_sum():
    by_rows = """
    def f(T: array(float64[3, 5], strides=[5, 1]), Y: float64[15], r: float64[1]):
        r[0] = einsum('k,k->', T.view(0, [15], [1])[0:15], Y[0:15])
    """
    assert_rewrites(by_rows, "StrictFloatingPoint", aligned(by_rows))
    by_columns = by_rows.replace("[5, 1]", "[1, 3]")
    assert_rewrites(by_columns, aligned(by_columns))
    assert_refused(by_columns, "StrictFloatingPoint", aligned(by_columns), because="reorder a sum")
