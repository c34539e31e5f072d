"""Metropolis sweeps over the two colours of an Ising model, with its magnetization after each."""

import numpy as np

FAMILY = "statistical physics"
SIZES = {'small': {'H': 3, 'T': 2}, 'bench': {'H': 400, 'T': 25}}
ARGS = {'spins': 'int32[2 * H, 2 * H]', 'noise': 'float32[T, 2 * H, 2 * H]', 'magnet': 'float64[T]', 'beta': 'float64'}


def make_inputs(rng, H, T):
    spins = 2 * rng.integers(0, 2, (2 * H, 2 * H)) - 1
    return {"spins": spins, "noise": rng.random((T, 2 * H, 2 * H)), "magnet": np.zeros(T), "beta": 0.43}


def kernel(spins, noise, magnet, beta):
    for t in range(magnet.shape[0]):
        for colour in range(2):
            for i in range(1, spins.shape[0] - 1):
                for j in range(1, spins.shape[1] - 1):
                    if (i + j) % 2 == colour:
                        cost = 2 * spins[i, j] * (spins[i - 1, j] + spins[i + 1, j] + spins[i, j - 1] + spins[i, j + 1])
                        if cost <= 0 or noise[t, i, j] < np.exp(-beta * cost):
                            spins[i, j] = -spins[i, j]
        total = 0.0
        for i in range(spins.shape[0]):
            for j in range(spins.shape[1]):
                total += spins[i, j]
        magnet[t] = total
