"""The report of `analyze` as JSON."""

from __future__ import annotations

from typing import Any

import orjson

from sdfgtool.analysis.cost.assumptions import Assumptions
from sdfgtool.analysis.cost.printing import name_of
from sdfgtool.analysis.cost.report import Cost, Count, Report
from sdfgtool.cli.cost_text import is_reported
from sdfgtool.ir.nodes import Loop, Node
from sdfgtool.ir.tree import children, kind_of
from sdfgtool.model.bottlenecks import Bottlenecks
from sdfgtool.optimize.advice import Suggestion

COUNTS = ("flops", "bytes_read", "bytes_written", "distinct_bytes", "work", "depth")


class CostJson:
    def __init__(self, report: Report, assumptions: Assumptions, bottlenecks: Bottlenecks) -> None:
        self.report, self.assumptions, self.bottlenecks = report, assumptions, bottlenecks

    def whole(self, advice: dict[int, list[Suggestion]], is_measured: bool) -> dict[str, Any]:
        report, machine = self.report, self.bottlenecks.machine
        return {
            "name": report.program.name,
            "values": report.values,
            **self.counts(report.total),
            "peak_transient_bytes": self.count(report.peak_transient_bytes),
            "elements": self.elements(report.program.body, None),
            "hot_spots": [{"id": element_id, "suggestions": steps} for element_id, steps in advice.items()],
            "assumptions": self.assumptions.made,
            "unknowns": {name_of(name): meaning for name, meaning in report.survey.unknowns.items()},
            "model": {
                "measured": is_measured,
                "gflops": machine.gflops,
                "gbytes_per_s": machine.gbytes_per_s,
                "seconds": self.bottlenecks.seconds,
                "stand_ins": self.bottlenecks.stand_ins,
            },
        }

    def count(self, count: Count) -> dict[str, Any]:
        # JSON has integers of any size, but orjson writes only those of 64 bits.
        value = None if count.value is None else orjson.Fragment(str(count.value))
        marks = {} if count.certainty == "exact" else {"certainty": count.certainty}
        return {"symbolic": self.assumptions.text(count.formula), "value": value, **marks}

    def counts(self, cost: Cost) -> dict[str, Any]:
        counts = {name: self.count(getattr(cost, name)) for name in COUNTS}
        flops, read, written = used = cost.flops, cost.bytes_read, cost.bytes_written
        moved = self.assumptions.text(read.formula + written.formula)
        intensity: dict[str, Any] = {"symbolic": None, "value": None}
        if moved != "0":
            intensity["symbolic"] = f"({counts['flops']['symbolic']})/({moved})"
            if None not in (each.value for each in used) and (size := (read.value or 0) + (written.value or 0)):
                intensity["value"] = (flops.value or 0) / size
            if any(each.certainty != "exact" for each in used):
                intensity["certainty"] = "unknown"
        return {**counts, "intensity": intensity, "bound_by": self.bottlenecks.bound_by(cost.node)}

    def elements(self, node: Node, parent: int | None) -> list[dict[str, Any]]:
        own = [self.element(node, parent)] if is_reported(node) else []
        return own + [each for child in children(node) for each in self.elements(child, node.id if own else parent)]

    def element(self, node: Node, parent: int | None) -> dict[str, Any]:
        cost = self.report.elements[node.id]
        return {
            "id": node.id,
            "kind": kind_of(node),
            "parent": parent,
            "source": node.source and node.source._asdict(),
            **({"variable": node.var} if isinstance(node, Loop) else {}),
            **({"loop": cost.loop} if cost.loop else {}),
            "runs": self.count(cost.runs),
            **self.counts(cost),
            "share": self.bottlenecks.share(node),
        }
