"""Decides what BLAS does, which is plain products of matrices, and which products get kernels of our own.

All other library nodes become loops, which can be fused.
"""

from __future__ import annotations

from sdfgtool.backends.lowering.libraries import has_blas_type
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import Cholesky, Contraction, Loop, Node, Operation, Solve, Tasklet, While
from sdfgtool.ir.tree import describe, every, path_to
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.linear import dimensions
from sdfgtool.optimize.shapes import Placed, deepest, is_dense
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import SHORT
from sdfgtool.transforms.einsum.expand_library_node import ExpandLibraryNode
from sdfgtool.transforms.einsum.fuse_epilogue import FuseEpilogue
from sdfgtool.transforms.einsum.pack_product import PackProducts
from sdfgtool.transforms.einsum.to_blas import LoopsToBLAS
from sdfgtool.transforms.fusion.accumulate_product import AccumulateProduct
from sdfgtool.transforms.fusion.transposes import FoldTranspose


def expand_library_nodes(attempts: Attempts) -> None:
    for step in list(FoldTranspose.candidates(attempts.context)):
        node = path_to(attempts.program.body, step.product.id)[-1]
        if isinstance(node, Contraction) and attempts.apply(FoldTranspose(node)):
            attempts.remark(attempts.nest_of(node), "folded transposes into the product")
    for node in every(Operation, attempts.program.body):
        if not isinstance(node, Tasklet | Cholesky | Solve) and not _stays_whole(node, attempts):
            attempts.apply(ExpandLibraryNode(node))


def _stays_whole(node: Operation, attempts: Attempts) -> bool:
    """For BLAS, or for the kernel that lowering gives to small products, which one that runs many times may well be."""
    if attempts.program.strict_fp or not _multiplies_matrices(node, attempts.containers):
        return False
    assert isinstance(node, Contraction)
    is_repeated = _is_in_loop(node, attempts) or len(node.letters[-1]) > 2
    return is_repeated or has_blas_type((node.target, *node.factors), attempts.containers)


def _is_in_loop(node: Node, attempts: Attempts) -> bool:
    return any(isinstance(each, Loop | While) for each in path_to(attempts.program.body, node.id))


def fuse_epilogues(attempts: Attempts, target: Target) -> None:
    """In a loop, a product is likely to be small, and its result to stay in the cache anyway."""
    for node in every(Contraction, attempts.program.body):
        step = FuseEpilogue(node, **_blocking(target))
        summed = (extent for letter, extent in letter_extents(node).items() if letter not in node.letters[-1])
        is_long = any((_usual(each, attempts, target) or 0) > step.longest_sum for each in summed)
        if not is_long and not _is_in_loop(node, attempts) and attempts.apply(step):
            attempts.remark(describe(node), "fused the loops after it into the product, for short sums")


def _usual(extent: Expr, attempts: Attempts, target: Target) -> int | None:
    return evaluate(as_assumed(extent, attempts.containers).expr(), target.sizes)


def _blocking(target: Target) -> dict[str, int]:
    vectors = target.registers // 8  # Six rows of them leave room for the operands.
    return {"rows": 6, "vectors": vectors, "panel_bytes": vectors * target.vector_bytes}


def pack_products(attempts: Attempts, target: Target, nest: Loop) -> bool:
    """For the products that BLAS has not taken: triangles, other types and other operators."""
    containers, name = attempts.containers, attempts.nest_of(nest)
    found = deepest(nest, containers)
    if not is_dense(nest, containers) or not all(_reuses_all(each) for each in found):
        return False
    if not attempts.apply(PackProducts(nest, **_blocking(target))):
        return False
    attempts.remark(name, "gave a matrix product packed panels and a register kernel")
    return True


def _reuses_all(placed: Placed) -> bool:
    """Whether its operands are matrices in the last three loops, so that their packed copies are no larger."""
    counters = [loop.var for loop in placed.loops[-3:]]
    moving = [(ref, names(ref) & set(counters)) for ref in placed.elements]
    return len(counters) == 3 and all(dimensions(ref.index, counters) == len(used) < 3 for ref, used in moving)


def accumulate_products(attempts: Attempts) -> None:
    for node in every(Contraction, attempts.program.body):
        if attempts.apply(AccumulateProduct(node)):
            attempts.remark(attempts.nest_of(node), f"had the product add to its result, without {node.target.name}")


def _multiplies_matrices(node: Operation, containers: Containers) -> bool:
    if not isinstance(node, Contraction) or len(node.factors) != 2:
        return False
    extents = {letter: as_assumed(extent, containers).constant for letter, extent in letter_extents(node).items()}
    long = {letter for letter, extent in extents.items() if (extent or SHORT + 1) > SHORT}
    first, second, result = (long.intersection(letters) for letters in node.letters)
    return len((first & second) - result) == 1 and bool(result - first and result - second)


def call_blas(attempts: Attempts, nest: Loop) -> bool:
    if not is_dense(nest, attempts.containers):
        return False
    before, name = attempts.state, attempts.nest_of(nest)
    if not (outcome := attempts.apply(LoopsToBLAS(nest, matrices_only=True))):
        return False
    made = [path_to(attempts.program.body, node_id)[-1] for node_id in outcome.selections["nodes"]]
    if not all(isinstance(node, Operation) and _multiplies_matrices(node, attempts.containers) for node in made):
        attempts.state = before
        return False
    attempts.remark(name, "handed a matrix product to BLAS")
    return True
