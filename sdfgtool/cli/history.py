import click

from sdfgtool.cli.common import (
    STANDARD,
    file_argument,
    form_option,
    json_option,
    output_option,
    print_json,
    read_program,
    write_bytes,
)
from sdfgtool.cli.recipes import record_option, write_recipe
from sdfgtool.formats import files
from sdfgtool.transforms.history import history_of, moved_in_history, resolved_steps
from sdfgtool.transforms.shorthand import spell_shorthand


@click.command()
@file_argument
@click.option("--undo", type=click.IntRange(min=0), metavar="N", help="Write the program as it was N steps ago.")
@click.option("--redo", type=click.IntRange(min=0), metavar="N", help="Write it with N undone steps applied again.")
@record_option
@click.option("--ids-only", is_flag=True, help="With --record: write nothing but what docc's recipes have.")
@json_option
@form_option
@output_option
def history(
    file: str,
    undo: int | None,
    redo: int | None,
    record: str | None,
    ids_only: bool,
    as_json: bool,
    form: str,
    output: str,
) -> None:
    """List, undo, redo or record the steps that a native file has been through.

    \b
      sdfgtool history out.sdfg --undo 1 -o out.sdfg
      sdfgtool history out.sdfg --record recipe.json
    """
    program, moves = read_program(file), undo is not None or redo is not None
    if output != STANDARD and not moves:
        raise click.UsageError("-o goes with --undo or --redo; --record writes the steps")
    if ids_only and not record:
        raise click.UsageError("--ids-only goes with --record")
    program = moved_in_history(program, (redo or 0) - (undo or 0)) if moves else program
    past = history_of(program)
    if record:
        write_recipe(record, program, ids_only)
    if moves:
        write_bytes(output, files.write(program, form))
    elif as_json:
        print_json({"steps": past.steps, "undone": past.undone})
    elif not record:
        steps = resolved_steps(past)
        for number, step in enumerate(steps, 1):
            click.echo(f"{number:>3}  {spell_shorthand(step)}{'  (undone)' * (number > len(past.steps))}")
        if not steps:
            click.echo("no steps so far")
