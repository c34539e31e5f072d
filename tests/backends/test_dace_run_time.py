"""What C++ tasklets find of DaCe's run time, of CBLAS and of LAPACKE."""

import ml_dtypes
import numpy as np
import pytest

import sdfgtool
from sdfgtool.analysis.runnable import MATH_NAMES
from sdfgtool.errors import Unsupported
from sdfgtool.formats import files
from support import parse, run

# Each writes y from x, which is 0, 1, 2, ...
TASKLETS = {
    "#pragma omp parallel for reduction(+: y[0])\nfor (int i = 0; i < 8; ++i) y[0] += x[i];": [28],
    "dace::CopyImpl<double, 2>(x, y, 2); dace::CopyImpl<double, 1, 1>(x + 7, y + 4);": [0, 1, 2, 3, 7],
    "dace::CopyND<double, 1, false, 2, 3>::ConstDst<1, 2>::Copy(x, y, 4, 1);": [0, 4, 1, 5, 2, 6],
    "dace::CopyND<double, 1, false, 3>::template ConstSrc<2>::Copy(x, y, 2);": [0, 0, 2, 0, 4],
    "dace::CopyND<double, 2, false, 2>::Dynamic::Copy(x, y, 4, 2);": [0, 1, 4, 5],
    "dace::CopyNDDynamic<double, 1, false, 2>::Dynamic::Copy(x, y, 2, 1, 3, 3, 2, 1);": [0, 2, 4, 1, 3, 5],
    "dace::CopyNDDynamic<double, 1, 0, 1>::ConstDst<0>::Accumulate(x, y, std::plus<>(), 4, 2);": [12],
    "y[0] = 2; y[1] = dace::wcr_fixed<dace::ReductionType::Product, double>::reduce_atomic(y, x[3]);": [
        6,
        2,
    ],
    "y[1] = dace::wcr_custom<double>::reduce([](double a, double b) { return a - b; }, y, 5);": [-5, 0],
    "*(dace::vec<double, 4>*)y = *(dace::vecu<double, 4>*)(x + 1) * 2;": [2, 4, 6, 8],
    "dace::half h = 2049; h += 2; y[0] = h; y[1] = max(h, 1.5); y[2] = std::sqrt(dace::float16(x[4]));": [
        2050,
        2050,
        2,
    ],
    "y[0] = std::numeric_limits<dace::half>::max(); y[1] = -std::numeric_limits<dace::float8_e4m3fn>::max();": [
        65504,
        -448,
    ],
    "y[0] = dace::bfloat16(257); y[1] = dace::float8_e5m2(9); y[2] = dace::half(6e-8) == dace::half(4e-8);": [
        256,
        8,
        1,
    ],
    "y[0] = sgn(-x[2]); y[1] = heaviside(x[0], 0.5); y[2] = c_mod(-7, 2); y[3] = ftn_modulo(-7, 2);": [-1, 0.5, -1, 1],
    "y[0] = ROUND(2.5); y[1] = dace::math::ipow(x[2], 3); y[2] = reciprocal(x[4]); y[3] = int_floor_ni(-7, 2);": [
        3,
        8,
        0.25,
        -4,
    ],
    " ".join(f"using dace::math::{name};" for name in MATH_NAMES): [],
}
BLAS = {
    "y[0] = cblas_ddot(3, x, 1, x + 1, 2); y[1] = cblas_idamax(4, x, 1);": [13, 3],
    "cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, 2, 2, 2, 1.0, x, 2, x, 2, 0.0, y, 2);": [1, 3, 3, 13],
    "auto one = dace::blas::BlasConstants::Get().Complex128Pone(); cblas_zaxpy(2, one, x, 2, y, 1);": [0, 1, 4, 5],
    "double a[] = {2, 0, 0, 4}; int p[2]; y[0] = y[1] = 1; LAPACKE_dgesv(LAPACK_ROW_MAJOR, 2, 1, a, 2, p, y, 1);": [
        0.5,
        0.25,
    ],
    "y[0] = norm(x + 3);": [5],
}


def program_of(tasklets, global_code=""):
    lines = [
        f" foreign({code!r}, inputs={{'x': X[:]}}, outputs={{'y': Y[{at}, :]}})" for at, code in enumerate(tasklets)
    ]
    return "\n".join(
        [f"def f(X: float64[8], Y: float64[{len(tasklets)}, 6]):", f" global_code({global_code!r})", *lines]
    )


def assert_computes(tasklets, global_code=""):
    program, findings = files.check(program_of(tasklets, global_code).encode(), "test")
    assert not findings
    found = run(program, "cpu", X=np.arange(8.0), Y=np.zeros((len(tasklets), 6)))["Y"]
    assert dict(zip(tasklets, found.tolist(), strict=True)) == {
        code: [*row, *[0] * 6][:6] for code, row in tasklets.items()
    }


@pytest.mark.long
def test_daces_helpers(compiler):
    assert_computes(TASKLETS)


@pytest.mark.long
def test_blas_and_lapack(compiler):
    assert_computes(BLAS, "#include <cblas.h>\ndouble norm(const double* x) { return cblas_dnrm2(2, x, 1); }")


@pytest.mark.long
def test_narrow_connectors_have_daces_types():
    code = "dace::half* first = h; dace::bfloat16& own = b; own += first[1] > 0 ? sqrt(first[1]) : 0; first[0] = own;"
    program = parse(f"def f(H: float16[2], B: bfloat16[1]): foreign({code!r}, outputs={{'h': H[:], 'b': B[0]}})")
    found = run(program, "cpu", H=np.float16([0, 9]), B=np.ones(1, ml_dtypes.bfloat16))
    assert found["H"].tolist() == [4, 9] and found["B"].tolist() == [4]


def test_blas_goes_to_dace_with_its_environment_and_not_to_a_gpu():
    program = sdfgtool.loads(program_of(list(BLAS)[:1]))
    assert "environments.openblas.OpenBLAS" in program.dumps("dace")
    with pytest.raises(Unsupported, match="its C\\+\\+ calls the CPU's BLAS"):
        program.codegen("cuda")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("dace::FIFO<int, 4> pipe;", "uses dace::FIFO, which sdfgtool does not supply"),
        ("hlslib::Stream<int> pipe;", "uses hlslib::Stream"),
        ("cublasDaxpy(0, 1, x, y);", "uses cublasDaxpy"),
        ("y[0] = dace::math::unheard(x[0]);", "uses dace::math::unheard"),
        ("y[threadIdx.x] = 0;", "needs a GPU's cooperating threads, but lies in no kernel"),
    ],
)
def test_validate_flags_what_would_not_compile(code, reason):
    (finding,) = files.check(program_of([code, "// dace::FIFO"]).encode(), "test")[1]
    assert finding.severity == "warning" and finding.message.startswith("not runnable: ") and reason in finding.message
