"""The steps by name, and their roles and parameters as their fields declare them."""

from __future__ import annotations

import inspect
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from sdfgtool.errors import InvalidRecipe, suggestion
from sdfgtool.transforms import affine, einsum, fusion, gpu, graph, loops, regions, schedules, storage
from sdfgtool.transforms.step import Step

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "sdfgtool.transforms"
BUILT_IN = {
    name: f"{folder.__name__}.{module}"
    for folder in (loops, schedules, storage, einsum, fusion, graph, affine, regions, gpu)
    for module, names in folder.STEPS.items()
    for name in names
}
ALIASES = {"EinsumPromotion": "EinsumExpand", "InlineMultistateSDFG": "InlineSDFG"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Any
    meaning: str
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is MISSING


@dataclass(frozen=True)
class Description:
    name: str
    step: type[Step]
    roles: tuple[Field, ...]
    parameters: tuple[Field, ...]

    @property
    def text(self) -> str:
        return inspect.cleandoc(self.step.__doc__ or self.name)

    @property
    def summary(self) -> str:
        return self.text.partition("\n")[0]


@cache
def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # Slow, and needed only for a name that is not ours.

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.name not in BUILT_IN}


def step_names() -> list[str]:
    return [*BUILT_IN, *sorted(_plugins())]


@cache
def describe_step(name: str) -> Description:
    name = ALIASES.get(name, name)
    step = _load(name)
    hints = get_type_hints(step, include_extras=True)
    roles, parameters = [], []
    for field in fields(step):
        hint = hints[field.name]
        if get_origin(hint) is Annotated:
            kind, meaning = get_args(hint)
            parameters.append(Field(field.name, kind, meaning, field.default))
        else:
            roles.append(Field(field.name, (*get_args(hint), hint)[0], "", field.default))
    return Description(name, step, tuple(roles), tuple(parameters))


def _load(name: str) -> Any:
    if name in BUILT_IN:
        return getattr(import_module(BUILT_IN[name]), name)
    if name in _plugins():
        try:
            step = _plugins()[name].load()
        except (ImportError, AttributeError) as error:
            raise InvalidRecipe(f"the plug-in {name} cannot be loaded: {error}") from None
        if not (isinstance(step, type) and issubclass(step, Step) and is_dataclass(step)):
            raise InvalidRecipe(f"the plug-in {name} is not a dataclass that derives from Step")
        return step
    raise InvalidRecipe(f"unknown transformation {name}{suggestion(name, step_names())}")
