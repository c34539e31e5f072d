"""The shape of the SDFG to be written, still under the program's own names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sdfgtool.formats.dace_export.ports import Port
from sdfgtool.formats.dace_export.symbolic import Indices
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Jump, Loop, Node, Program, Source, While

Entry = dict[str, Any]


@dataclass(frozen=True)
class Lowered:
    """A program that has only what DaCe can say. `updates` has the conflict resolutions, by the ids of their tasklets.

    `counters` are the loop variables, and `parameters` those of maps, whose types DaCe chooses. The scalars in
    `symbols` are given by the caller, or assigned by loops and transitions.
    """

    program: Program
    major: int
    indices: Indices
    updates: Mapping[int, str]
    counters: frozenset[str]
    parameters: frozenset[str]
    symbols: frozenset[str]

    def symbol_type(self, name: str) -> DType:
        """Subscripts need signed arithmetic."""
        dtype = self.program.containers[name].dtype
        return DType.int64 if name in self.counters and dtype is not DType.int32 else dtype


@dataclass(frozen=True, kw_only=True)
class Unit:
    """Something in a state that runs as a whole. `uses` has each name that it depends on or changes."""

    label: str
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    uses: frozenset[str]
    sources: tuple[Source, ...] = ()


def sources_of(*nodes: Node) -> tuple[Source, ...]:
    return tuple(dict.fromkeys(node.source for node in nodes if node.source))


@dataclass(frozen=True, kw_only=True)
class CodeUnit(Unit):
    """A tasklet or a library node. One with `side_effects` keeps its place among all others."""

    kind: Literal["Tasklet", "LibraryNode"]
    attributes: Entry
    classpath: str = ""
    side_effects: bool = False


@dataclass(frozen=True, kw_only=True)
class CopyUnit(Unit):
    """From its one read to its one write."""


@dataclass(frozen=True, kw_only=True)
class MapUnit(Unit):
    """Each iteration has its own `private` containers."""

    loops: tuple[Loop, ...]
    body: tuple[Unit, ...]
    private: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class NestedUnit(Unit):
    """It owns the `private` containers and symbols."""

    body: Region
    private: frozenset[str]


@dataclass
class State:
    units: list[Unit] = field(default_factory=list)


@dataclass(frozen=True)
class Repetition:
    loop: Loop | While
    body: Region


@dataclass(frozen=True)
class Choice:
    conditions: tuple[Expr, ...]
    bodies: tuple[Region, ...]


ControlBlock = State | Repetition | Choice | Jump
Assignments = dict[str, Expr]


@dataclass
class Region:
    """A chain of blocks. `transitions[n]` leads from block n to the next."""

    blocks: list[ControlBlock] = field(default_factory=list)
    transitions: list[Assignments] = field(default_factory=list)
