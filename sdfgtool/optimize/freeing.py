"""Removes what hides that columns are independent: flags, guarded scalars, and loops over flat arrays."""

from __future__ import annotations

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.analysis.updates import update_op
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.expr import TRUE, names, parts
from sdfgtool.ir.nodes import If, Loop, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, is_innermost, owned_by, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.transforms.regions.invariants import split_condition
from sdfgtool.transforms.regions.privatizing import PrivatizeArray, PrivatizeScalar, guarded_scalars
from sdfgtool.transforms.regions.unflatten import LoopUnflattening
from sdfgtool.transforms.regions.unswitching import LoopUnswitching
from sdfgtool.transforms.regions.uses import uses_in

_MOST_TESTS = 3  # For one loop, since each doubles its code.


def privatize_temporaries(attempts: Attempts) -> None:
    for name in guarded_scalars(attempts.context):
        if attempts.apply(PrivatizeScalar(name)):
            attempts.remark("the program", f"gave each iteration its own {name}")
    for step in list(PrivatizeArray.candidates(attempts.context))[::-1]:
        if attempts.apply(PrivatizeArray(loop := attempts.context.loop(step.loop.id), step.array)):
            attempts.remark(attempts.nest_of(loop), f"gave each iteration of loop {loop.var} its own {step.array}")


def unflatten_loops(attempts: Attempts) -> None:
    """Gives each loop over a whole flat array the rows that the array's other subscripts step over."""
    flat = [each.loop for each in LoopUnflattening.candidates(attempts.context) if is_innermost(each.loop)]
    uses = uses_in(attempts.program.body.children) if flat else {}
    for loop in flat:
        rows = {
            tuple(each for each in term if names(each).isdisjoint(outer.var for outer in use.loops))
            for name in written(loop)
            for use in uses.get(name, ())
            if len(use.index) == 1 and not use.ref.slices
            for term in poly(use.index[0]).terms
        }
        for row in sorted(filter(None, rows), key=lambda row: (-len(row), list(map(spell, row)))):
            if product(row) != poly((inner := attempts.context.loop(loop.id)).stop):
                attempts.apply(LoopUnflattening(inner, product(row).expr()))


def unswitch_loops(attempts: Attempts) -> None:
    for loop_id in [
        loop.id for loop in every(Loop, attempts.program.body) if loop.kind == "for" and is_innermost(loop)
    ]:
        for _ in range(_MOST_TESTS):
            loop = attempts.loop(loop_id)
            if not loop or is_short(loop, attempts.containers) or not (found := _tying_branch(attempts, loop)):
                break
            branch, better = found
            if not (outcome := attempts.apply(LoopUnswitching(loop, branch))):
                break
            loop_id = outcome.results[better]
            attempts.remark(
                attempts.nest_of(attempts.context.loop(loop_id)), f"moved an invariant test out of {describe(loop)}"
            )


def _tying_branch(attempts: Attempts, loop: Loop) -> tuple[If, str] | None:
    """One under which the iterations share an element, and the outcome of its test under which they would not."""
    if not (branches := every(If, loop)):
        return None
    steady, changed = attempts.containers.keys() - written(loop), written(loop)
    for branch in branches:
        split = [split_condition(condition, steady) for condition in branch.conditions if condition != TRUE]
        if not split or any(fixed == TRUE for fixed, _ in split):
            continue
        own = attempts.context.liveness.private_to(loop) | owned_by(loop)
        shared = [
            {each.target for each in every(Tasklet, body) if not update_op(each, attempts.containers)}
            for body in branch.bodies
        ]
        shared = [
            {ref for ref in each if ref.name not in own and changed.isdisjoint(names(*parts(ref)))} for each in shared
        ]
        has_else = len(split) < len(shared)
        is_chain = not has_else and len(split) > 1 and all(rest == TRUE for _, rest in split)
        if is_chain and any(ref.is_scalar for ref in set.intersection(*shared)):
            return branch, "taken"
        if any(shared[: len(split)]) and not (has_else and shared[-1]):
            return branch, "skipped"
    return None
