"""DaCe's arithmetic and conflict resolution, where they differ from Python's."""

import numpy as np
import pytest
from formats.dace_files import (
    State,
    array,
    findings_of,
    in_cpp,
    load,
    scalar,
    sdfg,
)
from formats.dace_meanings import LOWEST, MAX, NAN, SUM, assert_gives, formula, in_map, messages

from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("max(0.0, x)", NAN, NAN),
        ("min(x, 1.0)", NAN, 1),
        ("max(5.0, x, 3.0)", NAN, 5),
        ("Min(1.0, x)", NAN, NAN),
        ("x // 0.1", 1, 10),
        ("py_mod(x, 0.1)", 1, 0),
        ("int_floor(x, 2)", 3, 1.5),
        ("pow(k, 2) / 2 + floor(k) / 2", 0, 28),
        ("sgn(x) / 2", 3, 0),
        ("dace.int8(x) ** 2 + left_shift(dace.int8(x), 4)", 100, 16 + 64),
        ("dace.int32(-k) < 3000000000", 0, 0),
        ("out: dace.int32 = x", 2.5, 2),
    ],
)
def test_arithmetic_is_that_of_daces_runtime(text, x, expected):
    assert_gives(formula(text), {"R": [expected]}, R=[0.0], x=x, k=7)
    assert not findings_of(formula(text))


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("Max(1, x)", 2.5, "DaCe truncates Max(1, x) to an integer"),
        ("math.sqrt(k)", 2, "DaCe truncates sqrt(k) to an integer"),
        ("k ** 0.5", 2, "DaCe truncates sqrt(k) to an integer"),
        ("x ** (1/2)", 1, "divides the exponent 1/2 as integers"),
        ("k * math.pi", 21, "DaCe truncates math.pi"),
        ("3 < k < 5", 1, "as C does"),
        ("1 == k < 9", 1, "as C does"),
    ],
)
def test_validate_points_at_arithmetic_that_dace_misreads(text, expected, warning):
    assert_gives(formula(text), {"R": [expected]}, R=[0.0], x=2.5, k=7)
    assert warning in messages(formula(text), "warning")


def test_a_range_and_a_subscript_truncate_their_quotients():
    states = in_map("out = 1", "R[0]", "0:9 + N // 2", SUM), State().compute("out = a[9 + N // 2]", "R[1]", a="A")
    document = sdfg({"R": array("2"), "A": array("9")}, *states)
    assert_gives(document, {"R": [6, 6]}, R=[0.0, 0], A=np.arange(9.0), N=-7)


def test_min_and_max_in_cpp_give_the_later_operand_for_nan():
    text = "out[0] = max(0.0, x); out[1] = min(x, 1.0); out[2] = max(5.0, x, 3.0); out[3] = Max(0, 2.5);"
    document = sdfg({"R": array("4"), "x": scalar()}, in_cpp(State().compute(text, "R", x="x[0]")))
    assert_gives(document, {"R": [NAN, 1, 5, 2]}, "cpu", R=np.zeros(4), x=NAN)


def test_a_connector_cannot_reinterpret_an_array():
    document = formula("x")
    document["nodes"][0]["nodes"][0]["attributes"]["in_connectors"]["x"] = "int64"
    assert "not supported: the connector x, which sees the float64 of x as int64" in messages(document, "error")


@pytest.mark.parametrize(
    ("target", "wcr", "schedule", "expected", "kind"),
    [
        ("B[0]", MAX, "Sequential", [2, 1, NAN, 5], "for"),
        ("B[0]", "lambda a, b: max(b, a)", "Sequential", [2, 1, NAN, 5], "for"),
        ("B[i]", MAX, "Default", [9, NAN, -4, 5], "map"),
        ("B[0]", MAX, "Default", [9, 1, NAN, 5], "reduce"),
    ],
)
def test_a_resolved_maximum_is_daces_wherever_the_order_is_fixed(target, wcr, schedule, expected, kind):
    document = sdfg({"A": array("4"), "B": array("4")}, in_map("out = a", target, "0:4", wcr, schedule, a="A[i]"))
    assert_gives(document, {"B": expected}, A=[9, NAN, -4, 2], B=[1, 1, NAN, 5])
    assert [each.kind for each in every(Loop, load(document).body)] == [kind]


