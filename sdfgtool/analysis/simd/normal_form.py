"""Rewrites a loop's body, still scalar, so that what its lanes have in common shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

from sdfgtool.analysis.simd.divergence import liveness_in
from sdfgtool.analysis.simd.narrowing import with_narrow_counts
from sdfgtool.analysis.simd.packing import with_packed_operands
from sdfgtool.ir.algebra import poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    MATH,
    ONE,
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    const,
    integer,
    is_small_power,
    map_parts,
    names,
    op,
    parts,
    refs,
    subexpressions,
    substitute,
)
from sdfgtool.ir.intervals import RING, Intervals
from sdfgtool.ir.jump_flags import without_inner_returns
from sdfgtool.ir.nodes import Block, If, Loop, Operation, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import (
    escaping_jumps,
    every,
    expressions,
    map_bodies,
    map_expressions,
    owned_by,
    rewrite,
    walk,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import Containers, converted, type_of

_FEW_INSTRUCTIONS = ("sqrt", "floor", "ceil", "trunc", "round", "rint", "fmin", "fmax", "copysign")


def normal_form(loop: Loop, carried: Set[str], draft: Draft) -> Loop:
    """The `carried` scalars pass from one iteration to the next. Each iteration has its own of all others it writes.

    Afterwards no inner loop starts at a place that depends on the iteration, and nothing returns.
    """
    body = _with_plain_counters(without_inner_returns(loop.body, draft), loop, draft)
    body = _with_subscripts_spelled_out(replace(loop, body=body), carried, draft.containers)
    body = with_packed_operands(replace(loop, body=_without_dead_scalars(body, carried)), draft)
    body = with_narrow_counts(body, carried, draft)
    body = rewrite(body, lambda node: _with_stores_after(node, draft))
    return replace(loop, body=rewrite(body, lambda node: _with_calls_in_branches(node, draft)))


def is_call(expr: Expr) -> bool:
    """Whether the operator is a function of the math library, as opposed to a few instructions."""
    if type(expr) is not Op:
        return False
    return expr.op not in _FEW_INSTRUCTIONS and (expr.op in MATH or (expr.op == "pow" and not is_small_power(expr)))


def as_bit_operation(expr: Op, containers: Containers) -> Op | None:
    """For an integer's quotient or remainder by a power of two."""
    divisor = integer(expr.args[-1]) or 0
    if expr.op not in ("floordiv", "mod") or divisor.bit_count() != 1 or divisor < 0:
        return None
    if (dtype := type_of(expr, containers)).is_float:
        return None
    name, operand = ("shr", divisor.bit_length() - 1) if expr.op == "floordiv" else ("bitand", divisor - 1)
    return op(name, converted(expr.args[0], dtype, containers), const(operand, dtype))


def has_call(expr: Expr) -> bool:
    return any(map(is_call, subexpressions(expr)))


def _with_plain_counters(body: Sequence, lanes: Loop, draft: Draft) -> Sequence:
    """An inner loop counts from 0 where lanes would otherwise differ in its variable."""
    assigned = {each.target.name for each in every(Tasklet, body)}

    def visit(node: Statement) -> Statement:
        if isinstance(node, Sequence):
            return with_children(node, map(visit, node.children))
        if isinstance(node, Loop) and (node.var in assigned or names(node.start, node.step) & {lanes.var, *assigned}):
            count = Ref(draft.declare(f"{node.var}_count", DType.int64))
            inner = with_counter(node.body, node.var, (poly(node.step) * count + node.start).expr(), draft)
            trips = trip_count(node.start, node.stop, node.step).expr()
            node = replace(node, var=count.name, start=ZERO, stop=trips, step=ONE, body=inner)
        return map_bodies(node, lambda inner: with_children(inner, map(visit, inner.children)))

    return with_children(body, map(visit, body.children))


