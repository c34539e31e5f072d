"""American puts by backward induction on binomial trees, one for each contract."""

import numpy as np

FAMILY = "finance"
SIZES = {'small': {'C': 5, 'S': 7}, 'bench': {'C': 600, 'S': 700}}
ARGS = {'spot': 'float64[C]', 'strike': 'float64[C]', 'sigma': 'float64[C]', 'price': 'float64[C]', 'times': 'float64[S]'}


def make_inputs(rng, C, S):
    spot, strike = rng.uniform(80, 120, (2, C))
    return {"spot": spot, "strike": strike, "sigma": rng.uniform(0.1, 0.5, C), "price": np.zeros(C), "times": np.zeros(S)}


def kernel(spot, strike, sigma, price, times):
    values = np.zeros_like(times)
    stock = np.zeros_like(times)
    for c in range(spot.shape[0]):
        up = np.exp(sigma[c] / np.sqrt(1.0 * times.shape[0]))
        growth = np.exp(0.03 / times.shape[0])
        chance = (growth - 1.0 / up) / (up - 1.0 / up)
        for i in range(times.shape[0]):
            stock[i] = spot[c] * up ** (2.0 * i - times.shape[0] + 1.0)
            values[i] = max(strike[c] - stock[i], 0.0)
        for level in range(times.shape[0] - 1, 0, -1):
            for i in range(level):
                stock[i] = stock[i] * up
                held = (chance * values[i + 1] + (1.0 - chance) * values[i]) / growth
                values[i] = max(held, strike[c] - stock[i])
        price[c] = values[0]
