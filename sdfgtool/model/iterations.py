"""How often a loop or a branch runs at a place, and what the integers hold inside it."""

from __future__ import annotations

from collections.abc import Iterator

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import names, negate, op, refs
from sdfgtool.ir.nodes import If, Loop, Sequence, Tasklet, While
from sdfgtool.ir.tree import expressions, walk, written
from sdfgtool.model.places import Integer, Line, Place, each_of, picked

UNKNOWN_TRIPS = 16


def trips_of(loop: Loop | While, place: Place) -> tuple[int, ...] | int:
    if isinstance(loop, While):
        return UNKNOWN_TRIPS
    step = int(place.number(loop.step) or 1)
    length = place.values(op("sub", loop.stop, loop.start))
    if length is None:
        length = place.values((poly(loop.stop) - loop.start).expr())
    if length is None:
        is_irregular = all(any(place.line(each).slopes) for each in (loop.start, loop.stop))
        return UNKNOWN_TRIPS if is_irregular else max(_reach(loop, place) // abs(step), 1)
    if isinstance(length, tuple):
        return tuple(max(-(-each // step), 0) for each in length)
    return max(-(-length // step), 0)


def _reach(loop: Loop, place: Place) -> int:
    """For a range that is read from data: the shortest extent that the loop walks along."""
    elements = (ref for node in walk(loop.body) for expr in expressions(node) for ref in refs(expr) if not ref.view)
    extents = (
        length
        for ref in elements
        for index, length in zip(ref.index, place.layout(ref.name).shape, strict=True)
        if loop.var in names(index) and all(each.is_scalar for each in refs(index)) and length < 1e12
    )
    return int(min(extents, default=UNKNOWN_TRIPS))


def place_inside(loop: Loop | While, used: list[str], trips: tuple[int, ...] | int, place: Place) -> Place:
    inside, picks, iterations = place.inside(used, trips)
    for name in written(loop) & inside.integers.keys():  # It may count the iterations.
        inside.assign(name, Integer(None, inside.integers[name].line.plus(Line.along(place.depth))))
    if isinstance(loop, Loop):
        starts, step = picked(place.values(loop.start), picks), int(place.number(loop.step) or 1)
        values = (
            None if starts is None else tuple(a + step * b for a, b in zip(each_of(starts), iterations, strict=True))
        )
        inside.assign(loop.var, Integer(values, place.line(loop.start).plus(Line.along(place.depth, step))))
    return inside


def branches_of(node: If, place: Place) -> Iterator[tuple[float, Sequence, Place]]:
    """Those that are ever taken, each with how often, and the place in it."""
    left, rest = 1.0, place
    for condition, body in zip(node.conditions, node.bodies, strict=True):
        share, inside = rest.where(condition)
        if inside:
            yield left * share, body, inside
        left *= 1 - share
        if left < 1e-9 or not (otherwise := rest.where(negate(condition))[1]):
            return
        rest = otherwise


def note_integer(tasklet: Tasklet, place: Place) -> None:
    if tasklet.target.is_scalar and not place.containers[tasklet.target.name].dtype.is_float:
        place.assign(tasklet.target.name, Integer(place.values(tasklet.value), place.line(tasklet.value)))
