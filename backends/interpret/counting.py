"""Counts the operations and bytes of a run as they happen, independently of the closed forms that `analyze` gives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.backend import Interpreter
from sdfgtool.backends.interpret.memory import Memory
from sdfgtool.backends.interpret.observer import Addresses, Observer
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import MATH, ONE, Const, Expr, Op, Ref
from sdfgtool.ir.nodes import Cholesky, Contraction, Fourier, Node, Operation, Program, Reduce, Solve, Tasklet
from sdfgtool.ir.tree import children, walk

_ARITHMETIC = ("add", "sub", "mul", "div", "floordiv", "mod", "pow", "min", "max", "abs", *MATH)
_NO_WORK = ("select", "complex", "real", "imag")
_REAL_OPERATIONS = {"add": 2, "sub": 2, "mul": 6, "div": 11}


@dataclass
class Counted:
    """Of one element and all below it, over all its runs. `touched` has each element's container, address and size."""

    runs: int = 0
    flops: int = 0
    work: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    touched: set[tuple[str, int, int]] = field(default_factory=set)

    def include(self, inner: Counted) -> None:
        self.flops += inner.flops
        self.work += inner.work
        self.bytes_read += inner.bytes_read
        self.bytes_written += inner.bytes_written
        self.touched |= inner.touched

    @property
    def distinct_bytes(self) -> int:
        return sum(size for _, _, size in self.touched)


def count(program: Program, arguments: Mapping[str, Any]) -> dict[int, Counted]:
    """Runs the program on the arguments, in place. Any element's id is a key."""
    counter = _Counter(program)
    Interpreter().prepare(program, counter)(arguments)
    counts = counter.counts
    for node in reversed(list(walk(program.body))):
        for child in children(node):
            counts[node.id].include(counts[child.id])
    return counts


class _Counter(Observer):
    def __init__(self, program: Program) -> None:
        self.containers = program.containers
        self.in_memory = {
            name
            for name, array in program.containers.items()
            if array.shape and (name in program.arguments or any(extent != ONE for extent in array.shape))
        }
        self.counts: dict[int, Counted] = defaultdict(Counted)
        self.open: list[Counted] = []
        self.operation: Operation | None = None
        self.loaded: dict[object, tuple[int, ...]] = {}  # The shapes of what the present operation has read.

    def entered(self, node: Node) -> None:
        self.open.append(self.counts[node.id])
        self.open[-1].runs += 1
        self.operation = node if isinstance(node, Operation) else None
        self.loaded.clear()

    def left(self, node: Node) -> None:
        self.open.pop()
        self.operation = None

    def read(self, ref: Ref, memory: Memory, at: Addresses) -> None:
        is_tasklet = isinstance(self.operation, Tasklet)
        if self.operation and (not is_tasklet or ref.memlet is not None):
            if (key := (ref, ref.memlet) if is_tasklet else ref) in self.loaded:
                return
            self.loaded[key] = np.shape(at)
        self.open[-1].bytes_read += self.touch(ref, at)

    def wrote(self, ref: Ref, memory: Memory, at: Addresses) -> None:
        self.open[-1].bytes_written += self.touch(ref, at)
        if self.operation and not isinstance(self.operation, Tasklet):
            for name, times in self.library_operations(self.operation, np.shape(at)):
                self.operate(name, self.containers[ref.name].dtype, times)

    def touch(self, ref: Ref, at: Addresses) -> int:
        if ref.name not in self.in_memory:
            return 0
        size = self.containers[ref.name].dtype.size
        elements = [(ref.name, address, size) for address in ([at] if isinstance(at, int) else at.ravel().tolist())]
        self.open[-1].touched.update(elements)
        return size * len(elements)

    def computed(self, expr: Op, dtype: DType) -> None:
        if expr.op not in _NO_WORK:
            self.operate(expr.op, dtype, 1)

    def operate(self, name: str, dtype: DType, times: int) -> None:
        real = _REAL_OPERATIONS.get(name, 1) if dtype.is_complex else 1
        self.open[-1].work += real * times
        self.open[-1].flops += real * times if dtype.is_float and name in _ARITHMETIC else 0

    def library_operations(self, node: Operation, shape: tuple[int, ...]) -> list[tuple[str, int]]:
        """These nodes compute in NumPy, so their operations follow from the shapes that they were seen to have."""
        if isinstance(node, Reduce):
            return [(node.op, prod(self.loaded[node.value]))]
        if isinstance(node, Contraction):
            shapes = [*(self.loaded.get(factor, (0,) * len(factor.slices)) for factor in node.factors), shape]
            lengths = dict(zip("".join(node.letters), (length for each in shapes for length in each), strict=True))
            terms = prod(lengths.values()) * all(factor in self.loaded for factor in node.factors)
            adds = len(lengths) > len(shape) or not _is(node.beta, 0)
            scalings = (not _is(node.alpha, 1)) + (not _is(node.beta, 0, 1))
            return [("mul", terms * (len(node.factors) - 1) + prod(shape) * scalings), ("add", terms * adds)]
        order, columns = (*shape, 1, 1)[:2]
        if isinstance(node, Fourier):
            butterflies = order // 2 * max(order - 1, 0).bit_length()
            return [("mul", butterflies), ("add", 2 * butterflies)]
        if isinstance(node, Cholesky):
            updates = sum((order - column) * column for column in range(order))
            return [("mul", updates), ("sub", updates), ("div", sum(range(order))), ("sqrt", order)]
        if isinstance(node, Solve):
            updates = sum(below * (below + 2 * columns) for below in range(order))
            return [("mul", updates), ("sub", updates), ("div", sum(range(order)) + order * columns)]
        return []


def _is(expr: Expr, *numbers: int) -> bool:
    return isinstance(expr, Const) and expr.value in numbers
