"""Checks again, before a schedule is carried out, that the iterations of a loop may run at the same time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Set
from functools import cached_property

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.concurrency import Concurrency, concurrency
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.simd.selections import Selection
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.effects import shared_effect
from sdfgtool.ir.expr import ZERO, Cast, Expr, Ref, Slice, names, refs, subexpressions
from sdfgtool.ir.layout import overlaps_itself
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import early_exit, expressions, owned_by, walk, written
from sdfgtool.ir.typecheck import Containers


class Independence:
    def __init__(self, program: Program, liveness: Liveness) -> None:
        self.program, self.liveness = program, liveness
        self._answers: dict[tuple[int, bool], Concurrency] = {}

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences(collect(self.program))

    def concurrency(self, loop: Loop, selections: Collection[Selection] = ()) -> Concurrency:
        if shared := shared_effect(loop):
            return Concurrency(shared.reason)
        if self.is_plain(loop):
            return Concurrency(None)
        if (key := (loop.id, bool(selections))) not in self._answers:
            self._answers[key] = concurrency(loop, self.dependences, selections=selections)
        return self._answers[key]

    def is_plain(self, loop: Loop) -> bool:
        """Whether its iterations are seen to be independent without the dependence analysis."""
        return _has_own_elements(loop, self.program.containers, self.liveness)


def _has_own_elements(loop: Loop, containers: Containers, liveness: Liveness) -> bool:
    shared = written(loop.body) - owned_by(loop) - liveness.private_to(loop)
    return not early_exit(loop) and keeps_to_own_layers(loop, shared, containers)


def keeps_to_own_layers(loop: Loop, shared: Set[str], containers: Containers) -> bool:
    """Whether these are all arrays of which each iteration touches a layer of its own."""
    if not all(containers[name].shape and not overlaps_itself(containers[name]) for name in shared):
        return False
    uses: dict[str, set[Ref]] = defaultdict(set)
    for node in walk(loop.body):
        for ref in (ref for expr in expressions(node) for ref in refs(expr) if ref.name in shared):
            if not ref.has_own_layout or ZERO in (ref.view or containers[ref.name]).strides:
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
