"""Builds on disk. Each is a folder that appears by one rename, with its contract beside the library."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import orjson

import sdfgtool
from sdfgtool.errors import MissingFromMachine
from sdfgtool.frontends.jit.variant import Contract
from sdfgtool.ir.nodes import Program
from sdfgtool.model.machine import cpu_info, this_machine
from sdfgtool.runtime.cache import cache_folder
from sdfgtool.runtime.folder import build_folder
from sdfgtool.settings import current_settings

_CONTRACT = "contract.json"
_TOOLS = ("compiler", "nvcc", "hipcc")
_MOST_BUILDS, _MOST_OF_ONE_FUNCTION, _IN_USE = 2048, 64, 60


def folder_for(*identity: object) -> Path:
    """For the builds of one function, made by these very tools for this machine."""
    settings = current_settings()
    commands = [word for tool in _TOOLS for word in str(settings[tool].value or "").split()[:1]]
    compilers = [_stamp(shutil.which(each)) for each in (*commands, "c++", "g++", "clang++")]
    key = identity, settings.as_variables((*_TOOLS, "flags", "blas")), compilers, this_machine(), _installation()
    return cache_folder() / "jit" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


@cache
def _installation() -> object:
    """Files stand for versions, since a checkout changes while its version stays."""
    packages = (find_spec(f"sdfgtool{each}") for each in ("", ".backends", ".transforms"))
    folders = {place for spec in packages if spec for place in spec.submodule_search_locations or ()}
    files = [Path(folder, name) for top in folders for folder, _, names in os.walk(top) for name in names]
    sources = sorted(_stamp(file) for file in files if file.parent.name != "__pycache__")
    others = [_stamp(spec.origin) for spec in map(find_spec, ("dace", "scipy_openblas32")) if spec]
    features = re.findall(r"^(?:flags|Features)\s*:.*", cpu_info(), re.MULTILINE)[:1]
    versions = sdfgtool.__version__, np.__version__, sys.version, sys.flags.optimize, platform.libc_ver()
    return sources, others, features, versions, platform.machine()


def _stamp(file: str | Path | None) -> tuple[int, int]:
    found = os.stat(file) if file else None  # noqa: PTH116
    return (found.st_size, found.st_mtime_ns) if found else (0, 0)


def contracts_in(folder: Path) -> Iterator[tuple[Path, Contract]]:
    for build in sorted(folder.glob("*")):
        try:
            yield build, Contract(**orjson.loads((build / _CONTRACT).read_bytes()))
        except (OSError, ValueError, TypeError):  # Damaged, it would stand in the way of its successor.
            shutil.rmtree(build, ignore_errors=True)


def note_use(build: Path) -> None:
    with suppress(OSError):  # The cache may be read-only.
        os.utime(build)


def add(folder: Path, contract: Contract, program: Program, backend: str) -> Path:
    content = orjson.dumps(asdict(contract))
    build = folder / hashlib.sha256(content).hexdigest()[:32]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=cache_folder())
    except OSError as error:
        problem = f"cannot write to the build cache {cache_folder()}: {error.strerror}"
        raise MissingFromMachine(f"{problem}; set XDG_CACHE_HOME to a writable folder") from None
    with scratch as name:
        build_folder(program, draft := Path(name, "build"), backend, is_standalone=False)
        (draft / _CONTRACT).write_bytes(content)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.rename(build)
        except OSError:
            if not build.is_dir():  # Else another process was faster.
                raise
    _evict(folder)
    return build


def _evict(own: Path) -> None:
    """Removes the least recently used builds beyond the bounds. A function keeps few, since a start reads all."""
    room, now, siblings = current_settings().count("cache_mib") << 20, time.time(), 0
    with suppress(OSError):  # Another process may be removing them too.
        builds = sorted(((each.stat().st_mtime, each) for each in own.parent.glob("*/*")), reverse=True)
        for number, (used, build) in enumerate(builds):
            room -= sum(each.stat().st_size for each in build.rglob("*"))
            siblings += build.parent == own
            is_spare = room < 0 or number >= _MOST_BUILDS or (build.parent == own and siblings > _MOST_OF_ONE_FUNCTION)
            if is_spare and used < now - _IN_USE:
                shutil.rmtree(build, ignore_errors=True)
                with suppress(OSError):
                    build.parent.rmdir()
