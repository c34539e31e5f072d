"""What is recorded of one access, and of the place where it stands."""

from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.analysis.extremes import bound_over
from sdfgtool.ir.algebra import Poly
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.layout import linearized
from sdfgtool.ir.nodes import Node

OUTSIDE = Ref("<outside>")  # No container: it stands for all that lies outside the program.


@dataclass(frozen=True, slots=True)
class Frame:
    """An atom that runs through `range(start, stop, step)`. `loop` is the loop's id, or None for a slice."""

    atom: str
    start: Expr
    stop: Expr
    step: Expr
    loop: int | None

    @property
    def var(self) -> str:
        return self.atom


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
        return bound_over(value, self.scope.frames[depth:], upper)

    def counter_of(self, loop_id: int) -> Ref:
        """The atom for the variable of a loop around this access."""
        return next(Ref(frame.atom) for frame in self.scope.frames if frame.loop == loop_id)

    def depth_of(self, loop_id: int | None) -> int | None:
        """How many loops lie around that one, if it lies around this access."""
        return next((depth for depth, frame in enumerate(self.scope.frames) if frame.loop == loop_id), None)


def is_unknown(atom: str) -> bool:
    return "?" in atom


def variable_of(atom: str) -> str:
    return atom.partition("#")[0]
