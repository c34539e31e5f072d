"""Whether a loop is parallel, a reduction, or carries a dependence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sdfgtool.analysis.accesses import Access
from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.dependences import Dependence, Dependences
from sdfgtool.analysis.presburger import TooHard
from sdfgtool.ir.algebra import INTEGER_DIVISIONS
from sdfgtool.ir.effects import shared_effect
from sdfgtool.ir.expr import Op, subexpressions
from sdfgtool.ir.nodes import Loop, Program, While
from sdfgtool.ir.tree import describe, early_exit

_PLAIN = 8  # Questions up to this intricacy are always asked.
_PATIENCE = 40_000  # For the others, in squares of their intricacy: a second or two.


@dataclass(frozen=True)
class Verdict:
    """`containers` are those that are reduced, or the one that carries the dependence, which `reason` spells out.

    Unless `proven`, the dependence could only not be ruled out, or the loop is taken at its word.
    """

    kind: Literal["parallel", "reduction", "carried"]
    containers: tuple[str, ...] = ()
    reason: str = ""
    proven: bool = True


class Verdicts:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._found: dict[int, Verdict] = {}
        self._intricacies: dict[int, int] = {}
        self._patience = _PATIENCE

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences.of(self._program)

    def of(self, loop: Loop | While) -> Verdict:
        if loop.id not in self._found:
            self._found[loop.id] = self._judged(loop)
        return self._found[loop.id]

    def _judged(self, loop: Loop | While) -> Verdict:
        if isinstance(loop, While):
            return Verdict("carried", (), "each iteration decides whether there is another")
        if jump := early_exit(loop):
            return Verdict("carried", (), f"a {jump.kind} (id {jump.id}) can end it early")
        if shared := shared_effect(loop):
            return Verdict("carried", shared.streams, shared.reason)
        try:
            return self._by_dependences(self.dependences.loops[loop.id])
        except TooHard:
            if loop.kind == "for":
                return Verdict("carried", (), "its ranges are too intricate to rule a dependence out", proven=False)
            return Verdict("reduction" if loop.kind == "reduce" else "parallel", loop.reductions, proven=False)

    def _by_dependences(self, loop: Loop) -> Verdict:
        asked: set[object] = set()
        reserve = max(self._patience - _PATIENCE // 4, 0)

        def affordable(first: Access, second: Access) -> bool:
            if (question := (first.index, second.index, id(first.scope), id(second.scope))) not in asked:
                asked.add(question)
                if effort := max(self._intricacy(first) + self._intricacy(second) - _PLAIN, 0) ** 2:
                    if self._patience - effort < reserve:
                        raise TooHard
                    self._patience -= effort
            return True

        shared = None
        for found in self.dependences.find(loop, among=affordable):
            if not found.commutes:
                # Finding an example takes far longer than finding that there is one.
                has_example = found.exact and self._intricacy(found.first) + self._intricacy(found.second) <= _PLAIN
                reason = str(found) if has_example or not found.exact else _in_general(found)
                return Verdict("carried", (found.container,), reason, found.exact)
            shared = found.container
        if shared is None:
            return Verdict("parallel")
        if (reductions := concurrency(loop, self.dependences)).obstacle:
            return Verdict("carried", (shared,), reductions.obstacle)
        return Verdict("reduction", tuple(dict.fromkeys(each.container for each in reductions.reductions)))

    def _intricacy(self, access: Access) -> int:
        """The case distinctions and quotients that isl has to deal with."""
        if (key := id(scope := access.scope)) not in self._intricacies:
            exprs = (*scope.guards, *(end for frame in scope.frames for end in (frame.start, frame.stop)))
            inside = (part for expr in exprs for part in subexpressions(expr) if isinstance(part, Op))
            self._intricacies[key] = sum(part.op in ("min", "max", "or", *INTEGER_DIVISIONS) for part in inside)
        return self._intricacies[key]


def _in_general(found: Dependence) -> str:
    later, earlier = ("writes" if access.is_write else "reads" for access in (found.second, found.first))
    return f"{describe(found.second.node)} {later} an element of {found.container} that an earlier iteration {earlier}"
