"""What a machine is asked to do. Each job builds what it needs, and times a baseline beside its candidate."""

from __future__ import annotations

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from math import isclose
from typing import Any

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import RunFailed
from sdfgtool.ir.nodes import Loop, Node, Program, While
from sdfgtool.ir.tree import describe, outermost_loops
from sdfgtool.model.machine import Machine, this_machine
from sdfgtool.optimize.optimizer import Optimized
from sdfgtool.profiling.measurement import Subject, Timing, measure
from sdfgtool.profiling.selection import nests_in
from sdfgtool.runtime.arguments import Signature
from sdfgtool.tuning.keys import SizeClass, machine_key, nest_key, program_key, size_class, work_key
from sdfgtool.tuning.knobs import Change, Setting
from sdfgtool.tuning.races import Race, Track
from sdfgtool.tuning.studies import Study
from sdfgtool.tuning.turns import building, timing
from sdfgtool.verification import subject
from sdfgtool.verification.reference import Case, Reference

Studies = Callable[[str], Study]
_LEAST_SHARE, _NEARLY_ALL = 0.005, 0.8  # Of the program's time.
_SHORTEST_VISIT = 0.2  # Milliseconds. In a shorter cutout, the start of the threads would count too much.
_HOPELESS = 4  # By the model, which has not been seen to be so wrong.


@dataclass(frozen=True)
class Nest:
    """Of the plain program. It stands for all that have its key. Without an `id`, it is the program as a whole."""

    id: int | None
    key: str
    work: str
    title: str
    sizes: SizeClass
    share: float


@dataclass(frozen=True)
class Surveyed:
    """The nests come hottest first, each with its candidates."""

    nests: Mapping[Nest, list[Change]]
    build_seconds: float
    call_seconds: float


@dataclass(frozen=True)
class Verdict:
    """Without a `ratio` or a `problem`, there was nothing new to time.

    The ratio is the candidate's time over the baseline's, on the nest's cutout unless it `is_whole`. A winner brings
    the `changes` to try next, or the `result`.
    """

    ratio: float | None = None
    is_won: bool = False
    is_whole: bool = True
    problem: str = ""
    was_busy: bool = False
    machine: str = ""
    digest: str = ""
    changes: list[Change] = field(default_factory=list)
    result: Optimized | None = None


def _version() -> str:
    return str(import_module("sdfgtool").__version__)  # The package's top lies above this layer.


@dataclass(frozen=True)
class Introduction:
    version: str = field(default_factory=_version)

    def run(self, studies: Studies) -> Machine:
        if self.version != _version():
            raise RunFailed(f"the workers have version {_version()}, and this is {self.version}")
        return this_machine()


@dataclass(frozen=True)
class Survey:
    """Finds the hot nests with timers. `settings` are those to start from, by key."""

    study: str
    settings: Mapping[str, Setting]

    def run(self, studies: Studies) -> Surveyed:
        with building():
            start, study = time.monotonic(), studies(self.study)
            program, target = study.plain, study.versions.target
            compiling_backend(target.backend).require_device()
            whole = Subject(study.signature, study.launcher((), None), study.arguments(), target.backend)
            built = time.monotonic() - start
            loops = () if target.is_gpu else tuple(each.id for each in _timed(program.body))
            probed = whole.instrumented(loops) if loops else whole
        with timing():
            (measured,) = measure([probed], repeat=1)
        with building():
            hot = _hottest(program, measured, target.sizes)
            rest = Nest(
                None, program_key(program), "", "the program", size_class(program.body, program, target.sizes), 1
            )
            ids = tuple(each.id for each in hot if each.id is not None)
            starts = defaultdict[Setting, list[Nest]](list)
            for nest in (*hot, rest):
                starts[self.settings.get(nest.key, ())].append(nest)
            nests = {key: list[Change]() for key in (*hot, rest)}
            for setting, alike in starts.items():
                nests.update(zip(alike, study.versions.changes(setting, ids, [each.id for each in alike]), strict=True))
        return Surveyed(nests, built, measured.milliseconds[0] / 1e3)


def _inner_nests(node: Node) -> list[Loop | While]:
    """Those of a sequential loop, if it has several."""
    inner = [each for each in nests_in(node) if isinstance(each, Loop | While)]
    is_parallel = isinstance(node, Loop) and node.kind != "for"
    return inner if not is_parallel and sum(bool(outermost_loops(each)) for each in inner) > 1 else []


def _timed(body: Node) -> Iterator[Node]:
    pending = [each for each in nests_in(body) if isinstance(each, Loop | While)]
    while pending:
        yield (nest := pending.pop())
        pending += _inner_nests(nest)


