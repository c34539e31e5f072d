from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.jump_flags import with_return_flag
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import every, flatten, is_return_target, map_bodies, mentioned, path_to, splice, written
from sdfgtool.transforms.graph.structure import returns, without_returns
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class InlineSDFG(Step):
    """Puts the body of a nested program, of one state or several, in the place of its call.

    What follows a `return` moves into the other branch. Where that is not enough, as in a loop, a new flag skips it.
    """

    call: Sequence

    TRUSTS_MAPS = False

    def apply(self, context: Context) -> Outcome:
        program, call = context.program, self.call
        if call.kind != "call":
            raise Refused("it is not the call of a nested program")
        *around, _ = path_to(program.body, call.id)
        if not around or not isinstance(parent := around[-1], Sequence):
            raise Refused("it is not a statement of a sequence")
        draft = Draft(program)
        if is_return_target(call):
            flat, sizes = _flattened(call), changing_sizes(program)
            call = without_returns(flat, sizes) or replace(
                with_return_flag(flat, draft), locals=(*flat.locals, *_temporaries(flat, sizes, context))
            )
        states = [each for each in call.children if isinstance(each, Sequence) and each.kind == "state"]
        if parent.kind == "state" and len(call.children) == len(states) == 1:
            call, states = replace(states[0], locals=call.locals + states[0].locals), []
        body = splice(program.body, self.call.id, list(call.children), call.locals)
        if parent.kind == "state" and states and len(around) > 1 and isinstance(around[-2], Sequence):
            holder = path_to(body, parent.id)[-1]
            assert isinstance(holder, Sequence)
            body = splice(body, parent.id, [replace(holder, kind="plain")])
        return Outcome(Context(draft.finish(body)))

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(each) for each in every(Sequence, context.program.body) if each.kind == "call"]


def _flattened(sequence: Sequence) -> Sequence:
    """As far down as the returns lie."""
    flat = flatten(sequence)
    return replace(flat, children=tuple(map_bodies(c, _flattened) if returns(c) else c for c in flat.children))


def _temporaries(call: Sequence, sizes: Set[str], context: Context) -> list[str]:
    """Scalars that only the call uses, and writes first. Tests of the flag in between would hide that."""
    program = context.program
    elsewhere = splice(program.body, call.id, [])
    taken = {*program.arguments, *sizes, *mentioned(elsewhere), *written(elsewhere), *context.liveness.before[call.id]}
    taken.update(loop.var for loop in every(Loop, call))
    taken.update(name for root in (elsewhere, call) for each in every(Sequence, root) for name in each.locals)
    return sorted(name for name in written(call) - taken if not program.containers[name].shape)
