"""Which values differ between the lanes of a loop, and where its lanes part ways."""

from __future__ import annotations

from collections.abc import Set

from sdfgtool.analysis.liveness import NONE, Liveness, Names
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import TRUE, Expr, Ref, names
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import If, Jump, Loop, Node, Program, Sequence, Tasklet, While
from sdfgtool.ir.tree import children, escaping_jumps, every, expressions, mentioned, written
from sdfgtool.ir.typecheck import Containers


def liveness_in(loop: Loop, containers: Containers) -> Liveness:
    """As if nothing came after the loop."""
    used = {name: containers[name] for name in mentioned(loop) | written(loop)}
    return Liveness(Program("", (), used, Sequence((loop,), id=0)))


class Divergence:
    """For a loop in normal form. `varying` has its variable, and the containers of which each lane needs its own.

    `divergent` has the ids of the loops whose iterations end at different places in different lanes. `kept` has, by the
    id of a tasklet, the scalars whose values the lanes that are off there still need.
    """

    def __init__(self, loop: Loop, carried: Set[str], containers: Containers) -> None:
        self.loop, self.containers = loop, containers
        owned = {name for scope in every(Sequence, loop) for name in scope.locals}
        self._liveness = liveness_in(loop, containers)
        self.private_arrays = {name for name in owned if containers[name].shape}
        self.varying = {loop.var, *carried, *self.private_arrays}
        self.divergent = {loop.id} if escaping_jumps(loop.body) else set()
        self.kept: dict[int, Names] = {}
        known = 0
        while known < (known := len(self.varying) + len(self.divergent)):
            self._visit(loop.body, frozenset(carried), loop, is_masked=False)

    def is_varying(self, *exprs: Expr) -> bool:
        return not self.varying.isdisjoint(names(*exprs))

    def step(self, ref: Ref) -> int:
        """How many elements lie from one lane's to the next one's; 0 if that is not a constant."""
        linear = address(ref, self.containers[ref.name]).linear_in(self.loop.var)
        if not linear or ref.name in self.varying or self.is_varying(linear[1].expr()):
            return 0
        return linear[0] * (poly(self.loop.step).constant or 0)

    def _visit(self, node: Node, kept: Names, loop: Loop | While, is_masked: bool) -> None:
        """`is_masked` says whether a varying condition lies between the node and `loop`, the nearest around it."""
        if isinstance(node, Tasklet):
            self.kept[node.id] = kept
            if node.target.is_scalar and (node.target.name in kept or self.is_varying(node.value)):
                self.varying.add(node.target.name)
        elif isinstance(node, Jump):
            self.divergent.update([loop.id] * is_masked)
        elif isinstance(node, If):
            self._branches(node, kept, loop, is_masked)
        elif isinstance(node, Loop | While):
            self.divergent.update([node.id] * self.is_varying(*expressions(node)))
            if node.id in self.divergent:
                skips = any(jump.kind == "continue" for jump in escaping_jumps(node.body))
                kept |= self._liveness.after[node.body.id if skips else node.id]
            self._visit(node.body, kept, node, is_masked=False)
        else:
            for child in children(node):
                self._visit(child, kept, loop, is_masked)

    def _branches(self, node: If, kept: Names, loop: Loop | While, is_masked: bool) -> None:
        """Branches run in order, so the lanes that are off have either been through theirs, or wait for it."""
        after, has_parted = self._liveness.after[node.id], False
        for at, (condition, body) in enumerate(zip(node.conditions, node.bodies, strict=True)):
            needed = after if has_parted else NONE
            if has_parted := has_parted or self.is_varying(condition):
                needed |= names(*node.conditions[at + 1 :]) | (NONE if TRUE in node.conditions else after)
                needed = needed.union(*(self._liveness.before[later.id] for later in node.bodies[at + 1 :]))
            self._visit(body, kept | needed, loop, is_masked or has_parted)
