"""Where the time of a call should go and what limits it, by a roofline model of the counts. Nothing is run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from math import ceil

from sdfgtool.analysis.cost.assumptions import Assumptions
from sdfgtool.analysis.cost.evaluation import value_of
from sdfgtool.analysis.cost.printing import text_of
from sdfgtool.analysis.cost.report import Cost, Count, Report
from sdfgtool.ir.nodes import Block, Loop, Node, Sequence, While
from sdfgtool.ir.tree import children
from sdfgtool.model.machine import Level, Machine
from sdfgtool.profiling.machine import cached_machine

TYPICAL_SIZE = 1000
_SIZE_FOR_OPEN_SUMS = 200  # Their terms are added one by one.
_MARGIN = 3  # For a size that is taken off another, as a halo or the width of a filter is.
TYPICAL_MACHINE = Machine(
    "a typical CPU",
    threads=8,
    gflops=300,
    levels=(Level("L1", 256 << 10, 1200), Level("L3", 32 << 20, 200), Level("memory", None, 40)),
)
_SLOW_OPERATION = 16  # What a division or a math call costs, in additions.


class Bottlenecks:
    """`stand_ins` has the values that it takes for the symbols that have none. No exact count is reported at those."""

    def __init__(self, report: Report, assumptions: Assumptions) -> None:
        self.report, self.measured = report, cached_machine()
        self.machine = self.measured or TYPICAL_MACHINE
        total = report.total
        formulas = [each.formula for each in (total.work, total.bytes_read, total.bytes_written)]
        used = frozenset[str]().union(*(each.symbols for each in formulas))
        has_open_sums = any(atom.kind == "sum" for each in formulas for atom in each.atoms)
        size = _SIZE_FOR_OPEN_SUMS if has_open_sums else TYPICAL_SIZE
        self.values = {name: size if name in assumptions.sizes else 1 for name in report.symbols}
        self.values |= report.values
        self._make_room(assumptions, size)
        self.stand_ins = {name: self.values[name] for name in report.symbols if name in used - set(report.values)}
        self.has_unknowns = not used <= set(report.symbols)
        for name, place in report.survey.unknown_at.items():
            runs = Count(place.visits, True, {}).at(self.values) or 1
            self.values[name] = runs * (1 if name.startswith("?operations") else TYPICAL_SIZE)
        self._number = cache(lambda cost, measure: getattr(cost, measure).at(self.values))
        self._shares: dict[int, float] = {}
        self._share_out()

    def _make_room(self, assumptions: Assumptions, size: int) -> None:
        """With one size for all, a loop over `N - 2*halo` would be empty. So the halo shrinks, or else `N` grows."""
        free = assumptions.sizes - self.report.values.keys()
        for length in sorted(assumptions.lengths, key=text_of):
            if -length in assumptions.lengths:
                continue
            slopes = {term[0].name: factor for term, factor in length.terms.items() if len(term) == 1}
            own = {name: slopes[name] for name in sorted(free) if name in slopes}
            if (value_of(length, self.values) or 0) <= 0:
                self.values |= {name: min(self.values[name], _MARGIN) for name in own if own[name] < 0}
            if (value := value_of(length, self.values) or 0) <= 0:
                for name in [name for name in own if own[name] > 0][:1]:
                    self.values[name] += ceil((size - value) / own[name])

    def share(self, node: Node) -> float | None:
        return self._shares.get(node.id)

    def bound_by(self, node: Node) -> str | None:
        if not (times := self._times(node)) or not any(times):
            return None
        return "compute" if times[0] >= max(times[1], self._streaming(node)) else "memory"

    def reuse(self, node: Node) -> float:
        """How often each byte is moved."""
        cost = self.report.elements[node.id]
        return (self._moved(cost) or 0) / (self._number(cost, "distinct_bytes") or 1)

    def intensity(self, node: Node) -> float | None:
        cost = self.report.elements[node.id]
        flops, moved = self._number(cost, "flops"), self._moved(cost)
        return flops / moved if flops is not None and moved else None

    def _moved(self, cost: Cost) -> int | None:
        read, written = self._number(cost, "bytes_read"), self._number(cost, "bytes_written")
        return None if read is None or written is None else int(read + written)

    def _times(self, node: Node) -> tuple[float, float] | None:
        """Of the arithmetic, and of the loads and stores if all of them hit the first cache."""
        cost = self.report.elements[node.id]
        work, slow, moved = self._number(cost, "work"), self._number(cost, "slow_operations"), self._moved(cost)
        if work is None or slow is None or moved is None:
            return None
        return (work + slow * (_SLOW_OPERATION - 1)) / self.machine.gflops, moved / self.machine.levels[0].gbytes_per_s

    def _streaming(self, node: Node) -> float:
        """The time that it takes to bring each byte once from where all of them fit."""
        distinct: int = self._number(self.report.elements[node.id], "distinct_bytes") or 0
        return distinct / self.machine.level_for(distinct).gbytes_per_s

    def _share_out(self) -> None:
        body = self.report.program.body
        if self._times(body) is None:
            return
        times = {node.id: max(*self._times(node) or (0, 0), self._streaming(node)) for node in _top_level(body)}
        if whole := sum(times.values()):
            self._assign(body, {element_id: time / whole for element_id, time in times.items()})

    def _assign(self, node: Node, top_level: dict[int, float]) -> float:
        if node.id not in top_level:
            self._shares[node.id] = sum(self._assign(child, top_level) for child in children(node))
        elif effort := sum(self._times(node) or ()):
            self._divide(node, top_level[node.id] / effort)
        return self._shares.setdefault(node.id, 0)

    def _divide(self, node: Node, scale: float) -> None:
        self._shares[node.id] = sum(self._times(node) or ()) * scale
        for child in children(node):
            self._divide(child, scale)


def _top_level(node: Node) -> Iterator[Node]:
    """What runs at most once, and has no parts that do."""
    for child in children(node):
        if isinstance(child, Sequence | Block) or (children(child) and not isinstance(child, Loop | While)):
            yield from _top_level(child)
        else:
            yield child
