"""Decides which loops become maps. DaCe runs a map in parallel without asking, so each promise is checked first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from sdfgtool.analysis.accesses import collect
from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.dependences import Dependences
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.updates import update_op
from sdfgtool.formats.dace_export.code import combiner
from sdfgtool.formats.dace_export.resolutions import custom_resolution
from sdfgtool.ir.algebra import direction, poly, trip_count
from sdfgtool.ir.effects import shared_effect
from sdfgtool.ir.expr import Expr, Op, Ref, integer, names, op, subexpressions
from sdfgtool.ir.nodes import Block, Loop, Operation, Program, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import every, rewrite, with_operations, written
from sdfgtool.ir.typecheck import Containers, converted, type_of


def choose_maps(program: Program) -> tuple[Program, dict[int, str]]:
    """Afterwards each loop that is no `for` can be a map, counts upwards, and shares no scalar but its `reductions`.

    Also gives, by id, the conflict resolution of each tasklet that needs one. Those now have the form `x = x op y`, and
    mean that lambda of `x` and `y`.
    """
    chooser = _Chooser(program)
    body = rewrite(program.body, lambda node: [chooser.loop(node) if isinstance(node, Loop) else node])
    wcrs = {each: chooser.wcr(each) for each in chooser.updates}
    return replace(program, body=_with_each_operation(body, chooser.plain)), wcrs


def _with_each_operation(body: Sequence, change: Callable[[Operation], Operation]) -> Sequence:
    def visit(node: Statement) -> list[Statement]:
        return [with_operations(node, map(change, node.operations)) if isinstance(node, Block) else node]

    return rewrite(body, visit)


class _Chooser:
    def __init__(self, program: Program) -> None:
        self.containers = program.containers
        self.reduced = {name for loop in every(Loop, program.body) for name in loop.reductions}
        self.custom: dict[int, str] = {}
        self.program = program = replace(program, body=_with_each_operation(program.body, self.as_analysed))
        self.originals = {loop.id: loop for loop in every(Loop, program.body)}
        self.tasklets = {tasklet.id: tasklet for tasklet in every(Tasklet, program.body)}
        self.in_layouts = names(*(expr for container in self.containers.values() for expr in container.layout_exprs))
        self.updates: dict[int, str] = {}

    def as_analysed(self, operation: Operation) -> Operation:
        """An update with a lambda of its own reads, writes and commutes as a sum does, which the analyses know."""
        if not isinstance(operation, Tasklet) or operation.target.name not in self.reduced:
            return operation
        if not (resolution := custom_resolution(operation, self.containers)):
            return operation
        self.custom[operation.id] = resolution.wcr
        return replace(operation, value=op("add", operation.target, resolution.share))

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences(collect(self.program))

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.program)

    def loop(self, loop: Loop) -> Loop:
        is_wanted = loop.kind != "for" or loop.schedule != "sequential"
        can_rise = direction(loop.step) > 0 or integer(loop.step) is not None
        updates = self.shared_updates(self.originals[loop.id]) if is_wanted and can_rise else None
        if updates is None:
            return replace(loop, kind="for", reductions=())
        self.updates |= updates
        reductions = tuple(dict.fromkeys(self.tasklets[each].target.name for each in updates))
        return _rising(replace(loop, kind="reduce" if updates else "map", reductions=reductions))

    def shared_updates(self, loop: Loop) -> dict[int, str] | None:
        """The operator of each tasklet in which iterations meet; None if they must keep their order."""
        owned = {name for scope in every(Sequence, loop) for name in scope.locals}
        if shared_effect(loop) or (found := concurrency(loop, self.dependences)).obstacle:
            return None
        updates = {tasklet.id: reduction.op for reduction in found.reductions for tasklet in reduction.tasklets}
        if any(update_op(self.tasklets[each], self.containers) != name for each, name in updates.items()):
            return None
        if any(len({self.custom.get(each.id) for each in reduction.tasklets}) > 1 for reduction in found.reductions):
            return None
        reduced = {reduction.container for reduction in found.reductions}
        scalars = {name for name in written(loop.body) if not self.containers[name].shape}
        shared = scalars - owned - reduced - self.liveness.private_to(loop)
        return None if shared or reduced & self.in_layouts else updates

    def wcr(self, tasklet_id: int) -> str:
        dtype = self.containers[self.tasklets[tasklet_id].target.name].dtype
        return self.custom.get(tasklet_id) or combiner(self.updates[tasklet_id], dtype)

    def plain(self, operation: Operation) -> Operation:
        if not (name := self.updates.get(operation.id)):
            return operation
        tasklet = self.tasklets[operation.id]
        share = _without(tasklet.value, tasklet.target, name, self.containers)
        assert share is not None
        share = converted(share, self.containers[tasklet.target.name].dtype, self.containers)
        return replace(tasklet, value=op(name, tasklet.target, share))


def _without(update: Expr, target: Ref, name: str, containers: Containers) -> Expr | None:
    """What a chain of one operator folds into the target."""
    if update == target:
        return None
    assert isinstance(update, Op)
    at = 0 if _is_in_chain(update.args[0], target, name) else 1
    inner = _without(update.args[at], target, name, containers)
    other = converted(update.args[1 - at], type_of(update, containers), containers)
    if inner is None:
        return op("neg", other) if update.op == "sub" else other
    return op(update.op, inner, other)


def _is_in_chain(expr: Expr, target: Ref, name: str) -> bool:
    if not isinstance(expr, Op) or target not in subexpressions(expr):
        return expr == target
    operands = expr.args if expr.op == name else expr.args[:1] if (name, expr.op) == ("add", "sub") else ()
    return any(_is_in_chain(operand, target, name) for operand in operands)


def _rising(loop: Loop) -> Loop:
    if direction(loop.step) > 0:
        return loop
    last = (trip_count(loop.start, loop.stop, loop.step) - 1) * loop.step + loop.start
    return replace(loop, start=last.expr(), stop=(poly(loop.start) + 1).expr(), step=(-poly(loop.step)).expr())
