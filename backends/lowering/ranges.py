"""What several passes ask about loops and their ranges."""

from __future__ import annotations

from sdfgtool.ir.algebra import iterations, poly
from sdfgtool.ir.expr import Expr, operands_of
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import every

_MANY_LOOPS = 40


def is_long(program: Program) -> bool:
    """If so, no single loop is worth the time that further copies of its body take to compile."""
    return len(every(Loop, program.body)) > _MANY_LOOPS


def trips(loop: Loop) -> Expr:
    return iterations(loop.start, loop.stop, loop.step)


def value_at(loop: Loop, count: Expr) -> Expr:
    """Of its variable, after so many iterations."""
    return (poly(loop.step) * count + loop.start).expr()


def tile_length(loop: Loop) -> int | None:
    """A constant bound on the distance from its start to its stop."""
    ends = ((start, stop) for start in operands_of("max", loop.start) for stop in operands_of("min", loop.stop))
    lengths = ((poly(stop) - start).constant for start, stop in ends)
    return min((abs(length) for length in lengths if length is not None), default=None)
