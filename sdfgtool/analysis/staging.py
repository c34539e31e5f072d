"""Which threads of a block can share a buffer, and load it together.

A `gpu_shared` buffer in a kernel belongs to one iteration, like any local. Where several threads would fill theirs with
the same elements, one copy serves them all. So a program holds no barriers, and means the same on any backend.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from sdfgtool.analysis.kernels import Grid, is_rectangular
from sdfgtool.ir.algebra import may_fail, poly
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.layout import span
from sdfgtool.ir.nodes import Effect, If, Loop, Node, Operation, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import describe, escaping_jumps, every, expressions, mentioned, owned_by, path_to, walk, written
from sdfgtool.ir.typecheck import Containers

SHARED_BYTES = 47 << 10  # What every GPU gives a block, less some room for reductions.


@dataclass(frozen=True)
class SharedBuffer:
    """A block has a copy of `length` elements for each position along the `own` axes, `pitch` elements apart.

    The threads along the `free` axes run `fill` together, by sharing out its loop `spread`. Without a `fill`, each
    thread works on its own copy, and `why_alone` says why.
    """

    length: int
    own: tuple[int, ...]
    free: tuple[int, ...] = ()
    fill: Statement | None = None
    spread: Loop | None = None
    why_alone: str = ""

    @property
    def pitch(self) -> int:
        """Odd, so that neighbouring threads use different banks."""
        return self.length | 1

    def elements(self, grid: Grid) -> int:
        return self.pitch * prod(grid.block[axis] for axis in self.own)


def shared_buffers(grid: Grid, containers: Containers) -> dict[str, SharedBuffer]:
    """Those that fit, in program order. Any others are ordinary locals."""
    found, room = {}, SHARED_BYTES
    for owner in every(Sequence, grid.body):
        for array in (containers[name] for name in owner.locals):
            size = span(array) if array.shape and array.storage == "gpu_shared" and not array.values else None
            if size and (length := size.constant) and length > 0:
                buffer = _sharing(array.name, length, owner, grid)
                if (needed := buffer.elements(grid) * array.dtype.size) <= room:
                    found[array.name], room = buffer, room - needed
    return found


def barrier_holders(grid: Grid, buffers: dict[str, SharedBuffer]) -> set[int]:
    """The ids of the fills, and of all that is around one inside the grid. Every thread must run these."""
    return {node.id for buffer in buffers.values() if buffer.fill for node in path_to(grid.body, buffer.fill.id)}


def _sharing(name: str, length: int, owner: Sequence, grid: Grid) -> SharedBuffer:
    used = tuple(axis for axis, loops in enumerate(grid.axes) if loops)
    fills = [child for child in owner.children if name in written(child)]
    if len(fills) != 1 or not _is_plain_fill(fills[0], name):
        return SharedBuffer(length, used, why_alone="it is not filled by one plain copy")
    if obstacle := _why_not_together(fills[0], name, grid):
        return SharedBuffer(length, used, why_alone=obstacle)
    own = tuple(axis for axis in used if grid.axes[axis][0].var in mentioned(fills[0]))
    if own == used:
        return SharedBuffer(length, used, why_alone="no thread dimension is free: each thread needs other elements")
    return SharedBuffer(
        length, own, tuple(axis for axis in used if axis not in own), fills[0], every(Loop, fills[0])[-1]
    )


def _is_plain_fill(fill: Statement, name: str) -> bool:
    """Whether it is loops around one tasklet, each instance of which writes another element."""
    operations, loops = every(Operation, fill), every(Loop, fill)
    if len(operations) != 1 or not isinstance(tasklet := operations[0], Tasklet) or name in names(tasklet.value):
        return False
    counters = {loop.var for loop in loops}
    told_apart = {
        var
        for index in tasklet.target.index
        for var in names(index) & counters
        if names(index) & counters == {var} and (poly(index).linear_in(var) or (0,))[0]
    }
    is_nest = loops == [node for node in path_to(fill, tasklet.id) if isinstance(node, Loop)]
    has_others = any(isinstance(node, While | Effect) or escaping_jumps(node) for node in walk(fill))
    return bool(loops) and is_nest and told_apart == counters and not tasklet.target.view and not has_others


def _why_not_together(fill: Statement, name: str, grid: Grid) -> str | None:
    """All threads of a block must come to the fill equally often, those beyond the ends of the ranges too."""
    kernel = grid.loops[0]
    if not is_rectangular(grid.loops) or any(len(loops) > 1 for loops in grid.axes):
        return "the kernel's ranges depend on each other or on data, or it has more than three"
    varying = written(kernel) | owned_by(kernel)
    for node in path_to(grid.body, fill.id)[:-1]:
        if obstacle := _divergence(node, varying):
            return obstacle
        varying -= {node.var} if isinstance(node, Loop) else set()
    known = {name, *(loop.var for loop in (*grid.loops, *every(Loop, fill)))}
    # An array that outlives the kernel is the same to all threads, once they have passed the first barrier.
    loaded = {ref.name for node in every(Tasklet, fill) for ref in refs(node.value) if ref.index} - owned_by(kernel)
    if private := sorted((mentioned(fill) & varying) - known - loaded):
        return f"what it loads depends on {private[0]}, which the kernel writes"
    return None


def _divergence(node: Node, varying: frozenset[str]) -> str | None:
    if jumps := escaping_jumps(node):
        return f"a {jumps[0].kind} (id {jumps[0].id}) could take a thread past the barriers"
    is_data_dependent = isinstance(node, Loop | If) and any(map(may_fail, expressions(node)))
    if isinstance(node, While) or is_data_dependent or not varying.isdisjoint(names(*expressions(node))):
        return f"it lies in {describe(node)}, where the threads of a block may part"
    return None