def test_dace_knows_a_resolution_by_the_name_of_its_function():
    state = in_map("out = a", "B[0]", "0:2", "lambda a, b: max(a, abs(b))", a="A[i]")
    document = sdfg({"A": array("2"), "B": array("1")}, state)
    assert_gives(document, {"B": [2]}, A=[-9.0, 2], B=[0.0])
    assert "DaCe takes the conflict resolution" in messages(document, "warning")


def reduction(columns, wcr, output_wcr=None, **attributes):
    state = State()
    node = state.library("standard.nodes.reduce.Reduce", axes=[1], wcr=wcr, **attributes)
    state.read("A", node, None)
    state.write(node, None, "B", wcr=output_wcr)
    return sdfg({"A": array(f"3, {columns}"), "B": array("3")}, state)


@pytest.mark.parametrize(
    ("document", "rows", "expected"),
    [
        (reduction("N", MAX, identity="-9"), [[NAN, NAN], [NAN, 2], [-np.inf, -20]], [-9, 2, -9]),
        (reduction("N", MAX, identity=str(LOWEST)), [[NAN, NAN], [NAN, 2], [-1, -20]], [NAN, 2, -1]),
        (reduction("N", MAX, identity=str(LOWEST)), np.zeros((3, 0)), [LOWEST] * 3),
        (reduction("3", MAX, identity="-9", schedule="Sequential"), [[5, NAN, 1], [1, 2, NAN], [3, 2, 1]], [1, NAN, 3]),
        (reduction("2", SUM, SUM, identity="0"), np.ones((3, 2)), [2] * 3),
        (reduction("1", SUM, identity="5"), np.ones((3, 1)), [1] * 3),
        (reduction("1", MAX, identity=str(LOWEST)), [[NAN], [-np.inf], [2]], [NAN, -np.inf, 2]),
    ],
    ids=["from a number", "as NumPy has it", "empty", "in turn", "resolved output", "one column", "one maximum"],
)
def test_the_edges_of_a_reduce_node(document, rows, expected):
    assert_gives(document, {"B": expected}, A=rows, B=np.full(3, 100.0))


@pytest.mark.parametrize(("wcr", "expected"), [(SUM, [1, 5, 7]), ("lambda a, b: b", [1, 4, 2]), (None, [4, 2, 7])])
def test_a_chained_assignment_fetches_the_old_value_of_a_resolution(wcr, expected):
    state = State()
    scope, tasklet = (
        state.map("i", "0:3", schedule="Default" if wcr else "Sequential"),
        state.tasklet("first = c[1] = n"),
    )
    state.read("A[i]", tasklet, "n", scope)
    state.write(tasklet, "c", "C[0:2]", scope, wcr=wcr, dynamic=True)
    state.write(tasklet, "first", "B[i]", scope)
    document = sdfg({"A": array("3"), "B": array("3"), "C": array("2", "int32")}, state)
    assert_gives(document, {"B": expected}, A=[4.5, 2.5, 7.5], B=np.zeros(3), C=np.int32([1, 1]))
    assert [each.kind for each in every(Loop, load(document).body)] == ["for"]


def product(kind, rank=2, addend=None, right="B", **attributes):
    state = State()
    node = state.library(f"blas.nodes.{kind}", **attributes)
    for connector, operand in {"_a": "A", "_b": right, "_c": addend}.items():
        if operand:
            state.read(operand, node, connector)
    state.write(node, "_c", "C")
    shape = ", ".join("2" * rank)
    return sdfg({name: array(shape) for name in "ACD"} | {"B": array(shape if right == "B" else "2, 4")}, state)


def test_an_input_and_an_output_of_one_name_are_the_output():
    document, ones = product("Gemm", addend="D", beta="1"), np.ones((2, 2))
    assert_gives(document, {"C": 12 * ones}, A=ones, B=ones, C=10 * ones, D=100 * ones)
    assert "does not read D" in messages(document, "warning")


@pytest.mark.parametrize("document", [product("BatchedMatMul", 3, alpha="2"), product("Gemm", right="B[0:2, 0:4:2]")])
def test_validate_points_at_what_daces_expansions_ignore(document):
    assert "default expansion of this library node does not" in messages(document, "warning")
