"""Decides what to measure next for one program. Any number of its jobs may be under way."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sdfgtool.errors import SdfgError
from sdfgtool.tuning.database import Database, Place, Winner
from sdfgtool.tuning.jobs import Final, Job, Nest, Survey, Surveyed, Trial, Verdict
from sdfgtool.tuning.keys import machine_key
from sdfgtool.tuning.knobs import Change, Setting, Updates, updated
from sdfgtool.tuning.races import CLEAR_GAIN
from sdfgtool.tuning.recall import Recalled, recall
from sdfgtool.tuning.versions import Versions

_AFTER_LOSS, _AFTER_CLEAR_LOSS, _CLEAR_LOSS = 0.2, 0.03, 1.15  # What is left of a change's priority.
_CHANCES, _SLIGHT_GAIN, _MOST_SLIGHT = 3, 0.99, 5
_CALLS_IN_FINAL = 30
_BETWEEN_FINALS = 3  # Times as long as one takes.


@dataclass(frozen=True)
class _Best:
    """`saving` is the part of the plain program's time that it should save, and `texts` say what each knob does."""

    setting: Setting
    saving: float
    texts: Mapping[Updates, str]
    changes: list[Change]
    slight: list[Change] = field(default_factory=list)  # Those that gained too little by themselves.

    @property
    def title(self) -> str:
        return "; ".join(text for updates, text in self.texts.items() if updates[-1] in self.setting)


@dataclass
class _Climb:
    """One nest's. What is `kept` has won in the whole program, and the `best` so far only by itself."""

    nest: Nest
    kept: _Best
    best: _Best
    tried: set[tuple[Setting, Updates]] = field(default_factory=set)
    under_way: set[Updates] = field(default_factory=set)
    weights: dict[Updates, float] = field(default_factory=lambda: defaultdict(lambda: 1.0))
    seen: dict[Setting, set[str]] = field(default_factory=lambda: defaultdict(set))
    misses: Counter[tuple[Setting, Updates]] = field(default_factory=Counter)
    most_saved: float = 0

    @property
    def gain(self) -> float:
        return self.best.saving - self.kept.saving


Receiver = Callable[[Any], None]  # Takes a job's result, or an SdfgError.


