from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.expr import refs
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.tree import describe, every, expressions, path_to, walk, written
from sdfgtool.transforms.gpu.legality import gpu_loops_around, shared_buffer
from sdfgtool.transforms.loops.legality import require_own_copy
from sdfgtool.transforms.step import AccessNode, Context, Outcome, Step
from sdfgtool.transforms.storage.staging import Style, stage
from sdfgtool.transforms.storage.tile import Tile, tile_around


@dataclass(frozen=True)
class LocalStorage(Step):
    """Works on a buffer with the part of an array that a loop touches, loaded before and stored after it as needed.

    The part must have a constant size, which tiling gives it; partial tiles are copied only as far as they reach.
    Without role 1, every array that qualifies gets a buffer.
    """

    loop: Loop
    access: AccessNode | None = None
    storage_type: Annotated[
        Literal["CPU_Stack", "CPU_Heap", "NV_Shared"],
        "NV_Shared is a GPU block's shared memory; otherwise large buffers go to the heap anyway",
    ] = "CPU_Stack"

    RESULTS = {"loop": "the loop itself"}
    STYLE: ClassVar[Style] = Style("__daisy_local_storage_", "__daisy_ls_ci_", "__daisy_ls_co_", guarded=True)
    WRITES: ClassVar[tuple[bool, ...]] = (False, True)

    def apply(self, context: Context) -> Outcome:
        if self.access:
            return Outcome(self.staged(context, self.access), {"loop": self.loop.id})
        original, reasons = context, []
        for name in self.arrays(self.loop, context.program):
            try:
                context = self.staged(context, AccessNode(name))
            except Refused as refusal:
                reasons.append(f"for {name}, {refusal}")
        if context is original:
            raise Refused("; ".join(reasons) or "it uses no array in that way")
        return Outcome(context, {"loop": self.loop.id})

    def staged(self, context: Context, role: AccessNode) -> Context:
        loop, name = context.loop(self.loop.id), role.container
        accesses = context.literal_dependences.accesses
        elements = [access for access in accesses.by_loop[loop.id] if access.ref.name == name and access.ref.index]
        named = [access for access in elements if role.node in (None, access.ref.access)]
        if not named:
            through = f" through access node {role.node}" if role.node else ""
            raise Refused(f"it does not access elements of {name}{through}")
        require_own_copy(name, path_to(context.program.body, loop.id), loop, context.program)
        chosen = next((access for access in (*named, *elements) if access.is_write in self.WRITES), named[0])
        if role.node:  # docc stages the offsets of a stencil one by one, and its recipes count on that.
            with suppress(Refused):
                return self.staged_tile(tile_around(chosen, loop, accesses, with_halo=False), name, context)
        return self.staged_tile(tile_around(chosen, loop, accesses, with_halo=True), name, context)

    def staged_tile(self, tile: Tile, name: str, context: Context) -> Context:
        is_written = any(access.is_write for access in tile.indices)
        if is_written and True not in self.WRITES:
            raise Refused(f"it writes {name}; OutLocalStorage stores it back")
        if not is_written and False not in self.WRITES:
            raise Refused(f"it does not write {name}")
        loop, is_shared = context.loop(self.loop.id), self.storage_type == "NV_Shared"
        staged = stage(tile, loop, context.literal_dependences, self.STYLE, is_shared)
        for outer in gpu_loops_around(loop, context.program):
            if not runs_on_gpu(staged.loop(outer.id)):
                raise Refused(f"the threads of {describe(outer)} would overwrite each other's part of {name}")
        for buffer in staged.program.containers.keys() - context.program.containers.keys() if is_shared else ():
            if staged.program.containers[buffer].shape:
                alone = shared_buffer(buffer, loop, staged.program).why_alone
                if alone and not is_written:
                    raise Refused(alone)
        return staged

    @classmethod
    def arrays(cls, loop: Loop, program: Program) -> list[str]:
        changed = written(loop)
        used = (ref.name for node in walk(loop.body) for expr in expressions(node) for ref in refs(expr) if ref.index)
        return [name for name in dict.fromkeys(used) if (name in changed) in cls.WRITES]

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        if len(cls.WRITES) > 1:
            return []  # InLocalStorage and OutLocalStorage offer the same.
        loops = every(Loop, context.program.body)
        return [cls(loop, AccessNode(name)) for loop in loops for name in cls.arrays(loop, context.program)]


@dataclass(frozen=True)
class InLocalStorage(LocalStorage):
    """Copies the part of an array that a loop reads to a buffer before it, and reads from there.

    The part must have a constant size, which tiling gives it. Without role 1, every array that qualifies is copied.
    """

    STYLE = Style("__daisy_in_local_storage_", "__daisy_ils_", "")
    WRITES = (False,)


@dataclass(frozen=True)
class OutLocalStorage(LocalStorage):
    """Has a loop write a part of an array to a buffer, which is loaded first if need be and stored afterwards.

    The part must have a constant size, which tiling gives it. Without role 1, every array that qualifies gets a buffer.
    """

    STYLE = Style("__daisy_out_local_storage_", "__daisy_ols_init_", "__daisy_ols_wb_")
    WRITES = (True,)
