"""Decides what BLAS does: products of matrices. All other library nodes become loops, which can be fused."""

from __future__ import annotations

from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.nodes import Cholesky, Contraction, Loop, Operation, Solve, Tasklet
from sdfgtool.ir.tree import every, path_to
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.shapes import is_dense
from sdfgtool.optimize.traffic import SHORT
from sdfgtool.transforms.einsum.expand_library_node import ExpandLibraryNode
from sdfgtool.transforms.einsum.to_blas import LoopsToBLAS
from sdfgtool.transforms.fusion.accumulate_product import AccumulateProduct
from sdfgtool.transforms.fusion.transposes import FoldTranspose


def expand_library_nodes(attempts: Attempts) -> None:
    for step in list(FoldTranspose.candidates(attempts.context)):
        node = path_to(attempts.program.body, step.product.id)[-1]
        if isinstance(node, Contraction) and attempts.apply(FoldTranspose(node)):
            attempts.remark(attempts.nest_of(node), "folded transposes into the product")
    for node in every(Operation, attempts.program.body):
        if not isinstance(node, Tasklet | Cholesky | Solve) and (
            attempts.program.strict_fp or not _multiplies_matrices(node, attempts.containers)
        ):
            attempts.apply(ExpandLibraryNode(node))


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
