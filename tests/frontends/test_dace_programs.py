"""`jit` and `load` on programs that were written for DaCe."""

# ruff: noqa: F821, F841

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sdfgtool
from sdfgtool import SdfgError

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("dace")]
interpreted = partial(sdfgtool.jit, backend="interpret", recipe=[])


def test_a_dace_program_keeps_numpys_meaning(dace):
    N, K = dace.symbol("N"), dace.symbol("K")

    @interpreted
    @dace.program
    def shifted(a: dace.int32[N + 1], scale: dace.float32):
        return np.maximum(a[:N] // K, np.nan) * scale, a[N] * scale

    first, last = shifted(np.arange(4, dtype=np.int32), 2, K=2)
    assert first.shape == (3,) and np.isnan(first).all() and last == 6
    with pytest.raises(SdfgError, match="a is annotated as int32 with 1 dimensions, but is float64 with 1"):
        shifted(np.ones(3), 2.0, K=2)


def test_maps_and_tasklets(dace, builds):
    N, table, offset = dace.symbol("N"), np.array([1.0, 2.0]), 1.0

    @dace.program
    def added(b: dace.float64[N]):
        return b + offset

    @interpreted
    @dace.program
    def mapped(a: dace.float64[N], b):
        for i in dace.map[0:N]:
            with dace.tasklet:
                x << a[i]
                y >> b[i]
                y = 2 * x
        return added(b) * table[1]

    for size, offset, table[1] in ((3, 1.0, 2.0), (4, 1.0, 3.0), (4, 5.0, 3.0)):
        assert_array_equal(mapped(np.ones(size), np.empty(size)), np.full(size, (2 + offset) * table[1]))
    assert len(builds) == 2


def test_dace_objects_there_and_back(dace):
    N = dace.symbol("N")

    @dace.program
    def double(a: dace.float64[N]):
        a *= 2

    for source in (double, double.to_sdfg(), sdfgtool.load(double).optimize().to_dace()):
        sdfgtool.load(source).compile("interpret")(a := np.ones(2))
        assert_array_equal(a, 2)

    def untyped(a):
        a *= 2

    with pytest.raises(SdfgError, match=r"DaCe cannot make an SDFG of .*untyped.*to_sdfg"):
        sdfgtool.load(dace.program(untyped))


def test_maps_and_tasklets_keep_pythons_operators(dace):
    N = dace.symbol("N")

    @interpreted
    @dace.program
    def scatter(a: dace.int64[N], b: dace.float64[N, 2], count: dace.int64[1]):
        for i, j in dace.map[0:N, 0:2] @ dace.ScheduleType.CPU_Multicore:
            b[i, j] = np.maximum(b[i, j], a[i] // 2)

        @dace.map(_[0:N])
        def each(i):
            x << a[(i - 1) % N]
            y >> b(-1)[i, 1]
            n >> count(-1, lambda old, n: old + n)[0]
            if x < 0:
                y = x / 2 + x % 3
                n = 1

    scatter(np.array([-7, 7]), b := np.array([[-9, 0], [np.nan, 0]]), count := np.ones(1, int))
    assert_array_equal(b, [[-4, 0], [np.nan, -1.5]])
    assert count[0] == 2


def test_what_python_cannot_run_is_read_uncorrected_or_refused(dace, builds):
    N, table, offset = dace.symbol("N"), np.array([1.0, 2.0]), 1.0

    @dace.program
    def added(b: dace.float64[N]):
        return b + offset

    @interpreted
    def halved(a):
        return added(dace.elementwise(lambda x: x / 2, a)) * table[1]

    for size, offset, table[1] in ((3, 1.0, 2.0), (4, 1.0, 3.0), (4, 5.0, 3.0)):
        assert_array_equal(halved(np.ones(size)), np.full(size, (0.5 + offset) * table[1]))
    assert len(builds) == 2

    def quotient(a):
        return dace.elementwise(lambda x: x / 2, a)

    def positive(a):
        return np.maximum(dace.elementwise(lambda x: 2 * x, a), 0)

    for function, dtype, sign in ((quotient, int, "/"), (positive, float, "maximum")):
        with pytest.raises(SdfgError, match=rf"py:\d+: beside dace.elementwise, `{sign}` would not .*to_sdfg"):
            interpreted(function)(np.ones(2, dtype))


def test_methods_and_typed_variables(dace):
    class Model:
        rate = 2.0

        @dace.method
        def scaled(self, a):
            return np.sqrt(a) * self.rate

        @interpreted
        @dace.method
        def total(self, a):
            total: dace.float32 = 0
            for i in dace.unroll(range(2)):
                total += i
            return self.scaled(a).sum(), total

    found = Model().total(np.full(3, 4.0))
    assert found == (12, 1) and type(found[1]) is np.float32
