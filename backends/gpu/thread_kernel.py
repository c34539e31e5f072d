"""A kernel with a thread for each iteration."""

from __future__ import annotations

from math import gcd, prod

from sdfgtool.analysis.distances import distance
from sdfgtool.analysis.kernels import AXES
from sdfgtool.analysis.staging import SharedBuffer, barrier_holders, shared_buffers
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.grids import total_trips
from sdfgtool.backends.gpu.kernel import BARRIER, KernelPrinter, Surroundings
from sdfgtool.ir.expr import refs
from sdfgtool.ir.lowered import ANY_SIZE, WHOLE_WARPS, Kernel, Launch
from sdfgtool.ir.nodes import Container, Loop, Operation, Statement, Tasklet
from sdfgtool.ir.tree import every, written

_SIZES = {ANY_SIZE: "sdfg::any_size", WHOLE_WARPS: "sdfg::whole_warps"}
_WIDEST_ROW = 32


class ThreadKernel(KernelPrinter):
    """With barriers, the threads beyond the end of a range stay alive: they help to load, and skip all else."""

    def __init__(self, kernel: Kernel, launch: Launch, around: Surroundings) -> None:
        super().__init__(kernel, launch, around)
        self.buffers = {} if self.is_hand_written else shared_buffers(self.grid, self.containers)
        self.fills = {buffer.fill.id: buffer for buffer in self.buffers.values() if buffer.fill}
        self.spreads = {buffer.spread.id for buffer in self.buffers.values() if buffer.spread}
        self.holders = barrier_holders(self.grid, self.buffers)
        self.exists: dict[int, str] = {}  # For each axis, the flag that this thread is within the range.
        self.firsts: dict[int, str] = {}  # For each axis, the block's first iteration.
        self.memories: dict[str, str] = {}  # For each buffer, that of the whole block.
        self.sharers = (
            "",
            "",
        )  # Of the fill at hand: the thread's number among those that share its loop, and their count.
        self.is_guarded = True
        for name, buffer in self.buffers.items():
            memory = self.memories[name] = self.names.fresh(f"{name}_shared")
            self.line(f"__shared__ {c_type(self.containers[name].dtype)} {memory}[{buffer.elements(self.grid)}];")
            self.point_to_copy(name, self.position(buffer.own))

    def point_to_copy(self, name: str, position: str) -> None:
        kind, pitch = c_type(self.containers[name].dtype), self.buffers[name].pitch
        self.line(f"{kind}* const {self.names[name]} = {self.memories[name]} + ({position}) * {pitch};")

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
        self.firsts[axis] = first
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
        if self.loads_along_rows(buffer):
            self.fill_by_rows(node, buffer)
        else:
            self.sharers = self.position(buffer.free), str(prod(self.grid.block[axis] for axis in buffer.free))
            self.guarded(node, buffer.own)
        self.line(BARRIER)

    def loads_along_rows(self, buffer: SharedBuffer) -> bool:
        """Whether each lane has a copy of its own, which takes neighbouring elements from a row of its own."""
        if buffer.own != (0,) or not buffer.spread:
            return False
        (lanes,), loads = self.grid.axes[0], refs(every(Tasklet, buffer.spread)[0].value)
        walks = [
            [distance(ref, loop, self.containers) in (1, -1) for loop in (buffer.spread, lanes)]
            for ref in loads
            if ref.index
        ]
        return walks == [[True, False]]

    def fill_by_rows(self, node: Statement | Operation, buffer: SharedBuffer) -> None:
        """Neighbouring lanes fill one copy together, with the variables of the lane that it belongs to."""
        (loop,), (name,), row = self.grid.axes[0], written(node) & self.buffers.keys(), self.names.fresh("row")
        width = gcd(self.most_threads, _WIDEST_ROW, 1 << (buffer.length - 1).bit_length())
        iteration, rows = f"({self.firsts[0]} + {row})", self.most_threads // width
        test = f"{row} < {self.grid.block[0]} && {self.expr.bound(iteration, '<', total_trips([loop]))}"
        with self.braces(f"for (int {row} = sdfg::thread_in_block() / {width}; {test}; {row} += {rows})"):
            self.counter(loop, iteration)
            self.point_to_copy(name, row)
            self.sharers = f"sdfg::thread_in_block() % {width}", str(width)
            self.guarded(node, ())

    def guarded(self, node: Statement | Operation, axes: tuple[int, ...]) -> None:
        self.is_guarded = True
        with self.braces(f"if ({' && '.join(self.exists[axis] for axis in axes)})" if axes else ""):
            super().statement(node)
        self.is_guarded = False

    def loop(self, loop: Loop) -> None:
        if loop.id not in self.spreads:
            super().loop(loop)
            return
        number, count = self.sharers
        with self.spread([loop], f"int64_t({number})", count):
            self.sequence(loop.body)

    def allocate(self, array: Container) -> None:
        if array.name not in self.buffers:
            super().allocate(array)
