"""Which iterations touch the same element: exact where accesses are affine, cautious elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, product

from sdfgtool.analysis.accesses import OUTSIDE, Access, Accesses, collect, variable_of
from sdfgtool.analysis.delinearize import Index, common_indices
from sdfgtool.analysis.forwarding import forward_scalars
from sdfgtool.analysis.pairing import meetings
from sdfgtool.analysis.pinning import never_meet
from sdfgtool.analysis.presburger import System, TooHard
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.effects import queue_name
from sdfgtool.ir.expr import Ref, names
from sdfgtool.ir.nodes import Loop, Program
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, path_to


@dataclass(frozen=True)
class Dependence:
    """Two instances that may touch one element, one of them writing it. If `exact`, they really do."""

    first: Access
    second: Access
    exact: bool
    _system: System = field(repr=False)
    _index: Index = field(repr=False)

    @property
    def container(self) -> str:
        return self.first.ref.name

    @property
    def commutes(self) -> bool:
        """Whether both are updates with one operator, which give the same in either order, rounding apart."""
        return self.first.update is not None and self.first.update == self.second.update

    def __str__(self) -> str:
        if self.first.ref == OUTSIDE:
            first, second = describe(self.first.node), describe(self.second.node)
            return f"{second} acts outside the program, and so does {first} in another iteration"
        if self.exact:
            try:
                return self._witness()
            except TooHard:
                pass
        first, second = (
            f"{describe(access.node)} {_verb(access)} {spell(access.ref)}" for access in (self.first, self.second)
        )
        return f"{second} and, in another iteration, {first}; these cannot be proven to be different elements"

    def _witness(self) -> str:
        system = self._system
        loops = [
            [frame for frame in access.scope.frames if frame.loop is not None] for access in (self.first, self.second)
        ]
        counters = [system.term(Ref(frame.atom), side) for side in (0, 1) for frame in loops[side]]
        values = iter(system.example([*counters, *map(system.term, self._index)]))
        first, second = (", ".join(f"{variable_of(f.atom)}={next(values)}" for f in frames) for frames in loops)
        element = self.container + (f"[{', '.join(map(str, values))}]" if self._index else "")
        return f"iteration ({second}) {_verb(self.second)} {element}, which ({first}) {_verb(self.first)}"


def _verb(access: Access) -> str:
    return "writes" if access.is_write else "reads"


class Dependences:
    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self._body = accesses, accesses.program.body
        self._groups: dict[tuple[int, str], dict[Access, Index]] = {}

    @cached_property
    def loops(self) -> dict[int, Loop]:
        return {loop.id: loop for loop in every(Loop, self._body)}

    @classmethod
    def of(cls, program: Program) -> Dependences:
        """For the program without its scalar temporaries, where updates show as such."""
        return cls(collect(forward_scalars(program)))

    def rescheduled(self, program: Program) -> Dependences:
        """For a program that differs only in the kinds and schedules of its loops."""
        other = Dependences(self.accesses)
        other._body, other._groups = program.body, self._groups
        return other

    def find(
        self,
        loop: Loop,
        order: str = "<",
        among: Callable[[Access, Access], bool] = lambda first, second: True,
        trust: bool = True,
        sampled: bool = False,
    ) -> Iterator[Dependence]:
        """The dependences inside one execution of the loop.

        `order` says, for the loop and those perfectly nested in it, whether `first` runs in an earlier iteration (`<`),
        a later one (`>`), the same (`=`) or any (`*`). With `trust`, a map's promise settles what analysis cannot.
        If `sampled`, of the pairs between two sets of like accesses only enough are looked at to name each access.
        """
        by_container: dict[str, list[Access]] = defaultdict(list)
        for access in self.accesses.ordered_in(loop):
            by_container[access.ref.name].append(access)
        if trust and order == "<" and loop.proven and loop.kind != "for":
            by_container = {name: group for name, group in by_container.items() if not _is_proven(group, loop)}
        for name, group in by_container.items():
            depth = group[0].depth_of(loop.id) or 0
            if not any(each.is_write for each in group) or all(_kept_apart(a, a, depth, order) for a in group):
                continue
            if (loop.id, name) not in self._groups:
                self._groups[loop.id, name] = common_indices(group, self.accesses)
            indices = self._groups[loop.id, name]
            answers: dict[tuple[Index, Index, int, int], Dependence | None] = {}
            for one, other in meetings(indices, self.accesses, depth, order):
                if _kept_apart(one.model, other.model, depth, order):
                    continue
                question = (one.element, other.element, id(one.model.scope), id(other.model.scope))
                for first, second in (_covering if sampled else product)(one.members, other.members):
                    if not among(first, second):
                        continue
                    if question not in answers:
                        models = {one.model: one.element, other.model: other.element}
                        answers[question] = self._test(one.model, other.model, models, depth, order)
                    if not (answer := answers[question]):
                        break
                    found = replace(answer, first=first, second=second)
                    if not found.exact and trust and self._is_declared_independent(found, depth, order):
                        break
                    yield found

    def conflict_in_map(self, loop: Loop) -> Dependence | None:
        """A proven conflict between iterations that the loop's kind declares independent."""
        undeclared = self.find(loop, among=lambda first, _: first.ref.name not in loop.reductions, sampled=True)
        return next((dependence for dependence in undeclared if dependence.exact), None)

    def lead(self, first: Loop, second: Loop, shared: int, later: bool = False) -> int | Dependence | None:
        """How far the variable of `first` can be ahead of that of `second` in iterations that depend on each other.

        The loops lie side by side, or are one, and agree in their outermost `shared` loops. With `later`, `second`
        runs in a later iteration of the next loop around them. Gives None if nothing depends, and the
        dependence if its lead has no bound.
        """
        leads = []
        sides = self.accesses.ordered_in(first), self.accesses.ordered_in(second)
        for name in sorted({access.ref.name for access in sides[0]} & {access.ref.name for access in sides[1]}):
            sources, sinks = ([access for access in side if access.ref.name == name] for side in sides)
            indices = common_indices([*sources, *sinks], self.accesses)
            for source, sink in product(sources, sinks):
                if not (source.is_write or sink.is_write) or _kept_apart(source, sink, shared, "<"):
                    continue
                if found := self._test(source, sink, indices, shared, "<" * later):
                    counters = (source.counter_of(first.id), sink.counter_of(second.id))
                    try:
                        lead = found._system.highest(" - ".join(map(found._system.term, counters, (0, 1))))
                    except TooHard:
                        lead = None
                    if lead is None:
                        return found
                    leads.append(lead)
        return max(leads, default=None)

    def _test(
        self, first: Access, second: Access, indices: dict[Access, Index], depth: int, order: str
    ) -> Dependence | None:
        frames = first.scope.frames[depth:]
        pairs = list(zip(indices[first], indices[second], strict=True))
        if never_meet([left for left, right in pairs if left == right], frames, order, depth, self.accesses):
            return None
        system = System(self.accesses, depth).within(first.scope, 0).within(second.scope, 1)
        for left, right in pairs:
            system.require(f"{system.term(left, 0)} = {system.term(right, 1)}")
        together = "=" * max(_private_depth(first) - depth, 0)
        for frame, relation in (*zip(frames, order, strict=False), *zip(frames, together, strict=False)):
            if relation != "*":
                sides = [system.term(Ref(frame.atom), side) for side in (0, 1)][:: direction(frame.step)]
                system.require(relation.join(sides))
        try:
            return Dependence(first, second, system.exact, system, indices[first]) if system.solvable() else None
        except TooHard:
            return Dependence(first, second, False, system, indices[first])

    def _is_declared_independent(self, found: Dependence, depth: int, order: str) -> bool:
        """Whether the loop that would carry the dependence is declared not to."""
        level = len(order) - len(order.lstrip("="))
        is_stream = queue_name(found.first.node) == found.container  # Any iteration may push.
        if order[level : level + 1] not in ("<", ">") or is_stream:
            return False
        carrier = next(reversed(path_to(self._body, found.first.scope.frames[depth + level].loop or 0)), None)
        if not any(self._moves(access, depth + level) for access in (found.first, found.second)):
            return False  # Only a condition could keep the iterations apart, as in `if A[i] > 0: s += 1`.
        return isinstance(carrier, Loop) and carrier.kind != "for" and found.container not in carrier.reductions

    def _moves(self, access: Access, depth: int) -> bool:
        """Whether the iterations of the loop at this depth may reach different elements."""
        inner = access.scope.frames[depth + 1 :]
        ranges = (expr for frame in inner for expr in (frame.start, frame.stop, frame.step))
        atoms = names(access.offset, *access.index, *access.strides, *ranges) - {frame.atom for frame in inner}
        return any(self.accesses.depths.get(atom, 0) > depth for atom in atoms)


def _covering(firsts: list[Access], seconds: list[Access]) -> Iterator[tuple[Access, Access]]:
    if len(firsts) < len(seconds):
        return zip(cycle(firsts), seconds, strict=False)
    return zip(firsts, cycle(seconds), strict=False)


def _is_proven(group: list[Access], loop: Loop) -> bool:
    """A loop's proof covers a scalar only while each iteration has its own, which a step elsewhere can change."""
    if group[0].ref.name in loop.reductions:
        return False
    return all(not each.ref.is_scalar or _private_depth(each) > (each.depth_of(loop.id) or 0) for each in group)


def _private_depth(access: Access) -> int:
    """How many loops must be in the same iteration for the container to be the same one."""
    return 0 if access.private_to is None else (access.depth_of(access.private_to) or 0) + 1


def _kept_apart(first: Access, second: Access, depth: int, order: str) -> bool:
    if first.private_to != second.private_to:
        return True
    return any(relation in "<>" for relation in order[: max(_private_depth(first) - depth, 0)])
