import shlex
import sys
from pathlib import Path

import click

from sdfgtool.backends.cpu.toolchain import asking_compiler
from sdfgtool.backends.interface import Probes
from sdfgtool.cli.common import (
    backend_option,
    compiler_options,
    display_name,
    file_argument,
    json_option,
    print_json,
    read_program,
)
from sdfgtool.runtime.folder import build_folder, cpu_targets


@click.command()
@file_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to fill."
)
@backend_option
@click.option(
    "--arch",
    metavar="TARGET",
    multiple=True,
    help="Build for another CPU or GPU than this one, such as x86-64-v3, sm_90 or gfx90a. Of several, repeated or "
    "with commas, the best that fits is chosen on loading. After the GPUs may come their host's CPU: sm_90,znver3.",
)
@click.option("--debug", is_flag=True, help="Do not optimize, and let gdb show the program and break on its elements.")
@click.option("--sanitize", is_flag=True, help="Stop at an access out of bounds or an undefined operation.")
@compiler_options
@json_option
def build(
    file: str, output: Path, backend: str, arch: tuple[str, ...], debug: bool, sanitize: bool, as_json: bool
) -> None:
    """Make a folder with a library, its interfaces for C and Fortran, its source and its program.

    CXX chooses the compiler, and CXXFLAGS adds to its flags. For a GPU's kernels, NVCC or HIPCC does both.

    \b
      sdfgtool build in.sdfg -o build/kernel
      sdfgtool build in.sdfg --arch x86-64-v3,x86-64-v4 -o cluster
      sdfgtool build in.sdfg --sanitize -o checked && sdfgtool run checked
    """
    targets, probes = ",".join(arch) or None, Probes(debug=debug, sanitize=sanitize)
    with asking_compiler(cpu_targets(targets, probes) if backend == "cpu" else (), probes):
        program = read_program(file)
    paths = build_folder(program, output, backend, targets, probes)
    written = [display_name(str(path)) for path in paths]
    if as_json:
        print_json({"library": written[0], "files": written})
        return
    click.echo(f"built {written[0]}", err=True)
    if debug:
        commands, folder = next(path for path in written if path.endswith("-gdb.py")), display_name(str(output))
        gdb = ["gdb", "-x", commands, "--args", sys.executable, "-m", "sdfgtool", "run", folder]
        click.echo("to debug it, start gdb as below, then type `break-element ID` and `run`", err=True)
        click.echo(f"  {shlex.join(gdb)}", err=True)
