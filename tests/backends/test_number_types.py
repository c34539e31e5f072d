"""Complex numbers and float16, against NumPy."""

import re
import subprocess

import numpy as np
import pytest

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import BadArgument
from sdfgtool.runtime.folder import build_folder
from support import parse, run, sample

FUNCTIONS = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "abs", "conj", "real", "imag")
# In these, a and b are complex, x is real, h is float16 and k is an integer.
EXPRESSIONS = {
    **{f"{name}(a)": f"np.{name}(a)" for name in FUNCTIONS},
    **dict.fromkeys(
        ("a + b", "a - x", "k * a", "a * b", "a / b", "x / a", "-a", "h * a", "a == b", "a != k", "2j * x")
    ),
    **dict.fromkeys(("a ** 2", "a ** -3", "a ** 0.5", "a ** b", "a ** k", "x ** b")),
    "complex(x, k)": "x + 1j * k",
    "conj(x) + real(k) + imag(h)": "x.astype('f') + k",
    "a if b else k": "np.where(b, a, k)",
    "a and not b": "(a != 0) & (b == 0)",
    "bool(a)": "a != 0",
    "int32(a)": "np.trunc(a.real)",
    "float16(a)": "a.real.astype('float16')",
}


def test_complex_operators(backend):
    lines = ["def f(A: complex128[2, N], F: complex64[2, N], X: float32[N], K: int8[N], out: complex128[2, M, N]):"]
    for half, source in enumerate("AF"):
        lines.append('    for i in map_range(N, schedule="vector"):')
        operands = {"a": f"{source}[0, i]", "b": f"{source}[1, i]", "x": "X[i]", "k": "K[i]", "h": "float16(X[i])"}
        for row, text in enumerate(EXPRESSIONS):
            words = (operands.get(word, word) for word in re.split(r"(\W)", text))
            lines.append(f"        out[{half}, {row}, i] = {''.join(words)}")
    values = np.array([0, 1, -2, 1j, 1.5 - 2j, -0.25 + 3j])
    pairs = np.array([grid.ravel() for grid in np.meshgrid(values, values)])
    x, k = np.linspace(0.25, 3, 36, dtype="float32"), np.arange(36, dtype="int8") % 5 - 2
    out = np.zeros((2, len(EXPRESSIONS), 36), complex)
    found = run(parse("\n".join(lines)), backend, A=pairs, F=pairs.astype("complex64"), X=x, K=k, out=out)["out"]
    for row, (text, reference) in enumerate(EXPRESSIONS.items()):
        operands = {"a": pairs[0], "b": pairs[1], "x": x.astype(float), "k": k, "h": x.astype("float16")}
        with np.errstate(all="ignore"):
            wanted = eval(reference or text, {"np": np, **operands}).astype(complex)
        for half, tolerance in enumerate((1e-13, 1e-5)):
            np.testing.assert_allclose(found[half, row], wanted, tolerance, tolerance, err_msg=text)


