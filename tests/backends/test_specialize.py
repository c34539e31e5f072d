"""Versions for assumed values. Each is run with the value, with others and with no elements."""

import itertools

import pytest

from sdfgtool.analysis.validation import validate
from sdfgtool.backends.lowering.specialize import specialize
from sdfgtool.ir.expr import ONE, const
from sdfgtool.ir.lowered import as_lowered
from sdfgtool.ir.nodes import Foreign, If, Loop, Tasklet
from sdfgtool.ir.tree import every
from support import assert_same, parse, run, sample, shown

SCALE = """
def f(A: array(float64[N], strides=[s]), B: array(float64[N], strides=[t]), N: int64, s: int32, t: int32):
    for i in map_range(N, schedule="auto"):
        B[i] = 2 * A[i] + s
"""


def specialized(text, backend="interpret", **values):
    """Having run it beside the original on each combination of the values."""
    program = parse(text)
    result = specialize(as_lowered(program))
    assert not validate(result).errors
    for combination in itertools.product(*values.values()):
        inputs = sample(program, **dict(zip(values, combination, strict=True)))
        assert_same(run(result if backend == "interpret" else program, backend, **inputs), run(program, **inputs))
    return result


@pytest.mark.parametrize("backend", ["interpret", "cpu"])
def test_symbolic_strides_get_a_version_for_1_with_no_hint(backend):
    (check,) = specialized(SCALE, backend, N=(0, 1, 37), s=(1, 2), t=(1, 3)).body.children
    fast, general = (every(Tasklet, body)[0].target for body in check.bodies)
    assert (fast.view.strides, general.view) == ((ONE,), None)


def test_a_program_with_nothing_to_assume_stays_as_it_is():
    program = as_lowered(parse("def f(A: float64[N, M]):\n    A[:, :] = 0"))
    assert specialize(program) is program


def test_unit_strides_keep_a_version_where_an_assumed_extent_is_wrong():
    result = specialized(SCALE.replace("N: int64", "N: assume(int64, 4)"), N=(0, 4, 5), s=(1, 2), t=(1,))
    assert shown(result).count("s == 1") == 2 and [loop.stop for loop in every(Loop, result.body)].count(const(4)) == 1


@pytest.mark.parametrize("backend", ["interpret", "cpu"])
@pytest.mark.parametrize("value", [-1, 0, 3, 1 << 40])
def test_nests_that_share_a_transient_of_an_assumed_size_share_a_check(value, backend):
    text = f"""
    def f(A: float64[N], B: float64[N], N: assume(int64, {value})):
        T: float64[N]
        T[:] = A + 1
        for i in range(N):
            B[i] = T[N - 1 - i] + N
    """
    assert len(every(If, specialized(text, backend, N=(0, 3, 4)).body)) == 1


def test_a_divisor_may_be_assumed_to_be_zero():
    program = parse("""
    def f(A: int64[N], N: assume(int64, 0)):
        for i in range(N):
            A[(i + 1) % N] = 6 // N
    """)
    for length in (0, 3):
        inputs = sample(program, N=length)
        assert_same(run(program, "cpu", **inputs), run(program, **inputs))


def test_a_symbol_keeps_its_type_in_arithmetic():
    text = """
    def f(A: float64[2], n: assume(uint32, 3)):
        for i in range(2):
            A[i] = n - 4
    """
    specialized(text, n=(3, 5))


@pytest.mark.parametrize("value", [-1, 0, 1])
def test_a_step_is_never_zero_and_keeps_its_sign(value):
    text = f"""
    def f(A: float64[9], s: assume(int64, {value})):
        for i in range(0, 9, s):
            A[i] += 1
    """
    assert len(every(Loop, specialized(text, s=(1, 2)).body)) == 1 + (value > 0)


def test_a_symbol_that_changes_is_not_replaced():
    text = """
    def f(A: float64[4], n: assume(int64, 1)):
        for i in range(4):
            A[i] = n
            n = n + 1
    """
    assert not every(If, specialized(text, n=(1, 2)).body)


def test_jumps_and_scalars_leave_a_version():
    text = """
    def f(A: array(float64[N], strides=[s]), out: float64[1]):
        total = 0.0
        for i in range(N):
            if i == 3:
                break
            total += A[i]
        for j in range(N):
            if j == 4:
                return
            out[0] = total + A[j]
        out[0] = -total
    """
    specialized(text, N=(0, 2, 6), s=(1, 2))


def test_cxx_code_is_not_copied_but_the_nests_beside_it_are():
    text = """
    def f(A: array(float64[N], strides=[s]), count: int32[1]):
        for t in range(2):
            foreign("static int calls; y = ++calls;", outputs={"y": count[0]})
            for i in range(N):
                A[i] += 1
    """
    body = specialize(as_lowered(parse(text))).body
    assert (len(every(Foreign, body)), len(every(Loop, body))) == (1, 3)


@pytest.mark.parametrize("backend", ["interpret", "cpu"])
def test_a_product_takes_any_strides(backend):
    text = """
    def f(A: array(float64[N, N], strides=[r, c]), B: float64[N, N], C: float64[N, N]):
        C[:, :] = einsum("ik,kj->ij", A, B)
    """
    for r, c in ((5, 1), (1, 5), (10, 2)):
        specialized(text, backend, N=(0, 5), r=(r,), c=(c,))


def test_a_loop_with_many_nests_is_not_copied_whole():
    head = "def f(A: float64[W, 2, N], N: int64, W: assume(int64, 3)):\n    for k in range(2):\n"
    sweeps = "        for i in range(N): A[0, k, i] += 1\n" * 13 + "        for w in range(W): A[w, k, 0] *= 2\n"
    (loop,) = specialized(head + sweeps, N=(2,), W=(2, 3)).body.children
    assert [type(child) for child in loop.body.children] == [Loop] * 13 + [If]
