"""What a DaCe descriptor stands for. Views and nested SDFGs own no memory: their accesses become the owner's."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from sdfgtool.errors import InvalidProgram
from sdfgtool.ir.algebra import Poly, poly, product
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice
from sdfgtool.ir.layout import extent, region_shape, region_strides, subscript, whole, window
from sdfgtool.ir.nodes import Container
from sdfgtool.ir.spelling import spell, spell_all

Subset = tuple[Expr, ...]  # An index for each dimension of which it has one element, and a slice for each other one.


class Descriptor(NamedTuple):
    """A DaCe `Scalar` has the shape (1,). `offset` is added to each index.

    An array of vectors `has_lanes`, which are its last dimension.
    """

    name: str
    dtype: DType
    shape: tuple[Expr, ...] = (ONE,)
    strides: tuple[Expr, ...] = (ONE,)
    offset: tuple[Expr, ...] = (ZERO,)
    has_lanes: bool = False
    is_scalar: bool = False


class Binding:
    """`region` has one slice for each of the descriptor's dimensions but the `dropped` ones, whose extent is 1."""

    __slots__ = ("_is_direct", "_is_shifted", "_selected", "container", "descriptor", "dropped", "region")

    def __init__(self, descriptor: Descriptor, container: Container, region: Ref, dropped: tuple[int, ...] = ()):
        self.descriptor, self.container, self.region, self.dropped = descriptor, container, region, dropped
        self._is_shifted = descriptor.offset != (ZERO,) * len(descriptor.offset)
        self._is_direct = not dropped and region.index == whole(descriptor.shape)
        self._selected: dict[tuple[Subset, bool], Ref] = {}

    def everything(self) -> Subset:
        return _everything(self.descriptor.shape, self.descriptor.offset)

    def select(self, subset: Subset, squeeze: bool = True, memlet: int | None = None, access: int | None = None) -> Ref:
        """The region or element at these indices. Without `squeeze`, an index is a slice of one element."""
        descriptor, region = self.descriptor, self.region
        if len(subset) != len(descriptor.shape):
            raise InvalidProgram(
                f"{descriptor.name} has {len(subset)} indices, but the rank is {len(descriptor.shape)}"
            )
        if self._is_shifted:
            subset = tuple(map(_shifted, subset, descriptor.offset))
        if not (squeeze and self._is_direct):
            if not region.index and subset == (ZERO,):
                return Ref(region.name, (), None, memlet, access)
            if (subset, squeeze) not in self._selected:
                self._selected[subset, squeeze] = self._composed(subset, squeeze)
            region = self._selected[subset, squeeze]
            subset = region.index
        return Ref(region.name, subset, region.view, memlet, access)

    def _composed(self, index: Subset, squeeze: bool) -> Ref:
        descriptor = self.descriptor
        if not squeeze and self.region.slices:
            index = tuple(map(as_slice, index))
        if self.container.shape and any(isinstance(index[dim], Slice) for dim in self.dropped):
            return subscript(window(self.region, self.container, descriptor.shape, descriptor.strides), index)
        for dim in self.dropped:
            if isinstance(index[dim], Slice) or poly(index[dim]).constant:
                raise InvalidProgram(f"{descriptor.name} is out of bounds: index {spell(index[dim])} for the extent 1")
        return _within(self.region, tuple(position for dim, position in enumerate(index) if dim not in self.dropped))


@lru_cache(maxsize=1 << 12)
def _within(region: Ref, index: Subset) -> Ref:
    """`subscript`, without algebra where the region counts from 0."""
    if any(own.start != ZERO or own.step != ONE for own in region.slices):
        return subscript(Ref(region.name, region.index, region.view), index)
    inner = iter(index)
    return Ref(region.name, tuple(next(inner) if type(own) is Slice else own for own in region.index), region.view)


@lru_cache(maxsize=1 << 12)
def squeezed(indices: Slice) -> Expr:
    return indices.start if extent(indices) == ONE else indices


def as_slice(position: Expr) -> Slice:
    return position if isinstance(position, Slice) else Slice(position, _shifted(position, ONE), ONE)


@lru_cache(maxsize=1 << 12)
def _everything(shape: tuple[Expr, ...], offset: tuple[Expr, ...]) -> Subset:
    bounds = zip(shape, offset, strict=True)
    return tuple(squeezed(Slice((-poly(shift)).expr(), (poly(size) - shift).expr(), ONE)) for size, shift in bounds)


