"""Which symbols can have an assumed value, and what an index comes to with those values."""

from __future__ import annotations

from collections.abc import Mapping

from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Expr, const, names, substitute
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.tree import written


def fixed_integers(program: Program) -> list[str]:
    """The integer arguments that never change. Only these can be checked once, ahead of a version."""
    changing, arguments = written(program.body), (program.containers[name] for name in program.arguments)
    return [each.name for each in arguments if not each.shape and each.dtype.is_integer and each.name not in changing]


def as_assumed(index: Poly | Expr, containers: Mapping[str, Container]) -> Poly:
    """An index expression, with the assumed values in it."""
    expr = index.expr() if isinstance(index, Poly) else index
    known = (containers[name] for name in names(expr) if name in containers)
    values = {each.name: const(each.assumed) for each in known if each.assumed is not None}
    return poly(substitute(expr, values) if values else index)
