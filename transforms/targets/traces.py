"""What is kept of each step as it is applied, so that it can be recorded later with no replay."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Container, Loop, Node, Program
from sdfgtool.ir.tree import children, touched, written
from sdfgtool.transforms.catalog import Description, Field
from sdfgtool.transforms.recipe import step_as_json
from sdfgtool.transforms.step import AccessNode, Step
from sdfgtool.transforms.targets import places
from sdfgtool.transforms.targets.legend import Entry, Place
from sdfgtool.transforms.targets.survey import Survey


@dataclass(frozen=True)
class Made:
    """The elements and transients that a step added. It holds no more of the program, as there may be thousands."""

    roots: tuple[Node, ...]
    transients: tuple[str, ...]
    containers: Mapping[str, Container]
    arguments: tuple[str, ...]
    ids: range
    private_ids: range

    def has(self, key: int | str) -> bool:
        return key in self.transients if isinstance(key, str) else key in self.ids or key in self.private_ids

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.roots, self.containers, self.arguments, self.transients, self.has)


class TracedStep(dict[str, Any]):
    """A step as a history holds it. `tracked` are the ids and transients that it names, and `placed` the rest.

    The first step that tracks any has the program before it as its `base`. `nests` are those that it has changed,
    and `arrays` those that they write.
    """

    made: Made
    nests: tuple[Loop, ...]
    arrays: Mapping[str, Container]
    tracked: list[int | str]
    placed: dict[str, Entry]
    base: Program | None
    has_base: bool  # This step or an earlier one.

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def traced(
    description: Description, step: Step, before: Program, after: Program, earlier: Sequence[Mapping[str, Any]]
) -> TracedStep:
    found = TracedStep(step_as_json(description, step))
    found.made, (found.tracked, found.placed) = _made(before, after), _targets(description, step, found, before)
    found.nests = tuple(_changed_nests(after.body, before.body))
    outputs = (after.containers.get(name) for nest in found.nests for name in written(nest))
    found.arrays = {each.name: each for each in outputs if each and each.shape}
    had_base = bool(earlier) and getattr(earlier[-1], "has_base", False)
    found.base, found.has_base = before if found.tracked and not had_base else None, had_base or bool(found.tracked)
    return found


def has_names(field: Field) -> bool:
    """Whether a word in the parameter that is a container's name means that container."""
    return field.kind in (Expr, str)


def _targets(
    description: Description, step: Step, entry: Mapping[str, Any], program: Program
) -> tuple[list[int | str], dict[str, Entry]]:
    roles = {field.name: getattr(step, field.name) for field in description.roles}
    nodes = [each for each in roles.values() if isinstance(each, Node)]
    tracked: list[int | str] = [node.id for node in nodes]
    placed: dict[str, Entry] = {}
    texts = (str(entry["parameters"][field.name]) for field in description.parameters if has_names(field))
    names = [name for text in texts for name in places.NAME.findall(text) if name in program.containers]
    for access in (each for each in roles.values() if isinstance(each, AccessNode)):
        names.append(access.container)
        if access.node in (others := places.access_nodes(access.container, nodes[0] if nodes else program.body)):
            nth = f"{access.container} {others.index(access.node) + 1} of {len(others)}"
            placed[str(access.node)] = Place("access", nth)
    if "order" in entry["parameters"] and nodes and isinstance(nodes[0], Loop):
        placed["(order)"] = Place("outline", outline := places.outline(nodes[0]))
        names = [name for name in names if name not in places.NAME.findall(outline)]
    if roles.get("first") and roles.get("last"):
        placed["(region)"] = Place("nests", str(places.nests_between(roles["first"], roles["last"], program)))
    counters = places.counters_around(nodes[0], program) if names and nodes else []
    for name in dict.fromkeys(names):
        if name in counters:
            placed[name] = Place("counter", str(counters.index(name)))
        elif name in program.arguments:
            placed[name] = Place("argument", places.argument_place(name, program))
        else:
            tracked.append(name)
    return tracked, placed


def _changed_children(node: Node, old: Node | None) -> list[tuple[Node, Node | None]]:
    """Each with the child of the old node that has its id."""
    others = children(old) if old else ()
    same = set(map(id, others))
    changed = [child for child in children(node) if id(child) not in same]
    by_id = {each.id: each for each in others} if changed else {}
    return [(child, by_id.get(child.id)) for child in changed]


def _changed_nests(node: Node, old: Node | None) -> Iterator[Loop]:
    for child, twin in _changed_children(node, old):
        yield from [child] if isinstance(child, Loop) else _changed_nests(child, twin)


def _made(before: Program, after: Program) -> Made:
    ids = range(before.last_id + 1, after.last_id + 1)
    private_ids = range(after.last_private_id, before.last_private_id)

    def new_in(node: Node, old: Node | None) -> Iterator[Node]:
        if node.id in ids or node.id in private_ids:
            yield node
            return
        for child, twin in _changed_children(node, old):
            yield from new_in(child, twin)

    roots = tuple(new_in(after.body, before.body)) if ids or private_ids else ()
    old, new = before.containers, after.containers
    declared = [*takewhile(lambda name: name not in old, reversed(new) if isinstance(new, dict) else ())][::-1]
    if len(old) + len(declared) < len(new):  # They were not added at the end.
        declared = [name for name in new if name not in old]
    used = set(declared).union(*[touched(root, new) for root in roots]) & new.keys()
    arguments = tuple(filter(used.__contains__, after.arguments)) if used else ()
    return Made(roots, tuple(declared), {name: new[name] for name in used}, arguments, ids, private_ids)
