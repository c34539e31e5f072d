from dataclasses import asdict

import click

from sdfgtool.cli.common import (
    STANDARD,
    display_name,
    file_argument,
    form_option,
    json_option,
    output_option,
    print_json,
    read_bytes,
    write_bytes,
)
from sdfgtool.cli.recipes import record_option, write_recipe
from sdfgtool.formats import files
from sdfgtool.transforms.dace_history.translation import Translation, translate_history
from sdfgtool.transforms.history import history_of, moved_in_history, resolved_steps
from sdfgtool.transforms.shorthand import spell_shorthand


@click.command()
@file_argument
@click.option("--undo", type=click.IntRange(min=0), metavar="N", help="Write the program as it was N steps ago.")
@click.option("--redo", type=click.IntRange(min=0), metavar="N", help="Write it with N undone steps applied again.")
@click.option("--origin", is_flag=True, help="Write it as it was before the first step.")
@record_option
@click.option("--ids-only", is_flag=True, help="With --record: write nothing but what docc's recipes have.")
@json_option
@form_option
@output_option
def history(
    file: str,
    undo: int | None,
    redo: int | None,
    origin: bool,
    record: str | None,
    ids_only: bool,
    as_json: bool,
    form: str,
    output: str,
) -> None:
    """List, undo, redo or record the steps that a native file has been through.

    The transformations in a DaCe file's history are turned into steps, and those that have none are named.

    \b
      sdfgtool history out.sdfg --undo 1 -o out.sdfg
      sdfgtool history out.sdfg --record recipe.json
    """
    moves = undo is not None or redo is not None
    if output != STANDARD and not moves and not origin:
        raise click.UsageError("-o goes with --undo, --redo or --origin; --record writes the steps")
    if moves and origin:
        raise click.UsageError("--origin does not go with --undo or --redo")
    if ids_only and not record:
        raise click.UsageError("--ids-only goes with --record")
    if record == STANDARD and (output == STANDARD if moves or origin else as_json):
        raise click.UsageError("--record - and the other output would both go to standard output")
    content, name = read_bytes(file), display_name(file)
    program = files.read(content, name)
    if moves:
        program = moved_in_history(program, (redo or 0) - (undo or 0))
    translation = None if moves or program.history else translate_history(content, name)
    past = history_of(program := translation.program if translation else program)
    if translation:
        _tell(translation, is_listing=not (record or origin or as_json))
    if record:
        write_recipe(record, program, ids_only)
    if moves or origin:
        write_bytes(output, files.write(past.origin if origin else program, form))
    elif as_json:
        theirs = {"dace": list(map(asdict, translation.entries))} if translation else {}
        print_json({"steps": past.steps, "undone": past.undone} | theirs)
    elif not record and not translation:
        steps = resolved_steps(past)
        for number, step in enumerate(steps, 1):
            click.echo(f"{number:>3}  {spell_shorthand(step)}{'  (undone)' * (number > len(past.steps))}")
        if not steps:
            click.echo("no steps so far")


def _tell(translation: Translation, is_listing: bool) -> None:
    for number, entry in enumerate(translation.entries, 1):
        steps = "; ".join(map(spell_shorthand, entry.steps)) or "needs no step"
        if is_listing:
            click.echo(
                f"{number:>3}  {entry.transformation}: {f'left out: {entry.problem}' if entry.problem else steps}"
            )
        elif entry.problem:
            click.echo(f"warning: left out {number} ({entry.transformation}): {entry.problem}", err=True)
    if not translation.is_whole:
        click.echo("warning: the file's maps also show changes that its history does not tell", err=True)
