from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Self

from sdfgtool.analysis.staging import barrier_holders, shared_buffers
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import outer_arrays, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Loop, Sequence, Statement
from sdfgtool.ir.tree import map_bodies, mentioned, path_to, splice, written
from sdfgtool.transforms.gpu.kernel_storage import KernelLocalStorage
from sdfgtool.transforms.gpu.legality import loops_in_kernels, thread_grid
from sdfgtool.transforms.loops.tiling import LoopTiling
from sdfgtool.transforms.step import AccessNode, Context, Outcome, Step
from sdfgtool.transforms.storage.local_storage import OutLocalStorage


@dataclass(frozen=True)
class GPUConditionPropagation(Step):
    """Groups the parts between a kernel's barriers under the ids of docc's guards, so that its recipes can go on.

    The code is the same with or without it: every thread stays alive for the barriers, and the rest is guarded.
    """

    map: Loop

    RESULTS = {"loop": "the map itself"}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.map, Draft(context.program)
        if not runs_on_gpu(loop):
            raise Refused("it is no GPU map")
        grid = thread_grid(loop.body, context.program)
        buffers = shared_buffers(grid, draft.containers)
        fills = {buffer.fill.id for buffer in buffers.values() if buffer.fill}
        holders = barrier_holders(grid, buffers) | {node.id for node in path_to(loop, grid.body.id)}
        if not fills:
            raise Refused("it has no barrier inside")

        def visit(child: Statement) -> Statement:
            if child.id in holders - fills:
                if isinstance(child, Loop) and child.kind == "reduce":  # docc does not look into these.
                    return child
                return inside(child) if isinstance(child, Sequence) else map_bodies(child, inside)
            if loop.var not in mentioned(child):
                return child
            guard_id, _ = draft.child_id(), draft.next_id()
            return child if child.id in fills else Sequence((child,), id=guard_id)

        def inside(sequence: Sequence) -> Sequence:
            return replace(sequence, children=tuple(map(visit, reversed(sequence.children)))[::-1])

        body = splice(context.program.body, loop.id, [map_bodies(loop, inside)])
        return Outcome(Context(draft.finish(body)), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return []  # It gains nothing.


@dataclass(frozen=True)
class GPUTiling(Step):
    """Tiles a loop in a kernel, stages in shared memory each array that qualifies, and keeps its results in registers.

    It is LoopTiling, KernelLocalStorage, GPUConditionPropagation and OutLocalStorage in one.
    """

    loop: Loop
    size: Annotated[int, "the iterations in a tile"]

    RESULTS = {"outer": "the loop over tiles", "inner": "the loop within a tile"}
    SUGGESTED = {"size": 32}

    def apply(self, context: Context) -> Outcome:
        if runs_on_gpu(self.loop):
            raise Refused("it is a GPU map")
        grid, arrays = thread_grid(self.loop, context.program), outer_arrays(self.loop, context.program.containers)
        tiled = LoopTiling(self.loop, self.size).apply(context)
        context, reasons = tiled.context, []
        for name in (name for name in arrays if name not in written(self.loop)):
            try:
                context = KernelLocalStorage(context.loop(self.loop.id), AccessNode(name)).apply(context).context
            except Refused as refusal:
                reasons.append(f"for {name}, {refusal}")
        if context is tiled.context:
            raise Refused(f"no array can be staged: {'; '.join(reasons) or 'it reads none that it does not write'}")
        for loop in grid.loops:
            context = GPUConditionPropagation(context.loop(loop.id)).apply(context).context
        for name in (name for name in arrays if name in written(self.loop)):
            with suppress(Refused):
                context = OutLocalStorage(context.loop(self.loop.id), AccessNode(name)).apply(context).context
        return Outcome(context, tiled.results)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(loop, **cls.SUGGESTED) for loop in loops_in_kernels(context.program)]
