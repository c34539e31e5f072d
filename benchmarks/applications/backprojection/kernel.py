"""Filtered backprojection of a parallel-beam tomogram, with linear interpolation."""

import numpy as np

FAMILY = "medicine"
SIZES = {"small": {"A": 5, "D": 21, "N": 9, "F": 5}, "bench": {"A": 240, "D": 700, "N": 480, "F": 61}}
ARGS = {"sinogram": "float64[A, D]", "ramp": "float64[F]", "angles": "float64[A]", "image": "float64[N, N]"}


def make_inputs(rng, A, D, N, F):
    angles = np.linspace(0.01, np.pi, A)
    return {"sinogram": rng.random((A, D)), "ramp": rng.random(F), "angles": angles, "image": np.zeros((N, N))}


def kernel(sinogram, ramp, angles, image):
    filtered = np.zeros_like(sinogram)
    for a in range(sinogram.shape[0]):
        for d in range(sinogram.shape[1]):
            for f in range(ramp.shape[0]):
                at = d + f - ramp.shape[0] // 2
                if at >= 0 and at < sinogram.shape[1]:
                    filtered[a, d] += ramp[f] * sinogram[a, at]
    for a in range(sinogram.shape[0]):
        cosine = np.cos(angles[a])
        sine = np.sin(angles[a])
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                place = (
                    (x - 0.5 * image.shape[1]) * cosine + (y - 0.5 * image.shape[0]) * sine + 0.5 * sinogram.shape[1]
                )
                left = np.int64(np.floor(place))
                if left >= 0 and left < sinogram.shape[1] - 1:
                    weight = place - left
                    image[y, x] += (1.0 - weight) * filtered[a, left] + weight * filtered[a, left + 1]
