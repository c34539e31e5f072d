"""Adds the copies that a program leaves unsaid: of its device arguments, and of the host data that kernels use."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.kernels import grid_loops
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.devices import (
    all_of,
    device_twin,
    host_arrays,
    is_on_device,
    kernels_in,
    scalar_slot,
    transfer,
    with_slots,
)
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Loop, Program, Sequence, Statement
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import describe, escaping_jumps, flatten, map_bodies, mentioned, rewrite, written


def with_host_arguments(program: Program) -> Program:
    """The caller may pass an array from either side, whichever the program declares."""
    arrays = [name for name in program.arguments if is_on_device(program.containers[name])]
    if not arrays:
        return program
    draft, body = Draft(program), program.body
    draft.containers |= {name: replace(program.containers[name], storage="default") for name in arrays}
    if escaping_jumps(body):
        body = replace(body, kind="call", id=draft.private_id())
    used = [name for name in arrays if name in mentioned(body)]
    return draft.finish(_mirrored(draft.sequence([body]), used, "the program", draft))


def with_device_operands(program: Program) -> Program:
    draft, liveness = Draft(program), Liveness(program)
    kernels = {kernel.id for kernel in kernels_in(program.body)}

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in kernels:
            return [node]
        arrays = host_arrays(node, program.containers)
        return [_mirrored(_with_scalars_handed_back(node, liveness, draft), arrays, describe(node), draft)]

    def flat(node: Statement) -> list[Statement]:
        return [flatten(node) if isinstance(node, Sequence) else map_bodies(node, flatten)]

    return draft.finish(flatten(rewrite(rewrite(program.body, visit), flat)))


def _mirrored(body: Sequence, arrays: list[str], user: str, draft: Draft) -> Sequence:
    containers, changed = draft.containers, written(body)
    before, after, twins = [], [], []
    for name in arrays:
        if None in containers[name].shape:
            raise Unsupported(f"{user} on the GPU, since the size of {name} is unknown; CUDATransform works it out")
        twins.append(twin := device_twin(containers[name], f"gpu_{name}", draft))
        body = renamed(body, name, twin, draft)
        before.append(transfer(all_of(twin, containers), all_of(name, containers), draft.private_id(), draft))
        if name in changed:
            after.append(transfer(all_of(name, containers), all_of(twin, containers), draft.private_id(), draft))
    return replace(draft.sequence([*before, body, *after]), locals=tuple(twins))


def _with_scalars_handed_back(kernel: Loop, liveness: Liveness, draft: Draft) -> Sequence:
    """A scalar that outlives an iteration passes through the device's memory."""
    shared = sorted(written(kernel.body) - liveness.private_to(kernel))
    slots = {name: scalar_slot(name, draft) for name in shared if not draft.containers[name].shape}
    stores = [draft.assignment(slot, Ref(name)) for name, slot in slots.items()]
    loads = [draft.assignment(Ref(name), slot) for name, slot in slots.items()]
    runs_once = trip_count(kernel.start, kernel.stop, kernel.step).constant == 1 and len(grid_loops(kernel)) == 1
    if runs_once and not escaping_jumps(kernel.body):
        inside = (
            *(draft.assignment(Ref(name), slot) for name, slot in slots.items()),
            *kernel.body.children,
            *(draft.assignment(slot, Ref(name)) for name, slot in slots.items()),
        )
        moved: Statement = replace(kernel, body=replace(kernel.body, children=inside))
    else:
        moved = with_slots(draft.sequence([kernel]), slots)
    wanted = [load for name, load in zip(slots, loads, strict=True) if name in liveness.after[kernel.id]]
    return replace(draft.sequence([*stores, moved, *wanted]), locals=tuple(slot.name for slot in slots.values()))
