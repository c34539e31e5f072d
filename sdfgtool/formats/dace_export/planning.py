"""Divides a program into regions, states and the units in them, with as few states as its order allows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfgtool.analysis.footprints import operations_and_statements
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.formats.dace_export.effects import effect_unit
from sdfgtool.formats.dace_export.library import library_unit
from sdfgtool.formats.dace_export.model import (
    Assignments,
    Choice,
    CodeUnit,
    ControlBlock,
    Lowered,
    MapUnit,
    NestedUnit,
    Region,
    Repetition,
    State,
    Unit,
    sources_of,
)
from sdfgtool.formats.dace_export.ordering import fit_in_a_map
from sdfgtool.formats.dace_export.ports import Port, everything, over_loop, port_for, shape_of, united, without_names
from sdfgtool.formats.dace_export.symbols import subscript_names
from sdfgtool.formats.dace_export.tasklets import Run, code_block, tasklet_unit
from sdfgtool.ir.expr import TRUE, ZERO, Expr, names, refs
from sdfgtool.ir.nodes import Effect, If, Jump, Loop, Node, Operation, Sequence, Tasklet, While
from sdfgtool.ir.tree import every, expressions, mentioned, only_inner_loop, walk, written

_Traffic = tuple[list[Port], list[Port]]  # Reads and writes.


def plan(lowered: Lowered, preferred: frozenset[str]) -> tuple[Lowered, Region]:
    """Making a scalar a symbol splits tasklets and branches, which may call for further symbols."""
    liveness = Liveness(lowered.program)
    while True:
        planner = _Planner(lowered, liveness)
        region = planner.region(lowered.program.body)
        if not (more := (planner.in_subscripts | planner.stored & preferred) - lowered.symbols):
            return lowered, region
        lowered = replace(lowered, symbols=lowered.symbols | more)


class _Chain:
    """A region under construction. Assignments and units pass each other where that saves a state."""

    def __init__(self) -> None:
        self.region = Region()
        self.pending: Assignments = {}

    def block(self, block: ControlBlock) -> None:
        if self.pending and not self.region.blocks:
            self.region.blocks.append(State())
        if self.region.blocks:
            self.region.transitions.append(self.pending)
        self.region.blocks.append(block)
        self.pending = {}

    def open_state(self) -> State | None:
        last = self.region.blocks[-1] if self.region.blocks else State() if self.pending else None
        if not isinstance(last, State) or any(map(_stands_alone, last.units)):
            return None
        self.region.blocks[-1:] = [last]
        return last

    def unit(self, unit: Unit) -> None:
        state = None if _stands_alone(unit) else self.open_state()
        if state and all(_commute(unit, *assignment) for assignment in self.pending.items()):
            state.units.append(unit)
        else:
            self.block(State([unit]))

    def assign(self, name: str, value: Expr) -> None:
        transitions, state = self.region.transitions, self.open_state()
        can_pass = state is not None and all(_commute(unit, name, value) for unit in state.units)
        if not _can_join(self.pending, name, value):
            self.block(State())
        elif can_pass and transitions and _can_join(transitions[-1], name, value):
            transitions[-1][name] = value
            return
        self.pending[name] = value

    def finish(self) -> Region:
        if self.pending or not self.region.blocks:
            self.block(State())
        return self.region


def _stands_alone(unit: Unit) -> bool:
    if isinstance(unit, MapUnit):
        return any(map(_stands_alone, unit.body))
    return isinstance(unit, CodeUnit) and unit.side_effects


def _commute(unit: Unit, name: str, value: Expr) -> bool:
    return name not in unit.uses and names(value).isdisjoint(port.name for port in unit.writes)


def _can_join(assignments: Assignments, name: str, value: Expr) -> bool:
    """No assignment of a transition may read what another one sets."""
    return assignments.keys().isdisjoint((name, *names(value))) and name not in names(*assignments.values())


class _Planner:
    """It notes the scalars that need a container, as `stored`, and those in subscripts that control flow reads."""

    def __init__(self, lowered: Lowered, liveness: Liveness) -> None:
        self.lowered, self.liveness, self.containers = lowered, liveness, lowered.program.containers
        self.stored: set[str] = set()
        self.in_subscripts: set[str] = set()
        self.layouts = {name: names(*each.layout_exprs) for name, each in self.containers.items() if each.shape}
        body = lowered.program.body
        assigned = {each.target.name for each in every(Tasklet, body)}
        assigned |= {loop.var for loop in every(Loop, body) if loop.kind == "for"}
        self.resized = {name for name, sizes in self.layouts.items() if sizes & assigned}
        self.unowned = self.containers.keys() - _locals(body) - set(lowered.program.arguments)

    def with_layouts(self, used: Iterable[str]) -> frozenset[str]:
        return (found := frozenset(used)).union(*(self.layouts.get(name, ()) for name in found))

    def region(self, sequence: Sequence) -> Region:
        chain, statements = _Chain(), list[Node](operations_and_statements(sequence))
        owned = {*sequence.locals, *(self.unowned if sequence is self.lowered.program.body else ())}
        # DaCe would ask the caller for a symbol that some path reads before it is set.
        for name in sorted(owned & self.lowered.symbols & self.liveness.before[statements[0].id] if statements else ()):
            chain.assign(name, ZERO)
        first_uses, last_uses = self.ends_of_lives(sorted(owned & self.resized), statements)
        for group in self.groups(statements):
            self.touch(chain, first_uses.get(group[0].id, ()), group)
            self.add(chain, group)
            if isinstance(group[0], Jump):
                break
            self.touch(chain, last_uses.get(group[0].id, ()), group)
        return chain.finish()

    def groups(self, statements: list[Node]) -> Iterator[list[Node] | tuple[Node]]:
        """A list for each tasklet, and each other statement alone."""
        run = Run(self.lowered)
        for statement in statements:
            if run.takes(statement):
                continue
            if run.statements:
                yield run.statements
                run = Run(self.lowered)
                if run.takes(statement):
                    continue
            yield (statement,)
        if run.statements:
            yield run.statements

    def ends_of_lives(self, arrays: list[str], statements: list[Node]) -> tuple[dict[int, list[str]], ...]:
        """By id, the statements with the first and the last use of each array."""
        ends: tuple[dict[int, list[str]], ...] = {}, {}
        for name in arrays:
            uses = [statement.id for statement in statements if name in mentioned(statement)]
            for end, at in zip(ends, uses[:1] + uses[-1:], strict=False):
                end.setdefault(at, []).append(name)
        return ends

    def touch(self, chain: _Chain, arrays: Iterable[str], group: list[Node] | tuple[Node]) -> None:
        """DaCe holds an array of changing size from its first state to its last, even if those are in a loop."""
        node = group[0]
        if isinstance(group, tuple) and isinstance(node, Loop | While | If | Tasklet) and not _is_map(node):
            for name in arrays:
                ports, code = (Port("", name, (), None),), {"code": code_block("pass")}
                uses = self.with_layouts([name])
                chain.unit(CodeUnit(kind="Tasklet", label="hold", attributes=code, reads=ports, writes=(), uses=uses))

    def add(self, chain: _Chain, group: list[Node] | tuple[Node]) -> None:
        unit: Unit | None = None
        match group[0]:
            case _ if isinstance(group, list):
                unit = tasklet_unit(group, self.lowered, self.liveness)
            case Tasklet(target, value) as node:
                if target.name in self.liveness.after[node.id]:
                    self.read_by_control(value)
                    chain.assign(target.name, value)
            case Operation() as node:
                unit = library_unit(node, self.lowered)
            case Effect() as node:
                unit = effect_unit(node, self.lowered)
            case Loop() as node if _is_map(node):
                unit = self.map(node)
            case Loop() | While() as node:
                self.read_by_control(*expressions(node))
                chain.block(Repetition(node, self.region(node.body)))
            case If(conditions, bodies):
                reached = conditions.index(TRUE) + 1 if TRUE in conditions else len(conditions)
                self.read_by_control(*conditions[:reached])
                chain.block(Choice(conditions[:reached], tuple(map(self.region, bodies[:reached]))))
            case Jump() as node:
                chain.block(node)
        if unit and (unit.writes or _stands_alone(unit)):
            self.stored.update(port.name for port in (*unit.reads, *unit.writes))
            sources = unit.sources or sources_of(*(inner for node in group for inner in walk(node)))
            chain.unit(replace(unit, uses=self.with_layouts(unit.uses), sources=sources))

    def read_by_control(self, *exprs: Expr) -> None:
        self.in_subscripts |= subscript_names(*exprs)
        self.stored |= names(*exprs)

    def map(self, loop: Loop) -> MapUnit:
        loops = [loop]
        while (inner := only_inner_loop(loops[-1])) and _is_map(inner) and _is_next_dimension(inner, loops):
            loops.append(inner)
        body, parameters = loops[-1].body, {each.var for each in loops}
        scalars = {name for name in written(body) if not self.containers[name].shape}
        private = frozenset(_locals(body) | scalars - set(loops[-1].reductions))
        region = self.region(body)
        units = tuple(first.units) if isinstance(first := region.blocks[0], State) else ()
        if (
            len(region.blocks) > 1
            or not isinstance(first, State)
            or not fit_in_a_map(units, private, self.lowered.major)
        ):
            units = (self.nested(region, body, private),)

        def outer(ports: Iterable[Port]) -> tuple[Port, ...]:
            found = [port for port in ports if port.name not in private and port.subset]
            for each in reversed(loops):
                found = [over_loop(port, each, self.containers[port.name]) for port in found]
            return tuple(united(found, self.containers))

        return MapUnit(
            label=loop.label or f"map_{loop.var}",
            loops=tuple(loops),
            sources=sources_of(*loops),
            body=units,
            private=private,
            reads=outer(port for unit in units for port in unit.reads),
            writes=outer(port for unit in units for port in unit.writes),
            uses=self.with_layouts(mentioned(loop)) - private - parameters,
        )

    def nested(self, region: Region, body: Sequence, private: frozenset[str]) -> NestedUnit:
        def outer(ports: list[Port]) -> tuple[Port, ...]:
            shared = [port for port in ports if port.name not in private and port.subset]
            found = united(
                (without_names(port, private, self.containers[port.name]) for port in shared), self.containers
            )
            if self.lowered.major == 1:  # There, a connector starts where its memlet does.
                found = [replace(port, subset=everything(shape_of(self.containers[port.name]))) for port in found]
            return tuple(found)

        reads, writes = self.traffic(region)
        uses = self.with_layouts(mentioned(body)) - private
        return NestedUnit(
            label="body", body=region, private=private, reads=outer(reads), writes=outer(writes), uses=uses
        )

    def traffic(self, region: Region) -> _Traffic:
        reads, writes = self.loads(value for transition in region.transitions for value in transition.values()), []
        for block in region.blocks:
            if isinstance(block, State):
                reads += [port for unit in block.units for port in unit.reads]
                writes += [port for unit in block.units for port in unit.writes]
            elif not isinstance(block, Jump):
                loop = block.loop if isinstance(block, Repetition) else None
                tests = block.conditions if isinstance(block, Choice) else expressions(block.loop)
                reads += self.loads(tests)
                for body in block.bodies if isinstance(block, Choice) else (block.body,):
                    for total, inner in zip((reads, writes), self.traffic(body), strict=True):
                        total += [self.repeated(port, loop) for port in inner if port.subset]
        if any(isinstance(block, Jump | Choice) for block in region.blocks):
            return [replace(port, volume=None) for port in reads], [replace(port, volume=None) for port in writes]
        return reads, writes

    def repeated(self, port: Port, loop: Loop | While | None) -> Port:
        return (
            over_loop(port, loop, self.containers[port.name]) if isinstance(loop, Loop) else replace(port, volume=None)
        )

    def loads(self, exprs: Iterable[Expr]) -> list[Port]:
        elements = [ref for expr in exprs for ref in refs(expr) if ref.name not in self.lowered.symbols]
        return [replace(port_for("", ref, self.containers[ref.name]), volume=None) for ref in elements]


def _locals(node: Node) -> set[str]:
    return {name for scope in every(Sequence, node) for name in scope.locals}


def _is_map(node: Node) -> bool:
    return isinstance(node, Loop) and node.kind != "for"


def _is_next_dimension(inner: Loop, outer: list[Loop]) -> bool:
    is_rectangular = names(*expressions(inner)).isdisjoint(each.var for each in outer)
    return is_rectangular and (inner.schedule, inner.unroll) == (outer[0].schedule, outer[0].unroll)
