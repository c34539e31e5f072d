import json
import re

import numpy as np
import pytest
from formats.docc_files import document, load

from sdfgtool.errors import Unsupported
from sdfgtool.formats import files
from support import EXAMPLES, assert_same, parse, run, sample
from transforming import transformed


def assert_survives(program, **sizes):
    inputs = sample(program, **sizes)
    exported = files.read(files.write(program, "docc"), "export")
    found = run(exported, **dict(zip(exported.arguments, inputs.values(), strict=True)))
    assert_same(dict(zip(inputs, found.values(), strict=True)), run(program, **inputs))


@pytest.mark.parametrize("kernel", ["blackscholes", "cholesky", "hdiff", "mlp", "nbody", "softmax"])
def test_kernels_keep_their_results(kernel):
    program = files.load(EXAMPLES / kernel / "dace2.sdfg")
    assert_survives(program, **{name: 5 for name in program.arguments if program.containers[name].dtype.is_integer})


def test_what_docc_has_no_word_for_is_spelled_out():
    program = parse("""
        def f(E: float64[N], I: int32[N], B: float64[N, N]):
            for pi in range(N - 1, -1, -1):
                e = I[pi] - 4
                E[pi] = max(E[pi] - 0.5, 0) if e < 0 or not E[pi] > 0.25 else (e % 3 + e // 2 + e ** 2) / 4
                B[(pi - 3) % N, (pi - 3) // 2 + 2] = isnan(E[pi]) + E[(I[pi] - 9) % N]
                while I[pi] > 2:
                    I[pi] = I[pi] - 3
            B[1:N, :] = copy(B[0 : N - 1, :])
            B[1, :] = einsum("ij,j->i", B, E, alpha=2.0)
            E[0] = einsum("i,i->", E, B[:, 1], beta=0.5)
    """)
    assert_survives(program, N=7)


def test_an_einsum_node_stays_one():
    content = (EXAMPLES.parent / "tests/data/recipes/einsum_expand/docc_result.json.gz").read_bytes()
    (block,) = json.loads(files.write(files.read(content, "einsum"), "docc"))["root"]["children"]
    (node,) = (node for node in block["dataflow"]["nodes"] if node["type"] == "library_node")
    assert (node["element_id"], [dim["indvar"] for dim in node["dims"]]) == (110, ["i", "j", "k"])


def test_what_cannot_be_said_is_refused_by_name():
    with pytest.raises(Unsupported, match="power"):
        files.write(parse("def f(I: int32[2]):\n    I[0] = I[0] ** I[1]"), "docc")


def test_a_return_from_a_nested_program_becomes_a_flag():
    program = parse("""
        def f(A: float64[N]):
            with call():
                for i in range(N):
                    if i == 2:
                        return
                    A[i] += 1
                A[1] = 5
            A[0] = 3
    """)
    assert_survives(program, N=2)
    assert_survives(program, N=4)


@pytest.mark.parametrize(
    "statement",
    [
        'y[0:4] = einsum("ik,k->i", A[3:-1:-1, :], x)',
        'y[0] = einsum("k,k->", A[0, 3:-1:-1], x)',
        'y[0:4] = einsum("ik,k->i", A.view(0, [4, 4], [1, 1])[0:4, 0:4], x)',
        'y[0:4] = einsum("ik,k->i", A.view(0, [4, 4], [0, 1])[0:4, 0:4], x)',
    ],
    ids=["rows backwards", "vector backwards", "rows overlap", "one row repeated"],
)
def test_layouts_that_blas_does_not_take_become_loops(statement):
    program = parse(f"def f(A: float64[4, 4], x: float64[4], y: float64[4]):\n    {statement}")
    assert b'"BLAS"' not in files.write(program, "docc")
    assert_survives(program)


def test_a_subscript_keeps_its_arithmetic_in_64_bits():
    program = parse("""
        def f(A: float64[4], u: uint32):
            A[((u - 2) >> 1) + 1] = 7
    """)
    assert_survives(program, u=0)


def test_a_recurrence_is_not_exported_as_the_dimension_of_an_einsum():
    program = parse("""
        def f(A: float64[N], B: float64[N]):
            for i in range(1, N):
                A[i] += A[i - 1] * B[i]  # @9
    """)
    program = transformed(program, "EinsumLift 9 as=e", "EinsumExpand e.einsum")
    assert json.loads(files.write(program, "docc"))["root"]["children"][0]["type"] == "for"
    assert_survives(program, N=5)


