"""An epidemic in regions and age groups, with a contact matrix and travel between neighbouring regions."""

import numpy as np

FAMILY = "epidemiology"
SIZES = {'small': {'R': 7, 'A': 3, 'T': 3}, 'bench': {'R': 3000, 'A': 16, 'T': 150}}
ARGS = {'healthy': 'float64[R, A]', 'exposed': 'float64[R, A]', 'sick': 'float64[R, A]', 'contacts': 'float64[A, A]', 'near': 'int32[R, 4]', 'cases': 'float64[T]'}


def make_inputs(rng, R, A, T):
    return {
        "healthy": np.full((R, A), 0.98),
        "exposed": rng.random((R, A)) * 0.01,
        "sick": rng.random((R, A)) * 0.01,
        "contacts": rng.random((A, A)) / A,
        "near": (np.arange(R)[:, None] + rng.integers(-40, 40, (R, 4))) % R,
        "cases": np.zeros(T),
    }


def kernel(healthy, exposed, sick, contacts, near, cases):
    mixed = np.zeros_like(sick)
    for t in range(cases.shape[0]):
        for r in range(sick.shape[0]):
            for a in range(sick.shape[1]):
                mixed[r, a] = 0.8 * sick[r, a]
                for n in range(4):
                    mixed[r, a] += 0.05 * sick[near[r, n], a]
        for r in range(sick.shape[0]):
            for a in range(sick.shape[1]):
                force = 0.0
                for b in range(sick.shape[1]):
                    force += contacts[a, b] * mixed[r, b]
                infected = healthy[r, a] * (1.0 - np.exp(-force))
                healthy[r, a] -= infected
                sick[r, a] += 0.2 * exposed[r, a] - 0.1 * sick[r, a]
                exposed[r, a] += infected - 0.2 * exposed[r, a]
                cases[t] += infected
