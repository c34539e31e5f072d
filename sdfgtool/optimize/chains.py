"""Takes each member of a batch of products through the statements that follow, so its temporaries stay in the cache."""

from __future__ import annotations

from functools import partial

from sdfgtool.backends.lowering.libraries import matrix_letters
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Block, Contraction, Loop, Node
from sdfgtool.ir.tree import every, mentioned, path_to, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.einsum.align_product import AlignProduct
from sdfgtool.transforms.einsum.batches import LoopOverBatch
from sdfgtool.transforms.fusion.map_fusion import MapFusion, later_statements


def fuse_product_chains(attempts: Attempts, target: Target) -> None:
    for node_id in [node.id for node in every(Contraction, attempts.program.body) if len(node.letters[-1]) > 2]:
        *around, node = path_to(attempts.program.body, node_id)
        is_shared = any(isinstance(each, Loop) and each.kind != "for" for each in around)
        if isinstance(node, Contraction) and not is_shared and node.target.name not in attempts.program.arguments:
            compete(attempts, target, node, {"the batch fused with its users": partial(_fuse_chain, attempts, node)})


def _fuse_chain(attempts: Attempts, node: Contraction) -> None:
    """One dimension of the batch after the other, for as long as the product's result shrinks."""
    name, best, start = node.target.name, attempts.state, attempts.state
    while loop := _loop_over_batch(attempts, node.id, {name}):
        _take_in_users(attempts, loop.id)
        if attempts.containers.get(name) == best.context.program.containers[name]:
            break
        best = attempts.state
    attempts.state = best
    if best is not start:
        attempts.remark(attempts.nest_of(node), f"fused the batch with its users, to shrink {name}")


def _loop_over_batch(attempts: Attempts, node_id: int, handed: set[str]) -> Loop | None:
    """In the dimensions of the arrays that are handed on, unless that would cut up the matrices."""

    def product() -> Contraction:
        node = path_to(attempts.program.body, node_id)[-1]
        assert isinstance(node, Contraction)
        return node

    if len((node := product()).letters[-1]) < 3:
        return None
    for ref in (*node.factors, node.target):
        is_aligned = ref.view and ref.name in handed and attempts.apply(AlignProduct(product(), ref.name))
        if is_aligned and _matrices(product(), attempts) != _matrices(node, attempts):
            return None
    outcome = attempts.apply(LoopOverBatch(product()))
    return attempts.context.loop(outcome.results["loop"]) if outcome else None


def _matrices(node: Contraction, attempts: Attempts) -> list[Expr | None] | None:
    """Their rows, terms and columns, if the result's first dimension is the batch."""
    if not (product := matrix_letters(node, attempts.containers)) or node.letters[-1][0] not in product.batch:
        return None
    return [letter_extents(node).get(letter) for letter in (product.rows, product.inner, product.columns)]


def _take_in_users(attempts: Attempts, loop_id: int) -> None:
    while True:
        loop, before = attempts.context.loop(loop_id), attempts.state
        made = {name for name in written(loop) if attempts.containers[name].shape} - set(attempts.program.arguments)
        user: Node | None = next(
            (each for each in later_statements(attempts.program, loop) if made & mentioned(each)), None
        )
        if isinstance(user, Block) and isinstance(node := user.operations[0], Contraction):
            user = _loop_over_batch(attempts, node.id, made)
        is_joined = isinstance(user, Loop) and attempts.apply(MapFusion(loop, user, depth=1))
        if not is_joined or attempts.context.loop(loop_id).kind != "map":
            attempts.state = before
            return
