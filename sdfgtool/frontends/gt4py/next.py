"""The backend of `gt4py.next`."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gt4py.next import backend, common, config, custom_layout_allocators
from gt4py.next.instrumentation import metrics
from gt4py.next.otf.compilation.cache import get_cache_base_path
from gt4py.next.type_system import type_specifications as ts

from sdfgtool.errors import BadArgument
from sdfgtool.frontends.gt4py.devices import backend_for
from sdfgtool.frontends.gt4py.kernel import Kernel
from sdfgtool.frontends.gt4py.layouts import layout_map
from sdfgtool.frontends.gt4py.next_stages import Source
from sdfgtool.frontends.gt4py.next_terms import Table, leaf_types, leaves, table_parameter
from sdfgtool.ir.dtypes import DType


def make_backend(*, gpu: bool = False, strict_fp: bool = False) -> Any:
    """With `strict_fp`, each operation is rounded as written, so results do not depend on the domain or the machine."""
    if gpu:
        allocator = custom_layout_allocators.StandardGPUFieldBufferAllocator()
    else:
        standard = custom_layout_allocators.StandardCPUFieldBufferAllocator()
        allocator = custom_layout_allocators.BaseFieldBufferAllocator(
            standard.device_type, standard.array_utils, _layout_map, standard.byte_alignment
        )
    name = f"run_sdfgtool_{'gpu' if gpu else 'cpu'}{'_strict_fp' * strict_fp}"
    return backend.Backend(name, _Compiler(strict_fp, backend_for(gpu)), allocator, backend.DEFAULT_TRANSFORMS)


def _layout_map(dims: Sequence[Any]) -> tuple[int, ...]:
    return layout_map([dim.kind.value for dim in dims])


@dataclass(frozen=True)
class _Compiler:
    """GT4Py may pickle this and what it gives, to compile in another process."""

    strict_fp: bool
    backend: str

    def __call__(self, compilable: Any) -> _Artifact:
        provider = compilable.args.offset_provider
        tables = {name: _table(each) for name, each in provider.items() if common.is_neighbor_table(each)}
        axis = compilable.args.column_axis
        source = Source(compilable.data, tables, axis.value if axis else None)
        artifact = _Artifact(
            source, get_cache_base_path(config.BUILD_CACHE_LIFETIME) / "sdfgtool", self.strict_fp, self.backend
        )
        artifact.kernel().build()
        return artifact


def _table(connectivity: Any) -> Table:
    type_, (length, width) = connectivity.__gt_type__(), connectivity.ndarray.shape
    dims = (type_.source_dim.value, type_.neighbor_dim.value, type_.codomain.value)
    skip_value = None if type_.skip_value is None else int(type_.skip_value)
    return Table(*dims, length, width, skip_value, DType[type_.dtype.dtype.name])


@dataclass(frozen=True)
class _Artifact:
    source: Source
    folder: Path
    strict_fp: bool
    backend: str

    def kernel(self) -> Kernel:
        return Kernel(
            self.source.lower, self.folder, self.strict_fp, self.backend, reads_first=len(self.source.program.body) == 1
        )

    def load(self) -> _Runner:
        return _Runner(self.kernel(), self.source)


class _Runner:
    """Takes the arguments as GT4Py passes them."""

    def __init__(self, kernel: Kernel, source: Source) -> None:
        parameters = [leaf for each in source.program.params for leaf in leaf_types(str(each.id), each.type)]
        places = {name: at for at, (name, _) in enumerate(parameters)}
        self._kernel, self._has_tuples = (
            kernel,
            any(isinstance(each.type, ts.TupleType) for each in source.program.params),
        )
        self._fields = [places[name] for name in kernel.fields if name in places]
        self._tables = [name for name in sorted(source.tables) if table_parameter(name) in kernel.fields]
        self._scalars = [places[name] for name in kernel.scalars]
        self._points = [at for at, field in enumerate(kernel.usual.fields.values()) if not field.dims]

    def __call__(self, *args: Any, offset_provider: Mapping[str, Any], out: Any = None) -> None:
        if out is not None:
            args = (*args, out)
        if self._has_tuples:
            args = tuple(leaves(args))
        fields = [args[at] for at in self._fields] + [offset_provider[name] for name in self._tables]
        try:
            arrays, origins = [field.ndarray for field in fields], [field.__gt_origin__ for field in fields]
        except AttributeError:
            name, given = next(each for each in zip(self._kernel.fields, fields, strict=True) if not _is_field(each[1]))
            raise BadArgument(f"{name} must be a field that holds an array, not {type(given).__name__}") from None
        for at in self._points:
            arrays[at] = arrays[at].reshape(1)
        start = time.perf_counter()
        self._kernel.call(arrays, origins, [args[at] for at in self._scalars])
        if metrics.is_level_enabled(metrics.PERFORMANCE):
            metrics.add_sample_to_current_source(metrics.COMPUTE_METRIC, time.perf_counter() - start)


def _is_field(value: Any) -> bool:
    return hasattr(value, "ndarray") and hasattr(value, "__gt_origin__")
