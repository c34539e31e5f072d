"""Statements that time an element or tell a debugger where it is.

They go in before lowering, so they still enclose whatever the element becomes. To the analyses each is a C++ tasklet
that touches nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Block, Foreign, Jump, Node, Program, Sequence, Statement
from sdfgtool.ir.tree import escaping_jumps, map_bodies, rewrite, with_children


@dataclass(frozen=True, slots=True)
class Timer(Foreign):
    number: int = 0
    starts: bool = True


@dataclass(frozen=True, slots=True)
class Place(Foreign):
    """What follows belongs to this line of the program's text form. `element` is set where one starts."""

    line: int = 1
    element: int | None = None


# Takes an element, the nearest one around it, and its statements; returns these with whatever is to enclose them.
_Enclose = Callable[[Node, Node, list[Statement]], list[Statement]]


def with_timers(program: Program, timed: tuple[int, ...]) -> Program:
    """A timer's number is its element's position in `timed`."""
    draft, numbers = Draft(program), {element: number for number, element in enumerate(timed)}

    def enclose(node: Node, _: Node, statements: list[Statement]) -> list[Statement]:
        if node.id not in numbers:
            return statements

        def timer(starts: bool) -> Timer:
            return Timer((), number=numbers[node.id], starts=starts, id=draft.private_id())

        if leaving := {jump.id for jump in escaping_jumps(node)}:
            stopped = rewrite(
                draft.sequence(statements),
                lambda each: [timer(False), each] if isinstance(each, Jump) and each.id in leaving else [each],
            )
            statements = list(stopped.children)
        return [timer(True), *statements, timer(False)]

    return _enclosed(program, enclose, draft)


def with_places(program: Program, lines: Mapping[int, int]) -> Program:
    """`lines` has the line of every element."""
    draft = Draft(program)

    def enclose(node: Node, outer: Node, statements: list[Statement]) -> list[Statement]:
        start = Place((), line=lines[node.id], element=node.id, id=draft.private_id())
        return [start, *statements, Place((), line=lines[outer.id], id=draft.private_id())]

    return _enclosed(program, enclose, draft)


def _enclosed(program: Program, enclose: _Enclose, draft: Draft) -> Program:
    def inside(sequence: Sequence) -> list[Statement]:
        return [each for child in sequence.children for each in enclose(child, sequence, statement(child))]

    def body(sequence: Sequence, owner: Node) -> Sequence:
        return with_children(sequence, enclose(sequence, owner, inside(sequence)))

    def statement(node: Statement) -> list[Statement]:
        if isinstance(node, Sequence):
            return [with_children(node, inside(node))]
        if not isinstance(node, Block):
            return [map_bodies(node, lambda each: body(each, node))]
        alone = (replace(node, operations=(each,), id=draft.private_id()) for each in node.operations)
        pieces = [piece for block in alone for piece in enclose(block.operations[0], node, [block])]
        return pieces if len(pieces) > len(node.operations) else [node]

    return draft.finish(body(program.body, program.body))
