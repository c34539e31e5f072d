from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.kernels import cooperates, unfit_for_device
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import host_arrays, kernels_in, outside_kernels, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, names
from sdfgtool.ir.nodes import Effect, Loop, Operation, Statement, Tasklet
from sdfgtool.ir.tree import describe, escaping_jumps, every, owned_by, rewrite, splice, walk, written
from sdfgtool.transforms.gpu.legality import gpu_loops_around
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class GPUOneBlock(Step):
    """Runs a host's loop around kernels in a single block, whose threads share the kernels' loops.

    A barrier then stands for each launch. It suits many steps over short vectors, as in a triangular solve. The
    loop's own arrays go to shared memory if they fit.
    """

    loop: Loop

    RESULTS = {"kernel": "the new kernel, a map of one iteration"}

    def apply(self, context: Context) -> Outcome:
        loop, program, draft = self.loop, context.program, Draft(context.program)
        if runs_on_gpu(loop) or gpu_loops_around(loop, program) or not (kernels := kernels_in(loop)):
            raise Refused("it is no loop on the host around kernels")
        for node in walk(loop):
            if isinstance(node, Effect | Operation) and not isinstance(node, Tasklet):
                raise Refused(f"only the host can run {describe(node)}")
        if arrays := host_arrays(loop, program.containers):
            raise Refused(f"it uses {arrays[0]}, which is on the host")
        if escaping_jumps(draft.sequence([loop])):
            raise Refused("it jumps out of itself")
        outer = (array for name, array in program.containers.items() if name not in owned_by(loop))
        if sizes := written(loop) & names(*(expr for array in outer for expr in array.layout_exprs)):
            raise Refused(f"it sets {min(sizes)}, which is the size of an array")
        for kernel in kernels:
            if cooperates(kernel) or any(each.schedule == "gpu_block" or each.threads for each in every(Loop, kernel)):
                raise Refused(f"{describe(kernel)} has a shape of its own")

        for name in owned_by(loop):  # The backend finds each a place among the block's arrays.
            if program.containers[name].storage == "gpu_global":
                draft.containers[name] = replace(program.containers[name], storage="default")

        def shared_by_block(node: Statement) -> list[Statement]:
            return [replace(node, schedule="gpu_block") if isinstance(node, Loop) and runs_on_gpu(node) else node]

        body, once = rewrite(draft.sequence([loop]), shared_by_block), draft.declare("once", DType.int64)
        kernel = Loop(once, ZERO, ONE, body, kind="map", schedule="gpu_device", id=draft.next_id(), source=loop.source)
        if problem := unfit_for_device(kernel, draft.containers):
            raise Refused(problem)
        return Outcome(Context(draft.finish(splice(program.body, loop.id, [kernel]))), {"kernel": kernel.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [
            cls(each) for each in outside_kernels(context.program.body) if isinstance(each, Loop) and kernels_in(each)
        ]
