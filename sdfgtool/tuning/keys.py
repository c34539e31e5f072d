"""What makes two nests alike, whatever their names and constants."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from math import log2, prod
from typing import NamedTuple

from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import Expr, Op, Ref, names, parts, refs
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Block, Container, If, Loop, Node, Program, Sequence, Tasklet, While
from sdfgtool.ir.tree import children, every, expressions, kind_of, mentioned
from sdfgtool.ir.typecheck import Containers
from sdfgtool.model.machine import Machine

_SUMS = ("add", "sub", "neg")  # The algebra orders terms by name, which turns one into another.
_LARGEST, _LONGEST_ROW = 26, 8  # As powers of two. Beyond them, a size hardly changes what is fast.


def nest_key(node: Node, containers: Containers) -> str:
    """A digest of its loops, its operations, and which loops each subscript moves with. Schedules do not count."""
    return remembered(node, containers, nest_key, lambda: _digest(_outline(node, (), containers)))


def work_key(node: Node, program: Program) -> str:
    """Only its kinds of statement and of argument, which stay the same where other sizes get another order of loops."""
    containers = program.containers
    arrays = (containers[name] for name in mentioned(node).intersection(program.arguments))
    floats = (each for each in every(Tasklet, node) if containers[each.target.name].dtype.is_float)
    kinds = {
        ",".join(sorted(each for each in _features(one.value, (), containers) if "[" not in each)) for one in floats
    }
    return _digest([*sorted(f"{each.dtype}/{len(each.shape)}" for each in arrays if each.shape), *sorted(kinds - {""})])


def program_key(program: Program) -> str:
    return _digest(["program", nest_key(program.body, program.containers)])


def machine_key(machine: Machine, backend: str) -> str:
    return f"{machine.name}, {machine.threads} threads" if backend == "cpu" else backend


def keyed_nests(node: Node, containers: Containers) -> Iterator[tuple[str, Loop | While]]:
    """Every loop in or below the node, outer ones first."""
    if isinstance(node, Loop | While):
        yield nest_key(node, containers), node
    for child in () if isinstance(node, Block) else children(node):
        yield from keyed_nests(child, containers)


def _digest(outline: list[str]) -> str:
    return hashlib.sha256("\n".join(outline).encode()).hexdigest()[:20]


def _outline(node: Node, loops: tuple[str, ...], containers: Containers) -> list[str]:
    if isinstance(node, Sequence | Block):
        return [line for child in children(node) for line in _outline(child, loops, containers)]
    if isinstance(node, Loop):
        head = f"loop {_subscript(expressions(node), loops, containers)}"
        return [head, *_outline(node.body, (*loops, node.var), containers), "end"]
    is_integer = isinstance(node, Tasklet) and not containers[node.target.name].dtype.is_float
    if is_integer and all(ref.is_scalar for expr in expressions(node) for ref in refs(expr)):
        return []  # With literal sizes, it would be folded away.
    own = " ".join(",".join(sorted(_features(expr, loops, containers))) for expr in expressions(node))
    bodies = children(node) if isinstance(node, If | While) else ()
    return [
        f"{kind_of(node)} {own}",
        *(line for body in bodies for line in (*_outline(body, loops, containers), "end")),
    ]


def _features(expr: Expr, loops: tuple[str, ...], containers: Containers) -> Iterator[str]:
    if not isinstance(expr, Ref):
        yield from [expr.op] if isinstance(expr, Op) and expr.op not in _SUMS else ()
        for part in parts(expr):
            yield from _features(part, loops, containers)
    elif not expr.is_scalar:
        array = containers[expr.name]
        subscripts = ";".join(_subscript((index,), loops, containers) for index in expr.index)
        yield f"{array.dtype}/{_contiguous(array, containers)}[{subscripts}]"


def _subscript(exprs: tuple[Expr, ...], loops: tuple[str, ...], containers: Containers) -> str:
    used = names(*exprs)
    is_indirect = any(containers[name].shape for name in used)
    return "+".join(str(depth) for depth, var in enumerate(loops) if var in used) + "?" * is_indirect


def _contiguous(array: Container, containers: Containers) -> int:
    """The dimension with a stride of 1, or else -1."""
    return max((at for at, each in enumerate(array.strides) if as_assumed(each, containers).constant == 1), default=-1)


class SizeClass(NamedTuple):
    """The binary logarithms of a nest's bytes, and of the length of its largest array's rows. 0 is unknown."""

    bytes: int
    row: int

    def distance(self, other: SizeClass) -> int | None:
        """None if what is fast in one says little about the other."""
        size, row = (abs(own - theirs) if own and theirs else 0 for own, theirs in zip(self, other, strict=True))
        return size + row if size <= 2 and row <= 1 else None


def size_class(node: Node, program: Program, sizes: Mapping[str, int]) -> SizeClass:
    known, arrays = {**program.assumptions, **sizes}, []
    for array in (program.containers[name] for name in mentioned(node)):
        extents = [evaluate(each, known) if each else None for each in array.shape]
        if None in extents and array.name in program.arguments:
            return SizeClass(0, 0)
        if extents and None not in extents:
            lengths = [max(each or 1, 1) for each in extents]
            arrays.append((prod(lengths) * array.dtype.size, lengths[_contiguous(array, program.containers)]))
    if not arrays:
        return SizeClass(0, 0)
    total, row = sum(size for size, _ in arrays), max(arrays)[1]
    return SizeClass(min(round(log2(total + 1)), _LARGEST), min(round(log2(row + 1)), _LONGEST_ROW))
