"""Brings the spellings of one algorithm to one form.

A solver in slices has a scalar for each dot product, a copy of each divisor, and loops that count from 0. In plain
loops it updates its matrix in place, and its loops' variables are the subscripts. Only that form can be tiled.
"""

from __future__ import annotations

from collections.abc import Iterator

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Ref, names, substitute
from sdfgtool.ir.nodes import Loop, Node, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import every, mentioned, outermost_loops, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.shapes import deepest, has_high_reuse, tasklets
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.accumulate_in_place import AccumulateInPlace
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.model import Model, Unit
from sdfgtool.transforms.affine.reload_scalar import ReloadScalar, loaded_before_loops
from sdfgtool.transforms.graph.simplify import Simplify
from sdfgtool.transforms.loops.join import LoopJoin, joinable
from sdfgtool.transforms.loops.shift import LoopShift
from sdfgtool.transforms.schedules.parallelize import Parallelize
from sdfgtool.transforms.step import refusing_when_stuck

_MOST_LOOPS = 30  # A larger nest is an application, which may have solvers in it.


def normalize(attempts: Attempts, target: Target) -> None:
    """It runs again after fusion, which makes scalars of the slices' vectors."""
    start = attempts.state
    for nest in list(_solvers(attempts.program.body, attempts)):
        with attempts.trying("normalizing", nest):
            for loop_id in [loop.id for loop in every(Loop, nest)]:
                _reload_scalars(loop_id, attempts)
            for loop_id in [loop.id for loop in every(Loop, nest.body)]:
                _accumulate_in_place(loop_id, nest, attempts)
                _count_subscripts(loop_id, nest, attempts)
            _look_right(attempts.context.loop(nest.id), attempts)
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
    if any(loop.is_scheduled or loop.lanes for loop in every(Loop, nest)) or not has_high_reuse(
        nest, attempts.containers
    ):
        return False
    operands = (
        ref for each in deepest(nest, attempts.containers) for ref in each.elements if ref != each.tasklet.target
    )
    return nest.kind == "for" and any(ref.name in written(nest) for ref in operands)


def _reload_scalars(outer_id: int, attempts: Attempts) -> None:
    for loop, name in loaded_before_loops(attempts.context.loop(outer_id), attempts.context):
        attempts.apply(ReloadScalar(attempts.context.loop(loop.id), name))


def _accumulate_in_place(loop_id: int, nest: Loop, attempts: Attempts) -> None:
    """Only a sum over the array that it goes to. Any other can be expanded, which leaves its layout free."""
    loop = attempts.context.loop(loop_id)
    stores = (each for each in every(Tasklet, nest) if each.target.index and each.target.name in mentioned(loop))
    for name in sorted(written(loop) & names(*(each.value for each in stores))):
        if _is_accumulator(name, loop, attempts) and attempts.apply(AccumulateInPlace(loop, name)):
            loop = attempts.context.loop(loop_id)
            attempts.remark(attempts.nest_of(loop), f"had loop {loop.var} accumulate in place, without {name}")


def _is_accumulator(name: str, loop: Loop, attempts: Attempts) -> bool:
    scalar = attempts.containers[name]
    return not scalar.shape and scalar.dtype.is_float and name not in attempts.context.liveness.private_to(loop)


def _count_subscripts(loop_id: int, nest: Loop, attempts: Attempts) -> None:
    """Shifts the loop by outer counters, if that makes its subscripts shorter. Flat ones show it only in its range."""
    loop = attempts.context.loop(loop_id)
    outer = written(nest) - written(loop)
    elements = (ref for each in tasklets(loop, attempts.containers) for ref in each.elements)
    subscripts = [index for ref in elements for index in ref.index if loop.var in names(index)]
    shrinking = Poly({term: -factor for term, factor in poly(loop.stop).terms.items() if names(*term) <= outer})
    shifts = [
        each for each in (shrinking, *(poly(index) - Ref(loop.var) for index in subscripts)) if _counts(each, outer)
    ]

    def terms(shift: Poly) -> int:
        values = {loop.var: (poly(Ref(loop.var)) - shift).expr()}
        return sum(len(poly(substitute(index, values)).terms) for index in subscripts)

    if (best := min((poly(0), *shifts), key=terms)).terms:
        attempts.apply(LoopShift(loop, (-best).expr()))


def _counts(shift: Poly, counters: frozenset[str]) -> bool:
    return any(shift.terms) and names(shift.expr()) <= counters and all(len(term) <= 1 for term in shift.terms)


def _look_right(nest: Loop, attempts: Attempts) -> None:
    """By rows or columns, an elimination has a sum for each triangle. With the sums' loop outermost they are one."""
    sums, before = deepest(nest, attempts.containers), attempts.state
    if [(len(each.loops), each.tasklet.target.name) for each in sums] != [(3, sums[0].tasklet.target.name)] * 2:
        return
    try:
        with refusing_when_stuck():
            units = Model(nest, attempts.context).units
    except Refused:
        return
    order = "; ".join(f"{unit.key}: {_step_of(unit, units[:at])}" for at, unit in enumerate(units))
    name, outcome = attempts.nest_of(nest), attempts.apply(AffineSchedule(nest, order))
    for loop in map(attempts.context.loop, outcome.selections["loops"] if outcome else ()):
        if any(attempts.apply(LoopJoin(*pair)) for pair in joinable(loop.body)):
            attempts.apply(Parallelize(attempts.context.loop(loop.id)))
            attempts.remark(name, "made the sums over both triangles one update of the trailing matrix")
            return
    attempts.state = before


def _step_of(unit: Unit, earlier: list[Unit]) -> str:
    """A term comes in the step that is its number, and what follows a sum in the step after its last term."""
    variables = [loop.var for loop in unit.loops]
    if len(variables) == 3:
        subscripts = every(Tasklet, unit.body)[-1].target.index
        return ", ".join([variables[2], "3", *(map(spell, subscripts) if len(subscripts) == 2 else variables[:2])])
    sums = [each for each in earlier if len(each.loops) == 3 and each.loops[:-1] == unit.loops]
    return ", ".join([spell(sums[-1].loops[-1].stop) if sums else "-1", str(len(variables)), *variables])
