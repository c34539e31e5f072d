"""Brings a program down to host code, transfers, products, and kernels that touch only the device's memory."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.backends.cxx.products import matrix_product
from sdfgtool.backends.gpu.mirrors import with_device_operands, with_host_arguments
from sdfgtool.backends.gpu.placement import Reductions, place
from sdfgtool.backends.gpu.transfers import as_transfer
from sdfgtool.backends.lowering.expand import expanded, lower
from sdfgtool.ir.devices import is_on_device, kernels_in, owned_by
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Contraction, Foreign, Loop, Operation, Program, Statement
from sdfgtool.ir.tree import every, expressions, mentioned, rewrite
from sdfgtool.ir.typecheck import Containers


def lower_for_gpu(program: Program) -> tuple[Program, Reductions]:
    program = _with_plain_kernels(with_host_arguments(program))
    keeps = _is_transfer if program.strict_fp else _is_library_call
    lowered = _with_temporaries_on_device(lower(program, keeps), program)
    placed, reductions = place(lowered)
    return with_device_operands(placed), reductions


def is_device_product(node: Operation, containers: Containers) -> bool:
    """A product with a vector in it is bound by memory, and does as well as loops."""
    if not isinstance(node, Contraction) or not (product := matrix_product(node, containers)):
        return False
    operands = [containers[ref.name] for ref in (node.target, *node.factors)]
    return (
        bool(product.rows and product.columns) and all(map(is_on_device, operands)) and not operands[0].dtype.is_complex
    )


def _is_transfer(node: Operation, containers: Containers) -> bool:
    copy = as_transfer(node, containers)
    return copy is not None and not all(is_on_device(containers[ref.name]) for ref in (copy.target, copy.source))


def _is_library_call(node: Operation, containers: Containers) -> bool:
    return _is_transfer(node, containers) or is_device_product(node, containers)


def _with_plain_kernels(program: Program) -> Program:
    """Threads call no library, and C++ code that acts outside the program keeps no order among them."""
    draft, kernels = Draft(program), {kernel.id for kernel in kernels_in(program.body)}

    def unordered(node: Statement) -> list[Statement]:
        return [replace(node, effects=node.effects - {"outside"}) if isinstance(node, Foreign) else node]

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or node.id not in kernels:
            return [node]
        return [replace(node, body=rewrite(expanded(node.body, lambda *_: False, draft), unordered))]

    return draft.finish(rewrite(program.body, visit))


def _with_temporaries_on_device(lowered: Program, program: Program) -> Program:
    """The arrays that expanding a library node has made go where its operands are."""
    containers = dict(lowered.containers)
    new = containers.keys() - program.containers.keys() - set().union(*map(owned_by, kernels_in(lowered.body)))
    for node in every(Operation, lowered.body) if new else ():
        if any(is_on_device(containers[name]) for name in mentioned(node)):
            for name in {ref.name for expr in expressions(node) for ref in refs(expr) if ref.index} & new:
                containers[name] = replace(containers[name], storage="gpu_global")
    return replace(lowered, containers=containers)
