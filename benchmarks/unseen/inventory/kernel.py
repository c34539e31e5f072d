"""Value iteration for an inventory: the best order for each stock, against a random demand."""

import numpy as np

FAMILY = "operations research"
SIZES = {'small': {'S': 9, 'A': 4, 'D': 3, 'T': 2}, 'bench': {'S': 1500, 'A': 80, 'D': 60, 'T': 20}}
ARGS = {'T': 'int64', 'value': 'float64[S]', 'costs': 'float64[A]', 'chances': 'float64[D]', 'policy': 'int32[S]'}


def make_inputs(rng, S, A, D, T):
    chances = rng.random(D)
    costs = 5 + np.arange(A) + rng.random(A)
    return {"T": T, "value": np.zeros(S), "costs": costs, "chances": chances / chances.sum(), "policy": np.zeros(S)}


def kernel(T, value, costs, chances, policy):
    following = np.zeros_like(value)
    for sweep in range(T):
        for stock in range(value.shape[0]):
            best = -1e300
            for order in range(min(costs.shape[0], value.shape[0] - stock)):
                expected = -costs[order]
                for demand in range(chances.shape[0]):
                    sold = min(demand, stock + order)
                    expected += chances[demand] * (3.0 * sold + 0.95 * value[stock + order - sold])
                if expected > best:
                    best = expected
                    policy[stock] = order
            following[stock] = best - 0.05 * stock
        value[:] = following
