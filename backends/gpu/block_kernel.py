"""A kernel with a block for each iteration, whose threads share the loops inside: its teams.

Between the teams, every thread follows the control flow on its own copy of the scalars, and the first one writes.
"""

from __future__ import annotations

from collections.abc import Set

from sdfgtool.analysis.kernels import AXES, cooperates
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.gpu.grids import is_joint, teams_in
from sdfgtool.backends.gpu.kernel import BARRIER, FIRST_IN_BLOCK, KernelPrinter, Surroundings
from sdfgtool.ir.expr import names, negate
from sdfgtool.ir.lowered import Kernel, Launch, Total
from sdfgtool.ir.nodes import Effect, Loop, Operation, Sequence, Statement, While
from sdfgtool.ir.tree import children, every, expressions, mentioned, owned_by, written


class BlockKernel(KernelPrinter):
    """`read` and `changed` are the arrays that some thread may have used in that way since the last barrier."""

    def __init__(self, kernel: Kernel, launch: Launch, around: Surroundings) -> None:
        super().__init__(kernel, launch, around)
        self.teams, self.liveness = teams_in(self.grid), Liveness(self.program)
        self.mutable = {name for name in written(kernel.body) if self.containers[name].shape}
        self.read: set[str] = set()
        self.changed: set[str] = set()
        self.is_alone = True  # Whether the code at hand is one thread's own.

    def launch_shape(self, launch: Launch, host: StatementPrinter) -> str:
        counts = ", ".join(map(host.expr.index, launch.trips))
        if launch.team:
            return f"sdfg::blocks_for({counts}, sdfg::team_for({host.expr.index(launch.team)}))"
        return f"sdfg::blocks_for({counts}, dim3({', '.join(map(str, launch.block))}))"

    def along(self, axis: int) -> None:
        loops, letter = self.grid.axes[axis], AXES[axis]
        with self.spread(loops, f"int64_t(blockIdx.{letter})", f"gridDim.{letter}"):
            if loops[-1].id == self.grid.loops[-1].id:
                # The block's last iteration has used the same memory for its arrays.
                self.note(reused := owned_by(self.grid.body), reused)
                self.is_alone = False
            self.sequence(loops[-1].body)

    def loop(self, loop: Loop) -> None:
        if not (team := self.teams.get(loop.id)):
            super().loop(loop)
            return
        threads = str(self.most_threads) if self.grid.is_fixed else "blockDim.x"
        with self.spread(team, "int64_t(sdfg::thread_in_block())", threads):
            self.sequence(team[-1].body)

    def note(self, used: Set[str], changed: Set[str]) -> None:
        self.read |= used & self.mutable
        self.changed |= changed & self.mutable

    def wait_to_use(self, used: Set[str], changed: Set[str] = frozenset()) -> None:
        if used & self.changed or changed & self.read:
            self.line(BARRIER)
            self.read, self.changed = set(), set()
        self.note(used, changed)

    def statement(self, node: Statement | Operation) -> None:
        is_team = node.id in self.teams or any(isinstance(child, Total) for child in children(node))
        if self.is_alone:
            super().statement(node)
        elif not is_team and is_joint(node):
            self.together(node)
        else:
            self.wait_to_use(mentioned(node), written(node))
            self.is_alone = True
            if is_team or cooperates(node) or not (written(node) & self.mutable or every(Effect, node)):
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
        with self.braces(f"if ({FIRST_IN_BLOCK})"):
            super().statement(node)
        for name in sorted(written(node) & self.liveness.after[node.id]):
            self.around.features.add("reductions")
            self.line(f"{self.names[name]} = sdfg::from_first_thread({self.names[name]});")
