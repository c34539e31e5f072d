"""Neurons of Hodgkin and Huxley on a ring, which count their spikes."""

import numpy as np

FAMILY = "neuroscience"
SIZES = {"small": {"N": 17, "T": 5}, "bench": {"N": 8000, "T": 400}}
ARGS = {
    "T": "int64",
    "v": "float64[N]",
    "m": "float64[N]",
    "h": "float64[N]",
    "n": "float64[N]",
    "drive": "float64[N]",
    "spikes": "int32[N]",
}


def make_inputs(rng, N, T):
    gates = {name: np.full(N, value) for name, value in (("m", 0.05), ("h", 0.6), ("n", 0.32))}
    return {"T": T, "v": rng.uniform(-70, -60, N), "drive": rng.uniform(5, 20, N), "spikes": np.zeros(N), **gates}


def kernel(T, v, m, h, n, drive, spikes):
    coupling = np.zeros_like(v)
    for step in range(T):
        for i in range(v.shape[0]):
            coupling[i] = 0.1 * (v[(i + 1) % v.shape[0]] + v[(i + v.shape[0] - 1) % v.shape[0]] - 2.0 * v[i])
        for i in range(v.shape[0]):
            old = v[i]
            opening = 0.1 * (old + 40.0) / (1.0 - np.exp(-(old + 40.0) / 10.0))
            m[i] += 0.01 * (opening * (1.0 - m[i]) - 4.0 * np.exp(-(old + 65.0) / 18.0) * m[i])
            h[i] += 0.01 * (
                0.07 * np.exp(-(old + 65.0) / 20.0) * (1.0 - h[i]) - h[i] / (1.0 + np.exp(-(old + 35.0) / 10.0))
            )
            opening = 0.01 * (old + 55.0) / (1.0 - np.exp(-(old + 55.0) / 10.0))
            n[i] += 0.01 * (opening * (1.0 - n[i]) - 0.125 * np.exp(-(old + 65.0) / 80.0) * n[i])
            current = 120.0 * m[i] ** 3 * h[i] * (old - 50.0) + 36.0 * n[i] ** 4 * (old + 77.0) + 0.3 * (old + 54.4)
            v[i] = old + 0.01 * (drive[i] + coupling[i] - current)
            if old < 0.0 and v[i] >= 0.0:
                spikes[i] += 1
