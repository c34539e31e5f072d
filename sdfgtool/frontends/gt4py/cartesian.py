"""The backends "sdfgtool:cpu" and "sdfgtool:gpu" of `gt4py.cartesian`."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gt4py
import numpy as np
from gt4py.cartesian.backend import BaseBackend, BaseModuleGenerator
from gt4py.storage.cartesian.layout import layout_checker_factory

from sdfgtool import __version__
from sdfgtool.frontends.gt4py.cartesian_stages import AXES, DOMAIN, Stencil
from sdfgtool.frontends.gt4py.devices import backend_for
from sdfgtool.frontends.gt4py.kernel import Kernel
from sdfgtool.frontends.gt4py.layouts import layout_map
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.foreign_arrays import is_foreign_array

Run = Callable[[Mapping[str, Any], tuple[int, ...], Mapping[str, tuple[int, ...]]], None]


def _storage_info(device: str, alignment: int) -> dict[str, Any]:
    """The alignment counts elements."""

    def order(dimensions: tuple[str, ...]) -> tuple[int, ...]:
        return layout_map([AXES.get(dim, "data") for dim in dimensions], device == "gpu")

    return {
        "alignment": alignment,
        "device": device,
        "layout_map": order,
        "is_optimal_layout": layout_checker_factory(order),
    }


def _stencil_file(module: Path) -> Path:
    """It holds GT4Py's objects, which another version may not read."""
    return module.with_name(f"{module.stem}.{gt4py.__version__}.{__version__}.pickle")


def _kernel_of(module: Path, strict_fp: bool, is_for_gpu: bool) -> Kernel:
    stencil: Stencil = pickle.loads(_stencil_file(module).read_bytes())
    return Kernel(stencil.lower, module.parent, strict_fp, backend_for(is_for_gpu))


def runner_for(module: str, strict_fp: bool, is_for_gpu: bool = False) -> Run:
    """For the module that GT4Py keeps in its cache."""
    kernel = _kernel_of(Path(module), strict_fp, is_for_gpu)
    fields, scalars, asarray = kernel.fields, kernel.scalars, _as_gpu_field if is_for_gpu else np.asarray
    own = [name for name in scalars if name not in DOMAIN]
    axes = [DOMAIN.index(name) for name in scalars if name in DOMAIN]

    def run(given: Mapping[str, Any], domain: tuple[int, ...], origin: Mapping[str, tuple[int, ...]]) -> None:
        numbers = [given[name] for name in own] + [domain[axis] for axis in axes]
        kernel.call([asarray(given[name]) for name in fields], [tuple(origin[name]) for name in fields], numbers)

    return run


def _as_gpu_field(field: Any) -> Any:
    """GT4Py has made a CuPy array of it, unless the stencil is frozen."""
    return field if is_foreign_array(field) else np.asarray(field)


class _ModuleGenerator(BaseModuleGenerator):  # type: ignore[misc]
    def generate_imports(self) -> str:
        return f"{super().generate_imports()}\nfrom {__name__} import runner_for"

    def generate_module_members(self) -> str:
        return f"_sdfgtool_run_ = runner_for(__file__, {_is_strict(self.builder)}, {self.builder.backend.is_for_gpu})"

    def generate_implementation(self) -> str:
        given = ", ".join(f"{str(each.name)!r}: {each.name}" for each in self.builder.gtir.params)
        return f"_sdfgtool_run_({{{given}}}, _domain_, _origin_)"


def _is_strict(builder: Any) -> bool:
    return bool(builder.options.backend_opts.get("strict_fp", False))


class CpuBackend(BaseBackend):  # type: ignore[misc]
    name = "sdfgtool:cpu"
    options = {"strict_fp": {"versioning": True, "type": bool}}
    languages = {"computation": "c++", "bindings": ["python"]}
    storage_info = _storage_info("cpu", 8)
    is_for_gpu = False
    MODULE_GENERATOR_CLASS = _ModuleGenerator

    def load(self) -> Any:
        return super().load() if _stencil_file(self.builder.module_path).exists() else None

    def generate(self) -> Any:
        builder, start = self.builder, time.perf_counter()
        self.check_options(builder.options)
        stencil = Stencil.of(builder.gtir)
        builder.module_path.parent.mkdir(parents=True, exist_ok=True)
        Kernel(stencil.lower, builder.module_path.parent, _is_strict(builder), backend_for(self.is_for_gpu)).build()
        write_atomically(_stencil_file(builder.module_path), pickle.dumps(stencil))
        if builder.options.build_info is not None:
            builder.options.build_info["build_time"] = time.perf_counter() - start
        return self.make_module()


class GpuBackend(CpuBackend):
    name = "sdfgtool:gpu"
    languages = {"computation": "cuda", "bindings": ["python"]}
    storage_info = _storage_info("gpu", 32)
    is_for_gpu = True
