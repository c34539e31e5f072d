"""The user's settings. A flag beats the environment, which beats the file, which beats the default.

Compilers and OpenMP take their settings from the environment, so the command line puts the file's values there with
`export`, and its flags with `override`. Code that compiles or runs a program reads only variables. `repeat` and
`backend` reach a command as the defaults of the options in `sdfgtool.cli.common`.
"""

from __future__ import annotations

import os
import re
import shlex
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sdfgtool.errors import BadArgument, suggestion

FILE_VARIABLE = "SDFGTOOL_CONFIG"  # Names the file, instead of the search. Empty, it means that there is none.
_OWN_FILE, _SHARED_FILE = "sdfgtool.toml", "pyproject.toml"


class Option(NamedTuple):
    """`unset` says what happens without a value."""

    variable: str
    kind: Literal["count", "name", "command", "flags"]
    default: int | str | None = None
    unset: str = ""


OPTIONS = {
    "backend": Option("SDFGTOOL_BACKEND", "name", "cpu"),
    "repeat": Option("SDFGTOOL_REPEAT", "count", 10),
    "threads": Option("OMP_NUM_THREADS", "count", unset="one for each core"),
    "compiler": Option("CXX", "command", unset="c++, g++ or clang++"),
    "flags": Option("CXXFLAGS", "flags", unset="none"),
    "blas": Option("SDFGTOOL_BLAS", "flags", unset="the bundled OpenBLAS"),
    "nvcc": Option("NVCC", "command", "nvcc"),
    "hipcc": Option("HIPCC", "command", "hipcc"),
    "cache_mib": Option("SDFGTOOL_CACHE_MIB", "count", 1024),
}
_SYNONYMS = {"repetitions": "repeat"}


class Setting(NamedTuple):
    """`place` is the flag, the variable or the file's path."""

    value: int | str | None
    source: Literal["flag", "environment", "file", "default"]
    place: str | None = None


class Settings:
    def __init__(self) -> None:
        self.file, table = _find_file()
        self._settings = {name: Setting(option.default, "default") for name, option in OPTIONS.items()}
        for key, value in table.items():
            name = _SYNONYMS.get(key, key)
            if name not in OPTIONS:
                known = ", ".join(OPTIONS)
                raise BadArgument(f"{self.file}: {key} is no setting; those are {known}{suggestion(key, OPTIONS)}")
            if self._settings[name].source == "file":
                raise BadArgument(f"{self.file}: {name} is set twice, under two names")
            assert self.file
            self._settings[name] = Setting(_from_file(key, value, OPTIONS[name], self.file), "file", str(self.file))
        for name, option in OPTIONS.items():
            text = os.environ.get(option.variable)
            if text or (text == "" and option.kind == "flags"):
                self._settings[name] = Setting(_from_environment(text, option), "environment", option.variable)

    def __getitem__(self, name: str) -> Setting:
        return self._settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def export(self) -> None:
        for name, setting in self._settings.items():
            if setting.source == "file":
                os.environ[OPTIONS[name].variable] = str(setting.value)

    def override(self, name: str, value: int | str) -> None:
        self._settings[name] = Setting(value, "flag", f"--{name}")
        os.environ[OPTIONS[name].variable] = str(value)

    def explain(self, message: str) -> str:
        """A message that blames a variable or a backend which the user did not name gets its real origin."""
        backend = self._settings["backend"]
        if backend.place and backend.place not in message and f"the backend {backend.value} " in message:
            return f"{message} (the backend comes from {backend.place})"
        for name, setting in self._settings.items():
            if setting.source in ("file", "flag") and re.search(rf"\b{OPTIONS[name].variable}\b", message):
                origin = setting.place if setting.source == "flag" else f"{name} in {setting.place}"
                return f"{message} ({OPTIONS[name].variable} comes from {origin})"
        return message


def count_in_environment(name: str) -> int:
    option = OPTIONS[name]
    return int(_from_environment(os.environ.get(option.variable) or str(option.default), option))


def _find_file() -> tuple[Path | None, dict[str, Any]]:
    """The nearest one, from the working folder upwards."""
    if (named := os.environ.get(FILE_VARIABLE)) is not None:
        if named and not Path(named).is_file():
            raise BadArgument(f"{FILE_VARIABLE} names {named}, which is not a file")
        return (Path(named).absolute(), _table(Path(named)) or {}) if named else (None, {})
    for folder in (here := Path.cwd(), *here.parents):
        for path in (folder / _OWN_FILE, folder / _SHARED_FILE):
            if not path.is_file():
                continue
            # The file chooses a command to run, and anybody can leave one in a folder such as /tmp.
            if folder.stat().st_mode & stat.S_IWOTH and path.stat().st_uid != os.geteuid():
                if path.name == _OWN_FILE:
                    warnings.warn(f"{path} is ignored: it is another user's, in a folder open to all", stacklevel=1)
            elif (table := _table(path)) is not None:
                return path, table
    return None, {}


def _table(path: Path) -> dict[str, Any] | None:
    content = path.read_bytes()
    if path.name == _SHARED_FILE and b"sdfgtool" not in content:
        return None
    import tomllib  # Most runs have no file.

    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadArgument(f"{path} is not valid TOML: {error}") from None
    tools = document.get("tool")
    table = tools.get("sdfgtool") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise BadArgument(f"{path}: tool.sdfgtool must be a table")
    if path.name == _SHARED_FILE or (table is not None and len(document) == 1):
        return table
    return document


def _from_file(key: str, value: Any, option: Option, file: Path) -> int | str:
    if option.kind == "count":
        if type(value) is not int or value < 1:
            raise BadArgument(f"{file}: {key} must be a positive integer, not {value!r}")
        return value
    if option.kind != "name" and isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = shlex.join(value)
    if not isinstance(value, str) or "\0" in value or not (value.strip() or option.kind != "name"):
        expected = "a name in quotes" if option.kind == "name" else "a string or a list of strings"
        raise BadArgument(f"{file}: {key} must be {expected}, not {value!r}")
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise BadArgument(f"{file}: cannot read {key}: {error}") from None
    if option.kind == "command" and not "".join(words[:1]).strip():
        raise BadArgument(f"{file}: {key} is empty; name a command, or leave the key out")
    if option.kind == "command" and "/" in words[0]:
        return shlex.join([str(file.parent / os.path.expanduser(words[0])), *words[1:]])  # noqa: PTH111
    return value


def _from_environment(text: str, option: Option) -> int | str:
    if option.kind != "count":
        return text
    if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and int(text):
        return int(text)
    if option.default is None:  # OpenMP's own variable, which may also be a list.
        return text
    raise BadArgument(f"{option.variable} must be a positive integer, not {text!r}")
