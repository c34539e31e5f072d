"""Explicit dynamics of a truss: forces along its bars, gathered from and scattered to the joints."""

import numpy as np

FAMILY = "structures"
SIZES = {'small': {'J': 9, 'B': 20, 'T': 2}, 'bench': {'J': 60000, 'B': 300000, 'T': 30}}
ARGS = {'T': 'int64', 'place': 'float64[J, 3]', 'velocity': 'float64[J, 3]', 'ends': 'int32[B, 2]', 'rest': 'float64[B]'}


def make_inputs(rng, J, B, T):
    first = np.arange(B) * J // B
    ends = np.stack([first, (first + rng.integers(1, min(J, 300), B)) % J], 1)
    return {"T": T, "place": rng.random((J, 3)), "velocity": np.zeros((J, 3)), "ends": ends, "rest": rng.uniform(0.5, 0.7, B)}


def kernel(T, place, velocity, ends, rest):
    force = np.zeros_like(place)
    for step in range(T):
        force[:] = 0.0
        for b in range(rest.shape[0]):
            first = ends[b, 0]
            second = ends[b, 1]
            dx = place[second, 0] - place[first, 0]
            dy = place[second, 1] - place[first, 1]
            dz = place[second, 2] - place[first, 2]
            pull = 1.0 - rest[b] / np.sqrt(dx * dx + dy * dy + dz * dz)
            force[first, 0] += pull * dx
            force[first, 1] += pull * dy
            force[first, 2] += pull * dz
            force[second, 0] -= pull * dx
            force[second, 1] -= pull * dy
            force[second, 2] -= pull * dz
        velocity[:] = 0.99 * velocity + 0.01 * force
        place += 0.01 * velocity
