"""From an element's time and its counts to its rates, and to its place under the roofline."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from sdfgtool.analysis.cost.report import Count, analyze
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Effect, Loop, Node, Operation, Program, While
from sdfgtool.ir.tree import accumulates, expressions, mentioned, walk, written
from sdfgtool.model.machine import Machine
from sdfgtool.profiling.selection import nests_in

_LEEWAY = 1.1  # The roofs are measurements too.


class _Amount(NamedTuple):
    """It is None if it depends on the data. Where it is not exact, the truth is at most that."""

    value: int | None
    is_exact: bool


def _amount(count: Count) -> _Amount:
    return _Amount(count.value, count.certainty == "exact")


def _sum(amounts: list[_Amount]) -> _Amount:
    values = [amount.value for amount in amounts if amount.value is not None]
    return _Amount(sum(values) if len(values) == len(amounts) else None, all(each.is_exact for each in amounts))


def _updated(node: Node) -> set[str]:
    """The containers that it both reads and writes."""
    operands = (expressions(each)[isinstance(each, Operation) and not accumulates(each) :] for each in walk(node))
    return set(names(*(expr for exprs in operands for expr in exprs)) & written(node))


class Rates:
    """Without a `machine`, there are rates but no roofs."""

    def __init__(self, program: Program, arguments: Mapping[str, Any], machine: Machine | None) -> None:
        report = analyze(program, arguments)
        self.program, self.machine, self.costs, self.footprints = program, machine, report.elements, report.footprints
        self.sizes = report.values
        self.working_set = self.costs[program.body.id].distinct_bytes.value

    def of(self, element: int, milliseconds: float) -> dict[str, Any]:
        """As a report has them."""
        if (cost := self.costs.get(element)) is None or milliseconds <= 0:
            return {}
        flops, moved = _amount(cost.flops), self._moved(cost.node)
        gflops, gbytes = (None if each.value is None else each.value / milliseconds / 1e6 for each in (flops, moved))
        rates: dict[str, Any] = {
            "flops": flops.value,
            "bytes_moved": moved.value,
            "counts_are_exact": flops.is_exact and moved.is_exact,
            "gflops": gflops,
            "gbytes_per_s": gbytes,
        }
        if self.machine and gflops is not None and gbytes is not None and (gflops or gbytes):
            rates["roof"], rates["of_roof"] = self._nearest_roof(cost.node, gflops, gbytes, self.machine)
        return rates

    def _moved(self, node: Node) -> _Amount:
        """As if the caches were perfect within each run of a nest: a byte moves once, or twice if it is updated."""
        cost = self.costs[node.id]
        inner = [each for each in nests_in(node) if each.id in self.costs]
        if inner and (self._repeats(node, len(inner)) or not isinstance(node, Loop | Operation | Effect)):
            return _sum([self._moved(each) for each in inner])
        accessed = _sum([_amount(cost.bytes_read), _amount(cost.bytes_written)])
        arrays = {name: _amount(Count(*each, self.sizes)) for name, each in self.footprints.run_by_run(node).items()}
        once = _sum(list(arrays.values()))
        if once.value is None:
            return _Amount(accessed.value, False)
        again = sum(arrays[name].value or 0 for name in _updated(node) & arrays.keys())
        least = once.value + min(again, cost.bytes_written.value or again)
        return accessed if accessed.value is not None and accessed.value <= least else _Amount(least, once.is_exact)

    def _repeats(self, node: Node, nests: int) -> bool:
        if not isinstance(node, Loop):
            return isinstance(node, While)
        return node.var not in mentioned(node.body) or (nests > 1 and self.footprints.is_time_loop(node))

    def _nearest_roof(self, node: Node, gflops: float, gbytes: float, machine: Machine) -> tuple[str, float]:
        """That of arithmetic, or of the level that holds the program's data, or of a faster one if that is beaten."""
        home = machine.level_for(self.working_set) if self.working_set is not None else machine.levels[-1]
        inwards = machine.levels[: machine.levels.index(home) + 1][::-1]
        level = next((each for each in inwards if gbytes <= _LEEWAY * each.gbytes_per_s), inwards[-1])
        dtypes = (self.program.containers[name].dtype for name in mentioned(node))
        widest = max((dtype.real.size for dtype in dtypes if dtype.is_float), default=8)
        parts = {"compute": gflops / machine.peak_gflops(widest), level.name: gbytes / level.gbytes_per_s}
        return max(parts.items(), key=lambda part: part[1])
