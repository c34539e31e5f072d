"""Decides what BLAS does, which is plain products of matrices, and which products get kernels of our own.

All other library nodes become loops, which can be fused.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from sdfgtool.analysis.short_loops import SHORT
from sdfgtool.backends.lowering.libraries import has_blas_type, matrix_letters
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, names, refs
from sdfgtool.ir.nodes import Cholesky, Contraction, Fourier, Loop, Node, Operation, Solve, Tasklet, While
from sdfgtool.ir.tree import describe, every, flatten, outermost_loops, path_to, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.fusing import Fuser
from sdfgtool.optimize.linear import dimensions
from sdfgtool.optimize.shapes import Placed, deepest, has_high_reuse, tasklets
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary, handed_between_parts
from sdfgtool.transforms.einsum.batches import LoopOverBatch
from sdfgtool.transforms.einsum.expand_library_node import ExpandLibraryNode
from sdfgtool.transforms.einsum.fold_zeroing import FoldZeroing
from sdfgtool.transforms.einsum.fuse_epilogue import FuseEpilogue
from sdfgtool.transforms.einsum.pack_product import PackProducts
from sdfgtool.transforms.einsum.to_blas import LoopsToBLAS
from sdfgtool.transforms.fusion.accumulate_product import AccumulateProduct
from sdfgtool.transforms.fusion.transposes import FoldTranspose

_SMALL_SIDE = 32
_WORTH_PACKING = 1024  # Updates, in a product that runs many times.


def expand_library_nodes(attempts: Attempts, target: Target) -> None:
    for step in list(FoldTranspose.candidates(attempts.context)):
        node = path_to(attempts.program.body, step.product.id)[-1]
        if isinstance(node, Contraction) and attempts.apply(FoldTranspose(node)):
            attempts.remark(attempts.nest_of(node), "folded transposes into the product")
    for node in every(Operation, attempts.program.body):
        if isinstance(node, Tasklet | Cholesky | Solve | Fourier) or _stays_whole(node, attempts, target):
            continue
        if isinstance(node, Contraction) and not target.is_gpu and (sizes := _known_matrices(node, attempts)):
            if sizes[-1] > SHORT and _is_repeated(node, attempts) and not attempts.program.strict_fp:
                continue  # Its rows fill the vectors of a register kernel.
            node = _inside_batch(node, attempts)
        if (outcome := attempts.apply(ExpandLibraryNode(node))) and isinstance(node, Contraction) and not target.is_gpu:
            _walk_along_rows(outcome.selections["nests"], attempts, target)


def _walk_along_rows(nests: Iterable[int], attempts: Attempts, target: Target) -> None:
    """Ahead of fusion, which would otherwise join a walk along the rows of a matrix with one down its columns."""
    fuser = Fuser(attempts, target)
    for loop in filter(None, map(attempts.loop, nests)):
        fuser.tries("loop interchange", fuser.move_inwards, loop)


def _known_matrices(node: Contraction, attempts: Attempts) -> list[int] | None:
    """The rows, terms and columns of a product of small matrices."""
    if not (product := matrix_letters(node, attempts.containers)) or not product.rows or not product.columns:
        return None
    extents = (letter_extents(node)[letter] for letter in (product.rows, product.inner, product.columns))
    sizes = [as_assumed(extent, attempts.containers).constant or 0 for extent in extents]
    return sizes if all(1 < size <= _SMALL_SIDE for size in sizes) else None


def _inside_batch(node: Contraction, attempts: Attempts) -> Contraction:
    """So that each matrix is cleared just before its sums, and not in a pass of its own."""
    while len(node.letters[-1]) > 2 and attempts.apply(LoopOverBatch(node)):
        (node,) = every(Contraction, path_to(attempts.program.body, node.id)[-1])
    return node


def _stays_whole(node: Operation, attempts: Attempts, target: Target) -> bool:
    """For BLAS, or for the kernel that lowering gives to small products, which one that runs many times may well be."""
    if attempts.program.strict_fp or not _multiplies_matrices(node, attempts.containers):
        return False
    assert isinstance(node, Contraction)
    types = {attempts.containers[factor.name].dtype for factor in node.factors}
    if target.is_gpu and types in ({DType.float16}, {DType.bfloat16}):  # For the tensor cores.
        return True
    return _is_repeated(node, attempts) or has_blas_type((node.target, *node.factors), attempts.containers)


def _is_repeated(node: Contraction, attempts: Attempts) -> bool:
    return _is_in_loop(node, attempts) or len(node.letters[-1]) > 2


def _is_in_loop(node: Node, attempts: Attempts) -> bool:
    return any(isinstance(each, Loop | While) for each in path_to(attempts.program.body, node.id))


def fuse_epilogues(attempts: Attempts, target: Target) -> None:
    """In a loop, a product is likely to be small, and its result to stay in the cache anyway."""
    for node in every(Contraction, attempts.program.body):
        step = FuseEpilogue(node, **_blocking(target))
        is_long = _has_long_sums(node, step.longest_sum, attempts, target)
        if not is_long and not _is_in_loop(node, attempts) and attempts.apply(step):
            attempts.remark(describe(node), "fused the loops after it into the product, for short sums")


def _has_long_sums(node: Contraction, most: int, attempts: Attempts, target: Target) -> bool:
    """One of unknown length is taken for long if it runs down the rows of both factors, as over samples."""
    *factors, result = node.letters
    for letter, extent in letter_extents(node).items():
        length = evaluate(as_assumed(extent, attempts.containers).expr(), target.sizes)
        if letter not in result and (all(each[:1] == letter for each in factors) if length is None else length > most):
            return True
    return False


def _blocking(target: Target) -> dict[str, int]:
    vectors = target.machine.registers // 8  # Six rows of them leave room for the operands.
    return {"rows": 6, "vectors": vectors, "panel_bytes": vectors * target.machine.vector_bytes}


def pack_products(attempts: Attempts, target: Target) -> None:
    """For the products that BLAS has not taken: triangles, other types and other operators."""
    for nest_id in [nest.id for nest in outermost_loops(attempts.program.body)]:
        nest, before = attempts.context.loop(nest_id), attempts.state
        with attempts.trying("packing products", nest):
            if not _has_product(nest, attempts) or _pack(attempts, target, nest):
                continue
            if not _expand_sums(attempts, nest) or not _pack(attempts, target, attempts.context.loop(nest_id)):
                attempts.state = before


def _has_product(nest: Loop, attempts: Attempts) -> bool:
    if any(loop.lanes for loop in every(Loop, nest)):
        return False
    return has_high_reuse(nest, attempts.containers) and all(map(_reuses_all, deepest(nest, attempts.containers)))


def _expand_sums(attempts: Attempts, nest: Loop) -> bool:
    """Gives each element of the result its own accumulator, if the nest fills a matrix that is as large anyway."""
    start = attempts.state
    outer = dict.fromkeys(loop.id for each in deepest(nest, attempts.containers) for loop in each.loops[-3:-1])
    stores = (each.tasklet.target for each in tasklets(nest, attempts.containers))
    if not any(len(names(*ref.index) & written(nest)) >= 2 for ref in stores):
        return False
    for loop_id in reversed(outer):
        loop = attempts.context.loop(loop_id)
        owned = {name for name in flatten(loop.body).locals if attempts.containers[name].shape}
        for name in sorted(owned.union(handed_between_parts(loop, attempts.context))):
            if len(attempts.containers[name].shape) < 2:
                attempts.apply(ExpandTemporary(attempts.context.loop(loop_id), name))
    return attempts.state is not start


def _pack(attempts: Attempts, target: Target, nest: Loop) -> bool:
    name = attempts.nest_of(nest)
    before, needed = (
        attempts.state,
        sum(not each.tasklet.target.is_scalar for each in deepest(nest, attempts.containers)),
    )
    is_repeated = any(len(each.loops) > 3 for each in deepest(nest, attempts.containers))
    outcome = attempts.apply(PackProducts(nest, least_work=_WORTH_PACKING * is_repeated, **_blocking(target)))
    if not outcome or len(outcome.selections["products"]) < needed:  # What is left would get no schedule.
        attempts.state = before
        return False
    attempts.remark(name, "gave a matrix product packed panels and a register kernel")
    return True


def _reuses_all(placed: Placed) -> bool:
    """Whether its operands are matrices in the last three loops, so that their packed copies are no larger."""
    counters = [loop.var for loop in placed.loops[-3:]]
    moving = [(ref, names(ref) & set(counters)) for ref in placed.elements]
    return len(counters) == 3 and all(dimensions(ref.index, counters) == min(len(used), 2) for ref, used in moving)


def accumulate_products(attempts: Attempts) -> None:
    for node in every(Contraction, attempts.program.body):
        if node.beta == ONE and attempts.apply(FoldZeroing(node)):
            attempts.remark(attempts.nest_of(node), f"had the product overwrite {node.target.name}, with no clearing")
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


def _may_be_product(placed: Placed, nest: Loop) -> bool:
    """Whether it updates an element from two other arrays, or from scalars that may stand for them."""
    tasklet, counters = placed.tasklet, {loop.var for loop in placed.loops}
    operands = [ref for ref in refs(tasklet.value) if ref.name != tasklet.target.name]
    if len(counters) < 3 or tasklet.target.is_scalar:
        return False
    if any(ref.is_scalar and ref.name in written(nest) - counters for ref in operands):
        return len(names(tasklet.target) & counters) < len(counters)
    moving = [names(ref) & counters for ref in operands]
    return any(
        one - other and other - one and (one & other) - names(tasklet.target) for one, other in combinations(moving, 2)
    )


def call_blas(attempts: Attempts, nest: Loop) -> bool:
    containers = attempts.containers
    if not has_high_reuse(nest, containers) or not any(
        _may_be_product(each, nest) for each in tasklets(nest, containers)
    ):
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
