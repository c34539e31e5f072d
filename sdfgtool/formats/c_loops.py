"""C's `for`, as DaCe and docc have it, to counted loops."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.ir.algebra import ceil_div, direction, floor_div, maximum, minimum, poly, simplify, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, integer, names, op, operands_of, subexpressions
from sdfgtool.ir.intervals import Intervals
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Node, Sequence, Statement, While
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import children, escaping_jumps, expressions, mentioned, rewrite, written
from sdfgtool.ir.typecheck import Containers, operand_type, type_of

OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def counted_loop(
    draft: Draft, at: Node, var: str, init: Expr, condition: Expr, update: Expr, body: Sequence
) -> list[Statement] | None:
    """`for (var = init; condition; var = update) body`, ending in a Loop with the id of `at`; None if it is not one."""
    dtype, changed = type_of(Ref(var), draft.containers), written(body)
    if not (found := stop_and_step(var, condition, update, draft.containers)) or names(condition, update) & changed:
        return None
    if (integer(init) or 0) < 0 and any(_is_unsigned(test, draft.containers) for test in subexpressions(condition)):
        return None  # C would compare it as a large number.
    stop, step = found
    before: list[Statement] = []
    if names(init) & {var, *changed} or not _is_integral(init, draft.containers):
        first = Ref(draft.declare(f"{var}_first", dtype))
        before, init = [draft.assignment(first, init)], first
    return [*before, Loop(var, simplify(init), stop, body, step, id=at.id, label=at.label, source=at.source)]


def stop_and_step(var: str, condition: Expr, update: Expr, containers: Containers) -> tuple[Expr, Expr] | None:
    dtype = type_of(Ref(var), containers)
    linear = poly(update).linear_in(var) if _is_integral(update, containers) else None
    if not dtype.is_integer or dtype.size < 4 or not linear or linear[0] != 1 or not linear[1].terms:
        return None
    step = linear[1].expr()
    stops = [_stop(test, var, direction(step), containers) for test in operands_of("and", condition)]
    return None if None in stops else ((minimum if direction(step) > 0 else maximum)(*filter(None, stops)), step)


def _is_unsigned(test: Expr, containers: Containers) -> bool:
    if not isinstance(test, Op) or test.op not in OPPOSITE:
        return False
    return operand_type(test.op, [type_of(side, containers) for side in test.args]) in (DType.uint32, DType.uint64)


def _as_index(side: Expr, var: str, containers: Containers) -> Expr:
    """Unsigned arithmetic wraps around in C too, and in 32 bits it does so well within a loop's reach."""
    wraps = isinstance(side, Op) and type_of(side, containers) is DType.uint32 and var not in names(side)
    return Cast(DType.uint32, side) if wraps and not Intervals(containers).is_exact(side) else side


def _is_integral(expr: Expr, containers: Containers) -> bool:
    return not any(type_of(part, containers).is_float for part in subexpressions(expr))


def _stop(test: Expr, var: str, sign: int, containers: Containers) -> Expr | None:
    """The exclusive end that a comparison sets to a variable that moves in this direction."""
    match test:
        case Op("not", (Op(name, sides),)) if name in OPPOSITE:
            return _stop(Op(OPPOSITE[name], sides), var, sign, containers)
        case Op("lt" | "le" | "gt" | "ge" as name, (left, right)) if _is_integral(test, containers):
            left, right = (_as_index(side, var, containers) for side in (left, right))
            negative = (poly(left) - right if name in ("lt", "le") else poly(right) - left) - (name in ("le", "ge"))
            slope, rest = negative.linear_in(var) or (0, negative)
            if slope * sign > 0:
                return (ceil_div(-rest, slope) if sign > 0 else floor_div(rest, -slope)).expr()
    return None


def while_loop(draft: Draft, at: Node, condition: Expr, body: Sequence, update: list[tuple[Ref, Expr]]) -> While:
    """`for (; condition; update) body`."""
    return While(condition, with_latch(draft, body, update), id=at.id, label=at.label, source=at.source)


def with_latch(draft: Draft, body: Sequence, update: list[tuple[Ref, Expr]], leave_if: Expr | None = None) -> Sequence:
    """The body of a loop, with `update` at its end and before each `continue`, and then perhaps a test to leave."""

    def latch() -> list[Statement]:
        statements: list[Statement] = [draft.assignment(target, value) for target, value in update]
        if leave_if is not None:
            leave = draft.sequence([Jump("break", id=draft.private_id())])
            statements.append(If((leave_if,), (leave,), id=draft.private_id()))
        return statements

    continues = {jump.id for jump in escaping_jumps(body) if jump.kind == "continue"}
    body = rewrite(body, lambda statement: [*latch(), statement] if statement.id in continues else [statement])
    return replace(body, children=(*body.children, *latch()))


def final_value(loop: Loop) -> Expr:
    """What C leaves in the variable, as an index expression. The length of an empty range could overflow."""
    end = (maximum if direction(loop.step) > 0 else minimum)(loop.start, loop.stop)
    return (trip_count(loop.start, end, loop.step) * loop.step + loop.start).expr()


def keep_final_values(draft: Draft, body: Sequence) -> Sequence:
    """In C a loop's variable outlives it. Where that value is read, an assignment after the loop supplies it."""
    if not _may_outlive(body, draft.containers):
        return body
    after = Liveness(draft.finish(body)).after

    def typed(index: Expr) -> Expr:
        return index if Intervals(draft.containers).is_exact(index) else widened(index, draft.containers)

    def settle(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Loop) or loop.var not in after[loop.id]:
            return [loop]
        var = Ref(loop.var)
        if any(jump.kind == "break" for jump in escaping_jumps(loop.body)):
            condition = op("lt" if direction(loop.step) > 0 else "gt", var, typed(loop.stop))
            update = [(var, (poly(var) + loop.step).expr())]
            return [draft.assignment(var, typed(loop.start)), while_loop(draft, loop, condition, loop.body, update)]
        return [loop, draft.assignment(var, typed(final_value(loop)))]

    return rewrite(body, settle)


def _may_outlive(body: Sequence, containers: Containers) -> bool:
    """Whether anything names a loop's variable outside the loops over it. Mostly not, which spares the analysis."""
    counters: set[str] = set()
    outside: set[str] = set()
    sizes = {name: names(*array.layout_exprs) for name, array in containers.items() if array.shape}

    def visit(node: Node, inside: frozenset[str]) -> None:
        used = mentioned(node) if isinstance(node, Block) else names(*expressions(node))
        outside.update(used.union(*[sizes[name] for name in used if name in sizes]) - inside)
        if isinstance(node, Loop):
            counters.add(node.var)
            inside |= {node.var}
        for child in () if isinstance(node, Block) else children(node):
            visit(child, inside)

    visit(body, frozenset())
    return not counters.isdisjoint(outside)
