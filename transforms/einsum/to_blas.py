from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE
from sdfgtool.ir.nodes import Block, Contraction, Einsum, Loop, Tasklet
from sdfgtool.ir.tree import describe, flatten, splice
from sdfgtool.transforms.einsum.accumulation import block_of, own_loops
from sdfgtool.transforms.einsum.contraction import as_contraction
from sdfgtool.transforms.loops.perfect_nests import NestStep, separate
from sdfgtool.transforms.step import Context, Outcome, Step


def _converted(einsum: Einsum, ranks: list[int], name: str, context: Context) -> Outcome:
    """`ranks` are those that the two factors and the result must have."""
    if einsum.rank != (sum(ranks) + 1) // 2:
        raise Refused(f"it has {einsum.rank} dimensions, but {name} has {(sum(ranks) + 1) // 2}; EinsumExpand adds one")
    loops, draft = own_loops(einsum, context.program, einsum.rank), Draft(context.program)
    node = as_contraction(loops, einsum, draft.next_id(), context)
    if list(map(len, node.letters)) != ranks:
        raise Refused(f"its subscripts are {node.subscripts}, which is not {name}")
    # docc's edges, and for a GEMM also its constants beta and alpha.
    spare = tuple(draft.next_id() for _ in range(3 if not ranks[-1] else 7 if node.alpha == ONE else 6))
    block = Block((node,), absorbed=spare, id=block_of(einsum, context.program).id)
    return Outcome(Context(draft.finish(splice(context.program.body, loops[0].id, [block]))), {"node": node.id})


@dataclass(frozen=True)
class Einsum2Dot(Step):
    """Turns an Einsum of one dimension into a dot product for BLAS, which is added to the accumulator."""

    einsum_node: Einsum

    RESULTS = {"node": "the library node"}

    def apply(self, context: Context) -> Outcome:
        return _converted(self.einsum_node, [1, 1, 0], "a dot product", context)


@dataclass(frozen=True)
class Einsum2Gemm(Step):
    """Turns an Einsum of three dimensions into a matrix product for BLAS. Flat and transposed operands are fine."""

    einsum_node: Einsum

    RESULTS = {"node": "the library node"}

    def apply(self, context: Context) -> Outcome:
        return _converted(self.einsum_node, [2, 2, 2], "a matrix product", context)


@dataclass(frozen=True)
class LoopsToBLAS(NestStep):
    """Replaces the dot, matrix-vector and matrix products that a nest spells out in loops by library nodes.

    It distributes loops to make perfect nests, and takes as many of each nest's innermost loops as form a product.
    """

    nest: Loop
    matrices_only: Annotated[bool, "whether to leave alone the products that have a vector in them"] = False

    RESULTS = {"nodes": "the library nodes"}

    def apply(self, context: Context) -> Outcome:
        separated = separate(context, self.nest)
        context, made, reasons = separated.context, [], []
        forwarded = Context(forward_scalars(context.program))
        for chain in separated.innermost_nests():
            draft = Draft(context.program)
            try:
                first, node = _longest_product([forwarded.loop(loop.id) for loop in chain], draft.next_id(), forwarded)
                if self.matrices_only and min(map(len, node.letters)) < 2:
                    raise Refused(f"its subscripts are {node.subscripts}, which is no product of matrices")
            except Refused as refusal:
                reasons.append(f"left {describe(chain[0])} alone, since {refusal}")
                continue
            context = Context(
                draft.finish(splice(context.program.body, first.id, [Block((node,), id=draft.child_id())]))
            )
            made.append(node.id)
        if not made:
            raise Refused("; ".join(reasons) or "it has no perfect nest")
        return Outcome(context, selections={"nodes": made}, notes=tuple(reasons))


def _longest_product(chain: list[Loop], node_id: int, context: Context) -> tuple[Loop, Contraction]:
    match flatten(chain[-1].body).children:
        case (Block((Tasklet() as tasklet,)),):
            refusals = []
            for level, loop in enumerate(chain):
                try:
                    node = as_contraction(chain[level:], tasklet, node_id, context)
                    first, second, result = map(set, node.letters)
                    if len(summed := (first | second) - result) == 1 and summed <= first & second:
                        return loop, node
                    raise Refused(f"its subscripts are {node.subscripts}, which BLAS does not take")
                except Refused as refusal:
                    refusals.append(refusal)
            raise refusals[0]
    raise Refused("its body is more than one update")
