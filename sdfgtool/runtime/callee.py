"""A program or a built folder, with the backend that runs it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.built import folder_launcher
from sdfgtool.runtime.executable import Launcher, launcher_for
from sdfgtool.runtime.folder import Manifest

_SLOW_SCALE = 1e-4  # Of made-up data for the interpreter and the emulator.


@dataclass(frozen=True)
class Callee:
    """A program, which may come from a `built` folder, and how to run it."""

    signature: Signature
    backend: str
    emulate: bool = False
    built: tuple[Path, Manifest] | None = None

    @property
    def scale(self) -> float:
        return _SLOW_SCALE if self.backend == "interpret" or self.emulate else 1

    def launcher(self) -> Launcher:
        program = self.signature.program
        if not self.built or self.built[1].backend != self.backend or self.emulate:
            return launcher_for(program, self.backend, self.emulate)
        folder, manifest = self.built
        return lambda arguments: folder_launcher(folder, manifest, program)(arguments)


@dataclass(frozen=True)
class PreparedCall:
    signature: Signature
    launcher: Launcher
    arguments: dict[str, Any]
    backend: str

    @property
    def sizes(self) -> dict[str, int]:
        scalars = self.signature.scalars.items()
        return {name: self.arguments[name] for name, scalar in scalars if scalar.dtype.is_integer and not scalar.opaque}
