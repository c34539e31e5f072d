from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click
import orjson

from sdfgtool.analysis.cost import report as costs
from sdfgtool.analysis.cost.assumptions import Assumptions
from sdfgtool.analysis.cost.printing import name_of
from sdfgtool.analysis.cost.report import Cost, Count, Report
from sdfgtool.cli.advice import Suggestion, hot_spots
from sdfgtool.cli.bottlenecks import Bottlenecks
from sdfgtool.cli.common import file_argument, json_option, print_json, read_program
from sdfgtool.cli.cost_text import CostText, is_reported
from sdfgtool.cli.machine import machine_option
from sdfgtool.cli.progress import status_line
from sdfgtool.errors import BadArgument
from sdfgtool.formats.machines import load_cpu
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import names
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import children, kind_of

_COUNTS = ("flops", "bytes_read", "bytes_written", "distinct_bytes", "work", "depth")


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
        for name in _COUNTS:  # The whole goes first, since hard questions share a budget.
            getattr(report.total, name)
        bottlenecks = Bottlenecks(report, machine)
        advice = hot_spots(report, bottlenecks)
        if as_json:
            content = _Json(report, assumptions, bottlenecks, advice).whole()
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


def _values(program: Program, definitions: tuple[str, ...]) -> dict[str, Any]:
    from sdfgtool.cli.calls import parse_definitions  # These load NumPy.
    from sdfgtool.runtime.arguments import Signature

    scalars, shapes = parse_definitions(signature := Signature(program), definitions)
    given = {name: int(value) for name, value in scalars.items() if not program.containers[name].dtype.is_float}
    sizes = signature.derive_sizes(given, {name: (shape, ()) for name, shape in shapes.items()})
    for name, shape in shapes.items():
        if (declared := known_shape(program.containers[name])) is None:
            continue  # A bare pointer's shape says nothing about the symbols.
        wanted = [evaluate(extent, sizes) for extent in declared]
        given_text = f"-D {name}={'x'.join(map(str, shape))}"
        if len(wanted) != len(shape) or any(
            each is not None and max(each, 0) != extent for each, extent in zip(wanted, shape, strict=True)
        ):
            used = ", ".join(f"{size}={sizes[size]}" for size in sorted(names(*declared) & sizes.keys()))
            raise BadArgument(f"{given_text} does not fit {signature.declaration(name)}{f' with {used}' * bool(used)}")
        if missing := sorted(names(*declared) - sizes.keys()):
            raise BadArgument(f"{given_text} does not settle {' and '.join(missing)}; give {missing[0]} with -D")
    return sizes


class _Json:
    def __init__(
        self, report: Report, assumptions: Assumptions, bottlenecks: Bottlenecks, advice: dict[int, list[Suggestion]]
    ) -> None:
        self.report, self.assumptions, self.bottlenecks, self.advice = report, assumptions, bottlenecks, advice

    def whole(self) -> dict[str, Any]:
        report, machine = self.report, self.bottlenecks.machine
        return {
            "name": report.program.name,
            "values": report.values,
            **self.counts(report.total),
            "peak_transient_bytes": self.count(report.peak_transient_bytes),
            "elements": self.elements(report.program.body, None),
            "hot_spots": [{"id": element_id, "suggestions": steps} for element_id, steps in self.advice.items()],
            "assumptions": self.assumptions.made,
            "unknowns": {name_of(name): meaning for name, meaning in report.survey.unknowns.items()},
            "model": {
                "measured": bool(self.bottlenecks.measured),
                "gflops": machine.gflops,
                "gbytes_per_s": machine.gbytes_per_s,
                "seconds": self.bottlenecks.seconds,
                "stand_ins": self.bottlenecks.stand_ins,
            },
        }

    def count(self, count: Count) -> dict[str, Any]:
        # JSON has integers of any size, but orjson writes only those of 64 bits.
        value = None if count.value is None else orjson.Fragment(str(count.value))
        marks = {} if count.certainty == "exact" else {"certainty": count.certainty}
        return {"symbolic": self.assumptions.text(count.formula), "value": value, **marks}

    def counts(self, cost: Cost) -> dict[str, Any]:
        counts = {name: self.count(getattr(cost, name)) for name in _COUNTS}
        flops, read, written = used = cost.flops, cost.bytes_read, cost.bytes_written
        moved = self.assumptions.text(read.formula + written.formula)
        intensity: dict[str, Any] = {"symbolic": None, "value": None}
        if moved != "0":
            intensity["symbolic"] = f"({counts['flops']['symbolic']})/({moved})"
            if None not in (each.value for each in used) and (size := (read.value or 0) + (written.value or 0)):
                intensity["value"] = (flops.value or 0) / size
            if any(each.certainty != "exact" for each in used):
                intensity["certainty"] = "unknown"
        return {**counts, "intensity": intensity, "bound_by": self.bottlenecks.bound_by(cost.node)}

    def elements(self, node: Node, parent: int | None) -> list[dict[str, Any]]:
        own = [self.element(node, parent)] if is_reported(node) else []
        return own + [each for child in children(node) for each in self.elements(child, node.id if own else parent)]

    def element(self, node: Node, parent: int | None) -> dict[str, Any]:
        cost = self.report.elements[node.id]
        return {
            "id": node.id,
            "kind": kind_of(node),
            "parent": parent,
            "source": node.source and node.source._asdict(),
            **({"variable": node.var} if isinstance(node, Loop) else {}),
            **({"loop": cost.loop} if cost.loop else {}),
            "runs": self.count(cost.runs),
            **self.counts(cost),
            "share": self.bottlenecks.share(node),
        }
