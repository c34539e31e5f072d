"""LAPACK's routines against NumPy: through the library, as loops, and in the interpreter."""

import numpy as np
import pytest

from sdfgtool.errors import InvalidProgram, SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.factorizations import without_lapack
from support import assert_same, parse, run

TEXT = """
    def f(A: T[N, N], B: array(T[N, 2], strides=[1, N]), S: T[2, N, N], W: T[N, 3], p: int32[2, N], info: int32[6]):
        getrf(A[:, :], p[0, :], info[0])
        getrs(A[:, :], p[0, :], B[:, :], info[1])
        getri(A[:, :], p[0, :], info[2])
        potrf(S[0, :, :], info[3])
        potrf(S[1, :, :], info[4], lower=False)
        getrf(W[:, :], p[1, 0:min(N, 3)], info[5])
"""


def program_for(dtype, as_loops=False):
    program = parse(TEXT.replace("T[", f"{dtype}["))
    for form in ("text", "native"):
        program = files.read(files.write(program, form), "test")
    draft = Draft(program)
    return draft.finish(without_lapack(program.body, draft)) if as_loops else program


def arguments(dtype, n):
    random = np.random.default_rng(n)
    A, B, W, root = (random.random((*shape, 2)) @ [1, 1j] - 0.5 for shape in ((n, n), (n, 2), (n, 3), (n, n)))
    given = {"A": A, "B": B, "W": W, "S": np.stack([root @ root.conj().T + np.eye(n)] * 2)}
    given = {name: (each if "complex" in dtype else each.real).astype(dtype) for name, each in given.items()}
    return given | {"p": np.zeros((2, n), np.int32), "info": np.full(6, 99, np.int32)}


WAYS = [("interpret", False), ("interpret", True), ("cpu", False)]


@pytest.mark.parametrize(("backend", "as_loops"), WAYS)
@pytest.mark.parametrize("dtype", ["complex128", pytest.param("float32", marks=pytest.mark.long)])
def test_results_are_numpys(dtype, backend, as_loops):
    program = program_for(dtype, as_loops)
    for n in (0, 1, 2, 5, 70)[: 5 if backend == "cpu" and dtype == "complex128" else 4]:
        found = run(program, backend, **(given := arguments(dtype, n)))
        A, S, factor = given["A"], given["S"][0], np.linalg.cholesky(given["S"][0])
        expected = {"A": np.linalg.inv(A), "B": np.linalg.solve(A, given["B"]), "info": np.zeros(6, np.int32)}
        assert_same(found, expected | {"S": np.stack([factor + np.triu(S, 1), factor.conj().T + np.tril(S, -1)])})
        rows, rank = given["W"].copy(), min(n, 3)
        for at, pivot in enumerate(found["p"][1, :rank] - 1):
            rows[[at, pivot]] = rows[[pivot, at]]
        lower, upper = np.tril(found["W"], -1)[:, :rank] + np.eye(n, rank), np.triu(found["W"])[:rank]
        assert_same({"W": lower @ upper}, {"W": rows})


@pytest.mark.parametrize(("backend", "as_loops"), WAYS)
def test_a_failure_is_told_by_info(backend, as_loops):
    given = arguments("complex128", 4)
    given["A"][:, 2], given["B"][3, 1], given["W"][1, 1] = 0, np.nan, np.nan
    given["S"][0, 2, 2], given["S"][0, 0, 3], given["S"][1, 0, 3] = -1, np.nan, np.nan
    found = run(program_for("complex128", as_loops), backend, **given)
    assert found["info"].tolist() == [3, -8, 3, 3, -4, -4]
    S = given["S"].copy()
    S[0, :2, :2] = np.linalg.cholesky(S[0, :2, :2]) + np.triu(S[0, :2, :2], 1)
    assert_same(found, {"B": given["B"], "W": given["W"], "S": S})


@pytest.mark.parametrize("backend", ["interpret", pytest.param("cpu", marks=pytest.mark.long)])
def test_pivots_are_checked_before_they_are_followed(backend):
    program = parse("def f(A: float64[N, N], p: int32[M], info: int64[1]): getri(A, p, info[0])")
    found = run(program, backend, A=np.eye(2), p=np.int32([1, 3]), info=np.zeros(1, int))
    assert found["info"] == -5 and (found["A"] == np.eye(2)).all()
    with pytest.raises(SdfgError, match="has 1 elements where 2 are needed"):
        run(program, backend, A=np.eye(2), p=np.int32([1]), info=np.zeros(1, int))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("getrf(A, p)", "getrf takes the operands matrix, pivots, info"),
        ("getrf(A, q, info)", "q is int64, but getrf needs int32"),
        ("getri(A[:, 0:2], p, info)", "has 2 elements where 3 are needed"),
        ("getrs(A, p, q, info)", "q is int64, but getrs needs float64"),
        ("potrf(H, info)", "H is float16, but LAPACK takes"),
        ("potrf(A, p)", "is a region, but one element is needed"),
        ("getrf(A, p, info, lower=False)", "getrf has no option lower"),
    ],
)
def test_operands_that_do_not_fit_are_refused(statement, message):
    with pytest.raises(InvalidProgram, match=message):
        parse(f"def f(A: float64[3, 3], H: float16[3, 3], p: int32[3], q: int64[3], info: int32): {statement}")


@pytest.mark.parametrize("form", ["dace", "docc"])
def test_an_export_computes_the_same(form):
    program = parse(TEXT.replace("T[", "float64[").replace("[1, N]", "[2, 1]"))  # docc's arrays are flat.
    given = arguments("float64", 4)
    exported = files.write(program, form)
    assert (b"nodes.getrs.Getrs" in exported) == (form == "dace")
    assert_same(run(files.read(exported, "export"), N=4, **given), run(program, **given))
