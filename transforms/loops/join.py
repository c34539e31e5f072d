from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from sdfgtool.analysis.presburger import System
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.expr import Ref, substitute, without_ids
from sdfgtool.ir.nodes import Block, Loop, Sequence, Tasklet
from sdfgtool.ir.tree import describe, every, expressions, flatten, mentioned, path_to, splice
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopJoin(Step):
    """Extends a loop over the range of the next one, which carries on with the same statements. It undoes LoopSplit."""

    first: Loop
    second: Loop

    RESULTS = {"loop": "the joint loop"}

    def apply(self, context: Context) -> Outcome:
        first, second, program = self.first, self.second, context.program
        if (first.id, second.id) not in _neighbours(path_to(program.body, first.id)[-2]):
            raise Refused(f"{describe(second)} does not follow it directly")
        if runs_on_gpu(first) or runs_on_gpu(second):
            raise Refused("one of them runs on the GPU")
        if (
            first.step != second.step
            or poly(first.step).constant not in (1, -1)
            or poly(first.stop) != poly(second.start)
        ):
            raise Refused(f"{describe(second)} does not start where it stops, in steps of 1 or -1")
        is_alike = program.containers[first.var].dtype is program.containers[second.var].dtype
        if not is_alike or not _have_one_body(first, second):
            raise Refused("the two bodies are not the same tasklets")
        accesses = context.literal_dependences.accesses
        system, frames = System(accesses).within(accesses.entries[first.id][0]), accesses.frames
        lengths = (
            (poly(frames[each.id].stop) - frames[each.id].start) * direction(each.step) for each in (first, second)
        )
        if system.solvable(f"({' or '.join(f'{system.term(length)} < 0' for length in lengths)})"):
            raise Refused("one of the ranges may stop before it starts")
        joint = Loop(first.var, first.start, second.stop, first.body, first.step, id=first.id, source=first.source)
        body = splice(splice(program.body, second.id, []), first.id, [joint])
        return Outcome(Context(replace(program, body=body)), {"loop": first.id})

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        return [cls(*pair) for pair in joinable(context.program.body)]


def joinable(body: Sequence) -> list[tuple[Loop, Loop]]:
    pairs = (pair for sequence in every(Sequence, body) for pair in pairwise(sequence.children))
    return [(a, b) for a, b in pairs if isinstance(a, Loop) and isinstance(b, Loop) and _have_one_body(a, b)]


def _neighbours(parent: object) -> list[tuple[int, int]]:
    return list(pairwise(child.id for child in parent.children)) if isinstance(parent, Sequence) else []


def _have_one_body(first: Loop, second: Loop) -> bool:
    if first.var != second.var and (first.var in mentioned(second.body) or second.var in mentioned(first.body)):
        return False
    own = _assignments(first, first.var)
    return bool(own) and own == _assignments(second, first.var)


def _assignments(loop: Loop, var: str) -> list[str]:
    """Spelled with this variable, and so that 0.0 differs from -0.0. Empty unless tasklets are all that it has."""
    body = flatten(loop.body)
    operations = [each for child in body.children if isinstance(child, Block) for each in child.operations]
    if body.locals or not all(isinstance(child, Block) for child in body.children):
        return []
    if not all(type(each) is Tasklet for each in operations):
        return []
    return [
        repr(without_ids(substitute(expr, {loop.var: Ref(var)}))) for each in operations for expr in expressions(each)
    ]
