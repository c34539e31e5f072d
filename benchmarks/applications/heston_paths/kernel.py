"""Monte Carlo paths of the Heston model, and the payoff of an Asian option on each."""

import numpy as np

FAMILY = "finance"
SIZES = {"small": {"P": 19, "T": 6}, "bench": {"P": 60000, "T": 120}}
ARGS = {"z1": "float64[T, P]", "z2": "float64[T, P]", "payoff": "float64[P]", "strike": "float64"}


def make_inputs(rng, P, T):
    return {
        "z1": rng.standard_normal((T, P)),
        "z2": rng.standard_normal((T, P)),
        "payoff": np.zeros(P),
        "strike": 100.0,
    }


def kernel(z1, z2, payoff, strike):
    price = np.full_like(payoff, 100.0)
    variance = np.full_like(payoff, 0.04)
    average = np.zeros_like(payoff)
    for t in range(z1.shape[0]):
        positive = np.maximum(variance, 0.0)
        spread = np.sqrt(positive * 0.01)
        price[:] = price * np.exp((0.03 - 0.5 * positive) * 0.01 + spread * z1[t, :])
        variance[:] = variance + 1.5 * (0.04 - positive) * 0.01 + 0.3 * spread * (-0.7 * z1[t, :] + 0.714 * z2[t, :])
        average += price
    payoff[:] = np.maximum(average / z1.shape[0] - strike, 0.0)
