"""How far each access stays inside its array, as expressions in the integer arguments.

Where no margin of an access is negative, it needs no closer look at those sizes, and so no isl.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from copy import copy
from functools import lru_cache

from sdfgtool.analysis.accesses import Access, Accesses, Frame, Scope
from sdfgtool.analysis.bounds import Interval, Values, limits_of
from sdfgtool.analysis.extremes import alternatives, bound_over
from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import Poly, evaluate, maximum, poly
from sdfgtool.ir.expr import Expr, Op, Ref, const, names, operands_of, substitute

_UNBOUNDED = const(-1)
_CACHED = 1 << 12  # The accesses of a nest ask much the same.
_largest = lru_cache(maxsize=_CACHED)(maximum)


class Margins:
    """`lengths` are those of the bare pointers, as for `outside_at`."""

    def __init__(self, accesses: Accesses) -> None:
        self._accesses = accesses
        self._of: dict[Expr, list[Access]] = defaultdict(list)
        program = accesses.program
        scalars = (program.containers[name] for name in program.arguments)
        integers = {each.name for each in scalars if not each.dtype.is_float and not each.shape}
        known: dict[tuple[int, Expr, Expr | None], list[Expr]] = {}
        for access in accesses.all:
            limits = limits_of(access, accesses, {})
            if None in program.containers[access.ref.name].shape and access.ref.name in program.arguments:
                limits[-1] = limits[-1][0], Ref(_length_of(access.ref.name))
            for index, extent in limits:
                if (question := (id(access.scope), index, extent)) not in known:
                    known[question] = _margins(access.scope, index, extent, integers)
                for margin in known[question]:
                    self._of[margin].append(access)

    def doubtful(self, values: Values, lengths: Values) -> Accesses:
        """The accesses that have a negative margin, in the program's order."""
        values = _with_lengths(values, lengths)
        found = {access for margin, own in self._of.items() if _value(margin, values) < 0 for access in own}
        narrowed = copy(self._accesses)
        narrowed.all = [access for access in self._accesses.all if access in found] if found else []
        return narrowed

    def narrow(self, ranges: Mapping[str, Interval], values: Values, lengths: Values) -> dict[str, Interval]:
        """Ranges around some of the values, within which each access is as safe as it is at the values."""
        narrowed, pinned = dict(ranges), set[str]()
        for access in self.doubtful(values, lengths).all:
            pinned |= names(*_deciding(access, self._accesses))
        values = _with_lengths(values, lengths)
        for margin in self._of:
            if not (used := names(margin)) & ranges.keys() - pinned or _value(margin, values) < 0:
                continue
            fixed = {name: const(values[name]) for name in used if name not in ranges or name in pinned}
            for part in _sufficient(poly(substitute(margin, fixed)), values):
                free = names(part.expr())
                if len(free) != 1 or not (linear := part.linear_in(name := min(free))):
                    pinned |= free
                    continue
                (low, high), slope, rest = narrowed[name], linear[0], linear[1].constant or 0
                narrowed[name] = (max(low, -(rest // slope)), high) if slope > 0 else (low, min(high, rest // -slope))
        return {name: own for name, own in narrowed.items() if name not in pinned}


def _length_of(pointer: str) -> str:
    return f"len({pointer})"


def _with_lengths(values: Values, lengths: Values) -> Values:
    return {**values, **{_length_of(name): length for name, length in lengths.items()}}


def _value(margin: Expr, values: Values) -> int:
    with suppress(InvalidProgram):  # A division by zero.
        if (value := evaluate(margin, values)) is not None:
            return value
    return -1


def _margins(scope: Scope, index: Expr, extent: Expr | None, integers: Set[str]) -> list[Expr]:
    """Those that may be negative. An index that depends on data has none, since nothing is known of it."""
    known = set(integers)
    for frame in scope.frames:
        if names(frame.start, frame.stop) <= known:
            known.add(frame.atom)
    if not names(index) <= known:
        return []
    margins = []
    for room in (poly(index), *([poly(extent) - index - 1] if extent else [])):
        if _is_safe(plain := _lowest(room, scope.frames)):
            continue
        # A guard that holds says that something is not negative. It is enough that the room is at least as large.
        used = names(room.expr())
        guards = (each for each in _not_negative(scope.guards) if used & (own := names(each.expr())) and own <= known)
        bounds = [
            each for each in (plain, *(_lowest(room - guard, scope.frames) for guard in guards)) if each is not None
        ]
        if not any(map(_is_safe, bounds)):
            margins.append(_largest(*bounds) if bounds else _UNBOUNDED)
    return margins


@lru_cache(maxsize=_CACHED)
def _is_safe(bound: Poly | None) -> bool:
    """At all sizes."""
    if bound is None:
        return False
    options = (alternatives(part, "max") for part in alternatives(bound, "min"))
    return all(any((each.constant is not None and each.constant >= 0) for each in own) for own in options)


@lru_cache(maxsize=_CACHED)
def _lowest(value: Poly, frames: tuple[Frame, ...]) -> Poly | None:
    return bound_over(value, frames, upper=False)


def _not_negative(guards: Iterable[Expr]) -> Iterator[Poly]:
    for guard in guards:
        for condition in operands_of("and", guard):
            match condition:
                case Op("ge" | "gt" as kind, (high, low)) | Op("le" | "lt" as kind, (low, high)):
                    yield poly(high) - low - (kind in ("gt", "lt"))
                case Op("eq", (left, right)):
                    yield from (poly(left) - right, poly(right) - left)


def _sufficient(margin: Poly, values: Values) -> Iterator[Poly]:
    """Polynomials that are not negative at the values, and that keep the margin so as long as they all stay so."""
    if len(parts := alternatives(margin, "min")) > 1:
        for part in parts:
            yield from _sufficient(part, values)
    elif len(parts := alternatives(margin, "max")) > 1:
        holding = (part for part in parts if _value(part.expr(), values) >= 0)
        yield from _sufficient(min(holding, key=lambda part: len(names(part.expr()))), values)
    else:
        yield margin


def _deciding(access: Access, accesses: Accesses) -> Iterator[Expr]:
    """All that decides whether it leaves its array."""
    yield from (each for limit in limits_of(access, accesses, {}) for each in limit if each)
    yield from (each for frame in access.scope.frames for each in (frame.start, frame.stop, frame.step))
    yield from access.scope.guards
