from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Const, Expr, Ref, const, names, op, refs, replaced
from sdfgtool.ir.layout import subscript, whole
from sdfgtool.ir.nodes import Block, Contraction, If, Loop, Operation, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import clone, widened
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    describe,
    effects_in,
    escaping_jumps,
    every,
    expressions,
    flatten,
    map_expressions,
    mentioned,
    owned_by,
    splice,
    touched,
    walk,
    written,
)
from sdfgtool.ir.typecheck import converted
from sdfgtool.transforms.einsum.accumulation import block_of
from sdfgtool.transforms.einsum.domain import Domain
from sdfgtool.transforms.einsum.expand_library_node import PublicDraft
from sdfgtool.transforms.einsum.panels import Blocking, Product, packed_product, require_cpu_lanes
from sdfgtool.transforms.fusion.edits import detached, disowned, without_unused
from sdfgtool.transforms.fusion.neighbours import line_of, stretch
from sdfgtool.transforms.step import Context, Outcome, Step

_LONGEST_SUM = 1 << 16


@dataclass(frozen=True)
class FuseEpilogue(Step):
    """Runs the two maps that use a matrix product's result on each tile of it, while the tile is in the cache.

    The product gets packed panels and a register kernel, as from `PackProducts`. A temporary that only the maps read is
    not stored. Long sums stay with BLAS, behind a check if their length is a symbol.
    """

    product: Contraction
    longest_sum: Annotated[int, "the most terms for each element with which the fused version runs"] = 256
    rows: Annotated[int, "as for PackProducts"] = 0
    vectors: Annotated[int, "as for PackProducts"] = 0
    panel_bytes: Annotated[int, "as for PackProducts"] = 0

    RESULTS = {"fused": "the statement that stands for both"}

    def __post_init__(self) -> None:
        Blocking.settle(self)

    def apply(self, context: Context) -> Outcome:
        program, node, draft = context.program, self.product, PublicDraft(context.program)
        block, between = block_of(node, program), node.target.name
        if not 1 <= self.longest_sum <= _LONGEST_SUM:
            raise Refused(f"longest_sum is {self.longest_sum}, and must be from 1 to {_LONGEST_SUM}")
        length = _length_of_sum(node, program)
        if isinstance(length, Const) and not 0 < int(length.value) <= self.longest_sum:
            raise Refused(f"its sums have {length.value} terms, and not from 1 to {self.longest_sum}")
        loops = _epilogue(node, block, program)
        _require_repeatable(loops, node, length, context)
        span = stretch(context, block, loops[0])
        before, after = span.cleared(program.containers)
        earlier = [replace(block, operations=block.operations[:-1])] if block.operations[:-1] else []
        is_kept = between in mentioned(span.replaced([*earlier, *before, *after])) or between in program.arguments
        is_kept = is_kept or node.beta != ZERO or between in written(loops[0]) or program.containers[between].persistent
        product = replace(_product(node, loops, is_kept, draft), longest_sum=self.longest_sum)
        fused: Statement = packed_product(product, Blocking.of(self), draft)
        apart = draft.sequence([Block((node,), id=draft.next_id()), loops[0]])
        if not isinstance(length, Const):
            is_short = op("and", op("gt", length, ZERO), op("le", length, const(self.longest_sum)))
            bodies = draft.sequence([fused]), replace(apart, locals=() if is_kept else (between,))
            fused = If((widened(is_short, draft.containers), TRUE), bodies, id=draft.next_id())
        body = span.replaced([*earlier, *before, Sequence((), id=(hole := draft.next_id())), *after])
        body = splice(body if is_kept else disowned(body, {between}), hole, [fused])
        return Outcome(Context(draft.finish(without_unused(body, [between], draft))), {"fused": fused.id})


def _length_of_sum(node: Contraction, program: Program) -> Expr:
    *factors, result = node.letters
    summed = set("".join(factors)) - set(result)
    expected = [{letter, *summed} for letter in result]
    is_plain = len(summed) == 1 and [len(each) for each in node.letters] == [2, 2, 2]
    if not is_plain or list(map(set, factors)) not in (expected, expected[::-1]):
        raise Refused(f"its subscripts are {node.subscripts}, which is no product of two matrices")
    if program.strict_fp:
        raise Refused("it would round the product in another way, which this program forbids")
    if node.target.name in names(*expressions(node)[1:]) or any(map(may_fail, letter_extents(node).values())):
        raise Refused(f"its operands read {node.target.name}, or its sizes cannot be worked out ahead")
    if node.beta not in (ZERO, ONE) or program.containers[node.target.name].dtype is DType.bool:
        raise Refused("it scales its target, or multiplies truth values")
    return letter_extents(node)[summed.pop()]


