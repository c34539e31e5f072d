"""Prepares bounds such as `int32(n + 1)` for the formats whose programs become C++."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import Cast, Expr, map_parts, names
from sdfgtool.ir.intervals import wraps_once
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import map_expressions, written

_LARGEST_OFFSET = 1 << 16


def with_plain_offsets(program: Program) -> Program:
    """DaCe and docc leave signed overflow undefined, so there the conversion says nothing and only hides the sum."""
    parameters = set(program.arguments) - written(program.body)

    def plain(expr: Expr) -> Expr:
        if type(expr) is Cast and names(expr) <= parameters and wraps_once(expr, program.containers):
            terms = poly(expr.arg).terms.items()
            if all(len(monomial) <= 1 and abs(factor) < _LARGEST_OFFSET for monomial, factor in terms):
                return expr.arg
        return map_parts(expr, plain)

    containers = {name: each.with_layout(plain) if each.shape else each for name, each in program.containers.items()}
    return replace(program, containers=containers, body=map_expressions(program.body, plain))
