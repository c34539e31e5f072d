"""Water in columns of soil: conductivities after van Genuchten, and an implicit step in depth."""

import numpy as np

FAMILY = "hydrology"
SIZES = {"small": {"C": 9, "K": 6, "T": 2}, "bench": {"C": 6000, "K": 40, "T": 20}}
ARGS = {
    "T": "int64",
    "water": "float64[C, K]",
    "saturated": "float64[C]",
    "rain": "float64[C]",
    "drained": "float64[C]",
}


def make_inputs(rng, C, K, T):
    water = rng.uniform(0.2, 0.7, (C, K))
    return {
        "T": T,
        "water": water,
        "saturated": rng.uniform(0.5, 2, C),
        "rain": rng.random(C) * 0.01,
        "drained": np.zeros(C),
    }


def kernel(T, water, saturated, rain, drained):
    conductivity = np.zeros_like(water[0, :])
    upper = np.zeros_like(water[0, :])
    right = np.zeros_like(water[0, :])
    for step in range(T):
        for c in range(water.shape[0]):
            for k in range(water.shape[1]):
                wet = min(max(water[c, k], 0.01), 0.99)
                conductivity[k] = saturated[c] * np.sqrt(wet) * (1.0 - (1.0 - wet**2.5) ** 0.4) ** 2
            upper[0] = -conductivity[0] / (1.0 + conductivity[0])
            right[0] = (water[c, 0] + rain[c]) / (1.0 + conductivity[0])
            for k in range(1, water.shape[1]):
                pivot = 1.0 + conductivity[k - 1] + conductivity[k] + conductivity[k - 1] * upper[k - 1]
                upper[k] = -conductivity[k] / pivot
                right[k] = (water[c, k] + conductivity[k - 1] * right[k - 1]) / pivot
            water[c, water.shape[1] - 1] = right[water.shape[1] - 1]
            for k in range(water.shape[1] - 2, -1, -1):
                water[c, k] = right[k] - upper[k] * water[c, k + 1]
            drained[c] += conductivity[water.shape[1] - 1] * water[c, water.shape[1] - 1]
