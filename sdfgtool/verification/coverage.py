"""The code of one program that has not run, and that the other program does not have."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sdfgtool.analysis.accesses import Scope, collect
from sdfgtool.analysis.presburger import System, TooHard
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import If, Jump, Loop, Node, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions
from sdfgtool.verification.outline import Line, all_lines, key_of, outline
from sdfgtool.verification.subject import Subject
from sdfgtool.verification.tracing import place_of


@dataclass(frozen=True)
class Gap:
    """`lines` that never ran, although `gate` did: a loop or branch around them, or a jump ahead of them."""

    gate: Node
    lines: tuple[Line, ...]
    conditions: tuple[Expr, ...]
    reason: str

    @property
    def is_empty_loop(self) -> bool:
        return isinstance(self.gate, Loop) and self.reason.endswith("is empty")

    def __str__(self) -> str:
        return f"{place_of(self.gate)}: {self.reason}"


class Coverage:
    """Whoever runs the subject's tracer adds to `marks`."""

    def __init__(self, subject: Subject, other: Program) -> None:
        self.subject, self.marks = subject, set[int]()
        self._lines = outline(subject.program.body)
        self._shared = {key for key, _, _ in _pieces(outline(other.body), deep=True)}
        self._can_run: dict[int, bool] = {}

    def gaps(self) -> list[Gap]:
        return list(self._gaps(self._lines)) if self.subject.is_traced else []

    def _gaps(self, lines: tuple[Line, ...]) -> Iterator[Gap]:
        for key, gate, number in _pieces(lines, deep=False):
            inside = gate.bodies[number] if number >= 0 else lines[_position(gate, lines) + 1 :]
            if not inside or not self._ran(gate):
                continue
            if self._ran(inside[0]):
                yield from self._gaps(inside) if number >= 0 else ()
            elif key not in self._shared and self._may_run(inside):
                yield Gap(gate.node, inside, expressions(gate.node), _reason(gate.node, number))

    def _ran(self, line: Line) -> bool:
        return self.subject.tracer.mark_of[line.node.id] in self.marks

    @cached_property
    def _scopes(self) -> tuple[System, dict[int, Scope]]:
        accesses = collect(self.subject.program)
        return System(accesses), {access.node.id: access.scope for access in accesses.all if access.is_write}

    def _may_run(self, lines: tuple[Line, ...]) -> bool:
        """False where no statement in them can, whatever the arguments."""
        if (first := lines[0].node.id) not in self._can_run:
            statements = (line.node for line in all_lines(lines) if not line.bodies)
            self._can_run[first] = any(map(self._is_reachable, statements))
        return self._can_run[first]

    def _is_reachable(self, node: Node) -> bool:
        system, scopes = self._scopes
        with suppress(TooHard):
            return node.id not in scopes or System(system.accesses).within(scopes[node.id]).solvable()
        return True


def _pieces(lines: tuple[Line, ...], deep: bool) -> Iterator[tuple[Hashable, Line, int]]:
    """Each body with its number, and with -1 the lines that a jump can skip."""
    for at, line in enumerate(lines):
        for number, body in enumerate(line.bodies):
            yield (line.entrance(number), key_of(body)), line, number
            yield from _pieces(body, deep) if deep else ()
        if any(isinstance(each.node, Jump) for each in all_lines((line,))):
            yield key_of(lines[at:]), line, -1


def _position(line: Line, lines: tuple[Line, ...]) -> int:
    return next(at for at, each in enumerate(lines) if each is line)


def _reason(gate: Node, number: int) -> str:
    if number < 0:
        return "nothing after it is reached"
    if isinstance(gate, Loop):
        return f"the range from {spell(gate.start)} to {spell(gate.stop)} is empty"
    condition = spell(expressions(gate)[number])
    if not isinstance(gate, If):
        return f"{condition} does not hold"
    return f"its branch {'else' if condition == 'True' and number else f'for {condition}'} is not taken"
