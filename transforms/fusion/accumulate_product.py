from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Expr, Op, Ref, const, names, op, refs
from sdfgtool.ir.layout import known_shape, whole
from sdfgtool.ir.nodes import Block, Contraction, Loop, Program, Sequence, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, flatten, mentioned, splice, touched, written
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.einsum.accumulation import block_of
from sdfgtool.transforms.fusion.edits import detached, without_unused
from sdfgtool.transforms.fusion.neighbours import line_of, stretch
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class AccumulateProduct(Step):
    """Has a product add to the array that the next nest adds it to, so that the temporary between them goes.

    `T = A @ B; C = s * T + rest` becomes `C = rest; C += s * A @ B`, which reorders the sum.
    """

    product: Contraction

    RESULTS = {"product": "the product itself"}

    def apply(self, context: Context) -> Outcome:
        program, product, draft = context.program, self.product, Draft(context.program)
        between, block = product.target.name, block_of(product, program)
        shape = _shape_of_temporary(product, program)
        nest, inner, tasklet = _next_nest(product, block, shape, program)
        scale, rest = _scale_and_rest(tasklet, between, written(nest), program)
        if changed := written(nest) & touched(product, program.containers):
            raise Refused(f"{describe(nest)} changes {min(changed)}, which the product uses")
        dtype = program.containers[between].dtype
        operands = (tasklet.target, tasklet.value, *product.factors)
        if not dtype.is_float or dtype.size < 4 or {type_of(each, program.containers) for each in operands} != {dtype}:
            raise Refused(f"the product and {describe(tasklet)} do not both compute in one floating-point type")
        if scale != ONE:  # An empty product would add nothing, even where the scale is not finite.
            summed = (extent for letter, extent in letter_extents(product).items() if letter not in product.letters[-1])
            for extent in summed:
                rest = op("select", op("gt", extent, ZERO), rest, op("add", op("mul", scale, const(0, dtype)), rest))

        start = replace(inner, operations=(replace(tasklet, value=rest),))
        started = splice(Sequence((nest,), id=0), inner.id, [start]).children if rest != tasklet.target else ()
        target = Ref(tasklet.target.name, whole(shape))
        factors = tuple(map(detached, product.factors))
        adding = replace(product, target=target, factors=factors, alpha=scale, beta=ONE)
        earlier = [replace(block, operations=block.operations[:-1])] if block.operations[:-1] else []
        body = stretch(context, block, nest).replaced([*earlier, *started, Block((adding,), id=draft.private_id())])
        if between in mentioned(body):
            raise Refused(f"{between} is needed elsewhere too")
        return Outcome(Context(draft.finish(without_unused(body, [between], draft))), {"product": product.id})


def _shape_of_temporary(product: Contraction, program: Program) -> tuple[Expr, ...]:
    if program.strict_fp:
        raise Refused("it would reorder a floating-point sum, which this program forbids")
    if product.alpha != ONE or product.beta != ZERO:
        raise Refused("it already scales its result, or adds to its target")
    array = program.containers[product.target.name]
    shape = known_shape(array)
    if array.name in program.arguments or not shape or product.target != Ref(array.name, whole(shape)):
        raise Refused(f"its target {spell(product.target)} is not the whole of a temporary array")
    return shape


def _next_nest(
    product: Contraction, block: Block, shape: tuple[Expr, ...], program: Program
) -> tuple[Loop, Block, Tasklet]:
    line = line_of(program, block)
    later = line[[each.id for each in line].index(block.id) + 1 :]
    if block.operations[-1].id != product.id or not later or not isinstance(nest := later[0], Loop):
        raise Refused("no loop follows it directly")
    loops = perfect_chain(nest)
    match flatten(loops[-1].body).children:
        case (Block((Tasklet(target) as tasklet,)) as inner,) if not target.view:
            covers = [(loop.start, loop.stop, loop.step) for loop in loops] == [(ZERO, size, ONE) for size in shape]
            storages = {program.containers[ref.name].storage == "gpu_global" for ref in (target, product.target)}
            if covers and target.index == tuple(Ref(loop.var) for loop in loops) and len(storages) == 1:
                return nest, inner, tasklet
    raise Refused(f"{describe(nest)} is not one assignment for each element of {product.target.name}")


def _scale_and_rest(tasklet: Tasklet, between: str, changing: frozenset[str], program: Program) -> tuple[Expr, Expr]:
    element, value = Ref(between, tasklet.target.index), tasklet.value
    if any(ref.name == tasklet.target.name and ref != tasklet.target for ref in refs(value)):
        raise Refused(f"{describe(tasklet)} reads other elements of {tasklet.target.name}")
    for term, rest in (value.args, value.args[::-1]) if isinstance(value, Op) and value.op == "add" else ():
        factors = term.args if isinstance(term, Op) and term.op == "mul" else (term, ONE)
        for own, scale in (factors, factors[::-1]):
            is_fixed = not any(name in changing or program.containers[name].shape for name in names(scale))
            if own == element and is_fixed and not may_fail(scale) and between not in names(rest):
                return scale, rest
    raise Refused(f"{describe(tasklet)} does not add a fixed multiple of {spell(element)} to something else")
