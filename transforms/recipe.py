"""Recipes, in docc's format. Their form is checked in full before any step runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.transforms import known_keys
from sdfgtool.transforms.catalog import Description, Field, describe_step
from sdfgtool.transforms.known_keys import require_known
from sdfgtool.transforms.parameters import from_json, to_json
from sdfgtool.transforms.roles import ByResult, Role, parse_role
from sdfgtool.transforms.step import AccessNode, Step
from sdfgtool.transforms.targets.legend import Legend, parse_legend

VERSION = 2  # It added `targets`.
_NAME = "transformation_type"


@dataclass(frozen=True)
class Request:
    """One step of a recipe. `place` is how messages name it, and `alias` how later steps do.

    One that `starts` a recording knows nothing of the steps before it.
    """

    place: str
    description: Description
    roles: Mapping[str, Role]
    parameters: Mapping[str, Any]
    alias: str | None = None
    legend: Legend = dataclasses.field(default_factory=dict)
    starts: bool = False


def parse_recipe(document: Any, source: str) -> list[Request]:
    steps = document["sequence"] if isinstance(document, dict) and "sequence" in document else document
    if steps is not document:
        require_known(document, known_keys.OF_RECIPE, f"{source}: a recipe has no key")
    if not isinstance(steps, list):
        is_program = isinstance(document, dict) and {"root", "nodes", "body"} & document.keys()
        raise InvalidRecipe(
            f"{source}: {'this is a program, not a recipe' if is_program else 'a recipe is an array of steps'}"
        )
    requests: list[Request] = []
    problems = []
    aliases: dict[str, Description | None] = {}
    for number, entry in enumerate(steps, 1):
        place = f"{source}, step {number}"
        entry = entry if isinstance(entry, dict) else {}
        description = None
        try:
            if not isinstance(name := entry.get(_NAME), str):
                misspelled = [key for key in entry if key != _NAME and suggestion(str(key), [_NAME])]
                require_known(misspelled, [_NAME], "a step has no key")
                raise InvalidRecipe("a step is an object with a transformation_type")
            _require_version(entry.get("version", VERSION))
            description = describe_step(name)
            place += f" ({name})"
            requests.append(_request(entry, place, description, aliases))
        except InvalidRecipe as error:
            problems.append(f"{place}: {error}")
        if isinstance(entry.get("as"), str):
            aliases[entry["as"]] = description
    if problems:
        raise InvalidRecipe("\n".join(problems))
    return [replace(each, starts=True) for each in requests[:1]] + requests[1:]


def _require_version(version: Any) -> None:
    if type(version) is not int:
        raise InvalidRecipe("version must be an integer")
    if version > VERSION:
        raise InvalidRecipe(
            f"the recipe has format version {version}, but this sdfgtool reads up to {VERSION}; upgrade it"
        )


def _request(
    entry: dict[str, Any], place: str, description: Description, aliases: Mapping[str, Description | None]
) -> Request:
    subgraph = _object(entry, "subgraph")
    require_known(entry, known_keys.of_step(description), "it has no key")
    require_known(_object(entry, "parameters"), known_keys.of_parameters(description), "it has no parameter")
    positions = [str(position) for position in range(len(description.roles))]
    for key in (key for key in subgraph if key not in positions):
        taken = ", ".join(f'"{at}" ({field.name})' for at, field in enumerate(description.roles))
        raise InvalidRecipe(f'its subgraph has no role "{key}"; it takes {taken or "none"}')
    given = entry | _object(entry, "parameters")  # Older recipes keep parameters beside the step's name.
    roles = {}
    for position, field in enumerate(description.roles):
        if (role := subgraph.get(str(position), _older_role(entry, field))) is not None:
            roles[field.name] = _role(role, position, aliases)
        elif field.is_required:
            raise InvalidRecipe(f'its subgraph lacks the role "{position}", the {field.name.replace("_", " ")}')
    if not isinstance(alias := entry.get("as"), str | None):
        raise InvalidRecipe('"as" must be text')
    parameters = {field.name: _parameter(field, given) for field in description.parameters}
    legend = parse_legend(_object(entry, "targets"))
    return Request(place, description, roles, parameters, alias, legend, "version" in entry)


def _older_role(entry: dict[str, Any], field: Field) -> Any:
    """The Einsum steps, and older recipes, name elements beside the step's name."""
    if field.kind is AccessNode and "container" in entry:
        return {"container": entry["container"]}
    keys = (f"{field.name}_element_id", field.name)
    return next(({"element_id": entry[key]} for key in keys if key in entry), None)


def _object(entry: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(value := entry.get(key) or {}, dict):
        raise InvalidRecipe(f"{key} must be an object")
    return value


def _role(entry: Any, position: int, aliases: Mapping[str, Description | None]) -> Role:
    try:
        role = parse_role(entry)
    except InvalidRecipe as error:
        raise InvalidRecipe(f"role {position}: {error}") from None
    if isinstance(role, ByResult):
        if role.step not in aliases:
            raise InvalidRecipe(f'no earlier step has "as": "{role.step}"{suggestion(role.step, aliases)}')
        if (maker := aliases[role.step]) and role.result not in maker.step.RESULTS:
            raise InvalidRecipe(
                f"{maker.name} has no result {role.result}; it has {', '.join(maker.step.RESULTS) or 'none'}"
            )
    return role


def _parameter(field: Field, given: Mapping[str, Any]) -> Any:
    if field.name not in given:
        if field.is_required:
            raise InvalidRecipe(f"the parameter {field.name} is missing: {field.meaning}")
        return field.default
    return from_json(field, given[field.name])


def step_as_json(description: Description, step: Step) -> dict[str, Any]:
    """With its elements by id, ready to be replayed alone."""
    subgraph = {}
    for position, field in enumerate(description.roles):
        if isinstance(element := getattr(step, field.name), AccessNode):
            subgraph[str(position)] = (
                {"container": element.container} if element.node is None else {"element_id": element.node}
            )
        elif element is not None:
            subgraph[str(position)] = {"element_id": element.id}
    parameters = {field.name: to_json(getattr(step, field.name)) for field in description.parameters}
    return {"transformation_type": description.name, "subgraph": subgraph, "parameters": parameters}
