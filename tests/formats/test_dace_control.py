"""Regions, state machines and symbols of DaCe files."""

import numpy as np
import pytest
from formats.dace_files import V1, State, array, conditional, findings_of, load, loop, sdfg, transition

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.nodes import Loop, While
from sdfgtool.ir.tree import every
from support import run

RESULT = {"y": array("1", "int64")}


def append(digit):
    """A state that appends a decimal digit to y."""
    return State().compute(f"out = (10 * old + {digit}) % 1000000007", "y[0]", old="y[0]")


def digits(program, **given):
    given = {name: value for name, value in given.items() if name in program.arguments}
    return run(program, y=np.zeros(1, np.int64), **given)["y"][0]


@pytest.mark.parametrize("leave", ["not (i < N)", "i >= N"])
def test_a_guard_state_becomes_a_counted_loop_whose_variable_outlives_it(leave):
    edges = [transition(0, 1, i="1"), transition(1, 3, leave), transition(1, 2, "i < N"), transition(2, 1, i="i + 2")]
    program = load(sdfg(RESULT, State(), State(), append("i"), append("i"), edges=edges, version=V1))
    assert [each.var for each in every(Loop, program.body)] == ["i"]
    assert [digits(program, N=size) for size in (0, 5, 6)] == [1, 135, 1357]


@pytest.mark.parametrize(
    ("header", "attributes", "expected"),
    [
        (("i = 5", "i > 0", "i = i - 2"), {}, 531),
        (("i = 1", "i < 9", "i *= 2"), {}, 1248),
        (("i = 1", "2 * i <= 6", "i += 1"), {}, 123),
        (("i = 7", "i < 3", "i = i + 1"), {"inverted": True}, 7),
        (("i = 1", "i < 3", "i = i + 1"), {"inverted": True}, 12),
        (("i = 1", "i < 3", "i = i + 1"), {"inverted": True, "update_before_condition": False}, 123),
    ],
)
def test_loop_regions(header, attributes, expected):
    assert digits(load(sdfg(RESULT, loop(*header, append("i"), **attributes)))) == expected


def test_continue_updates_and_break_leaves_the_variable_as_it_is():
    jumps = conditional(("i == 2", {"type": "ContinueBlock"}), ("i == 4", {"type": "BreakBlock"}))
    program = load(sdfg(RESULT, loop("i = 1", "i < 9", "i = i + 1", jumps, append("i")), append("i")))
    assert digits(program) == 134


def test_a_loop_whose_body_moves_its_bound_is_no_counted_loop():
    body = loop("i = 1", "i < N", "i = i + 1", append("i"), State())
    body["edges"] = [transition(0, 1, N="N - 1")]
    program = load(sdfg(RESULT, body))
    assert (len(every(While, program.body)), digits(program, N=7)) == (1, 123)


def test_return_leaves_only_the_nested_sdfg():
    state = State()
    call = state.nested(sdfg(RESULT, append(1), conditional(("N > 0", {"type": "ReturnBlock"})), append(2)), N="N")
    state.read("y", call, "y")
    state.write(call, "y", "y")
    program = load(sdfg(RESULT, state, append(3)))
    assert (digits(program, N=1), digits(program, N=0)) == (13, 123)


def test_a_map_parameter_does_not_disturb_a_symbol_of_its_name():
    mapped = State()
    mapped.compute("out = i", "A[i]", mapped.map("i", "0:2"))
    body = loop("t = 0", "t < 2", "t = t + 1", mapped, State(), append("i"))
    body["edges"] = [transition(0, 1), transition(1, 2, "t == 0", i="7"), transition(1, 2, "t != 0")]
    assert digits(load(sdfg(RESULT | {"A": array("2")}, body)), A=np.zeros(2)) == 77


@pytest.mark.parametrize(("text", "warnings"), [("x", 1), ("x + 1", 1), ("floor(x)", 0), ("int(x)", 0)])
def test_a_rounding_that_saving_may_have_dropped_is_warned_of(text, warnings):
    edges, symbols = [transition(0, 1, k=text)], {"x": "float64", "k": "int64"}
    findings = findings_of(sdfg(RESULT, State(), append("k"), edges=edges, symbols=symbols))
    assert ["DaCe drops a floor or ceil" in each.message for each in findings] == [True] * warnings


@pytest.mark.parametrize(("text", "expected"), [("ceiling(N / 2)", 4), ("floor(N/4 - 1/4)", 1), ("N / 2", 3)])
def test_roundings_in_assignments(text, expected):
    program = load(sdfg(RESULT, State(), append("k"), edges=[transition(0, 1, k=text)]))
    assert (digits(program, N=7), program.containers["k"].dtype.name) == (expected, "int64")


@pytest.mark.parametrize(
    ("stop", "trips"),
    [("N/4 - 1/4", 1), ("floor(N/4 - 1/4)", 1), ("ceiling(N/3)", 3), ("int_ceil($N, 3i64)", 3), ("2*(N//3)", 4)],
)
def test_ranges_are_integer_arithmetic(stop, trips):
    state = State()
    scope = state.map("i", "0:1")
    state.attributes_of(scope[0])["range"]["ranges"][0]["end"] = f"{stop} - 1"
    state.compute("out = 1", "y[0]", scope, "lambda a, b: a + b")
    assert digits(load(sdfg(RESULT, state)), N=8) == trips


def test_a_symbol_that_is_read_from_a_float_array_is_a_float():
    document = sdfg({"A": array("1")}, State(), State().compute("out = 2 * k", "A[0]"))
    document["edges"] = [transition(0, 1, k="A[0]")]
    assert run(load(document), A=np.array([0.75]))["A"][0] == 1.5


def test_a_newer_dace_is_refused():
    with pytest.raises(InvalidProgram, match=r"the file is from DaCe 3\.1"):
        load(sdfg(RESULT, State(), version="3.1"))
