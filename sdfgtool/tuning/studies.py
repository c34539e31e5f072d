"""A program with the inputs to tune it on, as a folder that each machine gets once."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sdfgtool.backends.handles import value_at
from sdfgtool.backends.interface import Code, compiling_backend
from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import Launcher, compiled_launcher
from sdfgtool.tuning.cutouts import Cutout, Interceptor, cut_out
from sdfgtool.tuning.knobs import Setting
from sdfgtool.tuning.versions import Versions, counterpart

_STUDY = "study.pickle"


def write_study(folder: Path, versions: Versions, arguments: Mapping[str, Any]) -> None:
    folder.mkdir()
    arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray)]
    for number, name in enumerate(arrays):
        np.save(folder / f"{number}.npy", arguments[name].view(f"V{arguments[name].itemsize}"))  # Also narrow floats.
    plain = {name: value for name, value in arguments.items() if name not in arrays}
    scalars = {
        name: value_at(each) if versions.program.containers[name].opaque else each for name, each in plain.items()
    }
    (folder / _STUDY).write_bytes(pickle.dumps((versions, scalars, arrays)))


class Study:
    """It remembers the baselines, which many candidates share."""

    def __init__(self, folder: Path) -> None:
        self.versions: Versions
        self.versions, self._scalars, self._arrays = pickle.loads((folder / _STUDY).read_bytes())
        self._folder, self._backend = folder, compiling_backend(self.versions.target.backend)
        self.plain = self.versions.plain.program
        self.version = lru_cache(maxsize=4)(self.versions.with_setting)
        self.part = lru_cache(maxsize=4)(self._part)
        self.code = lru_cache(maxsize=4)(self._code)
        self.inputs = lru_cache(maxsize=2)(self._inputs)
        self._interceptor = lru_cache(maxsize=1)(self._intercept)
        self._cutout = lru_cache(maxsize=None)(self._plain_cutout)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.plain)

    def arguments(self) -> dict[str, Any]:
        dtypes = self.signature.dtypes
        arrays = {name: np.load(self._folder / f"{number}.npy") for number, name in enumerate(self._arrays)}
        given = {name: array.view(dtypes[name].name) for name, array in arrays.items()}
        return self.signature.bind(self._scalars | given, rearrange=True)

    def _part(self, setting: Setting, nest_id: int | None) -> Program | None:
        """The whole program, or else the nest's cutout if that takes the same inputs as the plain one."""
        program: Program = self.version(setting).program
        if nest_id is None:
            return program
        if not (plain := self._cutout(nest_id)) or not (region := counterpart(self.plain, nest_id, program)):
            return None
        try:
            part = cut_out(program, region[0].id, region[-1].id).program
        except SdfgError:
            return None
        return part if _interface(part) == _interface(plain.program) else None

    def _code(self, setting: Setting, nest_id: int | None) -> Code:
        program = self.part(setting, nest_id)
        assert program
        return self._backend.generate(program)

    def launcher(self, setting: Setting, nest_id: int | None) -> Launcher:
        program = self.part(setting, nest_id)
        assert program
        return compiled_launcher(program, self.code(setting, nest_id), self._backend, emulate=False)

    def _plain_cutout(self, nest_id: int) -> Cutout | None:
        try:
            return cut_out(self.plain, nest_id)
        except SdfgError:
            return None

    def _intercept(self, nests: tuple[int, ...]) -> Interceptor:
        return Interceptor(self.plain, list(filter(None, map(self._cutout, nests))))

    def _inputs(self, nest_id: int, nests: tuple[int, ...]) -> dict[str, Any] | None:
        """Each process takes them from a call of its own, so they never travel."""
        cutout = self._cutout(nest_id)
        try:
            return self._interceptor(nests).inputs(cutout, self.arguments()) if cutout else None
        except SdfgError:
            return None


def _interface(program: Program) -> dict[str, object]:
    arguments = (program.containers[name] for name in program.arguments)
    return {each.name: (each.dtype, each.shape, each.strides) for each in arguments}
