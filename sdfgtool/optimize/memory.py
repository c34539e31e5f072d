"""Proposes where transients lie, and how. Neither step adds work, so neither needs an estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sdfgtool.ir.algebra import Poly, evaluate, poly
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.nodes import Container, Loop, Node, Tasklet
from sdfgtool.ir.tree import children, describe, every, expressions, is_innermost, mentioned, owned_by, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.layouts import open_layouts
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.storage.pad_array import PadArray
from sdfgtool.transforms.storage.share_memory import ShareMemory

_WAYS = 8  # Of the usual first cache: so many rows can lie in one set.


def place_transients(attempts: Attempts, target: Target) -> None:
    program = attempts.program
    arrays = [name for name in owned_by(program.body) if program.containers[name].shape]
    if len(arrays) > 1 and attempts.apply(ShareMemory()):
        saved = sum(name not in attempts.containers for name in arrays)
        attempts.remark("the program", f"had {saved} transients reuse the memory of others")
    changing = written(attempts.program.body)  # Each short loop would work out such a stride again.
    layouts = {name: names(*attempts.containers[name].strides) for name in open_layouts(attempts.program)}
    arrays = [name for name, used in layouts.items() if changing.isdisjoint(used)]
    doubtful = {name: found for name in arrays if (found := _doubtful_dimensions(attempts.containers[name], target))}
    for name, loop in dict(_crowding(attempts.program.body, doubtful)).items():
        if attempts.apply(PadArray(name)):
            attempts.remark(attempts.nest_of(loop), f"padded {name}, of which {describe(loop)} uses many rows at once")


def _doubtful_dimensions(array: Container, target: Target) -> list[int]:
    """Those whose stride may be one that crowds a cache."""
    strides = (evaluate(each, target.sizes) for each in array.strides)
    return [at for at, each in enumerate(strides) if each is None or each * array.dtype.size % PadArray.period == 0]


def _crowding(node: Node, dimensions: Mapping[str, list[int]]) -> Iterator[tuple[str, Loop]]:
    """The arrays of which an innermost loop walks along such a dimension, or uses more rows than a set can hold."""
    if dimensions.keys().isdisjoint(mentioned(node)):
        return
    if not isinstance(node, Loop) or not is_innermost(node):
        for child in children(node):
            yield from _crowding(child, dimensions)
        return
    rows: dict[str, set[tuple[Poly, ...]]] = defaultdict(set)
    for ref in (ref for each in every(Tasklet, node) for expr in expressions(each) for ref in refs(expr)):
        if ref.name in dimensions and not ref.view:
            rows[ref.name].add(tuple(poly(ref.index[at]) for at in dimensions[ref.name]))
    is_wide = sum(map(len, rows.values())) > _WAYS
    for name, own in rows.items():
        if (is_wide and len(own) > 1) or any(node.var in names(index.expr()) for row in own for index in row):
            yield name, node
