"""Checks again, just before code is printed, that the iterations of a loop may run at the same time."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.concurrency import Concurrency, concurrency
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.effects import shared_effect
from sdfgtool.ir.expr import ZERO, Cast, Expr, Ref, Slice, names, refs, subexpressions
from sdfgtool.ir.nodes import Loop, Program, Sequence
from sdfgtool.ir.tree import early_exit, every, expressions, walk, written
from sdfgtool.ir.typecheck import Containers


class Independence:
    def __init__(self, program: Program, liveness: Liveness) -> None:
        self.program, self.liveness = program, liveness

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences(collect(self.program))

    def concurrency(self, loop: Loop) -> Concurrency:
        if shared := shared_effect(loop):
            return Concurrency(shared.reason)
        if _has_own_elements(loop, self.program.containers, self.liveness):
            return Concurrency(None)
        return concurrency(loop, self.dependences)


def _has_own_elements(loop: Loop, containers: Containers, liveness: Liveness) -> bool:
    """Whether all that the loop writes is private, or an array of which each iteration touches a layer of its own.

    This spares most maps the dependence analysis.
    """
    owned = {name for scope in every(Sequence, loop) for name in scope.locals if containers[name].shape}
    shared = written(loop.body) - owned - liveness.private_to(loop)
    if early_exit(loop) or not all(containers[name].shape for name in shared):
        return False
    uses: dict[str, set[Ref]] = defaultdict(set)
    for node in walk(loop.body):
        for ref in (ref for expr in expressions(node) for ref in refs(expr) if ref.name in shared):
            if ref.view or ZERO in containers[ref.name].strides:
                return False
            uses[ref.name].add(ref)
    return all(
        any(len(set(dimension)) == 1 and _tells_apart(dimension[0], loop) for dimension in dimensions)
        for dimensions in (zip(*(ref.index for ref in found), strict=True) for found in uses.values())
    )


def _tells_apart(index: Expr, loop: Loop) -> bool:
    if any(isinstance(part, Slice | Cast) for part in subexpressions(index)):
        return False
    linear = poly(index).linear_in(loop.var)
    return linear is not None and linear[0] != 0 and names(index).isdisjoint(written(loop.body))