def test_complex_reductions_products_and_stores(backend, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DSDFG_PARALLEL_WORK=0")
    program = parse("""
        def f(A: complex128[N, N], F: complex64[N, N], C: complex128[N, N], G: complex64[N, N], s: complex128[8],
              P: complex128[...], re: float32[2, N], flag: bool[N], z: complex128, w: complex64):
            C = einsum("ik,jk->ij", A, A, alpha=z, beta=2)
            G = einsum("ik,kj->ij", F, F, alpha=z)
            G[:, 0] = einsum("ik,k->i", F, F[0, :], beta=w)
            s[0] = einsum("k,k->", A[0, :], A[:, 1])
            s[1] = reduce("add", A, initial=w)
            s[2] = reduce("mul", F[0, :], initial=1)
            s[3] = einsum("k,k->", A[0, :], F[:, 1], alpha=1j)
            for i in reduce_range(N, into=[s, P], schedule="parallel"):
                s[4 + i % 2] -= F[i, 0]
            for i in reduce_range(N, into=[P], schedule="parallel"):
                P[i % 2] += A[i, 0]
            re[0, :] = copy(A[0, :])
            re[1, :] = reduce("add", A, axes=[0], initial=w)
            flag[:] = 1j * imag(A[0, :])
    """)
    given = sample(program, N=19, z=2 - 1j, w=0.5 + 4j) | {"P": np.zeros(2, complex)}
    found, (A, F, C, s) = run(program, backend, **given), (given[name] for name in "AFCs")
    G = (2 - 1j) * F @ F
    G[:, 0] = F @ F[0] + (0.5 + 4j) * G[:, 0]
    sums = [A[0] @ A[:, 1], A.sum() + 0.5 + 4j, F[0].prod(), 1j * A[0] @ F[:, 1]]
    wanted = {
        "C": (2 - 1j) * A @ A.T + 2 * C,
        "G": G,
        "s": [*sums, s[4] - F[::2, 0].sum(), s[5] - F[1::2, 0].sum(), *s[6:]],
        "P": [A[::2, 0].sum(), A[1::2, 0].sum()],
        "re": [A[0].real, A.real.sum(0) + 0.5],
        "flag": A[0].imag != 0,
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name], values, 1e-5, err_msg=name)
    source = compiling_backend("cpu").generate(program).source
    assert "sdfg::gemm<complex128_t>" in source and "sdfg::gemm<complex64_t>" in source


def test_float16_is_stored_but_not_computed_in(backend):
    program = parse("""
        def f(H: float16[N], y: float32[5], out: float16[6], h: float16):
            y[0] = H[0] * h * h
            y[1] = (h + H[0]) - h
            y[2] = max(h, H[0]) + exp(-H[0]) + H[0] / 3 + h % 7
            t: float16 = h + 1
            y[3] = t
            y[4] = H[0] if h else float16(0.1)
            out[0] = h * h
            out[1] = reduce("add", H, initial=0)
            out[2] = einsum("k,k->", H, H, beta=1)
            out[3] = 1.00048828125000001e0 + 1e-12 * y[4]
            for i in reduce_range(N, into=[out], schedule="parallel"):
                out[4] += H[i]
            out[5] = N
    """)
    found = run(program, backend, H=np.ones(3000, "float16"), y=np.zeros(5, "f"), out=np.full(6, 2, "float16"), h=2048)
    np.testing.assert_allclose(found["y"], [2**22, 1, 2048 + np.exp(-1) + 1 / 3 + 4, 2048, 1], 1e-6)
    assert found["out"].tolist() == [np.inf, 3000, 3002, 1 + 2**-10, 2048, 3000]


def test_scalars_pass_by_value_also_beyond_the_registers(tmp_path):
    types = ["float64", "complex128", "float16", "complex64"] * 3
    header = ", ".join(f"v{at}: {dtype}" for at, dtype in enumerate(types))
    program = parse(f"def f(out: complex128[12], {header}):" + "".join(f"\n    out[{at}] = v{at}" for at in range(12)))
    values = [at + 0.5 + (1j if "complex" in dtype else 0) for at, dtype in enumerate(types)]
    given = {f"v{at}": value for at, value in enumerate(values)}
    assert run(program, "cpu", out=np.zeros(12, complex), **given)["out"].tolist() == values
    with pytest.raises(BadArgument, match="v0 is 1j, which is not a value of float64"):
        run(program, out=np.zeros(12, complex), **given | {"v0": 1j})

    build_folder(program, tmp_path)
    arguments = ", ".join(f"{value.real} + {value.imag} * I" for value in values)
    (tmp_path / "main.c").write_text(f"""
        #include <complex.h>
        #include "f.h"
        int main(void) {{ double complex out[12]; return sdfg_f(out, {arguments}) || out[9] != 9.5 + I; }}
    """)
    subprocess.run(["cc", "main.c", "-L.", "-lf", f"-Wl,-rpath,{tmp_path}"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_other_programs_get_none_of_the_helpers():
    source = compiling_backend("cpu").generate(parse("def f(A: float64[N]):\n    A[:] = A * 2")).source
    assert "omplex" not in source and source.count("#include") == 1
