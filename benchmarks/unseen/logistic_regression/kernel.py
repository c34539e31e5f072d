"""Gradient descent on a logistic regression, with standardized features and a ridge penalty."""

import numpy as np

FAMILY = "machine learning"
SIZES = {'small': {'N': 21, 'D': 5, 'T': 3}, 'bench': {'N': 100000, 'D': 80, 'T': 20}}
ARGS = {'x': 'float64[N, D]', 'label': 'float64[N]', 'weights': 'float64[D]', 'losses': 'float64[T]'}


def make_inputs(rng, N, D, T):
    label = rng.integers(0, 2, N)
    return {"x": rng.random((N, D)) + 0.1 * label[:, None], "label": label, "weights": np.zeros(D), "losses": np.zeros(T)}


def kernel(x, label, weights, losses):
    centred = x - np.sum(x, axis=0) / x.shape[0]
    scaled = centred / np.sqrt(np.sum(centred * centred, axis=0) / x.shape[0])
    for step in range(losses.shape[0]):
        chance = 1.0 / (1.0 + np.exp(-(scaled @ weights)))
        losses[step] = -np.sum(label * np.log(chance) + (1.0 - label) * np.log(1.0 - chance))
        weights -= 0.1 * ((chance - label) @ scaled / x.shape[0] + 0.01 * weights)
