from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.expr import Expr, Ref, map_parts
from sdfgtool.ir.nodes import Block, Operation, Program, Statement
from sdfgtool.ir.tree import every, map_own_expressions, rewrite, splice, with_operations
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class ConsolidateEdges(Step):
    """Merges a block's duplicate access nodes, and the memlets by which one operation reads the same thing twice.

    Between two writes of a container, all reads share one access node: that of the first write, if the block has it.
    """

    block: Block

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        if (new := _consolidated(self.block)) is self.block:
            raise Refused("it has no duplicate access nodes or memlets")
        return Outcome(Context(replace(context.program, body=splice(context.program.body, new.id, [new]))))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(block) for block in every(Block, context.program.body) if _consolidated(block) is not block]


def consolidate_edges(program: Program, counts: Counter[str]) -> Program:
    def visit(node: Statement) -> list[Statement]:
        new = _consolidated(node) if isinstance(node, Block) else node
        counts["ConsolidateEdges"] += new is not node
        return [new]

    body = rewrite(program.body, visit)
    return program if body is program.body else replace(program, body=body)


def _consolidated(block: Block) -> Block:
    access_nodes: dict[str, int] = {}  # By container: the one that holds its present content.

    def consolidated(operation: Operation) -> Operation:
        memlets: dict[Ref, int | None] = {}
        is_target = True

        def read(expr: Expr) -> Expr:
            expr = map_parts(expr, read)
            if type(expr) is not Ref or expr.access is None:
                return expr
            ids = memlets.setdefault(expr, expr.memlet), access_nodes.setdefault(expr.name, expr.access)
            return expr if ids == (expr.memlet, expr.access) else Ref(expr.name, expr.index, expr.view, *ids)

        def operand(expr: Expr) -> Expr:
            nonlocal is_target
            new, is_target = map_parts(expr, read) if is_target else read(expr), False
            return new

        new = map_own_expressions(operation, operand)
        access_nodes.pop(new.target.name, None)
        if new.target.access is not None:
            access_nodes[new.target.name] = new.target.access
        return new

    return with_operations(block, map(consolidated, block.operations))
