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
from sdfgtool.ir.tree import children, ids_in, outermost_loops, path_to
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.recipe import Request
from sdfgtool.transforms.roles import ById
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


class Repeats:
    """The steps of a recording that a program has had, nest by nest: an edit may bring in a single result."""

    def __init__(self, program: Program, requests: Sequence[Request]) -> None:
        self._positions = {id(request): at for at, request in enumerate(requests)}
        self._results = {
            at: set(result.text.split())
            for at, request in enumerate(requests)
            if isinstance(result := request.legend.get(RESULT), Place)
        }
        makers = {digest: at for at, digests in self._results.items() for digest in digests}
        nests = [(digest_of(nest, program.containers), nest) for nest in outermost_loops(program.body) if makers]
        self._present = {digest for digest, _ in nests}
        self._last_steps = {each: makers[digest] for digest, nest in nests if digest in makers for each in ids_in(nest)}

    def has_had(self, request: Request, restated: Request, program: Program) -> bool:
        """Whether it or a later step has left the nests that it would act on."""
        at = self._positions[id(request)]
        if not self._last_steps or request.legend.keys() <= {RESULT}:
            return False
        roles = (role.element_id for role in restated.roles.values() if isinstance(role, ById))
        paths = [path for each in roles if (path := path_to(program.body, each))]
        if not any(isinstance(node, Loop) for path in paths for node in path):  # A library node may stay as a fallback.
            return self._has_result(at)
        return all(any(self._last_steps.get(each, -1) >= at for each in ids_in(path[-1])) for path in paths)

    def may_have_had(self, request: Request) -> bool:
        """Whether the program has its result, or that of the whole recording. This only explains a refusal."""
        at = self._positions[id(request)]
        return self._has_result(at) or self._has_result(max([at, *self._results]))

    def _has_result(self, at: int) -> bool:
        return at in self._results and self._results[at] <= self._present
