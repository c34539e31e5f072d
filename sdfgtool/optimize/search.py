"""Lets candidates compete, with each other and with the program as it stands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from sdfgtool.ir.difference import changed_part
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Loop, Node
from sdfgtool.ir.tree import every, expressions, ids_in
from sdfgtool.model.estimate import in_words
from sdfgtool.optimize.attempts import Attempts, State
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.schedules.versioning import LoopVersioning

Candidates = Mapping[str, Callable[[], object]]  # By what `--explain` calls them. Each applies steps to the attempts.

UNCHANGED, ESTIMATING = "no change", "estimating"
_CLEAR_GAIN = 0.93  # A change must gain more than the model can be trusted to tell.
_TIE = 0.99  # Of candidates that are so close, the first wins.
_SMALL = (6, 15)
_BEAM_WIDTH = 2
_LONGEST_IN_BEAM = 1500  # Elements. For a longer program, a second state would double a long wait.


def compete(
    attempts: Attempts, target: Target, subject: Node | None, candidates: Candidates, needed: float = _CLEAR_GAIN
) -> bool:
    """Whether one has won, by taking less than the `needed` share of the time.

    Each starts from the present state, and one that breaks down is out.
    """
    start, nest = attempts.state, attempts.nest_of(subject) if subject else "the program"
    states, obstacles = {UNCHANGED: start}, []
    for name, candidate in candidates.items():
        with attempts.trying(name, subject):
            candidate()
        if attempts.state.steps is not start.steps:
            states[name] = attempts.state
        else:
            obstacles += [each for each in attempts.state.remarks[len(start.remarks) :] if each.is_obstacle]
        if not target.model and len(states) > 1:
            return True
        attempts.state = start
    if len(states) > 1:
        with attempts.trying(ESTIMATING, subject):
            _settle(attempts, target, subject, nest, states, needed)
    if is_unchanged := attempts.state.steps is start.steps:
        attempts.state = replace(attempts.state, remarks=(*attempts.state.remarks, *obstacles))
    return not is_unchanged


def _settle(
    attempts: Attempts, target: Target, subject: Node | None, nest: str, states: Mapping[str, State], needed: float
) -> None:
    assert target.model
    programs = {name: state.context.program for name, state in states.items()}
    seconds = dict(zip(states, target.model.differences(list(programs.values())), strict=True))
    winner = target.steering.winner(subject, programs[UNCHANGED], seconds, _winner(seconds, needed))
    target.observer(programs, winner)
    attempts.state = states[winner]
    others = {name: each for name, each in seconds.items() if name not in (winner, UNCHANGED)}
    text = f"estimated {in_words(seconds[UNCHANGED])} as it stood"
    text += f", and {in_words(seconds[winner])} with {winner}" * (winner != UNCHANGED)
    if others:
        second = min(others, key=others.__getitem__)
        text += f"; runner-up: {in_words(seconds[second])} with {second}"
    attempts.remark(nest, text)


def _winner(seconds: Mapping[str, float], needed: float) -> str:
    best = min(seconds.values())
    return next(name for name, each in seconds.items() if (needed if name == UNCHANGED else _TIE) * each <= best)


def for_large_sizes(
    attempts: Attempts, target: Target, nest: Loop, schedule: Callable[[], object]
) -> tuple[Loop, Target] | None:
    """If the schedule would lose where a size that was only guessed is small, a copy of the nest stays for that.

    Returns the copy, and a target with the one small size that leaves it the most work.
    """
    start, model = attempts.state, target.model
    schedule()
    scheduled, versions = attempts.state, (start.context.program, attempts.program)
    if not model or scheduled.steps is start.steps:
        return None
    ranges = names(*(expr for loop in every(Loop, nest) for expr in expressions(loop)))
    if losing := [name for name in sorted(ranges & model.guessed) if model.loses_at(name, _SMALL[0], *versions)]:
        least = 2 * _SMALL[any(model.loses_at(name, _SMALL[1], *versions) for name in losing)]
        attempts.state, alone = start, changed_part(*versions)
        if outcome := attempts.apply(LoopVersioning(nest, ",".join(losing), least)):
            attempts.remark(attempts.nest_of(nest), f"kept a copy for {' or '.join(losing)} below {least}")
            versioned = attempts.state
            schedule()
            if attempts.state.steps is not versioned.steps:
                small = max(
                    (model.with_size(name, least // 2) for name in losing), key=lambda each: each.seconds(alone)
                )
                return attempts.context.loop(outcome.results["small"]), replace(target, model=small)
        attempts.state = scheduled
    return None


class Beam:
    """The best few states, for choices whose worth shows only after later stages. The attempts hold each in turn."""

    def __init__(self, attempts: Attempts, target: Target) -> None:
        self.attempts, self.model, self.states = attempts, target.model, [attempts.state]

    def advance(self, what: str, stage: Callable[[], object], may_skip_within: float = 0) -> None:
        """A state that the stage changes also goes on as it was, if it takes at most so many times the best's time."""
        attempts, changed, skipped, overruled = self.attempts, [], [], self.attempts.steering.overruled
        for state in self.states:
            attempts.state = state
            with attempts.trying(what):
                stage()
            changed.append(attempts.state)
            skipped += [state] * (bool(may_skip_within) and attempts.state.steps is not state.steps)
        self.states = changed
        is_open = skipped and attempts.steering.overruled == overruled
        if is_open and self.model and len(ids_in(attempts.program.body)) <= _LONGEST_IN_BEAM:
            with attempts.trying(ESTIMATING):
                ranked = self._ranked([*changed, *skipped])
                self.states = [state for seconds, state in ranked if seconds <= may_skip_within * ranked[0][0]][
                    :_BEAM_WIDTH
                ]

    def finish(self) -> None:
        """Leaves the best state in the attempts."""
        self.attempts.state = self.states[0]
        if len(self.states) > 1:
            with self.attempts.trying(ESTIMATING):
                self.attempts.state = self._ranked(self.states)[0][1]

    def _ranked(self, states: list[State]) -> list[tuple[float, State]]:
        assert self.model
        return sorted(((self.model.seconds(each.context.program), each) for each in states), key=lambda pair: pair[0])
