"""A call is checked before any native code runs."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import sympy

from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.runtime.arguments import Signature
from support import EXAMPLES, parse

SIGNATURE = Signature(
    parse("""
    def f(A: float64[N, M], B: float64[N, M], v: float32[2 * N + 1], P: int32[...], alpha: float64, step: int8):
        for i in range(0, N, step):
            for j in range(M):
                B[i, j] = alpha * A[i, j] + v[2 * i] + P[j]
    """)
)


def good():
    arrays = {"A": np.ones((2, 3)), "B": np.ones((2, 3)), "v": np.ones(5, "float32"), "P": np.ones(3, "int32")}
    return arrays | {"alpha": 2, "step": np.int64(1)}


def test_sizes_follow_from_the_shapes():
    given = good()
    bound = SIGNATURE.bind(given)
    assert (bound["N"], bound["M"], bound["alpha"], bound["step"]) == (2, 3, 2.0, 1)
    assert bound["B"] is given["B"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones((2, 3), "float32")}, "A must hold float64, not float32"),
        ({"A": np.ones((2, 3), ">f8")}, "A must hold float64, not >f8"),
        ({"A": [[1.0] * 3] * 2}, "A must be a NumPy array, not list"),
        ({"A": np.ones(6), "B": np.ones(6)}, "A must have 2 dimensions"),
        ({"A": np.ones(5)}, r"must have the shape \(2, 3\)"),
        ({"B": np.ones((3, 2))}, r"must have the shape \(2, 3\) for M=3, N=2, not \(3, 2\)"),
        ({"N": 5}, r"must have the shape \(5, 3\)"),
        ({"v": np.ones(6, "float32")}, r"must have the shape \(5,\)"),
        ({"B": np.ones((2, 3), order="F")}, r"B must have the strides \(3, 1\)"),
        ({"A": np.ones((2, 3))[::-1]}, r"A must have the strides \(3, 1\)"),
        ({"A": np.zeros(49, "uint8")[1:].view("float64").reshape(2, 3)}, "A is not aligned"),
        ({"B": np.frombuffer(bytes(48)).reshape(2, 3)}, "B is read-only"),
        (dict.fromkeys("AB", np.ones((2, 3))), "A and B overlap"),
        ({"P": np.ones(2, "int32")}, r"P\[j\] is out of bounds"),
        ({"P": np.ones(6, "int32")[::2]}, "P must have the strides"),
        ({"P": [1, 2.5, 3]}, "an entry of P is 2.5, which is not a value of int32"),
        ({"P": [[1], [2, 3]]}, "an entry of P must be a number, not list"),
        ({"alpha": "2"}, "alpha must be a number, not str"),
        ({"alpha": np.ones(2)}, "alpha must be a number, not an array"),
        ({"alpha": 10**400}, "not a value of float64"),
        ({"step": 128}, "step is 128, which is not a value of int8"),
        ({"step": 1.5}, "not a value of int8"),
        ({"step": 0}, "its step step is 0"),
        ({"alhpa": 1.0}, "f has no argument alhpa; did you mean alpha"),
        ({"A": None, "v": None}, r"missing arguments: A \(float64\[N, M\]\), v"),
        ({"alpha": None}, r"missing argument: alpha \(float64\)"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(BadArgument, match=message):
        SIGNATURE.bind({name: value for name, value in (good() | change).items() if value is not None})


@pytest.mark.parametrize(("guard", "skipping"), [("flag", False), ("not flag", True), ("flag and n > 0", False)])
def test_an_access_that_a_flag_skips_may_lie_outside(guard, skipping):
    signature = Signature(parse(f"def f(A: float64[N], n: int64, flag: bool):\n if {guard}: A[n] = 0"))
    assert "flag" not in signature.ranges(signature.bind({"A": np.ones(3), "n": 3, "flag": skipping}))
    with pytest.raises(BadArgument, match=r"A\[n\] is out of bounds"):
        signature.bind({"A": np.ones(3), "n": 3, "flag": not skipping})


def test_complex_numbers_must_be_whole_elements_apart():
    field = np.zeros(3, [("z", "complex128"), ("weight", "float64")])["z"]
    with pytest.raises(BadArgument, match="Z is not aligned"):
        Signature(parse("def f(Z: complex128[N]): Z[:] = 1")).bind({"Z": field})


def test_rearranging_copies_to_the_needed_strides():
    by_columns = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    bound = SIGNATURE.bind(good() | {"A": by_columns}, rearrange=True)
    assert bound["A"].flags.c_contiguous
    assert (bound["A"] == by_columns).all()


def test_rearranging_never_folds_elements_onto_each_other():
    signature = Signature(parse("def f(A: array(float64[N, M], strides=[S, 1]), y: float64[1]): y[0] = A[0, 1]"))
    with pytest.raises(BadArgument, match="A must have the strides"):
        signature.bind({"A": np.ones((2, 3), order="F"), "y": np.ones(1)}, rearrange=True)
    assert signature.bind({"A": np.ones((2, 8))[:, :3], "y": np.ones(1)})["S"] == 8


def test_arrays_that_are_only_read_may_overlap():
    shared = np.ones(3)
    signature = Signature(parse("def f(a: float64[N], b: float64[N], c: float64[N]): c[:] = a + b"))
    assert signature.bind({"a": shared, "b": shared, "c": np.ones(3)})["b"] is shared


GEMM = Signature(files.load(EXAMPLES / "gemm_loops" / "docc.json"))


def extents(signature, **given):
    bound = signature.bind(
        {
            name: np.ones(each, signature.arrays[name].dtype.name) if type(each) is tuple else each
            for name, each in given.items()
        }
    )
    return [value for name, value in bound.items() if name.startswith("_s")]


def test_docc_extents_follow_from_the_shapes_even_where_some_are_equal():
    for M, K, N in product((1, 4, 6, 7), repeat=3):
        assert extents(GEMM, alpha=1, beta=1, A=(M, K), B=(K, N), C=(M, N)) == [M, K, N]


@pytest.mark.parametrize("shapes", [((2, 3), (4, 5), (2, 5)), ((6,), (12,), (8,))])
def test_shapes_that_docc_did_not_trace_need_the_extents_by_name(shapes):
    arrays = dict(zip("ABC", shapes, strict=True))
    with pytest.raises(BadArgument, match=r"give _s0, _s1, _s2 by name: .* unlike those that docc traced"):
        extents(GEMM, alpha=1, beta=1, **arrays)
    assert extents(GEMM, alpha=1, beta=1, **arrays, _s0=2, _s1=3, _s2=4) == [2, 3, 4]


def test_docc_extents_are_never_guessed():
    signature = Signature(
        parse("""
        def f(one: int8[...], x: int8[...], y: int8[...], z: int8[...], _s1: extent, _s2: extent, _s3: extent):
            for i in range(_s2):
                z[i] = one[0]
        """)
    )
    assert extents(signature, one=(1,), x=(3,), y=(4,), z=(5,)) == [3, 4, 5]  # A 1 uses up a number.
    ambiguous = {"one": (1,), "x": (3, 3), "y": (4,), "z": (4,)}
    with pytest.raises(BadArgument, match="they allow _s1=3, _s2=3, _s3=4 or _s1=3, _s2=4, _s3=4"):
        extents(signature, **ambiguous)
    assert extents(signature, **ambiguous, _s2=4) == [3, 4, 4]


def test_what_daces_front_end_passes():
    given = good()
    wrapper = SimpleNamespace(__array_interface__=given["B"].__array_interface__)
    bound = SIGNATURE.bind(given | {"B": wrapper, "P": [4, 5, 6], "N": sympy.Integer(2), "alpha": sympy.Rational(1, 2)})
    assert np.shares_memory(bound["B"], given["B"])
    assert (bound["P"].tolist(), bound["P"].dtype, type(bound["N"]), bound["alpha"]) == ([4, 5, 6], "int32", int, 0.5)


def test_a_list_cannot_be_written():
    with pytest.raises(BadArgument, match="P must be a NumPy array, not list"):
        Signature(parse("def f(P: int32[1]):\n    P[0] = 1")).bind({"P": [0]})
