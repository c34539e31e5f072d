"""What all kernels have in common: their function, their loops over the grid, their arrays and their reductions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sdfgtool.analysis.kernels import Grid, cooperates, highest, loops_around, private_length
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.cxx.tasklets import TaskletFunction, tasklet_function
from sdfgtool.backends.gpu.expressions import DeviceExpressions
from sdfgtool.backends.lowering.outline import free_names
from sdfgtool.backends.lowering.storage import fixed_length
from sdfgtool.errors import Unsupported
from sdfgtool.ir import nodes
from sdfgtool.ir.algebra import maximum, poly, product, trip_count
from sdfgtool.ir.devices import outer_arrays
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const, names, parts
from sdfgtool.ir.layout import span
from sdfgtool.ir.lowered import Lowered, Update
from sdfgtool.ir.nodes import Container, Effect, Foreign, Loop, Operation, Program, Tasklet
from sdfgtool.ir.tree import every, mentioned, owned_by, written

BARRIER = "__syncthreads();"
_UNSHARED = "__restrict__ "
_REGISTER_BYTES, _STACK_BYTES = 1024, 16 * 1024
_UNKNOWN_TRIPS = 32


@dataclass
class Surroundings:
    """`counters` are the variables of the host's open loops. `tasklet_functions` grows by those of the kernel."""

    program: Lowered
    liveness: Liveness
    counters: set[str]
    tasklet_functions: list[TaskletFunction] = field(default_factory=list)


class Workspace(NamedTuple):
    """Device memory for an array of which each thread or each block has its own, of `length` elements."""

    array: Container
    length: Expr
    is_per_thread: bool


class Accumulator(NamedTuple):
    """A thread's share of a reduction into the tasklet's target."""

    name: str
    operator: str
    tasklet: Tasklet


