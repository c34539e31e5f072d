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
from dace_programs import compute, in_turn, program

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


@program
def symbolic_sizes(g):
    n, m = (dace.symbol(name, dace.int64) for name in "NM")
    g.given |= {"N": np.int64(5), "M": np.int64(3)}

    def sized(*shape, dtype=np.float64):
        g.add_array(name := f"x{len(g.given)}", shape, dace.typeclass(dtype))
        g.given[name] = (9 * numbers(*(5 if each is n else 3 for each in shape), dtype=dtype)).astype(dtype)
        return name

    X, square, pivots = sized(n, m), sized(n, n), sized(n, dtype=np.int32)
    call(g, standard.ArgMax("at", dim=1), {"_x": X}, {"_idx": sized(m, dtype=np.int32)})
    call(g, standard.ArgMin("at"), {"_x": X}, {"_idx": np.zeros(2, np.int32)})
    call(g, standard.Norm2("norm", dim=2), {"_x": X}, {"_out": sized(n)})
    call(g, standard.CShift("shift", dim=1, shift=m), {"_x": X}, {"_out": sized(n, m)})
    call(g, standard.Broadcast("spread", dim=2), {"_src": sized(n)}, {"_dst": sized(n, m)})
    call(g, standard.CopyLibraryNode("copy"), {"_cpy_in": sized(n, n)}, {"_cpy_out": square}, "MemcpyCPU")
    call(g, blas.Gemm("gemm"), {"_a": square, "_b": X}, {"_c": (right := sized(n, m))}, "OpenBLAS")
    outputs = {"_xout": square, "_ipiv": pivots, "_res": np.ones(1, np.int32)}
    call(g, lapack.Getrf("getrf"), {"_xin": square}, outputs, "OpenBLAS")
    inputs = {"_a": square, "_ipiv": pivots, "_rhs_in": right}
    call(g, lapack.Getrs("getrs"), inputs, {"_rhs_out": right, "_res": np.ones(1, np.int32)}, "OpenBLAS")
    (inverse := fft.IFFT("transform")).factor = 2 * n
    call(g, inverse, {"_inp": sized(n, dtype=np.complex128)}, {"_out": sized(n, dtype=np.complex128)})
    node = Stencil("stencil", "b[0, 0] = a[1, 0] - a[0, -1]", inputs={"a"}, outputs={"b"})
    call(g, node, {"a": X}, {"b": sized(n, m)})


@program
def other_expansions(g):
    g.data(A=numbers(3, 4), B=numbers(4, 5), T=numbers(2, 3, 4), x=numbers(4), y=numbers(3))
    call(g, blas.Gemm("gemm", alpha=2, beta=3), {"_a": "A", "_b": "B", "_c": (C := fresh(g, numbers(3, 5)))}, {"_c": C})
    call(g, blas.Gemv("gemv", beta=2), {"_A": "A", "_x": "x", "_y": "y"}, {"_y": "y"}, "pure")
    call(g, blas.Dot("dot"), {"_x": "x", "_y": "x"}, {"_result": np.zeros(1)}, "pure")
    call(g, blas.Axpy("axpy", a=2, n=4), {"_x": "x", "_y": numbers(4)}, {"_res": np.zeros(4)})
    call(g, blas.Ger("ger", n=4, m=3, alpha=2), {"_x": "y", "_y": "x", "_A": "A"}, {"_res": np.zeros((3, 4))})
    call(g, blas.BatchedMatMul("batch"), {"_a": "T", "_b": "B"}, {"_c": np.zeros((2, 3, 5))}, "pure")
    call(
        g, linalg.TensorTranspose("turn", [2, 0, 1]), {"_inp_tensor": "T"}, {"_out_tensor": np.zeros((4, 2, 3))}, "pure"
    )
    inputs = {"_left_tensor": "T", "_right_tensor": "B"}
    call(g, linalg.TensorDot("dot", [2], [0], [2, 0, 1]), inputs, {"_out_tensor": np.zeros((5, 2, 3))}, "pure")
    for way, (wcr, identity) in product(("pure", "pure-seq", "OpenMP"), (("a + b", 0), ("max(a, b)", -9))):
        node = standard.Reduce("reduce", f"lambda a, b: {wcr}", [0, 2], identity)
        node.add_in_connector("_in"), node.add_out_connector("_out")
        call(g, node, {"_in": "T"}, {"_out": np.zeros(3)}, way)


