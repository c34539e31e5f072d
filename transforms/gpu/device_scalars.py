"""Keeps on the device the scalars that come from there and that only kernels need, so that the host waits for none."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.ir.devices import host_arrays, is_on_device, kernels_in, outside_kernels, with_slots
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, ZERO, Ref, names, parts, refs
from sdfgtool.ir.nodes import Elementwise, Loop, Program, Tasklet
from sdfgtool.ir.tree import every, expressions, is_library_node, mentioned, walk, written


def with_scalars_on_device(program: Program) -> Program:
    containers, liveness, kernels = program.containers, Liveness(program), kernels_in(program.body)
    nodes = outside_kernels(program.body)
    tasklets = [node for node in nodes if isinstance(node, Tasklet | Elementwise) and not host_arrays(node, containers)]
    tasklet_ids = {tasklet.id for tasklet in tasklets}
    alone = (
        node
        for node in nodes
        if isinstance(node, Loop) and not kernels_in(node) and not any(map(is_library_node, walk(node)))
    )
    for_host = {
        *program.arguments,
        *liveness.before[program.body.id],  # These count on starting as 0.
        *(loop.var for loop in every(Loop, program.body)),
        *names(*(expr for array in containers.values() for expr in array.layout_exprs)),
        *names(*(expr for node in nodes if node.id not in tasklet_ids for expr in expressions(node))),
        *names(*(part for node in tasklets for expr in expressions(node) for ref in refs(expr) for part in parts(ref))),
        *(name for kernel in kernels for name in names(*expressions(kernel)) | liveness.private_to(kernel)),
        *(name for loop in alone for name in liveness.private_to(loop)),
        *(name for loop in nodes if isinstance(loop, Loop) and loop.kind != "for" for name in written(loop)),
    }
    moved = {name for kernel in kernels for name in written(kernel) if not containers[name].shape} - for_host
    assignments = [tasklet for tasklet in tasklets if tasklet.target.is_scalar and tasklet.target.name not in for_host]
    while (
        more := {
            tasklet.target.name
            for tasklet in assignments
            if any(name in moved or is_on_device(containers[name]) for name in mentioned(tasklet))
        }
        - moved
    ):
        moved |= more
    draft = Draft(program)
    for name in moved:
        draft.containers[name] = replace(
            containers[name], shape=(ONE,), strides=(ONE,), storage="gpu_global", is_extent=False
        )
    return draft.finish(with_slots(program.body, {name: Ref(name, (ZERO,)) for name in moved}))
