"""Loads a built folder, on this machine or another, without a compiler."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from sdfgtool.errors import MissingFromMachine
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.executable import Executable, Launcher, native_launcher
from sdfgtool.runtime.folder import Manifest, read_folder


def load_built(folder: str | os.PathLike[str]) -> Executable:
    """The program in a folder from `sdfgtool build`, as a function."""
    manifest, program = read_folder(Path(folder))
    return Executable(program, folder_launcher(Path(folder), manifest, program), manifest.is_for_gpu)


def folder_launcher(folder: Path, manifest: Manifest, program: Program) -> Launcher:
    require_cpu(folder, manifest)
    if manifest.preload:
        from sdfgtool.runtime.sanitized import SanitizedProcess

        return SanitizedProcess(folder, manifest, program).launch
    return native_launcher(program, folder / manifest.library, manifest.entry, manifest.packages)


def require_cpu(folder: Path, manifest: Manifest) -> None:
    if manifest.machine != platform.machine():
        raise MissingFromMachine(f"{folder} was built for {manifest.machine}, but this machine is {platform.machine()}")
    if missing := sorted(set(manifest.cpu_features) - cpu_features()):
        raise MissingFromMachine(
            f"{folder} was built for a CPU with {', '.join(missing)}, which this one lacks; build it again "
            "here, or with --arch"
        )


def cpu_features() -> set[str]:
    found = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return set(found[1].split()) if found else set()
