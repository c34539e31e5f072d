"""How a tuned program differs from the optimizer's, in terms that hold for any nest with the same key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Knob(NamedTuple):
    """`where` is the key of a nest, or empty for the whole program.

    | kind | name | value |
    |---|---|---|
    | `contest` | its candidates | the place of the winner |
    | `parameter` | `Step.parameter` | its value |
    | `skip` | a step | 1 |
    | `choice` | a field of `Choices` | its value |
    | `loop` | `action@place`, for the loop at that place in the nest | the action's number |
    | `assume` | empty | the largest extent to compile for |
    """

    kind: str
    where: str
    name: str


DECISIONS = (
    "contest",
    "parameter",
    "skip",
    "choice",
)  # They take effect inside the optimizer, and the others after it.
KINDS = (*DECISIONS, "loop", "assume")
Setting = tuple[tuple[Knob, int], ...]  # Sorted.
Updates = tuple[tuple[Knob, int | None], ...]  # None takes a knob out.


@dataclass(frozen=True)
class Change:
    """`priority` is between 0 and 1, and orders a nest's candidates. `present` spells out the model's own pick."""

    text: str
    updates: Updates
    priority: float
    present: Setting = ()


def updated(setting: Setting, *updates: Updates) -> Setting:
    values: Mapping[Knob, int | None] = dict(pair for each in (setting, *updates) for pair in each)
    return tuple(sorted((knob, value) for knob, value in values.items() if value is not None))
