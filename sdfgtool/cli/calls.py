"""What the commands that run a program share: the thing to call, and the arguments to call it with.

A command takes `inputs_option`, `capture_option`, `define_option` and `own_backend_option`, and hands their values to
`read_callee` and `call_arguments`. `common` has the options for the other settings.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from sdfgtool.cli.common import STANDARD, configured_backend, read_program
from sdfgtool.errors import BadArgument, suggestion
from sdfgtool.inputs.generator import Generator
from sdfgtool.runtime.archives import read_archive
from sdfgtool.runtime.arguments import Signature, checked_scalar
from sdfgtool.runtime.built import folder_launcher
from sdfgtool.runtime.captures import Capture, find_capture, require_capture
from sdfgtool.runtime.executable import Launcher, launcher_for
from sdfgtool.runtime.folder import Manifest, read_folder

inputs_option = click.option(
    "--inputs",
    type=click.Path(path_type=Path),
    metavar="IN.npz",
    help="Arguments and symbols by name, or a capture's folder. Without it, seeded data is made.",
)
capture_option = click.option(
    "--capture",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Reuse the arguments that `run --capture` saved. With --inputs, the capture is taken again.",
)
define_option = click.option(
    "-D",
    "definitions",
    multiple=True,
    metavar="NAME=VALUE",
    help="Bind a symbol or scalar (N=512), or give a shape (A=512x256).",
)
emulate_option = click.option(
    "--emulate", is_flag=True, help="Run GPU code on the CPU, with checks of its barriers, launches and transfers."
)
own_backend_option = click.option(
    "--backend",
    metavar="NAME",
    help="cpu, cuda, hip, or interpret to check every access.  [default: a folder's own, else the setting, else cpu]",
)
_MOST_NAMED = 24
_SLOW_SCALE = 1e-4  # Of made-up data for the interpreter and the emulator.


@dataclass(frozen=True)
class Callee:
    """A program, which may come from a `built` folder, and how to run it."""

    signature: Signature
    backend: str
    emulate: bool = False
    built: tuple[Path, Manifest] | None = None

    @property
    def scale(self) -> float:
        return _SLOW_SCALE if self.backend == "interpret" or self.emulate else 1

    def launcher(self) -> Launcher:
        program = self.signature.program
        if not self.built or self.built[1].backend != self.backend or self.emulate:
            return launcher_for(program, self.backend, self.emulate)
        folder, manifest = self.built
        return lambda arguments: folder_launcher(folder, manifest, program)(arguments)


@dataclass(frozen=True)
class PreparedCall:
    signature: Signature
    launcher: Launcher
    arguments: dict[str, Any]
    backend: str

    @property
    def sizes(self) -> dict[str, int]:
        scalars = self.signature.scalars.items()
        return {name: self.arguments[name] for name, scalar in scalars if scalar.dtype.is_integer and not scalar.opaque}


def read_callee(file: str, backend: str | None, emulate: bool = False) -> Callee:
    if file != STANDARD and (folder := Path(file)).is_dir():
        manifest, program = read_folder(folder)
        return Callee(Signature(program), backend or manifest.backend, emulate, (folder, manifest))
    return Callee(Signature(read_program(file)), backend or default_backend(emulate), emulate)


def default_backend(emulate: bool = False) -> str:
    """The one that the settings choose. Only GPU code is emulated."""
    backend = configured_backend()
    return "cuda" if emulate and backend in ("cpu", "interpret") else backend


def call_arguments(
    signature: Signature,
    inputs: Path | None,
    definitions: tuple[str, ...],
    scale: float = 1,
    capture: Path | None = None,
) -> dict[str, Any]:
    """From the inputs, which then also renew the capture; else from the capture; else seeded."""
    scalars, shapes = parse_definitions(signature, definitions)
    if not (source := inputs or capture):
        return seeded(signature, scalars, shapes, scale)
    if shapes:
        raise BadArgument(f"-D {next(iter(shapes))} gives a shape, but the arrays come from {source}")
    if inputs and not inputs.is_dir():
        arguments = signature.bind(read_archive(inputs, signature.dtypes) | scalars, rearrange=True)
    else:
        arguments = require_capture(source).arguments(signature, scalars)
    if inputs and capture:
        take_capture(Capture(capture), signature, arguments)
    return arguments


def seeded(
    signature: Signature, scalars: dict[str, Any], shapes: dict[str, tuple[int, ...]], scale: float, seed: int = 0
) -> dict[str, Any]:
    """Says which integers were chosen."""
    generator = Generator(signature, scalars, shapes)
    arguments = generator.usual(scale, seed)
    settled = {*scalars, *generator.sizes.strides}
    integers = (name for name, scalar in signature.scalars.items() if scalar.dtype.is_integer and name not in settled)
    if chosen := [f"-D {name}={arguments[name]}" for name in integers]:
        rest = len(chosen) - _MOST_NAMED
        listed = " ".join(chosen[:_MOST_NAMED]) + f" and {rest} more, which `sdfgtool inputs --json` lists" * (rest > 0)
        click.echo(f"using seeded data, with {listed}", err=True)
    return arguments


def take_capture(capture: Capture, signature: Signature, arguments: dict[str, Any]) -> None:
    """One that already has these arguments keeps its writes, unless new ones are coming."""
    misfit = (old := find_capture(capture.folder)) and old.misfit(signature, arguments)
    if misfit or not old or capture.watched:
        capture.save(signature, arguments)
    state = "using the arguments captured" if old else "captured the arguments"
    click.echo(f"{misfit}; took it again" if misfit else f"{state} in {capture.folder}", err=True)


def parse_definitions(
    signature: Signature, definitions: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
    scalars, shapes = {}, {}
    for definition in definitions:
        name, _, text = (part.strip() for part in definition.partition("="))
        if name in signature.arrays:
            if not re.fullmatch(r"\d{1,15}(x\d{1,15})*", text):
                raise BadArgument(f"-D {definition}: {name} is an array, so give its shape, as in {name}=512x256")
            shapes[name] = tuple(map(int, text.split("x")))
        elif name in signature.scalars and signature.scalars[name].opaque:
            scalars[name] = checked_scalar(signature.scalars[name], definition.partition("=")[2])
        elif name in signature.scalars:
            try:
                number = _number(text)
            except ValueError:
                raise BadArgument(f"-D {definition}: give a number, as in {name}=512") from None
            scalars[name] = checked_scalar(signature.scalars[name], number)
        else:
            known = signature.program.arguments
            raise BadArgument(f"-D {definition}: the arguments are {', '.join(known)}{suggestion(name, known)}")
    return scalars, shapes


def _number(text: str) -> int | float | complex:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"[-+]?\d+", text) else complex(text) if "j" in text else float(text)
