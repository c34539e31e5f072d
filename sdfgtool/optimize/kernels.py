"""Decides what becomes a GPU kernel, and whether each of its iterations gets a thread or a block."""

from __future__ import annotations

from sdfgtool.analysis.kernels import Grid, grid_of, scatter
from sdfgtool.ir.devices import kernels_in, runs_on_gpu
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Node
from sdfgtool.ir.tree import describe, is_innermost, only_inner_loop, outermost_loops, owned_by
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.shapes import is_dense, is_short
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.wavefronts import expose_parallelism
from sdfgtool.transforms.gpu.thread_dimensions import GPUThreadBlockMap
from sdfgtool.transforms.gpu.tiling import GPUTiling
from sdfgtool.transforms.gpu.transform_program import GPUTransformSDFG


def make_kernels(attempts: Attempts, target: Target) -> None:
    for nest in outermost_loops(attempts.program.body):
        with attempts.trying("the search for an order", nest):
            expose_parallelism(attempts, nest)
    old = {kernel.id for kernel in kernels_in(attempts.program.body)}
    outcome = attempts.apply(GPUTransformSDFG(), is_needed=True)
    for note in outcome.notes if outcome else (attempts.refusal,):
        attempts.remark("the program", note, is_obstacle=True)
    for kernel in kernels_in(attempts.program.body):
        if kernel.id not in old:
            with attempts.trying("shaping the kernel", kernel):
                _shape(attempts, kernel, target)


def _shape(attempts: Attempts, kernel: Loop, target: Target) -> None:
    containers = attempts.containers
    grid, nest = grid_of(kernel, containers), attempts.nest_of(kernel)
    inner = outermost_loops(grid.body) if is_dense(kernel, containers) else []
    tiled = [loop for loop in inner if not is_short(loop, containers)]
    size = target.choices.shared_tile
    if tiled := [loop for loop in tiled if size and attempts.apply(GPUTiling(attempts.context.loop(loop.id), size))]:
        for loop in tiled:
            attempts.remark(nest, f"staged tiles of loop {loop.var} in shared memory")
    elif target.choices.teams and _suits_blocks(grid, attempts):
        teams = [
            loop
            for loop in _teams(grid.body, containers)
            if attempts.apply(GPUThreadBlockMap(attempts.context.loop(loop.id)))
        ]
        if teams:
            shared = ", ".join(dict.fromkeys(loop.var for loop in teams))
            attempts.remark(nest, f"made {describe(kernel)} a kernel with a block for each iteration, sharing {shared}")
            return
    along = ", ".join(
        f"{' and '.join(loop.var for loop in loops)} along {axis}"
        for axis, loops in zip("xyz", grid.axes, strict=True)
        if loops
    )
    attempts.remark(nest, f"made {describe(kernel)} a kernel, with {along}")


def _teams(node: Node, containers: Containers) -> list[Loop]:
    """The long parallel loops that a block's threads could share. Of a nest, the one nearest to memory is taken."""
    found = []
    for loop in outermost_loops(node):
        inner = [] if is_innermost(loop) else _teams(loop, containers)
        is_shareable = loop.kind != "for" and not is_short(loop, containers)
        found += [loop] if is_shareable and (not inner or not only_inner_loop(loop)) else inner
    return found


def _has_long_recurrence(node: Node, containers: Containers) -> bool:
    """One thread of a block would run it, while the others wait."""
    return any(
        loop.kind == "for"
        and (_has_long_recurrence(loop, containers) if _teams(loop, containers) else not is_short(loop, containers))
        for loop in outermost_loops(node)
    )


def _suits_blocks(grid: Grid, attempts: Attempts) -> bool:
    """If the inner loops walk memory more closely than the grid, or as closely while the grid has few threads."""
    containers = attempts.containers
    teams = _teams(grid.body, containers)
    if not teams or any(map(runs_on_gpu, teams)) or _has_long_recurrence(grid.body, containers):
        return False
    inner = sum(8 * scatter(loop, containers) for loop in teams)
    has_own_arrays = any(containers[name].shape for name in owned_by(grid.body))
    long = [loop for loop in grid.loops if not is_short(loop, containers)]
    # Where the work grows with the square of its one range, that range cannot be long.
    is_small = len(long) < 2 and names(*(loop.stop for loop in long)) <= names(*(loop.stop for loop in teams))
    outer = scatter(grid.axes[0][0], containers)
    return inner < outer or has_own_arrays or (is_small and inner <= outer)
