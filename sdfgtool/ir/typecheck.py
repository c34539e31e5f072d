"""The types of expressions: C's, with the meaning of each division spelled out by its operator."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from sdfgtool.errors import InvalidProgram, suggestion
from sdfgtool.ir.dtypes import DType, promote
from sdfgtool.ir.expr import (
    ARITY,
    BITWISE,
    COMPARISONS,
    COMPLEX_MATH,
    COMPLEX_PARTS,
    MATH,
    PREDICATES,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    cast,
)
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.spelling import spell

Containers = Mapping[str, Container]
_ON_COMPLEX = {
    *("add", "sub", "mul", "div", "neg", "pow", "abs", "conj", "eq", "ne", "and", "or", "not", "select"),
    *COMPLEX_PARTS,
    *COMPLEX_MATH,
}
# Operators of lowered programs: those that pass on their first operand's type, and the twins of others.
_PASSING = ("load", "load_if", "each_lane", "pick")
EAGER = {"blend": "select", "both": "and", "either": "or"}


def type_of(expr: Expr, containers: Containers) -> DType:
    if type(expr) is Ref:
        if expr.name not in containers:
            raise InvalidProgram(f"unknown name {expr.name}{suggestion(expr.name, containers)}")
        return containers[expr.name].dtype
    if type(expr) is Const or type(expr) is Cast:
        return expr.dtype
    if type(expr) is not Op:
        raise InvalidProgram(f"the range {spell(expr)} stands where a value is needed")
    types = [type_of(arg, containers) for arg in expr.args]
    if isinstance(result := _result_or_need(expr.op, *types), str):
        raise InvalidProgram(f"{spell(expr)} needs {result}, but has {' and '.join(map(str, types))}")
    return result


@cache
def _result_or_need(name: str, *types: DType) -> DType | str:
    if name in (*BITWISE, "tdiv", "trem") and any(dtype.is_float for dtype in types):
        return "integers"
    if name in ARITY and name not in _ON_COMPLEX and any(dtype.is_complex for dtype in types):
        return "real numbers"
    return result_type(name, list(types))


def result_type(name: str, types: list[DType]) -> DType:
    if name in COMPARISONS or name in (*PREDICATES, "and", "or", "not", "both", "either", "any"):
        return DType.bool
    if name == "until_aligned":
        return DType.int64
    common = operand_type(name, types)
    if name == "complex":
        return promote(common, DType.complex64)
    return common.real if name in ("abs", *COMPLEX_PARTS) else common


def operand_type(name: str, types: list[DType]) -> DType:
    """The type to which an operator converts its operands. A condition and a shift count keep their own."""
    if name in _PASSING or name.startswith("fold_"):
        return types[0]
    name = EAGER.get(name, name)
    if name in MATH or name in PREDICATES or name == "complex":
        return promote(*(dtype if dtype.is_float else DType.float64 for dtype in types))
    if name in ("shl", "shr"):
        return promote(types[0])
    if name in ("select", "min", "max") and types[-1] is types[-2]:
        return types[-1]
    common = promote(*types[name == "select" :])
    return DType.float64 if name == "div" and not common.is_float else common


def converted(expr: Expr, dtype: DType, containers: Containers) -> Expr:
    return expr if type_of(expr, containers) is dtype else cast(dtype, expr)


def is_exact_integer(expr: Expr, containers: Containers) -> bool:
    """Whether it has no rounding and no unsigned arithmetic. `Intervals.is_exact` also rules out signed overflow."""
    if isinstance(expr, Op):
        types = [type_of(arg, containers) for arg in expr.args]
        signed = expr.op in ("and", "or", "not") or promote(*types).is_signed
        return (
            signed
            and not result_type(expr.op, types).is_float
            and all(is_exact_integer(arg, containers) for arg in expr.args)
        )
    return not type_of(expr, containers).is_float
