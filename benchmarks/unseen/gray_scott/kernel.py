"""The reaction and diffusion of two chemicals after Gray and Scott, on a torus with ghost cells."""

import numpy as np

FAMILY = "chemistry"
SIZES = {'small': {'N': 9, 'M': 12, 'T': 3}, 'bench': {'N': 900, 'M': 1100, 'T': 80}}
ARGS = {'T': 'int64', 'u': 'float64[N, M]', 'v': 'float64[N, M]', 'feed': 'float64', 'kill': 'float64'}


def make_inputs(rng, N, M, T):
    return {"T": T, "u": rng.uniform(0.5, 1, (N, M)), "v": rng.uniform(0.1, 0.3, (N, M)), "feed": 0.035, "kill": 0.06}


def kernel(T, u, v, feed, kill):
    for step in range(T):
        spread_u = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]
        spread_v = v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:] - 4.0 * v[1:-1, 1:-1]
        reaction = u[1:-1, 1:-1] * v[1:-1, 1:-1] * v[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.16 * spread_u - reaction + feed * (1.0 - u[1:-1, 1:-1])
        v[1:-1, 1:-1] += 0.08 * spread_v + reaction - (feed + kill) * v[1:-1, 1:-1]
        u[0, :] = u[-2, :]
        u[-1, :] = u[1, :]
        u[:, 0] = u[:, -2]
        u[:, -1] = u[:, 1]
        v[0, :] = v[-2, :]
        v[-1, :] = v[1, :]
        v[:, 0] = v[:, -2]
        v[:, -1] = v[:, 1]
