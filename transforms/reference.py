"""What the steps' fields say about them: help, the reference page and the JSON Schema of recipes."""

from __future__ import annotations

from typing import Any

import orjson

from sdfgtool.transforms import known_keys, parameters, roles
from sdfgtool.transforms.catalog import ALIASES, Description, describe_step, step_names


def usage(step: Description) -> str:
    words = [(field.name.upper(), field) for field in step.roles] + [
        (f"{field.name}=...", field) for field in step.parameters
    ]
    return " ".join([step.name, *(word if field.is_required else f"[{word}]" for word, field in words)])


def _rows(step: Description) -> list[tuple[str, str]]:
    rows = [
        (
            f"role {position}",
            f"{field.name.replace('_', ' ')}: {roles.kind_in_words(field.kind)}"
            + ", optional" * (not field.is_required),
        )
        for position, field in enumerate(step.roles)
    ]
    for field in step.parameters:
        default = (
            "" if field.is_required else f", by default {orjson.dumps(parameters.to_json(field.default)).decode()}"
        )
        rows.append((field.name, f"{field.meaning} ({parameters.kind_in_words(field)}{default})"))
    return rows + [(f"result {name}", meaning) for name, meaning in step.step.RESULTS.items()]


def help_text(step: Description) -> str:
    rows = (f"  {name:<17} {meaning}" for name, meaning in _rows(step))
    return "\n".join([usage(step), "", step.text, "", *rows]).rstrip()


def reference_page() -> str:
    lines = [
        "# Transformations",
        "",
        "`sdfgtool steps --markdown` writes this page. [Recipes](recipes.md) tells how to use the steps.",
    ]
    for step in map(describe_step, step_names()):
        rows = [f"| {name} | {meaning} |" for name, meaning in _rows(step)]
        table = ["", "| | |", "|---|---|", *rows] if rows else []
        also = [f"Also named {alias}.\n" for alias, name in ALIASES.items() if name == step.name]
        lines += ["", f"## {step.name}", "", step.text, "", *also, f"`{usage(step)}`", *table]
    return "\n".join(lines) + "\n"


def recipe_schema() -> dict[str, Any]:
    def with_key(key: str, schema: dict[str, Any], **others: Any) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {key: schema, **others},
            "required": [key],
            "additionalProperties": False,
        }

    text, integer = {"type": "string"}, {"type": "integer"}
    role = [
        with_key("element_id", integer),
        {"type": "object", "properties": {"element_id": integer}, "required": ["element_id", "type"]},
        with_key("loop", text, nth={"type": "integer", "minimum": 0}),
        with_key("container", text),
        with_key("select", {"enum": list(roles.SELECTIONS)}),
        with_key("result", {"type": "string", "pattern": r"\."}),
    ]
    steps = {"type": "array", "items": {"anyOf": [_step_schema(describe_step(name)) for name in step_names()]}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sdfgtool recipe",
        "anyOf": [
            {"$ref": "#/$defs/steps"},
            with_key(
                "sequence", {"$ref": "#/$defs/steps"}, **{key: {} for key in known_keys.OF_RECIPE if key != "sequence"}
            ),
        ],
        "$defs": {"role": {"anyOf": role}, "steps": steps},
    }


def _step_schema(step: Description) -> dict[str, Any]:
    subgraph = {str(position): field for position, field in enumerate(step.roles)}
    needed = [field.name for field in step.parameters if field.is_required]
    older = [f"{field.name}_element_id" for field in step.roles[:1]]
    return {
        "type": "object",
        "description": step.summary,
        "properties": {
            "transformation_type": {
                "enum": [step.name, *(alias for alias, name in ALIASES.items() if name == step.name)]
            },
            "as": {"type": "string"},
            "version": {"type": "integer"},
            "targets": {
                "type": "object",
                "additionalProperties": {"type": "object", "additionalProperties": {"type": "string"}},
            },
            **{key: {"type": "integer"} for key in older},
            "subgraph": {
                "type": "object",
                "properties": {position: {"$ref": "#/$defs/role"} for position in subgraph},
                "required": [position for position, field in subgraph.items() if field.is_required],
                "additionalProperties": False,
            },
            "parameters": {
                "type": "object" if needed else ["object", "null"],
                "properties": {field.name: parameters.json_schema(field) for field in step.parameters},
                "required": needed,
                "propertyNames": {"enum": known_keys.of_parameters(step)},
            },
        },
        "propertyNames": {"enum": list(dict.fromkeys(known_keys.of_step(step)))},
        "required": ["transformation_type", *["parameters"] * bool(needed)],
        **({"anyOf": [{"required": ["subgraph"]}, {"required": older}]} if older else {}),
    }
