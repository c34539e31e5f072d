import math
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.cli.batches import BatchItem, batch_items
from sdfgtool.cli.common import (
    STANDARD,
    backend_option,
    compiler_options,
    form_option,
    json_option,
    output_option,
    print_json,
    read_program,
    threads_option,
    write_bytes,
)
from sdfgtool.cli.machine import machine_option
from sdfgtool.cli.progress import status_line
from sdfgtool.cli.recipes import write_recipe
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.formats.machines import machine_named
from sdfgtool.ir.nodes import Program
from sdfgtool.model.estimate import in_words
from sdfgtool.model.machine import Machine
from sdfgtool.optimize import optimizer
from sdfgtool.optimize.lanes import lane_remarks
from sdfgtool.optimize.optimizer import Optimized
from sdfgtool.optimize.target import Target, target_for


@click.command()
@click.argument("file", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))
@backend_option
@click.option(
    "-D",
    "definitions",
    multiple=True,
    metavar="NAME=VALUE",
    help="A size or stride to plan for and to tune at (N=512).",
)
@click.option("--strict-fp", is_flag=True, help="Reorder no floating-point reduction, and fuse no multiply-add.")
@click.option(
    "--tune", type=click.FloatRange(min=0), metavar="SECONDS", help="Measure alternatives for at most this long."
)
@click.option("--scheduler", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler.")
@click.option(
    "--database",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Reuse the results of tuning in this file. --tune adds to it, and resumes from it.",
)
@click.option(
    "--inputs",
    type=click.Path(path_type=Path),
    metavar="IN.npz",
    help="Arguments to plan for and to tune on, instead of seeded ones.",
)
@click.option(
    "--capture",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The same from `run --capture`. With --inputs, the capture is taken again.",
)
@machine_option
@threads_option
@compiler_options
@click.option("--explain", is_flag=True, help="Tell for each nest what was done, and what stood in the way.")
@json_option
@click.option(
    "--record",
    type=click.Path(allow_dash=True),
    metavar="RECIPE",
    help="Write the program's whole history as a recipe, which still applies after edits.",
)
@form_option
@output_option
def optimize(
    file: tuple[str, ...],
    backend: str,
    definitions: tuple[str, ...],
    strict_fp: bool,
    tune: float | None,
    scheduler: str | None,
    database: Path | None,
    inputs: Path | None,
    capture: Path | None,
    machine_file: Path | None,
    explain: bool,
    as_json: bool,
    record: str | None,
    form: str,
    output: str,
) -> None:
    """Find a fast schedule, and apply it as ordinary steps that a recipe can replay.

    The result is right at all sizes. Only --tune runs the program; Ctrl-C ends it early and keeps the best so far.
    With --json the report takes standard output, and the program needs -o. With several files, -o, --record and
    --inputs name folders.

    \b
      sdfgtool optimize in.sdfg --explain --record found.json -o fast.sdfg
      sdfgtool optimize in.sdfg -D N=2000 --tune 60 -o fast.sdfg
      sdfgtool optimize spmv.sdfg --capture data --tune 60 -o fast.sdfg
    """
    start, is_for_gpu = time.monotonic(), compiling_backend(backend).is_for_gpu
    if tune is not None and math.isnan(tune):
        raise BadArgument("--tune needs a number of seconds")
    if tune is not None and machine_file:
        raise BadArgument("--tune plans for the computer that it measures on, and not for the one of --machine")
    if tune is None and scheduler is not None:
        raise BadArgument("--scheduler serves --tune SECONDS")
    if as_json and record == STANDARD:
        raise BadArgument("--json and --record - would both write to standard output")
    if database and database.resolve() in (Path(each).resolve() for each in (output, record) if each):
        raise BadArgument(f"{database} is the database, and would be overwritten; name another file")
    batch = batch_items(file, output, record, inputs, form)
    if len(batch) > 1 and capture:
        raise BadArgument("a capture belongs to one program; for several, give --inputs DIR")
    labels = [f"{each.file}: " * (len(batch) > 1) for each in batch]
    machine, results, session = machine_named(machine_file) if machine_file else None, [], None
    with status_line() as show, ExitStack() as stack:
        programs = [read_program(each.file) for each in batch]
        if tune is not None or database:
            from sdfgtool.cli.tuning import Session  # It loads NumPy.

            session = Session(tune, show, logs=not (as_json or sys.stderr.isatty()), start=start)
            session.open(stack, database, scheduler, is_for_gpu)
            machine = session.machine or machine
        for item, label, program in zip(batch, labels, programs, strict=True):
            own = _own_definitions(definitions, program, programs)
            arguments = _arguments(program, item.inputs, capture, own, is_run=tune is not None)
            target = _target(program, arguments, None if inputs or capture else own, strict_fp, backend, machine)
            if session:
                session.add(label, program, target, arguments)
            else:
                results.append(optimizer.optimize(program, target, show))
        if session:
            session.run()
            results = [each.result for each in session.searches]
    if session and len(batch) == 1 and (failure := session.searches[0].failure):
        raise failure
    reports = []
    for at, (item, label, result) in enumerate(zip(batch, labels, results, strict=True)):
        if (explain or as_json) and backend == "cpu":
            result = replace(result, remarks=(*result.remarks, *lane_remarks(result.program)))
        _write(item, result.program, None if as_json and output == STANDARD else form, makes_folders=len(batch) > 1)
        seconds = asdict(result.estimates) if result.estimates else None
        report = {"nests": _by_nest(result), "estimated_seconds": seconds, "trials": []}
        reports.append(report | (session.report(at) if session else {}))
        if not as_json:
            for line in [*(_explanation(result) if explain else ()), *(session.last_lines(at) if session else ())]:
                click.echo(label + line, err=True)
    if as_json:
        print_json(
            [{"file": name, **each} for name, each in zip(file, reports, strict=True)] if batch[1:] else reports[0]
        )
    if session:
        session.raise_failures(labels)


def _own_definitions(definitions: tuple[str, ...], program: Program, programs: list[Program]) -> tuple[str, ...]:
    """Without those that are for other programs only."""
    foreign = {name for each in programs for name in each.arguments}.difference(program.arguments)
    return tuple(each for each in definitions if _defined(each) not in foreign)


def _defined(definition: str) -> str:
    return definition.partition("=")[0].strip()


def _target(
    program: Program,
    arguments: dict[str, Any],
    only_given: tuple[str, ...] | None,
    strict_fp: bool,
    backend: str,
    machine: Machine | None,
) -> Target:
    """Unless `only_given` is None, the sizes beyond these definitions are made up."""
    sizes = {name: int(value) for name, value in arguments.items() if _is_size(program, name)}
    seeded = frozenset[str]() if only_given is None else frozenset(sizes).difference(map(_defined, only_given))
    return replace(target_for(sizes, strict_fp, backend, machine), seeded=seeded)


def _write(item: BatchItem, program: Program, form: str | None, makes_folders: bool) -> None:
    content = files.write(program, form) if form else None
    for path in filter(None, (item.record, item.output) if makes_folders else ()):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    if item.record:
        write_recipe(item.record, program)
    if content is not None:
        write_bytes(item.output, content)


def _explanation(result: Optimized) -> list[str]:
    lines = [
        "\n  ".join([nest["nest"], *nest["done"], *(f"but {text}" for text in nest["obstacles"])])
        for nest in _by_nest(result)
    ]
    if whole := result.estimates:
        lines.append(f"estimated {in_words(whole.as_read)} as read, and {in_words(whole.optimized)} optimized")
    return lines


def _is_size(program: Program, name: str) -> bool:
    return not program.containers[name].shape and program.containers[name].dtype.is_integer


def _arguments(
    program: Program, inputs: Path | None, capture: Path | None, definitions: tuple[str, ...], is_run: bool
) -> dict[str, Any]:
    if not (inputs or capture or definitions or is_run):
        return {}
    from sdfgtool.cli.calls import call_arguments  # These load NumPy.
    from sdfgtool.inputs.definitions import parse_definitions
    from sdfgtool.runtime.arguments import Signature

    signature = Signature(program)
    if inputs or capture or is_run:
        return call_arguments(signature, inputs, definitions, capture=capture)
    return parse_definitions(signature, definitions)[0]


def _by_nest(result: Optimized) -> list[dict[str, Any]]:
    nests: dict[str, dict[str, list[str]]] = defaultdict(lambda: {"done": [], "obstacles": []})
    for remark in result.remarks:
        nests[remark.nest]["obstacles" if remark.is_obstacle else "done"].append(remark.text)
    return [{"nest": subject, **texts} for subject, texts in nests.items()]
