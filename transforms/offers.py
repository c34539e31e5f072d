"""The steps that a program admits, most promising first."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sdfgtool.ir.nodes import Program
from sdfgtool.model.comparison import Model
from sdfgtool.model.machine import this_machine
from sdfgtool.transforms.catalog import Description, describe_step, step_names
from sdfgtool.transforms.loops.legality import demote_conflicting_maps
from sdfgtool.transforms.recipe import step_as_json
from sdfgtool.transforms.step import Context, Step, failure_in_words


@dataclass(frozen=True)
class Offer:
    """`refusal` is why the candidate would be refused, if it would. `gain` is the seconds that it should save."""

    description: Description
    candidate: Step
    refusal: str | None
    gain: float

    @property
    def step(self) -> dict[str, Any]:
        """Ready to be replayed alone."""
        return step_as_json(self.description, self.candidate)


class Candidates:
    """Finding them is quick, and trying them is not."""

    def __init__(self, program: Program) -> None:
        self.context, _ = demote_conflicting_maps(Context(program))
        self._all: list[tuple[Description, Step]] = []
        for description in map(describe_step, step_names()):
            try:
                self._all += [(description, step) for step in description.step.candidates(self.context)]
            except Exception as error:
                warnings.warn(f"{description.name} is left out: {failure_in_words(error)}", stacklevel=1)
        self._model = Model(program, this_machine())

    def offers(self, is_wanted: Callable[[Step], bool] = lambda step: True) -> list[Offer]:
        """Each is really applied, so that what is offered cannot turn out to be refused, or idle."""
        found = []
        for description, step in self._all:
            try:
                if is_wanted(step) and (after := step.apply(self.context).context) is not self.context:
                    found.append(Offer(description, step, None, self._gain(after.program)))
            except Exception as error:  # One candidate must not cost the list.
                found.append(Offer(description, step, failure_in_words(error), 0))
        return sorted(found, key=lambda offer: (offer.refusal is not None, -offer.gain))

    def _gain(self, changed: Program) -> float:
        before, after = self._model.differences([self.context.program, changed])
        return before - after


def offers(program: Program) -> list[Offer]:
    return Candidates(program).offers()