@lru_cache(maxsize=1 << 12)
def _shifted(position: Expr, offset: Expr) -> Expr:
    if isinstance(position, Slice):
        return Slice(_shifted(position.start, offset), _shifted(position.stop, offset), position.step)
    return (poly(position) + offset).expr()


def owned(descriptor: Descriptor, container: Container) -> Binding:
    if not container.shape:
        return Binding(descriptor, container, Ref(container.name), tuple(range(len(descriptor.shape))))
    return Binding(descriptor, container, Ref(container.name, whole(descriptor.shape)))


def alias(descriptor: Descriptor, container: Container, origin: Ref, confined: bool = False) -> Binding:
    """A descriptor laid over the memory that starts at `origin`: a plain slice of it, if their strides agree.

    The accesses of a `confined` one are known to stay inside `origin`, as those of a nested SDFG do.
    """
    if descriptor.dtype is not container.dtype:
        raise InvalidProgram(
            f"{descriptor.name} is {descriptor.dtype}, but stands for {container.name}, which is {container.dtype}"
        )
    kept = [dim for dim, size in enumerate(descriptor.shape) if size != ONE]
    sizes, strides = [descriptor.shape[dim] for dim in kept], tuple(descriptor.strides[dim] for dim in kept)
    is_same = region_strides(origin, container) == strides
    region = _within(origin, whole(sizes)) if is_same else _widened(origin, container, sizes, strides, confined)
    if region:
        dropped = tuple(dim for dim in range(len(descriptor.shape)) if dim not in kept)
        return Binding(descriptor, container, region, dropped)
    if not container.shape:
        raise InvalidProgram(f"the array {descriptor.name} stands for the scalar {container.name}")
    return Binding(descriptor, container, window(origin, container, descriptor.shape, descriptor.strides))


def reach(shape: tuple[Expr, ...], strides: tuple[Expr, ...]) -> Poly:
    """The elements from the first to the last, gaps included."""
    return sum(((poly(size) - 1) * stride for size, stride in zip(shape, strides, strict=True)), poly(1))


def misfit(binding: Binding, origin: Ref) -> str | None:
    """What is amiss if an alias has as many elements as the region that it stands for, and yet not those."""
    descriptor, shape = binding.descriptor, region_shape(origin)
    if binding.region.view is origin.view or (product(descriptor.shape) - product(shape)).terms:
        return None
    strides = region_strides(origin, binding.container)
    if not (reach(descriptor.shape, descriptor.strides) - reach(shape, strides)).terms:
        return None
    return (
        f"{descriptor.name} stands for {spell(origin)}, which has the strides ({spell_all(strides)}), but with its "
        f"own strides ({spell_all(descriptor.strides)}) it reaches other elements of {origin.name}, here as in DaCe"
    )


def _widened(
    origin: Ref, container: Container, sizes: list[Expr], strides: tuple[Expr, ...], confined: bool
) -> Ref | None:
    """Slices of these sizes from `origin` on, if the strides are some of the container's, in order.

    GT4Py hands over one column, and describes it like the whole field. An index within a size that is no larger than
    the container's cannot run into the next row and yet stay inside the memlet, so the slices mean the same.
    """
    layout, pending, index = origin.view or container, list(zip(sizes, strides, strict=True)), []
    for position, limit, stride in zip(origin.index, layout.shape, layout.strides, strict=True):
        own = as_slice(position)
        if not pending or pending[0][1] != stride:
            if isinstance(position, Slice):
                return None
            index.append(position)
            continue
        size = pending.pop(0)[0]
        surplus = (poly(size) + (ZERO if confined else own.start) - limit).constant if limit else 0
        if size != extent(own) and (surplus is None or surplus > 0):
            return None
        index.append(Slice(own.start, _shifted(own.start, size), ONE))
    return None if pending else Ref(origin.name, tuple(index), origin.view)


def renamed(binding: Binding, descriptor: Descriptor) -> Binding | None:
    """The same binding under another descriptor, if that equals its own."""
    is_equal = descriptor[1:-1] == binding.descriptor[1:-1]
    return Binding(descriptor, binding.container, binding.region, binding.dropped) if is_equal else None
