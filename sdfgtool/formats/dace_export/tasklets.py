"""A run of assignments and branches as one Python tasklet, whose temporaries are its locals."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from typing import NamedTuple

from sdfgtool.analysis.footprints import operations_and_statements
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.formats.dace_export.code import Code, is_custom, type_name
from sdfgtool.formats.dace_export.interface import identifier
from sdfgtool.formats.dace_export.model import CodeUnit, Entry, Lowered
from sdfgtool.formats.dace_export.ports import Port, Range, everything, flattened, port_for, shape_of
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Op, Ref, names, parts, refs
from sdfgtool.ir.layout import address, span
from sdfgtool.ir.nodes import If, Node, Source, Tasklet
from sdfgtool.ir.tree import mentioned, walk, written

_MOST_STORES = 200  # Each access is compared with all stores before it.
_Ports = dict[Ref | int, Port]  # By element, or for conflict resolution by the id of the assignment.


def code_block(text: str, language: str = "Python") -> Entry:
    return {"string_data": text, "language": language}


class _Store(NamedTuple):
    target: Ref
    is_certain: bool
    wcr: str


class Run:
    """DaCe loads a tasklet's inputs first and stores its outputs last, so no access may depend on another's store.

    A tasklet has one place in the source, so a statement from another line starts a new one.
    """

    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.containers = lowered, lowered.program.containers
        self.statements: list[Node] = []
        self._stores: tuple[_Store, ...] = ()
        self._source: Source | None = None

    def takes(self, statement: Node) -> bool:
        """Appends the statement if it can."""
        source = next((node.source for node in walk(statement) if node.source), self._source)
        if len(self._stores) >= _MOST_STORES or self._source not in (None, source):
            return False
        if (stores := self._after(statement, self._stores, is_certain=True)) is None:
            return False
        self._stores, self._source = stores, source
        self.statements.append(statement)
        return True

    def _after(self, node: Node, stores: tuple[_Store, ...], is_certain: bool) -> tuple[_Store, ...] | None:
        if isinstance(node, Tasklet) and node.target.name not in self.lowered.symbols:
            value, wcr = _share(node, self.lowered)
            store = _Store(node.target, is_certain, wcr)
            if not self._can_load(value, stores) or not all(self._commute(store, other) for other in stores):
                return None
            return (*stores, store) if store not in stores else stores
        if not isinstance(node, If) or not all(self._can_load(test, stores) for test in node.conditions):
            return None
        joined = stores
        for body in node.bodies:
            inner = stores
            for piece in operations_and_statements(body):
                if (longer := self._after(piece, inner, is_certain=False)) is None:
                    return None
                inner = longer
            added = inner[len(stores) :]
            if not all(self._commute(store, other) for store in added for other in joined):
                return None
            joined += added
        return joined

    def _can_load(self, expr: Expr, stores: tuple[_Store, ...]) -> bool:
        for ref in refs(expr):
            near = [store for store in stores if not self._are_apart(ref, store.target)]
            if any(store.wcr for store in near):
                return False
            is_held = is_direct(ref, self.lowered) and any(store.is_certain and store.target == ref for store in near)
            if near and not ref.is_scalar and not is_held:
                return False
        return True

    def _commute(self, one: _Store, other: _Store) -> bool:
        if is_custom(one.wcr) and is_custom(other.wcr):
            return False  # DaCe's code for a tasklet would declare both lambdas under one name.
        if self._are_apart(one.target, other.target):
            return True
        are_immediate = not is_direct(one.target, self.lowered) and not is_direct(other.target, self.lowered)
        return one.wcr == other.wcr and (bool(one.wcr) or one.target == other.target or are_immediate)

    def _are_apart(self, one: Ref, other: Ref) -> bool:
        if one.name != other.name:
            return True
        if one.view or other.view or not is_direct(one, self.lowered) or not is_direct(other, self.lowered):
            return False
        return any((poly(left) - right).constant for left, right in zip(one.index, other.index, strict=True))


def is_direct(ref: Ref, lowered: Lowered) -> bool:
    """Whether a memlet can name the element."""
    return names(*parts(ref)) <= lowered.symbols or set(lowered.program.containers[ref.name].shape) == {ONE}


def _share(tasklet: Tasklet, lowered: Lowered) -> tuple[Expr, str]:
    """The value that goes to the output, and its conflict resolution."""
    if tasklet.id in lowered.updates and isinstance(tasklet.value, Op):
        return tasklet.value.args[1], lowered.updates[tasklet.id]
    return tasklet.value, ""


def tasklet_unit(statements: list[Node], lowered: Lowered, liveness: Liveness) -> CodeUnit:
    return _Writer(statements, lowered, liveness).unit()


class _Writer:
    def __init__(self, statements: list[Node], lowered: Lowered, liveness: Liveness) -> None:
        self.statements, self.lowered, self.containers = statements, lowered, lowered.program.containers
        self.live_before, self.live_after = liveness.before[statements[0].id], liveness.after[statements[-1].id]
        self.changed = frozenset().union(*map(written, statements))
        self.code = Code(self.containers, self.load)
        self.taken: set[str] = set()
        self.reads: _Ports = {}
        self.writes: _Ports = {}
        self.held: set[Ref] = set()  # The elements whose values are in their output connectors.
        self.variables: dict[str, str] = {}
        self.declarations: list[str] = []

    def unit(self) -> CodeUnit:
        lines = [line for statement in self.statements for line in self.lines(statement, is_skippable=False)]
        return CodeUnit(
            kind="Tasklet",
            label=identifier(self.statements[-1].label or f"set_{min(written(self.statements[-1]), default='')}"),
            attributes={"code": code_block("\n".join((*self.declarations, *lines)))},
            reads=tuple(self.reads.values()),
            writes=tuple(self.writes.values()),
            uses=frozenset().union(*map(mentioned, self.statements)),
        )

    def fresh(self, name: str, role: str) -> str:
        choices = (f"{name.strip('_') or 'v'}_{role}{number or ''}" for number in count())
        found = identifier(next(each for each in choices if each not in self.taken and each not in self.containers))
        self.taken.add(found)
        return found

    def lines(self, node: Node, is_skippable: bool) -> list[str]:
        if isinstance(node, Tasklet):
            value, wcr = _share(node, self.lowered)
            text = self.code.stored(value, self.containers[node.target.name].dtype, is_skippable)
            return [f"{self.store(node, wcr, is_skippable)} = {text}"]
        assert isinstance(node, If)
        lines = []
        for at, (condition, body) in enumerate(zip(node.conditions, node.bodies, strict=True)):
            is_else = at > 0 and condition == TRUE
            test = self.code.test(condition, is_skippable or at > 0)
            lines.append("else:" if is_else else f"{'elif' if at else 'if'} {test}:")
            inner = [line for piece in operations_and_statements(body) for line in self.lines(piece, is_skippable=True)]
            lines += [f"    {line}" for line in inner or ["pass"]]
            if is_else:
                break
        return lines

    def variable(self, name: str) -> str:
        """What holds a scalar that the run changes: an output if it is needed later, else a local."""
        if name not in self.variables:
            scalar, declaration = Ref(name), ""
            is_output = name in self.live_after or self.containers[name].opaque  # No local can have such a type.
            if is_output:
                self.variables[name] = declaration = self.connect(self.writes, scalar, scalar, "out", False)
            else:
                self.variables[name] = self.fresh(name, "now")
                declaration = f"{self.variables[name]}: {type_name(self.containers[name].dtype)}"
            if name in self.live_before:
                self.declarations.append(f"{declaration} = {self.connect(self.reads, scalar, scalar, 'in', False)}")
            elif not is_output:
                self.declarations.append(declaration)
        return self.variables[name]

    def load(self, ref: Ref, is_skippable: bool) -> str:
        if ref.name in self.lowered.symbols:
            dtype = self.containers[ref.name].dtype
            is_typed = ref.name not in self.lowered.parameters and self.lowered.symbol_type(ref.name) is dtype
            return ref.name if is_typed else f"{type_name(dtype)}({ref.name})"
        if ref.is_scalar and ref.name in self.changed:
            return self.variable(ref.name)
        if ref in self.held:
            return self.writes[ref].connector
        return self.connect(self.reads, ref, ref, "in", is_skippable and not ref.is_scalar)

    def store(self, tasklet: Tasklet, wcr: str, is_skippable: bool) -> str:
        target = tasklet.target
        if wcr:
            return self.connect(self.writes, tasklet.id, target, "out", is_skippable, wcr)
        if target.is_scalar:
            return self.variable(target.name)
        if not is_skippable and is_direct(target, self.lowered):
            self.held.add(target)
        return self.connect(self.writes, target, target, "out", is_skippable)

    def connect(self, ports: _Ports, key: Ref | int, ref: Ref, role: str, is_skippable: bool, wcr: str = "") -> str:
        """The text for an element behind a connector. A memlet is dynamic unless some use of it is certain."""
        container, direct = self.containers[ref.name], is_direct(ref, self.lowered)
        if key not in ports:
            ports[key] = replace(self.port(self.fresh(ref.name, role), ref), volume=None, wcr=wcr)
        if direct and not is_skippable:
            ports[key] = replace(ports[key], volume=poly(1))
        if direct:
            return ports[key].connector
        if ref.view:
            index = [address(ref, container).expr()]
        else:
            index = [at for at, extent in zip(ref.index, container.shape, strict=True) if extent != ONE]
        return f"{ports[key].connector}[{', '.join(map(self.subscript, index))}]"

    def port(self, connector: str, ref: Ref) -> Port:
        container = self.containers[ref.name]
        if names(*parts(ref)) <= self.lowered.symbols:
            return port_for(connector, ref, container)
        port = Port(connector, ref.name, everything(shape_of(container)), None)
        length = span(container)
        return flattened(port, container, Range(ZERO, (length - 1).expr())) if ref.view and length else port

    def subscript(self, index: Expr) -> str:
        def name_of(name: str) -> str:
            return name if name in self.lowered.symbols else self.load(Ref(name), False)

        return self.lowered.indices.text(index, name_of)
