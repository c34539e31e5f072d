"""The library nodes that become loops, and the C++ of expanded ones that becomes operations again."""

import json

import numpy as np
import pytest
from formats.dace_files import State, array, code, cpp, findings_of, load, sdfg

import sdfgtool
from sdfgtool.editor.scene import scene_of
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Foreign
from sdfgtool.ir.tree import every
from support import run

_RANDOM = np.random.default_rng(0)
A, B, x, y = (_RANDOM.random(shape) for shape in ((3, 4), (3, 4), 4, 3))
T, mask = np.array([[2, 1, 1, np.nan], [5, 5, 0, 5], [-np.inf] * 4]), np.int32([[1, 0, -1, 0], [0] * 4, [2] * 4])
starts, columns, S = np.int32([0, 2, 2, 4]), np.int32([0, 3, 1, 2]), np.diag([4.0, 9, 1]) + 0.5
D = np.array([[x[0], 0, 0, x[1]], [0] * 4, [0, x[2], x[3], 0]])
VALUES = {"A": A, "B": B, "x": x, "y": y, "T": T, "mask": mask, "starts": starts, "columns": columns, "S": S}
VALUES |= {"k": np.zeros(3, np.int32), "z": np.zeros(4, complex), "Z": np.zeros((3, 4), complex)}
CSR, PADDED = {"_a_rows": "starts", "_a_cols": "columns", "_a_vals": "x"}, np.pad(A, 1, constant_values=7)


def document(inputs, outputs, name=None, text=None, unconnected=(), **attributes):
    state = State()
    node = state.library(name, **attributes) if name else state.node("Tasklet", code=cpp(text))
    for connector, source in inputs.items():
        state.read(source, node, connector)
    for connector, target in outputs.items():
        state.write(node, connector, target)
    state.attributes_of(node)["in_connectors"] |= dict.fromkeys(unconnected)
    arrays = {name: array(", ".join(map(str, each.shape)), each.dtype.name) for name, each in VALUES.items()}
    return sdfg(arrays, state)


def results(program):
    for form in ("text", "native"):
        program = files.read(files.write(program, form), "test")
    return run(program, **VALUES, **({"N": -5} if "N" in program.arguments else {}))


def stencil(text, **boundaries):
    return {"code": code(text), "boundary_conditions": [boundaries]}


CASES = [
    ("ArgMin", {"_x": "T"}, "k", {"dim": 2}, [2, 3, 1]),
    ("ArgMax", {"_x": "T"}, "k", {"dim": 2, "back": True, "one_based": False}, [0, 3, 3]),
    ("ArgMax", {"_x": "T", "_mask": "mask"}, "k[0:2]", {}, [1, 1, 0]),
    ("ArgMin", {"_x": "T[1, 0:4]"}, "k[1:3]", {"unconnected": ["_mask"]}, [0, 1, 3]),
    ("Norm2", {"_x": "A"}, "x", {"dim": 1}, np.linalg.norm(A, axis=0)),
    ("Norm2", {"_x": "y"}, "y[1]", {}, [y[0], np.linalg.norm(y), y[2]]),
    ("AllNode", {"_mask": "mask"}, "k", {"dim": 2}, [0, 0, 1]),
    ("AnyNode", {"_mask": "mask"}, "k", {"dim": 2}, [1, 0, 1]),
    ("CountLibraryNode", {"_cnt_in": "mask"}, "k[0]", {"dim": -1}, [6, 0, 0]),
    ("CShift", {"_x": "A"}, "A", {"dim": 2, "shift": "N"}, np.roll(A, 5, 1)),
    ("CShift", {"_x": "A"}, "B", {"shift": "4", "direction": "NUMPY"}, np.roll(A, 4, 0)),
    ("Broadcast", {"_src": "y"}, "B", {"dim": 2}, np.tile(y[:, None], 4)),
    ("Broadcast", {"_src": "A[0:3, 1]"}, "A", {"dim": None}, np.tile(A[:, 1:2], 4)),
    ("FillLibraryNode", {}, "y", {"value": 2, "unconnected": ["_fill_val"]}, [2, 2, 2]),
    ("CSRMV", CSR | {"_b": "x", "_cin": "y"}, "y", {"alpha": 2, "beta": 3}, 2 * D @ x + 3 * y),
    ("CSRMM", CSR | {"_b": "A"}, "S", {"transB": True}, D @ A.T),
    ("FFT", {"_inp": "x"}, "z", {"factor": "sqrt(1/4)"}, np.fft.fft(x, norm="ortho")),
    ("IFFT", {"_inp": "A"}, "Z", {"factor": "1/12", "implementation": "cuFFT"}, np.fft.ifft2(A)),
    ("Stencil", {"a": "x"}, "x", stencil("b[0] = a[-1] + a[1]"), [x[0], x[0] + x[2], x[1] + x[3], x[3]]),
    ("Stencil", {"a": "x"}, "x", stencil("b[1] = a[3]", a={"btype": "copy"}), [*x[2:], *x[2:]]),
    (
        "Stencil",
        {"a": "A", "c": "x", "s": "y[0]"},
        "B",
        stencil("t = a[-1, 1]\nb[0, 0] = s * t + c[0]", a={"btype": "constant", "value": 7})
        | {"iterator_mapping": {"c": [False, True]}},
        y[0] * PADDED[:3, 2:] + x,
    ),
]


