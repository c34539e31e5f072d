from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.analysis.footprints import operations_and_statements, overwritten
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import all_of, is_on_device, kernels_in, outer_arrays, outside_kernels, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import const
from sdfgtool.ir.nodes import Block, Effect, Elementwise, Loop, Node, Sequence, Statement, While
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    every,
    mentioned,
    owned_by,
    rewrite,
    splice,
    written,
)
from sdfgtool.transforms.gpu.legality import gpu_loops_around
from sdfgtool.transforms.gpu.offloading import between_copies, mirror
from sdfgtool.transforms.gpu.reach import Reach
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.working_copies import require_sole_user


@dataclass(frozen=True)
class GPURunOnHost(Step):
    """Runs a loop over the device's arrays on the host, between transfers of the boxes of elements that it touches.

    A sequential loop would otherwise be a kernel of one thread, which is about a hundred times slower than a core.
    Kernels in the loop become plain maps again, which pays if they have only a few threads.
    """

    loop: Node

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        loop, program, draft = self.loop, context.program, Draft(context.program)
        if not isinstance(loop, Loop | While):
            raise Refused("it is no loop")
        if gpu_loops_around(loop, program) or (isinstance(loop, Loop) and runs_on_gpu(loop)):
            raise Refused("it is a kernel, or lies in one")
        if code := [each for kernel in kernels_in(loop) for each in every(Effect, kernel)]:
            raise Refused(f"{describe(code[0])} may run only on a GPU")
        arrays = [name for name in outer_arrays(loop, program.containers) if is_on_device(program.containers[name])]
        if not arrays:
            raise Refused("it uses no array on the device")
        require_sole_user(arrays[0], loop, program)
        if escaping_jumps(loop):
            raise Refused("it may jump past the transfers back")
        own = sorted(name for name in owned_by(loop) if is_on_device(program.containers[name]))
        for effect in every(Effect, loop):
            if used := mentioned(effect).intersection(arrays + own):
                raise Refused(f"{describe(effect)} may count on {min(used)} being on the device")
        for name in arrays:
            if sizes := program.containers[name].layout_names & written(loop):
                raise Refused(f"it sets {min(sizes)}, which is the size of {name}")

        reach, fresh = Reach([loop], program), overwritten(loop, program.containers)
        mirrors = [
            mirror(name, f"host_{name.removeprefix('gpu_')}", reach, draft, only_touched=True) for name in arrays
        ]
        for name in (*own, *(each.copy.name for each in mirrors)):
            draft.containers[name] = replace(draft.containers[name], storage="default")
        body = splice(
            program.body, loop.id, [between_copies(_without_kernels(draft.sequence([loop])), mirrors, draft, fresh)]
        )
        for name in (name for name in arrays if name not in fresh):
            body = _with_values(name, body, draft)
        return Outcome(Context(draft.finish(body)), {"loop": loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        containers = context.program.containers
        return [
            cls(loop)
            for loop in outside_kernels(context.program.body)
            if isinstance(loop, Loop | While)
            and any(is_on_device(containers[name]) for name in outer_arrays(loop, containers))
        ]


def _without_kernels(body: Sequence) -> Sequence:
    inside = {loop.id for kernel in kernels_in(body) for loop in every(Loop, kernel)}

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in inside:
            return [node]
        return [replace(node, schedule="sequential" if node.kind == "for" else "auto", threads=None)]

    return rewrite(body, visit)


def _with_values(name: str, body: Sequence, draft: Draft) -> Sequence:
    """A box may hold elements that are never written. They start as zeros, so that no download takes garbage."""
    array = draft.containers[name]
    if array.persistent or name in draft.base.arguments:
        return body
    owner = next((scope for scope in every(Sequence, body) if name in scope.locals), body)
    first = next(piece for piece in operations_and_statements(owner) if name in mentioned(piece))
    if name in overwritten(first, draft.containers):
        return body
    user = next(child for child in owner.children if name in mentioned(child))
    zeros = Elementwise(all_of(name, draft.containers), const(0, array.dtype), id=draft.private_id())
    return splice(body, user.id, [Block((zeros,), id=draft.child_id()), user])
