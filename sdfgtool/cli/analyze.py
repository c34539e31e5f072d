from __future__ import annotations

import os
from pathlib import Path

import click

from sdfgtool.analysis.cost import report as costs
from sdfgtool.analysis.cost.assumptions import Assumptions
from sdfgtool.cli.common import file_argument, json_option, print_json, read_program
from sdfgtool.cli.cost_json import COUNTS, CostJson
from sdfgtool.cli.cost_text import CostText
from sdfgtool.cli.machine import machine_option
from sdfgtool.cli.progress import status_line
from sdfgtool.errors import BadArgument
from sdfgtool.formats.machines import load_cpu
from sdfgtool.ir.nodes import Program
from sdfgtool.model.bottlenecks import Bottlenecks
from sdfgtool.model.machine import this_machine
from sdfgtool.optimize.advice import hot_spots
from sdfgtool.profiling.machine import cached_machine


@click.command()
@file_argument
@click.option(
    "-D", "definitions", multiple=True, metavar="NAME=VALUE", help="Bind a symbol (N=512), or give a shape (A=512x256)."
)
@click.option("--all", "everything", is_flag=True, help="List every loop, branch and block, however little it costs.")
@machine_option
@click.option("--backend", metavar="NAME", help="With cuda or hip, also count what each kernel does, in the emulator.")
@click.option("--arch", metavar="TARGET", help="The GPU whose registers are counted, such as sm_90 or gfx942.")
@click.option(
    "--inputs", type=click.Path(path_type=Path), metavar="IN.npz", help="The emulator's arguments, for seeded ones."
)
@json_option
def analyze(
    file: str,
    definitions: tuple[str, ...],
    everything: bool,
    machine_file: Path | None,
    backend: str | None,
    arch: str | None,
    inputs: Path | None,
    as_json: bool,
) -> None:
    """Count operations and bytes, and find the hot loops and what limits them.

    Nothing is run without --backend. Counts are formulas in the program's symbols, and numbers with -D. One that
    depends on the data is marked as a bound or as unknown.

    \b
      sdfgtool analyze in.sdfg
      sdfgtool analyze in.sdfg -D N=2000 --json | jq .flops.value
      sdfgtool analyze gpu.sdfg --backend cuda --arch sm_90
    """
    is_for_gpu = backend not in (None, "cpu")
    if (arch or inputs) and not is_for_gpu:
        raise BadArgument(f"--{'arch' if arch else 'inputs'} needs --backend cuda or hip")
    with status_line() as show:
        show("analyzing")
        program, machine = read_program(file), load_cpu(machine_file) if machine_file else None
        report = costs.analyze(program, _values(program, definitions) if definitions else {})
        assumptions = Assumptions(report.survey, report.values)
        for name in COUNTS:  # The whole goes first, since hard questions share a budget.
            getattr(report.total, name)
        measured = None if machine else cached_machine()
        bottlenecks = Bottlenecks(report, machine or measured or this_machine())
        advice = hot_spots(report, bottlenecks)
        if as_json:
            content = CostJson(report, assumptions, bottlenecks).whole(advice, is_measured=bool(measured))
        else:
            lines = CostText(report, assumptions, bottlenecks, everything).lines(advice)
        if backend and is_for_gpu:
            from sdfgtool.cli.kernel_report import kernel_report  # It loads NumPy and the backend.

            show("emulating the kernels")
            kernels = kernel_report(program, backend, arch, inputs, definitions)
            if as_json:
                content["gpu"] = kernels.as_json()
            else:
                lines += ["", *kernels.lines()]
    if as_json:
        print_json(content)
    else:
        click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def _values(program: Program, definitions: tuple[str, ...]) -> dict[str, int]:
    from sdfgtool.inputs.definitions import defined_integers  # It loads NumPy.

    return defined_integers(program, definitions)
