"""Rewriting a program from its end to its start, knowing at each place which containers may still be read."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from sdfgtool.ir.expr import TRUE, Expr, names, parts
from sdfgtool.ir.intervals import Intervals
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Operation, Program, Sequence, Statement, While
from sdfgtool.ir.tree import accumulates, escaping_jumps, expressions, map_bodies, with_children, written


class BackwardSweep:
    """Changes nothing by itself: subclasses override `block` and `loop`.

    There is one set of `live` containers, updated in place, so the time does not grow with their number. It errs
    towards live: what is live below a jump stays so above it.
    """

    DROPS_EMPTY: ClassVar[bool] = False  # Whether branches and counted loops with nothing in them go.

    def __init__(self, program: Program) -> None:
        self.program, self.containers = program, program.containers
        self.sizes = changing_sizes(program)
        layouts = {name: array.layout_names & self.sizes for name, array in self.containers.items() if self.sizes}
        self.sizes_of = {name: sizes for name, sizes in layouts.items() if sizes}
        self.live = {name for name in program.arguments if self.containers[name].shape}
        self.live.update(name for name, container in self.containers.items() if container.persistent)
        self.live_at_target = {"return": set(self.live)}  # By the kind of jump; only what is written on the way.
        self.intervals = Intervals.at_start(program)
        self._exposed: dict[int, set[str]] = {}
        self._is_probing = False

    def run(self) -> Program:
        body = self.sequence(self.program.body)
        return self.program if body is self.program.body else replace(self.program, body=body)

    def block(self, block: Block, branch: If | None) -> list[Statement]:
        """What replaces a block and the `branch` right after it, whose conditions are yet to be marked as read."""
        if branch:
            self.read(*branch.conditions)
        for operation in reversed(block.operations):
            self.step_over(operation)
        return [block, branch] if branch else [block]

    def overwritten(self, node: Operation | Loop) -> set[str]:
        """The containers that the node surely writes as a whole. Of a loop: before it reads them."""
        return {node.target.name} if isinstance(node, Operation) and node.target.is_scalar else set()

    def step_over(self, operation: Operation) -> None:
        target = operation.target
        self.live.difference_update(self.overwritten(operation))
        self.read(
            *(expressions(operation) if accumulates(operation) else (*parts(target), *expressions(operation)[1:]))
        )
        self.live.update(self.sizes_of.get(target.name, ()))

    def read(self, *exprs: Expr) -> None:
        used = names(*exprs)
        self.live |= used
        if self.sizes_of:
            self.live.update(*(self.sizes_of.get(name, ()) for name in used))

    def sequence(self, sequence: Sequence) -> Sequence:
        outer = self.live_at_target
        if sequence.kind == "call":
            self.live_at_target = {**outer, "return": self.live & written(sequence)}
        pending, done = list(sequence.children), list[Statement]()
        while pending:
            node = pending.pop()
            if isinstance(node, Block):
                done += reversed(self._block(node, None))
            elif isinstance(node, If):
                branch = self._branches(node)
                if self.DROPS_EMPTY and not any(body.children for body in branch.bodies):
                    continue
                if pending and isinstance(before := pending[-1], Block):
                    pending.pop()
                    done += reversed(self._block(before, branch))
                else:
                    self.read(*branch.conditions)
                    done.append(branch)
            else:
                done += reversed(self._statement(node))
        self.live.difference_update(sequence.locals)
        self.live_at_target = outer
        return with_children(sequence, reversed(done))

    def _block(self, block: Block, branch: If | None) -> list[Statement]:
        return BackwardSweep.block(self, block, branch) if self._is_probing else self.block(block, branch)

    def _statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Sequence):
            return [self.sequence(node)]
        if isinstance(node, Loop | While):
            return BackwardSweep.loop(self, node) if self._is_probing else self.loop(node)
        if isinstance(node, Jump):
            self.live.update(self.live_at_target.get(node.kind, ()))
        else:
            self.read(*expressions(node))
        return [node]

    def _branches(self, node: If) -> If:
        live, needed = self.live, set[str]()

        def branch(body: Sequence) -> Sequence:
            changed = written(body)
            after = live & changed
            new = self.sequence(body)
            needed.update(live & changed)
            live.difference_update(changed)
            live.update(after)
            return new

        new = map_bodies(node, branch)
        if TRUE in node.conditions:
            live -= frozenset.intersection(*map(written, node.bodies))
        live |= needed
        return new

    def loop(self, loop: Loop | While) -> list[Statement]:
        live, exposed = self.live, self.exposed(loop)
        if isinstance(loop, While):
            self.read(loop.condition)
        if escaping_jumps(loop):
            live.update(self.live_at_target.get("return", ()))
        if not self._is_probing:
            added = exposed - live
            live |= exposed
            outer, again = self.live_at_target, live & written(loop)
            self.live_at_target = {**outer, "break": again, "continue": again}
            outside = self.intervals
            self.intervals = outside.inside(loop) if isinstance(loop, Loop) else outside
            loop = map_bodies(loop, self.sequence)
            self.live_at_target, self.intervals = outer, outside
            live |= again
            if self.DROPS_EMPTY and isinstance(loop, Loop) and not loop.body.children:
                live -= added
                return []
        live |= exposed
        if isinstance(loop, Loop):
            live -= self.overwritten(loop)
            live.discard(loop.var)
            self.read(*expressions(loop))
        return [loop]

    def exposed(self, loop: Loop | While) -> set[str]:
        """The containers of which an iteration may read a value that it has not written itself."""
        if loop.id not in self._exposed:
            state = self.live, self.live_at_target, self._is_probing
            self.live, self.live_at_target, self._is_probing = set(), {}, True
            self.sequence(loop.body)
            self._exposed[loop.id] = self.live
            self.live, self.live_at_target, self._is_probing = state
        return self._exposed[loop.id]
