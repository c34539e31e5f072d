"""How loops walk through memory, which decides the order that is fastest."""

from __future__ import annotations

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.short_loops import SHORT, is_at_most
from sdfgtool.ir.nodes import Loop
from sdfgtool.transforms.step import Context


def array_accesses(loop: Loop, context: Context) -> list[Access]:
    return [access for access in context.dependences.accesses.by_loop[loop.id] if access.index]


def stride(access: Access, loop: Loop) -> int | None:
    """In elements; None if it is symbolic."""
    linear = access.address.linear_in(access.counter_of(loop.id).name)
    return linear and linear[0]


def count_strided(loop: Loop, accesses: list[Access]) -> int:
    """The accesses that would skip elements if the loop were innermost. In a short loop, all count."""
    return sum(is_at_most(loop, SHORT) or stride(access, loop) not in (-1, 0, 1) for access in accesses)


def reuses_writes(loop: Loop, accesses: list[Access]) -> bool:
    return {stride(access, loop) for access in accesses if access.is_write} == {0}
