"""Builds and calls a stencil's program, in a variant for the layouts of the arrays that a call brings."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from sdfgtool.api.guard import guarded
from sdfgtool.api.program import load_built
from sdfgtool.errors import BadArgument
from sdfgtool.formats import files
from sdfgtool.frontends.gt4py.layouts import Variant, preferred_order
from sdfgtool.frontends.gt4py.signature import Lowered, Values
from sdfgtool.frontends.jit.store import folder_for
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.tree import written
from sdfgtool.runtime.arguments import checked_scalar
from sdfgtool.runtime.folder import build_folder
from sdfgtool.runtime.foreign_arrays import copy_of, on_host, owner_of, viewed

Array = np.ndarray[Any, Any]
Origins = Sequence[tuple[int, ...]]
Aliases = tuple[tuple[str, str], ...]
_MOST_PLANS = 1024
_layout = attrgetter("shape", "strides")
_BUILDING = threading.Lock()  # GT4Py may compile on several threads, and isl has one context.


@dataclass(slots=True)
class _Plan:
    """`taken` has the places of the variant's arguments among the arrays and scalars, unless it takes them all.

    It holds on to the `tables`, whose identity is part of its key.
    """

    function: Callable[..., Any]
    taken: list[int] | None
    integers: tuple[int, ...]
    tables: list[Array]
    has_overlapped: bool = False

    def run(self, given: list[Any]) -> None:
        self.function(*(given if self.taken is None else [given[at] for at in self.taken]), *self.integers)


class Kernel:
    """A call brings its `fields` and `scalars` in this order. Builds are kept in the `folder`.

    With `reads_first`, all that is read is read before anything is written, so a copy of an input serves as well.
    """

    def __init__(
        self, lower: Callable[[Variant], Lowered], folder: Path, strict_fp: bool, backend: str, reads_first: bool = False
    ) -> None:
        self._lower, self._folder, self._strict_fp, self._reads_first = lower, folder, strict_fp, reads_first
        self._backend, self._usual_variant = backend, Variant(is_for_gpu=backend != "cpu")
        with guarded():
            self.usual = usual = lower(self._usual_variant)
        self.fields, self.scalars = list(usual.fields), list(usual.scalars)
        self._tables = [at for at, field in enumerate(usual.fields.values()) if field.is_table]
        self._deciding = [at for at, name in enumerate(usual.scalars.values()) if name in usual.deciding]
        self._written = [field.name in written(usual.program.body) for field in usual.fields.values()]
        self._variants: dict[Variant, tuple[Lowered, Callable[..., Any]]] = {}
        self._plans: dict[Hashable, _Plan] = {}
        self._overlaps: dict[Hashable, tuple[Aliases, list[int]]] = {}

    def build(self, lowered: Lowered | None = None) -> Path:
        """By default for the layout in which the backend allocates."""
        program, typical = (lowered or self.usual).program, (lowered or self.usual).typical
        with _BUILDING, guarded():
            # Also of the tools and the machine.
            key = folder_for(files.write(program, "native"), self._strict_fp, self._backend).name
            built = self._folder / f"{program.name[:100]}_{key}"
            if not built.exists():
                from sdfgtool.optimize.optimizer import optimize  # A warm start does without.
                from sdfgtool.optimize.target import target_for

                self._folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(prefix="building-", dir=self._folder) as scratch:
                    target = replace(target_for(typical, self._strict_fp, self._backend), seeded=frozenset(typical))
                    optimized = optimize(program, target).program
                    build_folder(optimized, Path(scratch, "built"), self._backend, is_standalone=False)
                    try:
                        Path(scratch, "built").rename(built)
                    except OSError:
                        if not built.exists():  # Else another process was faster.
                            raise
        return built

    def call(self, arrays: list[Array], origins: Origins, scalars: list[Any]) -> None:
        """The element of an array for an index is the sum of that and the origin."""
        if self._usual_variant.is_for_gpu:
            arrays = list(map(viewed, self.fields, arrays))
        key = self._key(arrays, origins, scalars)
        if not (plan := self._plans.get(key)):
            if any(map(_runs_backwards, arrays)):
                return self._call_on_copies(arrays, origins, scalars)
            plan = self._plan(key, arrays, origins, scalars, ())
        if not plan.has_overlapped:
            try:
                return plan.run(arrays + scalars)
            except BadArgument:  # It has not run.
                if not any(self._overlapping(arrays)):
                    raise
            plan.has_overlapped = True
        return self._call_overlapping(key, arrays, origins, scalars)

    def _key(self, arrays: list[Array], origins: Origins, scalars: list[Any]) -> Hashable:
        key = *map(_layout, arrays), *origins
        if self._deciding or self._tables:
            return key, *[scalars[at] for at in self._deciding], *[id(owner_of(arrays[at])) for at in self._tables]
        return key

    def _overlapping(self, arrays: list[Array]) -> list[tuple[int, int]]:
        pairs = ((at, to) for at, to in combinations(range(len(arrays)), 2) if self._written[at] or self._written[to])
        return [(at, to) for at, to in pairs if np.shares_memory(arrays[at], arrays[to])]

    def _call_on_copies(self, arrays: list[Array], origins: Origins, scalars: list[Any]) -> None:
        flipped = [at for at, array in enumerate(arrays) if _runs_backwards(array)]
        for at, to in self._overlapping(arrays):
            if at in flipped or to in flipped:
                raise BadArgument(
                    f"{self.fields[at]} and {self.fields[to]} overlap in memory, and one has a negative stride; pass a copy"
                )
        copies = self._with_copies(arrays, flipped)
        for at in flipped:
            copies[at].flags.writeable = arrays[at].flags.writeable
        self.call(copies, origins, scalars)
        for at in flipped:
            if self._written[at]:
                owner_of(arrays[at])[...] = owner_of(copies[at])

    def _with_copies(self, arrays: list[Array], copied: list[int]) -> list[Array]:
        return [copy_of(self.fields[at], array, "K") if at in copied else array for at, array in enumerate(arrays)]

    def _call_overlapping(self, key: Hashable, arrays: list[Array], origins: Origins, scalars: list[Any]) -> None:
        """One field under two names gets a variant of its own. Any other overlap takes a copy, or is refused."""
        places = key, *[array.__array_interface__["data"][0] for array in arrays]
        if not (found := self._overlaps.get(places)):
            if len(self._overlaps) >= _MOST_PLANS:
                self._overlaps.clear()
            self._overlaps[places] = found = self._aliases_and_copies(arrays, origins)
        aliases, copied = found
        if copied:
            arrays = self._with_copies(arrays, copied)
            key = self._key(arrays, origins, scalars)
        plan = self._plans.get((key, aliases)) or self._plan((key, aliases), arrays, origins, scalars, aliases)
        plan.run(arrays + scalars)

    def _aliases_and_copies(self, arrays: list[Array], origins: Origins) -> tuple[Aliases, list[int]]:
        fields, aliases, copied = list(self.usual.fields.values()), dict[str, str](), list[int]()

        def identity(at: int) -> Hashable:
            array = arrays[at]
            return array.ctypes.data, array.shape, array.strides, origins[at], fields[at].dims, fields[at].dtype

        groups: dict[Hashable, list[int]] = {}
        for at in sorted({at for pair in self._overlapping(arrays) for at in pair}):
            groups.setdefault(identity(at), []).append(at)
        for first, *others in groups.values():
            if any(self._written[at] for at in (first, *others)):
                aliases |= {self.fields[at]: self.fields[first] for at in others}
            elif self._reads_first:
                copied += first, *others
        return tuple(aliases.items()), copied

    def _plan(self, key: Hashable, arrays: list[Array], origins: Origins, scalars: list[Any], aliases: Aliases) -> _Plan:
        by_name = dict(zip(self.fields, arrays, strict=True))
        contiguous = tuple(pair for name in self.fields for pair in self._unusual(name, by_name[name]))
        domains = {field: (origins[at], arrays[at].shape) for at, field in enumerate(self.usual.fields.values())}
        has_equal_outputs = all(domains.get(one) == domains.get(two) for one, two in self.usual.twins)
        variant = Variant(contiguous, aliases, has_equal_outputs, self._usual_variant.is_for_gpu)
        with guarded():
            if variant not in self._variants:
                lowered = self.usual if variant == self._usual_variant else self._lower(variant)
                self._variants[variant] = lowered, load_built(self.build(lowered))
            lowered, function = self._variants[variant]
            values: Values = {
                own: checked_scalar(lowered.program.containers[own], scalars[self.scalars.index(name)])
                for name, own in lowered.scalars.items()
            }
            for name, field in lowered.fields.items():
                array = by_name[name]
                values[field.name] = on_host(array) if field.is_table else array
                for symbols, given in ((field.origins, origins[self.fields.index(name)]), (field.shape, array.shape)):
                    pairs = zip(symbols, given, strict=False)
                    values |= {symbol.name: int(value) for symbol, value in pairs if isinstance(symbol, Ref)}
            lowered.complete(values)
        taken = [*map(self.fields.index, lowered.fields)]
        taken += [len(arrays) + self.scalars.index(name) for name in lowered.scalars]
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        integers, tables = tuple(values[name] for name in lowered.integers), [arrays[at] for at in self._tables]
        self._plans[key] = plan = _Plan(function, None if taken == list(range(len(arrays) + len(scalars))) else taken, integers, tables)
        return plan

    def _unusual(self, name: str, array: Array) -> list[tuple[str, str | None]]:
        """Its contiguous dimension, if that is not the preferred one."""
        dims = self.usual.fields[name].dims
        if not isinstance(array, np.ndarray):
            raise BadArgument(f"{name} must be held in a NumPy array, not in a {type(array).__name__}")
        if array.ndim != max(len(dims), 1):
            raise BadArgument(f"{name} must have the dimensions {', '.join(dims)}, not the shape {array.shape}")
        order = preferred_order([self.usual.kinds[dim] for dim in dims], self._usual_variant.is_for_gpu)[::-1]
        if not order or not array.size or array.shape[order[0]] == 1 or array.strides[order[0]] == array.itemsize:
            return []
        return [(name, next((dims[at] for at in order if array.strides[at] == array.itemsize), None))]


def _runs_backwards(array: Array) -> bool:
    return any(stride < 0 and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True))
