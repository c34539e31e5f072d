import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from math import isfinite
from pathlib import Path
from typing import Any

import click
import orjson

from sdfgtool.cli.calls import (
    capture_option,
    define_option,
    emulate_option,
    inputs_option,
    own_backend_option,
    read_callee,
)
from sdfgtool.cli.common import (
    STANDARD,
    Command,
    compiler_options,
    display_name,
    json_option,
    print_json,
    repeat_option,
    threads_option,
)
from sdfgtool.cli.progress import status_line
from sdfgtool.cli.ranks import is_first_rank, on_each_rank, own, own_output, read_on_each_rank
from sdfgtool.cli.subjects import prepare_subjects
from sdfgtool.errors import BadArgument, InvalidProgram
from sdfgtool.ir.tree import path_to
from sdfgtool.profiling import text
from sdfgtool.profiling.comparison import CONFIDENCE, ratio
from sdfgtool.profiling.measurement import Subject, Timing, busy_warnings, measure
from sdfgtool.profiling.regression import FEWEST_CALLS, Round, Verdict, against_program, against_times, best_round
from sdfgtool.profiling.report import FORMAT, VERSION, Report, add_rates, is_report, read_report, report_of, roofs_for
from sdfgtool.profiling.selection import next_level, select
from sdfgtool.profiling.stored_build import add_build, has_build, stored_subject
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.callee import Callee

_USUAL_SLOWDOWN = 0.05


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """In `--instrument in.sdfg`, the file is the program."""
        for at, (word, following) in enumerate(pairwise(args)):
            if word == "--instrument" and (
                following == STANDARD or os.path.lexists(following) or re.search(r"[./]", following)
            ):
                args[at] = "--instrument=nests"
        return super().parse_args(ctx, args)


