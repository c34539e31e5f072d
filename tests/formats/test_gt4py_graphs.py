"""What only the graphs from GT4Py have."""

import numpy as np
import pytest
from formats.dace_files import State, array, findings_of, load, sdfg, view

from sdfgtool.ir.spelling import spell
from support import run

SKIPPING = "gt4py.next.program_processors.runners.dace.library_nodes.reduce_with_skip_values.ReduceWithSkipValues"
A = np.arange(6.0).reshape(2, 3)


def skipping(values="x[i, 0:3]", **attributes):
    state = State()
    rows = state.map("i", "0:3")
    node = state.node("LibraryNode", {"classpath": SKIPPING}, input_conn="_in", mask_conn="_mask", **attributes)
    state.read(values, node, "_in", rows)
    state.read("table[i, 0:3]", node, "_mask", rows)
    state.write(node, "_out", "y[i]", rows)
    return sdfg({"x": array("3, 3"), "table": array("3, 3", "int32"), "y": array("3")}, state)


@pytest.mark.parametrize(
    ("wcr", "identity", "init", "expected"),
    [
        ("(lambda x, y: (x + y))", 0.0, "10", [13, 10, 4]),
        ("(lambda x, y: max(x, y))", -1.7976931348623157e308, "-100.0", [2, -100, -1]),
    ],
)
def test_a_reduction_leaves_out_the_missing_neighbours(wcr, identity, init, expected):
    table = np.array([[4, -1, 0], [-1, -1, -1], [1, 2, 3]], np.int32)
    x = np.array([[1, np.nan, 2], [np.nan] * 3, [-1, -2, -3]])
    program = load(skipping(wcr=wcr, identity=identity, init=init))
    assert run(program, x=x, table=table, y=np.zeros(3))["y"].tolist() == expected


def test_a_reduction_needs_a_neighbour_for_each_value():
    (finding,) = findings_of(skipping("x[i, 0:2]", wcr="lambda x, y: x + y", identity=0, init="0"))
    assert "a row of neighbours as long" in finding.message


def through_temporary(last, **attributes):
    first = State()
    first.compute("out = 2 * a", "T[i, j]", first.map("j, i", "0:3, 0:2"), a="A[i, j]")
    arrays = {"A": array("2, 3"), "T": array("2, 3", strides=["si", "sj"], transient=True, **attributes)}
    return load(sdfg(arrays | {"flat": view("6", "1")}, first, last, symbols={"si": "int32", "sj": "int32"}))


@pytest.mark.parametrize("lifetime", ["Scope", "Persistent"])
@pytest.mark.parametrize("given", [{}, {"si": 3, "sj": 1}])
def test_the_strides_of_a_temporary_follow_the_loops(lifetime, given):
    program = through_temporary(State().copy("T[0:2, 0:3]", "A", "0:2, 0:3"), lifetime=lifetime)
    assert program.arguments == ("A",)
    assert list(map(spell, program.containers["T"].strides)) == ["1", "2"]
    assert np.array_equal(run(program, A=A.copy(), **given)["A"], 2 * A)


def test_strides_that_show_in_a_result_stay_arguments():
    assert "si" in through_temporary(State().compute("out = si", "A[0, 0]")).arguments
    viewing = State()
    flat = viewing.access("flat")
    viewing.read("T[0:2, 0:3]", flat, "views")
    tasklet = viewing.tasklet("out = a")
    viewing.read("flat[1]", tasklet, "a", origin=flat)
    viewing.write(tasklet, "out", "A[0, 0]")
    program = through_temporary(viewing)
    assert [run(program, A=A.copy(), si=si, sj=sj)["A"][0, 0] for si, sj in [(3, 1), (1, 2)]] == [2, 6]
