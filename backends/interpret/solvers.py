"""Cholesky factors and linear systems, by the textbook's algorithms. Where one fails, its whole result is NaN."""

from __future__ import annotations

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap
from sdfgtool.backends.interpret.memory import Array


def cholesky(matrix: Array) -> Array:
    """The lower factor, from the lower triangle."""
    factor, rows = factor_rows(matrix)
    return factor if rows == len(matrix) else np.full_like(matrix, np.nan)


def factor_rows(matrix: Array) -> tuple[Array, int]:
    """Cholesky's factor as far as the pivots are positive, and how many rows that is."""
    factor = np.zeros_like(matrix)
    for at in range(order_of(matrix)):
        column = matrix[at:, at] - factor[at:, :at] @ factor[at, :at].conj()
        if not column[0].real > 0:
            return factor, at
        factor[at, at] = root = np.sqrt(column[0].real)
        factor[at + 1 :, at] = column[1:] / root
    return factor, len(matrix)


def solve(matrix: Array, right: Array) -> Array:
    order = order_of(matrix)
    rows = np.column_stack([matrix, right])
    for at in range(order):
        pivot = at + int(np.argmax(np.abs(rows[at:, at])))
        if rows[pivot, at] == 0:
            return np.full_like(right, np.nan)
        rows[[at, pivot]] = rows[[pivot, at]]
        rows[at + 1 :, at + 1 :] -= np.outer(rows[at + 1 :, at] / rows[at, at], rows[at, at + 1 :])
    found = rows[:, order:]
    for at in reversed(range(order)):
        found[at] = (found[at] - rows[at, at + 1 : order] @ found[at + 1 :]) / rows[at, at]
    return found.reshape(right.shape)


def order_of(matrix: Array) -> int:
    if matrix.shape[0] != matrix.shape[1]:
        raise Trap(f"a matrix of the shape {matrix.shape} is not square")
    return len(matrix)
