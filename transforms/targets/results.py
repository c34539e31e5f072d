"""Tells a program that a recipe starts from apart from one that has had its steps already.

Ids and the history do not survive every format, so a step is known by the nests that it leaves. A nest's digest covers
its loops and the elements that it writes, and takes an expression by its value, however that is spelled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from zlib import crc32

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import Expr, Ref, names
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Loop, Node, Operation, Program
from sdfgtool.ir.tree import children, outermost_loops
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.recipe import Request
from sdfgtool.transforms.targets.legend import RESULT, Place

_LARGEST_VALUE = 1009


def digests_in(program: Program) -> set[str]:
    return {digest_of(nest, program.containers) for nest in outermost_loops(program.body)}


def digest_of(loop: Loop, containers: Containers) -> str:
    """`containers` has at least the arrays that it writes."""

    def find() -> str:
        inside = list(_contents(loop.body))
        loops = [digest_of(each, containers) for each in inside if isinstance(each, Loop)]
        targets = (each.target for each in inside if isinstance(each, Operation) and each.target.index)
        writes = sorted({(target.name, _offset(target, containers)) for target in targets})
        text = str((loop.var, *map(_value, (loop.start, loop.stop, loop.step)), loops, writes))
        return blake2b(text.encode(), digest_size=5).hexdigest()

    return remembered(loop, containers, digest_of, find)


def _contents(node: Node) -> Iterator[Node]:
    for child in children(node):
        yield child
        if not isinstance(child, Loop):
            yield from _contents(child)


def _offset(element: Ref, containers: Containers) -> int:
    """docc's files have nothing but this of a subscript."""
    strides = (element.view or containers[element.name]).strides
    return sum(_value(index) * _value(stride) for index, stride in zip(element.index, strides, strict=False))


def _value(expr: Expr) -> int:
    """With a fixed number for each name. What depends on data counts as 0."""
    try:
        return evaluate(expr, {name: crc32(name.encode()) % _LARGEST_VALUE + 1 for name in names(expr)}) or 0
    except InvalidProgram:  # It divides by zero at these numbers.
        return 0


def steps_had(program: Program, requests: Sequence[Request]) -> int:
    """How many of the first steps the program has had, going by the last one whose nests it has."""
    results = {
        count: set(result.text.split())
        for count, request in enumerate(requests, 1)
        if isinstance(result := request.legend.get(RESULT), Place)
    }
    present = digests_in(program) if results else set()
    return max((count for count, digests in results.items() if digests <= present), default=0)
