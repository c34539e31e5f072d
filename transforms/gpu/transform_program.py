from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from sdfgtool.analysis.footprints import operations_and_statements, overwritten
from sdfgtool.analysis.kernels import only_repeats_maps
from sdfgtool.analysis.short_loops import SHORT, is_at_most
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import host_arrays, is_on_device, kernels_in, outside_kernels, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Block, Copy, Effect, Loop, Node, Operation, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import (
    describe,
    escaping_jumps,
    expressions,
    flatten,
    map_bodies,
    mentioned,
    owned_by,
    walk,
    with_children,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.gpu.device_scalars import with_scalars_on_device
from sdfgtool.transforms.gpu.legality import whole_grid
from sdfgtool.transforms.gpu.offloading import between_copies, mirror
from sdfgtool.transforms.gpu.reach import Reach
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class GPUTransformSDFG(Step):
    """Moves the whole program to the GPU: its outermost maps become kernels, and its arrays stay there between them.

    Each array is copied once each way, unless the host needs it in between: for C++ code, for a stream, or for a long
    sequential nest outside all other loops. Scalars that only pass from kernel to kernel stay on the device too.
    Parallelize makes maps of the loops that allow it.
    """

    RESULTS = {"kernels": "the kernels' outermost loops"}

    def apply(self, context: Context) -> Outcome:
        mover = _Mover(context)
        result = mover.run()
        if not mover.has_moved:
            raise Refused(
                next(
                    iter(mover.notes), "it has no map or library node that is still on the host; Parallelize makes maps"
                )
            )
        kernels = [kernel.id for kernel in kernels_in(result.body)]
        return Outcome(
            Context(with_scalars_on_device(result)), selections={"kernels": kernels}, notes=tuple(mover.notes)
        )


class _Mover:
    def __init__(self, context: Context) -> None:
        self.context, self.draft, self.containers = context, Draft(context.program), context.program.containers
        self.notes: list[str] = []
        self.has_moved = False
        self.old_kernels = {kernel.id for kernel in kernels_in(context.program.body)}
        self.uses = _uses(context.program.body)
        self.scheduled = context.program
        self.sized: dict[str, set[str]] = defaultdict(set)  # The arrays in whose layout each scalar is.
        for array in self.containers.values():
            for name in names(*array.layout_exprs):
                self.sized[name].add(array.name)

    def run(self) -> Program:
        body, draft = self.context.program.body, self.draft
        if escaping_jumps(body):  # The downloads must follow a return too.
            body = replace(body, children=(replace(body, kind="call", locals=(), id=draft.private_id()),))
        self.scheduled = draft.finish(self.with_kernels(body))
        return draft.finish(self.with_copies(self.scheduled.body, is_repeated=False))

    def with_kernels(self, sequence: Sequence) -> Sequence:
        def visit(node: Statement) -> Statement:
            if isinstance(node, Loop) and runs_on_gpu(node):
                return node
            if isinstance(node, Loop) and node.kind != "for" and not kernels_in(node) and not only_repeats_maps(node):
                try:
                    return whole_grid(node, self.context)
                except Refused as refusal:
                    self.notes.append(f"{describe(node)} is no kernel: {refusal}")
            changed = self.with_kernels(node) if isinstance(node, Sequence) else map_bodies(node, self.with_kernels)
            if isinstance(changed, Loop) and self.has_work(changed):
                return replace(changed, kind="for", schedule="sequential", reductions=(), proven=False)
            return changed

        flat = flatten(sequence)
        return with_children(flat, map(visit, flat.children))

    def has_work(self, node: Node) -> bool:
        is_library = (isinstance(each, Operation) and not isinstance(each, Tasklet) for each in walk(node))
        return bool(kernels_in(node)) or any(is_library)

    def fits_device(self, node: Statement, is_repeated: bool) -> bool:
        """One GPU thread is so slow that a sequential nest is worth two transfers, unless those would be repeated."""
        if escaping_jumps(node) or any(isinstance(each, Effect) for each in outside_kernels(node)):
            return False
        if any(self.sized[name] - owned_by(node) for name in written(node) & self.sized.keys()):
            return False
        is_long = any(
            isinstance(each, While) or (isinstance(each, Loop) and not is_at_most(each, SHORT)) for each in walk(node)
        )
        return is_repeated or not is_long or self.has_work(node)

    def with_copies(self, sequence: Sequence, is_repeated: bool) -> Sequence:
        statements: list[Statement] = []
        for fits, group in groupby(sequence.children, lambda node: self.fits_device(node, is_repeated)):
            run = list(group)
            statements += self.offloaded(run, is_repeated) if fits else [self.inside(node, is_repeated) for node in run]
        return with_children(sequence, statements)

    def inside(self, node: Statement, is_repeated: bool) -> Statement:
        if isinstance(node, Sequence):
            return self.with_copies(node, is_repeated)
        return map_bodies(node, lambda body: self.with_copies(body, is_repeated or isinstance(node, Loop | While)))

    def offloaded(self, run: list[Statement], is_repeated: bool) -> list[Statement]:
        region, draft = self.draft.sequence(run), self.draft
        if not self.has_work(region):
            return run
        private = {name for kernel in kernels_in(region) for name in owned_by(kernel)}
        uses, transfers = _uses(region), _uses_in_transfers(region, self.containers)
        on_host = host_arrays(region, self.containers)
        arrays = [name for name in on_host if uses[name] > transfers[name]]
        own = {name for name in arrays if name not in self.scheduled.arguments and uses[name] == self.uses[name]}
        trial, reach = Draft(draft.finish(region)), Reach(run, draft.finish(self.scheduled.body))
        try:
            mirrors = [mirror(name, f"gpu_{name}", reach, trial) for name in arrays if name not in own]
        except Refused as refusal:
            return self.in_parts(run, str(refusal), is_repeated)
        draft.containers |= trial.containers
        for name in sorted(own | (owned_by(region) - private)):
            if (array := self.containers[name]).shape and not array.values and array.storage != "stream":
                draft.containers[name] = replace(array, storage="gpu_global")
        is_new = any(kernel.id not in self.old_kernels for kernel in kernels_in(region))
        self.has_moved |= is_new or bool(on_host)
        return [between_copies(region, mirrors, draft, _fresh(region, self.scheduled))]

    def in_parts(self, run: list[Statement], refusal: str, is_repeated: bool) -> list[Statement]:
        """Some array's size is known only for smaller parts, or for none."""
        if len(run) > 1:
            return [new for node in run for new in self.offloaded([node], is_repeated)]
        (node,) = run
        if isinstance(node, Block) or (isinstance(node, Loop) and runs_on_gpu(node)):
            self.notes.append(f"{describe(node)} stays on the host: {refusal}")
            return [node if isinstance(node, Block) else self.context.loop(node.id)]
        return [self.inside(node, is_repeated)]


def _uses(root: Node) -> Counter[str]:
    return Counter(name for node in walk(root) for name in names(*expressions(node)))


def _uses_in_transfers(root: Node, containers: Containers) -> Counter[str]:
    """An array that has no others needs no further copy on the device."""
    ends = ((each.target.name, each.value.name) for each in outside_kernels(root) if isinstance(each, Copy))
    return Counter(name for pair in ends if any(is_on_device(containers[each]) for each in pair) for name in pair)


def _fresh(region: Sequence, program: Program) -> Iterable[str]:
    seen: set[str] = set()
    for piece in operations_and_statements(region):
        yield from overwritten(piece, program.containers) - seen
        seen |= mentioned(piece)
