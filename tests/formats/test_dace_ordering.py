"""The order in which DaCe runs streams, the nodes of a state, and tasklets that assign symbols."""

import numpy as np
import pytest
from formats.dace_files import (
    V1,
    V2,
    State,
    array,
    conditional,
    findings_of,
    in_cpp,
    load,
    loop,
    memlet,
    scalar,
    sdfg,
    subset,
    transition,
)
from formats.dace_meanings import STREAM, SUM, assert_gives, in_map, messages

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every


@pytest.mark.parametrize(("seeds_first", "expected"), [(True, 10), (False, 0)])
def test_a_consume_scope_and_its_seed_keep_daces_order(seeds_first, expected):
    state = State().copy("A[0]", "q") if seeds_first else State()
    entry = state.node("ConsumeEntry", pe_index="pe")
    scope, tasklet = (entry, state.node("ConsumeExit", {"scope_entry": str(entry)})), state.tasklet("out = e")
    state.read("q", entry, "IN_stream")
    state.edge(entry, "OUT_stream", tasklet, "e", memlet("q[0]"))
    state.write(tasklet, "out", "B[0]", scope, wcr=SUM)
    state = state if seeds_first else state.copy("A[0]", "q")
    assert_gives(sdfg({"A": array("1"), "B": array("1"), "q": STREAM}, state), {"B": [expected]}, A=[10.0], B=[0.0])


def test_a_consume_scope_takes_chunks():
    state = State()
    entry = state.node("ConsumeEntry", pe_index="pe", chunksize=2, label="c")
    scope = entry, state.node("ConsumeExit", {"scope_entry": str(entry)})
    tasklet = state.tasklet("out = 100 + e[__dace_c_numelems - 1]")
    state.read("q", entry, "IN_stream")
    state.edge(entry, "OUT_stream", tasklet, "e", memlet("q[0:2]"))
    state.write(tasklet, "out", "B[0]", scope, wcr=SUM)
    document = sdfg({"A": array("3"), "B": array("1"), "q": STREAM}, State().copy("A", "q"), state)
    assert_gives(document, {"B": [205]}, A=[1.0, 2, 3], B=[0.0])


def test_a_tasklet_waits_for_the_element_that_it_pops():
    state = State().compute("out = e", "B[0]", e="q[0]").compute("out = 7", "q[0]")
    assert_gives(sdfg({"B": array("1"), "q": STREAM}, state), {"B": [7]}, B=[0.0])


def test_a_tasklet_pops_as_often_as_it_says():
    state = State()
    tasklet = state.tasklet("a = s.pop()\nb = s.pop()\nout = 10 * a + b")
    state.read("q[0]", tasklet, "s", volume="2")
    state.write(tasklet, "out", "A[0]")
    assert_gives(sdfg({"A": array("2"), "q": STREAM}, State().copy("A", "q"), state), {"A": [12, 2]}, A=[1.0, 2])


@pytest.mark.parametrize("shape", ["4", "2, 2", "1"])
def test_only_what_was_pushed_goes_on_through_an_array(shape):
    state = State()
    (entry, leave), tasklet = state.map("i", "1:5", schedule="Sequential"), state.tasklet("if i != 2:\n    out = i * i")
    state.edge(entry, None, tasklet, None, {})
    inner, stage, outer = state.write(tasklet, "out", "inner[0]", dynamic=True), state.access("T"), state.access("q")
    state.edge(inner, None, stage, None, memlet("T"))
    state.edge(stage, None, leave, "IN_q", memlet("q[0]"))
    state.edge(leave, "OUT_q", outer, None, memlet("q[0]"))
    state.edge(outer, None, state.access("B"), None, memlet("B[1]"))
    arrays = {"B": array("5"), "T": array(shape, transient=True), "inner": STREAM, "q": STREAM}
    assert_gives(sdfg(arrays, state), {"B": [0, 1, 9, 16, 0]}, B=np.zeros(5))


@pytest.mark.parametrize(("other", "expected"), [(None, [0, 9, 9, 9, 9, 9]), ("0:2, 0:3", [0, 3, 1, 4, 2, 5])])
def test_an_array_goes_into_a_stream_in_the_order_of_its_memory(other, expected):
    state = State()
    moved = memlet("q[0]") | ({"other_subset": subset(other)} if other else {})
    state.edge(state.access("A"), None, state.access("q"), None, moved)
    arrays = {"A": array("2, 3", strides=["1", "2"]), "B": array("6"), "q": STREAM}
    document = sdfg(arrays, state, State().copy("q", "B"))
    assert_gives(document, {"B": expected}, A=np.arange(6.0).reshape(2, 3), B=np.full(6, 9.0))


