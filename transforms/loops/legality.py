"""Conditions and repairs that several loop steps share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from sdfgtool.analysis.concurrency import Concurrency, concurrency
from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.algebra import may_fail, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Op, Ref, parts, refs, subexpressions
from sdfgtool.ir.nodes import Effect, Foreign, Loop, Node, Program, Statement
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, early_exit, every, expressions, ids_in, mentioned, path_to, rewrite, written
from sdfgtool.ir.typecheck import type_of
from sdfgtool.transforms.step import Context

LARGEST_SIZE = 2**31
_PARAMETER_OPERATORS = ("add", "sub", "mul", "neg", "abs", "min", "max", "floordiv", "mod", "tdiv", "trem")
_LARGEST_SYMBOL = 2**20  # A product of sizes is taken to fit in 64 bits if it does with this value for each.


def require_size(name: str, size: int) -> None:
    if not 2 <= size <= LARGEST_SIZE:
        raise Refused(f"{name} is {size}, but must lie between 2 and 2**31")


def require_all_iterations(loop: Loop) -> None:
    if jump := early_exit(loop):
        raise Refused(f"a {jump.kind} (id {jump.id}) can end loop {loop.var} early")


def require_same_side(outer: Loop, inner: Loop) -> None:
    """For steps that mix the two loops' iterations, which would tear a GPU kernel or its thread block apart."""
    if runs_on_gpu(inner) and inner.schedule != outer.schedule:
        raise Refused(f"loop {inner.var} has the schedule {inner.schedule}, and loop {outer.var} {outer.schedule}")


def require_own_copy(name: str, around: Iterable[Node], users: Node, program: Program) -> None:
    """For steps that give a part of the program a buffer with another layout in place of an array."""
    for effect in every(Effect, users):
        if name in mentioned(effect):
            raise Refused(f"{describe(effect)} uses {name}, and may rely on where its elements lie")
    on_device = any(isinstance(node, Loop) and runs_on_gpu(node) for node in around)
    if any(map(runs_on_gpu, every(Loop, users))) or (
        program.containers[name].storage.startswith("gpu") and not on_device
    ):
        raise Refused(f"a buffer for {name} would not be one GPU thread's own")


def require_copyable(loop: Loop) -> None:
    """Each copy of C++ code would have static variables of its own."""
    for node in every(Foreign, loop):
        if not node.library and node.effects & {"outside", "static_state"}:
            raise Refused(f"{describe(node)} may keep a state of its own, so its code cannot be copied")


def require_movable_range(loop: Loop) -> None:
    """A loop that moves outwards evaluates its range even where the loops that were around it are empty."""
    for part in (part for expr in expressions(loop) for part in subexpressions(expr)):
        if may_fail(part) and (isinstance(part, Ref) or not any(map(may_fail, parts(part)))):
            raise Refused(f"the range of loop {loop.var} needs {spell(part)}, which may not be defined further out")


def require_no_reversal(context: Context, loop: Loop, order: str, reversing: str) -> None:
    """Refuses if two iterations in this relative order depend on each other. Updates that commute may change places."""
    for dependence in context.dependences.find(loop, order):
        if not dependence.commutes:
            raise Refused(f"{reversing} {'would' if dependence.exact else 'might'} reverse a dependence: {dependence}")


def require_value_at(loop: Loop, name: str, expr: Expr, context: Context) -> None:
    """Refuses unless a parameter is an integer that is defined where the loop starts, and holds still while it runs."""
    program, containers = context.program, context.program.containers
    around = (node.var for node in path_to(program.body, loop.id)[:-1] if isinstance(node, Loop))
    defined = {*program.arguments, *around, *context.liveness.before[loop.id]} - written(loop)
    for ref in refs(expr):
        if not ref.is_scalar or ref.name not in containers or containers[ref.name].shape:
            hint = "" if ref.name in containers else suggestion(ref.name, containers)
            raise Refused(f"{name} uses {spell(ref)}, which is not a scalar of the program{hint}")
        if ref.name not in defined:
            raise Refused(f"{name} uses {ref.name}, which has no fixed value while the loop runs")
    for part in subexpressions(expr):
        if type_of(part, containers).is_float or may_fail(part):
            raise Refused(f"{name} has {spell(part)}; it must be made of integers, and divide only by constants")
        if isinstance(part, Op) and part.op not in _PARAMETER_OPERATORS:
            raise Refused(f"{name} has {spell(part)}; it may only add, multiply, divide, and take abs, min and max")
        for monomial, factor in poly(part).terms.items():
            if abs(factor) > LARGEST_SIZE or abs(factor) * _LARGEST_SYMBOL ** len(monomial) > 2**62:
                raise Refused(f"{name} has {spell(part)}, with which the loop's range could overflow")


def loaded_size(draft: Draft) -> str | None:
    """An array whose layout has come to use an element of another, which only scalars may do."""
    for name, container in draft.containers.items():
        is_new = container is not draft.base.containers.get(name)
        if is_new and not all(ref.is_scalar for expr in container.layout_exprs for ref in refs(expr)):
            return name
    return None


def signed_counter(loop: Loop, draft: Draft) -> Loop:
    """With a variable that can take any value, for steps that move its range."""
    if draft.containers[loop.var].dtype is DType.int64:
        return loop
    var = draft.declare(draft.numbered_name(loop.var), DType.int64)
    return replace(loop, var=var, body=with_counter(loop.body, loop.var, Ref(var), draft))


def demote_conflicting_maps(context: Context) -> tuple[Context, list[str]]:
    """Turns the maps whose iterations provably conflict into plain loops, lest a later step blur the proof."""
    notes = []

    def check(node: Statement) -> list[Statement]:
        if isinstance(node, Loop) and node.kind != "for" and (conflict := context.dependences.conflict_in_map(node)):
            notes.append(f"{describe(node)} is no map, and is now a plain loop: {conflict}")
            return [classified(node, concurrency(node, context.dependences, trust=False))]
        return [node]

    body = rewrite(context.program.body, check)
    return (context.rescheduled(replace(context.program, body=body)) if notes else context), notes


def classified(loop: Loop, found: Concurrency) -> Loop:
    """The loop with the kind that analysis has found for it."""
    if found.obstacle:
        return replace(loop, kind="for", schedule="sequential", reductions=(), proven=False)
    reductions = tuple(dict.fromkeys(reduction.container for reduction in found.reductions))
    return replace(loop, kind="reduce" if reductions else "map", reductions=reductions)


def reproven(program: Program, moved: Iterable[int]) -> Context:
    """A map that has moved out of another loop may now carry that loop's dependences: its promise is checked anew."""
    context, doubtful = Context(program), set(moved)

    def check(node: Statement) -> list[Statement]:
        if isinstance(node, Loop) and node.id in doubtful and node.kind != "for":
            return [classified(node, concurrency(node, context.dependences, trust=False))]
        return [node]

    if not doubtful:
        return context
    body = rewrite(program.body, check, within=lambda node: not doubtful.isdisjoint(ids_in(node)))
    return context.rescheduled(replace(program, body=body))
