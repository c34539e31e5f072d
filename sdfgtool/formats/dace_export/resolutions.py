"""Updates such as `x = x + y + x * y`, which are free of order although no single operator folds `y` into `x`."""

from __future__ import annotations

from typing import NamedTuple

from sdfgtool.formats.dace_export.code import Code, is_native_type
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Const, Expr, Op, Ref, const, map_parts, subexpressions, substitute
from sdfgtool.ir.nodes import Container, Tasklet
from sdfgtool.ir.typecheck import Containers, type_of

_OLD, _NEW, _NEXT = Ref("a"), Ref("b"), Ref("c")
_RING = ("add", "sub", "mul", "neg")
_LARGEST = 40  # Parts of a formula. It is multiplied out within itself.


class Resolution(NamedTuple):
    """The lambda `wcr` makes the tasklet's value from its target and the `share`."""

    share: Expr
    wcr: str


def custom_resolution(tasklet: Tasklet, containers: Containers) -> Resolution | None:
    """Only if algebra proves that two such updates give the same in either order."""
    target, dtype = tasklet.target, containers[tasklet.target.name].dtype
    shares: set[Expr] = set()

    def is_scaling(expr: Op) -> bool:
        variables = [arg for arg in expr.args if not isinstance(arg, Const)]
        return expr.op in _RING and [type_of(arg, containers) for arg in variables] == [dtype]

    def abstracted(expr: Expr) -> Expr:
        if expr == target or isinstance(expr, Const):
            return _OLD if expr == target else expr
        if isinstance(expr, Op) and (target in subexpressions(expr) or is_scaling(expr)):
            return map_parts(expr, abstracted)
        shares.add(expr)
        return _NEW

    formula = abstracted(tasklet.value)
    operands = {each.name: Container(each.name, dtype) for each in (_OLD, _NEW)}
    pieces = list(subexpressions(formula))
    if len(shares) != 1 or pieces.count(_OLD) < 2 or len(pieces) > _LARGEST:
        return None
    (share,) = shares
    if not is_native_type(dtype) or dtype is DType.bool or type_of(share, containers) is not dtype:
        return None
    if any(each.op not in _RING or type_of(each, operands) is not dtype for each in pieces if isinstance(each, Op)):
        return None
    if not _commutes(_with_whole_numbers(formula)):
        return None
    return Resolution(share, f"lambda a, b: {Code(operands, lambda ref, _: ref.name).bare(formula)}")


def _commutes(formula: Expr) -> bool:
    def after(first: Expr, second: Expr) -> Expr:
        return substitute(formula, {_OLD.name: substitute(formula, {_NEW.name: first}), _NEW.name: second})

    return not (poly(after(_NEW, _NEXT)) - after(_NEXT, _NEW)).terms


def _with_whole_numbers(expr: Expr) -> Expr:
    """To the algebra, a floating-point constant is an unknown."""
    if isinstance(expr, Const) and abs(expr.value) <= DType.int32.highest and expr.value == int(expr.value):
        return const(int(expr.value))
    return map_parts(expr, _with_whole_numbers)
