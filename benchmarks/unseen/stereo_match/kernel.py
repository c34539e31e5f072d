"""Disparities of a stereo pair: absolute differences, summed over a window, and the best of each pixel."""

import numpy as np

FAMILY = "vision"
SIZES = {'small': {'N': 11, 'M': 17, 'D': 4}, 'bench': {'N': 375, 'M': 620, 'D': 48}}
ARGS = {'left': 'float32[N, M]', 'right': 'float32[N, M]', 'penalty': 'float32[D]', 'disparity': 'int32[N, M]'}


def make_inputs(rng, N, M, D):
    left = rng.integers(0, 256, (N, M))
    return {"left": left, "right": np.roll(left, -2, 1), "penalty": np.arange(D), "disparity": np.zeros((N, M))}


def kernel(left, right, penalty, disparity):
    for y in range(2, left.shape[0] - 2):
        for x in range(penalty.shape[0] + 2, left.shape[1] - 2):
            lowest = 1e30
            for d in range(penalty.shape[0]):
                cost = penalty[d]
                for p in range(-2, 3):
                    for q in range(-2, 3):
                        cost += abs(left[y + p, x + q] - right[y + p, x + q - d])
                if cost < lowest:
                    lowest = cost
                    disparity[y, x] = d
