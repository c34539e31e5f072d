from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.loops.perfect_nests import NestStep, perfect_chain, separate
from sdfgtool.transforms.loops.strides import array_accesses, count_strided, reuses_writes
from sdfgtool.transforms.step import Context, Outcome


@dataclass(frozen=True)
class FindProducts(NestStep):
    """Brings each matrix product in a nest into the order rows, sum, columns, and names its loops for later steps.

    It distributes loops to make perfect nests. A product is three loops around updates, one of which sums.
    """

    nest: Loop

    RESULTS = {"rows": "the outermost loops", "sums": "the loops that sum", "columns": "the innermost loops"}

    def apply(self, context: Context) -> Outcome:
        separated = separate(context, self.nest)
        context, found = separated.context, []
        reason = "it has no three perfectly nested loops that update a matrix"
        for chain in separated.innermost_nests():
            if order := _product_order(chain[-3:], context):
                try:
                    context, ids = _reordered(chain[-3:], order, context)
                    found.append(ids)
                except Refused as refusal:
                    reason = str(refusal)
        if not found:
            raise Refused(reason)
        return Outcome(context, selections=dict(zip(self.RESULTS, map(list, zip(*found, strict=True)), strict=True)))


def _product_order(loops: list[Loop], context: Context) -> list[str] | None:
    accesses = array_accesses(loops[0], context)
    writes = [access for access in accesses if access.is_write]
    sums = [loop for loop in loops if reuses_writes(loop, accesses)]
    if len(loops) != 3 or len(sums) != 1 or not all(access.update for access in writes):
        return None
    rows, columns = sorted(
        (loop for loop in loops if loop is not sums[0]), key=lambda loop: -count_strided(loop, writes)
    )
    return [rows.var, sums[0].var, columns.var]


def _reordered(loops: list[Loop], order: list[str], context: Context) -> tuple[Context, list[int]]:
    """Three swaps of neighbours sort any three loops."""
    for level in (0, 1, 0):
        if order.index(loops[level].var) > order.index(loops[level + 1].var):
            outcome = LoopInterchange(loops[level]).apply(context)
            context = outcome.context
            loops = perfect_chain(context.loop(loops[0].id if level else outcome.results["outer"]))
    return context, [loop.id for loop in loops]
