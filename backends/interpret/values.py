"""Expressions as Python closures over the interpreter's memory."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Number, Trap, converter, function
from sdfgtool.backends.interpret.memory import Array, Memory
from sdfgtool.backends.interpret.observer import Observer
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.dtypes import DType, register_with_numpy
from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, Slice
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import operand_type, result_type, type_of

Thunk = Callable[[], Number]
_IN_BOUNDS = ("add", "sub", "mul", "neg", "abs", "min", "max", "floordiv", "mod", "tdiv", "trem")


class UndefinedRead(RuntimeWarning):
    """The program read an element that nothing had written. Real programs do, and then ignore the value."""


class Values:
    """Holds the state of one run. Transients come into being when they are first touched."""

    def __init__(self, program: Program, observer: Observer | None = None) -> None:
        self.containers, self.observer = program.containers, observer
        self.memories: dict[str, Memory] = {} if observer is None or observer.memories is None else observer.memories
        self._persistent: dict[str, Memory] = {}
        self._reported: set[str] = set()
        self.outside: dict[type, Any] = {}  # What lies outside the containers, such as messages under way.

    def start(self, arguments: Mapping[str, Any]) -> None:
        self.memories.clear()
        self._reported.clear()
        register_with_numpy(each.dtype for each in self.containers.values())
        self.outside.clear()
        observer, self.observer = self.observer, None  # Working out the arguments' layouts is not part of the run.
        for name in sorted(arguments, key=lambda name: bool(self.containers[name].shape)):
            array = np.asarray(arguments[name], self.containers[name].dtype.name)
            self.memories[name] = Memory.of(name, array, *self.layout(name))
        self.observer = observer
        if observer:
            observer.started(self)

    def layout(self, name: str) -> tuple[list[Any], list[int]]:
        container = self.containers[name]
        shape = [extent and self.index(extent)() for extent in container.shape]
        return shape, [self.index(stride)() for stride in container.strides]

    def memory(self, name: str) -> Memory:
        if name not in self.memories:
            self.memories[name] = self._transient(self.containers[name])
        return self.memories[name]

    def _transient(self, container: Container) -> Memory:
        name, layout = container.name, self.layout(container.name)
        if (kept := self._persistent.get(name)) and (kept.shape, kept.strides) == layout:
            return kept
        if container.storage == "stream":
            memory = Memory.queues(name, *layout)
        else:
            memory, convert = Memory.blank(name, container.dtype, *layout), converter(container.dtype)
            if container.values or container.persistent:
                memory.fill([convert(self.value(value)()) for value in container.values] or 0)
        if container.persistent:
            self._persistent[name] = memory
        return memory

    def undefined(self, name: str) -> None:
        if name not in self._reported and not (self.observer and self.observer.sees_undefined_reads):
            self._reported.add(name)
            warnings.warn(f"{name} is read where it has no value", UndefinedRead, stacklevel=1)

    def _placed(self, ref: Ref, method: Callable[..., Any]) -> Callable[[], tuple[Memory, Any]]:
        name, view, memory_of = ref.name, ref.view, self.memory
        index = [self.range(each) if isinstance(each, Slice) else self.index(each) for each in ref.index]
        window = view and [[self.index(each) for each in exprs] for exprs in ((view.offset,), view.shape, view.strides)]

        def place() -> tuple[Memory, Any]:
            memory = memory_of(name)
            if window:
                (offset,), shape, strides = ([each() for each in thunks] for thunks in window)
                return memory, method(memory, [each() for each in index], offset, shape, strides)
            return memory, method(memory, [each() for each in index], 0, memory.shape, memory.strides)

        return place

    def element(self, ref: Ref) -> Callable[[], tuple[Memory, int]]:
        name, memory_of = ref.name, self.memory
        return (lambda: (memory_of(name), 0)) if ref.is_scalar else self._placed(ref, Memory.locate)

    def region(self, ref: Ref) -> Callable[[], tuple[Memory, Array]]:
        return self._placed(ref, Memory.addresses)

    def store(self, ref: Ref, memory: Memory, addresses: Array, content: Array) -> None:
        memory.flat[addresses] = content
        np.frombuffer(memory.is_set, np.uint8)[addresses] = 1
        if self.observer:
            self.observer.wrote(ref, memory, addresses)

    def range(self, indices: Slice) -> Callable[[], range]:
        ends = [self.index(end) for end in (indices.start, indices.stop, indices.step)]

        def evaluate() -> range:
            start, stop, step = (end() for end in ends)
            if step * direction(indices.step) <= 0:
                raise Trap(f"the slice {spell(indices)} has the step {step}")
            return range(start, stop, step)

        return evaluate

    def index(self, expr: Expr) -> Thunk:
        return self.value(expr, is_index=True)

    def bound(self, expr: Expr) -> Thunk:
        """Of a loop. Unlike a subscript, it may not wrap around."""
        if not isinstance(expr, Op) or expr.op not in _IN_BOUNDS or type_of(expr, self.containers).is_float:
            return self.index(expr)
        apply, args = function(expr.op, DType.int64), [self.bound(arg) for arg in expr.args]

        def checked() -> Number:
            if not DType.int64.lowest <= (found := apply(*(arg() for arg in args))) <= DType.int64.highest:
                raise Trap(f"{spell(expr)} is {found}, which does not fit in 64 bits")
            return found

        return checked

    def value(self, expr: Expr, is_index: bool = False, leaves: Mapping[Expr, Thunk] | None = None) -> Thunk:
        """`leaves` supplies the values of some references."""
        match expr:
            case Const(constant):
                return lambda: constant
            case Ref() if leaves and expr in leaves:
                return leaves[expr]
            case Ref():
                return self._load(expr)
            case Cast(dtype, arg):
                inner, convert = self.value(arg, False, leaves), converter(dtype)
                return lambda: convert(inner())
        assert isinstance(expr, Op)
        operation = self._operation(expr, is_index, leaves)
        return self._reporting(expr, operation, self.observer) if self.observer and not is_index else operation

    def _reporting(self, expr: Op, operation: Thunk, observer: Observer) -> Thunk:
        dtype = operand_type(expr.op, [type_of(arg, self.containers) for arg in expr.args])

        def compute() -> Number:
            result = operation()
            observer.computed(expr, dtype)
            return result

        return compute

    def source(self, ref: Ref, is_move: bool = False) -> Callable[[], tuple[Memory, int]]:
        """An element that is about to be read."""
        place = self.element(ref)
        if not self.observer:
            return place
        report = self.observer.moved if is_move else self.observer.read

        def observed() -> tuple[Memory, int]:
            report(ref, *(found := place()))
            return found

        return observed

    def _load(self, ref: Ref) -> Thunk:
        place = self.source(ref)

        def load() -> Number:
            memory, at = place()
            if not memory.is_set[at]:
                self.undefined(ref.name)
            return memory.cells[at]

        return load

    def _operation(self, expr: Op, is_index: bool, leaves: Mapping[Expr, Thunk] | None) -> Thunk:
        name, types = expr.op, [type_of(arg, self.containers) for arg in expr.args]
        args = [self.value(arg, is_index, leaves) for arg in expr.args]
        first, last = args[0], args[-1]
        if name in ("and", "or", "not"):
            tests = {
                "and": lambda: bool(first() and last()),
                "or": lambda: bool(first() or last()),
                "not": lambda: not first(),
            }
            return tests[name]
        common, result = operand_type(name, types), result_type(name, types)
        if is_index and not common.is_float:
            common, result = DType.int64, result if result is DType.bool else DType.int64
        convert, finish = converter(common), converter(result)
        if name == "select":
            return lambda: convert(args[1]() if first() else last())
        apply = function(name, common)
        if len(args) == 1:
            return lambda: finish(apply(convert(first())))
        if name in ("shl", "shr"):
            return lambda: finish(apply(convert(first()), last()))
        if all(dtype is common for dtype in types):
            return lambda: finish(apply(first(), last()))
        return lambda: finish(apply(convert(first()), convert(last())))
