"""Layouts for transients."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import evaluate, poly
from sdfgtool.ir.expr import Expr, names, refs
from sdfgtool.ir.layout import known_shape, overlaps_itself
from sdfgtool.ir.nodes import Container, Effect, Node, Program
from sdfgtool.ir.tree import children, describe, expressions, mentioned

_LARGE = 1 << 12  # Stands for each size, to tell which of two strides is the longer.


def memory_order(array: Container) -> list[int]:
    """Its dimensions, from the one with the longest stride to that with the shortest."""
    values = dict.fromkeys(names(*array.strides), _LARGE)
    return sorted(range(len(array.strides)), key=lambda at: -abs(evaluate(array.strides[at], values) or 0))


def dense_strides(array: Container, shape: tuple[Expr, ...], outermost: int | None = None) -> tuple[Expr, ...]:
    """For that shape, without gaps, and with the dimensions in the order that the array has them in."""
    strides, stride = {}, poly(1)
    order = sorted(memory_order(array), key=lambda at: at != outermost)
    for at in reversed(order):
        strides[at], stride = stride.expr(), stride * shape[at]
    return tuple(strides[at] for at in range(len(shape)))


def require_free_layout(name: str, program: Program) -> None:
    """Refuses unless it is a transient array that the program reaches only by its subscripts."""
    array = program.containers[name]
    if name in program.arguments or not known_shape(array):
        raise Refused(f"{name} is no transient array of a known shape")
    if array.persistent or array.values or array.storage not in ("default", "stack", "heap") or overlaps_itself(array):
        raise Refused(f"{name} is persistent, a constant or a stream, lies on a GPU, or overlaps itself")
    for node in users(program.body, name):
        if isinstance(node, Effect) or any(
            ref.name == name and ref.view for each in expressions(node) for ref in refs(each)
        ):
            raise Refused(f"{describe(node)} may rely on where the elements of {name} lie")


def users(node: Node, name: str, but: Collection[int] = ()) -> Iterator[Node]:
    """The elements whose own expressions name the container, outside those with the given ids."""
    if node.id not in but and name in mentioned(node):
        yield from [node] * (name in names(*expressions(node)))
        for child in children(node):
            yield from users(child, name, but)
