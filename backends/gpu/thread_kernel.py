"""A kernel with a thread for each iteration."""

from __future__ import annotations

from math import prod

from sdfgtool.analysis.kernels import AXES
from sdfgtool.analysis.staging import SharedBuffer, barrier_holders, shared_buffers
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.grids import total_trips
from sdfgtool.backends.gpu.kernel import BARRIER, KernelPrinter, Surroundings
from sdfgtool.ir.lowered import ANY_SIZE, WHOLE_WARPS, Kernel, Launch
from sdfgtool.ir.nodes import Container, Loop, Operation, Statement

_SIZES = {ANY_SIZE: "sdfg::any_size", WHOLE_WARPS: "sdfg::whole_warps"}


class ThreadKernel(KernelPrinter):
    """With barriers, the threads beyond the end of a range stay alive: they help to load, and skip all else."""

    def __init__(self, kernel: Kernel, launch: Launch, around: Surroundings) -> None:
        super().__init__(kernel, launch, around)
        self.buffers = {} if self.is_hand_written else shared_buffers(self.grid, self.containers)
        self.fills = {buffer.fill.id: buffer for buffer in self.buffers.values() if buffer.fill}
        self.spreads = {buffer.spread.id: buffer for buffer in self.buffers.values() if buffer.spread}
        self.holders = barrier_holders(self.grid, self.buffers)
        self.exists: dict[int, str] = {}  # For each axis, the flag that this thread is within the range.
        self.is_guarded = True
        for name, buffer in self.buffers.items():
            kind, memory = c_type(self.containers[name].dtype), self.names.fresh(f"{name}_shared")
            self.line(f"__shared__ {kind} {memory}[{buffer.elements(self.grid)}];")
            self.line(f"{kind}* const {self.names[name]} = {memory} + ({self.position(buffer.own)}) * {buffer.pitch};")

    def launch_shape(self, launch: Launch, host: StatementPrinter) -> str:
        ranges = []
        for axis, (loops, trips, size) in enumerate(zip(self.grid.axes, launch.trips, launch.block, strict=True)):
            gathers = ", sdfg::gathers" * (axis in launch.gathers)
            ranges.append(f"{{{host.expr.index(trips)}, {_SIZES.get(size, size)}{gathers}}}" if loops else "{}")
        return f"sdfg::threads_for({', '.join(ranges)})"

    def position(self, axes: tuple[int, ...]) -> str:
        """The thread's number among those along these axes."""
        sizes = (prod(self.grid.block[each] for each in axes[:at]) for at in range(len(axes)))
        terms = (f"{size} * " * (size > 1) + f"threadIdx.{AXES[axis]}" for size, axis in zip(sizes, axes, strict=True))
        return " + ".join(terms) or "0"

    def along(self, axis: int) -> None:
        loops, letter = self.grid.axes[axis], AXES[axis]
        if not self.fills:
            with self.spread(loops, f"sdfg::thread_{letter}()", f"sdfg::threads_{letter}()"):
                self.sequence(loops[-1].body)
            return
        (loop,), trips = loops, total_trips(loops)
        first, self.exists[axis] = (self.names.fresh(f"{loop.var}_{word}") for word in ("block", "exists"))
        start, own = f"int64_t(blockIdx.{letter}) * {self.grid.block[axis]}", f"({first} + threadIdx.{letter})"
        test = self.expr.bound(first, "<", trips)
        head = f"for (int64_t {first} = {start}; {test}; {first} += sdfg::threads_{letter}())"
        self.note_origin(loop)
        with self.braces(head), self.counting(loops):
            self.counter(loop, own)
            self.line(f"const bool {self.exists[axis]} = {self.expr.bound(own, '<', trips)};")
            self.is_guarded = loop.id != self.grid.loops[-1].id
            self.sequence(loop.body)
            self.is_guarded = True

    def statement(self, node: Statement | Operation) -> None:
        if node.id in self.fills:
            self.fill(node, self.fills[node.id])
        elif self.is_guarded or node.id in self.holders:
            super().statement(node)
        else:
            self.guarded(node, tuple(self.exists))

    def fill(self, node: Statement | Operation, buffer: SharedBuffer) -> None:
        """The first barrier waits for the last use of the old content. Fills in a row need none between them."""
        if self.lines[-1].strip() == BARRIER:
            self.lines.pop()
        else:
            self.line(BARRIER)
        self.guarded(node, buffer.own)
        self.line(BARRIER)

    def guarded(self, node: Statement | Operation, axes: tuple[int, ...]) -> None:
        self.is_guarded = True
        with self.braces(f"if ({' && '.join(self.exists[axis] for axis in axes)})" if axes else ""):
            super().statement(node)
        self.is_guarded = False

    def loop(self, loop: Loop) -> None:
        if not (buffer := self.spreads.get(loop.id)):
            super().loop(loop)
            return
        sharers = prod(self.grid.block[axis] for axis in buffer.free)
        with self.spread([loop], f"int64_t({self.position(buffer.free)})", str(sharers)):
            self.sequence(loop.body)

    def allocate(self, array: Container) -> None:
        if array.name not in self.buffers:
            super().allocate(array)
