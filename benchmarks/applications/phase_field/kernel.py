"""The equation of Cahn and Hilliard in three dimensions, with walls that let nothing through."""

import numpy as np

FAMILY = "materials"
SIZES = {"small": {"N": 7, "M": 8, "K": 9, "T": 2}, "bench": {"N": 110, "M": 120, "K": 130, "T": 20}}
ARGS = {"T": "int64", "c": "float64[N, M, K]", "energy": "float64[1]"}


def make_inputs(rng, N, M, K, T):
    return {"T": T, "c": rng.uniform(-0.1, 0.1, (N, M, K)), "energy": np.zeros(1)}


def kernel(T, c, energy):
    mu = np.zeros_like(c)
    for step in range(T):
        around = c[:-2, 1:-1, 1:-1] + c[2:, 1:-1, 1:-1] + c[1:-1, :-2, 1:-1] + c[1:-1, 2:, 1:-1]
        curvature = around + c[1:-1, 1:-1, :-2] + c[1:-1, 1:-1, 2:] - 6.0 * c[1:-1, 1:-1, 1:-1]
        mu[1:-1, 1:-1, 1:-1] = c[1:-1, 1:-1, 1:-1] ** 3 - c[1:-1, 1:-1, 1:-1] - 0.5 * curvature
        mu[0, :, :] = mu[1, :, :]
        mu[-1, :, :] = mu[-2, :, :]
        mu[:, 0, :] = mu[:, 1, :]
        mu[:, -1, :] = mu[:, -2, :]
        mu[:, :, 0] = mu[:, :, 1]
        mu[:, :, -1] = mu[:, :, -2]
        flow = mu[:-2, 1:-1, 1:-1] + mu[2:, 1:-1, 1:-1] + mu[1:-1, :-2, 1:-1] + mu[1:-1, 2:, 1:-1]
        c[1:-1, 1:-1, 1:-1] += 0.01 * (flow + mu[1:-1, 1:-1, :-2] + mu[1:-1, 1:-1, 2:] - 6.0 * mu[1:-1, 1:-1, 1:-1])
    energy[0] = np.sum(0.25 * (c * c - 1.0) ** 2)
