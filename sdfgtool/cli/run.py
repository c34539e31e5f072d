from pathlib import Path
from typing import Any

import click
import numpy as np

from sdfgtool.cli.calls import call_arguments, define_option, emulate_option, inputs_option, own_backend_option
from sdfgtool.cli.common import (
    STANDARD,
    compiler_options,
    file_argument,
    json_option,
    print_json,
    tell,
    threads_option,
    write_bytes,
)
from sdfgtool.cli.ranks import is_first_rank, on_each_rank, own, own_output, read_on_each_rank
from sdfgtool.errors import BadArgument
from sdfgtool.inputs.definitions import parse_definitions
from sdfgtool.inputs.sources import take_capture
from sdfgtool.runtime.archives import archive_of, like_inputs
from sdfgtool.runtime.arguments import Array
from sdfgtool.runtime.callee import Callee, PreparedCall
from sdfgtool.runtime.captures import WRITES, Capture, StaleCapture, find_capture
from sdfgtool.runtime.gpu import GpuCall, Launch
from sdfgtool.runtime.isolation import in_child
from sdfgtool.runtime.ranks import world


@click.command()
@file_argument
@inputs_option
@define_option
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False), metavar="OUT.npz", help="Save every array argument and result."
)
@click.option(
    "--capture",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save the arguments here, for profile, verify, optimize and debug. Without --inputs, saved ones are reused.",
)
@click.option(
    "--watch", "watched", multiple=True, metavar="NAME", help="With --capture: save this container after each write."
)
@own_backend_option
@emulate_option
@threads_option
@compiler_options
@json_option
def run(
    file: str,
    inputs: Path | None,
    definitions: tuple[str, ...],
    output: str | None,
    capture: Path | None,
    watched: tuple[str, ...],
    backend: str | None,
    emulate: bool,
    as_json: bool,
) -> None:
    """Call a program or a built folder once.

    \b
      sdfgtool run in.sdfg --inputs in.npz -o out.npz
      sdfgtool run in.sdfg --inputs in.npz --capture data --watch tmp
      sdfgtool run gpu.sdfg --backend hip --emulate
      mpiexec -n 4 sdfgtool run heat.sdfg --inputs in{rank}.npz -o out{rank}.npz
    """
    if as_json and output == STANDARD:
        raise BadArgument("--json and -o - both write to standard output; name a file for -o")
    if watched and not capture:
        raise BadArgument("--watch needs --capture DIR, the folder that gets the writes")
    callee = read_on_each_rank(file, backend, emulate)

    def work() -> int:
        source, target, folder = own(inputs), own_output(output, "-o"), own_output(capture, "--capture")
        if folder:
            call = _captured(callee, source, definitions, folder, watched)
        else:
            arguments = call_arguments(callee.signature, source, definitions, callee.scale)
            call = PreparedCall(callee.signature, callee.launcher(), arguments, callee.backend)
        arrays, launches = _results(call)
        if source and source.is_file():
            arrays = like_inputs(arrays, source, call.signature)
        if target:
            write_bytes(target, archive_of(arrays))
        if folder and watched:
            count = len(Capture(folder).write_files())
            click.echo(f"captured {count} write{'s' * (count != 1)} in {folder / WRITES}", err=True)
        if as_json and is_first_rank():
            print_json(_report(call, arrays) | ({"launches": launches} if emulate else {}))
        elif not as_json and not target:
            _show({name: array for name, array in arrays.items() if name in call.signature.written})
        return 0

    on_each_rank([callee], work)


def _results(call: PreparedCall) -> tuple[dict[str, Array], list[Launch]]:
    def job() -> tuple[dict[str, Array], list[Launch]]:
        (ready := call.launcher(call.arguments))()
        results = {name: call.arguments[name] for name in call.signature.written}
        return results, ready.launches if isinstance(ready, GpuCall) else []

    results, launches = job() if world() else in_child(job)  # A rank is a child already.
    return {name: call.arguments[name] for name in call.signature.arrays} | results, launches


def _report(call: PreparedCall, arrays: dict[str, Array]) -> dict[str, Any]:
    layouts = {name: {"dtype": array.dtype.name, "shape": array.shape} for name, array in arrays.items()}
    return {"program": call.signature.program.name, "backend": call.backend, "sizes": call.sizes, "arrays": layouts}


def _show(arrays: dict[str, Array]) -> None:
    with np.printoptions(threshold=20, edgeitems=2):
        text = "".join(f"{name} =\n{array}\n" for name, array in arrays.items())
    if world() and world().size > 1:
        text = "".join(f"rank {rank}:\n{each}" for rank, each in enumerate(world().gather(text) or ()))
    click.echo(text, nl=False)


def _captured(
    callee: Callee, inputs: Path | None, definitions: tuple[str, ...], folder: Path, watched: tuple[str, ...]
) -> PreparedCall:
    """The arguments are saved ahead of the call, so that one which crashes can be debugged."""
    signature = callee.signature
    arguments, is_seeded = _arguments_to_capture(callee, inputs, definitions, folder)
    capture = Capture(folder, is_seeded, watched)
    if definitions and not inputs and not is_seeded and capture.misfit(signature, arguments):
        if watched:
            raise BadArgument(f"-D would change the capture in {folder}; give it as --inputs, and another --capture")
        return PreparedCall(signature, callee.launcher(), arguments, callee.backend)
    if watched:
        from sdfgtool.runtime.snapshots import watching_launcher  # It loads the interpreter.

        launcher = watching_launcher(signature.program, callee.backend, watched, capture.sink())
    else:
        launcher = callee.launcher()
    take_capture(capture, signature, arguments, tell=tell)
    return PreparedCall(signature, launcher, arguments, callee.backend)


def _arguments_to_capture(
    callee: Callee, inputs: Path | None, definitions: tuple[str, ...], folder: Path
) -> tuple[dict[str, Any], bool]:
    """And whether they are seeded. Seeded data never takes the place of the user's own."""
    signature, old = callee.signature, find_capture(folder)
    if old and not inputs and not (old.is_seeded and parse_definitions(signature, definitions)[1]):
        try:
            return call_arguments(signature, None, definitions, capture=folder), old.is_seeded
        except StaleCapture:
            if not old.is_seeded:
                raise
    return call_arguments(signature, inputs, definitions, callee.scale), not inputs
