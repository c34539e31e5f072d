import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.cli.common import (
    STANDARD,
    backend_option,
    compiler_options,
    file_argument,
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
from sdfgtool.cli.recipes import record_option, write_recipe
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.formats.machines import load_cpu
from sdfgtool.ir.nodes import Program
from sdfgtool.model.estimate import in_words
from sdfgtool.optimize import optimizer
from sdfgtool.optimize.lanes import lane_remarks
from sdfgtool.optimize.optimizer import Optimized
from sdfgtool.optimize.target import Target, target_for


@click.command()
@file_argument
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
    "--tune", type=click.FloatRange(min=0), metavar="SECONDS", help="Measure alternatives for about this long."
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
@record_option
@form_option
@output_option
def optimize(
    file: str,
    backend: str,
    definitions: tuple[str, ...],
    strict_fp: bool,
    tune: float | None,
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
    With --json the report takes standard output, and the program needs -o.

    \b
      sdfgtool optimize in.sdfg --explain --record found.json -o fast.sdfg
      sdfgtool optimize in.sdfg -D N=2000 --tune 60 -o fast.sdfg
      sdfgtool optimize spmv.sdfg --capture data --tune 60 -o fast.sdfg
    """
    compiling_backend(backend)
    if tune is not None and math.isnan(tune):
        raise BadArgument("--tune needs a number of seconds")
    if tune is not None and machine_file:
        raise BadArgument("--tune measures on this computer, so it cannot plan for the one of --machine")
    if as_json and record == STANDARD:
        raise BadArgument("--json and --record - would both write to standard output")
    with status_line() as show:
        program = read_program(file)
        arguments = _arguments(program, inputs, capture, definitions, is_run=tune is not None)
        sizes = {name: int(value) for name, value in arguments.items() if _is_size(program, name)}
        target = target_for(sizes, strict_fp, backend, load_cpu(machine_file) if machine_file else None)
        if not (inputs or capture):
            target = replace(target, seeded=frozenset(sizes) - {each.partition("=")[0].strip() for each in definitions})
        result, trials = optimizer.optimize(program, target, show), list[str]()
        if tune is not None:
            result, trials = _tuned(program, target, arguments, result, tune, show)
        if (explain or as_json) and backend == "cpu":
            result = replace(result, remarks=(*result.remarks, *lane_remarks(result.program)))
        content = None if as_json and output == STANDARD else files.write(result.program, form)
    if record:
        write_recipe(record, result.program)
    if content is not None:
        write_bytes(output, content)
    if as_json:
        seconds = asdict(result.estimates) if result.estimates else None
        print_json({"nests": _by_nest(result), "estimated_seconds": seconds, "trials": trials})
        return
    for nest in _by_nest(result) if explain else ():
        lines = [*nest["done"], *(f"but {text}" for text in nest["obstacles"])]
        click.echo("\n  ".join([nest["nest"], *lines]), err=True)
    if explain and (whole := result.estimates):
        click.echo(f"estimated {in_words(whole.as_read)} as read, and {in_words(whole.optimized)} optimized", err=True)
    for trial in trials:
        click.echo(trial, err=True)


def _is_size(program: Program, name: str) -> bool:
    return not program.containers[name].shape and program.containers[name].dtype.is_integer


def _arguments(
    program: Program, inputs: Path | None, capture: Path | None, definitions: tuple[str, ...], is_run: bool
) -> dict[str, Any]:
    if not (inputs or capture or definitions or is_run):
        return {}
    from sdfgtool.cli.calls import call_arguments, parse_definitions  # These load NumPy.
    from sdfgtool.runtime.arguments import Signature

    signature = Signature(program)
    if inputs or capture or is_run:
        return call_arguments(signature, inputs, definitions, capture=capture)
    return parse_definitions(signature, definitions)[0]


def _tuned(
    program: Program,
    target: Target,
    arguments: dict[str, Any],
    untuned: Optimized,
    seconds: float,
    show: Callable[[str], None],
) -> tuple[Optimized, list[str]]:
    from sdfgtool.optimize.tuning import Tuning

    tuning, ending = Tuning(program, target, arguments, untuned), "kept"
    try:
        tuning.run(seconds, show)
    except KeyboardInterrupt:
        ending = "interrupted; kept"
    return tuning.best, [*map(str, tuning.trials), f"{ending} {tuning.winner or 'the untuned result'}"]


def _by_nest(result: Optimized) -> list[dict[str, Any]]:
    nests: dict[str, dict[str, list[str]]] = defaultdict(lambda: {"done": [], "obstacles": []})
    for remark in result.remarks:
        nests[remark.nest]["obstacles" if remark.is_obstacle else "done"].append(remark.text)
    return [{"nest": subject, **texts} for subject, texts in nests.items()]
