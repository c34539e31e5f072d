"""A program or a built folder, with the backend that runs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.built import folder_launcher
from sdfgtool.runtime.executable import Launcher, launcher_for
from sdfgtool.runtime.folder import Manifest

DEBUGGED_SCALE = 1e-5  # Of seeded data, which is to be small enough to look at.


def seeded_scale(backend: str, emulate: bool) -> float:
    """The interpreter and the emulator are slow, so they get less data."""
    return 1e-4 if backend == "interpret" or emulate else 1


def integers_in(signature: Signature, arguments: Mapping[str, Any]) -> dict[str, int]:
    integers = (name for name, each in signature.scalars.items() if each.dtype.is_integer and not each.opaque)
    return {name: int(arguments[name]) for name in integers if name in arguments}


@dataclass(frozen=True)
class Callee:
    """A program, which may come from a `built` folder, and how to run it."""

    signature: Signature
    backend: str
    emulate: bool = False
    built: tuple[Path, Manifest] | None = None

    @property
    def scale(self) -> float:
        return seeded_scale(self.backend, self.emulate)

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
        return integers_in(self.signature, self.arguments)
