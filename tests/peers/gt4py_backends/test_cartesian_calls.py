"""The corners of gt4py.cartesian: types, experimental features, origins, aliases and the cache."""

import numpy as np
import pytest

pytest.importorskip("gt4py.cartesian", reason="needs GT4Py: make test-peers")

from gt4py import storage
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import BACKWARD, FORWARD, IJ, PARALLEL, Field, K, computation, interval

import sdfgtool.gt4py
from sdfgtool.frontends.gt4py import kernel

OURS = "sdfgtool:cpu"
F, Int, Single = Field[np.float64], Field[np.int32], Field[np.float32]
pytestmark = pytest.mark.filterwarnings("ignore:The layout", "ignore:.*experimental", "ignore::RuntimeWarning")


def seeded(*shape, seed=0):
    return np.random.default_rng(seed).random(shape) - 0.5


def assert_like(reference, definition, arrays, **options):
    results = [{name: each.copy() for name, each in arrays.items()} for _ in range(2)]
    for backend, fields in zip((OURS, reference), results, strict=True):
        gtscript.stencil(backend, definition)(**fields, **options)
    assert any(not np.array_equal(results[1][name], arrays[name], equal_nan=True) for name in arrays)
    for name in arrays:
        np.testing.assert_allclose(results[0][name], results[1][name], 1e-6, err_msg=name)


def shifted(a: F, out: F):
    with computation(PARALLEL), interval(...):
        out = a[1, 0, 0] - a[0, -1, 0]


def doubled(a: F, unused: F, out: F):
    with computation(PARALLEL), interval(...):
        out = 2.0 * a
        out += a