def _with_subscripts_spelled_out(loop: Loop, carried: Set[str], containers: Containers) -> Sequence:
    """With `A[i + 1]` for `k = i + 1; A[k]`. A scalar's only assignment comes before each of its uses."""
    tasklets = every(Tasklet, loop.body)
    assignments = Counter(each.target.name for each in tasklets)
    intervals, values = Intervals(containers).inside(loop), dict[str, Expr]()
    outliving, sources = _outliving(loop, containers), dict[str, set[str]]()
    for tasklet in tasklets:
        name, dtype = tasklet.target.name, containers[tasklet.target.name].dtype
        if not tasklet.target.is_scalar or not dtype.is_integer or assignments[name] > 1 or name in carried:
            continue
        value = converted(tasklet.value, dtype, containers)
        value = value.arg if isinstance(value, Cast) and intervals.keeps_value(value) else value
        is_steady = all(read in values or read not in assignments for read in names(value))
        sources[name] = names(value).union(*(sources.get(read, ()) for read in names(value)))
        is_steady = is_steady and not any(name in outliving.get(source, ()) for source in sources[name])
        if is_steady and (isinstance(value, Ref) or _is_polynomial(value)):
            values[name] = value
    if not values:
        return loop.body

    def spelled_out(expr: Expr) -> Expr:
        while isinstance(expr, Ref) and (name := next(replaceable(expr), None)):
            expr = substitute(expr, {name: values[name]})
        return map_parts(expr, spelled_out)

    def replaceable(ref: Ref) -> Iterator[str]:
        for name in sorted(names(*parts(ref)) & values.keys()):
            places = [at for at, part in enumerate(parts(ref)) if name in names(part)]
            is_bare = not any(_in_conversion_or_load(name, parts(ref)[at]) for at in places)
            if is_bare and all(intervals.fits_part(name, values[name], ref, at) for at in places):
                yield name

    return map_expressions(loop.body, spelled_out)


def _outliving(loop: Loop, containers: Containers) -> dict[str, set[str]]:
    """By the variable of an inner loop, what that writes and may read in a later iteration, or after its end."""
    found: dict[str, set[str]] = defaultdict(set)
    if inner := every(Loop, loop.body):
        liveness = liveness_in(loop, containers)
        for each in inner:
            found[each.var] |= written(each.body) - liveness.private_to(each)
    return found


def _is_polynomial(expr: Expr) -> bool:
    if isinstance(expr, Op):
        return expr.op in RING and all(map(_is_polynomial, expr.args))
    return isinstance(expr, Const) or (isinstance(expr, Ref) and expr.is_scalar)


def _in_conversion_or_load(name: str, index: Expr) -> bool:
    return any(name in names(*parts(part)) for part in subexpressions(index) if isinstance(part, Cast | Ref))


def _without_dead_scalars(body: Sequence, carried: Set[str]) -> Sequence:
    read = names(*(expr for node in walk(body) for expr in expressions(node)[_is_assignment(node) :]))
    if not (dead := {each.target.name for each in every(Tasklet, body) if each.target.is_scalar} - read - carried):
        return body

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [with_operations(node, (each for each in node.operations if dead.isdisjoint(written(each))))]
        return [node]

    return _without_dead_scalars(rewrite(body, visit), carried)


def _is_assignment(node: object) -> bool:
    return isinstance(node, Tasklet) and node.target.is_scalar


