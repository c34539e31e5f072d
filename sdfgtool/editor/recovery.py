"""A copy of the unsaved work, which outlives an editor that is killed.

Each editor has a private folder, with the program as a native file and a note on where it belongs. It holds a lock on
the note, which the system gives up however the editor ends. So a folder without a lock is a leftover.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sdfgtool.editor.storage import Storage, digest_at
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.runtime.atomic import write_atomically

_NOTE, _PROGRAM = "note.json", "program.sdfg"


class Note(NamedTuple):
    """The editor was started on the file `given`, and would save to `file`. Either is empty if there is none.

    `form` and `digest` are the storage's.
    """

    given: str
    file: str
    form: str
    digest: str


class Leftover(NamedTuple):
    """`time` is that of its last change, in seconds. `is_outdated` says that its file has changed since."""

    folder: Path
    note: Note
    time: float
    is_outdated: bool

    @property
    def program(self) -> Path:
        return self.folder / _PROGRAM


def _home() -> Path:
    """Not the cache, which anybody may clear."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state).absolute() / "sdfgtool" / "recovery"


def _locked(note: Path) -> IO[str]:
    """Raises BlockingIOError if another editor has the lock."""
    stream = note.open("r+")
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        stream.close()
        raise
    except OSError:
        pass  # Some network file systems have no locks. An offer too many is better than no copy.
    return stream


class Recovery:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._home = storage, _home()
        self._folder: Path | None = None
        self._lock: IO[str] | None = None
        self._kept: Note | None = None

    def _note(self) -> Note:
        storage = self._storage
        given = os.path.realpath(storage.given) if storage.given else ""
        file = os.path.realpath(storage.folder / storage.name) if storage.name else ""
        return Note(given, file, storage.form, storage.digest)

    def keep(self, content: bytes) -> None:
        if (note := self._note()) != self._kept or not self._folder or not self._folder.is_dir():
            self.clear()
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(dir=self._home))
            (self._folder / _NOTE).touch(0o600)
            self._lock = _locked(self._folder / _NOTE)
            json.dump(note._asdict(), self._lock)  # Unlike orjson, it takes names that are not UTF-8.
            self._lock.flush()
            self._kept = note
        write_atomically(self._folder / _PROGRAM, content, 0o600)

    def clear(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        if self._lock:
            with suppress(OSError):  # On a full disk, the note is still waiting to be written.
                self._lock.close()
        self._folder = self._lock = self._kept = None

    def leftovers(self) -> list[Leftover]:
        """Of ended editors that were started as this one was, or that had come to its file. The newest is first."""
        given, found = self._note().given, []
        for program in self._home.glob(f"*/{_PROGRAM}") if os.access(self._home, os.R_OK) else ():
            with suppress(OSError, ValueError), _locked(program.with_name(_NOTE)) as stream:
                fields = json.load(stream)
                note = Note(*(str(fields.get(name, "")) for name in Note._fields)) if isinstance(fields, dict) else None
                if note and given in (note.given, note.file) and note.form in files.WRITERS:
                    is_outdated = bool(note.file) and digest_at(Path(note.file)) != note.digest
                    found.append(Leftover(program.parent, note, program.stat().st_mtime, is_outdated))
        return sorted((each for each in found if each.folder != self._folder), key=lambda each: -each.time)

    def leftover(self, key: str) -> Leftover:
        """The one in the folder of that name."""
        if not (found := next((each for each in self.leftovers() if each.folder.name == key), None)):
            raise BadArgument("another editor has recovered or discarded this work")
        return found

    def adopt(self, leftover: Leftover) -> None:
        """Its folder becomes this editor's, so that there is no moment without a copy."""
        self.clear()
        self._lock = _locked(leftover.folder / _NOTE)
        self._folder, self._kept = leftover.folder, self._note()

    def discard(self, leftover: Leftover) -> None:
        with _locked(leftover.folder / _NOTE):
            shutil.rmtree(leftover.folder, ignore_errors=True)
