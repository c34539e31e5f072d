"""What the user types: the text form's expressions, with NumPy's slices and a few reductions. They change nothing."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap
from sdfgtool.backends.interpret.memory import Array, Memory
from sdfgtool.backends.interpret.values import Thunk, Values
from sdfgtool.errors import BadArgument, InvalidProgram, suggestion
from sdfgtool.formats.expressions import ExpressionReader, excerpt, parse_expression, plain_name
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref, names
from sdfgtool.ir.nodes import Container, Program
from sdfgtool.ir.spelling import spell, unescape
from sdfgtool.ir.typecheck import type_of

Masked = np.ma.MaskedArray[Any, Any]
Region = Callable[[], tuple[Memory, Array]]
_REDUCTIONS = ("sum", "min", "max", "any", "all")
_HIDDEN = "\0"  # Keeps the names of stand-ins apart, and is left out of messages.


class NoValue(BadArgument):
    """The expression needs something that has not been written yet."""


class _Inspector(Values):
    """Looks at a run's memory without adding to it. A stand-in is a scalar whose value comes from elsewhere."""

    def __init__(self, program: Program, memories: dict[str, Memory]) -> None:
        super().__init__(program)
        self._own: dict[str, Container] = {}
        self.containers, self.memories = ChainMap(self._own, cast(dict[str, Container], program.containers)), memories
        self.stand_ins: dict[str, Thunk] = {}

    def stand_in(self, label: str, dtype: DType, value: Thunk) -> Ref:
        name = label + _HIDDEN * (len(self.stand_ins) + 1)
        self._own[name], self.stand_ins[name] = Container(name, dtype), value
        return Ref(name)

    def memory(self, name: str) -> Memory:
        if name in self.memories:
            return self.memories[name]
        if self.containers[name].values or self.containers[name].persistent:
            return self._transient(self.containers[name])
        raise NoValue(f"{name} has no value here")

    def _load(self, ref: Ref) -> Thunk:
        if ref.name in self.stand_ins:
            return self.stand_ins[ref.name]
        place = self.element(ref)

        def load() -> Any:
            memory, at = place()
            if not memory.is_set[at]:
                raise NoValue(f"{element_name(memory, at)} has no value here")
            return memory.cells[at]

        return load


class _Reader(ExpressionReader):
    """Each region becomes a stand-in, which takes the region's elements in turn."""

    def __init__(self, inspector: _Inspector) -> None:
        self.inspector = inspector
        self.regions: dict[str, Region] = {}
        self.current: dict[str, Any] = {}
        self.containers: dict[str, str] = {}  # Of each region.
        self.used: set[str] = set()

    def read(self, node: ast.expr) -> Expr:
        type_of(expr := super().read(node), self.inspector.containers)  # At each level, since a cast hides its operand.
        return expr

    def container(self, name: str) -> Container:
        known = self.inspector.containers
        if name not in known:
            raise BadArgument(f"the program has no {name}{suggestion(name, known)}")
        if known[name].storage == "stream":
            raise BadArgument(f"{name} is a stream, which can be printed only as a whole")
        self.used.add(name)
        return known[name]

    def name(self, name: str) -> Expr:
        return self.region(name, self.window(name, [])) if self.container(name).shape else Ref(name)

    def subscript(self, base: ast.expr, index: list[ast.expr]) -> Expr:
        if not plain_name(base):
            ref = super().subscript(base, index)
            assert isinstance(ref, Ref) and ref.view
            self.container(ref.name)
            if not len(ref.index) == len(ref.view.shape) == len(ref.view.strides):
                raise BadArgument(f"{spell(ref)} needs as many subscripts as its view has extents and strides")
            for part in (ref.view.offset, *ref.view.shape, *ref.view.strides):
                self.integer(part)
            return self.region(ref.name, self.inspector.region(ref)) if ref.slices else ref
        name = unescape(plain_name(base))
        if len(index) > (rank := len(self.container(name).shape)):
            raise BadArgument(f"{name} has {rank} dimension{'s' * (rank != 1)}, not {len(index)}")
        if len(index) == rank and not any(isinstance(each, ast.Slice) or _is_negative(each) for each in index):
            return Ref(name, tuple(map(self.position, index)))
        return self.region(name, self.window(name, index))

    def position(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Slice):
            for end in filter(None, (node.lower, node.upper, node.step)):
                self.position(end)
            return super().position(node)
        return self.integer(self.read(node))

    def integer(self, expr: Expr) -> Expr:
        if type_of(expr, self.inspector.containers).is_float or names(expr) & self.regions.keys():
            raise BadArgument("a subscript must be one integer, or a range of them")
        return expr

    def window(self, name: str, index: list[ast.expr]) -> Region:
        """As in NumPy, except that only a literal counts from the end: a computed -1 is the bug that is looked for."""
        positions = [self.bounds(each) if isinstance(each, ast.Slice) else self.bound(each) for each in index]

        def region() -> tuple[Memory, Array]:
            memory = self.inspector.memory(name)
            shape, chosen = shape_of(memory), [position() for position in positions]
            chosen += [slice(None)] * (len(shape) - len(chosen))
            ranges = [
                range(extent)[each] if isinstance(each, slice) else each + extent * (-extent <= each < 0)
                for each, extent in zip(chosen, shape, strict=True)
            ]
            return memory, memory.addresses(ranges, 0, shape, memory.strides)

        return region

    def bound(self, node: ast.expr, is_step: bool = False) -> Callable[[], Any]:
        value = self.inspector.index(self.position(node))

        def bound() -> int:
            found = int(value())
            if found == 0 if is_step else (found < 0 and not _is_negative(node)):
                raise BadArgument(f"the {'step' if is_step else 'subscript'} {excerpt(node)} is {found}")
            return found

        return bound

    def bounds(self, node: ast.Slice) -> Callable[[], Any]:
        ends = [end and self.bound(end, end is node.step) for end in (node.lower, node.upper, node.step)]
        return lambda: slice(*(end and end() for end in ends))

    def region(self, name: str, region: Region) -> Ref:
        ref: Ref = self.inspector.stand_in(name, self.inspector.containers[name].dtype, lambda: self.current[ref.name])
        self.regions[ref.name], self.containers[ref.name] = region, name
        return ref

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        if function not in _REDUCTIONS or len(args) != 1:
            return super().call(function, args)
        expr = self.read(args[0])
        elements, dtype = self.elements(expr), type_of(expr, self.inspector.containers)

        def reduce() -> Any:
            found = elements()
            if function in ("min", "max") and not found.count():
                raise NoValue(f"no element of {excerpt(args[0])} has a value")
            return getattr(np, function)(found.compressed()).item()

        result = DType[getattr(np, function)(np.ones(1, dtype.name)).dtype.name]
        return self.inspector.stand_in(f"{function}(...)", result, reduce)

    def elements(self, expr: Expr) -> Callable[[], Masked]:
        """Those without a value are masked."""
        dtype = type_of(expr, self.inspector.containers).name
        regions = {name: region for name, region in self.regions.items() if name in names(expr)}
        if isinstance(expr, Ref) and expr.name in regions:
            return lambda: content_of(*regions[expr.name]())
        value = self.inspector.value(expr)

        def elements() -> Masked:
            operands = [content_of(*region()) for region in regions.values()]
            try:
                shape = np.broadcast_shapes(*(each.shape for each in operands))
            except ValueError:
                raise BadArgument(f"the shapes {' and '.join(str(each.shape) for each in operands)} differ") from None
            result, missing = np.zeros(shape, dtype), np.zeros(shape, np.bool)
            for each in operands:
                missing |= np.ma.getmaskarray(each)
            broadcast = [np.broadcast_to(each.data, shape) for each in operands]
            for index in np.ndindex(shape):
                if not missing[index]:
                    self.current.update(zip(regions, (each[index].item() for each in broadcast), strict=True))
                    result[index] = value()
            return np.ma.MaskedArray(result, missing)

        return elements


