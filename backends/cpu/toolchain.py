"""How GCC or Clang builds the CPU's code."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from sdfgtool.backends.cpu.features import FEATURES
from sdfgtool.backends.interface import NO_PROBES, Probes, Requirement, Toolchain
from sdfgtool.backends.mpi import mpi_wrapper
from sdfgtool.errors import BadArgument, MissingFromMachine, SdfgError
from sdfgtool.settings import current_settings

BLAS_PACKAGE = "scipy_openblas32"
# Integers wrap; NaN, infinity and signed zeros keep their meaning. Only errno and floating-point traps are given up.
_ARITHMETIC = "-fwrapv -fno-math-errno -fno-trapping-math"
# A short loop that happens to straddle two lines of the instruction cache takes up to a fifth longer.
_FLAGS = f"-std=c++17 -O3 -falign-loops=64 -pipe -fPIC -shared -fopenmp {_ARITHMETIC}"
_SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer"
SUPPORT = "support"  # In a built folder, it holds what the library needs.
# A library names no path on the machine that built it. Python loads OpenBLAS ahead of one in the cache.
_NEARBY = f"-Wl,-rpath,$ORIGIN/{SUPPORT}:$ORIGIN"


def toolchain(
    arch: str | None, needs_blas: bool, needs_exceptions: bool, is_strict: bool, probes: Probes = NO_PROBES
) -> Toolchain:
    compiler = _compiler()
    own = [f"-ffp-contract={'off' if is_strict else 'fast'}", *["-fno-exceptions"] * (not needs_exceptions)]
    flags, definitions = [*own, *_common_flags(arch, probes)], _definitions(arch, probes)
    macros = set(re.findall(r"^#define _*(\w+?)_* ", definitions, re.MULTILINE))
    if "cplusplus" not in macros:
        raise MissingFromMachine(f"{shlex.join(compiler)} is not a C++ compiler")
    if "clang" in macros:
        flags += ["-Wno-pass-failed", *["-shared-libsan"] * probes.sanitize]
    libraries = ["-lm", *(_blas() if needs_blas else [])]
    fingerprint = f"{_identity(compiler)} {platform.libc_ver()} {sorted(definitions.splitlines())}"
    features = tuple(name for name, feature in FEATURES.items() if feature.macro in macros)
    preload = _sanitizer_runtime(compiler, "clang" in macros) if probes.sanitize else ""
    object_flags = ("-c", *["-Wno-unused-command-line-argument"] * ("clang" in macros))
    return Toolchain((*compiler, *flags), tuple(libraries), fingerprint, features, preload, object_flags)


def _common_flags(arch: str | None, probes: Probes) -> list[str]:
    """Those that do not depend on the program."""
    is_x86 = platform.machine() == "x86_64"
    target = [f"-march={arch or 'native'}", "-mprefer-vector-width=512"] if is_x86 else [f"-mcpu={arch or 'native'}"]
    flags = [*_FLAGS.split(), *target]
    if probes.debug or probes.sanitize:
        flags += ["-g", "-O0" if probes.debug else "-O1", *_SANITIZERS.split() * probes.sanitize]
    settings = current_settings()
    flags += [*(f"-D{macro}" for macro in settings.macros), *settings.words("flags")]
    return [*flags, *target[:1] * bool(arch)]  # A target that was asked for beats the flags'.


def _definitions(arch: str | None, probes: Probes) -> str:
    """One run of the preprocessor tells the compiler's kind and version, and what `native` means here."""
    compiler = _compiler()
    probe = _preprocessed((*compiler, *_common_flags(arch, probes)), _identity(compiler))
    if probe.returncode:
        _preprocessed.cache_clear()
        report = probe.stderr.strip().splitlines() or [f"exit status {probe.returncode}"]
        reason = next((line for line in report if "error" in line), report[0])
        if arch and arch in reason:
            raise BadArgument(f"{compiler[0]} does not know the CPU {arch}: {reason}")
        raise MissingFromMachine(f"{shlex.join(compiler)} does not work as a C++ compiler with OpenMP: {reason}")
    return probe.stdout


