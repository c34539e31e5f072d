from pathlib import Path

import click

from sdfgtool.cli.common import STANDARD, output_option, threads_option, write_bytes
from sdfgtool.formats.machines import write_machine
from sdfgtool.model.machine import this_machine

machine_option = click.option(
    "--machine",
    "machine_file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="M.json",
    help="Estimate for the computer that `sdfgtool machine` described, instead of this one. "
    "`optimize` also takes a100, h100, mi250 and mi300.",
)


@click.command()
@click.option(
    "--measure", is_flag=True, help="Measure the rates of arithmetic and memory, instead of taking usual ones."
)
@threads_option
@click.option("--json", "as_json", is_flag=True, help="Changes nothing, since the description is JSON.")
@output_option
def machine(measure: bool, as_json: bool, output: str = STANDARD) -> None:
    """Describe this computer's cores, vectors and caches, so that `optimize` can plan for it elsewhere.

    \b
      sdfgtool machine -o node.json     # on the compute node
      sdfgtool optimize in.sdfg --machine node.json -o fast.sdfg
    """
    if measure:
        from sdfgtool.profiling.machine import measure_machine

        write_bytes(output, write_machine(measure_machine()))
    else:
        write_bytes(output, write_machine(this_machine()))
