"""What becomes of the dependences under a timetable: each must be carried forwards by some loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import islpy
from islpy import dim_type

from sdfgtool.errors import Refused
from sdfgtool.transforms.affine.model import Conflicts
from sdfgtool.transforms.affine.timetable import Slot


@dataclass(frozen=True)
class Carried:
    """Instances of two slots touch one element, and `time` is the first of their times that differs."""

    source: Slot
    sink: Slot
    time: int
    container: str
    commutes: bool


def carried(slots: list[Slot], conflicts: list[Conflicts]) -> list[Carried]:
    """Between the slots as they were before any jam, and within each jam. Refuses if a dependence would be reversed.

    A jam cuts its loop in three, and moves it outwards in the middle part. That keeps every dependence which does not
    run backwards in that loop, and testing this takes far less time than testing the parts.
    """
    origins = list(dict.fromkeys(slot.origin for slot in slots))
    jams = {slot.origin: slot for slot in slots if slot.jam}
    found: list[Carried] = []
    known: dict[int, list[Carried]] = {}
    for conflict in conflicts:
        if id(conflict.pairs) not in known:
            known[id(conflict.pairs)] = list(_carried(origins, list(jams.values()), conflict))
        found += (replace(each, container=conflict.container) for each in known[id(conflict.pairs)])
    return found


def _carried(origins: list[Slot], jams: list[Slot], conflict: Conflicts) -> Iterator[Carried]:
    for source, sink, pairs in _between(product(origins, origins), conflict.pairs):
        timed = pairs.apply_domain(source.times).apply_range(sink.times)
        yield from _carriers(source, sink, pairs, timed, conflict)
        for boxes in () if conflict.commute else jams:
            _require_forward_lanes(boxes, timed, conflict.container)
    for boxes, _, pairs in _between(((slot, slot) for slot in jams), conflict.pairs):
        yield from _carriers(boxes, boxes, pairs, pairs.apply_domain(boxes.times).apply_range(boxes.times), conflict)


def _between(slots: Iterable[tuple[Slot, Slot]], pairs: islpy.UnionMap) -> Iterator[tuple[Slot, Slot, islpy.Map]]:
    relations: list[islpy.Map] = []
    pairs.foreach_map(relations.append)
    by_units = {(each.get_tuple_name(dim_type.in_), each.get_tuple_name(dim_type.out)): each for each in relations}
    for source, sink in slots:
        if (relation := by_units.get((source.unit.name, sink.unit.name))) is not None:
            yield source, sink, relation


def _carriers(source: Slot, sink: Slot, pairs: islpy.Map, timed: islpy.Map, conflict: Conflicts) -> Iterator[Carried]:
    for time in range(timed.dim(dim_type.out)):
        is_reversed = not timed.order_gt(dim_type.in_, time, dim_type.out, time).is_empty()
        if is_reversed and not conflict.commute:
            break
        if is_reversed or not timed.order_lt(dim_type.in_, time, dim_type.out, time).is_empty():
            yield Carried(source, sink, time, conflict.container, conflict.commute)
        if (timed := timed.equate(dim_type.in_, time, dim_type.out, time)).is_empty():
            return
    if not conflict.commute:
        point = pairs.intersect(source.times.lex_ge_map(sink.times)).wrap().sample_point()
        values = (point.get_coordinate_val(dim_type.set, at) for at in range(point.get_space().dim(dim_type.set)))
        first, second = (
            f"({', '.join(f'{loop.var}={next(values)}' for loop in slot.unit.loops)}) of {slot.unit.key}"
            for slot in (source, sink)
        )
        raise Refused(
            f"iteration {second} would no longer follow {first}, on which it may depend in {conflict.container}"
        )


def _require_forward_lanes(boxes: Slot, timed: islpy.Map, container: str) -> None:
    assert boxes.jam
    first, length = boxes.jam.first, timed.dim(dim_type.out)
    for time in range(first):
        timed = timed.equate(dim_type.in_, time, dim_type.out, time)
    around = boxes.origin.times.range().project_out(dim_type.set, first, length - first)
    timed = timed.intersect_domain(around.add_dims(dim_type.set, length - first))
    if not timed.order_gt(dim_type.in_, boxes.jam.loop, dim_type.out, boxes.jam.loop).is_empty():
        raise Refused(f"jamming {boxes.unit.key} would reverse a dependence in {container}")
