"""Walks a program and records its accesses, each loop's when they are first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sdfgtool.analysis.accesses.records import OUTSIDE, Access, Frame, Scope
from sdfgtool.analysis.accesses.scalars import Saved, Scalars
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.on_demand import LivenessOnDemand
from sdfgtool.analysis.updates import update_op
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Op, Ref, Slice, conditional_parts, negate, op, parts
from sdfgtool.ir.nodes import (
    Block,
    Contraction,
    Effect,
    If,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import (
    accumulates,
    early_exit,
    escaping_jumps,
    expressions,
    is_innermost,
    is_return_target,
    path_to,
    written,
)


class _Start(NamedTuple):
    """What the collector knew before a statement that it passed over."""

    scalars: Saved
    owners: dict[str, int]
    loop_variables: set[str]


@dataclass(slots=True)
class _Level:
    """The accesses of a loop, the first `header` of them in its range, or of an operation, or of the whole program.

    It has a `start` while they are yet to be collected. Those of the `inner` levels belong at these positions.
    """

    node: Node
    scope: Scope
    start: _Start | None = None
    own: list[Access] = field(default_factory=list)
    inner: list[tuple[int, _Level]] = field(default_factory=list)
    listed: list[Access] | None = None
    header: int = 0
    entry: tuple[Frame, dict[str, Expr]] | None = None


class Collector:
    """Unless `arrays_only`, it passes over loops, and over stores to arrays between them, until they are asked for."""

    def __init__(
        self, program: Program, arrays_only: bool, values: Mapping[str, int] | None, depths: dict[str, int]
    ) -> None:
        self.program, self.containers, self.arrays_only = program, program.containers, arrays_only
        self.scalars = Scalars(program, arrays_only, values, depths)
        changed = self.scalars.passed & self.scalars.mutable
        self.changed_arguments = frozenset(
            name for name in changed if name in self.containers and not self.containers[name].shape
        )
        self.changing_layouts: dict[str, bool] = {}
        self.levels: dict[int, _Level] = {}
        self.top = self.level = _Level(program.body, Scope())
        self.has_loops = True
        self.owners: dict[str, int] = {}
        self.loop_variables: set[str] = set()
        self.sequence(program.body, Scope())

    @cached_property
    def liveness(self) -> Liveness:
        return LivenessOnDemand(self.program)

    def level_of(self, loop_id: int) -> _Level | None:
        path = [] if loop_id in self.levels else path_to(self.program.body, loop_id)
        for each in (*(node.id for node in path), loop_id):
            if level := self.levels.get(each):
                self.complete(level)
        return level

    def complete(self, level: _Level) -> None:
        if not (start := level.start):
            return
        node, self.level, level.own, level.inner = level.node, level, [], []
        saved, self.owners, self.loop_variables = start
        if isinstance(node, Loop | While):
            live = self.liveness.before[node.id] | self.changed_arguments
            self.scalars.restore(
                saved, node, (name for name in saved.values if name in live or name in start.loop_variables)
            )
            self.owners = self.owners | dict.fromkeys(self.liveness.private_to(node), node.id)
            self.has_loops = isinstance(node, While) or not is_innermost(node)
            self.enter(node, level.scope, written(node) & (live | self.liveness.before[node.body.id]))
        elif isinstance(node, Operation):
            self.scalars.restore(saved, node, saved.values)
            self.operation(node, level.scope)
        level.start = None

    def pass_over(self, node: Node, scope: Scope) -> _Level:
        if not (saved := self.scalars.saved):
            live, variables, kept = self.liveness.before[node.id], self.loop_variables, self.changed_arguments
            saved = self.scalars.save(
                [name for name in self.scalars.values if name in live or name in variables or name in kept]
            )
        level = _Level(node, scope, _Start(saved, self.owners, self.loop_variables))
        self.level.inner.append((len(self.level.own), level))
        return level

    def listed(self, level: _Level) -> list[Access]:
        """With those of the inner loops, in program order."""
        if level.listed is None:
            self.complete(level)
            found, done = [], 0
            for at, inner in level.inner:
                found += level.own[done:at] + self.listed(inner)
                done = at
            level.listed = found + level.own[done:]
        return level.listed

    def has_changing_layout(self, name: str) -> bool:
        if name not in self.changing_layouts:
            self.changing_layouts[name] = not all(map(self.scalars.is_fixed, self.containers[name].layout_exprs))
        return self.changing_layouts[name]

    def sequence(self, sequence: Sequence, scope: Scope) -> None:
        self.scalars.forget(sequence.locals, scope)
        self.scalars.saved = None
        if scope.frames and (loop := scope.frames[-1].loop) is not None:
            self.owners = self.owners | dict.fromkeys(sequence.locals, loop) if sequence.locals else self.owners
        for child in sequence.children:
            self.statement(child, scope)
            if escaping_jumps(child):
                scope = replace(scope, certain=False)
        if is_return_target(sequence):
            self.scalars.forget(written(sequence), scope)
        self.scalars.saved = None

    def statement(self, statement: Statement, scope: Scope) -> None:
        match statement:
            case Block(operations):
                for operation in operations:
                    if self.has_loops and self.containers[operation.target.name].shape and not self.arrays_only:
                        self.pass_over(operation, scope)
                    else:
                        self.operation(operation, scope)
            case Sequence():
                self.sequence(statement, scope)
            case Loop() | While():
                self.loop(statement, scope)
            case Effect(outputs, inputs):
                for expr in (*inputs, *outputs):
                    self.reads(expr, statement, replace(scope, certain=False))
                for output in outputs:
                    self.record(output, statement, replace(scope, certain=False), is_write=True)
                if "outside" in statement.effects:
                    self.acts_outside(statement, replace(scope, certain=False))
                self.scalars.forget(written(statement), scope)
            case If(conditions, bodies):
                before, rest = {name: self.scalars.values.get(name) for name in written(statement)}, scope
                for condition, body in zip(conditions, bodies, strict=True):
                    self.reads(condition, statement, rest)
                    test = self.scalars.condition(condition, rest)
                    self.sequence(body, rest if condition == TRUE else replace(rest, guards=(*rest.guards, test)))
                    self.scalars.values.update((name, before[name] or Ref(name)) for name in written(body))
                    rest, self.scalars.saved = replace(rest, guards=(*rest.guards, negate(test))), None
                self.scalars.forget(written(statement), scope)

    def acts_outside(self, node: Effect, scope: Scope) -> None:
        self.level.own.append(Access(OUTSIDE, node, True, scope, (), (), (), ZERO, None))

    def loop(self, loop: Loop | While, scope: Scope) -> None:
        if self.arrays_only:
            outer, outside = self.level, (self.owners, self.loop_variables, self.scalars.intervals)
            self.level = self.levels[loop.id] = _Level(loop, scope)
            outer.inner.append((len(outer.own), self.level))
            self.enter(loop, scope, written(loop))
            self.level, (self.owners, self.loop_variables, self.scalars.intervals) = outer, outside
            self.scalars.forget(written(loop), scope)
            return
        self.levels[loop.id], changed = self.pass_over(loop, scope), written(loop)
        if lasting := changed & self.liveness.after[loop.id] | changed & self.changed_arguments:
            self.scalars.forget(lasting, scope)

    def enter(self, loop: Loop | While, scope: Scope, carried: Iterable[str]) -> None:
        """Of what the loop writes, only the `carried` scalars can be read before an iteration has set them."""
        counter = self.scalars.atom(f"{loop.var}#" if isinstance(loop, Loop) else "while#", len(scope.frames) + 1)
        if isinstance(loop, Loop):
            for expr in expressions(loop):
                self.reads(expr, loop, scope)
            start, stop, step = (self.scalars.resolve(expr, scope) for expr in (loop.start, loop.stop, loop.step))
        else:
            start, stop, step = ZERO, self.scalars.atom("?", len(scope.frames)), ONE
        frame = Frame(counter.name, start, stop, step, loop.id)
        self.level.entry, self.level.header = (
            (frame, {} if self.arrays_only else dict(self.scalars.values)),
            len(self.level.own),
        )
        inside = Scope((*scope.frames, frame), scope.guards, scope.certain and not early_exit(loop))
        self.scalars.forget(carried, inside)
        if isinstance(loop, Loop):
            self.scalars.values[loop.var] = counter
            self.loop_variables = self.loop_variables | {loop.var}
            self.scalars.intervals = self.scalars.intervals.inside(loop)
        else:
            self.reads(loop.condition, loop, inside)
        self.sequence(loop.body, inside)

    def operation(self, operation: Operation, scope: Scope) -> None:
        target, first = operation.target, len(self.level.own)
        reading, factors = scope, operation.factors if isinstance(operation, Contraction) else ()
        if isinstance(operation, Contraction):
            for extent in letter_extents(operation).values():
                reading = replace(
                    reading, guards=(*reading.guards, op("gt", self.scalars.resolve(extent, scope), ZERO))
                )
            scope = reading if operation.beta == ONE else scope
        for expr in (*parts(target), *expressions(operation)[1:]):
            self.reads(expr, operation, reading if expr in factors else scope)
        if accumulates(operation):
            self.record(target, operation, scope, is_write=False)
        self.record(target, operation, scope, is_write=True)
        if (
            isinstance(operation, Tasklet)
            and not self.arrays_only
            and not (self.program.strict_fp and self.containers[target.name].dtype.is_float)
            and (update := update_op(operation, self.containers))
        ):
            own = [at for at in range(first, len(self.level.own)) if self.level.own[at].ref == target]
            if len(own) == 2:  # The target is read only as the accumulator.
                for at in own:
                    self.level.own[at] = replace(self.level.own[at], update=update)
        dtype = self.containers[target.name].dtype
        if target.is_scalar and isinstance(operation, Tasklet) and dtype.is_integer:
            self.scalars.assign(target.name, operation.value, scope)
        else:
            self.scalars.forget([target.name], scope)

    def reads(self, expr: Expr, node: Node, scope: Scope) -> None:
        if type(expr) is Op and expr.op in ("select", "and", "or"):
            for part, condition in conditional_parts(expr):
                self.reads(part, node, self.scalars.guarded(scope, condition))
            return
        if type(expr) is Ref and (
            not expr.is_scalar or (expr.name in self.scalars.mutable and expr.name not in self.loop_variables)
        ):
            self.record(expr, node, scope, is_write=False)
        for part in parts(expr):
            self.reads(part, node, scope)

    def record(self, ref: Ref, node: Node, scope: Scope, is_write: bool) -> None:
        if self.arrays_only and ref.is_scalar:
            return
        container = self.containers[ref.name]
        layout = ref.view or container
        if is_changing := self.has_changing_layout(ref.name):
            for expr in container.layout_exprs:
                self.reads(expr, node, scope)
        is_fixed = not ref.view and not is_changing
        index, frames = [], scope.frames
        for position in (
            self.scalars.subscript(ref, at, scope) if self.scalars.may_wrap else self.scalars.resolve(expr, scope)
            for at, expr in enumerate(ref.index)
        ):
            if isinstance(position, Slice):
                atom = self.scalars.atom("#", len(scope.frames) + 1)
                frames = (*frames, Frame(atom.name, position.start, position.stop, position.step, None))
                position = atom
            index.append(position)
        access = Access(
            ref,
            node,
            is_write,
            replace(scope, frames=frames) if frames is not scope.frames else scope,
            tuple(index),
            layout.shape
            if is_fixed
            else tuple(extent and self.scalars.resolve(extent, scope) for extent in layout.shape),
            layout.strides if is_fixed else tuple(self.scalars.resolve(stride, scope) for stride in layout.strides),
            self.scalars.resolve(ref.view.offset, scope) if ref.view else ZERO,
            self.owners.get(ref.name),
        )
        self.level.own.append(access)
