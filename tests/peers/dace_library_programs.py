"""DaCe's library nodes with each of their attributes, many to a program, since DaCe builds slowly. It needs DaCe.

python dace_library_programs.py build|rerun FOLDER NAME...

As `dace_programs.py`. `build` also leaves NAME.expanded, the file after DaCe has expanded its library nodes.
"""

import sys
from itertools import product
from pathlib import Path

import dace
import dace_programs
import numpy as np
from dace import Memlet
from dace.libraries import blas, fft, lapack, linalg, sparse, standard
from dace.libraries.standard.nodes.cshift import ShiftDirection
from dace.libraries.stencil import Stencil
from dace_programs import program

RANDOM = np.random.default_rng(1)
TYPES = np.float32, np.float64, np.complex64, np.complex128


def numbers(*shape, dtype=np.float64):
    parts = RANDOM.random((2, *shape)) - 0.5
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def fresh(g, content):
    g.data(**{(name := f"x{len(g.given)}"): content})
    return name


def call(g, node, inputs, outputs, implementation=None):
    """An operand is a memlet's text, or the content of a new argument. Returns the outputs' texts."""
    state = g.then()
    state.add_node(node)
    node.implementation = implementation or node.implementation
    inputs, outputs = (
        {connector: each if type(each) is str else fresh(g, each) for connector, each in side.items()}
        for side in (inputs, outputs)
    )
    for connector, text in inputs.items():
        state.add_edge(state.add_read(Memlet(text).data), None, node, connector, Memlet(text))
    for connector, text in outputs.items():
        state.add_edge(node, connector, state.add_write(Memlet(text).data), None, Memlet(text))
    return outputs


def without(shape, dim):
    return (1,) if dim in (None, -1) else (*shape[: dim - 1], *shape[dim:]) or (1,)


@program
def extreme_indices(g):
    g.data(ties=RANDOM.integers(0, 3, (3, 4, 5)).astype(float), mask=RANDOM.random((3, 4, 5)) < 0.3)
    g.data(limits=np.array([[2**31 - 1] * 3, [-(2**31)] * 3], np.int32), none=np.zeros((2, 3), np.int32))
    for kind, back, dim in product((standard.ArgMin, standard.ArgMax), (False, True), (None, 1, 2, 3)):
        result = np.zeros(without((3, 4, 5), dim) if dim else 3, np.int32)
        call(g, kind("at", back=back, dim=dim, one_based=back), {"_x": "ties"}, {"_idx": result})
        call(g, kind("at", back=back, dim=dim, mask=True), {"_x": "ties", "_mask": "mask"}, {"_idx": result})
    for kind, back in product((standard.ArgMin, standard.ArgMax), (False, True)):
        call(g, kind("at", back=back, dim=2), {"_x": "limits"}, {"_idx": np.zeros(2, np.int64)})
        call(g, kind("at", back=back, mask=True), {"_x": "limits", "_mask": "none"}, {"_idx": np.zeros(2, np.int64)})
        call(g, kind("at", back=back), {"_x": "ties[1, 0:4:2, 1:5]"}, {"_idx": np.zeros(3, np.int32)})
        call(g, kind("at", back=back, dim=1), {"_x": numbers(9)}, {"_idx": np.zeros(1, np.int32)})


@program
def reductions(g):
    g.data(X=numbers(3, 4, 5), flags=RANDOM.random((3, 4, 5)) < 0.7, logical=RANDOM.integers(-1, 2, (3, 4, 5)))
    for dim in (-1, 1, 2, 3):
        shape = without((3, 4, 5), dim)
        call(g, standard.Norm2("norm", dim=None if dim < 0 else dim), {"_x": "X"}, {"_out": np.zeros(shape)})
        for mask in ("flags", "logical"):
            call(g, standard.AllNode("all", dim), {"_mask": mask}, {"_out": np.zeros(shape, bool)})
            call(g, standard.AnyNode("any", dim), {"_mask": mask}, {"_out": np.zeros(shape, bool)})
            call(g, standard.CountLibraryNode("count", dim), {"_cnt_in": mask}, {"_cnt_out": np.ones(shape, np.int32)})
    call(g, standard.Norm2("norm", dim=2), {"_x": "X[0:3:2, 1, 0:5]"}, {"_out": np.zeros((2, 5))})
    call(g, standard.Norm2("norm"), {"_x": numbers(7, dtype=np.float32)}, {"_out": np.zeros(1, np.float32)})
    for kind in (standard.AllNode, standard.AnyNode):
        call(g, kind("mask"), {"_mask": np.array([0, 2, 1])}, {"_out": np.zeros(1, bool)}, "sequential")


