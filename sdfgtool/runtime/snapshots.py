"""Runs a program and hands over copies of chosen containers after each write, from compiled code or the interpreter.

A write is one run of an operation, or of the outermost loop whose iterations fill different parts of the container.
So a stencil's array is copied once in each time step, and not once for each element.
"""

from __future__ import annotations

import ctypes
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sdfgtool.analysis.influence import upstream
from sdfgtool.backends.interface import CompilingBackend, backend_named
from sdfgtool.backends.interpret.backend import Interpreter
from sdfgtool.backends.interpret.memory import length_of, strided
from sdfgtool.backends.interpret.observer import Observer
from sdfgtool.backends.interpret.values import Values
from sdfgtool.errors import BadArgument, SdfgError, suggestion
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, names, parts
from sdfgtool.ir.layout import whole
from sdfgtool.ir.nodes import (
    Block,
    Container,
    Effect,
    Foreign,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    While,
)
from sdfgtool.ir.tree import children, escaping_jumps, every, expressions, rewrite, walk, written
from sdfgtool.runtime.arguments import Array
from sdfgtool.runtime.executable import Call, Launcher, launcher_for
from sdfgtool.runtime.prefilling import prefilled

_MOST_WRITES, _MOST_BYTES = 1000, 1 << 30  # Of each container.
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64))


class Snapshot(NamedTuple):
    """Elements of a transient that have no value yet are 0."""

    container: str
    element_id: int
    content: Array


Sink = Callable[[Snapshot], None]
_Point = tuple[str, int]  # A container, and the element after which it is copied.


def check_watched(program: Program, watched: tuple[str, ...]) -> None:
    for name in watched:
        if name not in program.containers:
            raise BadArgument(f"{program.name} has no container {name}{suggestion(name, program.containers)}")
        if program.containers[name].storage == "stream":
            raise BadArgument(f"{name} is a stream, whose queues cannot be captured")
        if not any(_writes(program.body, name)):
            raise BadArgument(f"no operation of {program.name} writes {name}, so there is nothing to watch")


def watching_launcher(program: Program, backend_name: str, watched: tuple[str, ...], sink: Sink) -> Launcher:
    """Like `launcher_for`."""
    check_watched(program, watched)
    points = [(name, node.id) for name in dict.fromkeys(watched) for node in _writes(program.body, name)]
    if isinstance(backend := backend_named(backend_name), Interpreter):
        run = backend.prepare(program, _Watcher(points, _limited(sink)))
        return lambda arguments: lambda: run(arguments)
    if not isinstance(backend, CompilingBackend) or backend.is_for_gpu:
        raise BadArgument(f"the backend {backend_name} cannot watch containers; --backend cpu runs any program")
    return reporting_launcher(program, backend_name, points, _limited(sink))


def _writes(node: Node, name: str) -> Iterator[Node]:
    if name not in written(node):
        return
    if isinstance(node, Operation | Effect) or (isinstance(node, Loop | While) and _is_one_write(node, name)):
        yield node
    else:
        for child in children(node):
            yield from _writes(child, name)


def _is_one_write(loop: Loop | While, name: str) -> bool:
    if escaping_jumps(loop) or any(name in scope.locals for scope in every(Sequence, loop)):
        return False
    if isinstance(loop, Loop) and name in loop.reductions:
        return True
    steering: set[str] = set()
    sources: dict[str, set[str]] = {}
    for node in walk(loop.body):
        if isinstance(node, Loop):
            sources.setdefault(node.var, set()).update(names(*expressions(node)))
        elif isinstance(node, Operation) and node.target.name != name:
            sources.setdefault(node.target.name, set()).update(names(*expressions(node)[1:]))
        elif isinstance(node, Operation | Effect):
            targets = (node.target,) if isinstance(node, Operation) else node.outputs
            steering |= names(*(part for target in targets if target.name == name for part in parts(target)))
    counters = {loop.var} if isinstance(loop, Loop) else names(loop.condition) & written(loop)
    return not upstream(steering, sources).isdisjoint(counters)


def may_be_cut(snapshots: list[Snapshot]) -> bool:
    """Whether later writes of their container may have been left out."""
    return len(snapshots) >= _MOST_WRITES or sum(each.content.nbytes for each in snapshots) >= _MOST_BYTES


