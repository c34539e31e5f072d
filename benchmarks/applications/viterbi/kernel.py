"""The most likely states of a hidden Markov model, for a batch of sequences."""

import numpy as np

FAMILY = "bioinformatics"
SIZES = {"small": {"B": 3, "T": 7, "S": 5, "V": 4}, "bench": {"B": 24, "T": 900, "S": 64, "V": 20}}
ARGS = {
    "seen": "int32[B, T]",
    "move": "float64[S, S]",
    "emit": "float64[S, V]",
    "path": "int32[B, T]",
    "back": "int32[T, S]",
}


def make_inputs(rng, B, T, S, V):
    return {
        "seen": rng.integers(0, V, (B, T)),
        "move": np.log(rng.random((S, S))),
        "emit": np.log(rng.random((S, V))),
        "path": np.zeros((B, T)),
        "back": np.zeros((T, S)),
    }


def kernel(seen, move, emit, path, back):
    score = np.zeros_like(move[0, :])
    following = np.zeros_like(move[0, :])
    for b in range(seen.shape[0]):
        for s in range(move.shape[0]):
            score[s] = emit[s, seen[b, 0]]
        for t in range(1, seen.shape[1]):
            for s in range(move.shape[0]):
                best = -1e300
                source = 0
                for r in range(move.shape[0]):
                    if score[r] + move[r, s] > best:
                        best = score[r] + move[r, s]
                        source = r
                following[s] = best + emit[s, seen[b, t]]
                back[t, s] = source
            for s in range(move.shape[0]):
                score[s] = following[s]
        state = 0
        for s in range(move.shape[0]):
            if score[s] > score[state]:
                state = s
        for t in range(seen.shape[1] - 1, -1, -1):
            path[b, t] = state
            state = back[t, state]
