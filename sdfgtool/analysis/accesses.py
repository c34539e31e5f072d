"""Every read and write of a program, with the loops and conditions around it.

Subscripts, bounds and conditions are restated over *atoms*, names whose value never changes: an argument as it was
passed, a loop variable (`i#7`), or an unknown value (`k?3`). So they can be compared wherever they stand.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from sdfgtool.analysis.extremes import extreme, value_range
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.on_demand import ById, LivenessOnDemand
from sdfgtool.analysis.updates import update_op
from sdfgtool.ir.algebra import Poly, simplify
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import (
    ONE,
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    Slice,
    conditional_parts,
    map_parts,
    names,
    negate,
    op,
    parts,
    subexpressions,
)
from sdfgtool.ir.intervals import Interval, Intervals, is_polynomial_in, wraps_once
from sdfgtool.ir.layout import linearized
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
from sdfgtool.ir.typecheck import is_exact_integer, type_of

_LARGEST_OFFSET = 1 << 16
OUTSIDE = Ref("<outside>")  # No container: it stands for all that lies outside the program.


@dataclass(frozen=True, slots=True)
class Frame:
    """An atom that runs through `range(start, stop, step)`. `loop` is the loop's id, or None for a slice."""

    atom: str
    start: Expr
    stop: Expr
    step: Expr
    loop: int | None


@dataclass(frozen=True, slots=True)
class Scope:
    """When a place in the program is reached. `certain` is false if a jump may skip it."""

    frames: tuple[Frame, ...] = ()
    guards: tuple[Expr, ...] = ()
    certain: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """`index` and `shape` follow the view, if `ref` has one; `address` always counts from the container's start.

    `private_to` is the id of the innermost loop of which each iteration has a container of its own.
    `update` is the operator, if this is the read or write of `x` in `x = x op y`.
    """

    ref: Ref
    node: Node
    is_write: bool
    scope: Scope
    index: tuple[Expr, ...]
    shape: tuple[Expr | None, ...]
    strides: tuple[Expr, ...]
    offset: Expr
    private_to: int | None
    update: str | None = None

    @property
    def address(self) -> Poly:
        return linearized(self.index, self.strides, self.offset)

    def over_loops(self, value: Poly | None, upper: bool, depth: int = 0) -> Poly | None:
        """A bound of the value while the loops around the access run, but for the outermost `depth`."""
        for frame in reversed(self.scope.frames[depth:]):
            value = value and extreme(value, frame.atom, value_range(frame.start, frame.stop, frame.step), upper)
        return value

    def counter_of(self, loop_id: int) -> Ref:
        """The atom for the variable of a loop around this access."""
        return next(Ref(frame.atom) for frame in self.scope.frames if frame.loop == loop_id)

    def depth_of(self, loop_id: int | None) -> int | None:
        """How many loops lie around that one, if it lies around this access."""
        return next((depth for depth, frame in enumerate(self.scope.frames) if frame.loop == loop_id), None)


class Accesses:
    """Reads of scalars that nothing writes are left out. `depths` tells how many loops an atom's value varies with.

    `entries` has, for each loop, the scope around it and the values of changed arguments and live scalars.
    A loop's accesses are collected when they are first asked for.
    """

    def __init__(
        self,
        program: Program,
        arrays_only: bool = False,
        values: Mapping[str, int] | None = None,
        depths: Mapping[str, int] | None = None,
    ) -> None:
        self.program, self.depths = program, dict(depths or {})
        self._arrays_only, self._values = arrays_only, values
        self.by_loop = ById[list[Access]](self._list)
        self.frames = ById[Frame](self._enter)
        self.entries = ById[tuple[Scope, dict[str, Expr]]](self._enter)

    @cached_property
    def _collector(self) -> _Collector:
        return _Collector(self.program, self._arrays_only, self._values, self.depths)

    @property
    def liveness(self) -> Liveness:
        return self._collector.liveness

    @cached_property
    def all(self) -> list[Access]:
        return [each for each in self._collector.listed(self._collector.top) if each.ref is not OUTSIDE]

    def _enter(self, loop_id: int) -> None:
        if (level := self._collector.level_of(loop_id)) and level.entry:
            self.frames[loop_id], self.entries[loop_id] = level.entry[0], (level.scope, level.entry[1])

    def _list(self, loop_id: int) -> None:
        if level := self._collector.level_of(loop_id):
            self.by_loop[loop_id] = [a for a in self._collector.listed(level)[level.header :] if a.ref is not OUTSIDE]

    def ordered_in(self, loop: Loop) -> list[Access]:
        """All that can make the loop's iterations depend on each other. What acts outside writes `OUTSIDE`."""
        inside = self.by_loop[loop.id]
        listed = self._collector.listed(self._collector.levels[loop.id])
        return [*inside, *(each for each in listed if each.ref is OUTSIDE)] if len(listed) > len(inside) else inside

    def depth(self, expr: Expr) -> int:
        return max([self.depths.get(name, 0) for name in names(expr)], default=0)