@pytest.mark.parametrize(("name", "inputs", "output", "attributes", "expected"), CASES)
def test_a_node_computes_what_numpy_does(name, inputs, output, attributes, expected):
    program = load(document(inputs, {"b": output}, name, **attributes))
    np.testing.assert_allclose(results(program)[output[0]], expected, atol=1e-12)


def test_a_node_keeps_its_id_and_is_drawn():
    program = load(document({"_xin": "S"}, {"_xout": "S", "_ipiv": "k"}, "Getrf"))
    assert "getrf(S[0:3, 0:3], k[0:3], info)  # @2" in files.write(program, "text").decode()
    assert '"title": "Getrf"' in json.dumps(scene_of(program))
    assert results(program)["k"].tolist() == [1, 2, 3]


def test_a_routine_takes_a_matrix_of_one_element():
    found = results(load(document({"_xin": "S[1, 1]"}, {"_xout": "S[1, 1]", "_res": "y[0]"}, "Potrf")))
    assert found["S"][1, 1] == np.sqrt(S[1, 1]) and found["y"][0] == 0


@pytest.mark.parametrize(
    ("name", "inputs", "output", "attributes", "message"),
    [
        ("Norm2", {"_x": "A"}, "x", {"dim": 3}, "dim is 3, but the dimensions count from 1 to 2"),
        ("Norm2", {"_x": "A"}, "y", {"dim": 1}, "y[0:3] has 3 elements where 4 are needed"),
        ("Norm2", {}, "y", {"unconnected": ["_x"]}, "needs the input _x"),
        ("CShift", {"_x": "x"}, "x", {}, "has no shift"),
        ("Broadcast", {"_src": "y"}, "A", {"dim": 1}, "has 3 elements where 4 are needed"),
        ("FFT", {"_inp": "A"}, "Z", {}, "an FFT of several dimensions"),
        ("IFFT", {"_inp": "z"}, "z", {"factor": "1/N"}, "DaCe divides as integers in the factor 1 / N"),
        ("Stencil", {"a": "x"}, "x", stencil("b[0] = a[N]"), "offsets are integer constants"),
        ("Stencil", {"a": "x"}, "x", stencil("b[0] = b[1] = a[0]"), "at one and the same 1 offsets"),
        ("Stencil", {"a": "x"}, "x", stencil("b[0] = a[1]", a={"btype": "wrap"}), "is wrap; there are shrink"),
        ("Getrf", {"_xin": "S"}, "S", {"implementation": "cuSolverDn"}, "takes its matrices for their transposes"),
        (
            "Gearbox",
            {"a": "x"},
            "y",
            {},
            "not runnable: sdfgtool does not know the library node dace.libraries.Gearbox",
        ),
    ],
)
def test_validate_says_what_is_amiss(name, inputs, output, attributes, message):
    (finding,) = findings_of(document(inputs, {"b": output}, name, **attributes))
    assert message in finding.message and finding.element_id == 2


GEMM = "cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, 3, 3, {}, double(2), b, 4, a, 4, double(1), c, 3);"


@pytest.mark.parametrize(
    ("text", "inputs", "output", "expected"),
    [
        (GEMM.format(4), {"a": "A", "b": "B"}, "S", S + 2 * A @ B.T),
        ("cblas_dgemv(CblasRowMajor, CblasTrans, 3, 4, 1.0, a, 4, b, 1, 0.0, c, 1);", {"a": "A", "b": "y"}, "x", y @ A),
        ("c = cblas_ddot(3, a, 4, b, 1);", {"a": "A[0:3, 1]", "b": "y"}, "x[0]", [A[:, 1] @ y, *x[1:]]),
        ("dace::CopyImpl<double, 1>(a, c, 4);", {"a": "A[1, 0:4]"}, "x", A[1]),
        ("std::fill_n(c, 4, a);", {"a": "y[1]"}, "x", [y[1]] * 4),
    ],
)
def test_an_expansions_call_needs_no_compiler(text, inputs, output, expected):
    np.testing.assert_allclose(results(load(document(inputs, {"c": output}, text=text)))[output[0]], expected)


@pytest.mark.parametrize(
    ("text", "inputs", "output"),
    [
        (GEMM.format(3), {"a": "A", "b": "B"}, "S"),
        (GEMM.format(4).replace("dgemm", "sgemm"), {"a": "A", "b": "B"}, "S"),
        (GEMM.format(4) + " c[0] = 1;", {"a": "A", "b": "B"}, "S"),
        ("dace::CopyImpl<double, 1>(a, c, 3);", {"a": "A[0:3, 1]"}, "y"),
        ("dace::CopyImpl<double, 1>(c, a, 4);", {"a": "A[1, 0:4]"}, "x"),
    ],
)
def test_a_call_that_does_something_else_stays_cpp(text, inputs, output):
    assert every(Foreign, load(document(inputs, {"c": output}, text=text)).body)


@pytest.mark.long
def test_optimize_takes_the_loops():
    states = [document(inputs, {"b": output}, name, **more)["nodes"][0] for name, inputs, output, more, _ in CASES]
    whole = sdfg(document({}, {}, "")["attributes"]["_arrays"], *(each for each in states if "FFT" not in str(each)))
    optimized = files.read(sdfgtool.load(whole).optimize().dumps().encode(), "test")
    found = run(optimized, "cpu", **VALUES, N=-5)
    for name, value in results(load(whole)).items():
        np.testing.assert_allclose(found[name], value)
