"""The register kernel for small products, against the interpreter's own products."""

import numpy as np
import pytest

from sdfgtool.backends.lowering.products import add_register_kernels
from sdfgtool.ir.lowered import Prefetch, as_lowered
from sdfgtool.ir.nodes import Contraction, Loop
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample

SIZES = [(0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1), (7, 11, 5)]


def batched(subscripts, scales="", dtypes=("float64",) * 3):
    extents = {"b": "E", "i": "N", "j": "M", "k": "K"}
    shapes = [", ".join(map(extents.get, letters)) for letters in subscripts.replace("->", ",").split(",")]
    arrays = ", ".join(f"{name}: {dtype}[{shape}]" for name, dtype, shape in zip("ABC", dtypes, shapes, strict=True))
    first, second, target = (
        f"{name}[{', '.join(':' for _ in each.split(','))}]" for name, each in zip("ABC", shapes, strict=True)
    )
    product = f"{target} = einsum('{subscripts}', {first}, {second}{scales})"
    return parse(f"def f({arrays}, x: float64, y: float64, N: int64, M: int64, K: int64):\n    {product}")


def with_kernel(program):
    lowered = add_register_kernels(as_lowered(program))
    assert any(loop.lanes for loop in every(Loop, lowered.body))
    return lowered


CASES = [
    batched("bik,bkj->bij", ", alpha=x, beta=y"),
    batched("bki,jk->bij", ", beta=1", ("float32",) * 3),
    batched("bik,bkj->bji", "", ("complex128",) * 3),
    batched("ik,bjk->ibj", "", ("int8", "int16", "int32")),
]


@pytest.mark.parametrize("program", CASES)
def test_the_pass_keeps_the_results(program):
    lowered = with_kernel(program)
    for N, M, K in SIZES:
        inputs = sample(program, N=N, M=M, K=K, E=2)
        assert_same(run(lowered, **inputs), run(program, **inputs))


@pytest.mark.parametrize("program", [CASES[0], *(pytest.param(each, marks=pytest.mark.long) for each in CASES[1:])])
def test_both_sides_of_the_check_on_the_cpu(program):
    for N, M, K in [*SIZES, (13, 37, 9), (3, 95, 97)]:
        inputs = sample(program, N=N, M=M, K=K, E=2)
        assert_same(run(program, "cpu", **inputs), run(program, **inputs))


def test_threads_take_whole_products_of_a_long_batch():
    inputs = sample(CASES[0], N=2, M=70, K=70, E=40)
    assert_same(run(CASES[0], "cpu", **inputs), run(CASES[0], **inputs))


def test_the_target_is_not_read_where_beta_is_0():
    inputs = sample(CASES[0], N=7, M=11, K=5, E=2) | {"y": 0.0}
    inputs["C"][...] = np.nan
    assert np.isfinite(run(CASES[0], "cpu", **inputs)["C"]).all()


def test_a_factor_may_be_the_target():
    program = parse("""
        def f(A: float64[3, N, N], N: int64):
            for e in range(3):
                A[e, :, :] = einsum('ik,jk->ij', A[e, :, :], A[e, :, :])
    """)
    inputs = sample(program, N=7)
    assert_same(run(with_kernel(program), **inputs), run(program, **inputs))


def test_only_matrices_that_follow_each_other_are_prefetched():
    assert {each.inputs[0].name for each in every(Prefetch, with_kernel(CASES[1]).body)} == {"A", "C"}


def test_known_sizes_decide_ahead():
    text = "def f(A: float64[N, {0}], B: float64[{0}, {0}], C: float64[N, {0}]):\n"
    text += "    C[:, :] = einsum('ik,kj->ij', A[:, :], B[:, :])"
    assert not every(Contraction, with_kernel(parse(text.format(16))).body)
    for size in (500, "N"):
        assert not every(Loop, add_register_kernels(as_lowered(parse(text.format(size)))).body)