def _percentage(_: click.Context, __: click.Parameter, given: str | None) -> float | None:
    if given is None:
        return None
    if not (found := re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*(%?)\s*", given)):
        raise click.BadParameter(f"{given!r} is not a percentage, such as 5%")
    if not found[2] and 0 < float(found[1]) < 1:
        raise click.BadParameter(f"write {found[1]}% or {100 * float(found[1]):g}%, whichever you mean")
    return float(found[1]) / 100


def _writable(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Checked ahead, so that no measurement is lost."""
    if path and not path.absolute().parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    if str(path) == STANDARD:
        raise click.BadParameter("name a file; --json writes to standard output")
    return path


def _file_option(*names: str, **attributes: Any) -> Callable[[Command], Command]:
    return click.option(*names, type=click.Path(dir_okay=False, path_type=Path), callback=_writable, **attributes)


@click.command(cls=_Command)
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(allow_dash=True))
@repeat_option
@click.option(
    "--instrument",
    multiple=True,
    is_flag=False,
    flag_value="nests",
    metavar="[WHAT]",
    help="Time each top-level nest; or else ids, loop variables, `nests` or `loops`, between commas.",
)
@click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Time N levels of nests.  [default: 1]")
@_file_option("--trace", metavar="OUT.json", help="Write one call's timeline, for Perfetto.")
@_file_option("--plot", metavar="OUT.svg", help="Draw the roofline and the distribution of the times.")
@click.option("--remeasure", is_flag=True, help="Measure this machine's roofline again.")
@_file_option("-o", "--output", metavar="REPORT.json", help="Store the times and the built program, as a baseline.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, path_type=Path),
    metavar="REPORT.json",
    help="Exit with 1 unless shown to be as fast as this report, program or built folder.",
)
@click.option("--max-slowdown", callback=_percentage, metavar="P%", help="What --baseline allows.  [default: 5%]")
@inputs_option
@capture_option
@define_option
@own_backend_option
@emulate_option
@threads_option
@compiler_options
@json_option
def profile(
    files: tuple[str, ...],
    repeat: int,
    instrument: tuple[str, ...],
    depth: int | None,
    trace: Path | None,
    plot: Path | None,
    remeasure: bool,
    output: Path | None,
    baseline: Path | None,
    max_slowdown: float | None,
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    backend: str | None,
    emulate: bool,
    as_json: bool,
) -> None:
    """Time programs or built folders, and find where the time goes.

    After a warm-up, each call gets the same inputs. The spread is the distance between the quartiles. Several programs
    are timed in alternation, and compared with the first. On a GPU the times are the device's, and those of the
    transfers are also given apart.

    \b
      sdfgtool profile in.sdfg --repeat 100 -D N=1000
      sdfgtool profile in.sdfg --instrument --plot roofline.svg
      sdfgtool profile before.sdfg after.sdfg
      sdfgtool profile in.sdfg -o report.json
      sdfgtool profile in.sdfg --baseline report.json --max-slowdown 5%
    """
    files = files or (STANDARD,)
    _check_usage(files, baseline, max_slowdown, [*files, baseline, inputs], [output, trace, plot])
    stored = read_report(baseline) if baseline and _holds_report(baseline) else None
    names = [*map(display_name, files), *[str(baseline)] * bool(baseline and not stored)]
    callees = [read_on_each_rank(file, backend, emulate) for file in files]
    callees += [_baseline_callee(name, backend, emulate) for name in names[len(files) :]]

    def work() -> int:
        wanted = ",".join(instrument) or ("nests" if trace or depth else "")
        chosen = [select(each.signature.program, wanted, depth or 1) for each in callees[: len(files)] if wanted]
        sizes = stored.get("sizes", {}) if stored else {}
        places = own(inputs), own_output(capture, "--capture")
        subjects = prepare_subjects(list(zip(names, callees, strict=True)), *places, definitions, sizes)
        subjects[: len(chosen)] = map(Subject.instrumented, subjects, chosen)
        if stored and has_build(stored):
            scratch = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
            subjects += filter(None, [stored_subject(stored, str(baseline), subjects[0], scratch)])
        is_paired = len(subjects) > len(files)

        allowed = _USUAL_SLOWDOWN if max_slowdown is None else max_slowdown
        with status_line() as progress:
            rounds = count(1)

            def timed(these: list[Subject] = subjects, calls: int = repeat) -> list[Timing]:
                progress(f"timing, round {next(rounds)}" if baseline or output else "timing")
                gauges = these is subjects and bool(as_json or output or (stored and not is_paired))
                return measure(these, calls, traces=bool(trace), gauges=gauges)

            timings, verdict = timed(), None
            if is_paired:
                plain = [each.plain() for each in subjects]
                verdict = against_program(timings, lambda: timed(plain, max(repeat, FEWEST_CALLS)), allowed)
            elif stored:
                verdict, timings[0] = against_times(stored, timings[0], lambda: timed()[0], allowed)
            if output and len(files) == 1:
                timings[0] = best_round(timings[0], lambda: timed()[0])
        status = int(bool(verdict and verdict.answer != "ok"))
        if not is_first_rank():
            return status
        shown, subjects, timings = names[: len(files)], subjects[: len(files)], timings[: len(files)]
        reports = _reports(shown, subjects, timings, bool(wanted or plot or remeasure), remeasure)
        if verdict:
            reports[0]["baseline"] = {"max_slowdown": allowed, "alternated": is_paired, **_figures(verdict)}
        for warning in _doubts(reports[0], timings, None if is_paired else stored):
            warnings.warn(warning, stacklevel=1)
        whole = reports[0] if len(reports) == 1 else {"format": FORMAT, "version": VERSION, "programs": reports}
        _write_files(shown if len(shown) > 1 else [reports[0]["program"]], reports, timings, trace, plot)
        if output:
            kept = dict(whole)
            if len(reports) == 1:
                built = callees[0].built
                add_build(kept, subjects[0], built[0] if built and built[1].backend == subjects[0].backend else None)
            write_atomically(output, orjson.dumps(kept, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        if as_json:
            print_json(whole)
        else:
            click.echo("\n".join(_text(shown, subjects, reports, stored, str(baseline))))
        return status

    on_each_rank(callees, work)


def _check_usage(
    files: tuple[str, ...],
    baseline: Path | None,
    max_slowdown: float | None,
    read: list[str | Path | None],
    written: list[Path | None],
) -> None:
    if max_slowdown is not None and not baseline:
        raise BadArgument("--max-slowdown needs a --baseline")
    if baseline and len(files) > 1:
        raise BadArgument("--baseline judges one program; name only one")
    if files.count(STANDARD) > 1:
        raise BadArgument("only one program can come from standard input")
    taken = {Path(path).resolve() for path in read if path}
    for path in (path for path in written if path and (path.is_file() or not path.exists())):
        if path.resolve() in taken:
            raise BadArgument(f"{path} is named twice, and would be overwritten")
        taken.add(path.resolve())


def _holds_report(path: Path) -> bool:
    """An empty file is what a failed `profile --json > report.json` leaves."""
    return not path.is_dir() and (
        not path.is_file() or not (content := path.read_bytes()).strip() or is_report(content)
    )


def _baseline_callee(file: str, backend: str | None, emulate: bool) -> Callee:
    try:
        return read_callee(file, backend, emulate)
    except InvalidProgram as error:  # Its status would pass for a regression.
        raise BadArgument(f"the baseline is neither a report nor a program: {error}") from None


def _figures(verdict: Verdict) -> Report:
    return {
        "verdict": verdict.answer,
        "slowdown": verdict.slowdown,
        "low": verdict.low,
        "high": verdict.high if isfinite(verdict.high) else None,
        "noise": verdict.slowdown - verdict.low,
        "rounds": verdict.rounds,
    }


def _reports(
    names: list[str], subjects: list[Subject], timings: list[Timing], with_rates: bool, remeasure: bool
) -> list[Report]:
    reports = list(map(report_of, subjects, timings))
    for number, (report, subject, timing) in enumerate(zip(reports, subjects, timings, strict=True)):
        if with_rates:
            add_rates(report, subject, roofs_for(subject, remeasure and not number))
        if len(reports) > 1:
            report["file"] = names[number]
        if number:
            report["ratio"] = ratio(timing.milliseconds, timings[0].milliseconds)._asdict() | {"confidence": CONFIDENCE}
    return reports


def _doubts(report: Report, timings: list[Timing], baseline: Report | None) -> Iterator[str]:
    yield from busy_warnings(timings)
    if not baseline:
        return
    if has_build(baseline):
        yield "the baseline's build does not fit this run, so only its stored times count"
    if Round.stored(baseline).was_disturbed:
        yield "the baseline was timed on a busy machine, so its times say little"
    then, now = (each | each.get("conditions", {}) | each.get("sizes", {}) for each in (baseline, report))
    for key in ("backend", "cpu", "threads", *report["sizes"]):
        if then.get(key, now[key]) != now[key]:
            yield text.printable(f"{key} is {now[key]}, but was {then[key]} for the baseline")


def _text(
    names: list[str], subjects: list[Subject], reports: list[Report], stored: Report | None, baseline: str
) -> Iterator[str]:
    width = max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else 80
    for name, subject, report in zip(names, subjects, reports, strict=True):
        has_table = "elements" in report or ("gflops" in report and len(reports) == 1)
        if len(reports) == 1 or has_table:
            yield from text.summary(name if len(reports) > 1 else report["program"], report, width)
        if has_table:
            yield from text.elements(report, width)
            yield from _hint(subject, report)
            yield from [""] * (len(reports) > 1 or "baseline" in report)
    if len(reports) > 1:
        yield from text.comparison(names, reports, width)
    if "baseline" in reports[0]:
        yield from text.verdict(reports[0], stored, baseline, width)


def _hint(subject: Subject, report: Report) -> Iterator[str]:
    elements = report.get("elements", [])
    leaves = [each for each in elements if each["share"] > 0.5 and all(o["parent"] != each["id"] for o in elements)]
    if leaves and subject.backend == "cpu" and next_level(path_to(subject.signature.program.body, leaves[0]["id"])[-1]):
        yield f"`--instrument {leaves[0]['id']} --depth 2` times the nests inside @{leaves[0]['id']}."


def _write_files(
    names: list[str], reports: list[Report], timings: list[Timing], trace: Path | None, plot: Path | None
) -> None:
    if trace:
        from sdfgtool.profiling.trace import chrome_trace

        write_atomically(trace, chrome_trace(names, reports, timings))
    if plot:
        from sdfgtool.profiling.plot import svg

        write_atomically(plot, svg(names, reports))
