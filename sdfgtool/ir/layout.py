"""Where elements lie in memory, and the shapes of regions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from sdfgtool.ir.algebra import Poly, poly, product, trip_count
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, View, integer
from sdfgtool.ir.nodes import Container


def row_major(shape: tuple[Expr | None, ...]) -> tuple[Expr, ...]:
    return tuple(product(extent or ONE for extent in shape[dim + 1 :]).expr() for dim in range(len(shape)))


def whole(shape: Iterable[Expr]) -> tuple[Slice, ...]:
    return tuple(Slice(ZERO, extent, ONE) for extent in shape)


def known_shape(container: Container) -> tuple[Expr, ...] | None:
    shape = tuple(extent for extent in container.shape if extent is not None)
    return shape if len(shape) == len(container.shape) else None


def span(container: Container) -> Poly | None:
    """The elements from the first to the last, padding included, provided that no extent is 0."""
    if (shape := known_shape(container)) is None:
        return None
    last = ((poly(extent) - 1) * stride for extent, stride in zip(shape, container.strides, strict=True))
    return sum(last, poly(1))


def overlaps_itself(container: Container) -> bool:
    """Whether its strides evidently give several indices one element. Other layouts are taken not to."""
    pairs = zip(container.shape, container.strides, strict=True)
    dimensions = [(integer(stride), integer(length), stride) for length, stride in pairs if length != ONE]
    if len({stride for *_, stride in dimensions} - {ZERO}) < len(dimensions):
        return True
    known = sorted((step, length) for step, length, _ in dimensions if step and length)
    return any(0 < step * length > wider for (step, length), (wider, _) in pairwise(known))


def fastest_first(array: Container) -> list[int]:
    """Its dimensions by their strides, where a symbol counts as larger than any number."""

    def size(dimension: int) -> tuple[int, int, int]:
        terms = poly(array.strides[dimension]).terms
        return *max(((len(term), abs(factor)) for term, factor in terms.items()), default=(0, 0)), -dimension

    return sorted(range(len(array.shape)), key=size)


def dense_strides(shape: Sequence[Expr], order: Iterable[int]) -> tuple[Expr, ...]:
    """With the dimensions in this order, from the contiguous one on."""
    strides, stride = list[Expr]([ONE]) * len(shape), poly(1)
    for dimension in order:
        strides[dimension], stride = stride.expr(), stride * shape[dimension]
    return tuple(strides)


def address(ref: Ref, container: Container) -> Poly:
    """The distance from the container's start to the reference's first element."""
    offset, strides = (ref.view.offset, ref.view.strides) if ref.view else (ZERO, container.strides)
    first = (index.start if isinstance(index, Slice) else index for index in ref.index)
    return linearized(tuple(first), strides, offset)


@lru_cache(maxsize=1 << 14)
def linearized(index: tuple[Expr, ...], strides: tuple[Expr, ...], offset: Expr) -> Poly:
    return sum((poly(each) * stride for each, stride in zip(index, strides, strict=True)), poly(offset))


def extent(indices: Slice) -> Expr:
    return trip_count(indices.start, indices.stop, indices.step).expr()


def region_shape(ref: Ref) -> tuple[Expr, ...]:
    return tuple(map(extent, ref.slices))


def region_strides(ref: Ref, container: Container) -> tuple[Expr, ...]:
    strides = ref.view.strides if ref.view else container.strides
    pairs = zip(ref.index, strides, strict=True)
    return tuple((poly(index.step) * stride).expr() for index, stride in pairs if isinstance(index, Slice))


def has_row_major_strides(region: Ref, container: Container) -> bool:
    """In its dimensions of extent 1 too, which contiguity would not need."""
    return region_strides(region, container) == row_major(region_shape(region))


def subscript(region: Ref, index: Iterable[Expr]) -> Ref:
    """Indexes a region as if it were an array of its own: one index or slice for each of its slices."""
    inner = iter(index)

    def compose(outer: Expr) -> Expr:
        if not isinstance(outer, Slice):
            return outer
        start, step = poly(outer.start), poly(outer.step)
        position = next(inner)
        if isinstance(position, Slice):
            ends = (start + step * position.start, start + step * position.stop, step * position.step)
            return Slice(*(end.expr() for end in ends))
        return (start + step * position).expr()

    return replace(region, index=tuple(map(compose, region.index)))


def window(origin: Ref, container: Container, shape: tuple[Expr, ...], strides: tuple[Expr, ...]) -> Ref:
    """The region with this layout that starts at the first element of `origin`."""
    return replace(origin, index=whole(shape), view=View(address(origin, container).expr(), shape, strides))
