"""The part of `analyze` that is about GPU kernels."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from click import style

from sdfgtool.backends.gpu.backend import GpuBackend
from sdfgtool.backends.gpu.resources import resources_of
from sdfgtool.backends.gpu.toolchain import targets_of
from sdfgtool.backends.interface import compiling_backend
from sdfgtool.cli.calls import call_arguments
from sdfgtool.cli.cost_text import WIDTH, rounded
from sdfgtool.errors import BadArgument, MissingFromMachine
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.inputs.generator import Generator
from sdfgtool.inputs.sizes import Aim
from sdfgtool.ir.nodes import Program
from sdfgtool.profiling.gpu_evidence import KernelEvidence, count_kernels
from sdfgtool.runtime.arguments import Signature

_SCALE = 5e-3  # Rows of several warps, in a second or two.
_MOST_WORK = 3e8
_HEADINGS = ("kernel", "runs", "threads", "moved", "used", "confl.", "active", "atomics", "regs", "spills", "occup.")


@dataclass(frozen=True)
class KernelReport:
    """`lacking` says why there are no resources."""

    kernels: list[KernelEvidence]
    sizes: dict[str, int]
    arch: str
    lacking: str = ""

    def as_json(self) -> dict[str, Any]:
        return {"arch": self.arch, "sizes": self.sizes, "kernels": [_as_json(each) for each in self.kernels]}

    def lines(self) -> list[str]:
        if not self.kernels:
            return ["No kernel is launched."]
        rows = [_HEADINGS, *map(_row, self.kernels)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [" ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
        sizes = ", ".join(f"{name}={value}" for name, value in self.sizes.items())
        counted = f"The emulator has counted these{f' at {sizes}' * bool(sizes)}; no GPU has run them."
        compiled = f"There are no registers, since {self.lacking}." if self.lacking else f"Compiled for {self.arch}."
        notes = (style(line, dim=True) for line in textwrap.wrap(f"{counted} {compiled}", WIDTH))
        return [style(table[0], bold=True), *table[1:], *notes]


def kernel_report(
    program: Program, backend_name: str, arch: str | None, inputs: Path | None, definitions: tuple[str, ...]
) -> KernelReport:
    backend = compiling_backend(backend_name)
    if not isinstance(backend, GpuBackend):
        raise BadArgument(f"analyze knows the kernels of cuda and hip, not of {backend_name}")
    if len(targets := targets_of(backend.dialect, arch) or [backend.dialect.usual_arch]) > 1 and arch:
        raise BadArgument(f"--arch {arch} has several targets; analyze takes one")
    signature, code = Signature(program), backend.generate(program)
    arguments = call_arguments(signature, inputs, definitions) if inputs else _seeded(signature, definitions)
    sizes = {name: arguments[name] for name, each in signature.scalars.items() if each.dtype.is_integer}
    generator = Generator(signature, {}, {})
    if (work := generator.work(sizes)) > _MOST_WORK:
        raise BadArgument(f"a call takes {work:.1e} operations, and the emulator counts up to {_MOST_WORK:.0e}")
    kernels = count_kernels(program, code, backend, arguments)
    shown = {name: value for name, value in sizes.items() if name in generator.sizes.sizes}
    try:
        resources = resources_of(code, backend.dialect, targets[0]) if kernels else {}
    except MissingFromMachine:
        return KernelReport(kernels, shown, targets[0], f"{backend.dialect.compiler} was not found")
    return KernelReport([replace(each, resources=resources.get(each.name)) for each in kernels], shown, targets[0])


def _seeded(signature: Signature, definitions: tuple[str, ...]) -> dict[str, Any]:
    """At the given sizes, unless they would take the emulator too long."""
    scalars, shapes = parse_definitions(signature, definitions)
    generator = Generator(signature, scalars, shapes)
    if generator.work(generator.sizes.solve(Aim(1))) > _MOST_WORK:
        sizes = Generator(signature, {}, {}).sizes.sizes
        generator = Generator(signature, {name: each for name, each in scalars.items() if name not in sizes}, {})
    return generator.usual(_SCALE)


def _as_json(kernel: KernelEvidence) -> dict[str, Any]:
    return {
        "kernel": kernel.name,
        "launches": kernel.launches,
        "threads": kernel.threads,
        "moved_bytes": round(kernel.moved_bytes),
        "used_share": kernel.used_share,
        "sectors_per_request": kernel.sectors_per_request,
        "conflicts_per_request": kernel.conflicts_per_request,
        "active_share": kernel.active_share,
        "atomics": round(kernel.counts.atomics),
        **(kernel.resources._asdict() if kernel.resources else {}),
    }


def _row(kernel: KernelEvidence) -> tuple[str, ...]:
    def percent(share: float | None) -> str:
        return "" if share is None else f"{share:.0%}"

    conflicts, needs = kernel.conflicts_per_request, kernel.resources
    return (
        kernel.name,
        rounded(kernel.launches),
        rounded(kernel.threads),
        rounded(kernel.moved_bytes, "B"),
        percent(kernel.used_share),
        "" if conflicts is None else f"{conflicts:.1f}",
        percent(kernel.active_share),
        rounded(kernel.counts.atomics),
        *((str(needs.registers), f"{needs.spilled_bytes} B", percent(needs.occupancy)) if needs else ("", "", "")),
    )
