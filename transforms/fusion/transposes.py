from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.footprints import operations_and_statements
from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, Slice, names, parts
from sdfgtool.ir.layout import known_shape, region_shape, subscript, whole
from sdfgtool.ir.nodes import Block, Contraction, Node, Operation, Program, Sequence, Transpose
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import accumulates, describe, every, mentioned, path_to, splice, touched, written
from sdfgtool.transforms.einsum.accumulation import block_of
from sdfgtool.transforms.einsum.expand_library_node import in_place_of
from sdfgtool.transforms.fusion.edits import detached, home, without_unused
from sdfgtool.transforms.fusion.neighbours import line_of, stretch
from sdfgtool.transforms.loops.legality import loaded_size
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class _ProductStep(Step):
    product: Contraction

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """The products that share an array with a transpose."""
        root = context.program.body
        transposed = frozenset[str]().union(*map(mentioned, every(Transpose, root)))
        arrays = {name for name in transposed if context.program.containers[name].shape}
        return [cls(node) for node in every(Contraction, root) if mentioned(node) & arrays]


@dataclass(frozen=True)
class FoldTranspose(_ProductStep):
    """Has a product read its factors, and write its result, in transposed order instead of through transposed copies.

    A transpose whose result nothing else needs is removed. BLAS takes the new order as flags.
    """

    RESULTS = {"product": "the product itself"}

    def apply(self, context: Context) -> Outcome:
        program, node, reasons = context.program, self.product, []
        for at in range(len(node.factors)):
            try:
                program, node = fold_factor(program, node, at)
            except Refused as refusal:
                reasons.append(str(refusal))
        try:
            program, node = fold_result(program, node)
        except Refused as refusal:
            reasons.append(str(refusal))
        if program is context.program:
            raise Refused("; ".join(reasons))
        return Outcome(Context(program), {"product": node.id})


@dataclass(frozen=True)
class MatrixProductTranspose(_ProductStep):
    """Turns the product of two transposed matrices into the transpose of their product in the other order.

    Nothing else may need the two transposed copies, and the product must not add to its target.
    """

    RESULTS = {"product": "the product itself", "transpose": "the transpose that is left"}

    def apply(self, context: Context) -> Outcome:
        program, node = context.program, self.product
        if not re.fullmatch(r"(.)(.),\2(.)->\1\3", node.subscripts) or len(set("".join(node.letters))) != 3:
            raise Refused(f"its subscripts are {node.subscripts}, not those of a plain matrix product")
        if accumulates(node):
            raise Refused("it adds to its target; FoldTranspose takes such products")
        for at in (0, 1):
            program, node = fold_factor(program, node, at)
        if needed := [ref.name for ref in self.product.factors if ref.name in program.containers]:
            raise Refused(f"{needed[0]} is needed elsewhere too, so its transpose would stay")

        draft, target = Draft(program), node.target
        shape = region_shape(target)[::-1]
        name = draft.declare(f"{target.name}_transposed", draft.containers[target.name].dtype, shape)
        if loaded_size(draft):
            raise Refused("the size of the result depends on an element of an array")
        if draft.containers[target.name].storage == "gpu_global":
            draft.containers[name] = replace(draft.containers[name], storage="gpu_global")
        (first, second, result), between = node.letters, Ref(name, whole(shape))
        product = replace(
            node, target=between, subscripts=f"{second},{first}->{result[::-1]}", factors=node.factors[::-1]
        )
        transpose = Transpose(detached(target), between, (1, 0), id=draft.next_id(), source=node.source)
        body = in_place_of(node, [Block((product, transpose), id=draft.child_id())], draft, (name,))
        return Outcome(Context(draft.finish(body)), {"product": node.id, "transpose": transpose.id})