def _epilogue(node: Contraction, block: Block, program: Program) -> list[Loop]:
    between, line = node.target.name, line_of(program, block)
    shape = tuple(each.stop for each in node.target.slices)
    if node.target != Ref(between, whole(shape)):
        raise Refused(f"its target {spell(node.target)} is not a matrix from its first element on")
    later = line[[each.id for each in line].index(block.id) + 1 :]
    nest = next((each for each in later if between in mentioned(each)), None)
    if block.operations[-1].id != node.id or not isinstance(nest, Loop):
        raise Refused(f"no loop is the next to use {between}")
    loops = [nest, *(each for each in flatten(nest.body).children[-1:] if isinstance(each, Loop))]
    ranges = [(loop.kind, loop.start, loop.stop, loop.step) for loop in loops]
    if ranges != [("map", ZERO, size, ONE) for size in shape]:
        raise Refused(f"{describe(nest)} is not two maps over the elements of {between}")
    uses = {ref for each in walk(nest) for expr in expressions(each) for ref in refs(expr) if ref.name == between}
    if other := min(map(spell, uses - {Ref(between, tuple(Ref(loop.var) for loop in loops))}), default=None):
        raise Refused(f"{describe(nest)} uses {other}, which may lie in another tile")
    if changed := (written(nest) - {between}) & touched(node, program.containers):
        raise Refused(f"{describe(nest)} changes {min(changed)}, which the product uses")
    if effects_in(nest) or escaping_jumps(nest.body) or escaping_jumps(loops[1].body):
        raise Refused(f"{describe(nest)} has a jump, or acts outside the program")
    require_cpu_lanes(block, program)
    require_cpu_lanes(nest, program)
    return loops


def _require_repeatable(loops: list[Loop], node: Contraction, length: Expr, context: Context) -> None:
    """What comes before the inner map runs again for each tile of a row, so it must be cheap beside the product."""
    (nest, inner), containers = loops, context.program.containers
    body = flatten(nest.body)
    start = Sequence(body.children[:-1], id=0)
    own = context.liveness.private_to(nest) | owned_by(nest) | {each.var for each in every(Loop, start)}
    lasting = {name for name in written(start) if containers[name].shape or name not in own}
    if clash := lasting | (mentioned(start) & {node.target.name, *written(inner)} - own) | _arrays(body, context):
        raise Refused(f"{describe(nest)} uses {min(clash)} outside its inner map")
    is_cheap = all(isinstance(each.stop, Const) or each.stop == length for each in every(Loop, start))
    if not is_cheap or every(While, start) or every(Operation, start) != every(Tasklet, start):
        raise Refused(f"{describe(nest)} does too much outside its inner map")


def _arrays(body: Sequence, context: Context) -> set[str]:
    return {name for name in body.locals if context.program.containers[name].shape}


def _product(node: Contraction, loops: list[Loop], is_kept: bool, draft: PublicDraft) -> Product:
    containers, result = draft.containers, node.letters[-1]
    dtype, inner = containers[node.target.name].dtype, draft.declare("k", DType.int64)
    counters = {letter: Ref(loop.var) for letter, loop in zip(result, loops, strict=True)}
    by_columns = sorted(zip(node.factors, node.letters, strict=False), key=lambda each: result[1] in each[1])
    first, second = (
        converted(subscript(detached(factor), (counters.get(each, Ref(inner)) for each in letters)), dtype, containers)
        for factor, letters in by_columns
    )
    if node.alpha != ONE:
        second = op("mul", converted(node.alpha, dtype, containers), second)
    total = subscript(detached(node.target), counters.values())

    each_row = flatten(clone(loops[0].body, draft.next_id(), draft))
    (columns,) = (each for each in each_row.children[-1:] if isinstance(each, Loop))

    def finish(value: Ref) -> Sequence:
        if is_kept:
            return draft.sequence([draft.assignment(total, value), columns.body])
        return map_expressions(columns.body, lambda expr: replaced(expr, total, value))

    summing = replace(loops[0], var=inner, stop=_length_of_sum(node, draft.base))
    start = total if node.beta == ONE else const(0, dtype)
    update = op("add", total, op("mul", first, second))
    product = Product(loops[0].var, loops[1].var, inner, Domain.of([*loops, summing]), total, start, update, finish)
    return replace(product, row_start=replace(each_row, children=each_row.children[:-1]))
