"""Control flow, declarations and tasklets as C++. A target adds its own loops, memory and library calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sdfgtool.backends.cxx.expressions import ExpressionPrinter
from sdfgtool.backends.cxx.names import BUILT_IN, Names, c_type
from sdfgtool.backends.lowering.probes import Place, Timer
from sdfgtool.ir.algebra import direction, poly, trip_count
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, Expr, Ref, cast
from sdfgtool.ir.layout import span
from sdfgtool.ir.lowered import Lowered, Prefetch
from sdfgtool.ir.nodes import (
    Block,
    Container,
    Effect,
    If,
    Jump,
    Loop,
    Node,
    Operation,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import is_return_target, written

_VALUES_PER_LINE = 8
_MOST_UNROLLED = 1024

_LINE_BYTES = 64


class StatementPrinter(ABC):
    """For a lowered program. A line ends with the id of the element that it comes from."""

    UNROLL = "GCC unroll"

    def __init__(self, program: Lowered) -> None:
        self.program, self.containers = program, program.containers
        self.names = Names(self.containers)
        self.expr = ExpressionPrinter(self.containers, self.names)
        self.lines: list[str] = []
        self._depth = 1
        self._listed_at: int | None = None  # In code for a debugger, the line of the text form that is being printed.
        self._origin: int | None = None
        self._return_label: str | None = None

    @abstractmethod
    def tasklet(self, tasklet: Tasklet) -> None: ...

    @abstractmethod
    def library_call(self, node: Operation) -> None: ...

    @abstractmethod
    def effect(self, node: Effect) -> None: ...

    def element_type(self, container: Container) -> str:
        return c_type(container.dtype)

    def parameters(self, qualifier: str = "", types: Mapping[DType, str] = BUILT_IN) -> list[str]:
        changed = written(self.program.body)
        return [self.parameter(name, changed, qualifier, types) for name in self.program.arguments]

    def parameter(
        self, name: str, changed: frozenset[str], qualifier: str, types: Mapping[DType, str] = BUILT_IN
    ) -> str:
        container = self.containers[name]
        kind = "int64_t" if name in self.expr.counters else types.get(container.dtype) or self.element_type(container)
        if not container.shape:
            return f"{kind} {self.names[name]}"
        return f"{'' if name in changed else 'const '}{kind}* {qualifier}{self.names[name]}"

    def constant(self, array: Container) -> None:
        values = [self.expr.value(cast(array.dtype, value)) for value in array.values]
        with self.braces(f"alignas(64) static const {c_type(array.dtype)} {self.names[array.name]}[] =", closing=";"):
            for at in range(0, len(values), _VALUES_PER_LINE):
                self.line(", ".join(values[at : at + _VALUES_PER_LINE]) + ",")

    def length(self, array: Container) -> str:
        elements = span(array)
        assert elements is not None
        return self.expr.index(elements.expr())

    def function_body(self) -> list[str]:
        self.sequence(self.program.body)
        self.line("return 0;")
        return self.lines

    def line(self, text: str) -> None:
        place = f"#line {self._listed_at} SDFG_LISTING\n" if self._listed_at else ""
        origin, self._origin = "" if self._origin is None else f"  // id {self._origin}", None
        self.lines.append(place + "  " * self._depth + text + origin)

    def note_origin(self, node: Node) -> None:
        """For the next line."""
        self._origin = self.program.origins.get(node.id)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Meanwhile, `lines` are those of another function."""
        outer = self.lines, self._depth, self._origin, self._return_label, self.expr.counters
        self.lines, self._depth, self._origin, self._return_label, self.expr.counters = [], 0, None, None, set()
        yield
        self.lines, self._depth, self._origin, self._return_label, self.expr.counters = outer

    @contextmanager
    def braces(self, head: str = "", closing: str = "") -> Iterator[None]:
        if head.startswith("else"):
            head = f"{self.lines.pop().split()[-1]} {head}"
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}" + closing)

    def sequence(self, sequence: Sequence) -> None:
        if sequence.children and isinstance(first := sequence.children[0], Place):
            self._listed_at = first.line
        for scalar in (self.containers[name] for name in dict.fromkeys(sequence.locals)):
            if not scalar.shape:
                self.line(f"{self.element_type(scalar)} {self.names[scalar.name]} = {{}};")
        for child in sequence.children:
            for piece in child.operations if isinstance(child, Block) else (child,):
                self.statement(piece)

    def prefetch(self, element: Ref, start: Expr, stop: Expr) -> None:
        """Its addresses are integers, since a pointer may not leave its array."""
        at, size = self.names.fresh("ahead"), self.containers[element.name].dtype.size
        test = self.expr.bound(at, "<", stop)
        steps = f"int64_t {at} = {self.expr.index(start)}; {test}; {at} += {_LINE_BYTES // size}"
        place = f"uintptr_t(&{self.expr.element(element)}) + {size} * uintptr_t({at})"
        self.line(f"for ({steps}) __builtin_prefetch(reinterpret_cast<const void*>({place}));")

    def statement(self, node: Statement | Operation) -> None:
        self.note_origin(node)
        match node:
            case Tasklet():
                self.tasklet(node)
            case Operation():
                self.library_call(node)
            case Timer():
                self.line(f"sdfg::timers::{'start' if node.starts else 'stop'}({node.number});")
            case Place():
                self._listed_at = node.line
                if node.element is not None:
                    self.line(f"SDFG_ELEMENT({node.element});")
            case Prefetch(_, (Ref() as element, start, stop)):
                self.prefetch(element, start, stop)
            case Effect():
                self.effect(node)
            case Loop():
                self.loop(node)
            case While(condition, body):
                with self.braces(f"while ({self.expr.value(condition)})"):
                    self.sequence(body)
            case If(conditions, bodies):
                for at, (condition, body) in enumerate(zip(conditions, bodies, strict=True)):
                    is_else = 0 < at == len(conditions) - 1 and condition == TRUE
                    with self.braces("else" if is_else else f"{'else ' * (at > 0)}if ({self.expr.value(condition)})"):
                        self.sequence(body)
            case Jump("return"):
                self.line(f"goto {self._return_label};" if self._return_label else "return 0;")
            case Jump(kind):
                self.line(f"{kind};")
            case Sequence():
                self.scope(node)
        self._origin = None

    def scope(self, sequence: Sequence) -> None:
        outer = self._return_label
        if is_return_target(sequence):
            self._return_label = self.names.fresh("returned")
        with self.braces():
            self.sequence(sequence)
        if self._return_label != outer:
            self.line(f"{self._return_label}:;")
        self._return_label = outer

    def loop(self, loop: Loop) -> None:
        self._origin, trips = None, trip_count(loop.start, loop.stop, loop.step).constant or 0
        if remark := self.program.remarks.get(loop.id):
            self.line(f"// {remark.encode('ascii', 'replace').decode()}.")
        if loop.unroll and 1 < trips <= _MOST_UNROLLED:
            self.line(f"#pragma {self.UNROLL} {trips}")
        var, sign = self.names[loop.var], direction(loop.step)
        stride = (poly(loop.step) * sign).expr()
        mark = "+" if sign > 0 else "-"
        advance = f"{mark}{mark}{var}" if stride == ONE else f"{var} {mark}= {self.expr.index(stride)}"
        test = self.expr.bound(var, "<" if sign > 0 else ">", loop.stop)
        self.note_origin(loop)
        with self.braces(f"for (int64_t {var} = {self.expr.index(loop.start)}; {test}; {advance})"):
            self.expr.counters.add(loop.var)
            self.sequence(loop.body)
            self.expr.counters.remove(loop.var)
