"""Runs the compiler, behind a cache that concurrent builds can share."""

from __future__ import annotations

import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from sdfgtool.backends.interface import Code, Toolchain
from sdfgtool.errors import MissingFromMachine, RunFailed
from sdfgtool.runtime.cache import cache_folder, evict, is_still_cached


def compile_library(code: Code, toolchain: Toolchain) -> Path:
    """A library appears in the cache by one rename, whole, so builds never wait for each other."""
    key = hashlib.sha256(repr((code.source, toolchain)).encode()).hexdigest()[:32]
    library = cache_folder() / f"{key}.so"
    if is_still_cached(library):
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=library.parent)
    except OSError as error:
        problem = f"cannot write to the build cache {library.parent}: {error.strerror}"
        raise MissingFromMachine(f"{problem}; set XDG_CACHE_HOME to a writable folder") from None
    with scratch as folder:
        source, built = Path(folder, code.name + code.suffix), Path(folder, "library.so")
        source.write_text(code.source, encoding="utf-8")
        command = [*toolchain.command, str(source), "-o", str(built), *toolchain.libraries]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not built.exists():
            report = "\n".join(done.stderr.replace(f"{folder}/", "").strip().splitlines()[:20])
            if "cannot find -l" in report or "unable to find library" in report:
                raise MissingFromMachine(f"{command[0]} lacks a library:\n{report}")
            raise RunFailed(
                _fault_in_user_code(code, done.stderr)
                or f"{command[0]} could not compile the generated code; `sdfgtool codegen` prints it\n{report}"
            )
        built.replace(library)
    evict(library.parent)
    return library


def _fault_in_user_code(code: Code, report: str) -> str | None:
    """The first error. If it lies in a header, the lines around it lead back to the code that caused it."""
    titles = dict(code.user_code)
    if not titles or not (error := re.search(r"^.*?\berror: (.*)", report, re.MULTILINE)):
        return None
    places = list(re.finditer(rf"\b({'|'.join(titles)})[:(](\d+)\b(?!.*warning:)", report))
    before = [place for place in places if place.start() < error.end()]
    if not (place := next(iter(before[-1:] or places), None)):
        return None
    return f"{titles[place[1]]} does not compile: line {place[2]}: {error[1]}"
