"""The best local alignment with affine gaps of a query against each sequence of a database."""

import numpy as np

FAMILY = "bioinformatics"
SIZES = {'small': {'B': 3, 'N': 9, 'Q': 7}, 'bench': {'B': 400, 'N': 350, 'Q': 300}}
ARGS = {'database': 'int32[B, N]', 'query': 'int32[Q]', 'table': 'int32[20, 20]', 'best': 'int32[B]'}


def make_inputs(rng, B, N, Q):
    table = rng.integers(-4, 2, (20, 20)) + 7 * np.eye(20, dtype=int)
    return {"database": rng.integers(0, 20, (B, N)), "query": rng.integers(0, 20, Q), "table": table, "best": np.zeros(B)}


def kernel(database, query, table, best):
    above = np.zeros_like(query)
    gaps = np.zeros_like(query)
    for b in range(database.shape[0]):
        above[:] = 0
        gaps[:] = 0
        top = 0
        for i in range(database.shape[1]):
            diagonal = 0
            left = 0
            across = 0
            for j in range(query.shape[0]):
                gaps[j] = max(gaps[j] - 1, above[j] - 11)
                across = max(across - 1, left - 11)
                left = max(max(diagonal + table[database[b, i], query[j]], 0), max(gaps[j], across))
                diagonal = above[j]
                above[j] = left
                top = max(top, left)
        best[b] = top
