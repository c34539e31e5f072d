"""The user's settings, as a value. A flag beats the environment, which beats the file, which beats the default."""

from __future__ import annotations

import os
import re
import shlex
import stat
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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


def _variables() -> dict[str, str]:
    """An empty one counts as unset, but for flags, where it switches the file's off."""
    texts = ((name, os.environ.get(option.variable)) for name, option in OPTIONS.items())
    return {name: text for name, text in texts if text or (text is not None and OPTIONS[name].kind == "flags")}


@dataclass(frozen=True)
class Settings:
    """What each source gives, by the setting's name. `macros` are sdfgtool's own, for the CPU's compiler."""

    from_flags: Mapping[str, int | str] = field(default_factory=dict)
    from_environment: Mapping[str, str] = field(default_factory=_variables)
    from_file: Mapping[str, int | str] = field(default_factory=dict)
    file: Path | None = None
    macros: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Setting:
        option = OPTIONS[name]
        if name in self.from_flags:
            return Setting(self.from_flags[name], "flag", f"--{name}")
        if name in self.from_environment:
            return Setting(_from_environment(self.from_environment[name], option), "environment", option.variable)
        if name in self.from_file:
            return Setting(self.from_file[name], "file", str(self.file))
        return Setting(option.default, "default")

    def count(self, name: str) -> int:
        return int(self[name].value or 0)

    def words(self, name: str) -> list[str]:
        try:
            return shlex.split(str(self[name].value or ""))
        except ValueError as error:
            raise BadArgument(f"cannot read {OPTIONS[name].variable}: {error}") from None

    def with_flag(self, name: str, value: int | str) -> Settings:
        return replace(self, from_flags={**self.from_flags, name: value})

    def with_macro(self, definition: str) -> Settings:
        return replace(self, macros=(*self.macros, definition))

    def as_variables(self, names: Iterable[str] = OPTIONS) -> dict[str, str]:
        """What gives another process of sdfgtool these settings."""
        chosen = {**self.from_file, **self.from_environment, **self.from_flags}
        return {OPTIONS[name].variable: str(chosen[name]) for name in names if name in chosen}

    def explain(self, message: str) -> str:
        """A message that blames a variable or a backend which the user did not name gets its real origin."""
        backend = self["backend"]
        if backend.place and backend.place not in message and f"the backend {backend.value} " in message:
            return f"{message} (the backend comes from {backend.place})"
        for name, option in OPTIONS.items():
            if (setting := self[name]).source in ("file", "flag") and re.search(rf"\b{option.variable}\b", message):
                origin = setting.place if setting.source == "flag" else f"{name} in {setting.place}"
                return f"{message} ({option.variable} comes from {origin})"
        return message


_in_use: list[Settings] = []


def current_settings() -> Settings:
    """Those of the running command, in all its threads and forks. From Python, those in the environment."""
    return _in_use[-1] if _in_use else Settings()


@contextmanager
def using(settings: Settings) -> Iterator[None]:
    """OpenMP and OpenBLAS take their threads only from the environment, so that one variable is set meanwhile."""
    variable = OPTIONS["threads"].variable
    before = os.environ.get(variable)
    os.environ.update(settings.as_variables(["threads"]))
    _in_use.append(settings)
    try:
        yield
    finally:
        _in_use.pop()
        if before is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before


def read_settings() -> Settings:
    """From the file and the environment. Any bad value is an error, also one that the caller will not ask for."""
    file, table = _find_file()
    values: dict[str, int | str] = {}
    for key, value in table.items():
        assert file
        if (name := _SYNONYMS.get(key, key)) not in OPTIONS:
            raise BadArgument(f"{file}: {key} is no setting; those are {', '.join(OPTIONS)}{suggestion(key, OPTIONS)}")
        if name in values:
            raise BadArgument(f"{file}: {name} is set twice, under two names")
        values[name] = _from_file(key, value, OPTIONS[name], file)
    settings = Settings(from_file=values, file=file)
    for name, text in settings.from_environment.items():
        _from_environment(text, OPTIONS[name])
    return settings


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