def collect(program: Program, arrays_only: bool = False, values: Mapping[str, int] | None = None) -> Accesses:
    """`arrays_only` is quicker, and enough for checking bounds, but not for dependences.

    It also takes signed arithmetic with small constants, such as `n + 1`, not to overflow, unless the `values`
    of the integer arguments are there to tell.
    """
    return Accesses(program, arrays_only, values)


def is_unknown(atom: str) -> bool:
    return "?" in atom


def variable_of(atom: str) -> str:
    return atom.partition("#")[0]


@dataclass(frozen=True, slots=True)
class _Assigned:
    """What is known of an integer scalar while it has this `value`, which lies in `interval`.

    If its arithmetic may wrap around, `value` is unknown. It is then `unwrapped`, or else lies in one of `wrapped`.
    """

    value: Expr
    interval: Interval
    unwrapped: Expr | None = None
    wrapped: tuple[Interval, ...] = ()
    is_address: bool = False


class _Start(NamedTuple):
    """What the collector knew before a statement that it passed over, and before those after it that change nothing."""

    values: dict[str, Expr]
    assigned: dict[str, _Assigned]
    owners: dict[str, int]
    loop_variables: set[str]
    intervals: Intervals
    may_wrap: bool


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


class _Collector:
    """Unless `arrays_only`, it passes over loops, and over stores to arrays between them, until they are asked for."""

    def __init__(
        self, program: Program, arrays_only: bool, values: Mapping[str, int] | None, depths: dict[str, int]
    ) -> None:
        self.program, self.containers, self.arrays_only = program, program.containers, arrays_only
        self.mutable = written(program.body)
        self.passed = set(program.arguments)
        self.changed_arguments = frozenset(
            name for name in self.passed & self.mutable if name in self.containers and not self.containers[name].shape
        )
        self.changing_layouts: dict[str, bool] = {}
        self.depths = depths
        self.levels: dict[int, _Level] = {}
        self.top = self.level = _Level(program.body, Scope())
        self.start: _Start | None = None  # Until something that it holds changes.
        self.has_loops = True
        self.numbers: Iterator[object] = count()
        self.values: dict[str, Expr] = {}
        self.owners: dict[str, int] = {}
        self.loop_variables: set[str] = set()
        fixed = {name: Interval(value, value) for name, value in (values or {}).items() if name not in self.mutable}
        self.intervals, self.is_hopeful = Intervals.at_start(program).given(fixed), arrays_only and values is None
        self.assigned: dict[str, _Assigned] = {}
        self.may_wrap = False  # Whether any of those ever did.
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
        node, self.level, level.own, level.inner, self.start = level.node, level, [], [], None
        values, assigned, self.owners, self.loop_variables, self.intervals, self.may_wrap = start
        self.values, self.assigned = dict(values), dict(assigned)
        self.numbers = (f"{node.id}.{number}" for number in count())  # The same whichever level comes first.
        if isinstance(node, Loop | While):
            live = self.liveness.before[node.id] | self.changed_arguments
            self.values = {
                name: value for name, value in values.items() if name in live or name in start.loop_variables
            }
            self.assigned = {name: each for name, each in assigned.items() if name in self.values}
            self.owners = self.owners | dict.fromkeys(self.liveness.private_to(node), node.id)
            self.has_loops = isinstance(node, While) or not is_innermost(node)
            self.enter(node, level.scope, written(node) & (live | self.liveness.before[node.body.id]))
        elif isinstance(node, Operation):
            self.operation(node, level.scope)
        level.start = None

    def pass_over(self, node: Node, scope: Scope) -> _Level:
        if not self.start:
            live, variables, kept = self.liveness.before[node.id], self.loop_variables, self.changed_arguments
            wanted = sorted([name for name in self.values if name in live or name in variables or name in kept])
            values = {name: self.values[name] for name in wanted}
            assigned = {name: self.assigned[name] for name in wanted if name in self.assigned}
            self.start = _Start(values, assigned, self.owners, variables, self.intervals, self.may_wrap)
        self.level.inner.append((len(self.level.own), level := _Level(node, scope, self.start)))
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
            self.changing_layouts[name] = not all(map(self.is_fixed, self.containers[name].layout_exprs))
        return self.changing_layouts[name]

    def is_fixed(self, expr: Expr) -> bool:
        """Whether it is over atoms as it stands."""
        if type(expr) is Ref:
            return expr.name in self.passed and expr.name not in self.mutable
        return type(expr) is not Cast and all(map(self.is_fixed, parts(expr)))

    def atom(self, prefix: str, depth: int) -> Ref:
        name = f"{prefix}{next(self.numbers)}"
        self.depths[name] = depth
        return Ref(name)

    def forget(self, changed: Iterable[str], scope: Scope) -> None:
        for name in sorted(changed):
            if not self.containers[name].shape:
                self.values[name], self.start = self.atom(f"{name}?", len(scope.frames)), None

    def resolve(self, expr: Expr, scope: Scope, through: Mapping[str, Expr] | None = None) -> Expr:
        """An index expression over atoms. `through` has other values for some scalars."""
        if type(expr) is Const:
            return expr
        if type(expr) is Ref:
            if through and expr.name in through:
                return through[expr.name]
            if expr.is_scalar:
                return self.values.get(expr.name) or (expr if expr.memlet is None else Ref(expr.name))
            if expr.name in self.mutable:
                return self.atom(f"{expr.name}?", len(scope.frames))
        elif type(expr) is Cast:
            if self.intervals_for(expr).keeps_value(expr):
                if self.is_exact(expr.arg):
                    return self.resolve(expr.arg, scope)
                if self.is_parameter(own := Cast(type_of(expr.arg, self.containers), expr.arg)):
                    return simplify(own)
            return self.atom("?", len(scope.frames))
        return map_parts(expr, lambda part: self.resolve(part, scope, through))

    def is_parameter(self, conversion: Cast) -> bool:
        """Though it may wrap around, it has one value throughout a call."""
        return self.is_fixed(conversion.arg) and wraps_once(conversion, self.containers)

    def is_exact(self, expr: Expr) -> bool:
        constants = (abs(part.value) for part in subexpressions(expr) if type(part) is Const)
        if self.is_hopeful and is_exact_integer(expr, self.containers) and max(constants, default=0) < _LARGEST_OFFSET:
            return True
        return self.intervals_for(expr).is_exact(expr)

    def assignments_in(self, expr: Expr) -> dict[str, _Assigned]:
        known = ((name, self.assigned[name]) for name in names(expr) if name in self.assigned)
        return {name: each for name, each in known if each.value is self.values[name]}

    def intervals_for(self, expr: Expr) -> Intervals:
        return self.intervals.given({name: each.interval for name, each in self.assignments_in(expr).items()})

    def assign(self, name: str, expr: Expr, scope: Scope) -> None:
        stored, intervals = Cast(self.containers[name].dtype, expr), self.intervals_for(expr)
        found = _Assigned(self.resolve(stored, scope), intervals.of(stored))
        if (self.may_wrap or not self.is_exact(expr)) and intervals.keeps_value(stored):
            is_address, wrapped = intervals.is_address_arithmetic(expr), tuple(intervals.wrapped(expr))
            through = self.addresses_in(expr) if is_address else {}
            if wrapped or through:
                self.may_wrap, unwrapped = True, self.resolve(expr, scope, through)
                found = replace(found, unwrapped=unwrapped, wrapped=wrapped, is_address=is_address)
        self.values[name], self.assigned[name], self.start = found.value, found, None

    def addresses_in(self, expr: Expr) -> dict[str, Expr]:
        """The scalars whose arithmetic wraps around just as it would in this subscript."""
        return {
            name: each.unwrapped
            for name, each in self.assignments_in(expr).items()
            if each.unwrapped and each.is_address and is_polynomial_in(name, expr)
        }

    def subscript(self, ref: Ref, at: int, scope: Scope) -> Expr:
        """It also sees through a scalar that would leave the array by wrapping around."""
        through = self.addresses_in(expr := ref.index[at])
        for name, each in self.assignments_in(expr).items():
            if each.unwrapped and each.wrapped and self.intervals_for(expr).leaves_array(name, each.wrapped, ref, at):
                through[name] = each.unwrapped
        return self.resolve(expr, scope, through)

    def guarded(self, scope: Scope, condition: Expr) -> Scope:
        return scope if condition == TRUE else replace(scope, guards=(*scope.guards, self.condition(condition, scope)))

    def condition(self, expr: Expr, scope: Scope) -> Expr:
        if isinstance(expr, Op) and expr.op in ("and", "or", "not"):
            return map_parts(expr, lambda part: self.condition(part, scope))
        if self.is_exact(expr):
            return self.resolve(expr, scope)
        return self.atom("?", len(scope.frames))

    def sequence(self, sequence: Sequence, scope: Scope) -> None:
        self.forget(sequence.locals, scope)
        self.start = None
        if scope.frames and (loop := scope.frames[-1].loop) is not None:
            self.owners = self.owners | dict.fromkeys(sequence.locals, loop) if sequence.locals else self.owners
        for child in sequence.children:
            self.statement(child, scope)
            if escaping_jumps(child):
                scope = replace(scope, certain=False)
        if is_return_target(sequence):
            self.forget(written(sequence), scope)
        self.start = None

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
                self.forget(written(statement), scope)
            case If(conditions, bodies):
                before, rest = {name: self.values.get(name) for name in written(statement)}, scope
                for condition, body in zip(conditions, bodies, strict=True):
                    self.reads(condition, statement, rest)
                    test = self.condition(condition, rest)
                    self.sequence(body, rest if condition == TRUE else replace(rest, guards=(*rest.guards, test)))
                    self.values.update((name, before[name] or Ref(name)) for name in written(body))
                    rest, self.start = replace(rest, guards=(*rest.guards, negate(test))), None
                self.forget(written(statement), scope)

    def acts_outside(self, node: Effect, scope: Scope) -> None:
        self.level.own.append(Access(OUTSIDE, node, True, scope, (), (), (), ZERO, None))

    def loop(self, loop: Loop | While, scope: Scope) -> None:
        if self.arrays_only:
            outer, outside = self.level, (self.owners, self.loop_variables, self.intervals)
            self.level = self.levels[loop.id] = _Level(loop, scope)
            outer.inner.append((len(outer.own), self.level))
            self.enter(loop, scope, written(loop))
            self.level, (self.owners, self.loop_variables, self.intervals) = outer, outside
            self.forget(written(loop), scope)
            return
        self.levels[loop.id], changed = self.pass_over(loop, scope), written(loop)
        if lasting := changed & self.liveness.after[loop.id] | changed & self.changed_arguments:
            self.forget(lasting, scope)

    def enter(self, loop: Loop | While, scope: Scope, carried: Iterable[str]) -> None:
        """Of what the loop writes, only the `carried` scalars can be read before an iteration has set them."""
        counter = self.atom(f"{loop.var}#" if isinstance(loop, Loop) else "while#", len(scope.frames) + 1)
        if isinstance(loop, Loop):
            for expr in expressions(loop):
                self.reads(expr, loop, scope)
            start, stop, step = (self.resolve(expr, scope) for expr in (loop.start, loop.stop, loop.step))
        else:
            start, stop, step = ZERO, self.atom("?", len(scope.frames)), ONE
        frame = Frame(counter.name, start, stop, step, loop.id)
        self.level.entry, self.level.header = (
            (frame, {} if self.arrays_only else dict(self.values)),
            len(self.level.own),
        )
        inside = Scope((*scope.frames, frame), scope.guards, scope.certain and not early_exit(loop))
        self.forget(carried, inside)
        if isinstance(loop, Loop):
            self.values[loop.var] = counter
            self.loop_variables = self.loop_variables | {loop.var}
            self.intervals = self.intervals.inside(loop)
        else:
            self.reads(loop.condition, loop, inside)
        self.sequence(loop.body, inside)

    def operation(self, operation: Operation, scope: Scope) -> None:
        target, first = operation.target, len(self.level.own)
        reading, factors = scope, operation.factors if isinstance(operation, Contraction) else ()
        if isinstance(operation, Contraction):
            for extent in letter_extents(operation).values():
                reading = replace(reading, guards=(*reading.guards, op("gt", self.resolve(extent, scope), ZERO)))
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
            self.assign(target.name, operation.value, scope)
        else:
            self.forget([target.name], scope)

    def reads(self, expr: Expr, node: Node, scope: Scope) -> None:
        if type(expr) is Op and expr.op in ("select", "and", "or"):
            for part, condition in conditional_parts(expr):
                self.reads(part, node, self.guarded(scope, condition))
            return
        if type(expr) is Ref and (
            not expr.is_scalar or (expr.name in self.mutable and expr.name not in self.loop_variables)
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
            self.subscript(ref, at, scope) if self.may_wrap else self.resolve(expr, scope)
            for at, expr in enumerate(ref.index)
        ):
            if isinstance(position, Slice):
                atom = self.atom("#", len(scope.frames) + 1)
                frames = (*frames, Frame(atom.name, position.start, position.stop, position.step, None))
                position = atom
            index.append(position)
        access = Access(
            ref,
            node,
            is_write,
            replace(scope, frames=frames) if frames is not scope.frames else scope,
            tuple(index),
            layout.shape if is_fixed else tuple(extent and self.resolve(extent, scope) for extent in layout.shape),
            layout.strides if is_fixed else tuple(self.resolve(stride, scope) for stride in layout.strides),
            self.resolve(ref.view.offset, scope) if ref.view else ZERO,
            self.owners.get(ref.name),
        )
        self.level.own.append(access)
