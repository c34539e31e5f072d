"""How far apart in memory the elements of a loop's iterations lie."""

from __future__ import annotations

from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.typecheck import Containers


def distance(ref: Ref, loop: Loop, containers: Containers) -> int | None:
    """The elements from one iteration's to the next one's, with the assumed strides. None unless it is a number."""
    linear = as_assumed(address(ref, containers[ref.name]), containers).linear_in(loop.var)
    return linear[0] if linear else None
