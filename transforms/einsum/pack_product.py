from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from itertools import product as product_of
from typing import Annotated

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, may_fail, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    TRUE,
    Cast,
    Expr,
    Op,
    Ref,
    const,
    map_parts,
    names,
    op,
    operands_of,
    parts,
    refs,
    replaced,
    subexpressions,
    without_ids,
)
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, If, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, expressions, flatten, is_innermost, path_to, splice
from sdfgtool.ir.typecheck import Containers, converted, type_of
from sdfgtool.transforms.einsum.domain import Domain
from sdfgtool.transforms.einsum.expand_library_node import PublicDraft
from sdfgtool.transforms.einsum.panels import Blocking, Product, packed_product, require_cpu_lanes
from sdfgtool.transforms.loops.distribute import distribute
from sdfgtool.transforms.loops.legality import reproven
from sdfgtool.transforms.loops.perfect_nests import NestStep, separate
from sdfgtool.transforms.step import Context, Outcome

_LONGEST_UPDATE = 200  # Nodes of its expression.


@dataclass(frozen=True)
class PackProducts(NestStep):
    """Gives each matrix product that a nest spells out in loops packed panels, a register kernel and threads.

    It distributes loops to make perfect nests. A product is three loops around one update of an element, whose other
    operands each lack one of the element's two variables. Its ranges may form triangles, and any type and operator will
    do, as in `D[i, j] = min(D[i, j], A[i, k] + B[k, j])`. Each element gets its updates in their old order.
    """

    nest: Loop
    rows: Annotated[int, "of the block of results that stays in registers; 0 stands for 6"] = 0
    vectors: Annotated[int, "in each row of that block; 0 for what this machine's registers hold"] = 0
    panel_bytes: Annotated[int, "the width of a panel; 0 for the bytes of those vectors on this machine"] = 0
    least_work: Annotated[int, "if sizes are symbols, the old loops stay for when they multiply to less"] = 0

    RESULTS = {"products": "the statements that stand for the products"}

    def __post_init__(self) -> None:
        Blocking.settle(self)

    def apply(self, context: Context) -> Outcome:
        blocking = Blocking.of(self)
        for loop in filter(is_innermost, every(Loop, self.nest)):
            context = _with_updates_apart(context, loop.id)
        separated = separate(context, context.loop(self.nest.id))
        context, made, reasons = separated.context, [], []
        forwarded = Context(forward_scalars(context.program))
        for chain in separated.innermost_nests():
            draft, loops = PublicDraft(context.program), [forwarded.loop(loop.id) for loop in chain[-3:]]
            try:
                product = _product(loops, forwarded, draft)
                statement: Statement = packed_product(product, blocking, draft)
            except Refused as refusal:
                reasons.append(f"left {describe(chain[0])} alone, since {refusal}")
                continue
            if self.least_work > 0 and names(work := product.work()):
                is_enough = op("ge", widened(work, draft.containers), const(min(self.least_work, 1 << 62)))
                bodies = draft.sequence([statement]), draft.sequence([chain[-3]])
                statement = If((is_enough, TRUE), bodies, id=draft.next_id())
            context = _in_place_of(loops[0], draft.sequence([statement]), draft)
            made.append(statement.id)
        if not made:
            raise Refused("; ".join(reasons) or "it has no perfect nest")
        return Outcome(context, selections={"products": made}, notes=tuple(reasons))


def _with_updates_apart(context: Context, loop_id: int) -> Context:
    """Gives the first element that an innermost loop writes a loop of its own, and so on, as far as that is legal."""
    loop, draft = context.loop(loop_id), PublicDraft(context.program)
    body = flatten(loop.body)
    operations = [each for child in body.children if isinstance(child, Block) for each in child.operations]
    keep = next((at for at, each in enumerate(operations, 1) if not each.target.is_scalar), len(operations))
    if keep == len(operations) or not all(isinstance(child, Block) for child in body.children):
        return context
    halves = tuple(Block(tuple(half), id=draft.next_id()) for half in (operations[:keep], operations[keep:]))
    try:
        outcome = distribute(context, replace(loop, body=replace(body, children=halves)), 1, draft)
    except Refused:
        return context
    return _with_updates_apart(outcome.context, outcome.results["second"])


def _in_place_of(nest: Loop, new: Sequence, draft: PublicDraft) -> Context:
    """A copy in and out is no update, so the loops around it may have ceased to be reductions."""
    around = path_to(draft.base.body, nest.id)[:-1]
    doubtful = [each.id for each in around if isinstance(each, Loop) and each.reductions]
    return reproven(draft.finish(splice(draft.base.body, nest.id, [new])), doubtful)


def _product(loops: list[Loop], context: Context, draft: PublicDraft) -> Product:
    if len(loops) != 3:
        raise Refused("it is not three loops around one update")
    require_cpu_lanes(loops[0], context.program)
    written, containers = _only_update(loops[-1], context), context.program.containers
    outer = [loop.var for loop in loops if loop.var in names(written.target)]
    if len(outer) != 2 or written.target not in refs(written.value) or any(map(may_fail, parts(written.target))):
        raise Refused(f"it does not update {spell(written.target)} along exactly one of its loops")
    (inner,) = (loop.var for loop in loops if loop.var not in outer)
    tasklet, domain = _unskewed(written, loops, inner, draft)
    target = tasklet.target
    place = address(target, containers[target.name])
    row, column = sorted(outer, key=lambda var: (not domain.ties(var, inner), (place.linear_in(var) or (0,))[0] == 1))
    if domain.ties(column, inner):
        raise Refused(f"the range of {inner} is tied to both {row} and {column}")
    update = tasklet.value if context.program.strict_fp else _regrouped(tasklet.value, target, row, containers)
    total = without_ids(target)
    assert isinstance(total, Ref)

    def finish(value: Ref) -> Sequence:
        return draft.sequence([draft.assignment(total, value)])

    product = Product(row, column, inner, domain, total, total, without_ids(update), finish)
    operands = product.operands()
    for var in (row, column):
        if not any({var, inner} <= names(ref) for each in operands for ref in refs(each)):
            raise Refused(f"no operand varies with {var} and {inner}")
    _require_harmless(product.update, {total, *operands}, containers)
    _require_free_order(loops, product, written.target, context)
    return product


