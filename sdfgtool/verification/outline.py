"""A program without ids, states and blocks, so that equal code compares equal whatever format it came through."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property

from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Block, If, Node, Sequence, Tasklet
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children, expressions, is_return_target

_NO_MEANING = ("id", "label", "source", "body", "bodies", "children", "locals", "rank", "proven")


@dataclass(frozen=True)
class Line:
    """A statement, with the lines of each of its bodies."""

    node: Node
    bodies: tuple[tuple[Line, ...], ...]

    @cached_property
    def heading(self) -> Hashable:
        own = (getattr(self.node, each.name) for each in fields(self.node) if each.name not in _NO_MEANING)
        return Tasklet if isinstance(self.node, Tasklet) else type(self.node), *map(_spelled, own)

    @cached_property
    def key(self) -> Hashable:
        return self.heading, tuple(map(key_of, self.bodies))

    def entrance(self, number: int) -> Hashable:
        """What decides whether that body runs."""
        return _spelled(expressions(self.node)[: number + 1]) if isinstance(self.node, If) else self.heading


def outline(sequence: Node) -> tuple[Line, ...]:
    return tuple(line for child in children(sequence) for line in _lines(child))


def _lines(node: Node) -> tuple[Line, ...]:
    if isinstance(node, Sequence) and is_return_target(node):
        return (Line(node, (outline(node),)),)
    if isinstance(node, Sequence | Block):
        return outline(node)
    return (Line(node, tuple(map(outline, children(node)))),)


def key_of(lines: tuple[Line, ...]) -> Hashable:
    return tuple(line.key for line in lines)


def all_lines(lines: tuple[Line, ...]) -> Iterator[Line]:
    for line in lines:
        yield line
        for body in line.bodies:
            yield from all_lines(body)


def _spelled(value: object) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_spelled, value))
    return spell(value) if isinstance(value, Expr) else repr(value)
