"""Recipes name statements by id and count on their places, so both are those of the first release."""

import re

import pytest
from formats.dace_files import State, array, load, loop, memlet, sdfg, subset

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Reduce
from sdfgtool.ir.tree import every


def ids(document):
    return [int(each) for each in re.findall(r"# @(-?\d+)", files.write(load(document), "text").decode())]


def reduction(columns="N", wcr="max(a, b)", identity="-9"):
    state = State()
    node = state.library("standard.nodes.reduce.Reduce", axes=[1], wcr=f"lambda a, b: {wcr}", identity=identity)
    state.read("A", node, None)
    state.write(node, None, "B")
    return sdfg({"A": array(f"3, {columns}"), "B": array("3")}, state, State().compute("t = 1\nout = t", "B[0]"))


def do_while():
    body = State().compute("out = k", "A[k]")
    return sdfg(
        {"A": array("4")}, loop("k = 0", "k < 3", "k = k + 1", body, inverted=True, update_before_condition=False)
    )


def consume():
    state = State()
    entry = state.node("ConsumeEntry", pe_index="pe")
    scope, tasklet = (entry, state.node("ConsumeExit", {"scope_entry": str(entry)})), state.tasklet("t = e\nout = t")
    state.read("q", entry, "IN_stream")
    state.edge(entry, "OUT_stream", tasklet, "e", memlet("q[0]"))
    state.write(tasklet, "out", "B[0]", scope)
    return sdfg({"B": array("1"), "q": array("1", kind="Stream", transient=True)}, state)


def two_copies(start, last):
    """From A to C[0:last + 1] and from B to C[start:], beside a write to D. DaCe has both the other way round."""
    state = State()
    tasklet, second, first, target = state.tasklet("out = 1"), state.access("B"), state.access("A"), state.access("C")
    for source, name, bounds in ((first, "A", {"end": last}), (second, "B", {"start": start})):
        part = subset("0:N")
        part["ranges"][0] |= bounds
        state.edge(source, None, target, None, memlet(name) | {"subset": part, "other_subset": part})
    state.write(tasklet, "out", "D[0]")
    return sdfg({name: array("N") for name in "ABCD"}, state)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (reduction, [2, 8, -2, -3]),
        (do_while, [-3, 1, 3, -7, -5, -8]),
        (consume, [2, -5, -8, -6, 4, -2, -3]),
    ],
)
def test_statements_keep_their_ids(build, expected):
    assert ids(build()) == expected


@pytest.mark.parametrize(
    ("wcr", "identity"), [("a + b", "0"), ("a * b", "1"), ("max(a, b)", "-1.7976931348623157e308")]
)
def test_a_reduction_of_one_column_from_a_neutral_identity_stays_a_reduction(wcr, identity):
    assert [each.id for each in every(Reduce, load(reduction("1", wcr, identity)).body)] == [2]


@pytest.mark.parametrize(
    ("start", "last", "expected"),
    [("Max(2, N - 5)", "Min(2, N) - 1", [2, 7, 8]), ("Min(2, N)", "Max(2, N - 5) - 1", [2, 8, 7])],
    ids=["apart", "overlapping"],
)
def test_only_writes_that_may_overlap_move_into_daces_order(start, last, expected):
    assert ids(two_copies(start, last)) == expected
