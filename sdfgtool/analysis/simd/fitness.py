"""What keeps a loop from having lanes, whatever its dependences."""

from __future__ import annotations

from sdfgtool.analysis.simd.normal_form import is_call
from sdfgtool.ir.expr import Cast, Const, Ref, names, subexpressions
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, Effect, Loop, Operation, Sequence, Tasklet
from sdfgtool.ir.tree import describe, every, expressions, mentioned, walk, written
from sdfgtool.ir.typecheck import Containers

_LAZY = ("select", "and", "or")
_LONGEST_TUPLE = 4


def suits_compilers(loop: Loop, containers: Containers) -> bool:
    """Whether it is straight code over narrow integers or over tuples, which compilers pack more tightly than lanes."""
    if not all(isinstance(child, Block) for child in loop.body.children):
        return False
    found = [part for node in walk(loop.body) for expr in expressions(node) for part in subexpressions(expr)]
    elements = [part for part in found if isinstance(part, Ref) and not part.is_scalar and loop.var in names(part)]
    slopes = [address(ref, containers[ref.name]).linear_in(loop.var) for ref in elements]
    is_floating = any(containers[name].dtype.is_float for name in loop.reductions)
    if is_floating or not all(slopes) or any(is_call(part) or getattr(part, "op", "") in _LAZY for part in found):
        return False
    stored = {each.target for each in every(Tasklet, loop)}
    has_tuples = any(
        ref in stored and slope and 1 < slope[0] <= _LONGEST_TUPLE for ref, slope in zip(elements, slopes, strict=True)
    )
    return has_tuples or (bool(elements) and all(containers[ref.name].dtype.size < 4 for ref in elements))


def unfit_for_lanes(loop: Loop, containers: Containers) -> str | None:
    for node in walk(loop.body):
        if isinstance(node, Effect | Operation) and not isinstance(node, Tasklet):
            return f"{describe(node)} cannot run in lanes"
        for array in (containers[name] for name in node.locals) if isinstance(node, Sequence) else ():
            if array.storage == "stream" or not names(*array.layout_exprs).isdisjoint(written(loop)):
                return f"its array {array.name} differs in size between iterations"
        if isinstance(node, Tasklet) and any(
            isinstance(part, Cast | Const) and part.dtype.is_narrow_float
            for expr in expressions(node)
            for part in subexpressions(expr)
        ):
            return "it computes in a float of fewer than 32 bits"
    narrow = sorted(name for name in mentioned(loop.body) if containers[name].dtype.is_narrow_float)
    return f"{narrow[0]} is {containers[narrow[0]].dtype}" if narrow else None