def test_two_writes_that_no_edge_orders_keep_daces_order():
    state = State()
    late, early = state.tasklet("out = a + 1"), state.tasklet("out = a + 2")
    for tasklet in (early, late):
        state.read("A[0]", tasklet, "a")
        state.write(tasklet, "out", "B[0]")
    assert_gives(sdfg({"A": array("1"), "B": array("1")}, state), {"B": [1]}, A=[0.0], B=[0.0])


def test_validate_points_at_a_write_that_dace_makes_before_a_read():
    arrays = {"A": array("1"), "B": array("1")}
    writes_first = State().compute("out = 5", "A[0]").compute("out = a", "B[0]", a="A[0]")
    reads_first = State().compute("out = a", "B[0]", a="A[0]").compute("out = 5", "A[0]")
    assert "no edge orders this write of A" in messages(sdfg(arrays, writes_first), "warning")
    assert not findings_of(sdfg(arrays, reads_first))


def assigning(state, version=V2, **symbols):
    """Sets k to 3 before the state, and stores it in A[0] afterwards."""
    edges = [transition(0, 1, k="3"), transition(1, 2)]
    states = State(), state, State().compute("out = k", "A[0]")
    return sdfg({"A": array("6")}, *states, edges=edges, version=version, symbols=symbols)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k = 5\nout = a + k", [5, 1, 2, 3, 4, 8]),
        ("if a > 0:\n    k += 1\nout = a", [4, 1, 2, 3, 3, 5]),
        ("out = 0\nfor k in range(5):\n    out += k\nout += 100 * k", [3, 1, 2, 310, 4, 5]),
    ],
)
def test_a_tasklet_assigns_a_symbol(text, expected):
    assert_gives(assigning(State().compute(text, "A[k]", a="A[k]")), {"A": expected}, A=np.arange(6.0))


def test_cpp_assigns_a_symbol():
    document = assigning(in_cpp(State().compute("out = a + k++;", "A[k]", a="A[k]")))
    assert_gives(document, {"A": [4, 1, 2, 3, 6, 5]}, "cpu", A=np.arange(6.0))


@pytest.mark.parametrize(("symbols", "expected"), [({}, 3), ({"k": "int64"}, 5)])
def test_dace_1_assigns_only_a_declared_symbol(symbols, expected):
    document = assigning(State().compute("k = 5\nout = k", "A[1]"), V1, **symbols)
    assert_gives(document, {"A": [expected, 5, 0, 0, 0, 0]}, A=np.zeros(6))


def test_a_tasklet_moves_a_loop_towards_its_end():
    body = State().compute("out = k + 1\nk += 2", "A[0]", wcr=SUM)
    assert_gives(sdfg({"A": array("1")}, loop("k = 0", "k < 9", "k = k + 1", body)), {"A": [12]}, A=[0.0])


def test_a_symbol_that_a_tasklet_assigns_stays_inside_its_nested_sdfg():
    state = State()
    inner = sdfg({"x": array("6")}, State().compute("k += 1\nout = k", "x[1]"), symbols={"k": "int64"})
    state.write(state.nested(inner, k="k"), "x", "A")
    assert_gives(assigning(state), {"A": [3, 4, 0, 0, 0, 0]}, A=np.zeros(6))


def test_a_map_that_assigns_a_symbol_runs_in_turn():
    document = assigning(in_map("k += i\nout = k", "A[i]", "1:4"))
    assert_gives(document, {"A": [9, 4, 6, 9, 0, 0]}, A=np.zeros(6))
    assert [each.kind for each in every(Loop, load(document).body)] == ["for"]
    assert "a tasklet that assigns i" in messages(assigning(in_map("i = 2\nout = 1", "A[1]", "0:4")), "error")


def test_a_symbol_that_only_a_tasklet_assigns_is_an_argument_once_it_is_read():
    states = State().compute("if a > 0:\n    N = 2\nout = a", "A[0]", a="A[0]"), State().compute("out = N", "A[0]")
    assert load(sdfg({"A": array("1")}, states[0])).arguments == ("A",)
    assert_gives(sdfg({"A": array("1")}, *states), {"A": [7]}, A=[0.0], N=7)


def test_a_tasklet_updates_a_scalar_without_a_connector():
    states = State().compute("out = 1", "t[0]"), State().compute("t += 2\nout = 0", "A[0]"), State().copy("t", "A")
    assert_gives(sdfg({"A": array("1"), "t": scalar(transient=True)}, *states), {"A": [3]}, A=[0.0])


@pytest.mark.parametrize(("update_first", "expected"), [(True, 5), (False, 7)])
def test_continue_skips_the_update_of_an_inverted_loop(update_first, expected):
    skip = conditional(("n[0] % 2 == 0", {"type": "ContinueBlock"}))
    count = State().compute("out = m + 1", "n[0]", m="n[0]")
    do_while = loop("k = 0", "k < 3", "k = k + 1", count, skip, inverted=True, update_before_condition=update_first)
    assert_gives(sdfg({"n": array("1", "int64")}, do_while), {"n": [expected]}, n=[0])
