"""Tells the loops that are known to have only a few iterations."""

from __future__ import annotations

from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.typecheck import Containers

SHORT = 7  # Too few iterations for a vector.


def is_at_most(loop: Loop, length: int) -> bool:
    trips = trip_count(loop.start, loop.stop, loop.step).constant
    return trips is not None and trips <= length


def is_short(loop: Loop, containers: Containers) -> bool:
    """At the assumed values."""
    trips = as_assumed(trip_count(loop.start, loop.stop, loop.step), containers).constant
    return trips is not None and trips <= SHORT
