"""Recognises `x = x op y`, whose executions may be reordered: the stuff of reductions."""

import math

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Const, Expr, Op, Ref, const, op
from sdfgtool.ir.nodes import Tasklet
from sdfgtool.ir.typecheck import Containers, type_of

COMMUTATIVE = ("add", "mul", "min", "max", "fmin", "fmax", "bitand", "bitor", "bitxor", "and", "or")


def identity(name: str, dtype: DType) -> Const:
    """The value that the operator leaves out."""
    if name in ("fmin", "fmax"):
        return const(math.nan, dtype)
    if name in ("min", "max"):
        lowest, highest = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
        return const(highest if name == "min" else lowest, dtype)
    return const({"mul": 1, "and": 1, "bitand": -1}.get(name, 0), dtype)


def has_effect(part: Expr, name: str, dtype: DType) -> Expr:
    """Whether folding in this partial result can change anything."""
    return op("not", op("isnan", part)) if name in ("fmin", "fmax") else op("ne", part, identity(name, dtype))


def update_op(tasklet: Tasklet, containers: Containers) -> str | None:
    """The operator with which the tasklet folds a value into its target, if that is all it does to it."""
    value, dtype = tasklet.value, containers[tasklet.target.name].dtype
    if not isinstance(value, Op):
        return None
    name = "add" if value.op == "sub" else value.op
    if name not in COMMUTATIVE or (dtype is DType.bool) != (name in ("and", "or")):
        return None
    result = type_of(value, containers)
    # A sum or product survives narrowing within its kind. Truncating to an integer, or clamping, at each step does not.
    if (result.is_float, result.is_complex) != (dtype.is_float, dtype.is_complex):
        return None
    if name.endswith(("min", "max")) and result is not dtype:
        return None
    # With NaN about, only `max(x, y)` is free of order: `max(y, x)` forgets all that came before a NaN.
    first_only = dtype.is_float and name in ("min", "max")
    return name if _accumulates(value, name, tasklet.target, first_only) else None


def _accumulates(expr: Expr, name: str, target: Ref, first_only: bool) -> bool:
    if isinstance(expr, Op) and (expr.op == name or (name, expr.op) == ("add", "sub")):
        operands = expr.args[:1] if first_only or expr.op == "sub" else expr.args
        return any(_accumulates(operand, name, target, first_only) for operand in operands)
    return expr == target