def fold_factor(program: Program, product: Contraction, at: int) -> tuple[Program, Contraction]:
    """Has the product read what was transposed to make one of its factors."""
    factor, draft = product.factors[at], Draft(program)
    earlier = _operations_around(program, product)[0]
    position = max((at for at, node in enumerate(earlier) if factor.name in written(node)), default=None)
    if position is None or not isinstance(transpose := earlier[position], Transpose):
        raise Refused(f"no transpose makes {spell(factor)}")
    _require_same_type(transpose, program)
    if factor.name in names(transpose.value, *parts(transpose.target)):
        raise Refused(f"{describe(transpose)} overwrites what it reads")
    _require_unchanged(touched(transpose, program.containers), earlier[position + 1 :])
    if factor == transpose.target:
        index: tuple[Expr, ...] = whole(region_shape(factor))
    elif not factor.view and transpose.target == _all_of(factor.name, program):
        index = factor.index
    else:
        raise Refused(f"{describe(transpose)} writes {spell(transpose.target)}, not {spell(factor)}")
    own = dict(zip((d for d, each in enumerate(index) if isinstance(each, Slice)), product.letters[at], strict=True))
    order = [transpose.axes.index(dimension) for dimension in range(len(index))]
    letters, factors = product.letters, list(product.factors)
    letters[at] = "".join(own.get(dimension, "") for dimension in order)
    factors[at] = detached(subscript(transpose.value, [index[dimension] for dimension in order]))
    folded = replace(product, subscripts=f"{','.join(letters[:-1])}->{letters[-1]}", factors=tuple(factors))
    body = _with_operation(_in_one_scope(program, transpose, product), product, [folded])
    if factor.name not in program.arguments and home(body, factor.name)[-1] is transpose:
        body = without_unused(_with_operation(body, transpose, []), [factor.name], draft)
    return draft.finish(body), folded


def fold_result(program: Program, product: Contraction) -> tuple[Program, Contraction]:
    """Has the product write where a transpose would take its result. It takes that one's place."""
    result, draft = product.target, Draft(program)
    later = _operations_around(program, product)[1]
    position = next((at for at, node in enumerate(later) if result.name in mentioned(node)), None)
    if position is None or not isinstance(transpose := later[position], Transpose) or transpose.value != result:
        raise Refused(f"no transpose takes {spell(result)}")
    _require_same_type(transpose, program)
    _require_unchanged(touched(product, program.containers), later[:position])
    letters = "".join(product.letters[-1][axis] for axis in transpose.axes)
    folded = replace(product, target=transpose.target, subscripts=f"{','.join(product.letters[:-1])}->{letters}")
    folded = replace(folded, factors=tuple(map(detached, folded.factors)))
    body = _with_operation(
        _with_operation(_in_one_scope(program, product, transpose), product, []), transpose, [folded]
    )
    if accumulates(product) or result.name in program.arguments or result.name in mentioned(body):
        raise Refused(f"{result.name} is needed in its own order too")
    return draft.finish(without_unused(body, [result.name], draft)), folded


def _operations_around(program: Program, operation: Operation) -> tuple[list[Node], list[Node]]:
    """What runs before and after it in a straight line."""
    line = list[Node](operations_and_statements(Sequence(line_of(program, operation), id=0)))
    at = [node.id for node in line].index(operation.id)
    return line[:at], line[at + 1 :]


def _in_one_scope(program: Program, first: Operation, second: Operation) -> Sequence:
    """The program's body, in which the second can use the transients that the first's own state or call owned."""
    one, other = block_of(first, program), block_of(second, program)
    if one is other:
        return program.body
    between = stretch(Context(program), one, other)
    return between.replaced(list(between.statements))


def _require_same_type(transpose: Transpose, program: Program) -> None:
    source, target = (program.containers[ref.name] for ref in (transpose.value, transpose.target))
    if source.dtype is not target.dtype:
        raise Refused(f"{describe(transpose)} also converts {source.dtype} to {target.dtype}")
    if (source.storage == "gpu_global") != (target.storage == "gpu_global"):
        raise Refused(f"{describe(transpose)} also copies between the host and the GPU")


def _require_unchanged(inputs: frozenset[str], nodes: list[Node]) -> None:
    for node in nodes:
        if changed := written(node) & inputs:
            raise Refused(f"{describe(node)} changes {min(changed)} between the transpose and the product")


def _all_of(name: str, program: Program) -> Ref | None:
    shape = known_shape(program.containers[name])
    return None if shape is None else Ref(name, whole(shape))


def _with_operation(body: Sequence, old: Operation, new: list[Operation]) -> Sequence:
    block = path_to(body, old.id)[-2]
    assert isinstance(block, Block)
    operations = tuple(each for own in block.operations for each in (new if own.id == old.id else [own]))
    return splice(body, block.id, [replace(block, operations=operations)] if operations else [])
