"""How fields lie in memory: as the backends allocate them, and as a call finds them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sdfgtool.frontends.gt4py.terms import Field

Kind = Literal["horizontal", "vertical", "local", "data"]


def preferred_order(kinds: Sequence[Kind], is_for_gpu: bool = False) -> list[int]:
    """The positions of a field's dimensions, from the largest stride to the smallest.

    On a grid, rows are contiguous, so that lanes serve vertical solvers too, and the rows of a column follow each
    other. On a mesh, columns are contiguous, so that a neighbour's is a plain load. On a GPU, neighbouring
    threads take neighbouring columns, as in GT4Py's own backends.
    """
    horizontal, vertical, local, data = (
        [at for at, each in enumerate(kinds) if each == kind] for kind in ("horizontal", "vertical", "local", "data")
    )
    if is_for_gpu:
        return [*data, *local, *vertical, *horizontal[::-1]]
    if len(horizontal) > 1:
        return [*data, *local, *horizontal[:0:-1], *vertical, horizontal[0]]
    return [*data, *horizontal, *local, *vertical]


def layout_map(kinds: Sequence[Kind], is_for_gpu: bool = False) -> tuple[int, ...]:
    """As GT4Py spells it: for each dimension, its place in that order."""
    return tuple(map(preferred_order(kinds, is_for_gpu).index, range(len(kinds))))


@dataclass(frozen=True)
class Variant:
    """What code is made for. Both name parameters as GT4Py's program does.

    `contiguous` has the dimension with a stride of 1, or None, for each that differs from the preferred order.
    `aliases` pairs a parameter with an earlier one that is the very same field. With `has_equal_outputs`, the
    fields in a tuple that is written have one domain, so that one nest can write them all.
    """

    contiguous: tuple[tuple[str, str | None], ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()
    has_equal_outputs: bool = True
    is_for_gpu: bool = False


def loop_order(
    contiguous: Mapping[Field, str | None], kinds: Mapping[str, Kind], dims: Iterable[str], is_for_gpu: bool
) -> list[str]:
    """From the outermost loop inwards: the dimension that is contiguous in most fields goes last."""
    dims = sorted(dims, key=lambda dim: (kinds[dim], dim))
    votes = Counter[str]()
    for field, unit in contiguous.items():
        if unit in dims and sum(dim in dims for dim in field.dims) > 1:
            votes[unit] += len(field.dims) ** 3
    order = [dims[at] for at in preferred_order([kinds[dim] for dim in dims], is_for_gpu)]
    inner = max(reversed(order), key=votes.__getitem__, default=None)
    if inner and kinds[inner] == "vertical":  # As in NumPy's order.
        order = dims
    return sorted(order, key=lambda dim: dim == inner)
