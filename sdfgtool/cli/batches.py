"""Where the outputs and inputs of several programs lie: in folders, as the programs do below their common one."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import NamedTuple

from sdfgtool.cli.common import STANDARD
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files

_SUFFIXES = {"text": ".sdfg.py", "docc": ".json"}


class BatchItem(NamedTuple):
    file: str
    output: str
    record: str | None
    inputs: Path | None


def batch_items(
    names: tuple[str, ...], output: str, record: str | None, inputs: Path | None, form: str
) -> list[BatchItem]:
    """Checks ahead of all work that no output would destroy an input or a program in another format."""
    if len(names) < 2:
        require_writable(output, record)
        return [BatchItem(names[0] if names else STANDARD, output, record, inputs)]
    if STANDARD in (*names, output, record):
        raise BadArgument("several programs need files, and a folder for the results: -o DIR")
    folders = [Path(each) for each in (output, record) if each]
    for folder in filter(None, (*folders, inputs)):
        if not folder.is_dir() and (folder.exists() or folder is inputs):
            raise BadArgument(f"with several programs, {folder} must be a folder")
    paths = [Path(os.path.abspath(name)) for name in names]  # noqa: PTH100
    top, found = os.path.commonpath([each.parent for each in paths]), []
    taken = {each.resolve(): "an input" for each in paths}

    def claimed(path: Path, kind: str) -> str:
        if other := taken.get(path.resolve()):
            raise BadArgument(f"{path} is also {other}, and would be overwritten")
        files.keep_program_at(path, kind, "name another folder")
        taken[path.resolve()] = "another program's output"
        return str(path)

    for name, path in zip(names, paths, strict=True):
        stem = path.relative_to(top).with_name(Path(path.name.removesuffix(".gz").removesuffix(".py")).stem)
        result = claimed(Path(output, f"{stem}{_SUFFIXES.get(form, '.sdfg')}"), form)
        recipe = record and claimed(Path(record, f"{stem}.recipe.json"), "recipe")
        found.append(BatchItem(name, result, recipe, inputs and inputs / f"{stem}.npz"))
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    require_writable(*(str(folder / "any") for folder in folders))
    return found


def require_writable(*outputs: str | Path | None) -> None:
    """Ahead of long work, whose result would be lost. A device or a pipe needs no room beside it."""
    for path in (Path(each) for each in outputs if each and each != STANDARD):
        if path.is_dir():
            raise BadArgument(f"{path} is a folder; name a file")
        if not (folder := path.resolve().parent).is_dir():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        if (path.is_file() or not path.exists()) and not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
