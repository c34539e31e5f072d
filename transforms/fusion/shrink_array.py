from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import every, written
from sdfgtool.transforms.fusion.shrinking import confining_loops, shrink
from sdfgtool.transforms.step import AccessNode, Context, Outcome, Step


@dataclass(frozen=True)
class ShrinkArray(Step):
    """Gives each iteration of a loop its own copy of a transient, only as large as the part that it uses.

    That may be a scalar, a row or a tile. Nothing outside the loop may use the array, and no value may pass through it
    from one iteration to another. Without role 1, every array that qualifies shrinks.
    """

    loop: Loop
    access: AccessNode | None = None

    RESULTS = {"loop": "the loop itself"}

    def apply(self, context: Context) -> Outcome:
        arrays = [self.access.container] if self.access else _transients(self.loop, context.program)
        program, reasons = shrink(context.program, self.loop, arrays)
        if program is context.program:
            raise Refused("; ".join(reasons.values()) or "it writes no transient array")
        return Outcome(Context(program), {"loop": self.loop.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """The innermost loop that has all the uses of some array."""
        root = context.program.body
        homes = {loop.id for name in _transients(root, context.program) for loop in confining_loops(root, name)[-1:]}
        return [cls(loop) for loop in every(Loop, root) if loop.id in homes]


def _transients(node: Node, program: Program) -> list[str]:
    return sorted(name for name in written(node).difference(program.arguments) if program.containers[name].shape)
