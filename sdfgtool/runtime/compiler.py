"""Runs the compiler, behind a cache that concurrent builds can share."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sdfgtool.backends.interface import Code, Split, Toolchain
from sdfgtool.errors import MissingFromMachine, RunFailed
from sdfgtool.runtime.cache import cache_folder, evict, is_still_cached
from sdfgtool.runtime.processes import run_meanwhile, run_together


def compile_library(code: Code, toolchain: Toolchain) -> Path:
    """A library or an object appears in the cache by one rename, whole, so builds never wait for each other."""
    library = _cached(".so", code.source, toolchain)
    if not is_still_cached(library):
        with _draft_of(library) as draft:
            _build(code, toolchain, draft)
            draft.replace(library)
    return library


@contextmanager
def compiling_meanwhile(source: Path, toolchain: Toolchain) -> Iterator[Callable[[], Path]]:
    """Starts on a library, and gives a function that waits for it. That raises RunFailed if it does not compile."""
    library = _cached(".so", text := source.read_text(), toolchain)
    if is_still_cached(library):

        def unless_evicted() -> Path:
            return (
                library
                if is_still_cached(library)
                else compile_library(Code(source.stem, "", text, ".cpp", ""), toolchain)
            )

        yield unless_evicted
        return
    with _draft_of(library) as draft:
        command = *toolchain.command, "-x", "c++", str(source), "-o", str(draft), *toolchain.libraries
        with run_meanwhile(command) as outcome:

            def finish() -> Path:
                status, errors = outcome()
                if status or not draft.exists():
                    raise RunFailed(errors.strip().partition("\n")[0] or f"exit status {status}")
                return draft.replace(library)

            yield finish


@contextmanager
def _draft_of(library: Path) -> Iterator[Path]:
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=library.parent)
    except OSError as error:
        problem = f"cannot write to the build cache {library.parent}: {error.strerror}"
        raise MissingFromMachine(f"{problem}; set XDG_CACHE_HOME to a writable folder") from None
    try:
        with scratch as folder:
            yield Path(folder, "library.so")
    finally:
        evict(library.parent)


def _cached(suffix: str, *recipe: object) -> Path:
    return cache_folder() / (hashlib.sha256(repr(recipe).encode()).hexdigest()[:32] + suffix)


def _build(code: Code, toolchain: Toolchain, library: Path) -> None:
    """If the units fail, the whole source decides: its errors have the lines that `codegen` prints."""
    splitter, failure = code.splitter, None
    if splitter and splitter.source == code.source and toolchain.object_flags:
        split = splitter.split()
        if len(split.units) > 1 and not (failure := _build_in_units(split, code.suffix, toolchain, library)):
            return
    source = library.with_name(code.name + code.suffix)
    source.write_text(code.source, encoding="utf-8")
    if errors := _link([str(source)], toolchain, library):
        compiler = next((word for word in toolchain.command if word != "env" and "=" not in word), toolchain.command[0])
        report = "\n".join(errors.replace(f"{library.parent}/", "").strip().splitlines()[:20])
        if "cannot find -l" in report or "unable to find library" in report:
            raise MissingFromMachine(f"{compiler} lacks a library:\n{report}")
        raise RunFailed(
            _fault_in_user_code(code, errors)
            or f"{compiler} could not compile the generated code; `sdfgtool codegen` prints it\n{report}"
        )
    if failure:
        lines = failure.replace(f"{library.parent}/", "").strip().splitlines()
        reason = next((line for line in lines if "error" in line or "multiple definition" in line), lines[0])
        warnings.warn(
            f"the code was compiled as one file, which is slower, since its parts failed: {reason}", stacklevel=1
        )


def _build_in_units(split: Split, suffix: str, toolchain: Toolchain, library: Path) -> str | None:
    """Returns the errors, if it fails. It links copies, since a cached object may be evicted meanwhile."""
    objects = [library.with_name(f"unit{number}.o") for number in range(len(split.units))]
    missing: dict[tuple[str, ...], tuple[Path, Path]] = {}
    for unit, own in sorted(zip(split.units, objects, strict=True), key=lambda pair: -pair[0].cost):
        tools, kind = (toolchain.host, ".cpp") if unit.is_for_host and toolchain.host else (toolchain, suffix)
        flags = (*tools.command, *tools.object_flags, *unit.flags)
        cached = _cached(".o", unit.source, flags, tools.fingerprint)
        with suppress(OSError):
            if is_still_cached(cached) and shutil.copyfile(cached, own):
                continue
        (source := own.with_suffix(kind)).write_text(unit.source, encoding="utf-8")
        missing[*flags, str(source), "-o", str(own)] = own, cached
    with closing(run_together(missing)) as outcomes:
        for command, status, errors in outcomes:
            own, cached = missing[command]
            if status or not own.exists():
                return errors.strip() or f"exit status {status}"
            shutil.copyfile(own, own.with_suffix(".copy")).replace(cached)
    aliases = [f"-Wl,--defsym={alias}={symbol}" for alias, symbol in split.aliases.items()]
    if not toolchain.host:
        return _link([*map(str, objects), *aliases], toolchain, library)
    of_host = [str(own) for unit, own in zip(split.units, objects, strict=True) if unit.is_for_host]
    listed = _in_file(["-x", "none", *of_host, *aliases, *toolchain.host.libraries], library.with_name("host.flags"))
    *flags_before, opening = toolchain.linking
    others = (str(own) for own in objects if str(own) not in of_host)
    return _link([*flags_before, f"{opening}{listed}", *others], toolchain, library)


def _in_file(words: list[str], file: Path) -> Path:
    """A vendor's compiler knows few of GCC's flags, and hands them on through a shell, which would expand `$ORIGIN`."""
    file.write_bytes(os.fsencode("".join('"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"\n' for word in words)))
    return file


def _link(inputs: list[str], toolchain: Toolchain, library: Path) -> str | None:
    """Returns the errors, if it fails."""
    library.unlink(missing_ok=True)
    ((_, status, errors),) = run_together([(*toolchain.command, *inputs, "-o", str(library), *toolchain.libraries)])
    return errors.strip() or f"exit status {status}" if status or not library.exists() else None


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
