"""What keeps a loop from having lanes, whatever its dependences."""

from __future__ import annotations

from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Const, names, subexpressions
from sdfgtool.ir.nodes import Effect, Loop, Operation, Sequence, Tasklet
from sdfgtool.ir.tree import describe, expressions, mentioned, walk, written
from sdfgtool.ir.typecheck import Containers


def unfit_for_lanes(loop: Loop, containers: Containers) -> str | None:
    for node in walk(loop.body):
        if isinstance(node, Effect | Operation) and not isinstance(node, Tasklet):
            return f"{describe(node)} cannot run in lanes"
        for array in (containers[name] for name in node.locals) if isinstance(node, Sequence) else ():
            if array.storage == "stream" or not names(*array.layout_exprs).isdisjoint(written(loop)):
                return f"its array {array.name} differs in size between iterations"
        if isinstance(node, Tasklet) and any(
            type(part) in (Cast, Const) and getattr(part, "dtype", None) is DType.float16
            for expr in expressions(node)
            for part in subexpressions(expr)
        ):
            return "it computes in float16"
    narrow = sorted(name for name in mentioned(loop.body) if containers[name].dtype is DType.float16)
    return f"{narrow[0]} is float16" if narrow else None
