from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref, Slice, const, names, op, parts
from sdfgtool.ir.nodes import Block, Contraction, Loop, Program, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, expressions, flatten, splice
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.einsum.accumulation import block_of
from sdfgtool.transforms.fusion.neighbours import line_of
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class FoldZeroing(Step):
    """Removes the nest that clears a product's target just before it, and has the product overwrite the target."""

    product: Contraction

    RESULTS = {"product": "the product itself"}

    def apply(self, context: Context) -> Outcome:
        node, program = self.product, context.program
        block = block_of(node, program)
        line = line_of(program, block)
        earlier = line[: [each.id for each in line].index(block.id)]
        if block.operations[0].id != node.id or not earlier or not isinstance(nest := earlier[-1], Loop):
            raise Refused("no loop comes directly before it")
        if node.beta != ONE or node.target.name in names(*expressions(node)[1:], *parts(node.target)):
            raise Refused(f"it does not simply add to {node.target.name}")
        if _cleared(nest) != node.target:
            raise Refused(f"{describe(nest)} does not clear exactly {spell(node.target)}")
        overwriting = replace(block, operations=(_overwriting(node, program), *block.operations[1:]))
        body = splice(splice(program.body, nest.id, []), block.id, [overwriting])
        return Outcome(Context(Draft(program).finish(body)), {"product": node.id})


def _overwriting(node: Contraction, program: Program) -> Contraction:
    """An empty sum has added nothing, even where its scale is not finite."""
    alpha, zero = node.alpha, const(0, type_of(node.alpha, program.containers))
    for letter, extent in letter_extents(node).items():
        if node.alpha != ONE and letter not in node.letters[-1]:
            alpha = op("select", widened(op("gt", extent, ZERO), program.containers), alpha, zero)
    return replace(node, alpha=alpha, beta=ZERO)


def _cleared(nest: Loop) -> Ref | None:
    """The region in which it stores zeros, if that is all that it does."""
    loops = perfect_chain(nest)
    ranges: dict[Expr, Expr] = {Ref(loop.var): Slice(loop.start, loop.stop, loop.step) for loop in loops}
    match flatten(loops[-1].body).children:
        case (Block((Tasklet(target, Const(0)),)),) if not target.view:
            region = replace(target, index=tuple(ranges.get(each, each) for each in target.index))
            is_once = all(target.index.count(counter) == 1 for counter in ranges)
            if is_once and names(region).isdisjoint(names(*ranges)) and not any(map(may_fail, parts(region))):
                return region
    return None
