"""The file that is being edited: its format, the positions in it, and what saving would destroy."""

from __future__ import annotations

import gzip
import hashlib
from collections.abc import Sequence as Series
from pathlib import Path

from sdfgtool.analysis.validation import validate
from sdfgtool.editor.losses import Loss, losses_in_replacing, losses_in_writing, told
from sdfgtool.errors import BadArgument, InvalidProgram, SdfgError
from sdfgtool.formats import files, native
from sdfgtool.formats.document import Json
from sdfgtool.formats.native import Positions
from sdfgtool.ir.nodes import Program, Sequence
from sdfgtool.runtime.atomic import write_atomically

_ZIPPED = (".sdfgz", ".gz")


class NeedsConsent(SdfgError):
    """Saving would destroy something that the user has not agreed to lose. It may be repeated with their consent.

    `replaced` says what stands in the way on the disk, if anything does, and `losses` what the format cannot keep.
    """

    def __init__(self, replaced: str, losses: Series[str] = ()) -> None:
        super().__init__("; ".join(filter(None, (replaced, *(f"saving loses {each}" for each in losses)))))
        self.replaced, self.losses = replaced, losses


def positions_in(content: bytes) -> Positions:
    """Of a file that has been read as a program."""
    text = files.decode(content)
    if '"positions"' not in text or not text.lstrip().startswith("{"):
        return {}
    document = files.parse_json(text)
    return native.read_positions(Json(document)) if document.get("format") == native.FORMAT else {}


def read_for_editing(content: bytes, name: str) -> tuple[Program, Positions]:
    """A program with faults opens if nothing of it was left out in reading."""
    program, findings = files.check(content, name, warnings=False)
    if program is None or (findings.errors and findings.errors != validate(program, warnings=False).errors):
        raise InvalidProgram("\n".join(f"{name}: {finding}" for finding in findings.errors))
    return program, positions_in(content)


def digest_at(path: Path) -> str:
    """Empty where there is no file."""
    return _digest(path.read_bytes()) if path.is_file() else ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Storage:
    """It writes only in one folder: to the file that it was given, or under a plain name that the user chooses.

    `name` and `form` are the current file's, and `digest` is of the content that the work started from.
    """

    def __init__(self, path: Path | None) -> None:
        self.given = path and path.absolute()
        self.folder = self.given.parent if self.given else Path.cwd()
        self.name = path.name if path else ""
        self.form, self.digest = "text" if self.name.endswith(".py") else "native", ""
        self._original = b""
        self._accepted: set[Loss] = set()  # For the current file, so that each Save does not ask again.
        if not self.folder.is_dir():
            raise BadArgument(f"{path}: there is no folder {self.folder}")

    def open(self) -> tuple[Program, Positions]:
        """A new file has an empty program."""
        if not self.given or not self.given.exists():
            stem = self.name.partition(".")[0]
            return Program(stem if stem.isidentifier() else "program", (), {}, Sequence((), id=0)), {}
        self._original = self.given.read_bytes()
        opened = read_for_editing(self._original, self.name)
        self.form, self.digest = files.kind_of(self._original) or "text", _digest(self._original)
        return opened

    def resume(self, file: Path | None, form: str, digest: str) -> None:
        """Goes on with work that was meant for that file, and had started from the content with that digest."""
        self.digest, self._accepted = digest, set()
        if file and (self.folder / self.name).resolve() != file:
            if file.parent != self.folder.resolve():
                return
            self.name = file.name
        self.form = form

    def save(self, program: Program, positions: Positions, name: str, form: str, has_consent: bool) -> None:
        if form not in files.WRITERS:
            raise BadArgument(f"there is no format {form}; those are {', '.join(files.WRITERS)}")
        path, is_current = self._path(name), (name, form) == (self.name, self.form)
        content = native.write(program, positions) if form == "native" else files.write(program, form)
        found, losses = digest_at(path), list[Loss]()
        if form != "native":
            losses = losses_in_writing(program, positions, content, self.given.name if self.given else "")
        if found == _digest(self._original) and form == files.kind_of(self._original):
            losses += losses_in_replacing(self._original, program, content)
        accepted = self._accepted if is_current else set()
        replaced, unasked = self._in_the_way(name, form, found), [each for each in losses if each not in accepted]
        if not has_consent and (replaced or unasked):
            raise NeedsConsent(replaced, told(unasked))
        self.digest = self._write(path, content)
        self.name, self.form, self._accepted = name, form, accepted.union(losses)

    def export(self, name: str, content: bytes, has_consent: bool) -> None:
        """Writes another file than the program's."""
        if (path := self._path(name)).exists() and not has_consent:
            raise NeedsConsent(f"{name} exists already")
        self._write(path, content)

    def _in_the_way(self, name: str, form: str, found: str) -> str:
        if not found or (name, form, found) == (self.name, self.form, self.digest):
            return ""
        problem = "exists already" if name != self.name or not self.digest else "has changed on disk"
        kind = files.kind_at(self.folder / name)
        change = f"is {files.KINDS[kind]}, and would become {files.KINDS[form]}" if kind and kind != form else ""
        if change and (name, found) == (self.name, self.digest):
            return f"{name} {change}"
        return f"{name} {problem}. It {change}" if change else f"{name} {problem}"

    def _path(self, name: str) -> Path:
        path = self.folder / name
        if name in ("", "..") or Path(name).name != name or not name.isprintable():
            raise BadArgument(f"give a plain file name, not {name!r}: files are saved only in {self.folder}")
        if path != self.given and (path.is_symlink() or (path.exists() and not path.is_file())):
            raise BadArgument(f"{name} is a link or a folder; choose another name")
        return path

    def _write(self, path: Path, content: bytes) -> str:
        content = gzip.compress(content, mtime=0) if path.name.endswith(_ZIPPED) else content
        write_atomically(path, content)
        return _digest(content)
