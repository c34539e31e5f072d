"""Conditions that the GPU steps share."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.kernels import Grid, cooperates, grid_of, is_rectangular, unfit_for_device
from sdfgtool.analysis.staging import SHARED_BYTES, SharedBuffer, shared_buffers
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import kernels_in, runs_on_gpu
from sdfgtool.ir.nodes import Foreign, Loop, Node, Program, Schedule, Statement, Threads
from sdfgtool.ir.tree import describe, every, only_inner_loop, owned_by, path_to, rewrite, splice
from sdfgtool.transforms.loops.legality import classified
from sdfgtool.transforms.step import Context


def gpu_loops_around(node: Node, program: Program) -> list[Loop]:
    return [each for each in path_to(program.body, node.id)[:-1] if isinstance(each, Loop) and runs_on_gpu(each)]


def on_threads(loop: Loop, context: Context, schedule: Schedule = "gpu_device", threads: Threads | None = None) -> Loop:
    """Even a loop that claims to be a map is checked."""
    for node in every(Foreign, loop):
        if "outside" in node.effects and not cooperates(node):
            raise Refused(f"{describe(node)} acts outside the program, and must keep its order")
    if (found := concurrency(loop, context.dependences)).obstacle:
        raise Refused(f"its iterations must run in order: {found.obstacle}")
    return replace(classified(loop, found), schedule=schedule, threads=threads)


def require_host(node: Node, program: Program) -> None:
    if gpu_loops_around(node, program) or (isinstance(node, Loop) and runs_on_gpu(node)):
        raise Refused("it runs on the GPU already")
    if inner := kernels_in(node):
        raise Refused(f"it launches a kernel, {describe(inner[0])}")


def new_kernel(loop: Loop, context: Context, threads: Threads | None = None) -> Loop:
    """With all loops inside it sequential."""
    if problem := unfit_for_device(loop, context.program.containers):
        raise Refused(problem)

    def sequential(node: Statement) -> list[Statement]:
        return [replace(node, schedule="sequential") if isinstance(node, Loop) else node]

    return replace(on_threads(loop, context, threads=threads), body=rewrite(loop.body, sequential))


def whole_grid(loop: Loop, context: Context) -> Loop:
    """A kernel over the loop and the maps that are perfectly nested in it."""

    def widen(outer: list[Loop]) -> Loop:
        last = outer[-1]
        inner = only_inner_loop(last)
        if not inner or inner.kind == "for" or (len(outer) > 2 and not is_rectangular([*outer, inner])):
            return last
        try:
            wider = widen([*outer, on_threads(inner, context)])
        except Refused:
            return last
        return replace(last, body=splice(last.body, inner.id, [wider]))

    return widen([new_kernel(loop, context)])


def thread_grid(node: Node, program: Program) -> Grid:
    """That of the kernel around the node, in which each iteration must be one thread."""
    if not (around := gpu_loops_around(node, program)):
        raise Refused("it lies in no GPU kernel")
    if (grid := grid_of(around[0], program.containers)).has_teams or cooperates(around[0]):
        raise Refused(
            "its kernel has thread-block maps, GPU maps that are not perfectly nested, "
            "or C++ code that counts on its threads"
        )
    return grid


def shared_buffer(name: str, node: Node, program: Program) -> SharedBuffer:
    """Refuses unless the backend will put it in shared memory, along with those that the kernel had."""
    grid = thread_grid(node, program)
    buffers = shared_buffers(grid, program.containers)
    if any(program.containers[each].storage == "gpu_shared" for each in owned_by(grid.body) - buffers.keys()):
        raise Refused(f"the kernel would need more than {SHARED_BYTES >> 10} KiB of shared memory")
    return buffers[name]


def loops_in_kernels(program: Program) -> list[Loop]:
    return [loop for kernel in kernels_in(program.body) for loop in every(Loop, kernel) if not runs_on_gpu(loop)]
