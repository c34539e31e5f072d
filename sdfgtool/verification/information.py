"""Whether the first program's results hold any information, so that agreeing with them means something."""

from __future__ import annotations

import numpy as np

from sdfgtool.analysis.influence import sources_in, upstream
from sdfgtool.verification.difference import unequal
from sdfgtool.verification.reference import CLOCK, Case, Reference
from sdfgtool.verification.running import Results

_FEW = 2  # Finite elements, as at a boundary, which say nothing about all the others.


class Information:
    """`telling` are the results in which the program has put finite numbers."""

    def __init__(self, reference: Reference) -> None:
        self.reference, self.telling = reference, set[str]()
        self._undefined: set[str] = set()  # Those in which all these numbers came from undefined memory, in part.
        self._spoilt: dict[str, int] = {}  # The most elements of each that became NaN or infinite.

    def news(self, case: Case, results: Results) -> Results:
        """The finite elements of each result that tells something for the first time."""
        found = {}
        for name in self.reference.first.signature.written - self.telling:
            changed = unequal(results[name], case.arguments[name])
            finite = changed & np.isfinite(results[name])
            good, bad = int(finite.sum()), int(changed.sum() - finite.sum())
            if bad:
                self._spoilt[name] = max(bad, self._spoilt.get(name, 0))
            if good and 3 * good >= bad and not good <= _FEW < self._spoilt.get(name, 0):
                found[name] = finite
        return found

    def add(self, case: Case, news: Results) -> None:
        self.telling.update(news)
        if news and self.reference.first.is_traced:
            self.reference.look_for_unwritten(case)
            self._undefined.update(name for name, finite in news.items() if not (finite & ~case.unwritten[name]).any())

    def doubts(self, needs_all: bool) -> list[str]:
        """With `needs_all`, one result that is NaN is a doubt although others tell something."""
        unreliable = self.reference.unreliable
        telling = {name for name in self.telling if unreliable.get(name) != CLOCK and not self._is_void(name)}
        spoilt = sorted(self._spoilt.keys() - telling - unreliable.keys())
        reasons = [f"what is written to {name} is NaN or infinite" for name in spoilt]
        if telling or not self.reference.first.signature.written:
            return reasons if needs_all else []
        reasons += [f"{name} {reason}" for name, reason in sorted(unreliable.items())]
        return reasons or ["no element of any array changes"]

    def _is_void(self, name: str) -> bool:
        """One from undefined memory still tells something if inputs enter it too, and equal fills made it equal."""
        if name not in self._undefined:
            return False
        sources = sources_in(self.reference.first.program.body)
        has_inputs = not upstream(sources[name], sources).isdisjoint(self.reference.first.signature.arrays)
        return name in self.reference.excused or not has_inputs
