"""What must hold before the iterations of loops that ran one after the other may be mixed."""

from __future__ import annotations

from itertools import permutations

from sdfgtool.analysis.dependences import Dependence
from sdfgtool.errors import Refused
from sdfgtool.ir.effects import both_act_outside
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import expressions, walk, written
from sdfgtool.transforms.loops.legality import require_all_iterations
from sdfgtool.transforms.step import Context


def require_interleavable(loops: list[Loop], context: Context) -> None:
    """No loop may change another's range, or a scalar that the other keeps between its iterations."""
    liveness = context.liveness
    for loop in loops:
        require_all_iterations(loop)
    for loop, other in permutations(loops, 2):
        require_no_shared_outside(loop, other)
        changed = written(loop)
        if header := changed & names(*expressions(other)):
            raise Refused(f"loop {loop.var} changes {min(header)}, which the range of loop {other.var} uses")
        kept = liveness.before[other.body.id] | (liveness.after[other.id] & written(other))
        used = written(other).union(*map(liveness.reads, walk(other))) - {other.var}
        if scalars := changed & used & kept:
            raise Refused(f"loop {loop.var} changes {min(scalars)}, whose value loop {other.var} needs")


def require_no_shared_outside(loop: Loop, other: Loop) -> None:
    if both_act_outside(loop, other):
        raise Refused(f"loop {loop.var} acts outside the program, and so does loop {other.var}")


def lead(context: Context, first: Loop, second: Loop, shared: int, later: bool = False) -> int | None:
    """See `Dependences.lead`; refuses where there is no bound."""
    found = context.dependences.lead(first, second, shared, later)
    if isinstance(found, Dependence):
        raise Refused(f"loop {second.var} can depend on an iteration of loop {first.var} any distance ahead: {found}")
    return found
