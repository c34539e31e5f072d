"""Kernels as docc writes them: with thread numbers, barriers and guards spelled out."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from math import prod

from sdfgtool.analysis.kernels import AXES, Grid, grid_of
from sdfgtool.analysis.staging import SharedBuffer, barrier_holders, shared_buffers
from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.devices import host_arrays, is_on_device, kernels_in, outside_kernels
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const, map_parts, names, op
from sdfgtool.ir.layout import address, row_major
from sdfgtool.ir.nodes import Copy, Foreign, If, Loop, Program, Sequence, Statement, Threads
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.tree import describe, every, expressions, map_bodies, map_expressions, owned_by, rewrite, splice

BARRIER = "barrier_local"
DEVICE_MEMORY = {"CUDA": "NV_Generic", "ROCM": "AMD_Generic"}


def vendor_of(program: Program) -> str:
    return next((kernel.threads.vendor for kernel in kernels_in(program.body) if kernel.threads), "CUDA")


def gpu_schedule(loop: Loop) -> tuple[str, dict[str, str]]:
    threads = loop.threads
    assert threads is not None
    if threads.offload_level:
        return f"{threads.vendor}_Offload", {
            "target_level": threads.offload_level,
            "parallel_size": str(threads.block_size),
        }
    has_barriers = any(node.library == BARRIER for node in every(Foreign, loop))
    properties = {"dimension": str(AXES.index(threads.axis)), "block_size": str(threads.block_size)}
    return threads.vendor, properties | ({"nested_sync": "true"} if has_barriers else {})


def require_one_side(program: Program) -> None:
    """docc's host reaches the device's memory only by dense copies, and its kernels reach no other."""
    containers = program.containers
    for kernel in kernels_in(program.body):
        if strays := host_arrays(kernel, containers):
            raise Unsupported(f"{describe(kernel)} on the GPU with {strays[0]} on the host, in docc's format")
    for node in outside_kernels(program.body):
        on_device = sorted(name for name in names(*expressions(node)) if is_on_device(containers[name]))
        if on_device and not (isinstance(node, Copy) and len(on_device) == 1 and node.target.name != node.value.name):
            raise Unsupported(f"{describe(node)} on the host with {on_device[0]} on the GPU, in docc's format")


def with_explicit_threads(program: Program) -> tuple[Program, set[str]]:
    """Also returns the scalars that stand for the numbers of a thread. The result has a meaning only to docc."""
    draft, body, numbers = Draft(program), program.body, dict[int, str]()
    for kernel in kernels_in(body):
        grid = grid_of(kernel, program.containers)
        if grid.has_teams or any(len(loops) > 1 for loops in grid.axes):
            raise Unsupported(
                f"{describe(kernel)}, which has thread-block maps or over three dimensions, in docc's format"
            )
        body = splice(body, kernel.id, [_Kernel(grid, vendor_of(program), draft, numbers).explicit()])
    return draft.finish(body), set(numbers.values())


class _Kernel:
    def __init__(self, grid: Grid, vendor: str, draft: Draft, numbers: dict[int, str]) -> None:
        self.grid, self.vendor, self.draft, self.numbers = grid, vendor, draft, numbers
        self.buffers = shared_buffers(grid, draft.containers)
        self.holders = barrier_holders(grid, self.buffers)
        self.fills = {buffer.fill.id: buffer for buffer in self.buffers.values() if buffer.fill}

    def explicit(self) -> Loop:
        containers, grid = self.draft.containers, self.grid
        body = map_expressions(self.guarded(grid.body) if self.fills else grid.body, self.in_own_copy)
        for name in owned_by(grid.body):
            shape = (const(self.buffers[name].elements(grid)),) if name in self.buffers else containers[name].shape
            strides = row_major(shape) if name in self.buffers else containers[name].strides
            storage = "gpu_shared" if name in self.buffers else "default"
            containers[name] = replace(containers[name], shape=shape, strides=strides, storage=storage)  # type: ignore[arg-type]
        axes = {loops[0].id: axis for axis, loops in enumerate(grid.axes) if loops}

        def schedule(node: Statement) -> list[Statement]:
            if not isinstance(node, Loop) or node.id not in axes:
                return [node]
            is_offload = node.threads and node.threads.offload_level and len(axes) == 1
            own = Threads(AXES[axes[node.id]], grid.block[axes[node.id]], "ROCM" if self.vendor == "ROCM" else "CUDA")
            threads = node.threads if is_offload else own
            return [replace(node, threads=threads, body=body if node.id == grid.loops[-1].id else node.body)]

        (kernel,) = rewrite(self.draft.sequence(grid.loops[:1]), schedule).children
        assert isinstance(kernel, Loop)
        return kernel

    def position(self, axes: tuple[int, ...]) -> Expr:
        total = poly(0)
        for axis in reversed(axes):
            if axis not in self.numbers:
                wanted = f"__daisy_{'cuda' if self.vendor == 'CUDA' else 'hip'}_thread_idx_{AXES[axis]}"
                self.numbers[axis] = self.draft.declare(wanted, DType.int32)
            total = total * self.grid.block[axis] + Ref(self.numbers[axis])
        return total.expr()

    def in_own_copy(self, expr: Expr) -> Expr:
        expr = map_parts(expr, self.in_own_copy)
        if not isinstance(expr, Ref) or not (buffer := self.buffers.get(expr.name)):
            return expr
        if expr.slices:
            raise Unsupported(f"a library node on the shared array {expr.name}, in docc's format")
        flat = address(expr, self.draft.containers[expr.name]) + poly(self.position(buffer.own)) * buffer.pitch
        return replace(expr, index=(flat.expr(),), view=None)

    def guarded(self, sequence: Sequence) -> Sequence:
        statements: list[Statement] = []
        for holds_barriers, run in groupby(sequence.children, lambda child: child.id in self.holders):
            if holds_barriers:
                statements += (new for child in run for new in self.with_barriers(child))
            else:
                statements.append(self.guard(list(run), tuple(range(len(AXES)))))
        return replace(sequence, children=tuple(statements))

    def with_barriers(self, node: Statement) -> list[Statement]:
        if not (buffer := self.fills.get(node.id)):
            return [self.guarded(node) if isinstance(node, Sequence) else map_bodies(node, self.guarded)]
        spread = rewrite(self.draft.sequence([node]), partial(self.spread, buffer))
        first, last = (Foreign((), library=BARRIER, id=self.draft.private_id()) for _ in range(2))
        return [first, self.guard(list(spread.children), buffer.own), last]

    def spread(self, buffer: SharedBuffer, node: Statement) -> list[Statement]:
        """A loop of our own that the threads finish in one round is a mere guard, as in docc."""
        if not isinstance(node, Loop) or not buffer.spread or node.id != buffer.spread.id:
            return [node]
        sharers = prod(self.grid.block[axis] for axis in buffer.free)
        start = (poly(node.start) + poly(self.position(buffer.free)) * node.step).expr()
        if node.id > 0 or buffer.length > sharers or (node.start, node.step) != (ZERO, ONE):
            return [replace(node, start=start, step=(poly(node.step) * sharers).expr())]
        test = widened(op("lt", start, node.stop), self.draft.containers)
        return [If((test,), (with_counter(node.body, node.var, start, self.draft),), id=node.id)]

    def guard(self, statements: list[Statement], axes: tuple[int, ...]) -> Statement:
        loops = [loop for axis in axes for loop in self.grid.axes[axis]]
        tests = [op("lt" if direction(loop.step) > 0 else "gt", Ref(loop.var), loop.stop) for loop in loops]
        body = self.draft.sequence(statements)
        return (
            If(
                (widened(reduce(partial(op, "and"), tests), self.draft.containers),),
                (body,),
                id=self.draft.private_id(),
            )
            if tests
            else body
        )
