"""Runs two programs side by side, and keeps account of what the runs have shown."""

from __future__ import annotations

import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from sdfgtool.analysis.work import work
from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.nodes import Program
from sdfgtool.verification.coverage import Coverage, Gap
from sdfgtool.verification.difference import Difference
from sdfgtool.verification.edits import edits_between, with_switch
from sdfgtool.verification.information import Information
from sdfgtool.verification.lineage import Lineage, Stages
from sdfgtool.verification.outline import key_of, outline
from sdfgtool.verification.reference import Case, Reference
from sdfgtool.verification.running import Arguments
from sdfgtool.verification.subject import Setting, Subject

_LARGE_WORK = 1e8  # From here on, optimizing the tracers takes less time than it saves.
_MOST_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    """Without a `difference`, the programs are the same unless there are `doubts`."""

    inputs: int
    difference: Difference | None = None
    doubts: tuple[str, ...] = ()
    unreliable: Mapping[str, str] = field(default_factory=dict)
    case: Case | None = field(default=None, compare=False, repr=False)  # On which they differ.

    @property
    def is_same(self) -> bool:
        return not self.difference and not self.doubts


def compare_on(
    first: Program,
    second: Program,
    setting: Setting,
    arguments: Arguments,
    watched: tuple[str, ...] = (),
    stages: Stages | None = None,
) -> Verdict:
    """On the user's own arguments."""
    if stray := stray_array(first, second):
        return Verdict(0, stray)
    with suppress(InvalidProgram):
        effort = evaluate(work(first.body), {name: each for name, each in arguments.items() if isinstance(each, int)})
        setting = replace(setting, is_large=(effort or 0) > _LARGE_WORK)
    comparison = Comparison(Lineage(first, second, stages), setting, watched)
    return comparison.verdict(comparison.take(Case(comparison.reference.first, arguments), is_kept=True))


def stray_array(first: Program, second: Program) -> Difference | None:
    ours, theirs = ({name for name in each.arguments if each.containers[name].shape} for each in (first, second))
    return Difference(f"only one of the programs has the array {min(ours ^ theirs)}") if ours != theirs else None


class Comparison:
    """`unseen` are the edits, by number, that have not yet changed a result on their own."""

    def __init__(self, lineage: Lineage, setting: Setting, watched: tuple[str, ...]) -> None:
        self.lineage, first, second = lineage, lineage.first, lineage.second
        self.reference = Reference(first, setting, watched=watched)
        self.count = 0
        self._second = self.reference.subject(second)
        self._ours, self._theirs = Coverage(self.reference.first, second), Coverage(self._second, first)
        self._edited, edits = first, edits_between(first, second)
        if edits is None and not lineage.claims_steps:  # Temporaries may be all that keeps the statements apart.
            self._edited, edits = lineage.simplified[0], edits_between(*lineage.simplified)
        self._edits = edits or []
        self.unseen = dict(enumerate(self._edits))
        self.is_identical = key_of(outline(first.body)) == key_of(outline(second.body))
        self._kept: list[Case] = []
        self._information = Information(self.reference)
        self._subjects = self.reference.first, self._second
        _at_once(lambda subject: subject.is_traced and subject.tracer, self._subjects)

    @property
    def progress(self) -> tuple[int, ...]:
        return len(self._ours.marks), len(self._theirs.marks), len(self._information.telling), len(self.unseen)

    def take(self, case: Case, is_kept: bool) -> Difference | None:
        """Only the tracers run a case that is not kept and shows nothing new. Raises RunFailed if the first fails."""
        reference, is_traced = self.reference, self.reference.first.is_traced
        results, ours = (case.trace.results, case.trace.marks) if is_traced else (case.expected, frozenset())
        theirs: set[int] = set()
        found = reference.traced_difference(self._second, case, theirs)
        news = self._information.news(case, results)
        has_news = bool(news) or not (ours <= self._ours.marks and theirs <= self._theirs.marks)
        if found or is_kept or has_news:
            if not found:  # Optimized builds take long, and most differences show without them.
                _at_once(lambda subject: subject.run, () if self._kept else self._subjects)
                found = reference.built_difference(self._second, case)
            self._kept.append(case)
        self.count += 1
        if found:
            return found
        if has_news:
            reference.look_for_clocks(case)
        self._information.add(case, news)
        self._ours.marks |= ours
        self._theirs.marks |= theirs
        if len(self._edits) > 1:  # A single one is the whole difference, which has just shown no effect.
            self._try_edits(case)
        return None

    @cached_property
    def _switched(self) -> tuple[Subject, str]:
        program, switch = with_switch(self._edited, self._edits)
        return self.reference.subject(program), switch

    def _try_edits(self, case: Case) -> None:
        """Edits that make up for each other show when they are made one at a time."""
        for number in list(self.unseen):
            subject, switch = self._switched
            if self.reference.traced_difference(subject, replace(case, arguments={**case.arguments, switch: number})):
                del self.unseen[number]

    def gaps(self) -> list[tuple[str, Gap]]:
        return [(side, gap) for side, each in (("first", self._ours), ("second", self._theirs)) for gap in each.gaps()]

    def blanks(self) -> list[str]:
        return self._information.doubts(needs_all=not self.is_identical)

    def _doubts(self) -> Iterator[str]:
        yield from self.blanks()
        gaps, unseen = self.gaps(), list(self.unseen.values())
        if (gaps or unseen) and self.lineage.is_proven:
            # The steps' proofs cover the rare branches and the remainders. A loop that they changed must have run.
            gaps, unseen = [(side, gap) for side, gap in gaps if side == "first" and gap.is_empty_loop], []
        elif (gaps or unseen) and self.lineage.simplify_alike:
            return
        yield from _some([f"code that differs never ran: in the {side} program, {gap}" for side, gap in gaps])
        yield from _some([f"no input shows the effect of a change: {edit}" for edit in unseen if not gaps])

    def verdict(self, difference: Difference | None) -> Verdict:
        blamed, doubts = (self._blamed(difference), ()) if difference else (None, tuple(self._doubts()))
        case = self._kept[-1] if difference else None
        return Verdict(self.count, blamed, doubts, dict(sorted(self.reference.unreliable.items())), case)

    def _blamed(self, difference: Difference) -> Difference:
        stages = self.lineage.stages
        found: dict[int, Difference | None] = {}

        def differs(at: int) -> bool:
            subject = self.reference.subject(stages[at][1])
            differences = (self.reference.difference(subject, case) for case in reversed(self._kept))
            found[at] = next(filter(None, differences), None)
            return found[at] is not None

        with warnings.catch_warnings(action="ignore"):  # They would be about programs that the user has never seen.
            at = bisect_left(range(len(stages)), True, key=differs)
        return replace(own, step=stages[at][0]) if (own := found.get(at)) else difference


def _at_once(build: Callable[[Subject], object], subjects: Iterable[Subject]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(build, subjects))


def _some(doubts: list[str]) -> list[str]:
    more = len(doubts) - _MOST_NAMED
    return doubts if more <= 1 else [*doubts[:_MOST_NAMED], f"and {more} more like these"]
