"""Decides what becomes a GPU kernel, and whether each of its iterations gets a thread or a block."""

from __future__ import annotations

from functools import partial

from sdfgtool.analysis.kernels import grid_of, team_loops
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.nodes import Loop, Node
from sdfgtool.ir.tree import describe, every, ids_in, is_innermost, is_library_node, outermost_loops, walk
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import ESTIMATING, compete
from sdfgtool.optimize.shapes import has_high_reuse
from sdfgtool.optimize.spreading import MOST_LOOPS, has_many_columns
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.gpu.one_block import GPUOneBlock
from sdfgtool.transforms.gpu.run_on_host import GPURunOnHost
from sdfgtool.transforms.gpu.thread_dimensions import GPUThreadBlockMap
from sdfgtool.transforms.gpu.tiling import GPUTiling
from sdfgtool.transforms.gpu.transform_program import GPUTransformSDFG

_MOST_NAMED = 4
_WORTH_WAITING = 0.5  # A trip to the host also drains the queue of launches.


def make_kernels(attempts: Attempts, target: Target) -> None:
    old = {kernel.id for kernel in kernels_in(attempts.program.body)}
    outcome = attempts.apply(GPUTransformSDFG(), is_needed=True)
    for note in outcome.notes if outcome else (attempts.refusal,):
        attempts.remark("the program", note, is_obstacle=True)
    for step in list(GPUOneBlock.candidates(attempts.context)) if target.choices.teams else ():
        if (loop := attempts.loop(step.loop.id)) and old.isdisjoint(ids_in(loop)):
            _try_one_block(attempts, target, loop)
    for back in list(GPURunOnHost.candidates(attempts.context)):
        if target.model and _is_one_thread(back.loop, attempts):
            compete(attempts, target, back.loop, {"the host": partial(_on_host, attempts, back)}, _WORTH_WAITING)
    _shape_all(attempts, target, [kernel for kernel in kernels_in(attempts.program.body) if kernel.id not in old])


def _shape_all(attempts: Attempts, target: Target, kernels: list[Loop]) -> None:
    for kernel in kernels:
        if not grid_of(kernel, attempts.containers).has_teams:
            with attempts.trying("shaping the kernel", kernel):
                _shape(attempts, kernel, target)


def _try_one_block(attempts: Attempts, target: Target, loop: Loop) -> None:
    """A block is too few threads for nested loops, unless they are known to be short."""
    before, kernels, model = attempts.state, kernels_in(loop), target.model
    candidate = {"a single block": partial(_in_one_block, attempts, loop)}
    if all(map(is_innermost, kernels)):
        compete(attempts, target, loop, candidate)
    elif (
        model
        and not model.guessed
        and len(every(Loop, loop)) <= MOST_LOOPS
        and compete(attempts, target, loop, candidate)
    ):
        in_one_block, attempts.state = attempts.state, before
        _shape_all(attempts, target, kernels)  # Its real rivals, which get their shapes later.
        shaped, attempts.state = attempts.program, before
        with attempts.trying(ESTIMATING, loop):
            own, rivals = model.differences([in_one_block.context.program, shaped])
            attempts.state = in_one_block if own < rivals else before


def _in_one_block(attempts: Attempts, loop: Loop) -> None:
    name = attempts.nest_of(loop)
    if attempts.apply(GPUOneBlock(loop)):
        attempts.remark(name, f"ran {describe(loop)} in a single block, with barriers for its launches")


def _is_one_thread(node: Node, attempts: Attempts) -> bool:
    """For more than a moment."""
    is_long = any(not is_short(loop, attempts.containers) for loop in every(Loop, node))
    return is_long and not any(map(is_library_node, walk(node)))


def _on_host(attempts: Attempts, step: GPURunOnHost) -> None:
    name = attempts.nest_of(step.loop)
    if attempts.apply(step):
        attempts.remark(name, f"ran {describe(step.loop)} on the host, between transfers, and not on one GPU thread")


def _shape(attempts: Attempts, kernel: Loop, target: Target) -> None:
    containers = attempts.containers
    grid, nest = grid_of(kernel, containers), attempts.nest_of(kernel)
    inner = outermost_loops(grid.body) if has_high_reuse(kernel, containers) else []
    tiled = [loop for loop in inner if not is_short(loop, containers)]
    size = target.choices.shared_tile
    if tiled := [loop for loop in tiled if size and attempts.apply(GPUTiling(attempts.context.loop(loop.id), size))]:
        for loop in tiled:
            attempts.remark(nest, f"staged tiles of loop {loop.var} in shared memory")
    elif target.choices.teams and not has_many_columns(kernel, attempts, target):
        ways = {_shared(loops): loops for loops in team_loops(grid.body, containers)}
        blocks = {f"blocks that share {name}": partial(_share, attempts, kernel, each) for name, each in ways.items()}
        if target.model and compete(attempts, target, kernel, blocks):
            return
    along = ", ".join(
        f"{' and '.join(loop.var for loop in loops)} along {axis}"
        for axis, loops in zip("xyz", grid.axes, strict=True)
        if loops
    )
    attempts.remark(nest, f"made {describe(kernel)} a kernel, with {along}")


def _shared(loops: list[Loop]) -> str:
    listed = list(dict.fromkeys(loop.var for loop in loops))
    return ", ".join(listed[:_MOST_NAMED]) + f" and {len(listed) - _MOST_NAMED} more" * (len(listed) > _MOST_NAMED)


def _share(attempts: Attempts, kernel: Loop, loops: list[Loop]) -> None:
    if teams := [loop for loop in loops if attempts.apply(GPUThreadBlockMap(attempts.context.loop(loop.id)))]:
        text = f"made {describe(kernel)} a kernel with a block for each iteration, sharing {_shared(teams)}"
        attempts.remark(attempts.nest_of(kernel), text)
