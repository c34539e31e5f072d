"""What lies or runs on a GPU, and the copies that take data there and back.

None of it changes a program's meaning: a kernel is a loop, and a device array is an array.
"""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, map_parts
from sdfgtool.ir.layout import known_shape, whole
from sdfgtool.ir.nodes import Block, Container, Copy, Loop, Node, Sequence, Statement
from sdfgtool.ir.tree import children, map_expressions, mentioned, owned_by, rewrite
from sdfgtool.ir.typecheck import Containers


def runs_on_gpu(loop: Loop) -> bool:
    return loop.schedule in ("gpu_device", "gpu_block")


def is_on_device(array: Container) -> bool:
    return bool(array.shape) and array.storage in ("gpu_global", "gpu_shared") and not array.values


def kernels_in(node: Node) -> list[Loop]:
    """The outermost loops that run on the GPU, the node itself included."""
    if isinstance(node, Loop) and runs_on_gpu(node):
        return [node]
    return [] if isinstance(node, Block) else [kernel for child in children(node) for kernel in kernels_in(child)]


def outside_kernels(node: Node) -> list[Node]:
    """The node and those below it that are the host's, in program order."""
    if isinstance(node, Loop) and runs_on_gpu(node):
        return []
    return [node, *(each for child in children(node) for each in outside_kernels(child))]


def outer_arrays(node: Node, containers: Containers) -> list[str]:
    """The arrays that the node uses and that exist outside it, sorted. Constants are at hand everywhere."""
    return [
        name
        for name in sorted(mentioned(node) - owned_by(node))
        if containers[name].shape and not containers[name].values
    ]


def host_arrays(node: Node, containers: Containers) -> list[str]:
    return [name for name in outer_arrays(node, containers) if not is_on_device(containers[name])]


def device_twin(array: Container, wanted: str, draft: Draft) -> str:
    """Declares a transient on the device with the array's layout."""
    name = draft.free_name(wanted)
    draft.containers[name] = Container(name, array.dtype, array.shape, array.strides, "gpu_global")
    return name


def all_of(name: str, containers: Containers) -> Ref:
    return Ref(name, whole(known_shape(containers[name]) or ()))


def transfer(target: Ref, source: Ref, block_id: int, draft: Draft) -> Block:
    return Block((Copy(target, source, id=draft.private_id()),), id=block_id)


def scalar_slot(name: str, draft: Draft) -> Ref:
    """The element of a new device array that can hold the scalar."""
    array = replace(draft.containers[name], shape=(ONE,), strides=(ONE,))
    return Ref(device_twin(array, f"gpu_{name}", draft), (ZERO,))


def with_slots(body: Sequence, slots: dict[str, Ref]) -> Sequence:
    """With an element in place of each of these scalars."""

    def redirect(expr: Expr) -> Expr:
        if isinstance(expr, Ref) and expr.name in slots:
            return replace(slots[expr.name], memlet=expr.memlet, access=expr.access)
        return map_parts(expr, redirect)

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Loop) and slots.keys() & node.reductions:
            return [
                replace(node, reductions=tuple(slots[name].name if name in slots else name for name in node.reductions))
            ]
        if isinstance(node, Block) and not all(operation.target.is_scalar for operation in node.operations):
            return [replace(node, kind="dataflow")]
        return [node]

    return rewrite(map_expressions(body, redirect), visit) if slots else body
