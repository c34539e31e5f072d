"""LAPACK's routines, by the textbook's algorithms. Each changes its operands in place, and returns `info`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap
from sdfgtool.backends.interpret.library import reader, writer
from sdfgtool.backends.interpret.memory import Array
from sdfgtool.backends.interpret.solvers import factor_rows, order_of
from sdfgtool.backends.interpret.values import Values
from sdfgtool.ir.lapack import FAULTY, ROLES, by_role
from sdfgtool.ir.nodes import Lapack


def lapack(node: Lapack, values: Values) -> Callable[[], int]:
    operands, routine = by_role(node), node.routine

    def turned(matrix: Array) -> Array:
        return matrix if node.lower or routine != "potrf" else matrix.T

    def counted(matrix: Array) -> Array:
        return turned(matrix)[np.tri(*turned(matrix).shape, dtype=np.bool)] if routine == "potrf" else matrix

    readers = {role: reader(operands[role], values, counted) for role in FAULTY[routine]}
    changed = [role for role, is_written in ROLES[routine].items() if is_written and role != "info"]
    writers = {role: writer(operands[role], values, counted) for role in changed}

    def run() -> int:
        given = {role: read() for role, read in readers.items()}
        matrix = given["matrix"]
        if routine != "getrf" and any(len(each) != order_of(matrix) for each in given.values()):
            raise Trap("the operands do not fit each other")
        for role, content in given.items():
            if ((content < 1) | (content > len(matrix)) if role == "pivots" else np.isnan(counted(content))).any():
                return FAULTY[routine][role]
        if routine == "getrf":
            given["pivots"] = np.zeros(min(matrix.shape), np.int32)
        info = _ROUTINES[routine](**given | {"matrix": turned(matrix)})
        for role, write in writers.items():
            write(counted(given[role]))
        return info

    return run


def _getrf(matrix: Array, pivots: Array) -> int:
    for at in range(len(pivots)):
        column = matrix[at:, at]
        pivot = at + int(np.argmax(np.abs(column.real) + np.abs(column.imag)))
        matrix[[at, pivot]], pivots[at] = matrix[[pivot, at]], pivot + 1
        if matrix[at, at] != 0:
            matrix[at + 1 :, at] /= matrix[at, at]
            matrix[at + 1 :, at + 1 :] -= np.outer(matrix[at + 1 :, at], matrix[at, at + 1 :])
    return _first_zero(matrix)


def _getrs(matrix: Array, pivots: Array, right: Array) -> int:
    for at, pivot in enumerate(pivots - 1):
        right[[at, pivot]] = right[[pivot, at]]
    for at in range(len(matrix)):
        right[at] -= matrix[at, :at] @ right[:at]
    for at in reversed(range(len(matrix))):
        right[at] = (right[at] - matrix[at, at + 1 :] @ right[at + 1 :]) / matrix[at, at]
    return 0


def _getri(matrix: Array, pivots: Array) -> int:
    if not (info := _first_zero(matrix)):
        _getrs(matrix, pivots, inverse := np.eye(len(matrix), dtype=matrix.dtype))
        matrix[:] = inverse
    return info


def _potrf(matrix: Array) -> int:
    factor, rows = factor_rows(matrix)
    matrix[:rows] = factor[:rows]
    return rows + 1 if rows < len(matrix) else 0


def _first_zero(matrix: Array) -> int:
    return next((at for at, pivot in enumerate(matrix.diagonal(), 1) if pivot == 0), 0)


_ROUTINES: dict[str, Callable[..., int]] = {"getrf": _getrf, "getrs": _getrs, "getri": _getri, "potrf": _potrf}
