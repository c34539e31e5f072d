"""Euler's equations in one dimension with Rusanov's flux, and a time step from the fastest wave."""

import numpy as np

FAMILY = "gas dynamics"
SIZES = {'small': {'N': 23, 'T': 4}, 'bench': {'N': 200000, 'T': 100}}
ARGS = {'T': 'int64', 'mass': 'float64[N]', 'momentum': 'float64[N]', 'energy': 'float64[N]'}


def make_inputs(rng, N, T):
    high = np.arange(N) < N // 2
    return {"T": T, "mass": np.where(high, 1.0, 0.125), "momentum": rng.uniform(0.01, 0.02, N), "energy": np.where(high, 2.5, 0.25)}


def kernel(T, mass, momentum, energy):
    for step in range(T):
        speed = momentum / mass
        pressure = 0.4 * (energy - 0.5 * momentum * speed)
        wave = np.abs(speed) + np.sqrt(1.4 * pressure / mass)
        ratio = 0.4 / np.max(wave)
        fastest = np.maximum(wave[:-1], wave[1:])
        push = momentum * speed + pressure
        work = (energy + pressure) * speed
        flux_m = 0.5 * (momentum[:-1] + momentum[1:] - fastest * (mass[1:] - mass[:-1]))
        flux_p = 0.5 * (push[:-1] + push[1:] - fastest * (momentum[1:] - momentum[:-1]))
        flux_e = 0.5 * (work[:-1] + work[1:] - fastest * (energy[1:] - energy[:-1]))
        mass[1:-1] -= ratio * (flux_m[1:] - flux_m[:-1])
        momentum[1:-1] -= ratio * (flux_p[1:] - flux_p[:-1])
        energy[1:-1] -= ratio * (flux_e[1:] - flux_e[:-1])
