from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.accesses import Access
from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import (
    TRUE,
    Const,
    Expr,
    Op,
    Ref,
    conditional_parts,
    names,
    op,
    refs,
    replaced,
    substitute,
    without_ids,
)
from sdfgtool.ir.nodes import Block, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import (
    describe,
    every,
    expressions,
    map_expressions,
    map_operations,
    mentioned,
    rewrite,
    walk,
    written,
)
from sdfgtool.ir.typecheck import converted, type_of
from sdfgtool.transforms.loops.siblings import Siblings, lone_tasklet, require_plain_code
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class AccumulateInPlace(Step):
    """Has a loop accumulate in the element that its result goes to, so that no scalar ties the loops around it.

    `s = 0; for k: s += t; x[i] = (b[i] - s) / d` becomes `x[i] = b[i]; for k: x[i] -= t; x[i] /= d`. Nothing else may
    use that element meanwhile. With strict floating point the sum still starts from 0, and `b[i]` comes last.
    """

    loop: Loop
    container: Annotated[str, "the floating-point scalar that the loop accumulates in"]

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        name, draft = self.container, Draft(context.program)
        if name not in written(self.loop) or draft.containers[name].shape or not draft.containers[name].dtype.is_float:
            raise Refused(f"{name} is no floating-point scalar that it writes")
        siblings, dtype = Siblings.of(self.loop, draft), draft.containers[name].dtype
        (first, start), (last, user) = _start(name, siblings), _user(name, siblings)
        between = draft.sequence(siblings.statements[first + 1 : last])
        require_plain_code(between.children)
        if name in context.liveness.after[user.id]:
            raise Refused(f"{name} is used again after {describe(user)}")
        if user.target.is_scalar or draft.containers[user.target.name].dtype is not dtype:
            raise Refused(f"{describe(user)} does not store an element of {dtype}")
        _require_movable(name, user.target, between, draft)
        element = without_ids(user.target)
        assert isinstance(element, Ref)

        total = _total(user.value, Ref(name)) if _may_start_elsewhere(name, user, between, draft) else None
        if total and (type_of(total, draft.containers) is not dtype or names(total) & written(between) != {name}):
            total = None
        result = replaced(user.value, total or Ref(name), Ref(name))
        inside = {node.id for node in walk(between)}

        def disturbs(write: Access, other: Access) -> bool:
            is_operand = other.node.id == user.id and not other.is_write and other.ref in refs(result)
            return write.node.id == user.id and write.is_write and (other.node.id in inside or is_operand)

        siblings.require_apart(disturbs, context)
        opening = converted(start.value, dtype, draft.containers)
        if total:
            opening = _opened(without_ids(total), name, opening)
            between = (
                map_operations(between, lambda each: _subtracting(each, name)) if _is_taken(total, name) else between
            )
        ends = [
            [Block((replace(old, target=element, value=value),), id=siblings.statements[at].id)] * (value != element)
            for old, value, at in ((start, opening, first), (user, substitute(result, {name: element}), last))
        ]
        middle = _accumulating_in(element, name, between).children
        statements = (*siblings.statements[:first], *ends[0], *middle, *ends[1], *siblings.statements[last + 1 :])
        return Outcome(Context(siblings.replaced_by(statements, draft)), {"loop": self.loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        containers = context.program.containers
        loops = every(Loop, context.program.body)
        return [cls(loop, name) for loop in loops for name in loop.reductions if not containers[name].shape]


def _start(name: str, siblings: Siblings) -> tuple[int, Tasklet]:
    for at in reversed(range(siblings.at)):
        tasklet = lone_tasklet(siblings.statements[at])
        if tasklet and tasklet.target.name == name and name not in names(tasklet.value):
            return at, tasklet
    raise Refused(f"no statement before it gives {name} its first value")


def _user(name: str, siblings: Siblings) -> tuple[int, Tasklet]:
    for at in range(siblings.at + 1, len(siblings.statements)):
        tasklet = lone_tasklet(siblings.statements[at])
        if tasklet and tasklet.target.name != name and name in names(tasklet.value):
            return at, tasklet
    raise Refused(f"no statement after it stores {name}")


def _require_movable(name: str, target: Ref, between: Sequence, draft: Draft) -> None:
    place = names(*target.index, replace(target, name=name), *draft.containers[target.name].layout_exprs) - {name}
    if name in names(target) or place & written(between) or target.name in place:
        raise Refused(f"the place in {target.name} is not known yet where the sum starts")
    for loop in every(Loop, between):
        is_private = loop.kind != "for" and name in written(loop) and name not in loop.reductions
        if is_private or name in names(*expressions(loop)):
            raise Refused(f"{describe(loop)} has {name} in its range, or one for each iteration")


def _may_start_elsewhere(name: str, user: Tasklet, between: Sequence, draft: Draft) -> bool:
    """Whether the scalar is only added to and then read once, and the order of its terms is free."""
    if draft.base.strict_fp or draft.containers[name].dtype.is_narrow_float:
        return False
    users = [node for node in walk(between) if name in names(*expressions(node))]
    return refs(user.value).count(Ref(name)) == 1 and all(
        isinstance(node, Tasklet) and _term(node, name) is not None for node in users
    )


def _term(tasklet: Tasklet, name: str) -> Expr | None:
    match tasklet.value:
        case Op("add" | "sub", (own, term)) if own == tasklet.target == Ref(name) and name not in names(term):
            return term
        case Op("add", (term, own)) if own == tasklet.target == Ref(name) and name not in names(term):
            return term
    return None


def _total(expr: Expr, scalar: Ref) -> Op | None:
    """The sum or difference that the scalar is an operand of, if that is always evaluated."""
    if isinstance(expr, Op) and expr.op in ("add", "sub") and scalar in expr.args:
        return expr
    inner = (part for part, condition in conditional_parts(expr) if condition == TRUE and scalar.name in names(part))
    return next((_total(part, scalar) for part in inner), None)


def _is_taken(total: Op, name: str) -> bool:
    return total.op == "sub" and total.args[1] == Ref(name)


def _opened(total: Expr, name: str, start: Expr) -> Expr:
    """The total while the scalar has its first value."""
    assert isinstance(total, Op)
    if not isinstance(start, Const) or start.value != 0 or (total.op == "sub" and not _is_taken(total, name)):
        return substitute(total, {name: start})
    return next(each for each in total.args if each != Ref(name))


def _subtracting(operation: Operation, name: str) -> Operation:
    if not isinstance(operation, Tasklet) or (term := _term(operation, name)) is None:
        return operation
    assert isinstance(operation.value, Op)
    return replace(operation, value=op("sub" if operation.value.op == "add" else "add", Ref(name), term))


def _accumulating_in(element: Ref, name: str, body: Sequence) -> Sequence:
    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Loop) and name in node.reductions:
            kept = (element.name if each == name else each for each in node.reductions)
            return [replace(node, reductions=tuple(dict.fromkeys(kept)))]
        if isinstance(node, Block) and name in mentioned(node):
            return [replace(node, kind="dataflow")]
        return [node]

    return map_expressions(rewrite(body, visit), lambda expr: substitute(expr, {name: element}))
