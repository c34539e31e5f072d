"""Control flow in two forms: regions for DaCe 2, and states with transitions for DaCe 1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sdfgtool.formats.dace_export.code import Code, plain_type_name, type_name
from sdfgtool.formats.dace_export.descriptors import Descriptors
from sdfgtool.formats.dace_export.graph import Graph, WriteNested
from sdfgtool.formats.dace_export.model import Assignments, Choice, ControlBlock, Entry, Region, Repetition, State
from sdfgtool.formats.dace_export.tasklets import code_block
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.expr import TRUE, Expr, Ref, names
from sdfgtool.ir.nodes import Loop, Sequence, While
from sdfgtool.ir.tree import every
from sdfgtool.ir.typecheck import converted


class _Header(NamedTuple):
    """Of a loop as in C. `first` and `following` give the variable its values."""

    condition: str
    first: dict[str, str]
    following: dict[str, str]


class Control(ABC):
    """Writes the blocks of one SDFG, and gathers in `used` the names that they need."""

    def __init__(self, descriptors: Descriptors, write_nested: WriteNested, region_ids: Iterator[int]) -> None:
        self.descriptors, self.write_nested, self.region_ids = descriptors, write_nested, region_ids
        self.lowered, self.containers = descriptors.lowered, descriptors.containers
        type_text = plain_type_name if self.lowered.major == 1 else type_name
        self.code = Code(self.containers, self._element, type_text, is_control=True)
        self.used: set[str] = set()
        self._labels = 0

    @abstractmethod
    def contents(self, region: Region) -> Entry:
        """The keys `nodes`, `edges` and `start_block`."""

    def _element(self, ref: Ref, _is_skippable: bool) -> str:
        self.used |= names(ref)
        if ref.name in self.lowered.symbols:
            dtype = self.containers[ref.name].dtype
            return (
                ref.name if self.lowered.symbol_type(ref.name) is dtype else f"{self.code.type_text(dtype)}({ref.name})"
            )
        data = self.descriptors.use(ref.name)
        return f"{data}[{', '.join(map(self.index, ref.index))}]" if ref.index else data

    def index(self, expr: Expr) -> str:
        self.used |= names(expr)
        return self.lowered.indices.text(expr).replace("Min(", "min(").replace("Max(", "max(")

    def assignments(self, assignments: Assignments) -> dict[str, str]:
        self.used.update(assignments)
        texts = {}
        for name, value in assignments.items():
            dtype = self.containers[name].dtype
            is_wider = self.lowered.symbol_type(name) is not dtype
            texts[name] = self.code.stored(converted(value, dtype, self.containers) if is_wider else value, dtype)
        return texts

    def header(self, loop: Loop | While) -> _Header:
        if isinstance(loop, While):
            return _Header(self.code.test(loop.condition), {}, {})
        condition = f"{loop.var} {'<' if direction(loop.step) > 0 else '>'} {self.index(loop.stop)}"
        following = self.index((poly(Ref(loop.var)) + loop.step).expr())
        return _Header(condition, {loop.var: self.index(loop.start)}, {loop.var: following})

    @contextmanager
    def repeating(self, loop: Loop | While) -> Iterator[None]:
        outer = self.descriptors.renewed
        self.descriptors.renewed = frozenset(name for scope in every(Sequence, loop) for name in scope.locals)
        yield
        self.descriptors.renewed = outer

    def state(self, state: State) -> Entry:
        self.used.update(*(unit.uses for unit in state.units))
        return Graph(self.descriptors, self.write_nested).state(state.units)

    def labelled(self, block: Entry, word: str, position: int) -> Entry:
        self._labels += 1
        return block | {"label": f"{word}_{self._labels}", "id": position, "collapsed": False}


def transition(source: int, target: int, condition: str, assignments: dict[str, str]) -> Entry:
    attributes = {"condition": code_block(condition), "assignments": assignments}
    label = "; ".join([condition] * (condition != "1") + [f"{name} = {text}" for name, text in assignments.items()])
    data = {"type": "InterstateEdge", "attributes": attributes, "label": label}
    return {"type": "Edge", "src": str(source), "dst": str(target), "attributes": {"data": data}}


class Regions(Control):
    def contents(self, region: Region) -> Entry:
        nodes = [self.block(block, at) for at, block in enumerate(region.blocks)]
        edges = [transition(at, at + 1, "1", self.assignments(each)) for at, each in enumerate(region.transitions)]
        return {"nodes": nodes, "edges": edges, "start_block": 0}

    def region(self, kind: str, attributes: Entry, region: Region) -> Entry:
        return {"type": kind, "attributes": attributes, "cfg_list_id": next(self.region_ids), **self.contents(region)}

    def block(self, block: ControlBlock, position: int) -> Entry:
        match block:
            case State():
                return self.labelled(self.state(block), "state", position)
            case Repetition(loop, body):
                header = self.header(loop)
                attributes: Entry = {"loop_condition": code_block(header.condition)}
                if isinstance(loop, Loop):
                    attributes |= {
                        "loop_variable": loop.var,
                        "init_statement": code_block(f"{loop.var} = {header.first[loop.var]}"),
                        "update_statement": code_block(f"{loop.var} = {header.following[loop.var]}"),
                        "unroll": loop.unroll,
                    }
                with self.repeating(loop):
                    return self.labelled(self.region("LoopRegion", attributes, body), "loop", position)
            case Choice(conditions, bodies):
                entry: Entry = {"type": "ConditionalBlock", "attributes": {}, "cfg_list_id": next(self.region_ids)}
                tests = [
                    None if at and each == TRUE else code_block(self.code.test(each))
                    for at, each in enumerate(conditions)
                ]
                regions = [self.labelled(self.region("ControlFlowRegion", {}, body), "branch", 0) for body in bodies]
                branches = list(zip(tests, regions, strict=True))
                return self.labelled(entry | {"nodes": [], "edges": [], "branches": branches}, "if", position)
        entry = {"type": f"{block.kind.capitalize()}Block", "attributes": {}, "nodes": [], "edges": []}
        return self.labelled(entry, block.kind, position)


class _Exit(NamedTuple):
    """A transition whose target is not yet known."""

    source: int
    condition: str = "1"


class Machine(Control):
    """Each loop and branch starts and ends in a state of its own, as DaCe 1 needs to find them again."""

    def contents(self, region: Region) -> Entry:
        self.nodes: list[Entry] = []
        self.edges: list[Entry] = []
        self.settled(self.chain(region, []))
        return {"nodes": self.nodes, "edges": self.edges, "start_block": 0}

    def link(self, exits: list[_Exit], target: int, assignments: dict[str, str] | None = None) -> None:
        self.edges += [transition(source, target, condition, assignments or {}) for source, condition in exits]

    def enter(self, exits: list[_Exit], state: State, word: str, assignments: dict[str, str] | None = None) -> int:
        self.nodes.append(self.labelled(self.state(state), word, at := len(self.nodes)))
        self.link(exits, at, assignments)
        return at

    def settled(self, exits: list[_Exit], assignments: dict[str, str] | None = None) -> int:
        """A state that control has just left, with one way out."""
        if len(exits) == 1 and exits[0].condition == "1" and not assignments:
            return exits[0].source
        return self.enter(exits, State(), "join", assignments)

    def chain(self, region: Region, exits: list[_Exit]) -> list[_Exit]:
        for block, transition in zip(region.blocks, ({}, *region.transitions), strict=True):
            if assignments := self.assignments(transition):
                exits = [_Exit(self.settled(exits))]
            if isinstance(block, State):
                exits = [_Exit(self.enter(exits, block, "state", assignments))]
            elif isinstance(block, Repetition):
                exits = [self.loop(block, self.settled(exits, assignments))]
            else:
                assert isinstance(block, Choice)
                exits = self.choice(block, [_Exit(self.settled(exits, assignments))])
        return exits

    def loop(self, block: Repetition, before: int) -> _Exit:
        header = self.header(block.loop)
        guard = self.enter([_Exit(before)], State(), "guard", header.first)
        with self.repeating(block.loop):
            last = self.settled(self.chain(block.body, [_Exit(guard, header.condition)]))
        self.link([_Exit(last)], guard, header.following)
        return _Exit(guard, f"not ({header.condition})")

    def choice(self, block: Choice, exits: list[_Exit]) -> list[_Exit]:
        ends: list[_Exit] = []
        for condition, body in zip(block.conditions, block.bodies, strict=True):
            if condition == TRUE:
                exits = self.chain(body, exits)
                break
            test, text = self.settled(exits), self.code.test(condition)
            ends.append(_Exit(self.settled(self.chain(body, [_Exit(test, text)]))))
            exits = [_Exit(test, f"not ({text})")]
        for end in reversed(ends):
            exits = [end, _Exit(self.settled(exits))]
        return exits