def _limited(sink: Sink) -> Callable[[_Point, Array], None]:
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    full: set[str] = set()

    def take(point: _Point, content: Array) -> None:
        name = point[0]
        if counts[name] < _MOST_WRITES and sizes[name] < _MOST_BYTES:
            counts[name] += 1
            sizes[name] += content.nbytes
            sink(Snapshot(*point, content.copy()))
        elif name not in full:
            full.add(name)
            warnings.warn(f"only the first {counts[name]} writes of {name} are kept", stacklevel=1)

    return take


class _Watcher(Observer):
    def __init__(self, points: list[_Point], take: Callable[[_Point, Array], None]) -> None:
        self.take = take
        self.points = {at: [point for point in points if point[1] == at] for _, at in points}

    def started(self, values: Values) -> None:
        self.values = values

    def left(self, node: Node) -> None:
        for point in self.points.get(node.id, ()):
            memory = self.values.memory(point[0])
            flat = np.where(np.frombuffer(memory.is_set, np.bool), memory.flat, np.zeros((), memory.flat.dtype))
            self.take(point, flat if None in memory.shape else _shaped(flat, memory.shape, memory.strides))


def _shaped(flat: Array, shape: Any, strides: Any) -> Array:
    return strided(flat, [max(extent, 0) for extent in shape], [stride * flat.itemsize for stride in strides])


def reporting_launcher(
    program: Program, backend: str, points: list[_Point], take: Callable[[_Point, Array], None]
) -> Launcher:
    """C++ tasklets call back into Python, through a pointer that is one more argument."""
    launcher = launcher_for(instrumented := _with_callbacks(program, points), backend)

    def launch(arguments: Mapping[str, Any]) -> Call:
        failures: list[Exception] = []

        def report(number: int, address: int, layout: Any) -> None:
            container = program.containers[points[number][0]]
            try:
                if not failures:
                    take(points[number], _at_address(container, address, layout, arguments))
            except (OSError, MemoryError) as error:  # No exception can pass through the compiled code.
                failures.append(error)

        callback = _CALLBACK(report)

        def call() -> None:
            launcher({**arguments, instrumented.arguments[-1]: ctypes.cast(callback, ctypes.c_void_p).value})()
            if failures:
                raise SdfgError(f"cannot keep a write: {failures[0] or 'there is not enough memory'}")

        return call

    return launch


def _at_address(container: Container, address: int, layout: Any, arguments: Mapping[str, Any]) -> Array:
    if None in container.shape:
        return np.ravel(arguments[container.name])
    rank, dtype = len(container.shape), np.dtype(container.dtype.name)
    shape, strides = layout[:rank], layout[rank : 2 * rank]
    size = length_of(shape, strides) * dtype.itemsize
    memory = memoryview((ctypes.c_char * size).from_address(address) if size else b"")
    return _shaped(np.frombuffer(memory, dtype), shape, strides)


def _with_callbacks(program: Program, points: list[_Point]) -> Program:
    draft = Draft(program)
    pointer = Ref(draft.declare("callback", DType.int64))

    def callbacks(node: Node) -> list[Statement]:
        return [
            _callback(program.containers[name], number, pointer, draft)
            for number, (name, at) in enumerate(points)
            if at == node.id
        ]

    def visit(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Block):
            return [statement, *callbacks(statement)]
        if not any(operation.id == at for operation in statement.operations for _, at in points):
            return [statement]
        pieces = [replace(statement, operations=(each,), id=draft.private_id()) for each in statement.operations]
        return [each for piece in pieces for each in (piece, *callbacks(piece.operations[0]))]

    zeros = {name: ZERO for name, _ in points if name not in program.arguments}
    body = prefilled(rewrite(program.body, visit), zeros, draft)
    return replace(draft.finish(body), arguments=(*program.arguments, pointer.name), history=None)


def _callback(container: Container, number: int, pointer: Ref, draft: Draft) -> Foreign:
    layout: tuple[Expr, ...] = (*(extent or ONE for extent in container.shape), *container.strides)
    connectors = [f"layout{at}" for at in range(len(layout))]
    content = Ref(container.name, whole(layout[: len(container.shape)]))
    code = (
        f"const int64_t layout[] = {{{''.join(f'(int64_t){each}, ' for each in connectors)}0}};\n"
        f"((void (*)(int64_t, const void*, const int64_t*))callback)({number}, {'&' * content.is_scalar}data, layout);"
    )
    inputs = (pointer, content, *layout)
    return Foreign(
        (), inputs, ("callback", "data", *connectors), code, effects=frozenset(("outside",)), id=draft.private_id()
    )
