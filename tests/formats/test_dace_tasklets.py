"""Python tasklets have C's typing, and some operators differ between DaCe's versions."""

import math

import numpy as np
import pytest
from formats.dace_files import V1, V2, State, array, findings_of, load, scalar, sdfg

from sdfgtool.errors import InvalidProgram
from support import run


def result_of(text, version=V2, **attributes):
    """With the int32 inputs a = -7 and b = 2."""
    state = State().compute(text, "y[0]", a="x[0]", b="x[1]")
    program = load(sdfg({"x": array("2", "int32"), "y": array("1")}, state, version=version, **attributes))
    return run(program, x=np.array([-7, 2], np.int32), y=np.zeros(1))["y"][0]


@pytest.mark.parametrize(
    ("expression", "in_1", "in_2"),
    [
        ("a / b", -3, -3),
        ("a // b", -3, -4),
        ("a % b", -1, -1),
        ("Mod(a, b)", -1, 1),
        ("py_floor(a, b)", -4, -4),
        ("py_mod(a, b)", 1, 1),
        ("int_floor(a, b)", -3, -3),
        ("int_ceil(a, b)", -3, -3),
        ("dace.float64(a) / b", -3.5, -3.5),
        ("(a + 0.0) // b", -4, -4),
        ("fabs(a) / b", 3.5, 3.5),
        ("a ** 2", 49, 49),
        ("b ** -1", 0, 0),
        ("b ** (a + 6)", 0, 0.5),
        ("round(b + 0.5)", 3, 3),
        ("int(a - 0.5)", -7, -7),
        ("a and b", 1, 1),
        ("max(a, 0.5)", 0.5, 0.5),
    ],
)
def test_operators(expression, in_1, in_2):
    assert (result_of(f"out = {expression}", V1), result_of(f"out = {expression}", V2)) == (in_1, in_2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t = 1\nt = 2.5\nout = t", 2),
        ("t: dace.float64 = 1\nt = 2.5\nout = t", 2.5),
        ("if a > 0:\n  t = 1\n  out = t\nelse:\n  t = 2.5\n  out = t", 2.5),
        ("a = a + 1\nout = a * b", -12),
        ("s = 0\nfor k in range(5, 0, -2):\n  s = 10 * s + k\nout = s", 531),
        ("while True:\n  a += b\n  if a > 0:\n    break\nout = a", 1),
    ],
)
def test_statements(text, expected):
    assert result_of(text) == expected


def test_a_bare_infinity_in_the_file_is_a_constant():
    assert result_of("out = big # NaN", constants_prop={"big": [scalar(), -math.inf]}) == -math.inf


def test_values_are_read_before_any_output_is_stored():
    state = State()
    tasklet = state.tasklet("p = b\nq = a")
    for at, (source, target) in enumerate(("ap", "bq")):
        state.read(f"A[{at}]", tasklet, source)
        state.write(tasklet, target, f"A[{at}]", dynamic=True)
    assert run(load(sdfg({"A": array("2")}, state)), A=np.array([1.0, 2.0]))["A"].tolist() == [2, 1]


def test_a_connector_with_two_edges_computes_its_value_once():
    state = State()
    tasklet = state.tasklet("out = a + 1")
    state.read("A[0]", tasklet, "a")
    state.write(tasklet, "out", "A[0]")
    state.write(tasklet, "out", "A[1]")
    assert run(load(sdfg({"A": array("2")}, state)), A=np.zeros(2))["A"].tolist() == [1, 1]


def test_a_guarded_input_is_not_out_of_bounds_and_a_dynamic_output_keeps_its_value():
    state = State()
    scope, tasklet = state.map("i", "0:N"), state.tasklet("if i > 0:\n  out = a")
    state.read("A[i - 1]", tasklet, "a", scope, dynamic=True)
    state.write(tasklet, "out", "B[i]", scope, dynamic=True)
    program = load(sdfg({"A": array("N"), "B": array("N")}, state))
    assert run(program, A=np.array([1.0, 2, 3]), B=np.full(3, 9.0))["B"].tolist() == [9, 1, 2]


@pytest.mark.parametrize("text", ["out = 2.5", "t = 2.5\nout = t"])
def test_the_type_of_an_output_connector_converts(text):
    state = State().compute(text, "t[0]")
    state.attributes_of(0)["out_connectors"]["out"] = "int32"
    arrays = {"y": array("1"), "t": scalar(transient=True)}
    assert run(load(sdfg(arrays, state, State().copy("t", "y"))), y=np.zeros(1))["y"][0] == 2


@pytest.mark.parametrize(
    ("indices", "element", "expected"),
    [("1, 0:4:2", "a[1]", 6), ("1, 0:4:2", "a[0, 1]", 6), ("1, 1", "a[0]", 5), ("0, 1", "a[1, 1]", 6)],
)
def test_a_pointer_connector_is_indexed_from_the_start_of_its_subset(indices, element, expected):
    state = State().compute(f"t = {element}\nout = t", "y[0]", a=f"A[{indices}]")
    program = load(sdfg({"A": array("2, 4"), "y": array("1")}, state))
    assert run(program, A=np.arange(8.0).reshape(2, 4), y=np.zeros(1))["y"][0] == expected


def test_a_tasklet_in_another_language_is_refused_at_its_line():
    state = State().compute("out = 1;", "y[0]")
    state.attributes_of(0)["code"]["language"] = "MLIR"
    findings = findings_of(sdfg({"y": array("1")}, state))
    assert list(map(str, findings)) == ["error: element 2, kernel.py:10: not supported: a tasklet in MLIR"]


def test_code_is_never_run(tmp_path):
    with pytest.raises(InvalidProgram, match="not supported"):
        result_of(f"out = open({str(tmp_path / 'made')!r}, 'w')")
    assert not any(tmp_path.iterdir())