def _is_negative(node: ast.expr) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant)


class Expression:
    """Parsed once, and evaluated on whatever `memories` holds at the time. Every fault is a BadArgument."""

    def __init__(self, text: str, program: Program, memories: dict[str, Memory]) -> None:
        self.text, self._reader = text.strip(), _Reader(inspector := _Inspector(program, memories))
        try:
            self._expr = self._reader.read(parse_expression(text))
            self.dtype = type_of(self._expr, inspector.containers)
            self._elements, self._value = self._reader.elements(self._expr), inspector.value(self._expr)
        except InvalidProgram as error:
            raise BadArgument(str(error).replace(_HIDDEN, "")) from None
        except RecursionError:
            raise BadArgument(f"{excerpt(text)} is nested too deeply") from None
        self.names = self._reader.used
        self._is_scalar = names(self._expr).isdisjoint(self._reader.regions)

    @property
    def container(self) -> str | None:
        """If the expression is a container or a part of one."""
        if not isinstance(self._expr, Ref):
            return None
        return self._expr.name if self._expr.name in self.names else self._reader.containers.get(self._expr.name)

    def value(self) -> Masked:
        found: Masked = self._checked(self._elements)
        return found

    def holds(self) -> bool:
        if self._is_scalar:
            return bool(self._checked(self._value))
        if (found := self.value()).size != 1:
            raise BadArgument(f"{excerpt(self.text)} has {found.size} values; use any(...) or all(...)")
        return bool(found.filled(0).item())

    def addresses(self) -> int | Array:
        """Where the elements of `container` lie that the expression names."""
        assert isinstance(self._expr, Ref)
        place = self._reader.regions.get(self._expr.name) or self._reader.inspector.element(self._expr)
        found: int | Array = self._checked(place)[1]
        return found

    def _checked(self, evaluate: Callable[[], Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return evaluate()
        except Trap as trap:
            raise BadArgument(str(trap)) from None
        except MemoryError:
            raise BadArgument(f"{excerpt(self.text)} has too many elements for the memory") from None


def shape_of(memory: Memory) -> list[int]:
    """A bare pointer has as many rows as its memory holds."""
    extents = zip(memory.shape, memory.strides, strict=True)
    return [len(memory.flat) // max(stride, 1) if extent is None else max(extent, 0) for extent, stride in extents]


def content_of(memory: Memory, at: int | Array) -> Masked:
    return np.ma.MaskedArray(memory.flat[at], np.frombuffer(memory.is_set, np.uint8)[at] == 0)


def element_name(memory: Memory, at: int) -> str:
    """Such as `A[2, 3]`, by the container's own layout, also where a view has reached the element."""
    index, rest = [0] * len(memory.shape), at
    for dim in sorted(range(len(index)), key=lambda dim: -memory.strides[dim]):
        if memory.strides[dim] > 0 and memory.shape[dim] != 1:
            index[dim], rest = divmod(rest, memory.strides[dim])
    if rest:
        return f"element {at} of {memory.name}"
    return f"{memory.name}{index or ''}"


def spell_element(memory: Memory, at: int) -> str:
    return str(memory.flat[at]) if memory.is_set[at] else "no value"
