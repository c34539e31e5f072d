"""Control flow, declarations and tasklets as C++. A target adds its own loops, memory and library calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.cxx.expressions import ExpressionPrinter
from sdfgtool.backends.cxx.names import BUILT_IN, Names, c_type
from sdfgtool.backends.lowering.probes import Place, Timer
from sdfgtool.ir.algebra import direction, poly, trip_count
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, cast, names
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import (
    Block,
    Container,
    Effect,
    If,
    Jump,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import children, every, expressions, mentioned, written

_VALUES_PER_LINE = 8
_MOST_UNROLLED = 1024


class StatementPrinter(ABC):
    """For a lowered program. A sequence of the kind `plain` among its statements is a part to be compiled apart.

    `liveness` need not know the parts.
    """

    UNROLL = "GCC unroll"

    def __init__(self, program: Program, liveness: Liveness) -> None:
        self.program, self.containers = program, program.containers
        self.names = Names(self.containers)
        self.expr = ExpressionPrinter(self.containers, self.names)
        self.lines: list[str] = []
        self._depth = 1
        self._listed_at: int | None = None  # In code for a debugger, the line of the text form that is being printed.
        self._return_label: str | None = None
        self.liveness = liveness
        self._scalars: dict[int, set[str]] = {}
        self._inputs: dict[int, set[str]] = {}
        self._scalars[program.body.id] = self._place_scalars(program.body) - set(program.arguments)

    @abstractmethod
    def loop(self, loop: Loop) -> None: ...

    @abstractmethod
    def tasklet(self, tasklet: Tasklet) -> None: ...

    @abstractmethod
    def library_call(self, node: Operation) -> None: ...

    @abstractmethod
    def effect(self, node: Effect) -> None: ...

    @abstractmethod
    def give_up(self) -> str:
        """The statement for when memory runs out."""

    @abstractmethod
    def allocate(self, array: Container) -> str | None:
        """Prints the declaration, and returns the statement that frees the memory early, if there is one."""

    def parameters(self, qualifier: str = "", types: Mapping[DType, str] = BUILT_IN) -> list[str]:
        changed = written(self.program.body)
        return [self.parameter(name, changed, qualifier, types) for name in self.program.arguments]

    def parameter(
        self, name: str, changed: frozenset[str], qualifier: str, types: Mapping[DType, str] = BUILT_IN
    ) -> str:
        dtype = DType.int64 if name in self.expr.counters else self.containers[name].dtype
        kind = types.get(dtype) or c_type(dtype)
        if not self.containers[name].shape:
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
        body = self.program.body
        nested = {name for sequence in every(Sequence, body) if sequence is not body for name in sequence.locals}
        self.sequence(
            body, [name for name in self.containers if name not in nested and name not in self.program.arguments]
        )
        self.line("return 0;")
        return self.lines

    def line(self, text: str) -> None:
        place = f"#line {self._listed_at} SDFG_LISTING\n" if self._listed_at else ""
        self.lines.append(place + "  " * self._depth + text)

    @contextmanager
    def braces(self, head: str = "", tail: str = "", closing: str = "") -> Iterator[None]:
        if head.startswith("else"):
            head = f"{self.lines.pop().split()[-1]} {head}"
        self.line(f"{head} {{{tail}".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}" + closing)

    def _place_scalars(self, node: Node) -> set[str]:
        """Gives each scalar to the innermost loop to which it is private; returns those that must lie further out."""
        outer: set[str] = set()
        for child in children(node):
            inner = self._place_scalars(child)
            if isinstance(node, Sequence) and isinstance(child, Sequence) and child.kind == "plain":
                self._inputs[child.id] = inner & self.liveness.before[child.children[0].id]
                self._scalars[child.id] = inner - self._inputs[child.id]
                inner = self._inputs[child.id] | self._outputs(child)
            outer |= inner
        if isinstance(node, Loop | While):
            self._scalars[node.body.id] = outer & self.liveness.private_to(node)
            outer -= {*self._scalars[node.body.id], *([node.var] if isinstance(node, Loop) else [])}
        used = {name for name in names(*expressions(node)) if not self.containers[name].shape}
        return outer | used | self.liveness.reads(node) if expressions(node) else outer

    def _outputs(self, part: Sequence) -> frozenset[str]:
        return written(part) & self.liveness.after[part.children[-1].id]

    def sequence(self, sequence: Sequence, owned: Iterable[str] | None = None) -> None:
        if sequence.children and isinstance(first := sequence.children[0], Place):
            self._listed_at = first.line
        for name in sorted(self._scalars.get(sequence.id, ())):
            self.line(f"{c_type(self.containers[name].dtype)} {self.names[name]} = 0;")
        arrays = {name for name in (sequence.locals if owned is None else owned) if self.containers[name].shape}
        pieces = [
            piece
            for child in sequence.children
            for piece in (child.operations if isinstance(child, Block) else (child,))
        ]
        uses = [sorted(mentioned(piece) & arrays) if arrays else [] for piece in pieces]
        last_use = {name: at for at, used in enumerate(uses) for name in used}
        releases: dict[str, str | None] = {}
        for at, (piece, here) in enumerate(zip(pieces, uses, strict=True)):
            releases |= {name: self.allocate(self.containers[name]) for name in here if name not in releases}
            self.statement(piece)
            for name in here:
                if last_use[name] == at < len(pieces) - 1 and (release := releases[name]):
                    self.line(release)

    def statement(self, node: Statement | Operation) -> None:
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
            case Sequence(kind="plain"):
                self.part(node)
            case Sequence():  # A nested program that returns early.
                outer, self._return_label = self._return_label, self.names.fresh("returned")
                with self.braces():
                    self.sequence(node)
                self.line(f"{self._return_label}:;")
                self._return_label = outer

    def part(self, part: Sequence) -> None:
        """A lambda with copies of the scalars, since one whose address is taken would not stay in a register."""
        changed, owned = written(part), {name for sequence in every(Sequence, part) for name in sequence.locals}
        arrays = (self.containers[name] for name in sorted(mentioned(part) - owned))
        passed = [array.name for array in arrays if array.shape and not array.values and array.storage != "stream"]
        passed += sorted(self._inputs[part.id])
        results = {name: self.names.fresh(f"{name}_result") for name in sorted(self._outputs(part))}
        parameters = [self.parameter(name, changed, "__restrict ") for name in passed]
        parameters += [f"{c_type(self.containers[name].dtype)}& {result}" for name, result in results.items()]
        arguments = ", ".join(self.names[name] for name in (*passed, *results))
        head = f"if ([&]({', '.join(parameters)}) __attribute__((noinline))"
        with self.braces(head, closing=f"({arguments})) {self.give_up()};"):
            self.sequence(part)
            for name, result in results.items():
                self.line(f"{result} = {self.names[name]};")
            self.line("return 0;")

    def sequential_loop(self, loop: Loop) -> None:
        trips = trip_count(loop.start, loop.stop, loop.step).constant or 0
        if loop.unroll and 1 < trips <= _MOST_UNROLLED:
            self.line(f"#pragma {self.UNROLL} {trips}")
        self.plain_loop(loop)

    def plain_loop(self, loop: Loop) -> None:
        var, sign = self.names[loop.var], direction(loop.step)
        stride = (poly(loop.step) * sign).expr()
        mark = "+" if sign > 0 else "-"
        advance = f"{mark}{mark}{var}" if stride == ONE else f"{var} {mark}= {self.expr.index(stride)}"
        test = self.expr.bound(var, "<" if sign > 0 else ">", loop.stop)
        remark = f"  // id {loop.id}" if loop.id > 0 else ""
        with self.braces(f"for (int64_t {var} = {self.expr.index(loop.start)}; {test}; {advance})", remark):
            self.expr.counters.add(loop.var)
            self.sequence(loop.body)
            self.expr.counters.remove(loop.var)
