"""Factorizations as calls of LAPACK."""

from __future__ import annotations

from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.ir.expr import ONE, ZERO, Ref
from sdfgtool.ir.layout import region_shape, region_strides
from sdfgtool.ir.nodes import Cholesky, Solve


def solver_call(node: Cholesky | Solve, printer: StatementPrinter) -> str:
    """An expression that is false if memory runs out."""

    def matrix(ref: Ref | None) -> str:
        if ref is None:
            return "{}"
        row, column, *_ = map(printer.expr.index, (*region_strides(ref, printer.containers[ref.name]), ZERO))
        return f"{{&{printer.expr.element(ref)}, {row}, {column}}}"

    order, columns, *_ = map(printer.expr.index, (*region_shape(node.target), ONE))
    kind, target = c_type(printer.containers[node.target.name].dtype), matrix(node.target)
    if isinstance(node, Cholesky):
        return f"sdfg::cholesky<{kind}>({order}, {str(node.lower).lower()}, {matrix(node.value)}, {target})"
    return f"sdfg::solve<{kind}>({order}, {columns}, {matrix(node.matrix)}, {matrix(node.right)}, {target})"
