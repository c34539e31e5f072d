"""Recognises copies of regions, and restates the accesses to an array as accesses to a region that holds the same."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sdfgtool.analysis.footprints import is_contiguous, is_whole, only_tasklet, swept_region
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ZERO, Ref, Slice, View
from sdfgtool.ir.layout import address, region_shape, region_strides, subscript
from sdfgtool.ir.nodes import Container, Copy, Elementwise, Operation, Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.graph.transients import HOST_STORAGES


def copied_regions(node: Statement | Operation, containers: Containers) -> tuple[Ref, Ref] | None:
    """The target and the source of a copy node, or of a loop nest that only moves elements."""
    match node:
        case Copy(target, source):
            return target, source
        case Elementwise(target, Ref() as source) if region_shape(source) == region_shape(target):
            return target, source
    if (nest := only_tasklet(node)) and isinstance(value := nest[1].value, Ref):
        loops, tasklet = nest
        regions = [swept_region(ref, loops, containers[ref.name]) for ref in (tasklet.target, value)]
        if regions[0] and regions[1]:
            return regions[0], regions[1]
    return None


@dataclass(frozen=True)
class Alias:
    """A region that takes the place of a whole array, element for element in row-major order.

    `dimensions` has the array's dimension for each slice of the region, or None for a slice of one element. If the
    shapes differ it is None altogether. `is_alike` tells whether the two have the same layout in memory.
    """

    array: Container
    region: Ref
    host: Container
    dimensions: tuple[int | None, ...] | None
    is_alike: bool

    @classmethod
    def of(cls, whole: Ref, region: Ref, containers: Containers) -> Alias:
        array, host = containers[whole.name], containers[region.name]
        if not host.shape or array is host:
            raise Refused(f"{spell(region)} is not a region of another array")
        if array.dtype is not host.dtype:
            raise Refused(f"the copy converts between {array.dtype} and {host.dtype}")
        if array.storage != host.storage and (
            array.storage not in ("default", "heap") or host.storage not in HOST_STORAGES
        ):
            raise Refused(f"{array.name} has the storage {array.storage}, but {host.name} has {host.storage}")
        if not is_whole(whole, containers):
            raise Refused(f"the copy does not provably cover all of {array.name}")
        own = [(at, poly(size or ZERO)) for at, size in enumerate(array.shape) if poly(size or ZERO).constant != 1]
        sizes, strides = list(map(poly, region_shape(region))), region_strides(region, host)
        dimensions = None
        is_alike = is_contiguous(array.shape, array.strides) and is_contiguous(region_shape(region), strides)
        if [size for size in sizes if size.constant != 1] == [size for _, size in own]:
            order = iter(own)
            dimensions = tuple(None if size.constant == 1 else next(order)[0] for size in sizes)
            pairs = zip(dimensions, strides, strict=True)
            is_alike = all(at is None or poly(array.strides[at]) == poly(stride) for at, stride in pairs)
        elif not is_alike:
            raise Refused(f"the copy changes the shape, and {spell(region)} or {array.name} is not contiguous")
        return cls(array, Ref(region.name, region.index, region.view), host, dimensions, is_alike)

    def can_restate(self, ref: Ref) -> bool:
        return self.is_alike or self._keeps_slices(ref)

    def _keeps_slices(self, ref: Ref) -> bool:
        if ref.view or self.dimensions is None:
            return False
        return all(at in self.dimensions for at, index in enumerate(ref.index) if isinstance(index, Slice))

    def restated(self, ref: Ref) -> Ref:
        if self.dimensions is not None and self._keeps_slices(ref):
            new = subscript(self.region, (ZERO if at is None else ref.index[at] for at in self.dimensions))
        else:
            offset = address(self.region, self.host)
            if (
                not ref.view
                and not ref.slices
                and len(self.host.shape) == 1
                and poly(self.host.strides[0]).constant == 1
            ):
                new = Ref(self.host.name, ((offset + address(ref, self.array)).expr(),))
            else:
                view = ref.view or View(ZERO, tuple(size or ZERO for size in self.array.shape), self.array.strides)
                new = Ref(self.host.name, ref.index, replace(view, offset=(offset + view.offset).expr()))
        return replace(new, memlet=ref.memlet, access=ref.access)
