from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from sdfgtool.analysis.kernels import MOST_THREADS
from sdfgtool.errors import Refused
from sdfgtool.ir.devices import host_arrays
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, const, integer
from sdfgtool.ir.nodes import Loop, Threads
from sdfgtool.ir.tree import outermost_loops, path_to, splice, written
from sdfgtool.transforms.gpu.legality import new_kernel, require_host
from sdfgtool.transforms.gpu.offloading import mirror
from sdfgtool.transforms.gpu.reach import Reach
from sdfgtool.transforms.step import Context, Outcome, Step

Level = Literal["X_GRID", "Y_GRID", "Z_GRID", "X_BLOCK", "Y_BLOCK", "Z_BLOCK", "WARP"]
_COPY_IDS, _FREE_IDS = 5, 3  # Those of the nodes and edges in docc's blocks.


@dataclass(frozen=True)
class CUDATransform(Step):
    """Makes a loop a GPU kernel along x, with device copies of its arrays that are made before it and returned after.

    A plain loop is proven independent first, and reductions are allowed. A pointer of unknown size is copied up to the
    last element that the subscripts can reach. Either GPU backend takes the result.
    """

    map: Loop
    block_size: Annotated[int, "the threads of a block along x"]

    RESULTS = {"loop": "the loop itself"}
    SUGGESTED = {"block_size": 32}
    VENDOR: ClassVar[Literal["CUDA", "ROCM"]] = "CUDA"

    def apply(self, context: Context) -> Outcome:
        if not 1 <= self.block_size <= MOST_THREADS:
            raise Refused(f"block_size is {self.block_size}, but must lie between 1 and {MOST_THREADS}")
        return _offloaded(self.map, Threads("x", self.block_size, self.VENDOR), context)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(nest, **cls.SUGGESTED) for nest in outermost_loops(context.program.body)]


@dataclass(frozen=True)
class ROCMTransform(CUDATransform):
    """As CUDATransform, under docc's names for AMD."""

    VENDOR = "ROCM"


@dataclass(frozen=True)
class CUDAOffloadTransform(Step):
    """As CUDATransform, with docc's newer schedule. Its parameters are kept for docc; the backend lays out the grid."""

    loop: Loop
    parallel_size: Annotated[Expr, "docc's number of threads or blocks"] = const(32)  # noqa: RUF009
    target_level: Annotated[Level, "docc's level of the grid"] = "X_GRID"

    RESULTS = {"loop": "the loop itself"}
    VENDOR: ClassVar[Literal["CUDA", "ROCM"]] = "CUDA"

    def apply(self, context: Context) -> Outcome:
        if (size := integer(self.parallel_size) or 0) < 1:
            raise Refused("parallel_size must be a positive number")
        return _offloaded(self.loop, Threads("x", size, self.VENDOR, self.target_level), context)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return []  # CUDATransform offers the same.


@dataclass(frozen=True)
class ROCMOffloadTransform(CUDAOffloadTransform):
    """As CUDAOffloadTransform, under docc's names for AMD."""

    VENDOR = "ROCM"


def _offloaded(loop: Loop, threads: Threads, context: Context) -> Outcome:
    program, draft = context.program, Draft(context.program)
    require_host(loop, program)
    body, reach = draft.sequence([new_kernel(loop, context, threads)]), Reach([loop], program)
    number = max(path_to(program.body, loop.id)[-2].id if program.transitions else loop.id, 0)
    prefix = f"__daisy_{'cuda' if threads.vendor == 'CUDA' else 'hip'}_{number}_"
    mirrors = [mirror(name, prefix + name, reach, draft) for name in host_arrays(loop, program.containers)]

    def block_id(name: str, inside: int) -> int:
        """docc moves only pointers."""
        if program.containers[name].storage == "stack":
            return draft.private_id()
        own = draft.child_id()
        draft.last_id += inside
        return own

    uploads = [each.copy_in(block_id(each.original.name, _COPY_IDS), draft) for each in mirrors]
    downloads = []
    for each in mirrors:
        body = each.redirect(body, draft)
        if each.original.name in written(loop):
            downloads.append(each.copy_back(block_id(each.original.name, _COPY_IDS), draft))
        else:
            block_id(each.original.name, _FREE_IDS)
    owned = tuple(each.copy.name for each in mirrors)
    statements = [*uploads, *body.children, *reversed(downloads)]
    return Outcome(Context(draft.finish(splice(program.body, loop.id, statements, owned))), {"loop": loop.id})
