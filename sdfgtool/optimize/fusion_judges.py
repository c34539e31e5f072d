"""Whether a fusion pays: by the model's estimate of the nests concerned, or by rules of thumb where there is none."""

from __future__ import annotations

from math import inf

from sdfgtool.model.comparison import Model
from sdfgtool.model.estimate import in_words
from sdfgtool.optimize.attempts import State
from sdfgtool.optimize.target import Target

_CHEAP = 6  # Operations. So few that computing them again is better than joining, which may keep the array.
_MOST_STREAMS = 24  # Arrays in one innermost loop.
_MARGIN = 0.97  # Closer estimates are a tie.
_MOST_TRIED = 400  # Operations that are computed again for each element. It only spares hopeless attempts.


class RulesOfThumb:
    """For a GPU's first candidate, and for tuning without the model. What they let through is kept."""

    has_estimates = False
    most_streams: float = _MOST_STREAMS

    def __init__(self, recomputing: int) -> None:
        self.recomputing = recomputing

    def most_recomputed(self, may_join: bool) -> int:
        return min(_CHEAP, self.recomputing) if may_join else self.recomputing

    def objection(self, before: State, after: State, must_gain: bool) -> str | None:
        return None

    def fastest(self, start: State, *rivals: State) -> State:
        return rivals[-1]


class Estimates:
    has_estimates = True
    most_streams = inf

    def __init__(self, model: Model) -> None:
        self.model = model

    def most_recomputed(self, may_join: bool) -> int:
        return _MOST_TRIED

    def objection(self, before: State, after: State, must_gain: bool) -> str | None:
        """Unless it `must_gain`, a tie goes to the fusion, which often makes way for the next."""
        apart, fused = self.model.differences([before.context.program, after.context.program])
        if fused <= (apart * _MARGIN if must_gain else apart / _MARGIN):
            return None
        return f"estimated {in_words(apart)} apart, and {in_words(fused)} fused"

    def fastest(self, start: State, *rivals: State) -> State:
        states = [start, *(each for each in rivals if each is not start)]
        seconds = self.model.differences([each.context.program for each in states])
        return states[seconds.index(min(seconds))]


def judge_for(target: Target) -> RulesOfThumb | Estimates:
    return Estimates(target.model) if target.model else RulesOfThumb(target.choices.recomputing)
