"""Expectation and maximization for a mixture of Gaussians with diagonal covariances."""

import numpy as np

FAMILY = "statistics"
SIZES = {"small": {"N": 31, "D": 3, "C": 4, "T": 2}, "bench": {"N": 60000, "D": 10, "C": 16, "T": 5}}
ARGS = {
    "T": "int64",
    "x": "float64[N, D]",
    "means": "float64[C, D]",
    "variances": "float64[C, D]",
    "weights": "float64[C]",
    "belief": "float64[N, C]",
}


def make_inputs(rng, N, D, C, T):
    return {
        "T": T,
        "x": rng.standard_normal((N, D)),
        "means": rng.standard_normal((C, D)),
        "variances": np.ones((C, D)),
        "weights": np.full(C, 1 / C),
        "belief": np.zeros((N, C)),
    }


def kernel(T, x, means, variances, weights, belief):
    for step in range(T):
        for i in range(x.shape[0]):
            total = 0.0
            for c in range(means.shape[0]):
                exponent = 0.0
                volume = 1.0
                for d in range(x.shape[1]):
                    exponent += (x[i, d] - means[c, d]) ** 2 / variances[c, d]
                    volume *= variances[c, d]
                belief[i, c] = weights[c] * np.exp(-0.5 * exponent) / np.sqrt(volume)
                total += belief[i, c]
            for c in range(means.shape[0]):
                belief[i, c] /= total
        for c in range(means.shape[0]):
            mass = 0.0
            for i in range(x.shape[0]):
                mass += belief[i, c]
            weights[c] = mass / x.shape[0]
            for d in range(x.shape[1]):
                first = 0.0
                second = 0.0
                for i in range(x.shape[0]):
                    first += belief[i, c] * x[i, d]
                    second += belief[i, c] * x[i, d] * x[i, d]
                means[c, d] = first / mass
                variances[c, d] = second / mass - means[c, d] * means[c, d] + 0.01
