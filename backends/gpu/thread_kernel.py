"""A kernel with a thread for each iteration."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod

from sdfgtool.analysis.kernels import AXES, Grid, cooperates, is_rectangular
from sdfgtool.analysis.staging import SharedBuffer, barrier_holders, shared_buffers
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.kernel import BARRIER, KernelPrinter, Surroundings
from sdfgtool.ir.expr import names, parts
from sdfgtool.ir.nodes import Container, Loop, Operation, Statement, Tasklet
from sdfgtool.ir.tree import every, written

_USUAL_THREADS = 256


class ThreadKernel(KernelPrinter):
    """With barriers, the threads beyond the end of a range stay alive: they help to load, and skip all else."""

    def __init__(self, grid: Grid, around: Surroundings) -> None:
        super().__init__(grid, around)
        self.is_hand_written = cooperates(self.kernel)
        self.buffers = {} if self.is_hand_written else shared_buffers(grid, self.containers)
        self.grid = replace(grid, is_fixed=True) if self.buffers else grid
        self.fills = {buffer.fill.id: buffer for buffer in self.buffers.values() if buffer.fill}
        self.spreads = {buffer.spread.id: buffer for buffer in self.buffers.values() if buffer.spread}
        self.holders = barrier_holders(grid, self.buffers)
        self.exists: dict[int, str] = {}  # For each axis, the flag that this thread is within the range.
        self.is_guarded = not self.fills
        self.order = self.nesting()

    def nesting(self) -> list[int]:
        """The axes from the outside in. Those of reductions go inside, where a thread can gather many updates."""
        used = [axis for axis, loops in enumerate(self.grid.axes) if loops]
        used.sort(key=lambda axis: self.grid.loops.index(self.grid.axes[axis][0]))
        return sorted(used, key=self.reduces) if is_rectangular(self.grid.loops) else used

    def reduces(self, axis: int) -> bool:
        """Whether its iterations all update the same elements."""
        loops, tasklets = self.grid.axes[axis], every(Tasklet, self.kernel)
        own = self.reduced_by(loops)
        counters = {loop.var for loop in loops}
        return any(each.id in own and counters.isdisjoint(names(*parts(each.target))) for each in tasklets)

    def level(self, tasklet: Tasklet) -> int:
        """How many axes lie around the place from which on its target holds still."""
        used = names(*parts(tasklet.target))
        if not used.isdisjoint(written(self.grid.body)):
            return len(self.order)
        moving = (
            at + 1 for at, axis in enumerate(self.order) if any(loop.var in used for loop in self.grid.axes[axis])
        )
        return max(moving, default=0)

    def sums_along_warps(self, level: int) -> bool:
        return not self.grid.is_fixed and 0 in self.order[level:]

    @property
    def most_threads(self) -> int:
        return prod(self.grid.block) if self.grid.is_fixed else _USUAL_THREADS

    def launch_shape(self, host: StatementPrinter) -> str:
        levels = [self.level(each) for each in every(Tasklet, self.kernel) if each.id in self.atomic]
        ranges = []
        for axis, loops in enumerate(self.grid.axes):
            block = str(self.grid.block[axis]) if self.grid.is_fixed else "sdfg::any_size"
            if axis == 0 and any(map(self.sums_along_warps, levels)):
                block = "sdfg::whole_warps"
            gathers = ", sdfg::gathers" * self.reduces(axis)
            ranges.append(f"{{{host.expr.index(self.most_trips(loops))}, {block}{gathers}}}" if loops else "{}")
        return f"sdfg::threads_for({', '.join(ranges)})"

    def iterations(self) -> None:
        for name, buffer in self.buffers.items():
            kind, memory = c_type(self.containers[name].dtype), self.names.fresh(f"{name}_shared")
            self.line(f"__shared__ {kind} {memory}[{buffer.elements(self.grid)}];")
            self.line(f"{kind}* const {self.names[name]} = {memory} + ({self.position(buffer.own)}) * {buffer.pitch};")
        self.from_level(0)

    def position(self, axes: tuple[int, ...]) -> str:
        """The thread's number among those along these axes."""
        sizes = (prod(self.grid.block[each] for each in axes[:at]) for at in range(len(axes)))
        terms = (f"{size} * " * (size > 1) + f"threadIdx.{AXES[axis]}" for size, axis in zip(sizes, axes, strict=True))
        return " + ".join(terms) or "0"

    def from_level(self, level: int) -> None:
        if level == len(self.order):
            self.sequence(self.grid.body)
            return
        still = [each for each in every(Tasklet, self.kernel) if each.id in self.atomic and self.level(each) == level]
        accumulators = self.declare_accumulators(still, self.atomic)
        with self.along(self.order[level]):
            self.from_level(level + 1)
        for part in accumulators:
            if level == 0:
                self.line(f"{part.name} = sdfg::block_total<{part.operator}>({part.name});")
                self.merge(part, "sdfg::thread_in_block() == 0")
            elif self.sums_along_warps(level):
                self.line(f"{part.name} = sdfg::warp_total<{part.operator}>({part.name});")
                self.merge(part, "sdfg::lane() == 0")
            else:
                self.merge(part)

    @contextmanager
    def along(self, axis: int) -> Iterator[None]:
        loops, letter = self.grid.axes[axis], AXES[axis]
        if not self.fills:
            with self.spread(loops, f"sdfg::thread_{letter}()", f"sdfg::threads_{letter}()"):
                yield
            return
        (loop,), trips = loops, self.trips(loops)
        first, self.exists[axis] = (self.names.fresh(f"{loop.var}_{word}") for word in ("block", "exists"))
        start, own = f"int64_t(blockIdx.{letter}) * {self.grid.block[axis]}", f"({first} + threadIdx.{letter})"
        test = self.expr.bound(first, "<", trips)
        head = f"for (int64_t {first} = {start}; {test}; {first} += sdfg::threads_{letter}())"
        self.note_origin(loop)
        with self.braces(head), self.counting(loops):
            self.counter(loop, own)
            self.line(f"const bool {self.exists[axis]} = {self.expr.bound(own, '<', trips)};")
            yield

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
        if self.is_hand_written and array.storage == "gpu_shared":
            self.hand_written_shared(array)
        elif array.name not in self.buffers:
            self.thread_array(array)
