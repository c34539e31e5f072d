"""What tuning has measured, in an SQLite file. It holds numbers for knobs, and never steps or code."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sdfgtool.errors import BadArgument, SdfgError
from sdfgtool.tuning.keys import SizeClass
from sdfgtool.tuning.knobs import KINDS, Knob, Setting

VERSION = 1
_APPLICATION = int.from_bytes(b"sdfg")
_PLACE = "nest TEXT NOT NULL, machine TEXT NOT NULL, bytes INTEGER NOT NULL, row INTEGER NOT NULL"
_TABLES = (
    f"CREATE TABLE losers ({_PLACE}, baseline TEXT NOT NULL, setting TEXT NOT NULL, ratio REAL,"
    " PRIMARY KEY (nest, machine, bytes, row, baseline, setting)) WITHOUT ROWID",
    f"CREATE TABLE winners ({_PLACE}, setting TEXT NOT NULL, saving REAL NOT NULL, title TEXT NOT NULL,"
    " work TEXT NOT NULL, picks TEXT NOT NULL, PRIMARY KEY (nest, machine, bytes, row, setting)) WITHOUT ROWID",
)
_LARGEST_VALUE = 1 << 16  # Of a knob that sets a size in the code.
_SECONDS_TO_WAIT = 5  # For another process that is writing. SQLite holds Ctrl-C back meanwhile.


class Place(NamedTuple):
    nest: str
    machine: str
    sizes: SizeClass

    @property
    def columns(self) -> tuple[str, str, int, int]:
        return self.nest, self.machine, *self.sizes


@dataclass(frozen=True)
class Winner:
    """`saving` is the part of the nest's time that the setting has saved, and `title` says what it does.

    `picks` are the model's, on which the setting builds. They bring a nest with the same `work` into the same form.
    """

    place: Place
    setting: Setting
    saving: float
    title: str
    work: str = ""
    picks: Setting = ()


class Database:
    """Each change is one transaction, so a run that is killed loses nothing that it has measured."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        self.winners: list[Winner] = []

    def _read(self) -> None:
        """Checks the whole file, ahead of any use."""
        query = self._connection.execute
        application, version = (query(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
        if application != _APPLICATION:
            raise SdfgError(f"{self.path} is not a database of sdfgtool's")
        if version > VERSION:
            raise SdfgError(f"{self.path} has format version {version}, but this sdfgtool reads up to {VERSION}")
        # A view or a trigger would be someone else's code.
        if tuple(sql for (sql,) in query("SELECT sql FROM sqlite_master ORDER BY name")) != _TABLES:
            raise sqlite3.DatabaseError("it has other tables than sdfgtool's")
        if query("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("SQLite finds faults in it")
        self.winners = list(map(_winner, query("SELECT * FROM winners")))

    def has_lost(self, place: Place, baseline: Setting, setting: Setting) -> bool:
        question = "SELECT 1 FROM losers WHERE (nest, machine, bytes, row, baseline, setting) = (?, ?, ?, ?, ?, ?)"
        with _as_message(self.path):
            return bool(
                self._connection.execute(question, (*place.columns, _text(baseline), _text(setting))).fetchone()
            )

    def losers(self) -> int:
        with _as_message(self.path):
            return int(self._connection.execute("SELECT count(*) FROM losers").fetchone()[0])

    def add_loser(self, place: Place, baseline: Setting, setting: Setting, ratio: float | None) -> None:
        self._add(losers=[(*place.columns, _text(baseline), _text(setting), ratio)])

    def add_winner(self, winner: Winner) -> None:
        title = "".join(each if each.isprintable() else "?" for each in winner.title)
        row = *winner.place.columns, _text(winner.setting), winner.saving, title, winner.work, _text(winner.picks)
        self._add(winners=[row])

    def retire(self, place: Place) -> None:
        """Forgets all that was measured there, since it no longer holds."""
        with _as_message(self.path), self._connection:
            for table in ("losers", "winners"):
                self._connection.execute(
                    f"DELETE FROM {table} WHERE (nest, machine, bytes, row) = (?, ?, ?, ?)", place.columns
                )

    def merge(self, others: list[Database]) -> None:
        """All or none. Of two equal winners, the larger saving stays."""
        self._add(*([row for each in others for row in each._rows(table)] for table in ("losers", "winners")))
        with _as_message(self.path):
            self._read()

    def _rows(self, table: str) -> list[tuple[Any, ...]]:
        with _as_message(self.path):
            return self._connection.execute(f"SELECT * FROM {table}").fetchall()

    def _add(self, losers: Any = (), winners: Any = ()) -> None:
        better = "ON CONFLICT DO UPDATE SET saving = max(saving, excluded.saving)"
        with _as_message(self.path), self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO losers VALUES (?, ?, ?, ?, ?, ?, ?)", losers)
            self._connection.executemany(f"INSERT INTO winners VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) {better}", winners)


@contextmanager
def open_database(path: Path, writes: bool = False) -> Iterator[Database]:
    """One that it `writes` is made if there is none."""
    if not path.is_file() and (path.exists() or not writes):
        raise BadArgument(f"there is no database at {path}; `sdfgtool optimize --tune SECONDS --database` makes one")
    if not writes and not path.stat().st_size:
        raise SdfgError(f"{path} is empty; `sdfgtool optimize --tune SECONDS --database` fills it")
    with _as_message(path):
        # Even a reader must be able to roll back what a killed writer has left. SQLite opens a protected file to read.
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if writes else 'rw'}"
        connection = sqlite3.connect(uri, _SECONDS_TO_WAIT, uri=True)
    with closing(connection):
        with _as_message(path):
            connection.execute("PRAGMA trusted_schema = OFF")
            if writes:
                _create(path, connection)
            (database := Database(path, connection))._read()
        yield database


def _create(path: Path, connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if not path.stat().st_size:
            for statement in (f"PRAGMA application_id = {_APPLICATION}", f"PRAGMA user_version = {VERSION}", *_TABLES):
                connection.execute(statement)


@contextmanager
def _as_message(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise SdfgError(f"cannot use the database {path}: {ascii(str(error))[1:-1]}") from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise SdfgError(f"{path} is damaged or no database, and is left as it is: {ascii(str(error))[1:-1]}") from None


def _text(setting: Setting) -> str:
    return orjson.dumps([(*knob, value) for knob, value in setting]).decode()


def _winner(row: tuple[Any, ...]) -> Winner:
    match row:
        case (
            str(nest),
            str(machine),
            int(size),
            int(length),
            str(text),
            float(saving),
            str(title),
            str(work),
            str(picks),
        ):
            if isfinite(saving) and re.fullmatch("[0-9a-f]+", nest) and (machine + title).isprintable():
                place = Place(nest, machine, SizeClass(size, length))
                return Winner(place, _setting(text), saving, title, work, _setting(picks))
    raise sqlite3.DatabaseError("a winner has a value of the wrong kind")


def _setting(text: str) -> Setting:
    try:
        entries = orjson.loads(text)
    except orjson.JSONDecodeError:
        entries = None
    setting = []
    for entry in entries if isinstance(entries, list) else [None]:
        match entry:
            case [str(kind), str(where), str(name), int(value)] if kind in KINDS and value >= 0:
                if value <= _LARGEST_VALUE or kind == "assume":
                    setting.append((Knob(kind, where, name), value))
                    continue
        raise sqlite3.DatabaseError("a winner's setting cannot be read")
    return tuple(sorted(setting))
