"""An electrostatic plasma in one dimension: deposit the charge, sum the field, and push the particles."""

import numpy as np

FAMILY = "plasma"
SIZES = {"small": {"P": 41, "G": 8, "T": 2}, "bench": {"P": 1000000, "G": 512, "T": 12}}
ARGS = {"T": "int64", "x": "float64[P]", "v": "float64[P]", "field": "float64[G]"}


def make_inputs(rng, P, G, T):
    return {"T": T, "x": rng.uniform(0, G, P), "v": rng.standard_normal(P), "field": np.zeros(G)}


def kernel(T, x, v, field):
    charge = np.zeros_like(field)
    for step in range(T):
        for g in range(field.shape[0]):
            charge[g] = -1.0
        for p in range(x.shape[0]):
            cell = np.int64(x[p])
            weight = x[p] - cell
            charge[cell] += (1.0 - weight) * field.shape[0] / x.shape[0]
            charge[(cell + 1) % field.shape[0]] += weight * field.shape[0] / x.shape[0]
        field[0] = 0.0
        for g in range(1, field.shape[0]):
            field[g] = field[g - 1] + 0.5 * (charge[g - 1] + charge[g])
        for p in range(x.shape[0]):
            cell = np.int64(x[p])
            weight = x[p] - cell
            v[p] += 0.1 * ((1.0 - weight) * field[cell] + weight * field[(cell + 1) % field.shape[0]])
            x[p] += 0.1 * v[p]
            if x[p] < 0.0:
                x[p] += field.shape[0]
            elif x[p] >= field.shape[0]:
                x[p] -= field.shape[0]
