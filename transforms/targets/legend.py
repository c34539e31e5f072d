"""A step's `targets`: for each id and name in it, what that stood for when it was recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sdfgtool.errors import InvalidRecipe
from sdfgtool.transforms.targets.matching import Sketch

RESULT = "(result)"
_PLACES = {
    "argument": r"\S+ \d+ of \d+",  # Among those of its type.
    "counter": r"\d{1,9}",  # The variable of the loop that is so many levels above the first role.
    "access": r"\S+ [1-9]\d{0,8} of \d{1,9}",  # Among the container's access nodes in the first role.
    "outline": r".+",  # Of the nest for which an order was written.
    "nests": r"\d{1,9}",  # From the role `first` to the role `last`.
    "leaves": r"[0-9a-f]+( [0-9a-f]+)*",  # The digests of nests that the step has changed.
}


@dataclass(frozen=True)
class Place:
    kind: str
    text: str

    def to_json(self) -> dict[str, str]:
        return {self.kind: self.text}


Entry = Sketch | Place
Legend = Mapping[str, Entry]


def parse_legend(targets: Mapping[str, Any]) -> Legend:
    found = {}
    for key, entry in targets.items():
        try:
            found[str(key)] = _entry(entry)
        except InvalidRecipe as error:
            raise InvalidRecipe(f"target {key}: {error}") from None
    return found


def _entry(entry: Any) -> Entry:
    if isinstance(entry, Mapping) and "is" in entry:
        return Sketch.from_json(entry)
    if not isinstance(entry, Mapping) or len(entry) != 1 or (kind := next(iter(entry))) not in _PLACES:
        raise InvalidRecipe(f'it is an object with the key "is", or with just one of {", ".join(_PLACES)}')
    if not isinstance(text := entry[kind], str) or not re.fullmatch(_PLACES[kind], text):
        raise InvalidRecipe(f"its {kind} is damaged; record the recipe again")
    return Place(kind, text)
