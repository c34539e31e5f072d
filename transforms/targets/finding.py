"""Restates a recorded step in the ids and names of the program that it is replayed on.

An element is looked for where it first appeared, and is followed by its id from there. So steps in between may change
it in any way, and all that a step made can only be found in what that step makes now.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import ids_in, path_to
from sdfgtool.transforms.catalog import Field
from sdfgtool.transforms.parameters import from_json, to_json
from sdfgtool.transforms.recipe import Request
from sdfgtool.transforms.roles import ByContainer, ById, Role, element
from sdfgtool.transforms.targets import places
from sdfgtool.transforms.targets.legend import Place
from sdfgtool.transforms.targets.matching import Sketch, TargetLost, edited_loop, lost, same_elements, shown
from sdfgtool.transforms.targets.survey import Survey
from sdfgtool.transforms.targets.traces import Made, has_names


class _Base:
    """The program as the first step that names an element finds it."""

    def __init__(self, program: Program) -> None:
        self.program, self.survey = program, Survey.of(program)

    @cached_property
    def simplified(self) -> Survey:
        """Loops and operations keep their ids in it, and lose most of what differs between exports."""
        from sdfgtool.transforms.graph.simplify import simplify

        return Survey.of(simplify(self.program).program, ids_in(self.program.body).__contains__)


class Finder:
    """For one recording. `made` has what the steps with an alias made; None for one that was skipped."""

    def __init__(self, remarks: list[str]) -> None:
        self.made: dict[str, tuple[str, Made | None]] = {}
        self._remarks = remarks
        self._base: _Base | None = None
        self._found: dict[tuple[str, Sketch], int | str] = {}
        self._owners: dict[int | str, tuple[str, Sketch]] = {}

    def restated(self, request: Request, program: Program) -> Request:
        """Raises TargetLost."""
        legend = request.legend
        if not self._base and any(isinstance(entry, Sketch) for entry in legend.values()):
            self._base = _Base(program)
        kinds, roles = {field.name: field.kind for field in request.description.roles}, dict(request.roles)
        nodes: dict[str, Node] = {}
        for name, role in roles.items():
            if isinstance(role, ById) and isinstance(sketch := legend.get(key := str(role.element_id)), Sketch):
                nodes[name] = self._node(key, sketch, kinds[name], request, program)
                roles[name] = ById(nodes[name].id)
        first = nodes.get(next(iter(roles), ""))
        names = self._names(request, first, program)
        for name in roles.keys() - nodes.keys():
            roles[name] = _access(roles[name], request, names, first or program.body)
        if isinstance(region := legend.get("(region)"), Place) and {"first", "last"} <= nodes.keys():
            _require_no_more_nests(region, nodes["first"], nodes["last"], program)
        parameters = {each.name: _parameter(each, request, names, first) for each in request.description.parameters}
        return replace(request, roles=roles, parameters=parameters)

    def _node(self, key: str, sketch: Sketch, kind: type, request: Request, program: Program) -> Node:
        found = self._find(key, sketch, request)
        if not isinstance(found, int) or not path_to(program.body, found):
            raise TargetLost(f"{_named(key, sketch)} is gone: an earlier step has removed it")
        try:
            node = element(program, found, kind)
        except InvalidRecipe as error:
            raise TargetLost(f"{_named(key, sketch)} has changed: {error}") from None
        assert isinstance(node, Node)
        return node

    def _names(self, request: Request, first: Node | None, program: Program) -> dict[str, str]:
        """For those that the step still has: it may have been edited by hand."""
        texts = [str(to_json(request.parameters[each.name])) for each in request.description.parameters]
        texts += [role.name for role in request.roles.values() if isinstance(role, ByContainer)]
        texts += [each.text for each in request.legend.values() if isinstance(each, Place) and each.kind == "access"]
        found = {}
        for name in dict.fromkeys(name for text in texts for name in places.NAME.findall(text)):
            match request.legend.get(name):
                case Sketch() as sketch:
                    found[name] = str(self._find(name, sketch, request))
                case Place("argument", place):
                    found[name] = _argument(name, place, program)
                case Place("counter", level) if first:
                    if len(counters := places.counters_around(first, program)) <= int(level):
                        raise TargetLost(f"the loop over {name} around its target is gone")
                    found[name] = counters[int(level)]
        return found

    def _find(self, key: str, sketch: Sketch, request: Request) -> int | str:
        if (key, sketch) not in self._found:
            found = self._search(key, sketch, request)
            other = self._owners.setdefault(found, (key, sketch))
            if other[0] != key and other[1].maker == sketch.maker:
                raise TargetLost(f"{_named(key, sketch)} is gone, or has become one with the target {other[0]}")
            self._found[key, sketch] = found
        return self._found[key, sketch]

    def _search(self, key: str, sketch: Sketch, request: Request) -> int | str:
        assert self._base
        survey = self._made_by(key, sketch) if sketch.maker else self._base.survey
        found = same_elements(sketch, survey)
        if not found and not sketch.maker and len(simpler := same_elements(sketch, self._base.simplified)) == 1:
            found = simpler
        if len(found) == 1:
            return found[0].key
        if not found and (loop := edited_loop(sketch, survey)):
            note = f"{_named(key, sketch)} has been edited, and is now {shown(loop, survey)}"
            self._remarks.append(f"warning: {request.place}: {note}")
            return loop.key
        raise TargetLost(f"{_named(key, sketch)} {lost(sketch, survey, found)}")

    def _made_by(self, key: str, sketch: Sketch) -> Survey:
        if sketch.maker not in self.made:
            raise TargetLost(f'{_named(key, sketch)} comes from a step with "as": "{sketch.maker}", which is missing')
        place, made = self.made[sketch.maker]
        if not made:
            raise TargetLost(f"it depends on {place.rpartition(', ')[2]}, which was skipped")
        return made.survey


def _named(key: str, sketch: Sketch) -> str:
    return f"its target {key}, the {sketch},"


def _argument(name: str, place: str, program: Program) -> str:
    if name in program.arguments:
        return name
    for other in program.arguments:
        if places.argument_place(other, program) == place:
            return other
    raise TargetLost(f"the argument {name} is gone{suggestion(name, program.arguments)}")


def _access(role: Role, request: Request, names: Mapping[str, str], root: Node) -> Role:
    if isinstance(role, ByContainer):
        return ByContainer(names.get(role.name, role.name))
    place = request.legend.get(str(role.element_id)) if isinstance(role, ById) else None
    if not isinstance(place, Place) or place.kind != "access":
        return role
    name, nth, _, count = place.text.split()
    nodes = places.access_nodes(name := names.get(name, name), root)
    if int(nth) <= len(nodes) == int(count):
        return ById(nodes[int(nth) - 1])
    if count != "1":
        raise TargetLost(f"its access node is ambiguous: {name} had {count} there, and now has {len(nodes)}")
    return ByContainer(name)


def _require_no_more_nests(region: Place, first: Node, last: Node, program: Program) -> None:
    if region.kind == "nests" and (count := places.nests_between(first, last, program)) > int(region.text):
        raise TargetLost(f'its region had {region.text} nests and now has {count}; remove "(region)" to take them all')


def _parameter(field: Field, request: Request, names: Mapping[str, str], first: Node | None) -> Any:
    value, outline = request.parameters[field.name], request.legend.get("(order)")
    if field.name == "order" and isinstance(outline, Place) and isinstance(first, Loop):
        return places.order_for(first, value, outline.text, names)
    if not has_names(field) or not isinstance(value, str | Expr) or all(old == new for old, new in names.items()):
        return value
    return from_json(field, places.renamed(to_json(value), names))