class Search:
    """`result` has always won in the whole program, or else comes from the database, so it may stop at any moment."""

    def __init__(
        self, study: str, versions: Versions, database: Database | None, tell: Callable[[str], None] = lambda line: None
    ) -> None:
        self.study, self._database, self._tell = study, database, tell
        self._machine = machine_key(versions.target.machine, versions.target.backend)
        self.recalled: dict[str, Recalled] = recall(versions, database) if database else {}
        self._climbs: list[_Climb] = []
        self.result = versions.with_setting(self._setting({}))
        if self.result.program.history == versions.plain.program.history:  # All of it was refused.
            self.recalled, self.result = {}, versions.plain
        self.speedup, self.measured, self.were_busy = 1.0, 0, 0
        self.failure: SdfgError | None = None
        self.is_surveyed = self._is_reviewed = self._has_begun = self._is_in_final = False
        self._final_seconds = self._patience = self._last_final = 0.0
        self._trials_under_way = 0

    @property
    def kept(self) -> dict[str, str]:
        """What has been done to each nest."""
        reused = {key: (each.nest, f"as tuned before ({each.winner.title})") for key, each in self.recalled.items()}
        own = {each.nest.key: (each.nest.title, each.kept.title) for each in self._climbs if each.kept.setting}
        return dict((reused | own).values())

    @property
    def best_measured(self) -> float:
        """The speed-up that the best candidate of each nest would give, whether or not it was kept."""
        return 1 / max(1 - sum(each.most_saved for each in self._climbs), 0.01)

    @property
    def has_finalists(self) -> bool:
        left = 1 - sum(each.kept.saving for each in self._climbs)
        return sum(each.gain for each in self._climbs) > (1 - CLEAR_GAIN) * max(left, 0.01)

    def _setting(self, bests: Mapping[str, _Best]) -> Setting:
        settings = {key: each.winner.setting for key, each in self.recalled.items()}
        settings |= {each.nest.key: bests.get(each.nest.key, each.kept).setting for each in self._climbs}
        return updated((), *settings.values())

    def next_job(self, seconds_left: float) -> tuple[Job, Receiver] | None:
        if self.recalled and not self._is_reviewed:
            if self._is_in_final:
                return None
            self._is_in_final = True
            return Final(self.study, self._setting({}), (), patience=0), self._reviewed
        if not self._has_begun:
            self._has_begun = True
            return Survey(self.study, {key: each.winner.setting for key, each in self.recalled.items()}), self._surveyed
        may_final = self.has_finalists and not self._is_in_final
        is_late = seconds_left < 2.5 * self._final_seconds
        if may_final and (is_late or time.monotonic() > self._last_final + _BETWEEN_FINALS * self._final_seconds):
            return self._final()
        if is_late and self._is_in_final:  # Trials would keep it waiting.
            return None
        return self._trial() or (self._final() if may_final and not self._trials_under_way else None)

    def _reviewed(self, answer: Verdict | SdfgError) -> None:
        """The plain program has raced the database's, which another compiler or other inputs may have made slow."""
        self._is_reviewed, self._is_in_final = True, False
        self._report("without the database's winners", verdict := _verdict(answer))
        if verdict.result and self._database:
            for each in self.recalled.values():
                if each.is_exact:
                    self._database.retire(each.winner.place)
            self.recalled, self.result = {}, verdict.result

    def _surveyed(self, answer: Surveyed | SdfgError) -> None:
        if isinstance(answer, SdfgError):
            self.failure = answer
            return
        for nest, changes in answer.nests.items():
            start = _Best((), 0, {}, changes)
            if known := self.recalled.get(nest.key):
                setting = known.winner.setting
                start = _Best(setting, known.winner.saving * nest.share, {setting: known.winner.title}, changes)
            self._climbs.append(_Climb(nest, start, start))
        self.is_surveyed, self._last_final = True, time.monotonic()
        self._final_seconds = 2 + 2 * answer.build_seconds + _CALLS_IN_FINAL * answer.call_seconds
        self._patience = 30 + 10 * answer.build_seconds + 50 * answer.call_seconds
        shares = (f"{each.title} {each.share:.0%}" for each in list(answer.nests)[:-1][:5])
        self._tell(f"a call takes {1e3 * answer.call_seconds:.3g} ms" + "".join(f", {each}" for each in shares))

    def _trial(self) -> tuple[Job, Receiver] | None:
        """The hotter a nest and the likelier a change, the sooner it comes."""
        waiting = [
            (climb.nest.share * change.priority * climb.weights[change.updates], climb, change)
            for climb in self._climbs
            for change in climb.best.changes
            if (climb.best.setting, change.updates) not in climb.tried and change.updates not in climb.under_way
        ]
        for _, climb, change in sorted(waiting, key=lambda each: -each[0]):
            baseline, candidate = climb.best.setting, updated(climb.best.setting, change.updates)
            climb.tried.add((baseline, change.updates))
            if not (self._database and self._database.has_lost(self._place(climb), baseline, candidate)):
                return self._start(climb, change, candidate)
            climb.weights[change.updates] *= _AFTER_LOSS
        return None

    def _start(self, climb: _Climb, change: Change, candidate: Setting) -> tuple[Job, Receiver]:
        baseline, nests = climb.best, tuple(each.nest.id for each in self._climbs if each.nest.id is not None)
        climb.under_way.add(change.updates)
        self._trials_under_way += 1

        def receive(answer: Verdict | SdfgError) -> None:
            climb.under_way.remove(change.updates)
            self._trials_under_way -= 1
            self._judge(climb, baseline, change, _verdict(answer))

        seen = frozenset(climb.seen[baseline.setting])
        return Trial(self.study, climb.nest, nests, baseline.setting, candidate, seen, self._patience), receive

    def _judge(self, climb: _Climb, baseline: _Best, change: Change, verdict: Verdict) -> None:
        candidate, ratio = updated(baseline.setting, change.updates), verdict.ratio or 1
        self._report(f"{climb.nest.title}: {change.text}", verdict)
        timed = (1 if verdict.is_whole else climb.nest.share) - baseline.saving
        saving = baseline.saving + (1 - ratio) * timed
        climb.most_saved = max(climb.most_saved, 0 if verdict.problem else saving)
        if not verdict.is_won:
            climb.weights[change.updates] *= _AFTER_CLEAR_LOSS if ratio > _CLEAR_LOSS else _AFTER_LOSS
            climb.misses[baseline.setting, change.updates] += 1
            if not verdict.problem and ratio < CLEAR_GAIN and climb.misses[baseline.setting, change.updates] < _CHANCES:
                climb.tried.remove((baseline.setting, change.updates))  # It led, but not steadily.
                return
            climb.seen[baseline.setting].add(verdict.digest)
            if not verdict.problem and ratio < _SLIGHT_GAIN:
                _pair_up(change, baseline)
            if self._database and verdict.ratio and not verdict.was_busy:
                self._database.add_loser(self._place(climb, verdict), baseline.setting, candidate, verdict.ratio)
            return
        displaced = climb.best.texts.keys() - baseline.texts.keys()
        if baseline is climb.best or saving > climb.best.saving:
            climb.best = _Best(candidate, saving, {**baseline.texts, change.updates: change.text}, verdict.changes)
        # Two that won against the same baseline may win together, and where a knob helps, another value may too.
        for each in climb.best.changes:
            if each.updates in displaced or each.updates == change.updates:
                climb.weights[each.updates] *= 10
            elif each.updates[-1][0] == change.updates[-1][0]:
                climb.weights[each.updates] *= 2

    def _final(self) -> tuple[Job, Receiver]:
        finalists = {each.nest.key: each.best for each in self._climbs if each.best is not each.kept}
        self._is_in_final, start = True, time.monotonic()

        def receive(answer: Verdict | SdfgError) -> None:
            self._is_in_final, self._last_final = False, time.monotonic()
            self._final_seconds = (self._final_seconds + self._last_final - start) / 2
            self._settle(finalists, _verdict(answer))

        return Final(self.study, self._setting({}), self._setting(finalists), self._patience), receive

    def _settle(self, finalists: Mapping[str, _Best], verdict: Verdict) -> None:
        self._report("the whole program", verdict, ", and is kept" if verdict.is_won else ", and is not kept")
        climbs = sorted((each for each in self._climbs if each.nest.key in finalists), key=lambda each: each.gain)
        if not (verdict.result and verdict.ratio):
            for climb in climbs[: max(len(climbs) // 2, 1)]:  # The others get another chance without these.
                climb.best = climb.kept if climb.best is finalists[climb.nest.key] else climb.best
            return
        self.result, self.speedup = verdict.result, self.speedup / verdict.ratio
        for climb in climbs:
            climb.kept = kept = finalists[climb.nest.key]
            if self._database:
                place, saving = self._place(climb, verdict), kept.saving / climb.nest.share
                picks = updated((), *(each.present for each in kept.changes))
                self._database.add_winner(Winner(place, kept.setting, saving, kept.title, climb.nest.work, picks))

    def _report(self, what: str, verdict: Verdict, ending: str = "") -> None:
        if verdict.ratio or verdict.problem:
            self.measured, self.were_busy = self.measured + 1, self.were_busy + verdict.was_busy
            self._tell(f"{what}: {verdict.problem or f'{verdict.ratio:.2f} of the time{ending}'}")

    def _place(self, climb: _Climb, verdict: Verdict | None = None) -> Place:
        return Place(climb.nest.key, verdict.machine if verdict else self._machine, climb.nest.sizes)


def _pair_up(change: Change, baseline: _Best) -> None:
    """Two slight gains may make a clear one."""
    if len(baseline.slight) < _MOST_SLIGHT:
        for other in baseline.slight:
            if dict(other.updates).keys().isdisjoint(dict(change.updates)):
                text, priority = f"{other.text}; {change.text}", _AFTER_LOSS * min(other.priority, change.priority)
                baseline.changes.append(Change(text, (*other.updates, *change.updates), priority))
        baseline.slight.append(change)


def _verdict(answer: Verdict | SdfgError) -> Verdict:
    return Verdict(problem=str(answer).partition("\n")[0]) if isinstance(answer, SdfgError) else answer
