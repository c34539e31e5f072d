"""C++ in DaCe files, and the rarer things that Python tasklets do."""

import numpy as np
import pytest
from formats.dace_files import State, array, conditional, cpp, findings_of, in_cpp, load, loop, scalar, sdfg

from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import every
from support import run

SUM = "lambda a, b: a + b"


def typed(state, **types):
    for node in state["nodes"]:
        for declared in (node["attributes"][side] for side in ("in_connectors", "out_connectors")):
            declared |= {name: dtype for name, dtype in types.items() if name in declared}
    return state


def test_cpp_tasklets_with_their_surroundings():
    rows = State()
    text = "double total = 0; for (int k = 0; k < N; ++k) total += row[k];\nout = twice(total) + i * GAIN; // M"
    rows.compute(text, "y[0]", rows.map("i", "0:2"), SUM, row="A[i, 0:N]")
    truncated = State().compute("a += 1; out = int(a + 0.25);", "y[1]", a="A[0, 1]")
    through_pointer = typed(
        State().compute("*out = __state->base;", "t[0]"), out={"type": "pointer", "dtype": "float64"}
    )
    states = [
        in_cpp(rows),
        in_cpp(truncated),
        in_cpp(through_pointer, state_fields=["double base;"], code_init=cpp("__state->base = N;")),
        State().compute("out = twice(a) + ldexp(a, 3)", "y[2]", a="t[0]"),
    ]
    document = sdfg(
        {"A": array("2, N"), "y": array("3"), "t": scalar(transient=True)},
        *states,
        symbols={"k": "int32", "M": "int32"},
        constants_prop={"GAIN": [scalar(), 100.0]},
        global_code={"frame": cpp("static double twice(double x) { return 2 * x; }")},
    )
    program = load(document)
    assert set(program.arguments) == {"A", "y", "N"}
    after = run(program, "cpu", A=np.array([[1, 2.5], [3, 4]]), y=np.zeros(3))
    assert after["y"].tolist() == [121, 3, 20]


@pytest.mark.parametrize(
    ("text", "side_effects", "is_ordered"),
    [
        ("out = std::sqrt(2.0) + fabsf(1);", None, False),
        ('out = 1; puts("hello");', None, True),
        ("out = rand();", False, False),
        ("out = 1;", True, True),
    ],
)
def test_code_that_may_act_outside_keeps_its_order(text, side_effects, is_ordered):
    program = load(sdfg({"y": array("1")}, in_cpp(State().compute(text, "y[0]"), side_effects=side_effects)))
    assert [("outside" in each.effects) for each in every(Foreign, program.body)] == [is_ordered]


def test_a_container_that_cpp_names_without_a_connector_is_an_operand():
    state = in_cpp(State().compute("B[0] = A[1];", "y[0]"))
    (foreign,) = every(Foreign, load(sdfg({name: array("2") for name in "ABy"}, state)).body)
    assert [[ref.name for ref in refs] for refs in (foreign.outputs, foreign.inputs)] == [["y", "B"], ["A"]]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("N > 2 && !(N == 4) || false", True),
        ("!N == 1", False),
        ("N & 6 == 2", False),
        ("3 > N > -1", True),
        ("(N < 0 ? 1 : y[0]) + (double)N / 2 == std::max(1.5f, 1.0)", True),
        ("-N / 2 == -1L", True),
    ],
)
def test_a_condition_in_cpp_has_cs_precedence(condition, holds):
    branch = conditional((condition, State().compute("out = 1", "y[0]")))
    branch["branches"][0][0] = cpp(condition)
    assert run(load(sdfg({"y": array("1")}, branch)), y=np.zeros(1), N=3)["y"][0] == holds


def test_a_loop_in_cpp():
    counting = loop("", "", "", State().compute("out = k", "y[0]", wcr=SUM))
    parts = {"init_statement": "k = 1;", "loop_condition": "k <= N", "update_statement": "k++"}
    counting["attributes"] |= {key: cpp(text) for key, text in parts.items()}
    assert run(load(sdfg({"y": array("1")}, counting)), y=np.zeros(1), N=4)["y"][0] == 10
    counting["attributes"]["loop_condition"] = cpp("*flag")
    assert "which is no plain expression" in findings_of(sdfg({"y": array("1")}, counting)).errors[0].message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("out = conj(z) * 2j + real(z) - z.imag", (3 - 4j) * 2j + 3 - 4),
        ("out = dace.complex128(abs(z), k)", 5 + 12j),
        ("out = decltype(k)(z.real / 2)", 1),
        ("out = (z * z).real() + z.conjugate().imag()", -11),
        ("out = ((k > 0) is not False) + 2 * (k is 12) + 4 * (k is 0)", 3),
        ("a, b = k, 1\na, b = b, a\nc = d = a - b\nout = c + d", -22),
        ("out = gcd(k, -18) + 100 * lcm(k, 8)", 2406),
        ("q = r = 0\npy_divmod(-k, 5, q, r)\nout = 10 * q + r", -27),
        ("out = heaviside(k - 12.0, 0.5) + signbit(-0.0) + iround(2.5)", 4.5),
        ("out = dace.float16(2049.0)", 2048),
    ],
)
def test_python_spellings(text, expected):
    arrays = {"Z": array("1", "complex128"), "K": scalar("int32")}
    program = load(sdfg(arrays, State().compute(text, "Z[0]", z="Z[0]", k="K[0]")))
    assert run(program, Z=np.array([3 + 4j]), K=12)["Z"][0] == expected


def test_a_tasklet_may_write_through_an_input_pointer():
    state = State().compute("p[1] = 9\np[0] = old", "A", p="A", old="A[1]")
    assert run(load(sdfg({"A": array("2")}, state)), A=np.array([1.0, 2]))["A"].tolist() == [2, 9]


def test_vector_connectors_are_a_loop_over_lanes():
    state, vector = State(), {"type": "vector", "dtype": "float64", "elements": "2"}
    state.compute("out = a * b", "B[i:i + 2]", state.map("i", "0:4:2"), a="A[i:i + 2]", b="A[3]")
    program = load(sdfg({"A": array("4"), "B": array("4")}, typed(state, a=vector, out=vector)))
    assert run(program, A=np.arange(4.0), B=np.zeros(4))["B"].tolist() == [0, 3, 6, 9]


def test_a_nested_sdfg_converts_an_input_of_one_element():
    state = State()
    call = state.nested(sdfg({"n": scalar("int32"), "x": scalar()}, State().compute("out = a", "x[0]", a="n[0]")))
    state.read("A[1]", call, "n")
    state.write(call, "x", "A[0]")
    assert run(load(sdfg({"A": array("2")}, state)), A=np.array([0, 2.5]))["A"][0] == 2


def test_a_product_in_cpp_is_not_taken_for_a_declaration():
    state = in_cpp(State().compute("size_t M = 2; out = delta_t * N + M;", "y[0]", delta_t="y[1]"))
    (foreign,) = every(Foreign, load(sdfg({"y": array("2")}, state, symbols={"M": "int64"})).body)
    assert foreign.connectors == ("out", "delta_t", "N")
