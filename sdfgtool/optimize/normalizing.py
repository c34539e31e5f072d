"""Brings the spellings of one algorithm to one form.

A solver in slices has a scalar for each dot product, a copy of each divisor, and loops that count from 0. In plain
loops it updates its matrix in place, and its loops' variables are the subscripts. Only that form can be tiled.
"""

from __future__ import annotations

from collections.abc import Iterator

from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Node
from sdfgtool.ir.tree import every, mentioned, outermost_loops, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.shapes import deepest, is_dense, tasklets
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.accumulate_in_place import AccumulateInPlace
from sdfgtool.transforms.affine.reload_scalar import ReloadScalar, loaded_before_loops
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.loops.shift import LoopShift

_MOST_LOOPS = 30  # A larger nest is an application, which may have solvers in it.


def normalize(attempts: Attempts, target: Target) -> None:
    """It comes after fusion, which turns the vectors that slices make into scalars."""
    start = attempts.state
    for nest in list(_solvers(attempts.program.body, attempts)):
        with attempts.trying("normalizing", nest):
            for loop_id in [loop.id for loop in every(Loop, nest)]:
                _reload_scalars(loop_id, attempts)
            for loop_id in [loop.id for loop in every(Loop, nest.body)]:
                _accumulate_in_place(loop_id, nest, attempts)
                _count_subscripts(loop_id, nest, attempts)
    if attempts.state is not start:
        attempts.apply(Simplify())


def _solvers(node: Node, attempts: Attempts) -> Iterator[Loop]:
    for loop in outermost_loops(node):
        if len(every(Loop, loop)) > _MOST_LOOPS:
            yield from _solvers(loop, attempts)
        elif _is_solver(loop, attempts):
            yield loop


def _is_solver(nest: Loop, attempts: Attempts) -> bool:
    """A product that reads its own results."""
    if any(loop.proven or loop.lanes for loop in every(Loop, nest)) or not is_dense(nest, attempts.containers):
        return False
    operands = (
        ref for each in deepest(nest, attempts.containers) for ref in each.elements if ref != each.tasklet.target
    )
    return nest.kind == "for" and any(ref.name in written(nest) for ref in operands)


def _reload_scalars(outer_id: int, attempts: Attempts) -> None:
    for loop, name in loaded_before_loops(attempts.context.loop(outer_id), attempts.context):
        attempts.apply(ReloadScalar(attempts.context.loop(loop.id), name))


def _accumulate_in_place(loop_id: int, nest: Loop, attempts: Attempts) -> None:
    loop = attempts.context.loop(loop_id)
    if any(attempts.containers[name].shape for name in mentioned(loop) & written(nest)):
        for name in (name for name in sorted(written(loop)) if _is_accumulator(name, loop, attempts)):
            if attempts.apply(AccumulateInPlace(attempts.context.loop(loop_id), name)):
                attempts.remark(attempts.nest_of(loop), f"had loop {loop.var} accumulate in place, without {name}")


def _is_accumulator(name: str, loop: Loop, attempts: Attempts) -> bool:
    scalar = attempts.containers[name]
    return not scalar.shape and scalar.dtype.is_float and name not in attempts.context.liveness.private_to(loop)


def _count_subscripts(loop_id: int, nest: Loop, attempts: Attempts) -> None:
    loop = attempts.context.loop(loop_id)
    offsets = set(_offsets(loop, attempts))
    moving = {Poly({term: factor for term, factor in each.terms.items() if term}) for each in offsets}
    if len(moving) == 1 and names(next(iter(moving)).expr()) & written(nest):
        attempts.apply(LoopShift(loop, (-min(offsets, key=lambda each: each.terms.get((), 0))).expr()))


def _offsets(loop: Loop, attempts: Attempts) -> Iterator[Poly]:
    """What the subscripts add to its variable. Flat ones tell nothing."""
    for placed in tasklets(loop, attempts.containers):
        for index in (index for ref in placed.elements for index in ref.index if loop.var in names(index)):
            slope, rest = poly(index).linear_in(loop.var) or (0, poly(0))
            is_plain = slope == 1 and all(len(term) <= 1 for term in rest.terms)
            yield rest if is_plain and names(rest.expr()).isdisjoint(written(loop)) else poly(0)
