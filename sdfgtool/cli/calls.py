"""The options of the commands that run a program.

A command takes `inputs_option`, `capture_option`, `define_option` and `own_backend_option`, and hands their values to
`read_callee` and `call_arguments`. `common` has the options for the other settings.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from sdfgtool.cli.common import STANDARD, configured_backend, read_program, tell
from sdfgtool.inputs.sources import arguments_from
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.callee import Callee
from sdfgtool.runtime.folder import read_folder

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
call_arguments = partial(arguments_from, tell=tell)


def read_callee(file: str, backend: str | None, emulate: bool = False) -> Callee:
    if file != STANDARD and (folder := Path(file)).is_dir():
        manifest, program = read_folder(folder)
        return Callee(Signature(program), backend or manifest.backend, emulate, (folder, manifest))
    return Callee(Signature(read_program(file)), backend or default_backend(emulate), emulate)


def default_backend(emulate: bool = False) -> str:
    """The one that the settings choose. Only GPU code is emulated."""
    backend = configured_backend()
    return "cuda" if emulate and backend in ("cpu", "interpret") else backend
