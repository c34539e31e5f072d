"""A step on one line, as `transform -t` takes it: `LoopTiling i tile_size=32`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.transforms.catalog import Field, describe_step
from sdfgtool.transforms.step import AccessNode

_TRUTHS = {"true": True, "false": False}


def parse_shorthand(text: str) -> dict[str, Any]:
    """The step as a recipe would hold it."""
    try:
        name, *words = shlex.split(text) or [""]
    except ValueError as error:
        raise InvalidRecipe(str(error).lower()) from None
    description = describe_step(name)
    roles = [word for word in words if "=" not in word]
    if len(roles) > len(description.roles):
        taken = ", ".join(role.name for role in description.roles)
        raise InvalidRecipe(f"{name} takes {f'the roles {taken}' if taken else 'no roles'}; parameters are NAME=VALUE")
    step: dict[str, Any] = {"transformation_type": name, "parameters": {}}
    step["subgraph"] = {str(at): _role(word, description.roles[at]) for at, word in enumerate(roles)}
    known = {field.name: field for field in description.parameters}
    for key, _, value in (word.partition("=") for word in words if "=" in word):
        if key == "as":
            step[key] = value
        elif key in known:
            step["parameters"][key] = _value(value, known[key])
        else:
            raise InvalidRecipe(f"{name} has no parameter {key}{suggestion(key, known)}")
    return step


def _role(word: str, field: Field) -> dict[str, Any]:
    if re.fullmatch(r"@?-?\d{1,18}", word):
        return {"element_id": int(word.lstrip("@"))}
    if word.startswith(":"):
        return {"select": word[1:]}
    if "." in word and field.kind is not AccessNode:  # There it is a member of a structure.
        return {"result": word}
    if found := re.fullmatch(r"(.+)#(\d{1,9})", word):
        return {"loop": found[1], "nth": int(found[2])}
    return {"container" if field.kind is AccessNode else "loop": word}


def _value(text: str, field: Field) -> Any:
    """What does not convert stays text, for the recipe's check to refuse."""
    try:
        return _TRUTHS[text.lower()] if field.kind is bool else field.kind(text) if field.kind in (int, float) else text
    except (KeyError, ValueError):
        return text


def spell_shorthand(step: Mapping[str, Any]) -> str:
    """Of a resolved step."""
    roles = [str(next(iter(role.values()))) for role in (step.get("subgraph") or {}).values()]
    values = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (step.get("parameters") or {}).items()
    }
    parameters = [f'{key}="{value}"' if re.search(r"\s", value) else f"{key}={value}" for key, value in values.items()]
    return " ".join([step["transformation_type"], *roles, *parameters])
