"""Loads a built folder, on this machine or another, without a compiler."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from sdfgtool.errors import MissingFromMachine
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.executable import Executable, Launcher, native_launcher
from sdfgtool.runtime.folder import Manifest, gate_in, read_folder


def load_built(folder: str | os.PathLike[str]) -> Executable:
    """The program in a folder from `sdfgtool build`, as a function."""
    manifest, program = read_folder(Path(folder))
    gate, launcher = gate_in(Path(folder), manifest), folder_launcher(Path(folder), manifest, program)
    takes_addresses = manifest.backend == "cpu" and not manifest.preload
    return Executable(program, launcher, manifest.is_for_gpu, (lambda: gate) if gate else None, takes_addresses)


def folder_launcher(folder: Path, manifest: Manifest, program: Program) -> Launcher:
    library = require_cpu(folder, manifest)
    if manifest.preload:
        from sdfgtool.runtime.sanitized import SanitizedProcess

        return SanitizedProcess(folder, manifest, program).launch
    return native_launcher(program, library, manifest.entry, manifest.packages)


def require_cpu(folder: Path, manifest: Manifest) -> Path:
    """Returns the library for this CPU."""
    if manifest.machine != platform.machine():
        raise MissingFromMachine(f"{folder} was built for {manifest.machine}, but this machine is {platform.machine()}")
    present = cpu_features()
    for target in manifest.targets:
        if present.issuperset(target.cpu_features):
            return folder / target.library
    if missing := sorted(set(manifest.cpu_features) - present):
        raise MissingFromMachine(
            f"{folder} was built for a CPU with {', '.join(missing)}, which this one lacks; build it again "
            "here, or with --arch"
        )
    return folder / manifest.library


def cpu_features() -> set[str]:
    with Path("/proc/cpuinfo").open() as lines:  # All of it takes long to read on a large machine.
        found = next(filter(None, (re.match(r"(?:flags|Features)\s*:(.*)", line) for line in lines)), None)
    return set(found[1].split()) if found else set()
