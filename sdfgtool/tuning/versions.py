"""The programs that settings make of one source, and the candidates that come next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from sdfgtool.ir.nodes import Loop, Node, Program, Sequence, Statement, While
from sdfgtool.ir.tree import children, flatten, ids_in, path_to, written
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.sizes import typical_sizes
from sdfgtool.optimize.optimizer import Optimized, optimize
from sdfgtool.optimize.target import Target
from sdfgtool.profiling.selection import nests_in
from sdfgtool.tuning.decisions import Alternative, Overruling
from sdfgtool.tuning.keys import keyed_nests, nest_key
from sdfgtool.tuning.knobs import DECISIONS, Change, Setting, updated
from sdfgtool.tuning.refinements import refined, refinements

_REMEMBERED = 4
_UNKNOWN_SHARE = 0.5  # Of the time, for a step that belongs to no hot nest.
_LONG_PROGRAM = 3000  # Elements. Running the optimizer again then takes as long as a build.


@dataclass(frozen=True)
class _Decided:
    optimized: Optimized
    alternatives: list[Alternative]


class Versions:
    """`plain` is what `optimize` makes of the program."""

    def __init__(self, program: Program, target: Target, progress: Callable[[str], None] = lambda text: None) -> None:
        self.program, self.target = program, target
        self._plain = self._decide((), progress)
        self.plain = self._plain.optimized
        self._recent: dict[Setting, _Decided] = {}

    def _decide(self, decisions: Setting, progress: Callable[[str], None] = lambda text: None) -> _Decided:
        steering = Overruling(decisions)
        target = replace(self.target, steering=steering, choices=steering.chosen(self.target.choices))
        optimized = optimize(self.program, target, progress)
        return _Decided(optimized, steering.alternatives(optimized.program, target.is_gpu))

    def _unrefined(self, setting: Setting) -> _Decided:
        decisions = tuple(pair for pair in setting if pair[0].kind in DECISIONS)
        if decisions:
            found = self._recent.pop(decisions, None) or self._decide(decisions)
            self._recent = dict([*self._recent.items(), (decisions, found)][-_REMEMBERED:])
        return self._recent.get(decisions, self._plain)

    @property
    def places_of_decisions(self) -> set[str]:
        return {knob.where for each in self._plain.alternatives for knob, _ in each.change.updates} - {""}

    def with_setting(self, setting: Setting) -> Optimized:
        return refined(self._unrefined(setting).optimized, setting, self.target)

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self.target.machine, typical_sizes(self.program, self.target.sizes)[0])

    def seconds(self, program: Program) -> dict[int, float]:
        """The model's, for each innermost loop and library node."""
        return {node: time.seconds for node, time in self._estimator.times(program).items()}

    def changes(self, setting: Setting, nests: tuple[int, ...], wanted: Iterable[int | None]) -> list[list[Change]]:
        """For each wanted one of the plain program's `nests`, which come hottest first. None is the whole program."""
        decided = self._unrefined(setting)
        program, slowness = decided.optimized.program, 1 + len(ids_in(self.plain.program.body)) / _LONG_PROGRAM
        regions = {each: self._statements(each, program) for each in nests}
        seconds = self.seconds(program) if nests else {}
        total = sum(seconds.values()) or 1
        found: dict[int | None, list[Change]] = {each: [] for each in wanted}
        for each in decided.alternatives:
            if (home := _home(each, regions, program)) in found:
                share = 1 if home is not None or not nests else min(each.seconds / total, 1) or _UNKNOWN_SHARE
                found[home].append(replace(each.change, priority=each.change.priority * share / slowness))
        for nest, region in regions.items():
            costs = [sum(seconds.get(node, 0) for node in ids_in(each)) for each in region]
            for statement, cost in zip(region, costs, strict=True):
                if nest in found and isinstance(statement, Loop | While):
                    own = refinements(statement, program, setting, self.target, seconds)
                    found[nest] += [replace(each, priority=each.priority * cost / (sum(costs) or 1)) for each in own]
        distinct = ({each.updates: each for each in changes}.values() for changes in found.values())
        return [[each for each in changes if updated(setting, each.updates) != setting] for changes in distinct]

    def _statements(self, nest_id: int, program: Program) -> tuple[Node, ...]:
        """What has become of the nest. If that is unclear, all that is new."""
        plain = self.plain.program
        if program is plain:
            return tuple(path_to(plain.body, nest_id)[-1:])
        if region := counterpart(plain, nest_id, program):
            return region
        own = nest_key(path_to(plain.body, nest_id)[-1], plain.containers)
        others = {key for key, _ in keyed_nests(plain.body, plain.containers)} - {own}
        return tuple(each for each in nests_in(program.body) if nest_key(each, program.containers) not in others)


def _home(alternative: Alternative, regions: Mapping[int, tuple[Node, ...]], program: Program) -> int | None:
    """The first nest that has some of its elements. If steps have replaced them all, one that writes what they did."""
    are_gone = alternative.ids.isdisjoint(ids_in(program.body))
    for nest, region in regions.items():
        if any(alternative.arrays & written(each) if are_gone else alternative.ids & ids_in(each) for each in region):
            return nest
    return None


def counterpart(old: Program, nest_id: int, new: Program) -> tuple[Statement, ...]:
    """The statements that stand in the nest's place in another version, if those around it seem to be the same."""

    def outline(statements: tuple[Statement, ...], program: Program) -> list[object]:
        arrays = ({name for name in written(each) if program.containers[name].shape} for each in statements)
        return list(zip(map(type, statements), arrays, strict=True))

    path = path_to(old.body, nest_id)
    bodies = [old.body, *(inner for outer, inner in pairwise(path) if not isinstance(outer, Sequence))]
    twin: Node = new.body
    for body, next_body in zip(bodies, (*bodies[1:], None), strict=True):
        assert isinstance(body, Sequence) and isinstance(twin, Sequence)
        ours, theirs = flatten(body).children, flatten(twin).children
        start = next(at for at, each in enumerate(ours) if nest_id in ids_in(each))
        stop = len(theirs) - (len(ours) - start - 1)
        around = (*ours[:start], *ours[start + 1 :]), (*theirs[:start], *theirs[stop:])
        if stop <= start or outline(around[0], old) != outline(around[1], new):
            return ()
        if ours[start].id == nest_id:
            return theirs[start:stop]
        holder, same = ours[start], theirs[start]
        places = [at for at, each in enumerate(children(holder)) if each is next_body]
        if stop > start + 1 or not places or type(same) is not type(holder) or places[0] >= len(children(same)):
            return ()
        twin = children(same)[places[0]]
    return ()
