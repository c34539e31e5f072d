import re
from pathlib import Path

import click
import numpy as np

from sdfgtool.cli.batches import require_writable
from sdfgtool.cli.calls import call_arguments, capture_option, define_option, inputs_option
from sdfgtool.cli.common import compiler_options, form_option, output_option, read_program, write_bytes
from sdfgtool.errors import BadArgument, Refused
from sdfgtool.formats import files
from sdfgtool.runtime.archives import archive_of
from sdfgtool.runtime.arguments import Signature
from sdfgtool.tuning.cutouts import Interceptor, cut_out


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.argument("first", metavar="ID")
@click.argument("last", metavar="[LAST]", required=False)
@click.option(
    "--save-inputs",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.npz",
    help="Call the whole program, and write the arguments that reach the cutout.",
)
@click.option("--visit", type=click.IntRange(1, 1 << 62), metavar="N", help="Take those of the Nth time.  [default: 1]")
@inputs_option
@capture_option
@define_option
@compiler_options
@form_option
@output_option
def cutout(
    file: str,
    first: str,
    last: str | None,
    save_inputs: Path | None,
    visit: int | None,
    inputs: Path | None,
    capture: Path | None,
    definitions: tuple[str, ...],
    form: str,
    output: str,
) -> None:
    """Make a program of one statement, or of those from ID to LAST.

    `show` prints the ids. What the statements share with the rest of the program becomes their arguments.

    \b
      sdfgtool cutout in.sdfg 1 --inputs in.npz --save-inputs nest.npz -o nest.sdfg
      sdfgtool profile nest.sdfg --inputs nest.npz
    """
    if not save_inputs and (visit or inputs or capture or definitions):
        raise BadArgument("--inputs, --capture, -D and --visit serve --save-inputs OUT.npz")
    require_writable(output, save_inputs)
    program = read_program(file)
    try:
        part = cut_out(program, _id(first), None if last is None else _id(last))
        content = files.write(part.program, form)
        if save_inputs:
            arguments = call_arguments(Signature(program), inputs, definitions, capture=capture)
            reaching = Interceptor(program, [part], visit or 1).inputs(part, arguments)
            typed = {
                name: np.asarray(each, part.program.containers[name].dtype.name) for name, each in reaching.items()
            }
            write_bytes(str(save_inputs), archive_of(typed))
    except Refused as refusal:
        raise Refused(f"cannot cut out element {first}{f' to {last}' * bool(last)}: {refusal}") from None
    write_bytes(output, content)


def _id(word: str) -> int:
    if not re.fullmatch(r"@?-?[0-9]{1,18}", word):
        raise BadArgument(f"{word!r} is no id; `sdfgtool show` prints them, as in @7 or @-3")
    return int(word.removeprefix("@"))
