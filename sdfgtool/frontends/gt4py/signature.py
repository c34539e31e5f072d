"""The containers of a stencil's program, and how its arguments follow from those of a call."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sdfgtool.frontends.gt4py.layouts import Kind, Variant, loop_order, preferred_order
from sdfgtool.frontends.gt4py.terms import Field, Term, Terms
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const, names
from sdfgtool.ir.nodes import Container, Program, Sequence
from sdfgtool.ir.tree import mentioned

Range = tuple[Expr, Expr]
Values = dict[str, Any]
_TYPICAL_EXTENTS: Mapping[Kind, int] = {"horizontal": 181, "vertical": 91, "local": 3, "data": 3}
_TYPICAL_MESH = 50_001


@dataclass(frozen=True)
class Lowered:
    """The program takes the `fields`, the `scalars`, the `integers`, and last the sizes that its arrays tell.

    Both mappings are by the names in GT4Py's program. `complete` adds the integers that are not origins to the
    values of a call, by the names in this program, or raises BadArgument. Of the scalars it reads only `deciding` ones.
    It counts on each pair of `twins` to have one domain. The optimizer plans for the `typical` values of its integers.
    """

    program: Program
    fields: Mapping[str, Field]
    scalars: Mapping[str, str]
    integers: tuple[str, ...]
    kinds: Mapping[str, Kind]
    deciding: frozenset[str] = frozenset()
    complete: Callable[[Values], None] = lambda values: None
    twins: tuple[tuple[Field, Field], ...] = ()
    typical: Mapping[str, int] = field(default_factory=dict)


class Signature:
    def __init__(self, variant: Variant) -> None:
        self.draft, self.terms = Draft(), Terms()
        self.kinds: dict[str, Kind] = {}
        self.fields: dict[str, Field] = {}
        self.scalars: dict[str, str] = {}
        self.integers: list[str] = []
        self._aliases, self._given = dict(variant.aliases), dict(variant.contiguous)
        self.is_for_gpu = variant.is_for_gpu
        self._contiguous: dict[Field, str | None] = {}
        self._counters: dict[str, str] = {}
        self._extents: dict[str, str] = {}  # The symbols that are about as large as a dimension, with that.

    @property
    def is_mesh(self) -> bool:
        """Whether no field has two horizontal dimensions."""
        return all(sum(self.kinds[dim] == "horizontal" for dim in each.dims) < 2 for each in self.fields.values())

    def field(
        self, name: str, dtype: DType, dims: Mapping[str, Kind], fixed: Mapping[str, int], is_table: bool = False
    ) -> Field:
        """A parameter. Its `fixed` dimensions have that extent, and start at 0."""
        if name in self._aliases:
            return self.fields[self._aliases[name]]
        self.kinds.update(dims)
        own = self.declare(name, dtype)
        preferred = next((list(dims)[at] for at in preferred_order(list(dims.values()), self.is_for_gpu)[-1:]), None)
        unit = self._given.get(name, preferred)
        shape = tuple(const(fixed[dim]) if dim in fixed else self._symbol(f"{own}_{dim}_size", dim) for dim in dims)
        strides = tuple(ONE if dim == unit else self._symbol(f"{own}_{dim}_stride") for dim in dims)
        origins = tuple(ZERO if dim in fixed else self.integer(f"{own}_{dim}_origin") for dim in dims)
        self.draft.containers[own] = Container(own, dtype, shape or (ONE,), strides or (ONE,))
        self.fields[name] = field = Field(own, dtype, tuple(dims), shape, origins, is_table)
        self._contiguous[field] = unit
        return field

    def temporary(self, wanted: str, dtype: DType, dims: Iterable[str]) -> Field:
        """Its container gets its shape from the loops around it."""
        return Field(self.declare(wanted, dtype), dtype, tuple(dims))

    def scalar(self, name: str, dtype: DType) -> Term:
        self.scalars[name] = self.declare(name, dtype)
        return self.terms.scalar(self.scalars[name], dtype)

    def integer(self, wanted: str, end_of: str | None = None) -> Ref:
        """It lies near the end of that dimension, or else near 0."""
        self.integers.append((symbol := self._symbol(wanted, end_of)).name)
        return symbol

    def counter(self, dim: str) -> str:
        if dim not in self._counters:
            self._counters[dim] = self.declare(dim.lower(), DType.int64)
        return self._counters[dim]

    def declare(self, wanted: str, dtype: DType) -> str:
        return self.draft.declare(identifier(wanted), dtype)

    def _symbol(self, wanted: str, end_of: str | None = None) -> Ref:
        name = self.declare(wanted, DType.int64)
        if end_of:
            self._extents[name] = end_of
        return Ref(name)

    def order(self, dims: set[str] | frozenset[str]) -> list[str]:
        """Of loops, and of a temporary's strides."""
        spatial = {dim for dim in dims if self.kinds[dim] in ("horizontal", "vertical")}
        return sorted(dims - spatial) + loop_order(self._contiguous, self.kinds, spatial, self.is_for_gpu)

    def finish(self, name: str, body: Sequence) -> Lowered:
        """Parameters that it has no use for are left out, and a call may pass anything for them."""
        containers, used = self.draft.containers, set(mentioned(body))
        used |= names(*(expr for each in tuple(used) for expr in containers[each].layout_exprs))
        fields = {
            key: each for key, each in self.fields.items() if used & {each.name, *names(*each.shape, *each.origins)}
        }
        scalars = {key: own for key, own in self.scalars.items() if own in used}
        arrays = [each.name for each in fields.values()]
        used |= names(*(origin for each in fields.values() for origin in each.origins))
        integers = tuple(each for each in self.integers if each in used)
        sizes = [size.name for each in arrays for size in containers[each].layout_exprs if isinstance(size, Ref)]
        arguments = (*arrays, *scalars.values(), *integers, *sizes)
        program = replace(self.draft.finish(body), name=identifier(name), arguments=arguments)
        kept = {*used, *arguments, *self._counters.values()}
        program = replace(program, containers={key: each for key, each in containers.items() if key in kept})
        return Lowered(program, fields, scalars, integers, self.kinds)

    def typical_values(self) -> dict[str, int]:
        """Of origins, sizes and the ranges of temporaries. The model would take a column for a long vector."""
        extents = {**_TYPICAL_EXTENTS, "horizontal": _TYPICAL_MESH} if self.is_mesh else _TYPICAL_EXTENTS
        return dict.fromkeys(self.integers, 0) | {each: extents[self.kinds[dim]] for each, dim in self._extents.items()}


def identifier(wanted: str) -> str:
    """GT4Py's own names have letters beyond ASCII, and those of dimensions are any text."""
    name = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"v{name}"
