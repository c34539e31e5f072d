"""The loops in which two accesses with the same subscripts must be in the same iteration, to touch one element."""

from __future__ import annotations

from collections.abc import Callable

from sdfgtool.analysis.accesses import Accesses, Frame
from sdfgtool.analysis.extremes import alternatives
from sdfgtool.ir.algebra import Poly, direction, poly
from sdfgtool.ir.expr import Expr, Op, names


def never_meet(subscripts: list[Poly], frames: tuple[Frame, ...], order: str, shared: int, accesses: Accesses) -> bool:
    """Whether the subscripts that both have pin a frame in which the order wants them to differ. Spares loading isl."""
    apart = {frame.atom for frame, relation in zip(frames, order, strict=False) if relation in "<>"}
    return bool(apart and subscripts) and not apart.isdisjoint(_pinned(subscripts, frames, shared, accesses))


def _pinned(alike: list[Poly], frames: tuple[Frame, ...], shared: int, accesses: Accesses) -> set[str]:
    """The atoms of those frames, given that the outermost `shared` loops agree.

    One leads to another: in `f[d, (i + shift[d]) % N]`, the same d means the same shift, and so the same i.
    """
    found: set[str] = set()

    def agrees(expr: Expr) -> bool:
        return all(name in found or accesses.depths.get(name, 0) <= shared for name in names(expr))

    while more := {
        frame.atom
        for frame in frames
        if frame.atom not in found
        and any(_tells_apart(index, frame, agrees) for index in alike if frame.atom in names(index.expr()))
    }:
        found |= more
    return found


def _tells_apart(index: Poly, frame: Frame, agrees: Callable[[Expr], bool]) -> bool:
    if linear := index.linear_in(frame.atom):
        return linear[0] != 0 and agrees(linear[1].expr())
    moving = [monomial for monomial in index.terms if not all(map(agrees, monomial))]
    match moving:
        case [(Op("mod" | "trem", (dividend, period)),)] if agrees(period):
            slope, rest = poly(dividend).linear_in(frame.atom) or (0, poly(0))
            return abs(slope) == 1 and agrees(rest.expr()) and _spans_one_period(frame, period, agrees)
    return False


def _spans_one_period(frame: Frame, period: Expr, agrees: Callable[[Expr], bool]) -> bool:
    lengths = alternatives((poly(frame.stop) - frame.start) * direction(frame.step), "min")
    excesses = ((length - period).constant for length in lengths)
    return agrees(frame.start) and agrees(frame.stop) and any(each is not None and each <= 0 for each in excesses)
