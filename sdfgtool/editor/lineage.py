"""Which nests of a later version of a program came from which of an earlier one, and by which steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sdfgtool.errors import SdfgError
from sdfgtool.formats.text.writer import header, listing, statement
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Effect, If, Jump, Loop, Node, Operation, Program, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import children, ids_in, mentioned, written
from sdfgtool.profiling.selection import nests_in, next_level, perfect_nest
from sdfgtool.transforms.history import history_of
from sdfgtool.transforms.recipe import parse_recipe
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.shorthand import spell_shorthand


@dataclass(eq=False)
class Change:
    """Nests that belong together: fusion joins them, and distribution parts them. `steps` are by their number."""

    before: list[Node] = field(default_factory=list)
    after: list[Node] = field(default_factory=list)
    steps: dict[int, str] = field(default_factory=dict)
    heir: Change | None = None  # That it has been joined with.

    @property
    def is_changed(self) -> bool:
        return list(map(_spelled, self.before)) != list(map(_spelled, self.after))


@dataclass(frozen=True)
class Lineage:
    """`other_steps` have changed no nest. Unless it `is_traced`, nests are matched by the arrays that they write."""

    changes: list[Change]
    other_steps: list[str]
    is_traced: bool


def lineage_of(stops: Sequence[tuple[Program, str]]) -> Lineage:
    """From the first program to the last. Each comes with the edit by hand that has led to it, if one has."""
    tracer, is_traced = _Tracer(stops[0][0], stops[-1][0]), True
    for (earlier, _), (program, edit) in pairwise(stops):
        if edit:
            tracer.advance(program, edit)
            continue
        with suppress(SdfgError):  # Such as a plug-in that is not installed here.
            tracer.follow(_steps_between(earlier, program))
        if not _reads_alike(tracer.program, program):
            is_traced = False
            tracer.advance(program, "", keeps_ids=False)
    return Lineage(tracer.changes(), tracer.other_steps, is_traced)


def _reads_alike(one: Program, other: Program) -> bool:
    """A file that was copied or moved has other source places."""
    return one == other or listing(one)[0] == listing(other)[0]


def _steps_between(earlier: Program, later: Program) -> Sequence[Mapping[str, Any]]:
    past, longer = history_of(earlier), history_of(later)
    is_ancestor = longer.steps[: len(past.steps)] == past.steps and _reads_alike(longer.origin, past.origin)
    return longer.steps[len(past.steps) :] if is_ancestor else ()


class _Tracer:
    def __init__(self, first: Program, last: Program) -> None:
        ends = [{_frame(nest) for nest in nests_in(each.body)} for each in (first, last)]
        wide = {_frame(nest) for each in (first, last) for nest in nests_in(each.body) if len(next_level(nest)) > 1}
        self.frames = ends[0] & ends[1] & wide - {None}
        self.program, self.count = first, 0
        self.nests = [(nest, Change([nest])) for nest in self.nests_of(first)]
        self.all = [change for _, change in self.nests]
        self.other_steps: list[str] = []

    def nests_of(self, program: Program) -> Iterator[Node]:
        """A time loop that both versions have would hide which of its nests have changed."""
        for nest in nests_in(program.body):
            yield from next_level(nest) if self.frames and _frame(nest) in self.frames else [nest]

    def follow(self, steps: Sequence[Mapping[str, Any]]) -> None:
        waiting = iter(steps)

        def after_each(_: object, program: Program) -> None:
            step = next(waiting)
            roles = (step.get("subgraph") or {}).values()
            self.advance(program, spell_shorthand(step), [role.get("element_id") for role in roles])

        replay(self.program, parse_recipe([dict(step) for step in steps], "history"), after_each=after_each)

    def advance(self, program: Program, label: str, targets: Sequence[int] = (), keeps_ids: bool = True) -> None:
        """All that a step with targets changes belongs together. Other steps may change each nest by itself."""
        waiting: dict[Hashable, list[tuple[Node, Change]]] = defaultdict(list)
        for nest, change in self.nests:
            waiting[nest.id if keeps_ids else _spelled(nest)].append((nest, change))
        self.nests, made = [], []
        for nest in self.nests_of(program):
            twins = waiting[nest.id if keeps_ids else _spelled(nest)]
            if twins and (twins[0][0] is nest or _spelled(twins[0][0]) == _spelled(nest)):
                self.nests.append((nest, twins.pop(0)[1]))
            else:
                made.append((nest, Change()))
                self.nests.append(made[-1])
        self.all += (change for _, change in made)
        gone = [each for twins in waiting.values() for each in twins]
        involved = gone + made or [each for each in self.nests if not ids_in(each[0]).isdisjoint(targets)]
        if targets:
            _join(change for _, change in involved)
        else:
            _match(gone, made, self.program, program, keeps_ids)
        self.program, self.count = program, self.count + 1
        for _, change in involved if label else ():
            change.steps[self.count] = label
        self.other_steps += [label] * bool(label and not involved)

    def changes(self) -> list[Change]:
        found: dict[Change, Change] = defaultdict(Change)
        for change in self.all:
            found[_root(change)].before += change.before
            found[_root(change)].steps |= change.steps
        for nest, change in self.nests:
            found[_root(change)].after.append(nest)
        return [each for each in found.values() if each.before or each.after]


def _root(change: Change) -> Change:
    passed = []
    while change.heir:
        passed.append(change)
        change = change.heir
    for each in passed:
        each.heir = change
    return change


def _join(changes: Iterable[Change]) -> None:
    for earlier, later in pairwise(dict.fromkeys(map(_root, changes))):
        earlier.heir = later


def _match(
    gone: list[tuple[Node, Change]], made: list[tuple[Node, Change]], old: Program, new: Program, keeps_ids: bool
) -> None:
    """By common elements, else by common outputs. A nest with neither has joined or left those that read its output."""

    def outputs(nest: Node) -> frozenset[str]:
        declared = (old.containers.get(name) or new.containers[name] for name in written(nest))
        return frozenset(each.name for each in declared if each.shape)

    marks: list[Callable[[Node], frozenset[Any]]] = [ids_in, outputs] if keeps_ids else [outputs]
    lone = {change for _, change in gone + made}
    for mark in marks:
        of_made, unmatched = [(mark(nest), change) for nest, change in made], set(lone)
        for nest, change in gone:
            own = mark(nest)
            for other in (other for theirs, other in of_made if not own.isdisjoint(theirs)):
                if change in unmatched or other in unmatched:
                    _join((change, other))
                    lone -= {change, other}
    for side in (gone, made):
        for at, (nest, change) in enumerate(side):
            if change in lone:
                own = outputs(nest)
                readers = (other for reader, other in side[at + 1 :] if not own.isdisjoint(mentioned(reader)))
                _join((change, next(readers, change)))


def _frame(nest: Node) -> tuple[str, ...] | None:
    if isinstance(nest, While):
        return (header(nest),)
    loops = perfect_nest(nest) if isinstance(nest, Loop) else []
    return tuple(map(header, loops)) if loops and all(loop.kind == "for" for loop in loops) else None


def _spelled(node: Node) -> tuple[Any, ...]:
    """As the text form has it, without ids and states."""

    def inside() -> tuple[Any, ...]:
        return tuple(part for child in children(node) for part in _spelled(child))

    match node:
        case Loop() | While():
            return remembered(node, {}, _spelled, lambda: (header(node), inside()))
        case If():
            return tuple(zip(map(spell, node.conditions), map(_spelled, node.bodies), strict=False))
        case Jump():
            return (node.kind,)
    return (statement(node),) if isinstance(node, Operation | Effect) else inside()
