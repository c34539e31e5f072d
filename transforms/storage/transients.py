"""The transients whose layouts may change."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sdfgtool.errors import Refused, suggestion
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.layout import known_shape, overlaps_itself
from sdfgtool.ir.nodes import Container, Effect, Node, Program
from sdfgtool.ir.tree import children, describe, expressions, mentioned


def transient_matrices(program: Program) -> list[Container]:
    """Those in use that have two or more dimensions."""
    used, arguments = mentioned(program.body), set(program.arguments)
    return [
        each
        for name, each in program.containers.items()
        if len(each.shape) > 1 and name in used and name not in arguments
    ]


def free_array(name: str, program: Program) -> Container:
    """Refuses unless it is a transient array that the program reaches only by its subscripts."""
    if not (array := program.containers.get(name)):
        raise Refused(f"there is no container {name}{suggestion(name, program.containers)}")
    if name in program.arguments or not known_shape(array):
        raise Refused(f"{name} is no transient array of a known shape")
    if array.persistent or array.values or array.storage not in ("default", "stack", "heap") or overlaps_itself(array):
        raise Refused(f"{name} is persistent, a constant or a stream, lies on a GPU, or overlaps itself")
    for node in users(program.body, name):
        if isinstance(node, Effect) or any(
            ref.name == name and ref.view for each in expressions(node) for ref in refs(each)
        ):
            raise Refused(f"{describe(node)} may rely on where the elements of {name} lie")
    return array


def users(node: Node, name: str, but: Collection[int] = ()) -> Iterator[Node]:
    """The elements whose own expressions name the container, outside those with the given ids."""
    if node.id not in but and name in mentioned(node):
        yield from [node] * (name in names(*expressions(node)))
        for child in children(node):
            yield from users(child, name, but)
