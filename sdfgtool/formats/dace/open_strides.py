"""Transients whose strides the file leaves to the caller, as GT4Py's do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from sdfgtool.formats.dace.shared import Shared
from sdfgtool.ir.expr import Ref, names, refs
from sdfgtool.ir.layout import row_major
from sdfgtool.ir.nodes import Effect, Loop, Node, Sequence
from sdfgtool.ir.tree import children, every, expressions, mentioned, written


def choose_open_strides(body: Sequence, shared: Shared, listed: Collection[str]) -> None:
    """Where no result can depend on them, they are dense in the order of the loops, and no longer arguments."""
    containers = shared.draft.containers
    uses = Counter(name for array in containers.values() for expr in array.layout_exprs for name in names(expr))
    unused = {name for name in shared.arguments if uses[name] == 1} - mentioned(body) - written(body) - set(listed)
    arrays = {
        name: array
        for name, array in containers.items()
        if name not in shared.arguments
        and array.shape
        and all(isinstance(stride, Ref) and stride.is_scalar and stride.name in unused for stride in array.strides)
    }
    if not arrays:
        return
    exposed = {name for effect in every(Effect, body) for name in mentioned(effect)}
    depths = Counter[tuple[str, int]]()
    for ref, loops in _accesses(body, ()):
        exposed |= {ref.name} if ref.view else set()
        for dim, index in enumerate(ref.index):
            depths[ref.name, dim] += max((at for at, var in enumerate(loops, 1) if var in names(index)), default=0)
    for name in arrays.keys() - exposed:
        array = arrays[name]
        order = [dim for _, dim in sorted((depths[name, dim], dim) for dim in range(len(array.shape)))]
        strides = dict(zip(order, row_major(tuple(array.shape[dim] for dim in order)), strict=True))
        containers[name] = replace(array, strides=tuple(strides[dim] for dim in sorted(strides)))
        for stride in names(*array.strides):
            del shared.arguments[stride]


def _accesses(node: Node, loops: tuple[str, ...]) -> Iterator[tuple[Ref, tuple[str, ...]]]:
    """Each with the variables of the loops around it."""
    yield from ((ref, loops) for expr in expressions(node) for ref in refs(expr))
    for child in children(node):
        yield from _accesses(child, (*loops, node.var) if isinstance(node, Loop) else loops)
