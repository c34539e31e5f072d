"""exp and pow in lanes, beside the scalar functions."""

import itertools

import numpy as np

from support import parse, run

POWERS = """
def f(X: float64[N], Y: float64[N], E: float64[N], P: float64[N]):
    for i in map_range(N, lanes=1):
        E[i] = exp(Y[i] * X[i])
        P[i] = X[i] ** Y[i]
"""
ODD = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 10.0, 15.9, 709.5, -745.0, 1e-310, 1e300, 1.7e308, np.inf, -np.inf, np.nan)


def test_they_are_within_a_few_ulp_and_keep_the_special_values():
    rng, count = np.random.default_rng(0), 50_000
    odd = np.array(list(itertools.product(ODD, ODD))).T
    x = np.concatenate(
        [odd[0], rng.uniform(0, 45, count), 10.0 ** rng.uniform(-307, 307, count), rng.uniform(0.6, 1.5, count)]
    )
    y = np.concatenate(
        [odd[1], rng.uniform(-17, 17, count), rng.uniform(-1.2, 1.2, count), rng.uniform(-16, 16, count)]
    )
    found = run(parse(POWERS), "cpu", X=x, Y=y, E=np.zeros_like(x), P=np.zeros_like(x))
    with np.errstate(all="ignore"):
        expected = {"E": np.exp((y * x).astype(np.longdouble)), "P": x.astype(np.longdouble) ** y}
        for name, exact in expected.items():
            np.testing.assert_allclose(found[name], exact.astype(float), rtol=4 * 2.0**-52, atol=1e-322)
            assert not np.signbit(found[name][(exact == 0) & ~np.signbit(exact)]).any()
