"""A kernel with a block for each iteration, whose threads share the loops inside: its teams.

Between the teams, every thread follows the control flow on its own copy of the scalars, and the first one writes.
"""

from __future__ import annotations

from collections.abc import Set
from contextlib import ExitStack
from functools import reduce
from math import prod

from sdfgtool.analysis.kernels import AXES, MOST_THREADS, Grid, cooperates, fits_block
from sdfgtool.analysis.staging import SHARED_BYTES
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.kernel import BARRIER, KernelPrinter, Surroundings
from sdfgtool.backends.lowering.storage import fixed_length
from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import maximum
from sdfgtool.ir.devices import kernels_in
from sdfgtool.ir.expr import integer, names, negate
from sdfgtool.ir.nodes import Container, Effect, Loop, Operation, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import children, describe, escaping_jumps, every, expressions, mentioned, only_inner_loop, written

_USUAL_THREADS = 256
_FIRST = "sdfg::thread_in_block() == 0"


class BlockKernel(KernelPrinter):
    """`read` and `changed` are the arrays that some thread may have used in that way since the last barrier."""

    def __init__(self, grid: Grid, around: Surroundings) -> None:
        super().__init__(grid, around)
        self.teams = {first.id: _team(first) for first in kernels_in(grid.body)}
        self.is_hand_written = cooperates(self.kernel)
        self.block = self.fixed_block()
        self.mutable = {name for name in written(self.kernel) if self.containers[name].shape}
        self.read: set[str] = set()
        self.changed: set[str] = set()
        self.is_alone = False  # Whether the code at hand is one thread's own.
        self.shared_bytes = 0

    def fixed_block(self) -> tuple[int, ...] | None:
        shapes = {tuple(integer(self.trips([loop])) or 0 for loop in reversed(team)) for team in self.teams.values()}
        if not self.is_hand_written:
            sizes = [prod(shape) for shape in shapes if min(shape) > 0]
            return (max(sizes),) if len(sizes) == len(shapes) and max(sizes) <= MOST_THREADS else None
        shape, *others = shapes
        if others or len(shape) > len(AXES) or min(shape) < 1 or not fits_block(shape):
            raise Unsupported(
                f"{describe(self.kernel)}, whose C++ code counts on its threads, while its thread-block maps do not "
                "all have one constant shape that fits a block"
            )
        return shape

    @property
    def most_threads(self) -> int:
        return prod(self.block) if self.block else _USUAL_THREADS

    def launch_shape(self, host: StatementPrinter) -> str:
        counts = ", ".join(host.expr.index(self.most_trips(loops)) for loops in self.grid.axes)
        if self.block:
            return f"sdfg::blocks_for({counts}, dim3({', '.join(map(str, self.block))}))"
        longest = reduce(maximum, map(self.most_trips, self.teams.values()))
        return f"sdfg::blocks_for({counts}, sdfg::team_for({host.expr.index(longest)}))"

    def iterations(self) -> None:
        axes = [(loops, letter) for loops, letter in zip(self.grid.axes, AXES, strict=True) if loops]
        with ExitStack() as open_loops:
            for loops, letter in sorted(axes, key=lambda axis: self.grid.loops.index(axis[0][0])):
                open_loops.enter_context(self.spread(loops, f"int64_t(blockIdx.{letter})", f"gridDim.{letter}"))
            # The block's last iteration has used the same memory for its arrays.
            reused = {name for scope in every(Sequence, self.kernel) for name in scope.locals}
            self.note(reused, reused)
            self.sequence(self.grid.body)

    def note(self, used: Set[str], changed: Set[str]) -> None:
        self.read |= used & self.mutable
        self.changed |= changed & self.mutable

    def wait_to_use(self, used: Set[str], changed: Set[str] = frozenset()) -> None:
        if used & self.changed or changed & self.read:
            self.line(BARRIER)
            self.read, self.changed = set(), set()
        self.note(used, changed)

    def statement(self, node: Statement | Operation) -> None:
        is_team = node.id in self.teams
        if self.is_alone:
            super().statement(node)
        elif not is_team and (kernels_in(node) or escaping_jumps(node) or (cooperates(node) and children(node))):
            self.together(node)
        else:
            self.wait_to_use(mentioned(node), written(node))
            self.is_alone = True
            if is_team:
                self.team(self.teams[node.id])
            elif cooperates(node) or not (written(node) & self.mutable or every(Effect, node)):
                super().statement(node)
            else:
                self.by_first_thread(node)
            self.is_alone = False

    def together(self, node: Statement | Operation) -> None:
        """Control flow. Any of its parts may have run before any other, or before what follows."""
        if isinstance(node, While):
            self.note(mentioned(node), written(node))
            before = set(self.read), set(self.changed)
            with self.braces("while (true)"):
                self.wait_to_use(names(node.condition))
                self.line(f"if ({self.expr.value(negate(node.condition))}) break;")
                self.sequence(node.body)
            self.read, self.changed = before
            return
        self.wait_to_use(names(*expressions(node)))
        self.note(mentioned(node), written(node))
        super().statement(node)

    def sequence(self, sequence: Sequence) -> None:
        """What was noted for the statement around it holds again afterwards."""
        before = set(self.read), set(self.changed)
        super().sequence(sequence)
        if not self.is_alone:
            self.read, self.changed = before

    def by_first_thread(self, node: Statement | Operation) -> None:
        with self.braces(f"if ({_FIRST})"):
            super().statement(node)
        for name in sorted(written(node) & self.around.liveness.after[node.id]):
            self.line(f"{self.names[name]} = sdfg::from_first_thread({self.names[name]});")

    def team(self, loops: tuple[Loop, ...]) -> None:
        operators, atomic = self.reduced_by(loops), self.atomic
        still = [each for each in every(Tasklet, loops[0]) if each.id in operators and self.holds_still(each, loops[0])]
        accumulators = self.declare_accumulators(still, operators)
        self.atomic = operators | atomic
        with self.spread(
            loops, "int64_t(sdfg::thread_in_block())", str(prod(self.block)) if self.block else "blockDim.x"
        ):
            self.sequence(loops[-1].body)
        self.atomic = atomic
        for part in accumulators:
            self.line(f"{part.name} = sdfg::block_total<{part.operator}>({part.name});")
            self.merge(part, "" if part.tasklet.target.is_scalar else _FIRST)

    def allocate(self, array: Container) -> None:
        length = fixed_length(array) or SHARED_BYTES + 1
        if self.is_hand_written and array.storage == "gpu_shared":
            self.hand_written_shared(array)
        elif self.is_alone:
            self.thread_array(array)
        elif self.shared_bytes + length * array.dtype.size <= SHARED_BYTES:
            self.shared_bytes += length * array.dtype.size
            self.line(f"__shared__ {c_type(array.dtype)} {self.names[array.name]}[{length}];")
        else:
            self.workspace(array, is_per_thread=False)


def _team(first: Loop) -> tuple[Loop, ...]:
    inner = only_inner_loop(first)
    return (first, *(_team(inner) if inner and inner.schedule == "gpu_block" else ()))
