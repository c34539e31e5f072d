"""A seismic wave of fourth order in space, with a damping layer, a source and a line of receivers."""

import numpy as np

FAMILY = "geophysics"
SIZES = {"small": {"N": 13, "M": 15, "T": 4}, "bench": {"N": 1000, "M": 1400, "T": 60}}
ARGS = {
    "u": "float32[N, M]",
    "before": "float32[N, M]",
    "speed": "float32[N, M]",
    "damping": "float32[N, M]",
    "wavelet": "float32[T]",
    "traces": "float32[T, M]",
}


def make_inputs(rng, N, M, T):
    return {
        "u": rng.random((N, M)),
        "before": rng.random((N, M)),
        "speed": rng.uniform(0.05, 0.2, (N, M)),
        "damping": rng.uniform(0.97, 1.0, (N, M)),
        "wavelet": rng.random(T),
        "traces": np.zeros((T, M)),
    }


def kernel(u, before, speed, damping, wavelet, traces):
    for t in range(wavelet.shape[0]):
        near = u[1:-3, 2:-2] + u[3:-1, 2:-2] + u[2:-2, 1:-3] + u[2:-2, 3:-1]
        far = u[:-4, 2:-2] + u[4:, 2:-2] + u[2:-2, :-4] + u[2:-2, 4:]
        laplacian = (np.float32(16.0) * near - far - np.float32(60.0) * u[2:-2, 2:-2]) / np.float32(12.0)
        after = u[2:-2, 2:-2] + u[2:-2, 2:-2] - before[2:-2, 2:-2] + speed[2:-2, 2:-2] * laplacian
        before[:] = u * damping
        u[2:-2, 2:-2] = after * damping[2:-2, 2:-2]
        u[5, 7] += wavelet[t]
        traces[t, :] = u[3, :]