@program
def movements(g):
    g.data(X=numbers(3, 4, 5))
    g.add_symbol("s", dace.int64)
    g.given["s"] = np.int64(-7)
    for dim, shift, direction in product((1, 2, 3), (0, 1, -2, 9, dace.symbol("s", dace.int64)), ShiftDirection):
        node = standard.CShift("shift", dim=dim, shift=shift, direction=direction)
        call(g, node, {"_x": "X"}, {"_out": np.zeros((3, 4, 5))})
    call(g, standard.CShift("shift", dim=3, shift=1), {"_x": "X[1, 0:4, 0:5:2]"}, {"_out": np.zeros((1, 4, 3))})
    for dim, source in [
        (1, (4, 5)),
        (2, (3, 5)),
        (3, (3, 4)),
        (2, (1,)),
        (None, (5,)),
        (None, (4, 1)),
        (None, (3, 1, 5)),
    ]:
        call(g, standard.Broadcast("spread", dim=dim), {"_src": numbers(*source)}, {"_dst": np.zeros((3, 4, 5))})
    call(g, standard.FillLibraryNode("fill", value=2.5), {}, {"_fill_out": np.zeros((3, 4))})
    call(g, standard.FillLibraryNode("fill", value=-1), {}, {"_fill_out": np.zeros(6, np.int32)}, "CPU")
    call(g, standard.FillLibraryNode("fill"), {"_fill_val": "X[1, 2, 3]"}, {"_fill_out": np.zeros(6)}, "CPU")
    call(g, standard.CopyLibraryNode("copy"), {"_cpy_in": "X[1:3, 0:4, 0:5]"}, {"_cpy_out": np.zeros(40)}, "MemcpyCPU")


@program
def sparse_products(g):
    g.data(
        starts=np.array([0, 2, 2, 5, 6], np.int32), columns=np.array([0, 4, 1, 2, 4, 3], np.int32), values=numbers(6)
    )
    matrix = {"_a_rows": "starts", "_a_cols": "columns", "_a_vals": "values"}
    for alpha, beta in (1, 0), (2.5, 0), (1, 1), (-1.5, 0.5):
        for node, dense, shape in [
            (sparse.CSRMV("product", alpha=alpha, beta=beta), (5,), (4,)),
            (sparse.CSRMM("product", alpha=alpha, beta=beta), (5, 3), (4, 3)),
            (sparse.CSRMM("product", alpha=alpha, beta=beta, transB=True), (3, 5), (4, 3)),
        ]:
            result = fresh(g, numbers(*shape))
            addend = {"_cin": result if beta == 1 else numbers(*shape)} if beta else {}
            call(g, node, matrix | addend | {"_b": numbers(*dense)}, {"_c": result}, "pure")


@program
def stencils(g):
    def stencil(code, inputs, shape, outputs="b", **options):
        node = Stencil("stencil", code, inputs=set(inputs), outputs=set(outputs), **options)
        call(g, node, inputs, {name: numbers(*shape) for name in outputs})

    half = {"btype": "constant", "value": 0.5}
    stencil("b[1] = a[0] + 2 * a[1] + a[3]", {"a": numbers(9)}, (9,))
    stencil("b[1] = a[0] + 2 * a[1] + a[3]", {"a": numbers(9)}, (9,), boundary_conditions={"a": half})
    stencil("b[1, 1] = a[0, 1] - a[2, 1] + a[1, 0] * a[1, 2]", {"a": numbers(5, 6)}, (5, 6))
    stencil(
        "t = a[-1, 1] + c[1, 0] + c[0, -2]\nb[0, 0] = t if t > 0 else -t\nd[0, 0] = max(t, a[0, 0])",
        {"a": numbers(5, 6), "c": numbers(5, 6)},
        (5, 6),
        "bd",
        boundary_conditions={"a": half, "c": {"btype": "shrink"}},
    )
    stencil(
        "b[0, 0, 0] = a[0, -1, 0] + a[0, 0, 1] + p[0, 0] * q[1]",
        {"a": numbers(3, 4, 5), "p": numbers(3, 5), "q": numbers(3)},
        (3, 4, 5),
        iterator_mapping={"p": (True, False, True), "q": (True, False, False)},
        boundary_conditions={"q": half},
    )


