"""The report of `analyze` for a terminal of 80 columns."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from click import style

from sdfgtool.analysis.cost.assumptions import Assumptions
from sdfgtool.analysis.cost.printing import name_of
from sdfgtool.analysis.cost.report import Count, Report
from sdfgtool.ir.nodes import Block, Jump, Loop, Node, Operation, Sequence, Tasklet, While
from sdfgtool.ir.tree import children, every, kind_of, walk
from sdfgtool.model.bottlenecks import Bottlenecks
from sdfgtool.model.estimate import in_words
from sdfgtool.model.iterations import UNKNOWN_TRIPS
from sdfgtool.optimize.advice import Suggestion

WIDTH = 80
_TIE = "\N{NO-BREAK SPACE}"
_LABEL, _LONGEST_FORMULA = 20, 170
_NAME, _FLOPS = 36, 19
_MOST_ROWS, _DEEPEST_INDENT = 40, 8
_MOST_LISTED = 6
_HOT, _WARM, _COLD = 0.25, 0.05, 0.005
_TOTALS = {
    "flops": "flops",
    "bytes_read": "bytes read",
    "bytes_written": "bytes written",
    "distinct_bytes": "distinct bytes",
    "work": "work",
    "depth": "depth",
}


def is_reported(node: Node) -> bool:
    return not isinstance(node, Sequence | Tasklet | Jump) and not (isinstance(node, Block) and not node.operations)


def _stands_out(node: Node) -> bool:
    """Blocks and branches count with the loop around them, unless a branch has loops or library nodes of its own."""
    leaves = (each for each in walk(node) if is_reported(each) and not children(each))
    return not isinstance(node, Block) and (any(leaves) or any(isinstance(each, Loop | While) for each in walk(node)))


def _title(node: Node) -> str:
    subject = node.var if isinstance(node, Loop) else node.target.name if isinstance(node, Operation) else ""
    return f"{kind_of(node)} {subject}".rstrip()


def rounded(number: float, unit: str = "") -> str:
    for prefix in ("", "k", "M", "G", "T", "P", "E"):
        if number < (999.5 if prefix else 10_000):
            return f"{number:{'.3g' if prefix else '.0f'}} {prefix}{unit}".rstrip()
        number /= 1000
    return f"{number * 1e21:.2e} {unit}".rstrip()


def _wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    indent = first if rest is None else rest
    lines = textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
    return [line.replace(_TIE, " ") for line in lines]


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


class CostText:
    def __init__(self, report: Report, assumptions: Assumptions, bottlenecks: Bottlenecks, everything: bool) -> None:
        self.report, self.assumptions, self.bottlenecks = report, assumptions, bottlenecks
        nodes = [node for node in walk(report.program.body) if is_reported(node)]
        self.hidden = 0
        if not everything:
            nodes = [node for node in nodes if _stands_out(node)]
            if len(nodes) > _MOST_ROWS:
                # The sort is stable and no child outweighs its parent, so what remains is a tree.
                shares = {node.id: bottlenecks.share(node) for node in nodes}
                warm = [node for node in nodes if (share := shares[node.id]) is None or share >= _COLD]
                kept = sorted(warm, key=lambda node: -round(shares[node.id] or 0, 9))[:_MOST_ROWS]
                nodes, self.hidden = kept, len(nodes) - len(kept)
        self.shown = {node.id for node in nodes}
        self.unknowns: set[str] = set()

    def lines(self, advice: dict[int, list[Suggestion]]) -> list[str]:
        values = ", ".join(f"{name}={value}" for name, value in self.report.values.items())
        heading = [
            style(line, bold=True) for line in _wrapped(self.report.program.name + f" at {values}" * bool(values))
        ]
        totals, table = list(self._totals()), list(self._table())
        hot = [line for element_id, steps in advice.items() for line in self._hot_spot(element_id, steps)]
        if any(advice.values()):
            hot += _wrapped("Try one with `sdfgtool transform -t 'STEP'`, or let `sdfgtool optimize` choose.")
        sections = ([*heading, *totals], table, hot, [style(line, dim=True) for line in self._notes()])
        return [line for section in sections if section for line in ("", *section)][1:]

    def _formula(self, count: Count) -> str:
        self.unknowns |= count.formula.symbols & self.report.survey.unknowns.keys()
        return self.assumptions.text(count.formula, longest=_LONGEST_FORMULA)

    def _totals(self) -> Iterator[str]:
        total = self.report.total
        rows = [(label, getattr(total, name)) for name, label in _TOTALS.items()]
        for label, count in (*rows, ("transient memory", self.report.peak_transient_bytes)):
            formula, unit = self._formula(count), "B" * ("bytes" in label or "memory" in label)
            number = "" if count.value is None else rounded(count.value, unit)
            text = number if formula.isdigit() else " = ".join(filter(None, (formula, number)))
            prefix = {"exact": "", "bound": "at most ", "unknown": "unknown: "}[count.certainty]
            text = prefix + (text or f"{self._stand_in(count, unit)} (--json has the long formula)".lstrip())
            tied = re.sub(r"(?<=[=+-]) | (?=[kMGTPE]?B?$)", _TIE, text)
            yield from _wrapped(tied, f"  {label:<{_LABEL - 2}}", " " * _LABEL)
        if not self.bottlenecks.has_unknowns and (intensity := self.bottlenecks.intensity(total.node)):
            distinct = intensity * self.bottlenecks.reuse(total.node)
            text = f"{'~' * bool(self.bottlenecks.stand_ins)}{intensity:.3g} flop/B"
            if not self.bottlenecks.stand_ins and total.distinct_bytes.certainty == "exact":
                text += f", and {distinct:.4g} for each distinct byte"
            yield f"  {'intensity':<{_LABEL - 2}}{text}"

        if not self.bottlenecks.stand_ins and not self.bottlenecks.has_unknowns:
            yield f"  {'time':<{_LABEL - 2}}about {in_words(self.bottlenecks.seconds)}"

    def _stand_in(self, count: Count, unit: str = "") -> str:
        value = None if count.certainty == "unknown" else count.at(self.bottlenecks.values)
        return "" if value is None else f"~{rounded(value, unit)}"

    def _table(self) -> Iterator[str]:
        if rows := list(self._rows(self.report.program.body, "", 0)):
            yield style(f"{'element':<{_NAME}} share {'flops':>{_FLOPS}} flop/B  bound by", bold=True)
            yield from rows
        if self.hidden:
            yield f"{self.hidden} cooler elements are left out; --all shows them."

    def _below(self, node: Node) -> list[Node]:
        return [
            each for child in children(node) for each in ([child] if child.id in self.shown else self._below(child))
        ]

    def _rows(self, parent: Node, indent: str, depth: int) -> Iterator[str]:
        below = self._below(parent)
        for node in below:
            branch, trunk = ("└ ", "  ") if node is below[-1] else ("├ ", "│ ")
            yield self._row(node, indent + branch * bool(depth))
            yield from self._rows(node, indent + trunk * (0 < depth < _DEEPEST_INDENT), depth + 1)

    def _row(self, node: Node, indent: str) -> str:
        cost, share = self.report.elements[node.id], self.bottlenecks.share(node)
        tail = f" @{node.id}"
        if verdict := cost.loop:
            tail += " " + (verdict.kind if verdict.proven or verdict.kind != "carried" else "carried?")
        title = _cut(_title(node), _NAME - len(indent + tail))
        if (
            verdict
            and verdict.containers
            and len(indent + title + (named := f"{tail}: {verdict.containers[0]}")) <= _NAME
        ):
            tail = named
        intensity = self.bottlenecks.intensity(node)
        row = (
            f"{indent + title + tail:<{_NAME}} {'' if share is None else f'{share:.0%}':>5} "
            f"{self._cell(cost.flops):>{_FLOPS}} {'' if intensity is None else f'{intensity:.2f}'[:6]:>6}  "
            f"{self.bottlenecks.bound_by(node) or ''}"
        ).rstrip()
        if (share or 0) < _WARM:
            return row
        return style(row, fg="red", bold=True) if (share or 0) >= _HOT else style(row, fg="yellow")

    def _cell(self, count: Count) -> str:
        mark = "<= " * (count.certainty == "bound")
        if count.value is not None:
            return mark + rounded(count.value)
        if count.certainty == "unknown":
            return "unknown"
        formula = self.assumptions.text(count.formula, longest=2 * _FLOPS)
        for text in (formula, formula.replace(" ", "")):
            if text and len(mark + text) <= _FLOPS:
                return mark + text
        leading = self.assumptions.leading_term(count.formula)
        return mark + (f"~{leading}" if 0 < len(leading) < _FLOPS - len(mark) else self._stand_in(count) or "...")

    def _hot_spot(self, element_id: int, suggestions: list[Suggestion]) -> Iterator[str]:
        node = self.report.elements[element_id].node
        place = f" ({node.source})" if node.source else ""
        text = f"{_title(node)} @{node.id}{place}: {self.bottlenecks.share(node):.0%} of the time"
        for line in _wrapped(f"{text}, bound by {self.bottlenecks.bound_by(node)}", rest="  "):
            yield style(line, bold=True)
        verdicts = ((loop, self.report.verdicts.of(loop)) for loop in every(Loop, node))
        for loop, verdict in [each for each in verdicts if each[1].kind == "carried"][:2]:
            carries = "is carried" if verdict.proven else "may be carried"
            yield from _wrapped(f"loop {loop.var} @{loop.id} {carries}: {verdict.reason}", "  ", "    ")
        for suggestion in suggestions:
            for line in _wrapped(f"try {suggestion.step}: {suggestion.reason}", "  ", "    "):
                yield line.replace(suggestion.step, style(suggestion.step, fg="green"))

    def _notes(self) -> Iterator[str]:
        bottlenecks, meanings = self.bottlenecks, self.report.survey.unknowns
        if made := self.assumptions.made:
            yield from _wrapped(f"The formulas hold for {_listed([each.replace(' ', _TIE) for each in made])}.")
        for name in sorted(self.unknowns)[:_MOST_LISTED]:
            yield from _wrapped(f"{name_of(name)} depends on the data: {meanings[name]}.")
        taken = [f"{name}={value}" for name, value in bottlenecks.stand_ins.items()]
        machine = bottlenecks.machine
        text = f"Shares and limits are estimates for {machine.name} ({machine.threads}{_TIE}threads,"
        text += f" {machine.gflops:.0f}{_TIE}GFLOP/s, {machine.gbytes_per_s:.0f}{_TIE}GB/s)."
        if taken:
            text += f" They, flop/B and numbers with ~ take {_listed(taken)}; -D gives other values."
        if bottlenecks.has_unknowns:
            text += f" They take {UNKNOWN_TRIPS} for each length that depends on the data."
        yield from _wrapped(text)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 1)] + "…"
