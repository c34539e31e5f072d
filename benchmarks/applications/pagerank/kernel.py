"""PageRank over incoming links in compressed rows, with the change of each sweep."""

import numpy as np

FAMILY = "graphs"
SIZES = {"small": {"N": 23, "E": 90, "T": 3}, "bench": {"N": 300000, "E": 3000000, "T": 15}}
ARGS = {
    "starts": "int32[N + 1]",
    "sources": "int32[E]",
    "fan_out": "int32[N]",
    "score": "float64[N]",
    "changes": "float64[T]",
}


def make_inputs(rng, N, E, T):
    sources = (np.arange(E) * N // E + (rng.pareto(1.0, E) * 50).astype(np.int64)) % N
    starts = np.concatenate([[0], np.sort(rng.integers(0, E + 1, N - 1)), [E]])
    fan_out = np.bincount(sources, minlength=N)
    return {"starts": starts, "sources": sources, "fan_out": fan_out, "score": np.full(N, 1 / N), "changes": np.zeros(T)}


def kernel(starts, sources, fan_out, score, changes):
    share = np.zeros_like(score)
    for step in range(changes.shape[0]):
        lost = 0.0
        for i in range(score.shape[0]):
            if fan_out[i] > 0:
                share[i] = score[i] / fan_out[i]
            else:
                lost += score[i]
        change = 0.0
        for i in range(score.shape[0]):
            total = 0.0
            for link in range(starts[i], starts[i + 1]):
                total += share[sources[link]]
            value = (0.15 + 0.85 * lost) / score.shape[0] + 0.85 * total
            change += abs(value - score[i])
            score[i] = value
        changes[step] = change
