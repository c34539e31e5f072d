"""The steps that a program admits, most promising first."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sdfgtool.analysis.work import work
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import path_to
from sdfgtool.transforms.catalog import Description, describe_step, step_names
from sdfgtool.transforms.loops.legality import without_false_promises
from sdfgtool.transforms.recipe import step_as_json
from sdfgtool.transforms.replayer import subject_node
from sdfgtool.transforms.step import Context, Step, failure_in_words

_TYPICAL_SIZE = 1000


@dataclass(frozen=True)
class Offer:
    """`refusal` is why the candidate would be refused, if it would."""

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
        self.context, _ = without_false_promises(Context(program))
        self._all: list[tuple[Description, Step]] = []
        for description in map(describe_step, step_names()):
            try:
                self._all += [(description, step) for step in description.step.candidates(self.context)]
            except Exception as error:
                warnings.warn(f"{description.name} is left out: {failure_in_words(error)}", stacklevel=1)
        self._efforts: dict[int, int] = {}

    def offers(self, is_wanted: Callable[[Step], bool] = lambda step: True) -> list[Offer]:
        """Each is really applied, so that what is offered cannot turn out to be refused, or idle."""
        found = []
        for description, step in self._all:
            try:
                if is_wanted(step) and step.apply(self.context).context is not self.context:
                    found.append(Offer(description, step, None, self._gain(step)))
            except Exception as error:  # One candidate must not cost the list.
                found.append(Offer(description, step, failure_in_words(error), 0))
        return sorted(found, key=lambda offer: (offer.refusal is not None, -offer.gain))

    def _gain(self, step: Step) -> float:
        subject, promise = subject_node(step) or self.context.program.body, step.promise(self.context)
        if promise and subject.id not in self._efforts:
            self._efforts[subject.id] = _effort(subject, self.context.program)
        return promise * self._efforts.get(subject.id, 0)


def offers(program: Program) -> list[Offer]:
    return Candidates(program).offers()


def _effort(node: Node, program: Program) -> int:
    """The work done in the node during a whole call, at a typical size."""
    alone: Any = node
    for outer in reversed(path_to(program.body, node.id)[:-1]):
        if isinstance(outer, Loop):
            alone = replace(outer, body=replace(outer.body, children=(alone,)))
    return max(evaluate(work(alone), dict.fromkeys(program.containers, _TYPICAL_SIZE)) or 1, 1)
