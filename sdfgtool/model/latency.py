"""How long a value takes from one iteration of an innermost loop to the next."""

from __future__ import annotations

from collections.abc import Hashable

from sdfgtool.analysis.simd.normal_form import is_call
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, poly
from sdfgtool.ir.expr import Expr, Op, Ref, names, parts, substitute
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Loop, Tasklet, While
from sdfgtool.ir.tree import every, written
from sdfgtool.ir.typecheck import Containers

_FLOAT, _DIVISION, _CALL = 3, 14, 40  # Cycles.

_Delays = dict[Hashable, float]  # The cycles since each value that the previous iteration stored.


def longest_chain(loop: Loop | While, containers: Containers) -> float:
    """In cycles. Chains that take several iterations to come round are not seen."""
    tasklets = [each for each in every(Tasklet, loop.body) if _may_carry(each, loop)]
    if not tasklets:
        return 0
    changing = written(loop)

    def element(ref: Ref, back: bool = False) -> Hashable:
        if ref.is_scalar:
            return ref.name
        at = address(ref, containers[ref.name])
        if back and isinstance(loop, Loop):
            at = poly(substitute(at.expr(), {loop.var: (poly(Ref(loop.var)) - loop.step).expr()}))
        return ref.name, at

    ready: dict[Hashable, _Delays] = {}
    for target in (each.target for each in tasklets):
        if target.is_scalar or names(*parts(target)) & changing <= {getattr(loop, "var", "")}:
            ready[element(target, back=True)] = {element(target): 0}

    def delays(expr: Expr, is_float: bool) -> _Delays:
        if isinstance(expr, Ref):
            return ready.get(element(expr), {}) if expr.name in changing else {}
        found: _Delays = {}
        for part in parts(expr):
            for source, cycles in delays(part, is_float).items():
                found[source] = max(found.get(source, 0), cycles + _latency(expr, is_float))
        return found

    for each in tasklets:
        ready[element(each.target)] = delays(each.value, containers[each.target.name].dtype.is_float)
    return max((sources.get(target, 0) for target, sources in ready.items()), default=0)


def _may_carry(tasklet: Tasklet, loop: Loop | While) -> bool:
    if isinstance(loop, While) or loop.kind == "for":
        return True
    return tasklet.target.name in loop.reductions


def _latency(expr: Expr, is_float: bool) -> float:
    if not isinstance(expr, Op):
        return 1
    if expr.op in ("div", "sqrt", *INTEGER_DIVISIONS):
        return _DIVISION
    return _CALL if is_call(expr) else _FLOAT if is_float and expr.op in ("add", "sub", "mul", "pow") else 1
