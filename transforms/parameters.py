"""A step's parameters between their Python values and JSON."""

from __future__ import annotations

import ast
from typing import Any, Literal, get_args, get_origin

from sdfgtool.errors import InvalidProgram, InvalidRecipe
from sdfgtool.formats.expressions import SourceReader
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.expr import Expr
from sdfgtool.ir.spelling import spell
from sdfgtool.transforms.catalog import Field
from sdfgtool.transforms.known_keys import OF_STORAGE, require_known

_WORDS = {int: "an integer", bool: "true or false", str: "text", float: "a number", Expr: "an expression, as text"}
_JSON_TYPES = {int: "integer", bool: "boolean", str: "string", float: "number"}
_DOCC_FUNCTIONS = {"idiv": "tdiv", "imod": "trem", "iabs": "abs", "zext_i64": "int64", "trunc_i32": "int32"}


class _Expressions(SourceReader):
    """The text form's, and docc's names for functions."""

    def call(self, function: str, args: list[ast.expr]) -> Expr:
        return super().call(_DOCC_FUNCTIONS.get(function, function), args)


def kind_in_words(field: Field) -> str:
    return " or ".join(get_args(field.kind)) if get_origin(field.kind) is Literal else _WORDS[field.kind]


def from_json(field: Field, value: Any) -> Any:
    if get_origin(field.kind) is Literal:
        if isinstance(value, dict):  # docc's storage is an object.
            require_known(value, OF_STORAGE, f"{field.name} has no key")
            value = value.get("value", value)
        if value in get_args(field.kind):
            return value
    elif field.kind is Expr and type(value) in (str, int):
        try:
            return simplify(_Expressions().text(str(value).replace("^", "**")))
        except InvalidProgram as error:
            raise InvalidRecipe(f"{field.name}: {error}") from None
    elif type(value) is field.kind or (field.kind is float and type(value) is int):
        return value
    raise InvalidRecipe(f"{field.name} must be {kind_in_words(field)}, not {value!r}")


def to_json(value: Any) -> Any:
    return spell(value) if isinstance(value, Expr) else value


def json_schema(field: Field) -> dict[str, Any]:
    schema: dict[str, Any] = {"description": field.meaning}
    if get_origin(field.kind) is Literal:
        choices = {"enum": list(get_args(field.kind))}
        schema["anyOf"] = [
            choices,
            {
                "type": "object",
                "properties": {"value": choices},
                "required": ["value"],
                "propertyNames": {"enum": list(OF_STORAGE)},
            },
        ]
    else:
        schema["type"] = _JSON_TYPES.get(field.kind, ["string", "integer"])
    return schema if field.is_required else schema | {"default": to_json(field.default)}
