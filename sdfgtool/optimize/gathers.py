"""Proposes orders and layouts for nests with indirect subscripts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from sdfgtool.analysis.distances import distance
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.expr import ONE, Expr, Ref, names, refs
from sdfgtool.ir.nodes import Loop, Node, Tasklet
from sdfgtool.ir.tree import describe, every, expressions, flatten, is_innermost, only_inner_loop, walk
from sdfgtool.optimize import search
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.graph.transients import free_arrays
from sdfgtool.transforms.loops.distribute import LoopDistribute
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.regions.addresses import HoistAddresses, repeated_gathers
from sdfgtool.transforms.regions.permute_layout import PermuteLayout
from sdfgtool.transforms.schedules.vectorize import VectorLanes


def order_gathers(attempts: Attempts, target: Target) -> None:
    """Ahead of fusion, which would tie the nests to the order that they have."""
    if not _gathers(attempts.program.body):
        return
    if flips := _flips(attempts):
        search.compete(attempts, target, None, {"transients with contiguous rows": partial(_flip, attempts, flips)})
    for loop in _along_rows(attempts):
        search.compete(attempts, target, loop, {f"loop {loop.var} innermost": partial(_sink, attempts, loop)})


def arrange_gathers(attempts: Attempts, target: Target) -> None:
    if _gathers(attempts.program.body) and any(_repeating_arithmetic(attempts)):
        candidates = {
            "tables of offsets, with lanes": partial(_hoist, attempts, True),
            "tables of offsets": partial(_hoist, attempts, False),
        }
        search.compete(attempts, target, None, candidates)


def _long_loops(attempts: Attempts) -> Iterator[Loop]:
    """Each as it is when its turn comes, unless a step has removed it by then."""
    for loop_id in [loop.id for loop in every(Loop, attempts.program.body) if not is_innermost(loop)]:
        if (loop := attempts.loop(loop_id)) and not loop.lanes and not is_short(loop, attempts.containers):
            yield loop


def _along_rows(attempts: Attempts) -> Iterator[Loop]:
    """The outer loops that walk contiguous rows of what their inner loops gather."""
    for loop in _long_loops(attempts):
        direct = _direct_gathers(loop)
        if direct and all(distance(ref, loop, attempts.containers) == 1 for ref in direct):
            yield loop


def _is_indirect(expr: Expr, loaded: set[str]) -> bool:
    return any(not ref.is_scalar or ref.name in loaded for ref in refs(expr))


def _gathers(node: Node) -> dict[Ref, set[str]]:
    """The elements of matrices and larger arrays that an index picks, each with the names on which that depends."""
    sources: dict[str, set[str]] = {}
    for each in every(Tasklet, node):
        if each.target.is_scalar and _is_indirect(each.value, set(sources)):
            sources[each.target.name] = _traced(names(each.value), sources)
    found = {}
    for ref in (ref for each in walk(node) for expr in expressions(each) for ref in refs(expr) if len(ref.index) > 1):
        if indirect := [index for index in ref.index if _is_indirect(index, set(sources))]:
            found[ref] = _traced(names(*indirect), sources)
    return found


def _traced(used: set[str], sources: dict[str, set[str]]) -> set[str]:
    return used.union(*(sources.get(name, ()) for name in used))


def _direct_gathers(loop: Loop) -> list[Ref]:
    """Those whose indices change in an inner loop, while this one moves along their rows."""
    inner = {each.var for each in every(Loop, loop.body)}
    found = _gathers(loop).items() if inner else ()
    return [ref for ref, used in found if loop.var in names(ref) - used and not inner.isdisjoint(used)]


def _flips(attempts: Attempts) -> dict[str, int]:
    """The gathered transients and their direct dimensions, if the arguments beside them are contiguous there."""
    containers, free, flips = attempts.containers, free_arrays(attempts.program), {}
    for loop in every(Loop, attempts.program.body):
        gathers = _gathers(loop)
        walked = {ref for node in walk(loop) for expr in expressions(node) for ref in refs(expr) if len(ref.index) > 1}
        walked = {ref for ref in walked if loop.var in names(ref) and not ref.view}
        if is_short(loop, containers) or not any(loop.var in names(ref) - used for ref, used in gathers.items()):
            continue
        if all(distance(ref, loop, containers) == 1 for ref in walked if ref.name not in free):
            for ref in (ref for ref in walked if ref.name in free and distance(ref, loop, containers) != 1):
                moving = [at for at, index in enumerate(ref.index) if loop.var in names(index)]
                if len(moving) == 1 and not _is_indirect(ref.index[moving[0]], set()):
                    flips[ref.name] = moving[0]
    return dict(sorted(flips.items()))


def _flip(attempts: Attempts, flips: dict[str, int]) -> None:
    """With the order that the new layouts call for."""
    for name, dimension in flips.items():
        if attempts.apply(PermuteLayout(name, dimension)):
            attempts.remark("the program", f"made dimension {dimension} of {name} contiguous")
    for loop in _along_rows(attempts):
        _sink(attempts, loop)


def _sink(attempts: Attempts, loop: Loop) -> None:
    """Through the long loops inside it. It keeps the lanes if short loops or sums over neighbours are left there."""
    body, containers = flatten(loop.body), attempts.containers
    long = [
        at
        for at, child in enumerate(body.children)
        if isinstance(child, Loop) and not is_short(child, containers) and not _is_ragged(child)
    ]
    if long and only_inner_loop(loop) and (outcome := attempts.apply(LoopInterchange(loop))):
        attempts.remark(
            attempts.nest_of(inner := attempts.context.loop(outcome.results["inner"])), f"moved loop {loop.var} inwards"
        )
        _sink(attempts, inner)
    elif long and len(body.children) > 1 and (outcome := attempts.apply(LoopDistribute(loop, long[0] or 1))):
        for part in ("first", "second"):
            _sink(attempts, attempts.context.loop(outcome.results[part]))
    elif not long and loop.kind == "map" and _gathers(loop):
        attempts.apply(VectorLanes(loop, 1 if is_innermost(loop) else 2))


def _is_ragged(loop: Loop) -> bool:
    """As over the neighbours in a list."""
    return loop.kind != "map" and any(_is_indirect(expr, set()) for expr in expressions(loop))


def _repeating_arithmetic(attempts: Attempts) -> Iterator[Loop]:
    """The loops that multiply the same indices by the same strides in each iteration."""
    for loop in _long_loops(attempts):
        gathers = repeated_gathers(loop, attempts.containers)
        if any(attempts.containers[each.ref.name].strides[at] != ONE for each in gathers for at in each.fixed):
            yield loop


def _hoist(attempts: Attempts, has_lanes: bool) -> None:
    for loop in _repeating_arithmetic(attempts):
        inner = {each.path[-1].id for each in repeated_gathers(loop, attempts.containers)}
        if not attempts.apply(HoistAddresses(loop)):
            continue
        attempts.remark(attempts.nest_of(loop), f"worked out the indirect subscripts ahead of {describe(loop)}")
        for each in map(attempts.context.loop, sorted(inner) if has_lanes else ()):
            if each.kind == "map" and not is_short(each, attempts.containers):
                attempts.apply(VectorLanes(each))
