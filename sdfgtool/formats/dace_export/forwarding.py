"""Folds scalar temporaries into their uses, as far as that costs no source line."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.forwarding import Forwarder, Read, straightened
from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import If, Loop, Operation, Program, Tasklet
from sdfgtool.ir.tree import every


def forward_within_lines(program: Program) -> Program:
    """A value still moves to another line where a subscript, a condition or the update of a reduction needs it."""
    return _LineKeeper(replace(program, body=straightened(program))).run()


class _LineKeeper(Forwarder):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.partial_results = {name for loop in every(Loop, program.body) for name in loop.reductions}
        for tasklet in every(Tasklet, program.body):
            if tasklet.target.is_scalar and not self.partial_results.isdisjoint(names(tasklet.value)):
                self.partial_results.add(tasklet.target.name)

    def movable(
        self, definition: Operation, uses: list[Read], nodes: dict[int, Operation | If], next_write: dict[str, int]
    ) -> Expr | None:
        is_needed = definition.target.name in self.partial_results or any(
            use.subscript or isinstance(nodes[use.position], If) for use in uses
        )
        stays = not definition.source or any(nodes[use.position].source == definition.source for use in uses)
        return super().movable(definition, uses, nodes, next_write) if is_needed or stays else None
