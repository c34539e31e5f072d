"""A dirty image from a radio interferometer's visibilities by direct summation, then rounds of CLEAN."""

import numpy as np

FAMILY = "astronomy"
SIZES = {"small": {"V": 13, "N": 8, "T": 2}, "bench": {"V": 500, "N": 160, "T": 600}}
ARGS = {
    "u": "float64[V]",
    "w": "float64[V]",
    "seen": "complex128[V]",
    "beam": "float64[2 * N, 2 * N]",
    "image": "float64[N, N]",
    "peaks": "float64[T]",
}


def make_inputs(rng, V, N, T):
    offsets = np.arange(2 * N) - N
    return {
        "u": rng.uniform(-1, 1, V),
        "w": rng.uniform(-1, 1, V),
        "seen": rng.standard_normal(V) + 1j * rng.standard_normal(V),
        "beam": np.exp(-0.1 * (offsets[:, None] ** 2 + offsets**2) ** 0.5),
        "image": np.zeros((N, N)),
        "peaks": np.zeros(T),
    }


def kernel(u, w, seen, beam, image, peaks):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            total = 0.0
            for k in range(u.shape[0]):
                phase = u[k] * x + w[k] * y
                total += np.real(seen[k]) * np.cos(phase) - np.imag(seen[k]) * np.sin(phase)
            image[y, x] = total
    for step in range(peaks.shape[0]):
        peak = -1e300
        row = 0
        column = 0
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                if image[y, x] > peak:
                    peak = image[y, x]
                    row = y
                    column = x
        peaks[step] = peak
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                image[y, x] -= 0.1 * peak * beam[image.shape[0] + y - row, image.shape[1] + x - column]
