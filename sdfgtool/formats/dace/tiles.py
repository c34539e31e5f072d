"""Subsets with a tile size: each index of such a range stands for a run of elements."""

from __future__ import annotations

from sdfgtool.formats.dace.bindings import Binding, Descriptor, Subset, as_slice
from sdfgtool.formats.dace.graph import Edge
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, ZERO, Expr
from sdfgtool.ir.layout import extent, window


def has_tiles(edge: Edge, key: str) -> bool:
    subset = edge.memlet.raw(key)
    ranges = subset.get("ranges") if type(subset) is dict else None
    return type(ranges) is list and any(each.get("tile") not in (None, "1", 1) for each in ranges)


def tiled(binding: Binding, subset: Subset, edge: Edge, key: str, scope: Scope, is_copy: bool) -> Binding:
    """The elements as an array of their own. A copy goes tile by tile, and code indexes inside the tiles last."""
    sizes = [scope.subsets.index(each["tile"]) for each in edge.memlet[key]["ranges"]]
    dimensions: list[tuple[Expr, Expr]] = []
    inside: list[tuple[Expr, Expr]] = []
    origin, descriptor = binding.select(subset), binding.descriptor
    for position, size, stride in zip(map(as_slice, subset), sizes, descriptor.strides, strict=False):
        if extent(position) != ONE or size != ONE:
            dimensions.append((extent(position), (poly(stride) * position.step).expr()))
        if size != ONE:
            (dimensions if is_copy else inside).append((size, stride))
    if not dimensions or not binding.container.shape:
        return binding
    shape, strides = zip(*dimensions, *inside, strict=True)
    layout = Descriptor(descriptor.name, descriptor.dtype, shape, strides, (ZERO,) * len(shape))
    return Binding(layout, binding.container, window(origin, binding.container, shape, strides))
