"""Puts each array of a kernel's own in registers (`stack`), in shared memory, or in a workspace (`heap`)."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.analysis.kernels import cooperates, private_length
from sdfgtool.analysis.staging import SHARED_BYTES, shared_buffers
from sdfgtool.backends.gpu.grids import grid_in, is_joint, teams_in
from sdfgtool.backends.lowering.storage import fixed_bytes
from sdfgtool.errors import Unsupported
from sdfgtool.ir.expr import ONE, const, integer, refs
from sdfgtool.ir.lowered import Call, Kernel, Launch, Lowered, Workspace
from sdfgtool.ir.nodes import Container, Node, Sequence
from sdfgtool.ir.tree import children, every, expressions, mentioned, walk

_REGISTER_BYTES, _STACK_BYTES = 1024, 16 * 1024
_BANKS_BYTES = 128


def place_kernel_arrays(program: Lowered) -> Lowered:
    containers, functions = dict(program.containers), {each.name: each for each in program.functions}
    for launch in every(Launch, program.body):
        (call,) = every(Call, launch)
        kernel = functions[call.function]
        assert isinstance(kernel, Kernel)
        functions[kernel.name] = replace(kernel, workspaces=tuple(_Placer(kernel, launch, containers).workspaces))
    return replace(program, containers=containers, functions=tuple(functions.values()))


class _Placer:
    """It changes the storages in `containers`."""

    def __init__(self, kernel: Kernel, launch: Launch, containers: dict[str, Container]) -> None:
        self.containers, self.grid = containers, grid_in(kernel.body, launch)
        self.teams, self.is_hand_written = teams_in(self.grid), cooperates(kernel.body)
        may_stage = self.grid.is_fixed and not self.teams and not self.is_hand_written
        self.buffers = shared_buffers(self.grid, containers) if may_stage else {}
        self.room = SHARED_BYTES
        used = (ref for node in walk(kernel.body) for expr in expressions(node) for ref in refs(expr))
        self.viewed = {ref.name for ref in used if ref.view or ref.slices}
        self.workspaces: list[Workspace] = []
        self.visit(self.grid.body, is_per_thread=not self.teams)

    def visit(self, node: Node, is_per_thread: bool) -> None:
        for name in sorted(set(node.locals) & mentioned(node)) if isinstance(node, Sequence) else ():
            if (array := self.containers[name]).shape and name not in self.buffers:
                self.containers[name] = self.placed(array, is_per_thread)
        for child in children(node):
            is_alone = isinstance(node, Sequence) and (child.id in self.teams or not is_joint(child))
            self.visit(child, is_per_thread or is_alone)

    def placed(self, array: Container, is_per_thread: bool) -> Container:
        size = fixed_bytes(array)
        if self.is_hand_written and array.storage == "gpu_shared":
            # As in DaCe, code that counts on its threads has one such array for the block, wherever it is declared.
            if not size:
                raise Unsupported(f"the shared array {array.name}, whose size is not constant")
            return array
        if size and is_per_thread and size <= (_STACK_BYTES if array.storage == "stack" else _REGISTER_BYTES):
            return replace(array, storage="stack")
        if size and not is_per_thread and size <= self.room:
            padded = array if self.is_hand_written or array.name in self.viewed else _padded(array)
            array = padded if (fixed_bytes(padded) or size) <= self.room else array
            self.room -= fixed_bytes(array) or size
            return replace(array, storage="gpu_shared")
        length = private_length(array.name, self.grid.loops[0], self.containers)
        assert length is not None
        self.workspaces.append(Workspace(array.name, length, is_per_thread))
        return replace(array, storage="heap")


def _padded(array: Container) -> Container:
    """A matrix whose rows span all banks gets one more column, so that a column spreads over the banks."""
    row = integer(array.strides[0]) if len(array.shape) == 2 and array.strides[1] == ONE else None
    if not row or row * array.dtype.size % _BANKS_BYTES:
        return array
    return replace(array, strides=(const(row + 1), ONE))