@program
def cpp_run_time(g):
    g.data(X=np.arange(8.0))
    for code in [
        "dace::CopyImpl<double, 2>(x, y, 2);",
        "dace::CopyND<double, 1, false, 2, 3>::ConstDst<1, 2>::Copy(x, y, 4, 1);",
        "dace::CopyND<double, 1, false, 2, 2>::ConstSrc<1, 3>::Copy(x, y, 1, 2);",
        "dace::CopyNDDynamic<double, 1, false, 2>::Dynamic::Copy(x, y, 2, 1, 3, 3, 2, 1);",
        "dace::CopyNDDynamic<double, 1, false, 2>::ConstDst<1, 2>::Copy(x, y, 2, 4, 3, 1);",
        "dace::CopyND<double, 1, false, 3>::Dynamic::Accumulate(x, y, [](double a, double b) { return a + b; }, 2, 1);",
        "y[0] = 2; y[1] = dace::wcr_fixed<dace::ReductionType::Product, double>::reduce_atomic(y, x[3]);",
        "y[0] = 2; y[1] = dace::wcr_fixed<dace::ReductionType::Max, double>::reduce(y, x[3]);",
        "*(dace::vecu<double, 2>*)y = *(dace::vecu<double, 2>*)(x + 1) * 2;",
        "dace::half h = 2049.0f; h += 3; y[0] = h; y[1] = h * 1.5f; y[2] = std::numeric_limits<dace::half>::epsilon();",
        "y[0] = sgn(-x[2]); y[1] = heaviside(x[0], 0.5); y[2] = c_mod(-7, 2); y[3] = ftn_modulo(-7, 2);",
        "y[0] = ROUND(2.5); y[1] = iround(-x[3] / 2); y[2] = reciprocal(x[4]); y[3] = deg2rad(x[5]);",
        "y[0] = cblas_dnrm2(4, x, 2); y[1] = cblas_idamax(4, x, 1); cblas_daxpy(2, 3.0, x + 1, 1, y + 2, 2);",
    ]:
        tasklet = compute(g.then(), code, {"y": fresh(g, np.zeros(6))}, language=dace.Language.CPP, x="X")
        tasklet.environments = {blas.environments.OpenBLAS.full_class_path()}


@program
def narrow_floats(g):
    ties = np.ldexp(
        1 + np.arange(1, 8, 2)[:, None] * 2.0 ** -np.array([3, 4, 8, 11]), np.arange(-18, 18, 3)[:, None, None]
    )
    ends = [0, 447, 464, 465, 57344, 61439, 61440, 3.39e38, 3.4e38, 1e-40, 2.0**-10, 2.0**-17, np.inf, np.nan]
    g.data(X=np.concatenate([each.ravel() for each in (ties, -ties * (1 + 2.0**-40), np.array(ends))]))
    count = len(g.given["X"])
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        g.add_transient(held := f"held_{name}", [count], getattr(dace, name))
        for code, output, source in [
            ("out = x", held, "X"),
            ("out = x", fresh(g, np.zeros(count)), held),
            (f"out = dace.{name}(x * x + 0.3) - x", fresh(g, np.zeros(count)), held),
            ("out = x * 3 if x > 1 else 0.1", held, held),
            ("out = x", fresh(g, np.zeros(count)), held),
        ]:
            state = g.then()
            compute(state, code, {"out": f"{output}[i]"}, in_turn(state, i=f"0:{count}"), x=f"{source}[i]")


def main(task, folder, *names):
    dace_programs.main(task, folder, *names)
    for name in names if task == "build" else ():
        sdfg = dace.SDFG.from_file(str(Path(folder, f"{name}.sdfg")))
        sdfg.expand_library_nodes()
        sdfg.save(str(Path(folder, f"{name}.expanded")))


if __name__ == "__main__":
    main(*sys.argv[1:])