def with_sizes(statement):
    return parse(f"def f(A: float64[9], B: float64[9], P: int64[1], N: int64):\n    {statement}")


@pytest.mark.parametrize(
    "statement",
    [
        "A[P[0] : P[0] + 2] = copy(B[0:2])",
        'A[0:2] = einsum("ik,k->i", B.view(0, [2, 3], [3, 1])[0:2, P[0] - 4 : P[0] - 1], B[0:3])',
        "A[0 : N >> 1] = copy(B[0 : N >> 1])",
        'A[0] = einsum("i,i->", B[0 : N >> 1], B[0 : N >> 1])',
    ],
)
def test_sizes_that_docc_cannot_spell_are_computed(statement):
    program = with_sizes(statement)
    inputs = {"A": np.arange(9.0), "B": np.arange(9.0) + 10, "P": np.array([4]), "N": 6}
    assert_same(run(files.read(files.write(program, "docc"), "export"), **inputs), run(program, **inputs))


@pytest.mark.parametrize(
    ("statement", "size"),
    [
        ("A[0 : P[0]] = copy(A[1 : P[0] + 1])", "P[0]"),  # An overlapping copy needs a buffer.
        ("A[0 : int8(N)] = copy(A[1 : int8(N) + 1])", "int8(N)"),
        ("T: float64[(N >> 1) + 1]\n    T[N >> 1] = B[0]\n    A[0] = T[N >> 1]", "N >> 1"),
        ("T: float64[2, (N >> 1) + 1]\n    T[1, 0] = B[0]\n    A[0] = T[1, 0]", "N >> 1"),
    ],
)
def test_an_array_whose_size_docc_cannot_spell_is_refused(statement, size):
    with pytest.raises(Unsupported, match=re.escape(f"{size} in the layout of an array")):
        files.write(with_sizes(statement), "docc")


def test_constants_and_the_parts_of_real_numbers_are_spelled_out():
    program = parse("""
        def f(A: float64[2, 2]):
            for i in range(2):
                W: array(float64[2, 2], values=[1, 2.5, -3, 4])
                A[i, :] = conj(A[i, :]) * W[:, i] + real(A[i, :]) + imag(A[i, :])
    """)
    assert_survives(program)


def test_float16_stays_float16_and_out_of_blas():
    program = parse("""
        def f(A: float16[3, 3], x: float16[3], y: float16[3]):
            y[:] = einsum("ik,k->i", A, x)
            x[:] = max(sqrt(abs(x)), y) / 3
    """)
    exported = files.write(program, "docc")
    assert b'"BLAS"' not in exported and files.read(exported, "export").containers["A"].dtype.name == "float16"
    assert_survives(program)


def test_solvers_become_loops():
    program = parse("""
        def f(A: float64[N, N], L: float64[N, N], x: float64[N]):
            L[:, :] = cholesky(A)
            x[:] = solve(A, x)
            A[:, :] = inverse(A)
    """)
    inputs = {"A": np.array([[1.0, 2, 0], [2, 9, 1], [0, 1, 3]]), "L": np.ones((3, 3)), "x": np.arange(3.0), "N": 3}
    assert_same(run(files.read(files.write(program, "docc"), "export"), **inputs), run(program, **inputs))


@pytest.mark.parametrize(
    ("body", "feature"),
    [
        ("z: complex128 = A[0]; A[1] = abs(z)", "the type complex128 of z"),
        ("A[0] = abs(A[0] + 2j)", "the complex numbers of tasklet"),
        ('Q: array(float64[1], storage="stream"); push(Q[0], A[0])', "the stream Q"),
        ("P: array(float64[1], persistent=True); P[0] += 1; A[0] = P[0]", "the persistent array P"),
        ('G: array(float64[2], storage="gpu_global"); G[:] = 1', "on the host with G on the GPU"),
        ('for i in map_range(2, schedule="gpu_device"): A[i] = 0', "on the GPU with A on the host"),
        ('foreign("a = 1;", outputs={"a": A[0]})', "a C\\+\\+ tasklet"),
        ('foreign("{}", outputs={"a": A}, library="Stencil")', "the library node Stencil"),
    ],
)
def test_features_that_docc_lacks_are_refused_by_name(body, feature):
    with pytest.raises(Unsupported, match=f"{feature}.*in docc's format"):
        files.write(parse(f"def f(A: float64[2]):\n    {body}"), "docc")


def test_a_choice_without_branches_is_written():
    program = load(document({}, {}, {"type": "if_else", "branches": []}))
    assert json.loads(files.write(program, "docc"))["root"]["children"][0]["branches"] == []
