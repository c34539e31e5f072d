"""A profile as data that is ready for JSON, and the reading of stored ones. docs/profiling.md lists the keys.

report = profile_program(program, instrument="nests", depth=2)
element_times(report)                    # {7: 1.25, ...}: the milliseconds in a call, by element id
element_times(read_report(path))
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from hashlib import blake2b
from pathlib import Path
from statistics import fmean, median
from types import NoneType
from typing import Any

import numpy as np
import orjson

from sdfgtool.errors import BadArgument, SdfgError
from sdfgtool.formats.text.writer import listing
from sdfgtool.inputs.generator import seeded_arguments
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import walk
from sdfgtool.model.cpus import thread_count
from sdfgtool.model.machine import Machine, this_machine
from sdfgtool.profiling.comparison import ratio
from sdfgtool.profiling.machine import measure_machine, measured_machine
from sdfgtool.profiling.measurement import Subject, Timing, measure
from sdfgtool.profiling.ranks import slowest_rank
from sdfgtool.profiling.selection import parents, select, title
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.callee import integers_in, seeded_scale
from sdfgtool.runtime.executable import launcher_for

FORMAT, VERSION = "sdfgtool-profile", 1
Report = dict[str, Any]


def profile_program(
    program: Program,
    arguments: Mapping[str, Any] | None = None,
    *,
    backend: str = "cpu",
    repeat: int = 10,
    instrument: str = "nests",
    depth: int = 1,
    emulate: bool = False,
    with_rates: bool = True,
) -> Report:
    """Times it in a child process. If `arguments` has no array, the data is seeded, with the scalars that it has."""
    signature, given = Signature(program), arguments or {}
    if given.keys() & signature.arrays.keys():
        bound = signature.bind(given, rearrange=True)
    else:
        scalars = {name: value for name, value in given.items() if name in signature.scalars}
        bound = seeded_arguments(signature, scalars, {}, seeded_scale(backend, emulate))
    subject = Subject(signature, launcher_for(program, backend, emulate), bound, backend, emulate)
    subject = subject.instrumented(select(program, instrument, depth))
    (timing,) = measure([subject], repeat)
    report = report_of(subject, timing)
    if with_rates:
        add_rates(report, subject, roofs_for(subject))
    return report


def element_times(report: Report) -> dict[int, float]:
    """They include the times of the elements inside."""
    return {element["id"]: element["ms"] for element in report.get("elements", ())}


def digest_of(program: Program) -> str:
    """Of the text form, which has the ids and the schedules."""
    return blake2b(listing(program)[0].encode(errors="replace"), digest_size=8).hexdigest()


def report_of(subject: Subject, timing: Timing) -> Report:
    signature, samples = subject.signature, timing.milliseconds
    fastest, low, middle, high, slowest = map(float, np.percentile(samples, (0, 25, 50, 75, 100)))
    report: Report = {
        "format": FORMAT,
        "version": VERSION,
        "program": signature.program.name,
        "digest": digest_of(signature.program),
        "backend": subject.backend,
        **({"emulated": True} if subject.emulate else {}),
        "sizes": integers_in(signature, subject.arguments),
        "repeat": len(samples),
        "median_ms": middle,
        "min_ms": fastest,
        "max_ms": slowest,
        "spread_ms": high - low,
        "samples_ms": samples,
    }
    if transfers := [each.of_transfers for each in timing.samples if each.of_transfers is not None]:
        report |= {"transfer_ms": median(transfers), "kernel_ms": float(np.median(np.subtract(samples, transfers)))}
    if timing.ranks:
        last = slowest_rank(timing.ranks)
        waiting = fmean(each.waiting_ms for each in timing.ranks)
        report |= {"slowest_rank": last.rank, "waiting_ms": waiting, "ranks": [each._asdict() for each in timing.ranks]}
    if timing.with_timers:
        report |= _timers(subject, timing)
    report["conditions"] = {
        "cpu": this_machine().name,
        "threads": thread_count(),
        "yardsticks_ms": timing.yardsticks,
        "waits_ms": [list(wait) for wait in timing.waits],
    }
    return report


def _timers(subject: Subject, timing: Timing) -> Report:
    """Means over the middle half of the calls: unlike medians, they add up."""
    calls = sorted(timing.with_timers, key=lambda call: call[0])
    calls = calls[(len(calls) + 1) // 4 : len(calls) - (len(calls) + 1) // 4]
    total, program = fmean(milliseconds for milliseconds, _ in calls), subject.signature.program
    busiest: dict[int, float] = defaultdict(float)
    runs: dict[int, int] = defaultdict(int)
    threads: dict[int, int] = defaultdict(int)
    for _, records in calls:
        by_element = defaultdict(list)
        for record in records:
            by_element[record.element].append(record.duration)
            runs[record.element] += record.runs
        for element, durations in by_element.items():
            busiest[element] += max(durations) / 1e6 / len(calls)
            threads[element] = max(threads[element], len(durations))
    nodes, around = {node.id: node for node in walk(program.body)}, parents(program.body, subject.timed)
    elements = [
        {
            "id": element,
            "title": title(nodes[element], program),
            "source": str(source) if (source := nodes[element].source) else None,
            "parent": around[element],
            "ms": busiest[element],
            "share": busiest[element] / total if total else 0.0,
            "runs": round(runs[element] / len(calls)),
            "threads": threads[element],
        }
        for element in subject.timed
    ]
    slowing = ratio([milliseconds for milliseconds, _ in timing.with_timers], timing.milliseconds)
    return {
        "instrumented_ms": total,
        "timer_overhead": {key: each and each - 1 for key, each in slowing._asdict().items()},
        "untimed_ms": max(total - sum(busiest[each] for each in subject.timed if around[each] is None), 0.0),
        "elements": elements,
    }


def roofs_for(subject: Subject, remeasure: bool = False) -> Machine | None:
    """Of the machine that runs it. The emulator and the interpreter have none."""
    try:
        if subject.backend == "cpu":
            return measure_machine() if remeasure else measured_machine()
        if subject.backend in ("cuda", "hip") and not subject.emulate:
            from sdfgtool.profiling.gpu_machine import this_gpu

            return this_gpu(subject.backend, remeasure)
    except SdfgError as error:
        warnings.warn(f"the roofline cannot be measured: {error}", stacklevel=1)
    return None


def add_rates(report: Report, subject: Subject, machine: Machine | None) -> None:
    """The times are worth having without them, so a program that cannot be counted gets a warning."""
    from sdfgtool.profiling.rates import Rates  # The analyses take long to import.

    program = subject.signature.program
    if machine:
        report["machine"] = asdict(machine) | {
            "levels": list(map(asdict, machine.levels)),
            "gflops_float32": machine.peak_gflops(4),
        }
    try:
        rates = Rates(program, subject.arguments, machine)
        report |= rates.of(program.body.id, report.get("kernel_ms") or report["median_ms"])
        for element in report.get("elements", ()):
            element |= rates.of(element["id"], element["ms"])
    except SdfgError as error:
        warnings.warn(f"there are no rates, since the operations cannot be counted: {error}", stacklevel=1)


def is_report(content: bytes) -> bool:
    return any(f'"{mark}"'.encode() in content for mark in (FORMAT, "samples_ms"))


def read_report(path: Path) -> Report:
    return parse_report(path.read_bytes(), str(path))


def read_pair(path: Path) -> list[Report]:
    """The reports on two programs that were timed in alternation."""
    reports = _decoded(path.read_bytes(), str(path)).get("programs")
    if not isinstance(reports, list) or len(reports) != 2 or not all(isinstance(each, dict) for each in reports):
        raise BadArgument(f"{path} is no report on two programs; make it with `profile A B --depth 2 -o REPORT`")
    if len({len(_checked(each, str(path))["samples_ms"]) for each in reports}) > 1:
        raise BadArgument(f"{path}: both programs must have the same number of samples_ms")
    return reports


def parse_report(content: bytes, name: str) -> Report:
    """The report on one program."""
    if "programs" in (report := _decoded(content, name)):
        raise BadArgument(f"{name} compares several programs; give a report on one")
    return _checked(report, name)


def _decoded(content: bytes, name: str) -> Report:
    try:
        report = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise BadArgument(f"{name} is not a report from `sdfgtool profile --json`: {error}") from None
    if not isinstance(report, dict) or report.get("format", FORMAT) != FORMAT or not is_report(content):
        raise BadArgument(f"{name} is not a report from `sdfgtool profile --json`")
    if type(version := report.get("version", VERSION)) is not int or version > VERSION:
        raise BadArgument(f"{name} has format version {version}, but this sdfgtool reads up to {VERSION}; upgrade it")
    return report


def _checked(report: Report, name: str) -> Report:
    """In all that is read of a stored one."""
    if not is_list_of_times(report.get("samples_ms")) or not all(report["samples_ms"]):
        raise BadArgument(f"{name}: samples_ms must be a list of positive numbers")
    elements = report.get("elements", [])
    if not isinstance(elements, list) or not all(
        isinstance(each, dict) and type(each.get("id")) is int and is_list_of_times([each.get("ms")])
        for each in elements
    ):
        raise BadArgument(f"{name}: elements must be a list of objects, each with an id and a time in ms")
    for key in ("sizes", "conditions"):
        if not isinstance(report.get(key, {}), dict):
            raise BadArgument(f"{name}: {key} must be an object")
    if (overhead := report.get("timer_overhead")) and not (
        isinstance(overhead, dict)
        and type(overhead.get("value")) in (int, float)
        and type(overhead.get("low", "")) in (int, float, NoneType)
    ):
        raise BadArgument(f"{name}: timer_overhead must be an object with the numbers value and low")
    if not is_list_of_times([report.get("instrumented_ms", 0)]):
        raise BadArgument(f"{name}: instrumented_ms must be a time")
    return report


def is_list_of_times(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) in (int, float) and each >= 0 for each in value)
