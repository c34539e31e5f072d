"""Calls a function as it is and through `jit`, on seeded arguments, and compares all that a caller can see."""

import inspect
import warnings

import numpy as np

PYTHON_NUMBERS = {
    "int": lambda rng: int(rng.integers(-4, 7)),
    "float": lambda rng: float(rng.normal()),
    "complex": lambda rng: complex(*rng.normal(size=2)),
}


def arguments_for(function, seed):
    """Even seeds give contiguous arrays of ordinary sizes, and odd ones any layout and also the sizes 0 and 1."""
    rng, sizes = np.random.default_rng(seed), {}

    def size(word):
        lowest = 3 if seed % 2 == 0 else word.isupper()
        return int(word) if word.isdigit() else sizes.setdefault(word, int(rng.integers(lowest, 7 - 3 * (seed % 2))))

    def argument(kind, *words):
        if kind in PYTHON_NUMBERS:
            return PYTHON_NUMBERS[kind](rng)
        array = elements(rng, kind, tuple(map(size, words)))
        return laid_out(array, rng.integers(4) * (seed % 2)) if words else array[()]

    return [argument(*each.default.split()) for each in inspect.signature(function).parameters.values()]


def elements(rng, kind, shape):
    if kind == "special":
        return np.asarray(rng.choice([np.nan, np.inf, -np.inf, 0, 1.5, -2, 0.25, 3], shape))
    if (dtype := np.dtype(kind)).kind in "biu":
        return np.asarray(rng.integers(-100, 100, shape) // rng.choice([1, 30], shape)).astype(dtype)
    return np.asarray(2 * rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0), dtype)


def laid_out(array, layout):
    if layout == 1:
        return np.asfortranarray(array)
    if layout == 2:
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return array[::-1].copy()[::-1] if layout == 3 else array


def assert_like_numpy(jitted, seed):
    expected, found = (arguments_for(jitted.__wrapped__, seed) for _ in range(2))
    with warnings.catch_warnings(action="ignore"):
        wanted = jitted.__wrapped__(*expected)
    result = jitted(*found)
    assert_same(result, wanted, f"seed {seed}: result")
    assert_same(found, expected, f"seed {seed}: argument")
    assert sharing(result, found) == sharing(wanted, expected), f"seed {seed}"


def assert_same(found, expected, where):
    assert type(found) is type(expected), f"{where}: {found!r} is not {expected!r}"
    if isinstance(expected, tuple | list):
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where} {at}")
    elif (dtype := np.asarray(expected).dtype).kind in "fc":
        tolerance = 2 * np.finfo(dtype).eps ** 0.7
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=where, strict=True)


def sharing(result, arguments):
    """Which results are views of which arguments."""
    results = result if isinstance(result, tuple) else [result]
    return [[np.shares_memory(one, other) for other in arguments] for one in results if isinstance(one, np.ndarray)]
