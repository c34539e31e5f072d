from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, may_fail
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, map_parts, names, op, operands_of, parts, refs
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, Loop, Sequence, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, expressions, flatten, path_to, splice
from sdfgtool.ir.typecheck import Containers, type_of
from sdfgtool.transforms.einsum.domain import Domain
from sdfgtool.transforms.einsum.expand_library_node import PublicDraft
from sdfgtool.transforms.einsum.panels import Blocking, Product, packed_product, require_cpu_lanes
from sdfgtool.transforms.loops.legality import reproven
from sdfgtool.transforms.loops.perfect_nests import NestStep, separate
from sdfgtool.transforms.step import Context, Outcome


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

    RESULTS = {"products": "the statements that stand for the products"}

    def __post_init__(self) -> None:
        Blocking.settle(self)

    def apply(self, context: Context) -> Outcome:
        blocking = Blocking.of(self)
        separated = separate(context, self.nest)
        context, made, reasons = separated.context, [], []
        forwarded = Context(forward_scalars(context.program))
        for chain in separated.innermost_nests():
            draft, loops = PublicDraft(context.program), [forwarded.loop(loop.id) for loop in chain[-3:]]
            try:
                statement = packed_product(_product(loops, forwarded, draft), blocking, draft)
            except Refused as refusal:
                reasons.append(f"left {describe(chain[0])} alone, since {refusal}")
                continue
            context = _in_place_of(loops[0], draft.sequence([statement]), draft)
            made.append(statement.id)
        if not made:
            raise Refused("; ".join(reasons) or "it has no perfect nest")
        return Outcome(context, selections={"products": made}, notes=tuple(reasons))

    def promise(self, context: Context) -> float:
        return 0.9


def _in_place_of(nest: Loop, new: Sequence, draft: PublicDraft) -> Context:
    """A copy in and out is no update, so the loops around it may have ceased to be reductions."""
    around = path_to(draft.base.body, nest.id)[:-1]
    doubtful = [each.id for each in around if isinstance(each, Loop) and each.reductions]
    return reproven(draft.finish(splice(draft.base.body, nest.id, [new])), doubtful)


def _product(loops: list[Loop], context: Context, draft: PublicDraft) -> Product:
    match flatten(loops[-1].body).children:
        case (Block((Tasklet() as tasklet,)),) if len(loops) == 3:
            pass
        case _:
            raise Refused("it is not three loops around one update")
    require_cpu_lanes(loops[0], context.program)
    target, containers, domain = tasklet.target, context.program.containers, Domain.of(loops)
    outer = [loop.var for loop in loops if loop.var in names(target)]
    if len(outer) != 2 or target not in refs(tasklet.value) or any(map(may_fail, parts(target))):
        raise Refused(f"it does not update {spell(target)} along exactly one of its loops")
    (inner,) = (loop.var for loop in loops if loop.var not in outer)
    place = address(target, containers[target.name])
    row, column = sorted(outer, key=lambda var: (not domain.ties(var, inner), (place.linear_in(var) or (0,))[0] == 1))
    if domain.ties(column, inner):
        raise Refused(f"the range of {inner} is tied to both {row} and {column}")
    update = tasklet.value if context.program.strict_fp else _regrouped(tasklet.value, target, row, containers)
    total = _anonymous(target)
    assert isinstance(total, Ref)

    def finish(value: Ref) -> Sequence:
        return draft.sequence([draft.assignment(total, value)])

    product = Product(row, column, inner, domain, total, total, _anonymous(update), finish)
    operands = product.operands()
    for var in (row, column):
        if not any({var, inner} <= names(ref) for each in operands for ref in refs(each)):
            raise Refused(f"no operand varies with {var} and {inner}")
    _require_harmless(product.update, {total, *operands}, containers)
    _require_free_order(loops, product, context)
    return product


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


def _anonymous(expr: Expr) -> Expr:
    expr = map_parts(expr, _anonymous)
    return replace(expr, memlet=None, access=None) if isinstance(expr, Ref) else expr


def _require_harmless(expr: Expr, packed: set[Expr], containers: Containers) -> None:
    """Operands are packed whether or not a condition asks for them, and the update runs on padding too."""
    if expr in packed:
        return
    is_truncated = isinstance(expr, Cast) and expr.dtype.is_integer and type_of(expr.arg, containers).is_float
    if is_truncated or (isinstance(expr, Op) and expr.op in (*INTEGER_DIVISIONS, "shl", "shr", "select", "and", "or")):
        raise Refused(f"{spell(expr)} has a condition, or is not defined for all operands")
    for part in parts(expr):
        _require_harmless(part, packed, containers)


def _require_free_order(loops: list[Loop], product: Product, context: Context) -> None:
    """Panels are packed ahead of all updates, so they may hold elements that are updated later."""
    find, total = context.dependences.find, product.total
    for level in (at for at, loop in enumerate(loops) if loop.var != product.inner):
        for found in find(loops[0], "*" * level + "<", lambda first, second: first.is_write and second.is_write):
            raise Refused(f"different values of {loops[level].var} update one element: {found}")
    if total.name in names(*(each for loop in loops for each in expressions(loop))):
        raise Refused(f"its ranges read {total.name}")
    in_strips = {ref for each in product.operands() if product.column not in names(each) for ref in refs(each)}

    def reads_result(first: Access, second: Access) -> bool:
        return first.is_write and not second.is_write and second.ref != total

    def strip_reads_result(first: Access, second: Access) -> bool:
        return reads_result(first, second) and second.ref in in_strips

    questions = [*((order, reads_result) for order in ("<", "=<", "==<")), ("*", strip_reads_result)]
    for order, among in questions:
        for found in find(loops[0], order, among, trust=False):
            raise Refused(f"an operand is part of the result: {found}")
