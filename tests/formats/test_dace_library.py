"""DaCe's library nodes beyond the plain products, and conflict resolution with any lambda."""

import json

import numpy as np
import pytest
from formats.dace_files import State, array, load, sdfg

from sdfgtool.formats import files
from sdfgtool.ir.nodes import Foreign, Loop
from sdfgtool.ir.tree import every
from support import run

_RANDOM = np.random.default_rng(0)
x, y, A, B, T, U = (_RANDOM.random(shape) for shape in (3, 3, (3, 3), (3, 3), (2, 3, 4), (4, 2, 3)))
u, v, S = x + 1j * y, y - 2j * x, A @ A.T + np.eye(3)
VALUES = {"x": x, "y": y, "A": A, "B": B, "T": T, "U": U, "u": u, "v": v, "S": S, "z": np.ones(1, complex)}
HORNER = "lambda a, b: 2 * a + b"


def node(name, inputs, output, wcr=None, **attributes):
    state = State()
    library = state.library(name, **attributes)
    for connector, source in inputs.items():
        state.read(source, library, connector)
    state.write(library, "_out", output, wcr=wcr)
    return state


def program_of(state):
    arrays = {name: array(", ".join(map(str, each.shape)), each.dtype.name) for name, each in VALUES.items()}
    return load(sdfg(arrays, state))


@pytest.mark.parametrize(
    ("name", "inputs", "output", "attributes", "expected"),
    [
        ("Axpy", {"_x": "x", "_y": "y"}, "y", {"a": "1/2", "n": "3"}, x / 2 + y),
        ("Axpy", {"_x": "x", "_y": "y"}, "y", {"a": "2", "n": "2"}, [*(2 * x + y)[:2], y[2]]),
        ("Ger", {"_x": "x", "_y": "y", "_A": "A"}, "B", {"alpha": "3"}, A + 3 * np.outer(x, y)),
        ("Dot", {"_x": "u", "_y": "v"}, "z", {}, u @ v),
        ("Dot", {"_x": "u", "_y": "v"}, "z", {"conjugate": True}, np.vdot(u, v)),
        ("Gemv", {"_A": "A", "_x": "u", "_y": "v"}, "v", {"alpha": "1 + 2*I", "beta": "(0.0+1.0j)c128"},
         (1 + 2j) * A @ u + 1j * v),
        ("Gemm", {"_a": "A", "_b": "B", "_cin": "S"}, "A", {"beta": 2}, A @ B + 2 * S),
        ("MatMul", {"_a": "A", "_b": "S"}, "B", {"wcr": HORNER}, 2 * B + A @ S),
        ("TensorTranspose", {"_inp_tensor": "T"}, "U", {"axes": [2, 0, 1], "alpha": 2, "beta": 3},
         2 * T.transpose(2, 0, 1) + 3 * U),
        ("TensorDot", {"_left_tensor": "T", "_right_tensor": "U"}, "A",
         {"left_axes": [0, 2], "right_axes": [1, 0], "permutation": [1, 0]}, np.einsum("aib,baj->ji", T, U)),
        ("Transpose", {"_inp": "A"}, "B", {"wcr": "lambda a, b: max(a, b)"}, np.maximum(B, A.T)),
        ("Cholesky", {"_a": "S"}, "A", {}, np.linalg.cholesky(S)),
        ("Cholesky", {"_a": "S"}, "A", {"lower": False}, np.linalg.cholesky(S).T),
        ("Cholesky", {"_a": "S[0, 0]"}, "z", {}, S[0, 0] ** 0.5),
        ("Solve", {"_ain": "A", "_bin": "S"}, "B", {}, np.linalg.solve(A, S)),
        ("Solve", {"_ain": "A[0, 0]", "_bin": "x"}, "y", {}, x / A[0, 0]),
        ("Inv", {"_ain": "A"}, "B", {}, np.linalg.inv(A)),
        ("Reduce", {"": "A"}, "x", {"axes": [0], "identity": 0, "lambda": "lambda a, b: a + b * b"}, (A * A).sum(0)),
        ("Reduce", {"": "A"}, "x", {"axes": [1], "lambda": HORNER}, 8 * x + A @ [4, 2, 1]),
    ],
)  # fmt: skip
def test_library_node(name, inputs, output, attributes, expected):
    state = node(name, inputs, output, **attributes)
    state.attributes_of(0)["wcr"] = attributes.get("lambda")
    np.testing.assert_allclose(run(program_of(state), **VALUES)[output], expected)


@pytest.mark.parametrize(("wcr", "kind"), [("lambda a, b: a + b * b", "reduce"), (HORNER, "for")])
def test_a_map_stays_parallel_only_around_an_update_that_threads_can_share(wcr, kind):
    state = State()
    state.compute("out = a", "y[0]", state.map("i", "0:3"), wcr, a="x[i]")
    assert [loop.kind for loop in every(Loop, program_of(state).body)] == [kind]


def test_a_copy_with_conflict_resolution_may_overlap_its_source():
    after = run(program_of(State().copy("x[0:2]", "x", "1:3", wcr=HORNER)), **VALUES)
    np.testing.assert_allclose(after["x"], [x[0], *(2 * x[1:] + x[:2])])


@pytest.mark.parametrize("classpath", ["dace.libraries.pblas.nodes.pgemm.Pgemm", "elsewhere.Reduce"])
def test_an_unknown_node_survives_load_and_save(classpath):
    state = node("", {"_inp": "u"}, "v", factor="0.5")
    state["nodes"][0]["classpath"] = classpath
    (foreign,) = every(Foreign, files.read(files.write(program_of(state), "native"), "test").body)
    assert (foreign.library, json.loads(foreign.code)["factor"]) == (classpath, "0.5")
    assert (foreign.outputs[0].name, foreign.inputs[0].name) == ("v", "u")
