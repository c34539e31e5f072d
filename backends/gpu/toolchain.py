"""How a GPU program is built: by its vendor's compiler, or by the CPU's for the emulator."""

from __future__ import annotations

import hashlib
import platform
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from pathlib import Path

from sdfgtool.backends.cpu import toolchain as cpu
from sdfgtool.backends.gpu.dialects import Dialect
from sdfgtool.backends.interface import Toolchain
from sdfgtool.errors import BadArgument, MissingFromMachine
from sdfgtool.settings import current_settings

_EMULATOR = Path(__file__).with_name("emulator")
_MEANT_FOR_GPU = re.compile(r"(sm|compute|gfx|\d).*")


def compiler_of(dialect: Dialect) -> list[str]:
    chosen = current_settings().words(dialect.compiler) or [dialect.compiler]
    if not (found := shutil.which(chosen[0])):
        raise MissingFromMachine(
            f"{chosen[0]} was not found; {dialect.how_to_get}, or set {dialect.variable}. "
            "`run --emulate` does without it"
        )
    return [found, *chosen[1:]]


def version_of(dialect: Dialect) -> str:
    command = ["env", "HIP_PLATFORM=amd", *compiler_of(dialect), "--version"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def targets_of(dialect: Dialect, arch: str | None) -> list[str]:
    """Those that `arch` names, or else those of the devices here."""
    targets = _parted(arch)[0] if arch else sorted({each for _, each in dialect.devices()})
    for target in targets:
        if not re.fullmatch(dialect.arch_pattern, target):
            raise BadArgument(f"{target} is no target of {dialect.compiler}; those look like {dialect.usual_arch}")
    return targets


def _parted(arch: str) -> tuple[list[str], str | None]:
    """The GPUs, and the CPU that may follow them."""
    *others, last = arch.split(",")
    return (others, last) if others and last and not _MEANT_FOR_GPU.fullmatch(last) else ([*others, last], None)


def host_arch(dialect: Dialect, arch: str | None) -> str | None:
    """What is built for a GPU elsewhere must run on the CPU beside that, which is often not like this one."""
    if not arch and dialect.devices():
        return None
    return (arch and _parted(arch)[1]) or ("x86-64-v3" if platform.machine() == "x86_64" else "generic")


def with_host(own: Toolchain, host: Toolchain, linking: tuple[str, ...]) -> Toolchain:
    """The vendor's compiler links, since it alone knows its runtime. It does not know the CPU's OpenMP."""
    host = replace(host, libraries=(*host.libraries, cpu.openmp_library(host)))
    return replace(own, cpu_features=host.cpu_features, object_flags=("-c",), host=host, linking=linking)


def toolchain(dialect: Dialect, arch: str | None, is_strict: bool) -> Toolchain:
    compiler, targets = compiler_of(dialect), targets_of(dialect, arch)
    if arch and (named := _parted(arch)[1]):
        cpu.toolchain(named, False, False, False)  # It refuses an unknown one, even if the program has no use for it.
    if not targets:
        warnings.warn(
            f"there is no {dialect.vendor} GPU here, so this is built for {dialect.usual_arch}; --arch chooses",
            stacklevel=1,
        )
    command = dialect.command(compiler, targets or [dialect.usual_arch], is_strict)
    return Toolchain(tuple(command), ("-ldl",), version_of(dialect), ())


def emulation(is_strict: bool, counts: bool = False) -> Toolchain:
    """Threads are fibers, whose jumps between stacks a fortified `longjmp` would take for an attack."""
    host = cpu.toolchain(None, needs_blas=False, needs_exceptions=True, is_strict=is_strict)
    flags = [
        *(_tracing_flags("__clang__" in host.fingerprint) if counts else ()),
        "-O1",
        "-w",
        "-U_FORTIFY_SOURCE",
        "-fno-strict-aliasing",
        "-DSDFG_KEPT_DEVICE_BYTES=0",
        f"-I{_EMULATOR}",
        "-x",
        "c++",
    ]
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_EMULATOR.rglob("*.h*")))).hexdigest()
    libraries = ("-ldl", "-Wl,-Bsymbolic", *host.libraries)
    return Toolchain((*host.command, *flags), libraries, host.fingerprint + headers, host.cpu_features)


def _tracing_flags(is_clang: bool) -> list[str]:
    """They call `counting.hpp` at each access and each block of code, and keep the blocks in the source's order."""
    options = {"instrumentation-with-call-threshold": 0, "stack": 0, "globals": 0}
    common = ["-DSDFG_COUNTING", "-fsanitize=kernel-address", "-fsanitize-coverage=trace-pc", "-fno-omit-frame-pointer"]
    if is_clang:
        own = [*(f"-asan-{name}={value}" for name, value in options.items()), "-disable-block-placement"]
        return [*common, *(word for option in own for word in ("-mllvm", option))]
    ordered = ["-fno-reorder-blocks", "-fno-thread-jumps", "-fno-tree-ch", "-fno-guess-branch-probability"]
    return [*common, *ordered, *(f"--param=asan-{name}={value}" for name, value in options.items())]