def _with_stores_after(node: Statement, draft: Draft) -> list[Statement]:
    """A store under a mask is slow. So an element is stored once after a loop, or after branches that all store it."""
    if not isinstance(node, If | Loop | While) or escaping_jumps(node):
        return [node]
    if isinstance(node, If):
        direct = ([child for child in body.children if isinstance(child, Block)] for body in node.bodies)
        in_each = [{each.target for block in blocks for each in block.operations} for blocks in direct]
        stored = set.intersection(*in_each) if node.conditions[-1] == TRUE else set()
    else:
        stored = {each.target for branch in every(If, node) for each in every(Tasklet, branch)}
    read = {ref for each in walk(node) for expr in expressions(each)[isinstance(each, Tasklet) :] for ref in refs(expr)}
    read.update(ref for each in every(Tasklet, node) for part in parts(each.target) for ref in refs(part))
    uses = Counter(ref.name for ref in read | {each.target for each in every(Tasklet, node)})
    owned = owned_by(node)
    common = [ref for ref in stored if ref.index and uses[ref.name] == 1 and ref not in read]
    elements = sorted(
        (ref for ref in common if ref.name not in owned and names(*parts(ref)).isdisjoint(written(node))), key=spell
    )
    held = {ref: Ref(draft.declare(f"{ref.name}_value", draft.containers[ref.name].dtype)) for ref in elements}
    if not held:
        return [node]
    is_sure = isinstance(node, If)
    flags = {} if is_sure else {ref: Ref(draft.declare(f"{ref.name}_is_due", DType.bool)) for ref in held}

    def redirected(tasklet: Operation) -> list[Operation]:
        target = tasklet.target
        noting = [Tasklet(flags[target], TRUE, id=draft.private_id())] if target in flags else []
        return [replace(tasklet, target=held[target]), *noting] if target in held else [tasklet]

    def visit(each: Statement) -> list[Statement]:
        if isinstance(each, Block):
            return [with_operations(each, (new for old in each.operations for new in redirected(old)))]
        return [each]

    ahead = [draft.assignment(each, ZERO) for ref in flags for each in (flags[ref], held[ref])]
    stores: list[Statement] = [draft.assignment(element, value) for element, value in held.items()]
    if flags:
        pairs = zip(flags.values(), stores, strict=True)
        stores = [If((flag,), (draft.sequence([store]),), id=draft.private_id()) for flag, store in pairs]
    return [*ahead, map_bodies(node, lambda body: rewrite(body, visit)), *stores]


def _with_calls_in_branches(node: Statement, draft: Draft) -> list[Statement]:
    """Lanes compute both sides of a choice. So two like calls become one, and any other gets a branch."""
    if not isinstance(node, Block) or not any(_chooses_a_call(each) for each in every(Tasklet, node)):
        return [node]
    statements: list[Statement] = []

    def assign(target: Ref, value: Expr, into: list[Statement]) -> None:
        into.append(draft.assignment(target, lifted(value, into)))

    def lifted(expr: Expr, into: list[Statement]) -> Expr:
        if not isinstance(expr, Op | Cast) or (isinstance(expr, Op) and expr.op in ("and", "or")):
            return expr
        if not isinstance(expr, Op) or expr.op != "select" or not any(map(has_call, expr.args[1:])):
            return map_parts(expr, lambda part: lifted(part, into))
        assign(test := Ref(draft.declare("choice", DType.bool)), expr.args[0], into)
        merged = _merged(test, expr.args[1], expr.args[2], draft.containers)
        if not isinstance(merged, Op) or merged.op != "select":
            return lifted(merged, into)
        chosen = Ref(draft.declare("chosen", type_of(expr, draft.containers)))
        sides: tuple[list[Statement], ...] = ([], [])
        for value, side in zip(expr.args[1:], sides, strict=True):
            assign(chosen, value, side)
        into.append(If((test, TRUE), tuple(map(draft.sequence, sides)), id=draft.private_id()))
        return chosen

    for tasklet in every(Tasklet, node):
        value = lifted(tasklet.value, statements)
        statements.append(Block((replace(tasklet, value=value),), id=draft.private_id()))
    return statements


def _chooses_a_call(tasklet: Tasklet) -> bool:
    return any(type(part) is Op and part.op == "select" and has_call(part) for part in subexpressions(tasklet.value))


def _merged(test: Expr, yes: Expr, no: Expr, containers: Containers) -> Expr:
    """`f(a if test else b)` for `f(a) if test else f(b)`, as far down as that saves a call or a division."""
    if yes == no:
        return yes
    if isinstance(yes, Op) and isinstance(no, Op) and yes.op == no.op and yes.op not in ("select", "and", "or"):
        pairs = list(zip(yes.args, no.args, strict=True))
        is_alike = all(type_of(one, containers) is type_of(other, containers) for one, other in pairs)
        if is_alike and _is_dear(yes) and _is_dear(no) and not (is_small_power(yes) or is_small_power(no)):
            return Op(yes.op, tuple(_merged(test, one, other, containers) for one, other in pairs))
    return op("select", test, yes, no)


def _is_dear(expr: Expr) -> bool:
    return any(is_call(part) or (type(part) is Op and part.op == "div") for part in subexpressions(expr))
