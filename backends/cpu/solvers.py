"""Factorizations as calls of LAPACK, and Fourier transforms as calls of pocketfft."""

from __future__ import annotations

import re

from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.source import template, vendored
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.ir.expr import ONE, ZERO, Ref
from sdfgtool.ir.lapack import by_role
from sdfgtool.ir.layout import region_shape, region_strides
from sdfgtool.ir.nodes import Cholesky, Fourier, Lapack, Solve


def _matrix(ref: Ref | None, printer: StatementPrinter) -> str:
    if ref is None:
        return "{}"
    row, column, *_ = map(printer.expr.index, (*region_strides(ref, printer.containers[ref.name]), ZERO))
    return f"{{&{printer.expr.element(ref)}, {row}, {column}}}"


def _sizes(ref: Ref, printer: StatementPrinter) -> str:
    return ", ".join(map(printer.expr.index, (*region_shape(ref), ONE)[:2]))


def solver_call(node: Cholesky | Solve, printer: StatementPrinter) -> str:
    """An expression that is false if memory runs out."""
    kind, target = c_type(printer.containers[node.target.name].dtype), _matrix(node.target, printer)
    if isinstance(node, Cholesky):
        order, value = printer.expr.index(region_shape(node.target)[0]), _matrix(node.value, printer)
        return f"sdfg::cholesky<{kind}>({order}, {str(node.lower).lower()}, {value}, {target})"
    operands = _matrix(node.matrix, printer), _matrix(node.right, printer), target
    return f"sdfg::solve<{kind}>({_sizes(node.target, printer)}, {', '.join(operands)})"


def lapack_call(node: Lapack, printer: StatementPrinter) -> str:
    """An expression for `info`, which is `INT32_MIN` if memory runs out."""
    operands = {role: ref for role, ref in by_role(node).items() if role != "info"}
    matrix = operands["matrix"]
    arguments = [_sizes(operands.get("right", matrix), printer), *[str(node.lower).lower()] * (node.routine == "potrf")]
    arguments += [_matrix(ref, printer) for ref in operands.values()]
    return f"sdfg::{node.routine}<{c_type(printer.containers[matrix.name].dtype)}>({', '.join(arguments)})"


def fourier_call(node: Fourier, printer: StatementPrinter) -> str:
    """An expression that is false if memory runs out."""
    expr, containers = printer.expr, printer.containers
    is_real = not containers[node.value.name].dtype.is_complex
    arguments = [expr.index(*region_shape(node.target)), str(node.inverse).lower()]
    for ref in (node.value, node.target):
        arguments += [f"&{expr.element(ref)}", expr.index(*region_strides(ref, containers[ref.name]))]
    real = c_type(containers[node.target.name].dtype.real)
    return f"sdfg::fourier<{real}, {str(is_real).lower()}>({', '.join(arguments)})"


def fourier_kinds(text: str) -> list[tuple[str, str]]:
    """Each precision of the transforms that the text calls, with whether they are of real numbers."""
    return sorted(set(re.findall(r"sdfg::fourier<(\w+), (\w+)>", text)))


def fourier_definitions(kinds: list[tuple[str, str]]) -> str:
    if not kinds:
        return ""
    return template("cpu/fourier_plans.hpp.j2", pocketfft=vendored("cpu/vendor/pocketfft_hdronly.h"), kinds=kinds)
