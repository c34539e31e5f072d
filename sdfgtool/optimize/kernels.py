"""Decides what becomes a GPU kernel, and whether each of its iterations gets a thread or a block."""

from __future__ import annotations

from functools import partial

from sdfgtool.analysis.kernels import grid_of, team_loops
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.devices import kernels_in, outside_kernels, runs_on_gpu
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.nodes import Loop, Node, While
from sdfgtool.ir.tree import (
    children,
    describe,
    every,
    expressions,
    ids_in,
    is_innermost,
    is_library_node,
    outermost_loops,
    walk,
)
from sdfgtool.optimize.attempts import Attempts, State
from sdfgtool.optimize.search import compete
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
_WORTH_LEAVING, _NOTICEABLE = 0.1, 20e-3  # The user has asked for a GPU, so kernels stay unless they lose by far.


def make_kernels(attempts: Attempts, target: Target) -> None:
    old = {kernel.id for kernel in kernels_in(attempts.program.body)}
    outcome = attempts.apply(GPUTransformSDFG(), is_needed=True)
    for note in outcome.notes if outcome else (attempts.refusal,):
        attempts.remark("the program", note, is_obstacle=True)
    if target.model:
        _relieve_single_threads(attempts, target, attempts.program.body)
    for loop in [each for each in outside_kernels(attempts.program.body) if isinstance(each, Loop)]:
        if old.isdisjoint(ids_in(loop)) and loop.id in {each.id for each in outside_kernels(attempts.program.body)}:
            with attempts.trying("saving launches", loop):
                _save_launches(attempts, target, attempts.context.loop(loop.id))
    _shape_all(attempts, target, [kernel for kernel in kernels_in(attempts.program.body) if kernel.id not in old])


def _shape_all(attempts: Attempts, target: Target, kernels: list[Loop]) -> None:
    for kernel in kernels:
        if not grid_of(kernel, attempts.containers).has_teams:
            with attempts.trying("shaping the kernel", kernel):
                _shape(attempts, kernel, target)


def _relieve_single_threads(attempts: Attempts, target: Target, node: Node) -> None:
    if isinstance(node, Loop) and runs_on_gpu(node):
        return
    if not isinstance(node, Loop | While) or _launches(node):
        for child in children(node):
            _relieve_single_threads(attempts, target, child)
    elif any(not is_short(loop, attempts.containers) for loop in every(Loop, node)):
        compete(attempts, target, node, {"the host": partial(_on_host, attempts, node)}, _WORTH_WAITING)


def _launches(node: Node) -> bool:
    return bool(kernels_in(node)) or any(map(is_library_node, walk(node)))


def _save_launches(attempts: Attempts, target: Target, loop: Loop) -> None:
    """A host's loop around small kernels may run in a single block, and one around tiny ones on the host.

    Both must beat the kernels in their best shapes, which they get only later.
    """
    before, kernels, model = attempts.state, kernels_in(loop), target.model
    are_flat, is_known = all(map(is_innermost, kernels)), _has_known_widths(loop, target)

    def beats_shapes(rival: State, share: float) -> bool:
        assert model
        attempts.state = before
        _shape_all(attempts, target, kernels)
        own, shaped = model.differences([rival.context.program, attempts.program])
        return own < share * shaped

    if kernels and target.choices.teams and (are_flat or is_known):
        has_won = compete(attempts, target, loop, {"a single block": partial(_in_one_block, attempts, loop)})
        rival = attempts.state
        attempts.state = before if has_won and not are_flat and not beats_shapes(rival, 1) else rival
    if model and is_known and _launches(loop) and model.guessed.isdisjoint(names(*expressions(loop))):
        on_gpu, attempts.state = attempts.state, before
        _on_host(attempts, loop)
        on_host = attempts.state
        stood, own = model.differences([on_gpu.context.program, on_host.context.program])
        pays = on_host is not before and stood > _NOTICEABLE and own < _WORTH_LEAVING * stood
        attempts.state = on_host if pays and (are_flat or beats_shapes(on_host, _WORTH_LEAVING)) else on_gpu


def _has_known_widths(loop: Loop, target: Target) -> bool:
    """Whether no guessed size tells how much an iteration does."""
    if not target.model or len(every(Loop, loop)) > MOST_LOOPS:
        return False
    operands = (ref for each in walk(loop) if is_library_node(each) for expr in expressions(each) for ref in refs(expr))
    lengths = [length for ref in operands for length in region_shape(ref)]
    used = names(*lengths, *(expr for each in every(Loop, loop.body) for expr in expressions(each)))
    return target.model.guessed.isdisjoint(used | names(*expressions(loop)) if loop.var in used else used)


def _in_one_block(attempts: Attempts, loop: Loop) -> None:
    name = attempts.nest_of(loop)
    if attempts.apply(GPUOneBlock(loop)):
        attempts.remark(name, f"ran {describe(loop)} in a single block, with barriers for its launches")


def _on_host(attempts: Attempts, loop: Loop | While) -> None:
    name = attempts.nest_of(loop)
    if attempts.apply(GPURunOnHost(loop)):
        attempts.remark(name, f"ran {describe(loop)} on the host, between transfers, since it has too few threads")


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
