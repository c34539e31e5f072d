import click
import numpy as np

from sdfgtool.cli.calls import define_option, read_callee
from sdfgtool.cli.common import STANDARD, file_argument, json_option, print_json, tell, write_bytes
from sdfgtool.errors import BadArgument
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.inputs.sources import seeded
from sdfgtool.runtime.archives import archive_of


@click.command()
@file_argument
@define_option
@click.option("-o", "--output", type=click.Path(dir_okay=False), metavar="IN.npz", help="The archive to write.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Gives other data at the same sizes.")
@json_option
def inputs(file: str, definitions: tuple[str, ...], output: str | None, seed: int, as_json: bool) -> None:
    """Write valid seeded arguments for a program or a built folder.

    They are those that `run` and `profile` use without --inputs: accesses stay in bounds, no loop is empty, and index
    arrays hold valid indices.

    \b
      sdfgtool inputs in.sdfg -D N=512 -o in.npz
    """
    if not output and not as_json:
        raise BadArgument("name the archive to write, as in -o in.npz")
    if as_json and output == STANDARD:
        raise BadArgument("--json and -o - both write to standard output; name a file for -o")
    signature = read_callee(file, "cpu").signature
    arguments = seeded(signature, *parse_definitions(signature, definitions), scale=1, seed=seed, tell=tell)
    if output:
        containers = signature.program.containers
        write_bytes(
            output,
            archive_of({name: np.asarray(value, containers[name].dtype.name) for name, value in arguments.items()}),
        )
    if as_json:
        sizes = {name: arguments[name] for name, scalar in signature.scalars.items() if scalar.dtype.is_integer}
        layouts = {
            name: {"dtype": arguments[name].dtype.name, "shape": arguments[name].shape} for name in signature.arrays
        }
        print_json({"program": signature.program.name, "sizes": sizes, "arrays": layouts})
