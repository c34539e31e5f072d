from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.work import operations
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.expr import Expr, names, substitute
from sdfgtool.ir.nodes import Block, Effect, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import (
    every,
    flatten,
    is_innermost,
    map_bodies,
    map_expressions,
    mentioned,
    rewrite,
    with_children,
    written,
)
from sdfgtool.ir.typecheck import Containers, converted
from sdfgtool.transforms.step import Context, Outcome, Step

_DEAREST = 6  # In the units of `operations`: less than a division.


@dataclass(frozen=True)
class SinkScalars(Step):
    """Moves cheap floating-point values that stand between the loops of a nest into the statements that use them.

    The nests become more perfect, and the C++ compiler moves the values out again. Simplify removes the assignments.
    """

    def apply(self, context: Context) -> Outcome:
        program = context.program

        def sink(node: Statement) -> list[Statement]:
            if not isinstance(node, Loop) or is_innermost(node):
                return [node]
            return [map_bodies(node, lambda body: _sunk(body, program.containers))]

        if (body := rewrite(program.body, sink)) is program.body:
            raise Refused("no cheap value stands before an inner loop that uses it")
        return Outcome(Context(replace(program, body=body)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls()]


def _sunk(body: Sequence, containers: Containers) -> Sequence:
    flat, statements = flatten(body), list[Statement]()
    values: dict[str, Expr] = {}

    def forget(changed: frozenset[str]) -> None:
        for name, value in list(values.items()):
            layouts = (expr for each in names(value) for expr in containers[each].layout_exprs)
            if name in changed or not changed.isdisjoint(names(value, *layouts)):
                del values[name]

    for child in flat.children:
        if isinstance(child, Block):
            for operation in child.operations:
                forget(written(operation))
                target = containers[operation.target.name]
                if isinstance(operation, Tasklet) and not target.shape and target.dtype.is_float:
                    value = converted(substitute(operation.value, values), target.dtype, containers)
                    if target.name not in names(value) and operations(replace(operation, value=value)) <= _DEAREST:
                        values[target.name] = value
        else:
            forget(written(child))
            if isinstance(child, Loop) and mentioned(child) & values.keys() and _takes_values(child):
                child = map_bodies(child, lambda inner: map_expressions(inner, lambda expr: substitute(expr, values)))
        statements.append(child)
    return body if (changed := with_children(flat, statements)) is flat else changed


def _takes_values(loop: Loop) -> bool:
    """The operand of a library node or an effect must be a container, and a GPU cannot read the host's arrays."""
    if every(Effect, loop) or any(map(runs_on_gpu, every(Loop, loop))):
        return False
    return all(type(each) is Tasklet for block in every(Block, loop) for each in block.operations)
