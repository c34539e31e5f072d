"""Checks what a program does with its integer arguments: its steps, the sizes of its operands, and its subscripts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from sdfgtool.analysis.accesses import Accesses, collect
from sdfgtool.analysis.bounds import Interval, Values, outside_at
from sdfgtool.analysis.margins import Margins
from sdfgtool.analysis.operand_sizes import agreements, extent_mismatch
from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import direction, evaluate
from sdfgtool.ir.expr import Expr, integer, names, refs
from sdfgtool.ir.nodes import Effect, Loop, Node, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, expressions, is_library_node, mentioned, walk, written

_RESCHEDULING = ("AffineSchedule", "TilePipeline", "PackProducts", "FuseEpilogue")


class Uses:
    """What does not depend on the sizes is worked out once. `lengths` counts the elements of each array."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_property
    def accesses(self) -> Accesses:
        return collect(self._plainest, arrays_only=True)

    def check(self, sizes: Values, lengths: Values) -> None:
        """Raises InvalidProgram."""
        changing = written(self._program.body)
        fixed = {name: value for name, value in sizes.items() if name not in changing}
        for node, _ in self._at_risk:
            problem = extent_mismatch(node, fixed)
            for step in _steps(node):
                if (value := evaluate(step, fixed)) is not None and value * direction(step) <= 0:
                    problem = f"its step {spell(step)} is {value}"
            if problem:
                raise InvalidProgram(f"{describe(node)}: {problem}")
        if self._seems_outside(sizes, lengths):  # Unless some integer wraps around at just these sizes.
            for access, problem in outside_at(collect(self._plainest, arrays_only=True, values=sizes), sizes, lengths):
                raise InvalidProgram(f"{describe(access.node)}: {problem}")

    def check_absent(self, absent: tuple[str, ...], sizes: Values) -> None:
        """Raises InvalidProgram if one of these arrays is surely used, and not only by what steps have added."""
        origin = self._program.history.origin if self._program.history else self._program
        for name in absent:
            if _sure_use(origin, name, sizes) and (node := _sure_use(self._program, name, sizes)):
                raise InvalidProgram(f"{describe(node)} uses {name}, which is not given")

    def narrow(self, ranges: Mapping[str, Interval], sizes: Values, lengths: Values) -> dict[str, Interval]:
        """For sizes that pass the check: ranges for some of them, within which they all pass it."""
        if self._seems_outside(sizes, lengths):
            return {}
        pinned = {name for _, deciding in self._at_risk for name in deciding}
        return self._margins.narrow({name: own for name, own in ranges.items() if name not in pinned}, sizes, lengths)

    def _seems_outside(self, sizes: Values, lengths: Values) -> bool:
        return any(outside_at(self._margins.doubtful(sizes, lengths), sizes, lengths))

    @cached_property
    def _margins(self) -> Margins:
        return Margins(self.accesses)

    @cached_property
    def _at_risk(self) -> list[tuple[Node, set[str]]]:
        """The nodes whose steps or operands go wrong at some sizes, with the scalars that decide it."""
        found = []
        for node in walk(self._program.body):
            deciding = [step for step in _steps(node) if not integer(step)]
            if is_library_node(node):
                deciding += (size.expr() for _, *pair in agreements(node) if pair[0] != pair[1] for size in pair)
            if deciding:
                found.append((node, set(names(*deciding))))
        return found

    @property
    def _plainest(self) -> Program:
        """After some steps, the origin: it reaches the same elements, by far simpler ranges."""
        history = self._program.history
        is_rescheduled = history and any(step.get("transformation_type") in _RESCHEDULING for step in history.steps)
        return history.origin if history and is_rescheduled else self._program


def _steps(node: Node) -> list[Expr]:
    """Those of a loop and of slices. Each must have the sign that it is written with."""
    slices = (indices for expr in expressions(node) for ref in refs(expr) for indices in ref.slices)
    return [each.step for each in ([node] if isinstance(node, Loop) else slices)]


def _sure_use(program: Program, name: str, sizes: Values) -> Node | None:
    """C++ does not count, since it may test its pointers."""
    if name not in mentioned(program.body):
        return None
    empty = replace(program.containers[name], shape=(None, *program.containers[name].shape[1:]))
    accesses = collect(replace(program, containers={**program.containers, name: empty}), arrays_only=True, values=sizes)
    nodes = (access.node for access, _ in outside_at(accesses, sizes, {name: 0}) if access.ref.name == name)
    return next((node for node in nodes if not isinstance(node, Effect)), None)
