"""Proposes where transients lie, and how. Neither step adds work, so neither needs an estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from sdfgtool.ir.algebra import evaluate, poly
from sdfgtool.ir.expr import Expr, names, refs
from sdfgtool.ir.nodes import Loop, Node, Tasklet
from sdfgtool.ir.tree import children, describe, every, expressions, is_innermost, mentioned, owned_by
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.layouts import open_layouts
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.regions.layouts import fastest_first
from sdfgtool.transforms.storage.pad_array import PadArray
from sdfgtool.transforms.storage.share_memory import ShareMemory

_WAYS = 8  # Of the usual first cache: so many rows can lie in one set.


def place_transients(attempts: Attempts, target: Target) -> None:
    program = attempts.program
    arrays = [name for name in owned_by(program.body) if program.containers[name].shape]
    if len(arrays) > 1 and attempts.apply(ShareMemory()):
        saved = sum(name not in attempts.containers for name in arrays)
        attempts.remark("the program", f"had {saved} transients reuse the memory of others")
    transients = set(open_layouts(attempts.program))
    for name, loop in dict(_crowding(attempts.program.body, transients, attempts.containers)).items():
        step, array = PadArray(name), attempts.containers[name]
        strides = (evaluate(array.strides[at], target.sizes) for at in fastest_first(array)[1:])
        if any(each is None or each * array.dtype.size % step.period == 0 for each in strides) and attempts.apply(step):
            attempts.remark(attempts.nest_of(loop), f"padded {name}, of which {describe(loop)} uses many rows at once")


def _crowding(node: Node, arrays: set[str], containers: Containers) -> Iterator[tuple[str, Loop]]:
    """The arrays of which an innermost loop walks across the rows, or along more rows than a set of the cache holds."""
    if arrays.isdisjoint(mentioned(node)):
        return
    if not isinstance(node, Loop) or not is_innermost(node):
        for child in children(node):
            yield from _crowding(child, arrays, containers)
        return
    rows: dict[str, set[tuple[Expr, ...]]] = defaultdict(set)
    for ref in (ref for each in every(Tasklet, node) for expr in expressions(each) for ref in refs(expr)):
        if ref.name in arrays and not ref.view:
            rows[ref.name].add(tuple(poly(ref.index[at]).expr() for at in fastest_first(containers[ref.name])[1:]))
    is_wide = sum(map(len, rows.values())) > _WAYS
    for name, own in rows.items():
        if (is_wide and len(own) > 1) or any(node.var in names(*row) for row in own):
            yield name, node
