"""Sizes that a file marks with `?`. An argument's is a hidden argument, and a view's is that of what it stands for."""

from __future__ import annotations

from collections.abc import Callable

from sdfgtool.formats.dace.bindings import Binding, Descriptor, Subset, as_slice, squeezed
from sdfgtool.ir.expr import ONE, Expr, Ref, Slice, names
from sdfgtool.ir.layout import row_major, span

UNKNOWN = Ref("?")


def is_unknown(*exprs: Expr) -> bool:
    return UNKNOWN.name in names(*exprs)


def with_known_extents(descriptor: Descriptor, extent: Callable[[int], Expr]) -> Descriptor:
    """`extent` gives that of a dimension."""
    if not is_unknown(*descriptor.shape):
        return descriptor
    shape = tuple(extent(dim) if is_unknown(size) else size for dim, size in enumerate(descriptor.shape))
    strides = descriptor.strides
    if is_unknown(*strides):
        strides = row_major(shape) if strides[-1] == ONE else row_major(shape[::-1])[::-1]
    return descriptor._replace(shape=shape, strides=strides)


def sized_like(descriptor: Descriptor, owner: Binding) -> Descriptor:
    shape, most = owner.descriptor.shape, span(owner.container)
    is_alike = len(shape) == len(descriptor.shape)
    return with_known_extents(descriptor, lambda dim: shape[dim] if is_alike else most.expr() if most else ONE)


def within(subset: Subset, binding: Binding) -> Subset:
    """A range with an unknown end goes on to that of its dimension."""
    if not is_unknown(*subset) or len(subset) != len(binding.descriptor.shape):
        return subset
    return tuple(
        squeezed(Slice(own.start, as_slice(all_).stop, own.step)) if type(own) is Slice and is_unknown(own) else own
        for own, all_ in zip(subset, binding.everything(), strict=True)
    )
