"""Where the time of a call should go and what limits it, by the model. Nothing is run."""

from __future__ import annotations

from functools import cache

from sdfgtool.analysis.cost.report import Cost, Count, Report
from sdfgtool.analysis.work import operations
from sdfgtool.ir.nodes import Node
from sdfgtool.ir.tree import children
from sdfgtool.model.caches import Time
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.iterations import UNKNOWN_TRIPS
from sdfgtool.model.machine import Machine
from sdfgtool.model.sizes import typical_sizes

_ELEMENTS_FOR_OPEN_SUMS = 40_000  # Their terms are added one by one.


class Bottlenecks:
    """`stand_ins` has the values that it takes for the symbols that have none. No exact count is reported at those."""

    def __init__(self, report: Report, machine: Machine) -> None:
        self.report, self.machine = report, machine
        total = report.total
        formulas = [each.formula for each in (total.work, total.bytes_read, total.bytes_written)]
        used = frozenset[str]().union(*(each.symbols for each in formulas))
        sizes = counted = typical_sizes(report.program, report.values)[0]
        if any(atom.kind == "sum" for each in formulas for atom in each.atoms):
            counted = typical_sizes(report.program, report.values, _ELEMENTS_FOR_OPEN_SUMS)[0]
        self.values = {name: counted.get(name, 1) for name in report.symbols} | dict(report.values)
        self.stand_ins = {name: self.values[name] for name in report.symbols if name in used - set(report.values)}
        self.has_unknowns = not used <= set(report.symbols)
        for name, place in report.survey.unknown_at.items():
            runs = Count(place.visits, True, {}).at(self.values) or 1
            self.values[name] = runs * (1 if name.startswith("?operations") else UNKNOWN_TRIPS)
        self._number = cache(lambda cost, measure: getattr(cost, measure).at(self.values))
        self.estimator = Estimator(self.machine, sizes)
        self._own, self._times = self.estimator.times(report.program), dict[int, Time]()
        self.seconds = self._add_up(report.program.body).seconds

    def share(self, node: Node) -> float | None:
        return self._times[node.id].seconds / self.seconds if self.seconds else None

    def bound_by(self, node: Node) -> str | None:
        if not (time := self._times[node.id]).seconds:
            return None
        return "memory" if 2 * time.for_memory > time.seconds else "compute"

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

    def _add_up(self, node: Node) -> Time:
        own, inner = self._own.get(node.id, Time()), [self._add_up(child) for child in children(node)]
        if own.seconds and not any(each.seconds for each in inner):
            self._divide(node, own, operations(node) or 1)
        self._times[node.id] = Time(*map(sum, zip(own, *inner, strict=True)))
        return self._times[node.id]

    def _divide(self, node: Node, time: Time, whole: int) -> None:
        """The statements of an innermost loop share its time."""
        self._times[node.id] = Time(*(each * operations(node) / whole for each in time))
        for child in children(node):
            self._divide(child, time, whole)
