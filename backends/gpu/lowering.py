"""Brings a program down to host code, transfers, products, and kernels that touch only the device's memory."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.backends.gpu.arrays import place_kernel_arrays
from sdfgtool.backends.gpu.grids import form_grids
from sdfgtool.backends.gpu.host_libraries import call_host_libraries
from sdfgtool.backends.gpu.host_parts import outline_host_parts
from sdfgtool.backends.gpu.mirrors import with_device_operands, with_host_arguments
from sdfgtool.backends.gpu.outline import outline_kernels
from sdfgtool.backends.gpu.placement import place
from sdfgtool.backends.gpu.products import library_product
from sdfgtool.backends.gpu.reductions import accumulate_in_kernels
from sdfgtool.backends.gpu.transfers import crosses_sides
from sdfgtool.backends.lowering.allocate import allocate
from sdfgtool.backends.lowering.expand import expand, expanded
from sdfgtool.backends.lowering.hoist import hoisted, with_storages
from sdfgtool.backends.lowering.pipeline import Passes
from sdfgtool.backends.lowering.privatize import privatize
from sdfgtool.backends.lowering.specialize import specialize_launches
from sdfgtool.ir.devices import is_on_device, kernels_in
from sdfgtool.ir.expr import refs
from sdfgtool.ir.factorizations import without_lapack
from sdfgtool.ir.lowered import Lowered, Lowering, as_lowered
from sdfgtool.ir.nodes import Contraction, Foreign, Loop, Operation, Program, Statement
from sdfgtool.ir.tree import every, expressions, mentioned, owned_by, rewrite, walk
from sdfgtool.ir.typecheck import Containers


def _expand(program: Lowered) -> Lowered:
    program = _with_plain_kernels(as_lowered(with_host_arguments(program)))
    draft = Lowering(program)
    return _with_temporaries_on_device(expand(draft.finish(without_lapack(program.body, draft)), _is_kept), program)


def _hoist(program: Lowered) -> Lowered:
    """On the host. What becomes of a kernel's arrays depends on its threads, and a host part's are the CPU's."""
    kernels = kernels_in(program.body)
    own = set().union(*map(owned_by, kernels), *(owned_by(each.body) for each in program.functions))
    on_host = {name for name, array in program.containers.items() if name not in own and not is_on_device(array)}
    on_device = {node.id for kernel in kernels for node in walk(kernel)}
    return hoisted(with_storages(program, on_host), lambda node: node.id in on_device)


# These alone leave the host's work in the host's function, on one thread.
PLAIN_PASSES: Passes = {
    "expand": _expand,
    "place": place,
    "mirror": lambda program: as_lowered(with_device_operands(program)),
    "privatize": privatize,
    "hoist": _hoist,
    "grids": form_grids,
    "accumulate": accumulate_in_kernels,
    "specialize": specialize_launches,
    "outline": outline_kernels,
    "arrays": place_kernel_arrays,
    "allocate": allocate,
}
GPU_PASSES: Passes = {"libraries": call_host_libraries, "host": outline_host_parts, **PLAIN_PASSES}


def _is_device_product(node: Operation, containers: Containers, program: Program) -> bool:
    """A temporary that the node has just been given will go where its other operands are."""
    if not isinstance(node, Contraction) or not library_product(node, containers):
        return False
    places = [
        is_on_device(containers[ref.name]) for ref in (node.target, *node.factors) if ref.name in program.containers
    ]
    return any(places) and all(places)


def _is_kept(node: Operation, containers: Containers, program: Program) -> bool:
    return crosses_sides(node, containers) or (not program.strict_fp and _is_device_product(node, containers, program))


def _with_plain_kernels(program: Lowered) -> Lowered:
    """Threads call no library, and C++ code that acts outside the program keeps no order among them."""
    draft, kernels = Lowering(program), {kernel.id for kernel in kernels_in(program.body)}

    def unordered(node: Statement) -> list[Statement]:
        return [replace(node, effects=node.effects - {"outside"}) if isinstance(node, Foreign) else node]

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in kernels:
            return [node]
        return [replace(node, body=rewrite(expanded(node.body, lambda *_: False, draft), unordered))]

    return draft.finish(rewrite(program.body, visit))


def _with_temporaries_on_device(lowered: Lowered, program: Program) -> Lowered:
    """The arrays that expanding a library node has made go where its operands are."""
    containers = dict(lowered.containers)
    new = containers.keys() - program.containers.keys() - set().union(*map(owned_by, kernels_in(lowered.body)))
    for node in every(Operation, lowered.body) if new else ():
        if any(is_on_device(containers[name]) for name in mentioned(node)):
            for name in {ref.name for expr in expressions(node) for ref in refs(expr) if ref.index} & new:
                containers[name] = replace(containers[name], storage="gpu_global")
    return replace(lowered, containers=containers)