def _hottest(program: Program, measured: Timing, sizes: Mapping[str, int]) -> list[Nest]:
    total, records = measured.with_timers[0] if measured.with_timers else (1, [])
    spent, visits = defaultdict[int, float](float), defaultdict[int, int](int)
    for each in records:
        spent[each.element] += each.duration / 1e6
        visits[each.element] += each.runs

    def split(nest: Node) -> list[Node]:
        parts = [part for inner in _inner_nests(nest) for part in split(inner)]
        long = sum(spent[each.id] for each in parts if spent[each.id] > _SHORTEST_VISIT * visits[each.id])
        return parts if parts and long > _NEARLY_ALL * spent[nest.id] else [nest]

    twins = defaultdict[str, list[Node]](list)
    for nest in sorted((part for each in nests_in(program.body) for part in split(each)), key=lambda n: -spent[n.id]):
        twins[nest_key(nest, program.containers)].append(nest)
    nests = [
        Nest(first.id, key, work_key(first, program), describe(first), size_class(first, program, sizes), min(share, 1))
        for key, (first, *others) in twins.items()
        if (share := sum(spent[each.id] for each in (first, *others)) / total) >= _LEAST_SHARE
    ]
    return sorted(nests, key=lambda each: -each.share)


@dataclass(frozen=True)
class Trial:
    """A candidate against the nest's best so far. `seen` has the digests of the code that has been timed against it."""

    study: str
    nest: Nest
    nests: tuple[int, ...]
    baseline: Setting
    candidate: Setting
    seen: frozenset[str]
    patience: float

    def run(self, studies: Studies) -> Verdict:
        settings = self.baseline, self.candidate
        with building(self.patience):
            study = studies(self.study)
            old, new = (study.version(each).program for each in settings)
            if old.history == new.history or _is_hopeless(study, settings, self.nest.share):
                return Verdict()
            part = self.nest.id if self.nest.share < _NEARLY_ALL else None
            if part is not None and not (all(study.part(each, part) for each in settings) and self._inputs(study)):
                part = None
            before, digest = (hashlib.sha256(study.code(each, part).source.encode()).hexdigest() for each in settings)
            if digest == before or digest in self.seen:
                return Verdict()
            track = _track(study, settings, part, study.arguments if part is None else lambda: self._inputs(study))
        with timing():
            race = track.trial()
        verdict = replace(_verdict(study, settings, part, track, race, self.patience), digest=digest)
        if verdict.problem or not race.is_promising:
            return verdict
        with building(self.patience):
            (changes,) = study.versions.changes(self.candidate, self.nests, [self.nest.id])
        return replace(verdict, is_won=True, changes=changes)

    def _inputs(self, study: Study) -> dict[str, Any]:
        assert self.nest.id is not None
        return study.inputs(self.nest.id, self.nests) or {}


@dataclass(frozen=True)
class Final:
    """The winners of the nests together, against the best whole program so far."""

    study: str
    baseline: Setting
    candidate: Setting
    patience: float

    def run(self, studies: Studies) -> Verdict:
        settings = self.baseline, self.candidate
        with building(self.patience):
            track = _track(study := studies(self.study), settings, None, study.arguments)
        with timing():
            race = track.final()
        verdict = _verdict(study, settings, None, track, race, self.patience)
        if verdict.problem or not race.is_won:
            return verdict
        return replace(verdict, is_won=True, result=study.version(self.candidate))


Job = Introduction | Survey | Trial | Final
_Settings = tuple[Setting, Setting]


def _programs(study: Study, settings: _Settings, part: int | None) -> tuple[Program, Program]:
    old, new = (study.part(each, part) for each in settings)
    assert old and new
    return old, new


def _is_hopeless(study: Study, settings: _Settings, share: float) -> bool:
    if study.versions.target.is_gpu:
        return False
    old, new = (study.versions.seconds(study.version(each).program) for each in settings)
    changed = {node for node in old.keys() | new.keys() if not isclose(old.get(node, 0), new.get(node, 0))}
    before, after = (sum(each.get(node, 0) for node in changed) for each in (old, new))
    return after > _HOPELESS * before and after - before > share * sum(old.values())


def _track(study: Study, settings: _Settings, part: int | None, arguments: Callable[[], Mapping[str, Any]]) -> Track:
    old, new = map(Signature, _programs(study, settings, part))
    if old.written != new.written:
        raise RunFailed(f"only one of the two versions writes {min(old.written ^ new.written)}")
    return Track(old, arguments, *(study.launcher(each, part) for each in settings))


def _verdict(study: Study, settings: _Settings, part: int | None, track: Track, race: Race, patience: float) -> Verdict:
    backend = study.versions.target.backend
    verdict = Verdict(race.ratio, False, part is None, "", race.was_busy, machine_key(this_machine(), backend))
    if race.agree or not race.is_promising:  # One that is behind is out either way.
        return verdict
    with building(patience):  # The verifier knows how far rounding can move these results.
        old, new = _programs(study, settings, part)
        reference = Reference(old, subject.Setting(backend, is_large=True), is_traced=False)
        difference = reference.difference(reference.subject(new), Case(reference.first, track.arguments()))
    return replace(verdict, problem=f"its results differ: {difference}") if difference else verdict
