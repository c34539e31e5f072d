from __future__ import annotations

import shutil
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path

import click

from sdfgtool.cli.calls import (
    call_arguments,
    capture_option,
    default_backend,
    define_option,
    emulate_option,
    inputs_option,
)
from sdfgtool.cli.common import (
    compiler_options,
    json_option,
    print_json,
    read_program,
    settings,
    threads_option,
    use_settings,
)
from sdfgtool.cli.recipes import shrink_option
from sdfgtool.cli.shrink import shrink_into
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.ir.nodes import Program
from sdfgtool.ir.tree import written
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.captures import require_capture
from sdfgtool.runtime.snapshots import check_watched
from sdfgtool.verification.comparison import Verdict, compare_on
from sdfgtool.verification.lineage import Stages
from sdfgtool.verification.search import compare_seeded
from sdfgtool.verification.subject import Setting


@click.command()
@click.argument("first", type=click.Path(allow_dash=True))
@click.argument("second", type=click.Path(allow_dash=True))
@inputs_option
@capture_option
@define_option
@click.option(
    "--watch",
    "watched",
    multiple=True,
    metavar="NAME",
    help="If results differ, find the first write at which this container does.  [default: those of the capture]",
)
@click.option(
    "--backend", metavar="NAME", help="cpu, cuda, hip, or interpret to check every access.  [default: the setting]"
)
@shrink_option
@emulate_option
@threads_option
@compiler_options
@json_option
@click.pass_context
def verify(
    context: click.Context,
    first: str,
    second: str,
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    watched: tuple[str, ...],
    backend: str | None,
    shrink: Path | None,
    emulate: bool,
    as_json: bool,
) -> None:
    """Check that two programs give the same results.

    They run on seeded data of both signs and many magnitudes, at awkward sizes, until all code that differs has run.
    The first container and index that differ are named, and so is the step that changes them if the second program was
    made from the first. If the runs prove nothing, the answer is "inconclusive", with the reason and status 1.

    \b
      sdfgtool verify in.sdfg out.sdfg
      sdfgtool verify in.sdfg out.sdfg --capture data --watch tmp
      sdfgtool verify in.sdfg out.sdfg --shrink report
    """
    before, after = read_program(first), read_program(second)
    backend = backend or default_backend(emulate)
    verdict = compare(before, after, inputs, definitions, backend, emulate, capture, watched)
    if as_json:
        print_json(
            {
                "same": verdict.is_same,
                "inputs": verdict.inputs,
                "difference": verdict.difference and asdict(verdict.difference),
                "inconclusive": verdict.doubts,
                "unreliable": verdict.unreliable,
            }
        )
    else:
        for line in (*summary(verdict).splitlines(), *remarks(verdict)):
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else len(line)
            click.echo(textwrap.fill(line, width or 1, subsequent_indent="  ", break_on_hyphens=False))
    if shrink:
        shrink_into(shrink, after, verdict, Setting(backend, emulate))
    context.exit(not verdict.is_same)


def summary(verdict: Verdict) -> str:
    inputs = f"{verdict.inputs} input{'s' * (verdict.inputs > 1)}"
    if verdict.difference:
        return f"different: {verdict.difference}"
    return (
        "\n  ".join((f"inconclusive after {inputs}:", *verdict.doubts)) if verdict.doubts else f"the same on {inputs}"
    )


def remarks(verdict: Verdict) -> list[str]:
    by_reason = {
        each: [name for name in verdict.unreliable if verdict.unreliable[name] == each]
        for each in verdict.unreliable.values()
    }
    return [f"no difference counts where a result {reason}: {', '.join(names)}" for reason, names in by_reason.items()]


def compare(
    before: Program,
    after: Program,
    inputs: Path | None,
    definitions: tuple[str, ...] = (),
    backend: str = "cpu",
    emulate: bool = False,
    capture: Path | None = None,
    watched: tuple[str, ...] = (),
    stages: Stages | None = None,
) -> Verdict:
    signature, setting = Signature(before), Setting(backend, emulate)
    for program in (before, after):
        check_watched(program, watched)
    use_settings(settings().with_macro("SDFG_PARALLEL_WORK=0"))  # Small inputs would otherwise never meet the threads.
    if not (source := capture or inputs):
        return compare_seeded(before, after, setting, *parse_definitions(signature, definitions), watched, stages)
    arguments = call_arguments(signature, inputs, definitions, capture=capture)
    if not watched and source.is_dir():
        common = written(before.body) & written(after.body)
        watched = tuple(name for name in require_capture(source).watched if name in common)
    return compare_on(before, after, setting, arguments, watched, stages)
