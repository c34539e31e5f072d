"""What `transform` and `replay` share: finding recipes, and applying them."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sdfgtool.api.recipes import decode_recipe, find_recipe, read_steps
from sdfgtool.cli.common import (
    STANDARD,
    display_name,
    form_option,
    output_option,
    read_bytes,
    read_program,
    write_bytes,
    write_code,
)
from sdfgtool.errors import BadArgument, SdfgError
from sdfgtool.formats import files
from sdfgtool.ir.nodes import Program
from sdfgtool.transforms.for_docc import for_docc, obstacles
from sdfgtool.transforms.history import history_of
from sdfgtool.transforms.recipe import Request
from sdfgtool.transforms.replayer import replay
from sdfgtool.transforms.targets.recording import recipe_of, recipe_text

record_option = click.option(
    "--record",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="RECIPE",
    help="Write the program's whole history as a recipe, which still applies after edits.",
)
shrink_option = click.option(
    "--shrink",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="If results differ, write a small program, steps and inputs that show it to a new or empty folder.",
    callback=lambda context, parameter, folder: _unused(folder),
)


def _unused(folder: Path | None) -> Path | None:
    """Shrinking takes long, so this is checked first."""
    if not folder:
        return None
    home = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise click.BadParameter(f"{home} is no folder that can be written to")
    if home == folder and any(folder.iterdir()):
        raise click.BadParameter(f"{folder} is not empty")
    return folder


def read_recipe(name: str) -> list[Request]:
    """A local file, else the bundled recipe of that name."""
    return decode_recipe(read_bytes(name) if name == STANDARD else find_recipe(name), display_name(name))


def read_shorthand(texts: tuple[str, ...]) -> list[Request]:
    return read_steps(texts, "-t")


def write_recipe(output: str, program: Program, ids_only: bool = False) -> None:
    """All the steps from the program's origin on."""
    steps: Sequence[Mapping[str, Any]] = history_of(program).steps
    for obstacle in obstacles(steps) if ids_only else ():
        click.echo(f"warning: {obstacle}", err=True)
    try:
        steps = list(map(for_docc, steps)) if ids_only else recipe_of(program)
    except SdfgError as error:  # Such as a plug-in that is not installed here.
        click.echo(f"warning: the recipe has only ids, since the history does not replay: {error}", err=True)
    write_bytes(output, recipe_text(steps))


def replay_options(command: Callable[..., None]) -> Callable[..., None]:
    """The keyword arguments of `apply_and_write`."""
    options = [
        click.option(
            "--skip-inapplicable",
            is_flag=True,
            help="Skip refused steps, those whose target is lost, and those that depend on them.",
        ),
        click.option("--until", type=click.IntRange(min=0), metavar="N", help="Stop after the first N steps."),
        click.option("--preview", is_flag=True, help="Show the change as a diff of the text form, and write nothing."),
        click.option("--verify", is_flag=True, help="Run the program before and after, and compare."),
        click.option(
            "--inputs",
            type=click.Path(path_type=Path),
            metavar="IN.npz",
            help="The arguments for --verify, or a capture's folder, instead of seeded ones.",
        ),
        shrink_option,
        record_option,
        form_option,
        output_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def apply_and_write(
    file: str,
    requests: list[Request],
    *,
    skip_inapplicable: bool,
    until: int | None,
    preview: bool,
    verify: bool,
    inputs: Path | None,
    shrink: Path | None,
    record: str | None,
    form: str,
    output: str,
) -> None:
    if (inputs or shrink) and not verify:
        raise BadArgument(f"{'--inputs' if inputs else '--shrink'} serves --verify")
    program = read_program(file)
    result = replay(program, requests[:until], skip_inapplicable)
    for remark in result.remarks:
        click.echo(remark, err=True)
    if verify:
        from sdfgtool.cli.verify import compare, remarks, summary  # Loads NumPy.

        verdict = compare(program, result.program, inputs, stages=result.stages)
        for remark in remarks(verdict):
            click.echo(remark, err=True)
        if shrink:
            from sdfgtool.cli.shrink import shrink_into

            shrink_into(shrink, result.program, verdict)
        if not verdict.is_same:
            raise SdfgError(str(verdict.difference or summary(verdict)))
        click.echo(f"verified on {verdict.inputs} input{'s' * (verdict.inputs > 1)}", err=True)
    if preview:
        before, after = (
            files.write(each, "text").decode().splitlines(keepends=True) for each in (program, result.program)
        )
        write_code(STANDARD, "".join(difflib.unified_diff(before, after, "before", "after")), "diff")
        return
    content = files.write(result.program, form)
    if record:
        write_recipe(record, result.program)
    write_bytes(output, content)
