"""Subscripts that follow a loop's counter except near its ends, as `(i + 1) % N` and `max(i - 1, 0)` do."""

from __future__ import annotations

from typing import NamedTuple

from sdfgtool.ir.algebra import OPERATORS, Poly, poly
from sdfgtool.ir.expr import COMPARISONS, Op, Ref, names

WIDEST_BOUNDARY = 16  # Rows. Boundary code runs on one thread.


class Detour(NamedTuple):
    """From position `first` to `last`, the subscript may instead be anything from `lowest` to `highest`."""

    first: Poly
    last: Poly
    lowest: Poly
    highest: Poly
    is_at_far_end: bool


class Course(NamedTuple):
    """The subscript is `offset` plus the position, but for the detours."""

    offset: Poly
    detours: tuple[Detour, ...] = ()


def is_near(distance: Poly) -> bool:
    return distance.constant is not None and abs(distance.constant) <= WIDEST_BOUNDARY


def course_of(index: Poly, counter: str, start: Poly, length: Poly) -> Course | None:
    """For a counter that takes `length` values from `start` on. Its position counts them from 0.

    A remainder is taken to wrap at most once. If it wraps more often, its detours leave no position between them.
    """

    def line(value: Poly) -> tuple[int, Poly] | None:
        linear = value.linear_in(counter)
        return linear and (linear[0], linear[1] + start * linear[0])

    if straight := line(index):
        return Course(straight[1]) if straight[0] == 1 else None
    atom = next(monomial for monomial in index.terms if monomial != (Ref(counter),) and counter in names(*monomial))
    rest = index - Poly({atom: 1})
    match atom:
        case (Op("mod" | "trem" as kind, (dividend, divisor)),) if counter not in names(divisor):
            slope, first = line(poly(dividend)) or (0, poly(0))
            turns = next((count for count in (0, 1, 2) if is_near(first - poly(divisor) * count)), None)
            if slope != 1 or turns is None or (kind == "trem" and not turns and (first.constant or 0) < 0):
                return None
            usual = poly(dividend) - poly(divisor) * turns
            switches = [(usual, "lt", usual + divisor, usual), (usual - divisor, "ge", usual - divisor, usual)]
        case (Op("min" | "max" as kind, (left, right)),):
            switches = [(poly(left) - right, "lt" if kind == "min" else "gt", poly(left), poly(right))]
        case (Op("select", (Op(test, (left, right)), yes, no)),) if test in COMPARISONS:
            switches = [(poly(left) - right, test, poly(yes), poly(no))]
        case _:
            return None
    offsets, detours = set(), []
    for tested, test, if_true, if_false in switches:
        slope, value = line(tested) or (0, poly(0))
        turn = value * -slope  # The position at which the tested value is 0.
        is_far = not is_near(turn)
        if abs(slope) != 1 or (is_far and not is_near(turn - length)):
            return None
        holds = OPERATORS[test](-slope if is_far else slope, 0)
        inner, outer = (line(rest + each) for each in ((if_true, if_false) if holds else (if_false, if_true)))
        if not inner or not outer or inner[0] != 1 or outer[0] not in (-1, 0, 1):
            return None
        offsets.add(inner[1])
        ends = (turn, length - 1) if is_far else (poly(0), turn)
        if ((ends[1] - ends[0]).constant or 0) >= 0:
            lowest, highest = [outer[1] + each * outer[0] for each in ends][:: outer[0] or 1]
            detours.append(Detour(*ends, lowest, highest, is_far))
    return Course(offsets.pop(), tuple(detours)) if len(offsets) == 1 else None
