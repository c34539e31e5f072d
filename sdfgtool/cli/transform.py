from typing import Any

import click

from sdfgtool.cli.common import file_argument, json_option, print_json, read_program
from sdfgtool.cli.recipes import apply_and_write, read_recipe, read_shorthand, replay_options
from sdfgtool.ir.nodes import Program
from sdfgtool.transforms.offers import offers
from sdfgtool.transforms.replayer import subject_of
from sdfgtool.transforms.shorthand import spell_shorthand


@click.command()
@file_argument
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    type=click.Path(allow_dash=True),
    metavar="RECIPE",
    help="A file, else a bundled recipe. May be repeated.",
)
@click.option(
    "-t", "steps", multiple=True, metavar="STEP", help="One step, applied after the recipes. May be repeated."
)
@click.option("--list", "list_steps", is_flag=True, help="List the steps that apply, most promising first.")
@click.option("--all", "with_refused", is_flag=True, help="With --list: add the refused ones, and why.")
@json_option
@replay_options
def transform(
    file: str,
    recipes: tuple[str, ...],
    steps: tuple[str, ...],
    list_steps: bool,
    with_refused: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Apply steps that are proven to keep the results.

    A STEP is a name, its roles and its parameters; `sdfgtool steps` describes them. A role is an id, a loop's variable
    (j, or j#1 for the second loop over j), a container, a selection (:nests, :innermost, :loops) or an earlier result.

    \b
      sdfgtool transform in.sdfg --recipe tile.json -o out.sdfg
      sdfgtool transform in.sdfg -t 'LoopTiling i tile_size=32' --preview
    """
    if list_steps == bool(recipes or steps):
        raise click.UsageError("give either --list, or steps with --recipe or -t")
    if (with_refused or as_json) and not list_steps:
        raise click.UsageError("--all and --json go with --list")
    if list_steps:
        _print_offers(read_program(file), with_refused, as_json)
    else:
        apply_and_write(
            file, [request for name in recipes for request in read_recipe(name)] + read_shorthand(steps), **options
        )


def _print_offers(program: Program, with_refused: bool, as_json: bool) -> None:
    shown = [offer for offer in offers(program) if with_refused or not offer.refusal]
    if as_json:
        notes = (
            {"description": offer.description.summary} | ({"refused": offer.refusal} if offer.refusal else {})
            for offer in shown
        )
        print_json([offer.step | note for offer, note in zip(shown, notes, strict=True)])
        return
    for offer in shown:
        step = click.style(spell_shorthand(offer.step), bold=not offer.refusal)
        note = f"refused: {offer.refusal}" if offer.refusal else offer.description.summary
        click.echo(f"{step}  # {subject_of(offer.candidate)}\n    {note}")