@program
def factorizations(g):
    def getrf(matrix, count):
        outputs = {"_xout": matrix, "_ipiv": np.zeros(count, np.int32), "_res": np.ones(1, np.int32)}
        return call(g, lapack.Getrf("getrf"), {"_xin": matrix}, outputs, "OpenBLAS")["_ipiv"]

    def restored(content):
        """So that the second call computes the same."""
        name = fresh(g, content)
        g.then().add_nedge(g.last.add_read(fresh(g, content)), g.last.add_write(name), Memlet(name))
        return name

    info = np.ones(1, np.int32)
    for dtype in TYPES:
        pivots = getrf(matrix := restored(numbers(5, 5, dtype=dtype)), 5)
        for right in map(restored, (numbers(5, dtype=dtype), numbers(5, 3, dtype=dtype))):
            inputs = {"_a": matrix, "_ipiv": pivots, "_rhs_in": right}
            call(g, lapack.Getrs("getrs"), inputs, {"_rhs_out": right, "_res": info}, "OpenBLAS")
        call(g, lapack.Getri("getri"), {"_xin": matrix, "_ipiv": pivots}, {"_xout": matrix, "_res": info}, "OpenBLAS")
    getrf(restored(numbers(3, 5)), 3)
    getrf(restored(numbers(5, 3)), 4)
    getrf(f"{restored(numbers(6, 7))}[1:5, 2:6]", 4)
    getrf(restored([[1, 2.0], [np.nan, 3]]), 2)
    pivots = getrf(matrix := restored([[1.0, 0, 2], [2, 0, 1], [4, 0, 4]]), 3)
    call(g, lapack.Getri("getri"), {"_xin": matrix, "_ipiv": pivots}, {"_xout": matrix, "_res": info}, "OpenBLAS")
    for dtype, lower in product(TYPES[:2], (True, False)):
        matrix = restored(numbers(4, 4, dtype=dtype) + 3 * np.eye(4, dtype=dtype))
        call(g, lapack.Potrf("potrf", lower), {"_xin": matrix}, {"_xout": matrix, "_res": info}, "OpenBLAS")
    matrix = restored(np.diag([4.0, 9, -1, 1]))
    call(g, lapack.Potrf("potrf"), {"_xin": matrix}, {"_xout": matrix, "_res": info}, "OpenBLAS")


@program
def fourier_transforms(g):
    for kind, length, dtype in product((fft.FFT, fft.IFFT), (1, 8, 13), TYPES):
        node = kind("transform")
        node.factor = {1: 1, 8: dace.symbolic.pystr_to_symbolic("0.125"), 13: 2}[length]
        result = np.zeros(length, np.result_type(dtype, np.complex64))
        if result.dtype == np.complex128:  # DaCe's expansion does not compile for the other.
            call(g, node, {"_inp": numbers(length, dtype=dtype)}, {"_out": result})


@program
def blas_calls(g):
    for dtype in TYPES:
        A, B, x = (fresh(g, numbers(*shape, dtype=dtype)) for shape in ((3, 4), (4, 5), (4,)))
        zeros = lambda *shape: np.zeros(shape, dtype)  # noqa: B023, E731
        call(g, blas.Gemm("gemm"), {"_a": A, "_b": B}, {"_c": zeros(3, 5)}, "OpenBLAS")
        call(g, blas.Gemm("gemm", transA=True, alpha=2), {"_a": B, "_b": B}, {"_c": zeros(5, 5)}, "OpenBLAS")
        batches = {"_a": numbers(2, 3, 4, dtype=dtype), "_b": numbers(2, 4, 5, dtype=dtype)}
        call(g, blas.BatchedMatMul("batch"), batches, {"_c": zeros(2, 3, 5)}, "OpenBLAS")
        call(g, linalg.Transpose("turn", dace.typeclass(dtype)), {"_inp": A}, {"_out": zeros(4, 3)}, "OpenBLAS")
        call(g, blas.Gemv("gemv"), {"_A": A, "_x": x}, {"_y": zeros(3)}, "OpenBLAS")
        if np.dtype(dtype).kind == "f":
            call(g, blas.Gemv("gemv", transA=True, alpha=3), {"_A": B, "_x": x}, {"_y": zeros(5)}, "OpenBLAS")
            call(g, blas.Dot("dot"), {"_x": x, "_y": f"{B}[0:4, 2]"}, {"_result": zeros(1)}, "OpenBLAS")
    square = fresh(g, np.eye(4) * 3 + 0.5)
    call(g, linalg.Cholesky("factor"), {"_a": square}, {"_b": np.zeros((4, 4))}, "OpenBLAS")
    call(g, linalg.Inv("invert"), {"_ain": square}, {"_aout": np.zeros((4, 4))}, "OpenBLAS")
    call(g, linalg.Solve("solve"), {"_ain": square, "_bin": numbers(4, 2)}, {"_bout": np.zeros((4, 2))}, "OpenBLAS")


def main(task, folder, *names):
    dace_programs.main(task, folder, *names)
    for name in names if task == "build" else ():
        sdfg = dace.SDFG.from_file(str(Path(folder, f"{name}.sdfg")))
        sdfg.expand_library_nodes()
        sdfg.save(str(Path(folder, f"{name}.expanded")))


if __name__ == "__main__":
    main(*sys.argv[1:])