def _only_update(loop: Loop, context: Context) -> Tasklet:
    """With the values of the scalars before it spelled out."""
    body, containers = flatten(loop.body), context.program.containers
    tasklets = [each for child in body.children if isinstance(child, Block) for each in child.operations]
    if not tasklets or not all(isinstance(each, Block) for each in body.children) or tasklets != every(Tasklet, body):
        raise Refused("it is not three loops around one update")
    *scalars, update = every(Tasklet, body)
    private = context.liveness.private_to(loop) | set(body.locals)
    for each in reversed(scalars):
        if not each.target.is_scalar or each.target.name not in private:
            raise Refused(f"it also writes {each.target.name}")
        if any(each.target.name in names(*parts(ref)) for ref in (update.target, *refs(update.value))):
            raise Refused(f"it computes the subscript {each.target.name}")
        value = converted(each.value, containers[each.target.name].dtype, containers)
        update = replace(update, value=replaced(update.value, each.target, value))
        if sum(1 for _ in subexpressions(update.value)) > _LONGEST_UPDATE:
            raise Refused("its update is too long for a register kernel")
    return update


def _unskewed(tasklet: Tasklet, loops: list[Loop], inner: str, draft: PublicDraft) -> tuple[Tasklet, Domain]:
    """A loop over a slice such as `A[i:]` counts from 0. It is shifted, so that the subscript is its variable."""
    domain, variables = Domain.of(loops), {loop.var for loop in loops}

    def skews(update: Tasklet) -> int:
        operands = (ref for ref in refs(update.value) if ref != update.target)
        return sum(len(names(index) & variables) > 1 for ref in operands for index in ref.index)

    for (around, loop), sign in product_of(combinations(loops, 2), (1, -1)):
        if around.var != inner and skews(tasklet) and draft.containers[loop.var].dtype is DType.int64:
            value = (poly(Ref(loop.var)) - poly(Ref(around.var)) * sign).expr()
            (shifted,) = every(
                Tasklet, with_counter(Sequence((Block((tasklet,), id=0),), id=0), loop.var, value, draft)
            )
            if skews(shifted) < skews(tasklet):
                tasklet, domain = shifted, domain.at({loop.var: value})
    return tasklet, domain


def _regrouped(expr: Expr, total: Ref, row: str, containers: Containers) -> Expr:
    """Brings together the factors that lack the row, so that they are multiplied once, while they are packed."""
    factors, dtype = operands_of("mul", expr), type_of(expr, containers)
    match expr:  # Each of two products then fuses with an addition.
        case Op("add" | "sub" as sign, (first, Op("add", (Op("mul") as second, Op("mul") as third)))) if first == total:
            if all(type_of(each, containers) is dtype for each in (first, second, third)):
                return _regrouped(op(sign, op(sign, first, second), third), total, row, containers)
    if len(factors) < 3 or total in refs(expr) or any(type_of(each, containers) is not dtype for each in factors):
        return expr if isinstance(expr, Ref) else map_parts(expr, lambda x: _regrouped(x, total, row, containers))
    groups = ([each for each in factors if (row in names(each)) == has_row] for has_row in (True, False))
    return reduce(partial(op, "mul"), (reduce(partial(op, "mul"), group) for group in groups if group))


def _require_harmless(expr: Expr, packed: set[Expr], containers: Containers) -> None:
    """Operands are packed whether or not a condition asks for them, and the update runs on padding too."""
    if expr in packed:
        return
    is_truncated = isinstance(expr, Cast) and expr.dtype.is_integer and type_of(expr.arg, containers).is_float
    if is_truncated or (isinstance(expr, Op) and expr.op in (*INTEGER_DIVISIONS, "shl", "shr", "select", "and", "or")):
        raise Refused(f"{spell(expr)} has a condition, or is not defined for all operands")
    for part in parts(expr):
        _require_harmless(part, packed, containers)


def _require_free_order(loops: list[Loop], product: Product, total: Ref, context: Context) -> None:
    """Panels are packed ahead of all updates, so they may hold elements that are updated later."""
    find = context.dependences.find
    for level in (at for at, loop in enumerate(loops) if loop.var != product.inner):
        for found in find(loops[0], "*" * level + "<", lambda first, second: first.is_write and second.is_write):
            raise Refused(f"different values of {loops[level].var} update one element: {found}")
    if total.name in names(*(each for loop in loops for each in expressions(loop))):
        raise Refused(f"its ranges read {total.name}")
    in_strips = names(*(each for each in product.operands() if product.column not in names(each)))

    def reads_result(first: Access, second: Access) -> bool:
        return first.is_write and not second.is_write and second.ref != total

    def strip_reads_result(first: Access, second: Access) -> bool:
        return reads_result(first, second) and second.ref.name in in_strips

    questions = [*((order, reads_result) for order in ("<", "=<", "==<")), ("*", strip_reads_result)]
    for order, among in questions:
        for found in find(loops[0], order, among, trust=False):
            raise Refused(f"an operand is part of the result: {found}")
