"""Whether a loop will get SIMD lanes, and what it then costs."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil

from sdfgtool.analysis.simd.divergence import liveness_in
from sdfgtool.analysis.simd.fitness import unfit_for_lanes
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import const, names, refs, substitute
from sdfgtool.ir.nodes import Loop, Program, Sequence, Tasklet
from sdfgtool.ir.tree import early_exit, every, expressions, is_innermost, owned_by, touched, walk, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.model.core import (
    FEWEST_TRIPS,
    LEAST_GAIN,
    MERGING,
    MOST_LOOPS,
    START_AND_END,
    LaneCost,
    ragged_overhead,
    usual_vectors,
)
from sdfgtool.model.latency import longest_chain
from sdfgtool.model.machine import Machine

_MASKED = 1  # What such a tail costs on top, in whole groups of vectors.
_WIDEST_AT_FULL_RATE = 32  # Cores issue fewer vectors of more bytes.


def slots_in_lanes(
    loop: Loop,
    scalar: float,
    containers: Containers,
    trips: Mapping[int, float],
    sizes: Mapping[str, int],
    machine: Machine,
) -> float | None:
    """For one run, which takes `scalar` slots without. None if the back end will give it none."""
    if not loop.lanes and (trips[loop.id] < FEWEST_TRIPS or (loop.schedule == "sequential" and not is_innermost(loop))):
        return None
    if not loop.lanes and len(every(Loop, loop)) > MOST_LOOPS:
        return None
    declared = owned_by(loop).union(*(each.reductions for each in every(Loop, loop)))
    declared = declared.union(*[containers[name].layout_names for name in declared])
    containers = {name: containers[name] for name in touched(loop, containers) | declared}
    chosen = []
    if loop.kind == "for" and not loop.lanes:
        if not is_innermost(loop) or early_exit(loop):
            return None
        # What the loop only sets, such as the place of a maximum, is there for the code after it.
        read = names(*(expr for node in walk(loop) for expr in expressions(node)[isinstance(node, Tasklet) :]))
        chosen = selections(loop, liveness_in(loop, containers).private_to(loop) & read, containers)
        if not chosen and not _is_plain(loop, containers):
            return None
    if unfit_for_lanes(loop, containers):
        return None
    units = {name: const(1) for name in containers if sizes.get(name) == 1}
    units |= {name: const(each.assumed) for name, each in containers.items() if each.assumed is not None}
    if units:
        containers = {
            name: each.with_layout(lambda expr: simplify(substitute(expr, units))) for name, each in containers.items()
        }
    carried = {name for name in loop.reductions if not containers[name].shape}
    vectors = loop.lanes or usual_vectors(loop, len(chosen) + len(loop.reductions))
    draft = Draft(Program("", (), containers, Sequence((), id=0), last_private_id=-(1 << 40)))
    cost = LaneCost(loop, carried, draft, vectors, trips, machine.vector_bytes)
    slots = cost.per_iteration * (1.4 if machine.vector_bytes > _WIDEST_AT_FULL_RATE else 1)
    if not loop.lanes and (slots + ragged_overhead(loop)) * trips[loop.id] * LEAST_GAIN > scalar:
        return None
    width = cost.lanes * (1 if is_innermost(loop) else vectors)  # Around inner loops, the tail masks all vectors.
    padded = max(ceil(trips[loop.id] / width), 1) * width
    if padded > trips[loop.id] and not is_innermost(loop):
        padded += width * _MASKED
    merges = 2 + vectors if chosen else bool(loop.reductions)  # A search folds its values, then its places, and picks.
    return slots * padded + START_AND_END + MERGING * merges


def _is_plain(loop: Loop, containers: Containers) -> bool:
    """Whether no value evidently passes between iterations. Compilers check the rest at run time."""
    stored = {each.target for each in every(Tasklet, loop) if not each.target.is_scalar}
    if any(
        loop.var not in names(ref) or not all(each.is_scalar for each in refs(ref) if each != ref) for ref in stored
    ):
        return False
    scalars = {name for name in written(loop.body) if not containers[name].shape}
    return scalars <= liveness_in(loop, containers).private_to(loop) and not longest_chain(loop, containers)