def test_numbers_mean_what_they_do_in_numpy():
    def numbers(a: F, b: F, n: Int, d: Int, s: Single, high: F, low: F, rest: Int, mixed: Single, rounded: F):
        with computation(PARALLEL), interval(...):
            high = max(a, b)
            low = min(a, b) + min(0.25, b) + a % 0.3
            rest = n % d
            mixed = n / 2 + s**2 + abs(n) ** 0.5
            rounded = round(n * 0.5) + 10.0 * round_away_from_zero(n * 0.5) + floor(a) + (1 if isnan(b) else 0)

    a, b, n = seeded(5, 4, 3), seeded(5, 4, 3, seed=1), (20 * seeded(5, 4, 3)).astype(np.int32)
    a[0], b[1] = np.nan, np.nan
    outputs = {"high": 0 * a, "low": 0 * a, "rest": 0 * n, "mixed": np.zeros(a.shape, np.float32), "rounded": 0 * a}
    inputs = {"a": a, "b": b, "n": n, "d": n[::-1] // 3, "s": seeded(5, 4, 3).astype(np.float32)}
    assert_like("numpy", numbers, inputs | outputs)


@pytest.mark.usefixtures("interpreted")
def test_levels_from_data():
    def levels(a: F, top: Field[IJ, np.int32], out: F, lifted: F, last: int):
        with computation(PARALLEL), interval(...):
            out = a.at(K=top) + a.at(K=1) + K
        with computation(FORWARD), interval(top, last):
            out += out[0, 0, -1]
        with computation(BACKWARD), interval(0, -1):
            lifted[0, 0, 1] = out + lifted

    top = np.random.default_rng(0).integers(1, 6, (4, 3), np.int32)
    assert_like(
        "debug", levels, {"a": seeded(4, 3, 6), "top": top, "out": seeded(4, 3, 6), "lifted": seeded(4, 3, 6)}, last=5
    )


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("by", [-2, 1, 10**9])
def test_an_offset_from_a_scalar_stays_inside_its_field(by):
    def moved(a: F, out: F, by: int):
        with computation(PARALLEL), interval(...):
            twice = 2.0 * a
        with computation(PARALLEL), interval(...):
            out = a[0, 0, by] + twice[0, 0, by]

    assert_like("numpy", moved, {"a": seeded(4, 3, 6), "out": seeded(4, 3, 6)}, by=by)


@pytest.mark.usefixtures("interpreted")
def test_arrays_may_run_backwards():
    stencil, a, out = gtscript.stencil(OURS, doubled, rebuild=True), seeded(4, 3, 2), np.zeros((4, 3, 2))
    stencil(a[::-1], None, out[:, :, ::-1])
    assert np.array_equal(out, 3 * a[::-1, :, ::-1])
    with pytest.raises(sdfgtool.SdfgError, match="a and out overlap in memory, and one has a negative stride"):
        stencil(a[::-1], None, a)
    out.flags.writeable = False
    with pytest.raises(sdfgtool.SdfgError, match="out is read-only"):
        stencil(a, None, out[::-1])


@pytest.mark.usefixtures("interpreted")
def test_a_condition_is_read_before_its_branch_writes():
    def smoothed(a: F, out: F):
        with computation(PARALLEL), interval(...):
            t = a
            if t[-1, 0, 0] > 0.0:
                t = -1.0
            out = t

    assert_like("numpy", smoothed, {"a": seeded(9, 3, 2), "out": seeded(9, 3, 2)}, origin=(1, 0, 0), domain=(8, 3, 2))


@pytest.mark.usefixtures("interpreted")
def test_one_stencil_takes_any_origins_domains_and_layouts():
    stencil, a = gtscript.stencil(OURS, shifted, rebuild=True), seeded(9, 8, 4)
    ours, every_other = storage.from_array(a, backend=OURS), np.repeat(a, 2, axis=2)[:, :, ::2]
    assert ours.strides[0] == 8 < ours.strides[2] < ours.strides[1]
    for given in (ours, a, np.asfortranarray(a), every_other):
        for (i, j), (ni, nj) in (((0, 1), (8, 7)), ((2, 3), (1, 4))):
            out, origin = np.zeros((10, 10, 4)), {"a": (i, j, 0), "out": (1, 2, 0)}
            stencil.freeze(origin=origin, domain=(ni, nj, 4))(a=given, out=out)
            expected = np.zeros_like(out)
            expected[1 : 1 + ni, 2 : 2 + nj] = a[i + 1 :, j:][:ni, :nj] - a[i:, j - 1 :][:ni, :nj]
            assert np.array_equal(out, expected)


@pytest.mark.usefixtures("interpreted")
def test_one_array_may_be_two_fields_if_only_its_own_point_is_read():
    stencil, a = gtscript.stencil(OURS, doubled, rebuild=True), seeded(4, 3, 2)
    both, out = a.copy(), np.zeros_like(a)
    for _ in range(2):
        stencil(both, None, both)
    stencil(a, None, out)
    assert np.array_equal(both, 16 * a) and np.array_equal(out, 3 * a)
    with pytest.raises(sdfgtool.SdfgError, match=r"a and out are one array, which .*shifted both writes and reads"):
        gtscript.stencil(OURS, shifted, rebuild=True)(a, a, origin=(0, 1, 0))
    with pytest.raises(sdfgtool.SdfgError, match="overlap in memory"):
        stencil(a[1:], None, a[:-1])


def test_parameters_may_be_called_like_anything():
    def new(in_: F, lambda_: F, i: F, domain_I: F, float64_: F, max_: F, t: F, nan: float, True_: bool):
        with computation(PARALLEL), interval(...):
            double = in_ + lambda_ + i + domain_I + float64_
            t = max(double, max_) + nan if True_ else 0.0

    names = ("in_", "lambda_", "i", "domain_I", "float64_", "max_", "t")
    arrays = {name: storage.from_array(seeded(3, 3, 3, seed=at), backend=OURS) for at, name in enumerate(names)}
    *terms, floor, out = arrays.values()
    gtscript.stencil(OURS, new)(**arrays, nan=2.0, True_=True)
    assert np.allclose(out, np.maximum(sum(terms), floor) + 2)


def test_a_stencil_from_the_cache_is_not_built_again(monkeypatch):
    def scaled(a: F):
        from __externals__ import FACTOR

        with computation(PARALLEL), interval(...):
            a = FACTOR * a

    a, info = storage.ones((3, 3, 3), backend=OURS), {}
    for factor in (2.0, 3.0):
        gtscript.stencil(OURS, scaled, externals={"FACTOR": factor}, build_info=info)(a)
    assert info["build_time"] > 0
    monkeypatch.delattr(kernel, "build_folder")
    gtscript.stencil(OURS, scaled, externals={"FACTOR": 2.0}, raise_if_not_cached=True)(a)
    assert (a == 12).all()


def test_strict_fp_rounds_each_operation():
    def fused(a: F, b: F, out: F):
        with computation(PARALLEL), interval(...):
            out = a * b + a

    a, b, out = (storage.from_array(seeded(19, 3, 3, seed=seed), backend=OURS) for seed in range(3))
    gtscript.stencil(OURS, fused, strict_fp=True)(a, b, out)
    assert np.array_equal(out, a * b + a)
