"""Profiles as text for a terminal. Colours are click's, which it drops in a pipe."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import click

from sdfgtool.profiling.comparison import CONFIDENCE, FEWEST_PAIRS
from sdfgtool.profiling.report import Report, element_times

_MOST_ROWS = 30
_HOT, _WARM, _COSTLY_TIMERS = 0.25, 0.1, 0.02


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def figure(value: float | None) -> str:
    """Three digits, and no exponent where that reads well."""
    if value is None:
        return "?"
    if value >= 1e7 or 0 < value < 1e-4:
        return f"{value:.1e}"
    return f"{value:.0f}" if value >= 99.95 or not value else f"{value:#.3g}" if value >= 0.01 else f"{value:.4f}"


def summary(name: str, report: Report, width: int) -> Iterator[str]:
    median, calls = report["median_ms"], report["repeat"]
    times = f"median {median:.4g} ms, minimum {report['min_ms']:.4g} ms, spread {_spread(report)}"
    line = f"{times}, over {calls} call{'s' * (calls > 1)}"
    if "file" in report:  # One of several, whose path may be long.
        yield from (click.style(printable(name[-width:]), bold=True), line)
    else:
        yield f"{printable(name)}: {line}"
    if len(ranks := report.get("ranks", ())) > 1:
        slowest, idlest = ranks[report["slowest_rank"]], max(ranks, key=lambda each: each["waiting_ms"])
        yield f"the slowest of {len(ranks)} ranks is {slowest['rank']}, which works for {slowest['working_ms']:.4g} ms"
        most = f"{idlest['waiting_ms']:.4g} ms on rank {idlest['rank']}"
        yield f"a rank waits in MPI for {report['waiting_ms']:.4g} ms on average, and at most for {most}"
    if "kernel_ms" in report:
        emulated = ", in the emulator" * report.get("emulated", False)
        yield f"transfers {report['transfer_ms']:.4g} ms, all else {report['kernel_ms']:.4g} ms{emulated}"


def _spread(report: Report) -> str:
    return f"{report['spread_ms'] / (report['median_ms'] or 1):.1%}"


def comparison(names: Sequence[str], reports: Sequence[Report], width: int) -> Iterator[str]:
    rows = [["program", "median ms", "spread", "against the first"]]
    colours: list[str | None] = [None]
    for name, report in zip(names, reports, strict=True):
        against, colour = _against(**report["ratio"]) if "ratio" in report else ("", None)
        rows.append([printable(name), figure(report["median_ms"]), _spread(report), against])
        colours.append(colour)
    yield from _table(rows, "<>><", 0, width, colours, keeps_end=True)
    calls = reports[0]["repeat"]
    interval = f"the intervals have {CONFIDENCE:.0%} confidence"
    interval = interval if calls >= FEWEST_PAIRS else f"an interval takes --repeat {FEWEST_PAIRS} or more"
    yield f"\n{calls} call{'s' * (calls > 1)} of each in alternation; {interval}"


def _against(value: float, low: float | None, high: float | None, **_: Any) -> tuple[str, str | None]:
    if low is None or high is None:
        return f"{figure(value)}x the time", None
    if high < 1:
        return f"{figure(1 / value)}x faster ({figure(1 / high)} to {figure(1 / low)})", "green"
    interval = f"({figure(low)} to {figure(high)})"
    return (f"{figure(value)}x slower {interval}", "red") if low > 1 else (f"no clear change {interval}", None)


def elements(report: Report, width: int) -> Iterator[str]:
    """With very many, only the longest, and those around them."""
    every = {element["id"]: element for element in report.get("elements", ())}
    shown: set[int] = set()
    for element in sorted(every.values(), key=lambda each: -each["ms"])[:_MOST_ROWS]:
        shown.update((element["id"], *_ancestors(element, every)))
    rows = [["id", "element", "ms", "share", "runs", "GFLOP/s", "GB/s", "of roof"]]
    colours: list[str | None] = [None]
    for element in (each for each in every.values() if each["id"] in shown):
        title = (
            " " * min(len(_ancestors(element, every)), 8) + printable(element["title"]) + "*" * (element["threads"] > 1)
        )
        times = [figure(element["ms"]), f"{element['share']:.1%}", _count(element["runs"])]
        rows.append([f"@{element['id']}", title, *times, *_rates(element)])
        colours.append("red" if element["share"] >= _HOT else "yellow" if element["share"] >= _WARM else None)
    total = report.get("instrumented_ms", report["median_ms"])
    hidden = [each for each in every.values() if each["id"] not in shown]
    rests = {f"{len(hidden)} more": sum(each["ms"] for each in hidden if each["parent"] is None)} if hidden else {}
    rests |= {"outside the timers": report["untimed_ms"]} if every else {}
    rows += (["", title, figure(ms), f"{ms / (total or 1):.1%}", *[""] * 4] for title, ms in rests.items())
    # The report's own rates are for the call without timers or transfers.
    slowed = (report.get("kernel_ms") or report["median_ms"]) / (total or 1)
    whole = report | {key: report[key] * slowed for key in ("gflops", "gbytes_per_s", "of_roof") if report.get(key)}
    rows.append(["", "whole call", figure(total), "100.0%", "", *_rates(whole)])
    columns = [at for at in range(len(rows[0])) if at < 4 or any(row[at] for row in rows[1:])]
    aligned = "".join("><>>>>><"[at] for at in columns)
    yield ""
    yield from _table([[row[at] for at in columns] for row in rows], aligned, 1, width, colours)
    notes = list(_notes(report, [every[each] for each in shown]))
    yield from [""] * bool(notes)
    for note in notes:
        yield from textwrap.wrap(note, width, break_on_hyphens=False)


def _ancestors(element: Report, every: dict[int, Report]) -> list[int]:
    parent = element["parent"]
    return [] if parent is None else [parent, *_ancestors(every[parent], every)]


def _count(number: int) -> str:
    return str(number) if number < 100_000 else f"{number // 1000}k" if number < 10**7 else f"{number // 10**6}M"


def _rates(rates: Report) -> list[str]:
    if "gflops" not in rates:
        return [""] * 3
    bound = "" if rates["counts_are_exact"] else "<"
    speeds = [bound * bool(rates[key]) + figure(rates[key]) for key in ("gflops", "gbytes_per_s")]
    return [
        *speeds,
        f"{bound + format(max(rates['of_roof'], 0.01 * bool(bound)), '.0%'):>4} {rates['roof']}"
        if "roof" in rates
        else "",
    ]


def _notes(report: Report, shown: list[Report]) -> Iterator[str]:
    if any(each["threads"] > 1 for each in shown):
        yield "* It ran on several threads; the time is that of the busiest."
    if not all(each.get("counts_are_exact", True) for each in (report, *shown)):
        yield "< marks an upper bound, and ? what only the data can tell."
    if machine := report.get("machine"):
        levels = ", ".join(f"{level['name']} {figure(level['gbytes_per_s'])}" for level in machine["levels"][::-1])
        where = (
            f"{machine['threads']} thread{'s' * (machine['threads'] > 1)}" if machine["threads"] else machine["name"]
        )
        peaks = f"float64 {figure(machine['gflops'])}, float32 {figure(machine['gflops_float32'])}"
        yield f"Roofs of {where}: {peaks} GFLOP/s;"
        yield f"{levels} GB/s."
    yield from timer_warnings(report)


def timer_warnings(report: Report) -> Iterator[str]:
    if (overhead := report.get("timer_overhead")) and (overhead["low"] or 0) > _COSTLY_TIMERS:
        yield f"The timers slow the call by {overhead['value']:.0%}; the median is without them."


def verdict(report: Report, baseline: Report | None, name: str, width: int) -> Iterator[str]:
    """`baseline` is None if it was a program."""
    found = report["baseline"]
    slowdown, answer, rounds = found["slowdown"], found["verdict"], found["rounds"]
    change = f"{abs(slowdown):.1%} {'slower' if slowdown > 0 else 'less time'} than {printable(name)}"
    colour = {"ok": "green", "regression": "red", "unclear": "yellow"}[answer]
    yield f"{click.style(answer, fg=colour, bold=True)}: {change}"
    low, high = found["low"], found["high"]
    interval = f"at least {low:+.1%}" if high is None else f"between {low:+.1%} and {high:+.1%}"
    yield f"{100 * found['max_slowdown']:g}% is allowed; after {rounds} rounds, the change is {interval}"
    if answer == "unclear" and high is None:
        yield "the machine is too busy: few calls had their cores to themselves"
    before = element_times(baseline or {})
    grown = [(each["ms"] - before[each["id"]], each) for each in report.get("elements", ()) if each["id"] in before]
    if answer == "regression" and grown:
        worst = max(grown, key=lambda each: each[0])[1]
        times = f"from {figure(before[worst['id']])} to {figure(worst['ms'])} ms"
        yield from textwrap.wrap(f"@{worst['id']} grew the most, {times}: {printable(worst['title'])}", width)


def _table(
    rows: list[list[str]], aligned: str, elastic: int, width: int, colours: list[str | None], keeps_end: bool = False
) -> Iterator[str]:
    """The `elastic` column gives way, so that the rows fit."""
    widths = [max(len(row[at]) for row in rows) for at in range(len(aligned))]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= width else " "
    room = widths[elastic] = max(widths[elastic] - max(sum(widths) + len(gap) * (len(widths) - 1) - width, 0), 7)
    for number, row in enumerate(rows):
        if len(cell := row[elastic]) > room:
            kept = 0 if keeps_end else room - 2 - cell.endswith("*")
            row[elastic] = f"{cell[:kept]}..{cell[len(cell) - (room - 2 - kept) :]}"
        line = gap.join(f"{cell:{side}{size}}" for cell, side, size in zip(row, aligned, widths, strict=True)).rstrip()
        colour = colours[number] if number < len(colours) else None
        yield click.style(line, fg=colour, bold=number == 0 or None) if colour or not number else line
