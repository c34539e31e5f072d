"""What all kernels have in common: their function, their loops over the grid, their arrays and their reductions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from math import prod

from sdfgtool.analysis.kernels import cooperates
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.cxx.tasklets import TaskletFunction, tasklet_function
from sdfgtool.backends.gpu.dialects import Dialect
from sdfgtool.backends.gpu.expressions import DeviceExpressions
from sdfgtool.backends.gpu.grids import grid_in, total_trips
from sdfgtool.backends.lowering.storage import fixed_length
from sdfgtool.ir import nodes
from sdfgtool.ir.expr import ONE, ZERO, Op, Ref, names
from sdfgtool.ir.lowered import Atomic, Kernel, Launch, Lowered, Total
from sdfgtool.ir.nodes import Container, Effect, Foreign, Loop, Operation, Tasklet
from sdfgtool.ir.tree import every, mentioned, owned_by, written

BARRIER = "__syncthreads();"
FIRST_IN_BLOCK = "sdfg::thread_in_block() == 0"
_UNSHARED = "__restrict__ "
USUAL_THREADS = 256


@dataclass
class Surroundings:
    """`counters` are the variables of the host's open loops. The kernel adds to `tasklet_functions` and `features`."""

    program: Lowered
    dialect: Dialect
    counters: set[str]
    tasklet_functions: list[TaskletFunction]
    features: set[str]


class KernelPrinter(StatementPrinter):
    UNROLL = "unroll"

    def __init__(self, kernel: Kernel, launch: Launch, around: Surroundings) -> None:
        self.kernel, self.grid, self.around = kernel, grid_in(kernel.body, launch), around
        known, body = around.program.containers, kernel.body
        used = mentioned(body) | written(body) | owned_by(body)
        used |= names(*(expr for name in used for expr in known[name].layout_exprs))
        own = {name: known[name] for name in sorted(used)}
        super().__init__(replace(around.program, arguments=kernel.parameters, containers=own, body=body))
        self.expr = DeviceExpressions(self.containers, self.names)
        self.expr.counters |= around.counters & set(kernel.parameters)
        self.is_own_memory: dict[str, str] = {}  # For the targets of `add_atomically`, a condition in C++.
        self.is_hand_written = cooperates(body)
        self.most_threads = prod(launch.block) if self.grid.is_fixed else USUAL_THREADS
        self.workspaces = {
            each.array: (each, self.names.fresh(f"{each.array}_memory"), self.names.fresh(f"{each.array}_length"))
            for each in kernel.workspaces
        }

    @abstractmethod
    def along(self, axis: int) -> None:
        """Prints the loops along this axis of the grid, and all that is in them."""

    @abstractmethod
    def launch_shape(self, launch: Launch, host: StatementPrinter) -> str:
        """What the host works out the grid and the block from."""

    def function(self, name: str, flags: Iterable[str] = ()) -> str:
        changed = written(self.kernel.body)
        # nvcc would keep an element of such an array in a register across a barrier, and miss another thread's write.
        qualifier = "" if self.grid.has_teams or self.is_hand_written else _UNSHARED
        parameters = [
            self.parameter(each, changed, qualifier if each in changed else _UNSHARED, types={})
            for each in self.kernel.parameters
        ]
        for array, (_, memory, pitch) in self.workspaces.items():
            parameters += [f"{c_type(self.containers[array].dtype)}* {qualifier}{memory}", f"int64_t {pitch}"]
        self.sequence(self.kernel.body)
        listed = ",".join(f"\n    {each}" for each in (*parameters, *(f"bool {flag}" for flag in flags)))
        is_implied = self.most_threads == USUAL_THREADS and self.around.dialect.fits_usual_block
        bounds = "" if is_implied else f"__launch_bounds__({self.most_threads}) "
        head = f"static __global__ void {bounds}{name}({listed}) {{"
        return "\n".join([head, *self.lines, "}"])

    def loop(self, loop: Loop) -> None:
        if loop.schedule == "gpu_device":
            self.along(next(axis for axis, loops in enumerate(self.grid.axes) if loops and loops[0].id == loop.id))
        else:
            super().loop(loop)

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
        head = f"for (int64_t {at} = {first}; {self.expr.bound(at, '<', total_trips(loops))}; {at} += {stride})"
        with self.braces(head), self.counting(loops):
            for position, loop in enumerate(loops):
                inner = loops[position + 1 :]
                index = f"{at} / ({self.expr.index(total_trips(inner))})" if inner else at
                self.counter(loop, f"{index} % ({self.expr.index(total_trips([loop]))})" if position else index)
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

    def scope(self, sequence: nodes.Sequence) -> None:
        """Each thread has its own copy of a scalar, so all of them update one."""
        if not isinstance(sequence, Total):
            super().scope(sequence)
            return
        part, operator = self.names[sequence.part.name], self.operator(sequence.op, sequence.part)
        self.line(f"{part} = sdfg::{sequence.over}_total<{operator}>({part});")
        first = FIRST_IN_BLOCK if sequence.over == "block" else "sdfg::lane() == 0"
        is_shared = any(self.containers[name].shape for name in written(sequence))
        with self.braces(f"if ({first})") if is_shared else nullcontext():
            self.sequence(sequence)

    def operator(self, name: str, target: Ref) -> str:
        self.around.features.add("reductions")
        return f"sdfg::{name.capitalize()}<{c_type(self.containers[target.name].dtype)}>"

    def tasklet(self, tasklet: Tasklet) -> None:
        target, dtype = tasklet.target, self.containers[tasklet.target.name].dtype
        if not isinstance(tasklet, Atomic):
            self.line(f"{self.expr.element(target)} = {self.expr.stored(tasklet.value, dtype)};")
            return
        operator = self.operator(tasklet.op, target)
        match tasklet.value:
            case Op(tasklet.op, (tasklet.target, Ref(is_scalar=True) as scalar)):
                share = self.expr.stored(scalar, dtype)
            case value:
                share = self.expr.stored(value, dtype, {target: f"{operator}::identity()"})
        if tasklet.op == "add" and (is_own := self.is_own_memory.get(target.name)):
            self.line(f"sdfg::add_atomically<{c_type(dtype.real)}>(&{self.expr.element(target)}, {share}, {is_own});")
        else:
            self.line(f"sdfg::atomically<{operator}>(&{self.expr.element(target)}, {share});")

    def effect(self, node: Effect) -> None:
        assert isinstance(node, Foreign)
        functions = self.around.tasklet_functions
        functions.append(tasklet_function(node, f"SDFG_tasklet_{len(functions)}", self.expr, on_device=True))
        self.line(functions[-1].call)

    def library_call(self, node: Operation) -> None:
        raise AssertionError("library nodes in kernels have been expanded")

    def allocate(self, array: Container) -> None:
        name, kind = self.names[array.name], c_type(array.dtype)
        if array.values:
            self.constant(array)
        elif array.name in self.workspaces:
            workspace, memory, pitch = self.workspaces[array.name]
            if workspace.is_per_thread and not any(array.name in mentioned(each) for each in every(Foreign, self.kernel.body)):
                self.line(f"const sdfg::Interleaved<{kind}> {name}({memory}, {pitch});")
                return
            slot = "sdfg::thread_in_grid()" if workspace.is_per_thread else "sdfg::block_in_grid()"
            self.line(f"{kind}* const {name} = {memory} + {slot} * {pitch};")
        else:
            shared = "__shared__ " + "__align__(16) " * self.is_hand_written if array.storage == "gpu_shared" else ""
            self.line(f"{shared}{kind} {name}[{fixed_length(array)}];")
