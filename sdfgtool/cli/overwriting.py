"""Keeps a command's outputs from destroying its inputs, each other, or a program in another format.

It goes by the parameters of the type `click.Path`, so a command needs no code of its own for this.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource

from sdfgtool.errors import BadArgument
from sdfgtool.formats import files

_OUTPUTS = ("output", "record", "trace", "plot", "save_inputs")
_KIND_BY_COMMAND = {"show": "text", "run": "archive", "inputs": "archive"}  # Of -o, where there is no --to.
_READ_FROM_FOLDERS = ("build.json", "lib*.so", "capture.json", "arguments.npz")
_CHECKED = "sdfgtool.outputs_checked"
_Identity = tuple[int, int] | Path


def check_outputs() -> None:
    """For the running command, once."""
    context = click.get_current_context(silent=True)
    if not context or context.meta.get(_CHECKED):
        return
    context.meta[_CHECKED] = True
    named = list(_paths(context))
    read = [path for parameter, path in named if parameter not in _OUTPUTS]
    inputs = {_identity(path) for path in read} | _standard_input()
    parts = {_identity(part) for path in read for pattern in _READ_FROM_FOLDERS for part in path.glob(pattern)}
    taken: set[_Identity] = set()
    for parameter, path in named:
        if parameter in _OUTPUTS and context.command.name == "build":
            files.keep_program_at(path / "program.sdfg", "native", "name another folder")
        if parameter not in _OUTPUTS or (path.exists() and not path.is_file()):
            continue
        if (identity := _identity(path)) in taken:
            raise BadArgument(f"{path} is named for two outputs, and would be overwritten")
        if identity in parts:
            raise BadArgument(f"{path} is part of an input, and would be overwritten; name another file")
        taken.add(identity)
        _check_output(context, parameter, path, is_input=identity in inputs and path.exists())


def _check_output(context: click.Context, parameter: str, path: Path, is_input: bool) -> None:
    form = context.params.get("form") if parameter == "output" else None
    kind = "recipe" if parameter == "record" else form or _KIND_BY_COMMAND.get(str(context.command.name))
    if not form:
        files.keep_program_at(path, kind, "name another file")
    elif context.get_parameter_source("form") is ParameterSource.DEFAULT:
        files.keep_program_at(path, kind, "give --to {form} to keep its format, or --to native")
    if is_input and not ((found := files.kind_at(path)) and (found == kind or (form and found in files.WRITERS))):
        raise BadArgument(f"{path} is also an input, and would be overwritten; name another file")


def _paths(context: click.Context) -> Iterator[tuple[str, Path]]:
    for parameter in context.command.params:
        if isinstance(parameter.type, click.Path) and (value := context.params.get(str(parameter.name))):
            given = value if isinstance(value, tuple) else (value,)
            yield from ((str(parameter.name), Path(each)) for each in given if each != "-")


def _identity(path: Path) -> _Identity:
    """The same for all spellings and links."""
    try:
        found = path.stat()
    except OSError:
        return Path(os.path.realpath(path))
    return found.st_dev, found.st_ino


def _standard_input() -> set[_Identity]:
    with suppress(OSError):
        if stat.S_ISREG((found := os.fstat(0)).st_mode):
            return {(found.st_dev, found.st_ino)}
    return set()