class KernelPrinter(StatementPrinter):
    """`atomic` has the operator of each tasklet whose target other threads update at the same time."""

    UNROLL = "unroll"

    def __init__(self, grid: Grid, around: Surroundings) -> None:
        self.grid, self.kernel, self.around = grid, grid.loops[0], around
        known = around.program.containers
        used = mentioned(self.kernel) | written(self.kernel) | owned_by(self.kernel)
        used |= names(*(expr for name in used for expr in known[name].layout_exprs))
        body = nodes.Sequence((self.kernel,), id=around.program.body.id)
        scalars = sorted(name for name in free_names(body, around.program) if not known[name].shape)
        own = {name: known[name] for name in sorted(used)}
        super().__init__(replace(around.program, arguments=(*outer_arrays(body, known), *scalars), containers=own, body=body))
        self.expr = DeviceExpressions(self.containers, self.names)
        self.expr.counters |= around.counters & set(self.program.arguments)
        # nvcc would keep an element of such an array in a register across a barrier, and miss another thread's write.
        self.qualifier = "" if grid.has_teams or cooperates(self.kernel) else _UNSHARED
        self.atomic = self.reduced_by(grid.loops)
        self.accumulators: dict[int, str] = {}
        self.workspaces: list[Workspace] = []
        self._workspace_parameters: list[str] = []

    @abstractmethod
    def iterations(self) -> None:
        """Prints the loops over the grid, and all that is in them."""

    @abstractmethod
    def launch_shape(self, host: StatementPrinter) -> str:
        """What the host works out the grid and the block from."""

    @abstractmethod
    def allocate(self, array: Container) -> None: ...

    @property
    @abstractmethod
    def most_threads(self) -> int:
        """In a block."""

    def function(self, name: str) -> str:
        changed = written(self.kernel)
        parameters = [
            self.parameter(each, changed, self.qualifier if each in changed else _UNSHARED, types={})
            for each in self.program.arguments
        ]
        for constant in (array for array in self.containers.values() if array.values):
            self.constant(constant)
        self.iterations()
        listed = ",".join(f"\n    {each}" for each in (*parameters, *self._workspace_parameters))
        head = f"static __global__ void __launch_bounds__({self.most_threads}) {name}({listed}) {{"
        return "\n".join([head, *self.lines, "}"])

    def reduced_by(self, loops: Iterable[Loop]) -> dict[int, str]:
        return {
            update.id: f"sdfg::{update.op.capitalize()}<{c_type(self.containers[update.target.name].dtype)}>"
            for loop in loops
            for update in every(Update, loop)
            if loop.var in update.across
        }

    def trips(self, loops: Iterable[Loop]) -> Expr:
        counts = [trip_count(loop.start, loop.stop, loop.step) for loop in loops]
        return (counts[0] if len(counts) == 1 else product(poly(maximum(0, count)) for count in counts)).expr()

    def most_trips(self, loops: Sequence[Loop]) -> Expr:
        """For the host. Threads stride through their loops, so a poor guess costs only time."""
        if not loops:
            return ONE
        if tuple(loops) == (self.kernel,):
            return self.trips(loops)
        counts = (highest(self.trips([loop]), loops_around(loop.id, self.kernel), self.kernel) for loop in loops)
        return product(poly(maximum(0, count or const(_UNKNOWN_TRIPS))) for count in counts).expr()

    @contextmanager
    def spread(self, loops: Sequence[Loop], first: str, stride: str) -> Iterator[None]:
        """Opens one loop over the iterations of these, of which this thread takes every so many."""
        self.note_origin(loops[0])
        if len(loops) == 1 and loops[0].step == ONE:
            var, start = self.names[loops[0].var], loops[0].start
            begin = first if start == ZERO else f"{first} + ({self.expr.index(start)})"
            head = f"for (int64_t {var} = {begin}; {self.expr.bound(var, '<', loops[0].stop)}; {var} += {stride})"
            with self.braces(head), self.counting(loops):
                yield
            return
        at = self.names.fresh("at")
        head = f"for (int64_t {at} = {first}; {self.expr.bound(at, '<', self.trips(loops))}; {at} += {stride})"
        with self.braces(head), self.counting(loops):
            for position, loop in enumerate(loops):
                inner = loops[position + 1 :]
                index = f"{at} / ({self.expr.index(self.trips(inner))})" if inner else at
                self.counter(loop, f"{index} % ({self.expr.index(self.trips([loop]))})" if position else index)
            yield

    def counter(self, loop: Loop, iteration: str) -> None:
        scaled = iteration if loop.step == ONE else f"{iteration} * ({self.expr.index(loop.step)})"
        start = "" if loop.start == ZERO else f" + ({self.expr.index(loop.start)})"
        self.line(f"const int64_t {self.names[loop.var]} = {scaled}{start};")

    @contextmanager
    def counting(self, loops: Sequence[Loop]) -> Iterator[None]:
        self.expr.counters.update(loop.var for loop in loops)
        yield
        self.expr.counters.difference_update(loop.var for loop in loops)

    def sequence(self, sequence: nodes.Sequence) -> None:
        for name in sorted(set(sequence.locals) & mentioned(sequence)):
            if self.containers[name].shape:
                self.allocate(self.containers[name])
        super().sequence(sequence)

    def holds_still(self, tasklet: Tasklet, loop: Loop) -> bool:
        return names(*parts(tasklet.target)).isdisjoint(written(loop))

    def declare_accumulators(self, tasklets: Iterable[Tasklet], operators: Mapping[int, str]) -> list[Accumulator]:
        found: dict[tuple[Ref, str], Accumulator] = {}
        for tasklet in tasklets:
            if (key := (tasklet.target, operators[tasklet.id])) not in found:
                found[key] = part = Accumulator(self.names.fresh(f"{tasklet.target.name}_part"), key[1], tasklet)
                self.line(
                    f"{c_type(self.containers[tasklet.target.name].dtype)} {part.name} = {part.operator}::identity();"
                )
            self.accumulators[tasklet.id] = found[key].name
        return list(found.values())

    def merge(self, part: Accumulator, when: str = "") -> None:
        """If no iteration updated the element, it may not exist."""
        element = self.expr.element(part.tasklet.target)
        fold = f"{element} = {part.operator}::fold({element}, {part.name});"
        if part.tasklet.id in self.atomic:
            fold = f"sdfg::atomically<{part.operator}>(&{element}, {part.name});"
        self.line(f"if ({when + ' && ' if when else ''}sdfg::matters<{part.operator}>({part.name})) {fold}")

    def tasklet(self, tasklet: Tasklet) -> None:
        target, dtype = tasklet.target, self.containers[tasklet.target.name].dtype
        if (operator := self.atomic.get(tasklet.id)) and tasklet.id not in self.accumulators:
            share = self.expr.stored(tasklet.value, dtype, {target: f"{operator}::identity()"})
            self.line(f"sdfg::atomically<{operator}>(&{self.expr.element(target)}, {share});")
            return
        place = self.accumulators.get(tasklet.id) or self.expr.element(target)
        self.line(f"{place} = {self.expr.stored(tasklet.value, dtype, {target: place})};")

    def effect(self, node: Effect) -> None:
        assert isinstance(node, Foreign)
        functions = self.around.tasklet_functions
        functions.append(tasklet_function(node, f"SDFG_tasklet_{len(functions)}", self.expr, on_device=True))
        self.line(functions[-1].call)

    def library_call(self, node: Operation) -> None:
        raise AssertionError("library nodes in kernels have been expanded")

    def thread_array(self, array: Container) -> None:
        length = fixed_length(array)
        if length and length * array.dtype.size <= (_STACK_BYTES if array.storage == "stack" else _REGISTER_BYTES):
            self.line(f"{c_type(array.dtype)} {self.names[array.name]}[{length}];")
        else:
            self.workspace(array, is_per_thread=True)

    def hand_written_shared(self, array: Container) -> None:
        """As in DaCe, code that counts on its threads has one such array for the block, wherever it is declared."""
        if not (length := fixed_length(array)):
            raise Unsupported(f"the shared array {array.name}, whose size is not constant")
        self.line(f"__shared__ __align__(16) {c_type(array.dtype)} {self.names[array.name]}[{length}];")

    def workspace(self, array: Container, is_per_thread: bool) -> None:
        length, kind = private_length(array.name, self.kernel, self.containers), c_type(array.dtype)
        assert length is not None
        memory, pitch = (self.names.fresh(f"{array.name}_{word}") for word in ("memory", "length"))
        self.workspaces.append(Workspace(array, length, is_per_thread))
        self._workspace_parameters += [f"{kind}* {self.qualifier}{memory}", f"int64_t {pitch}"]
        slot = "sdfg::thread_in_grid()" if is_per_thread else "sdfg::block_in_grid()"
        self.line(f"{kind}* const {self.names[array.name]} = {memory} + {slot} * {pitch};")
