"""The folder that `run --capture` fills: the arguments of one call, and chosen containers after each write."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import orjson

from sdfgtool.errors import BadArgument, InvalidProgram, SdfgError
from sdfgtool.formats import files
from sdfgtool.formats.document import Json
from sdfgtool.runtime.archives import archive_of, read_archive, storable
from sdfgtool.runtime.arguments import Array, Signature
from sdfgtool.runtime.atomic import write_atomically

if TYPE_CHECKING:  # That module loads the interpreter.
    from sdfgtool.runtime.snapshots import Sink, Snapshot

MANIFEST, ARGUMENTS, WRITES = "capture.json", "arguments.npz", "writes"
FORMAT, VERSION = "sdfgtool-capture", 1
_WRITE_FILE = re.compile(r"\d+-.+@-?\d+\.npy")


class StaleCapture(BadArgument):
    """The captured arguments do not fit the program or the sizes asked for; without a reason, they cannot be read."""

    def __init__(self, folder: Path, reason: str | None) -> None:
        self.problem = f"the capture in {folder} {f'no longer fits: {reason}' if reason else 'is damaged'}"
        super().__init__(f"{self.problem}; give --inputs IN.npz with --capture to take it again")


@dataclass(frozen=True)
class Capture:
    """`is_seeded` data was made up, so nothing is lost if it is replaced."""

    folder: Path
    is_seeded: bool = False
    watched: tuple[str, ...] = ()

    def arguments(self, signature: Signature, scalars: Mapping[str, Any]) -> dict[str, Any]:
        """`scalars` override the captured ones."""
        try:
            saved = read_archive(self.folder / ARGUMENTS, signature.dtypes)
        except SdfgError:
            raise StaleCapture(self.folder, None) from None
        try:
            return signature.bind(saved | dict(scalars), rearrange=True)
        except BadArgument as error:
            raise StaleCapture(self.folder, str(error)) from None

    def misfit(self, signature: Signature, arguments: Mapping[str, Any]) -> str | None:
        """What keeps it from being a capture of these very arguments, bit for bit."""
        try:
            saved = _typed(signature, self.arguments(signature, {}))
        except StaleCapture as stale:
            return stale.problem
        except SdfgError:
            return f"the capture in {self.folder} is damaged"
        for name, given in _typed(signature, arguments).items():
            if given.shape != saved[name].shape:
                return f"the capture in {self.folder} no longer fits: {name} had the shape {saved[name].shape}"
        for name, given in _typed(signature, arguments).items():
            if given.tobytes() != saved[name].tobytes():
                return f"the capture in {self.folder} has other values for {name}"
        return None

    def save(self, signature: Signature, arguments: Mapping[str, Any]) -> None:
        """Replaces the folder's capture, and leaves its other files alone."""
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "program": signature.program.name,
            "is_seeded": self.is_seeded,
            "watched": self.watched,
        }
        content, is_new = archive_of(_typed(signature, arguments)), not (self.folder / MANIFEST).exists()
        if is_new and (self.folder / ARGUMENTS).exists():
            raise BadArgument(f"{self.folder} is no capture, and its {ARGUMENTS} would be lost; name another folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        contents = {ARGUMENTS: content, MANIFEST: orjson.dumps(manifest, option=orjson.OPT_INDENT_2)}
        # In this order, an interrupted capture can be taken again, and real data is never marked as seeded.
        for name in sorted(contents, reverse=is_new or not self.is_seeded):
            write_atomically(self.folder / name, contents[name])
        for path in self.write_files():
            path.unlink()

    def write_files(self) -> list[Path]:
        return sorted(path for path in (self.folder / WRITES).glob("*.npy") if _WRITE_FILE.fullmatch(path.name))

    def sink(self) -> Sink:
        """Saves each snapshot at once, so that those before a crash are kept."""
        folder, numbers = self.folder / WRITES, count(1)

        def save(snapshot: Snapshot) -> None:
            folder.mkdir(exist_ok=True)
            np.save(content := BytesIO(), storable(snapshot.content))
            name = f"{next(numbers):05}-{quote(snapshot.container, safe='')}@{snapshot.element_id}.npy"
            write_atomically(folder / name, content.getvalue())

        return save


def find_capture(folder: Path) -> Capture | None:
    if not (path := folder / MANIFEST).exists():
        return None
    try:
        document = Json(files.parse_json(files.decode(path.read_bytes())))
        if document["format"].value != FORMAT:
            raise InvalidProgram("it is not sdfgtool's")
        if (version := document["version"].get(int)) > VERSION:
            raise InvalidProgram(f"it has format version {version}, but this sdfgtool reads up to {VERSION}")
        watched = tuple(name.get(str) for name in document["watched"])
        capture = Capture(folder, document["is_seeded"].get(bool), watched)
    except InvalidProgram as error:
        raise SdfgError(f"{path}: {error}") from None
    return capture if (folder / ARGUMENTS).exists() else None


def require_capture(folder: Path) -> Capture:
    if not (capture := find_capture(folder)):
        raise BadArgument(f"there is no capture in {folder}; take one with `sdfgtool run FILE --capture {folder}`")
    return capture


def _typed(signature: Signature, arguments: Mapping[str, Any]) -> dict[str, Array]:
    containers = signature.program.containers
    with np.errstate(over="ignore"):
        return {name: np.asarray(value, containers[name].dtype.name) for name, value in arguments.items()}
