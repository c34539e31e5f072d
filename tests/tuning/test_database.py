import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sdfgtool.errors import BadArgument, SdfgError
from sdfgtool.tuning.database import Place, Winner, open_database
from sdfgtool.tuning.keys import SizeClass
from sdfgtool.tuning.knobs import Knob
from support import sdfgtool

STORED = Path(__file__).parents[1] / "compatibility" / "stored" / "1"
PLACE = Place("ab", "a CPU", SizeClass(20, 8))


def winner(vectors, saving):
    return Winner(PLACE, ((Knob("loop", "ab", "lanes@0"), vectors),), saving, f"{vectors} vectors")


def made(path, *winners):
    with open_database(path, writes=True) as database:
        for each in winners:
            database.add_winner(each)
            database.add_loser(PLACE, (), each.setting, 1.0)
    return path


def test_merging_keeps_the_results_of_all(tmp_path):
    first, second = made(tmp_path / "a.db", winner(2, 0.1), winner(4, 0.3)), made(tmp_path / "b ?#.db", winner(2, 0.2))
    report = json.loads(sdfgtool("database", tmp_path / "all.db", "--merge", second, first, "--json").stdout)
    assert [(each["changes"], each["saving"]) for each in report["winners"]] == [("2 vectors", 0.2), ("4 vectors", 0.3)]
    assert report["losers"] == 2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "has format version 2, but this sdfgtool reads up to 1"),
        ("PRAGMA application_id = 0", "is not a database of sdfgtool's"),
        ("CREATE TRIGGER t AFTER INSERT ON losers BEGIN DELETE FROM winners; END", "other tables"),
        ('UPDATE winners SET setting = \'[["code", "", "", 1]]\'', "setting cannot be read"),
        ('UPDATE winners SET setting = \'[["loop", "ab", "jam@0", 99999999]]\'', "setting cannot be read"),
        ("UPDATE winners SET picks = '{'", "setting cannot be read"),
        ("UPDATE winners SET saving = 'much'", "wrong kind"),
        ("UPDATE winners SET title = char(27) || '[2J'", "wrong kind"),
        (lambda content: content[:5000], "damaged"),
        (lambda content: b"notes\n" * 100, "damaged or no database"),
    ],
)
@pytest.mark.parametrize("writes", [False, True])
def test_a_damaged_or_newer_file_is_named_and_left_alone(tmp_path, statement, message, writes):
    path = made(tmp_path / "t.db", winner(2, 0.1))
    if callable(statement):
        path.write_bytes(statement(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)
    before = path.read_bytes()
    with pytest.raises(SdfgError, match=f"t.db .*{message}"), open_database(path, writes):
        pass
    assert path.read_bytes() == before


def test_reading_makes_no_file(tmp_path):
    with pytest.raises(BadArgument, match="there is no database"), open_database(tmp_path / "t.db"):
        pass
    assert not any(tmp_path.iterdir())


def test_a_stored_database_tunes_its_program_only_when_asked(tmp_path):
    database = shutil.copy(STORED / "tuning.db", tmp_path)
    words = "optimize", STORED / "scale.sdfg.py", "--machine", STORED / "machine.json", "--to", "text"
    reused = sdfgtool(*words, "--database", database, CXX="false")
    assert "lanes=3" in reused.stdout and "reused for loop i" in reused.stderr
    assert "lanes=3" not in sdfgtool(*words, cwd=tmp_path).stdout