@lru_cache(maxsize=16)
def _preprocessed(command: tuple[str, ...], _compiler_identity: str) -> subprocess.CompletedProcess[str]:
    words = [*command, "-dM", "-E", "-x", "c++", os.devnull]
    return subprocess.run(words, capture_output=True, text=True, errors="replace")


@contextmanager
def asking_compiler(archs: Iterable[str | None], probes: Probes) -> Iterator[None]:
    """Meanwhile finds out what `toolchain` will need to know. It leaves errors for that to raise."""

    def ask() -> None:
        with suppress(SdfgError, OSError):
            for arch in archs:
                _definitions(arch, probes)

    (thread := Thread(target=ask, daemon=True)).start()
    yield
    thread.join()


def plain_toolchain(*libraries: str) -> Toolchain:
    """For small helpers that must run on any CPU of this kind, whatever CXXFLAGS says."""
    compiler = _compiler()
    flags = "-std=c++17 -Og -pipe -fPIC -shared -fwrapv -fno-exceptions -fno-asynchronous-unwind-tables"
    return Toolchain((*compiler, *flags.split()), libraries, f"{_identity(compiler)} {platform.machine()}", ())


def _identity(compiler: list[str]) -> str:
    binary = Path(shutil.which(compiler[0]) or compiler[0]).stat()
    return f"{binary.st_size} {binary.st_mtime_ns}"


def _sanitizer_runtime(compiler: list[str], is_clang: bool) -> str:
    """Clang names it after the machine, or else keeps it in a folder of that name."""
    for name in (f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so") if is_clang else ("libasan.so",):
        found = subprocess.run([*compiler, f"-print-file-name={name}"], capture_output=True, text=True).stdout.strip()
        if "/" in found:
            return str(Path(found).resolve())
    package = "libclang-rt-dev" if is_clang else "libasan and libubsan"
    raise MissingFromMachine(f"{compiler[0]} lacks the sanitizers' libraries; install {package}")


def openmp_library(found: Toolchain) -> str:
    """The word that has another compiler link the runtime of this one's OpenMP."""
    name = "omp" if "__clang__" in found.fingerprint else "gomp"
    path = subprocess.run(
        [*_compiler(), f"-print-file-name=lib{name}.so"], capture_output=True, text=True
    ).stdout.strip()
    return path if "/" in path else f"-l{name}"


def diagnose() -> list[Requirement]:
    def attempt(what: str, find: Callable[[], str]) -> Requirement:
        try:
            return Requirement(what, find(), "")
        except MissingFromMachine as error:
            return Requirement(what, None, str(error))

    def compiler() -> str:
        command = [*toolchain(None, False, False, False).command[: len(_compiler())], "--version"]
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.partition("\n")[0]

    return [
        attempt("compiler", compiler),
        attempt("BLAS", lambda: shlex.join(system_blas()) or f"OpenBLAS in {blas_folder()}"),
        attempt("MPI", mpi_wrapper),
    ]


def _compiler() -> list[str]:
    chosen = current_settings().words("compiler")
    if chosen and not shutil.which(chosen[0]):
        raise MissingFromMachine(f"no C++ compiler: CXX names {chosen[0]}, which was not found")
    if not (compiler := chosen or [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]):
        raise MissingFromMachine("no C++ compiler was found; install g++ or clang++, or set CXX")
    return compiler


def system_blas() -> list[str]:
    """Linker flags for a CBLAS and a LAPACK to use instead of the wheel's."""
    return current_settings().words("blas")


def _blas() -> list[str]:
    return system_blas() or [f"-L{blas_folder()}", _NEARBY, "-lscipy_openblas"]


def blas_folder() -> Path:
    if not (spec := find_spec(BLAS_PACKAGE)) or not spec.origin:
        raise MissingFromMachine("OpenBLAS is missing; install scipy-openblas32, or set SDFGTOOL_BLAS")
    return Path(spec.origin).with_name("lib")
