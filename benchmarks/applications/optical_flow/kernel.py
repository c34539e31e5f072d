"""Optical flow between two frames, by the iteration of Horn and Schunck."""

import numpy as np

FAMILY = "imaging"
SIZES = {"small": {"N": 11, "M": 14, "T": 3}, "bench": {"N": 720, "M": 1280, "T": 40}}
ARGS = {
    "T": "int64",
    "first": "float64[N, M]",
    "second": "float64[N, M]",
    "u": "float64[N, M]",
    "v": "float64[N, M]",
    "smooth": "float64",
}


def make_inputs(rng, N, M, T):
    first = rng.random((N, M))
    zeros = np.zeros((N, M))
    return {"T": T, "first": first, "second": np.roll(first, 1, 1), "u": zeros, "v": zeros.copy(), "smooth": 0.5}


def kernel(T, first, second, u, v, smooth):
    dx = 0.25 * (first[1:-1, 2:] - first[1:-1, :-2] + second[1:-1, 2:] - second[1:-1, :-2])
    dy = 0.25 * (first[2:, 1:-1] - first[:-2, 1:-1] + second[2:, 1:-1] - second[:-2, 1:-1])
    dt = second[1:-1, 1:-1] - first[1:-1, 1:-1]
    for step in range(T):
        mean_u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        mean_v = 0.25 * (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:])
        error = (dx * mean_u + dy * mean_v + dt) / (smooth * smooth + dx * dx + dy * dy)
        u[1:-1, 1:-1] = mean_u - dx * error
        v[1:-1, 1:-1] = mean_v - dy * error
