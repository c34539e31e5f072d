"""The file that describes a machine."""

from __future__ import annotations

import os
from dataclasses import MISSING, fields
from typing import Any

import orjson

from sdfgtool.errors import BadArgument, InvalidProgram, suggestion
from sdfgtool.formats import files
from sdfgtool.model.gpus import GPUS
from sdfgtool.model.machine import Level, Machine

FORMAT, VERSION = "sdfgtool-machine", 1
_RANGES = {
    "threads": (0, 1 << 16),
    "capacity_bytes": (1 << 10, 1 << 50),
    "registers": (8, 64),
    "gigahertz": (0.01, 100),
    **dict.fromkeys(("gflops", "gflops_float32", "gbytes_per_s"), (0.001, 10**9)),
}
_WHOLE = ("threads", "capacity_bytes", "registers")
_MAY_BE_NULL = ("capacity_bytes", "gflops_float32")
_VECTOR_BYTES = (16, 32, 64)


def write_machine(machine: Machine) -> bytes:
    return orjson.dumps({"format": FORMAT, "version": VERSION, "machine": machine}, option=orjson.OPT_INDENT_2) + b"\n"


def load_machine(file: str | os.PathLike[str]) -> Machine:
    content = files.content_of(file)
    try:
        return _machine(files.parse_json(files.decode(content)))
    except InvalidProgram as error:
        raise BadArgument(f"{file}: {error}") from None


def machine_named(name: str | os.PathLike[str]) -> Machine:
    """A GPU that the model knows, or else a CPU's file."""
    return GPUS.get(str(name).lower()) or load_cpu(name)


def load_cpu(file: str | os.PathLike[str]) -> Machine:
    machine = load_machine(file)
    if not machine.threads or len(machine.levels) < 2:
        raise BadArgument(f"{file}: a CPU needs at least 1 of machine.threads, and a cache in machine.levels")
    return machine


def _machine(stored: Any) -> Machine:
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InvalidProgram("it does not describe a machine; `sdfgtool machine -o FILE` writes such a file")
    if stored.get("version") != VERSION:
        raise InvalidProgram(f"it has version {stored.get('version')}, and this sdfgtool reads version {VERSION}")
    values = _checked(Machine, stored.get("machine"), "machine")
    if not isinstance(values["levels"], list) or not values["levels"]:
        raise InvalidProgram("machine.levels must be a list of the caches and then the memory")
    levels = tuple(Level(**_checked(Level, each, f"machine.levels[{at}]")) for at, each in enumerate(values["levels"]))
    if [each.capacity_bytes is None for each in levels] != [False] * (len(levels) - 1) + [True]:
        raise InvalidProgram("in machine.levels, each cache has capacity_bytes, and the memory comes last with null")
    if any((each.capacity_bytes or 0) < _RANGES["capacity_bytes"][0] * values["threads"] for each in levels[:-1]):
        raise InvalidProgram("in machine.levels, capacity_bytes must be the sum over all threads")
    values["levels"] = levels
    return Machine(**values)


def _checked(kind: Any, stored: Any, place: str) -> dict[str, Any]:
    if not isinstance(stored, dict):
        raise InvalidProgram(f"{place} must be an object")
    known = {field.name: field for field in fields(kind)}
    for key, value in stored.items():
        if key not in known:
            raise InvalidProgram(f"{place} has the unknown key {key}{suggestion(key, known)}")
        if wanted := _unmet(key, value):
            raise InvalidProgram(f"{place}.{key} is {orjson.dumps(value).decode()[:40]}, but must be {wanted}")
    if missing := [key for key, field in known.items() if field.default is MISSING and key not in stored]:
        raise InvalidProgram(f"{place} lacks {missing[0]}")
    return {key: int(value) if key in (*_WHOLE, "vector_bytes") and value else value for key, value in stored.items()}


def _unmet(key: str, value: Any) -> str | None:
    """What the value should have been, if it is not."""
    if key == "name":
        return None if isinstance(value, str) else "a string"
    if key == "vector_bytes":
        return None if value in _VECTOR_BYTES else "16, 32 or 64"
    if key not in _RANGES or (value is None and key in _MAY_BE_NULL):
        return None
    least, most = _RANGES[key]
    if type(value) in (int, float) and least <= value <= most and (key not in _WHOLE or value == int(value)):
        return None
    return f"a {'whole ' * (key in _WHOLE)}number from {least} to {most}"
