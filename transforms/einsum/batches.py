from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.devices import is_on_device
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import batch_member, letter_extents
from sdfgtool.ir.expr import ZERO, Ref, names, parts
from sdfgtool.ir.nodes import Block, Contraction, Loop
from sdfgtool.ir.tree import expressions
from sdfgtool.transforms.einsum.expand_library_node import PublicDraft, in_place_of
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopOverBatch(Step):
    """Turns the first dimension of a batched product's result into a map, which can then be fused with others."""

    product: Contraction

    RESULTS = {"loop": "the new map", "product": "the product in it"}

    def apply(self, context: Context) -> Outcome:
        node, draft = self.product, PublicDraft(context.program)
        if len(result := node.letters[-1]) < 3:
            raise Refused(f"its subscripts are {node.subscripts}, so its result is no batch of matrices")
        if node.target.name in names(*expressions(node)[1:], *parts(node.target)):
            raise Refused(f"its operands read {node.target.name}")
        if may_fail(count := letter_extents(node)[result[0]]) or is_on_device(draft.containers[node.target.name]):
            raise Refused("the size of its batch cannot be worked out ahead, or it runs on a GPU")
        counter = draft.declare("batch", DType.int64)
        body = draft.sequence([Block((batch_member(node, result[0], Ref(counter)),), id=draft.next_id())])
        loop = Loop(counter, ZERO, count, body, kind="map", schedule="auto", id=draft.next_id(), source=node.source)
        return Outcome(Context(draft.finish(in_place_of(node, [loop], draft))), {"loop": loop.id, "product": node.id})
