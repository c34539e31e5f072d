"""Which elements DaCe pairs when it copies between regions of different shapes."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.bindings import Descriptor, reach
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.tiles import has_tiles
from sdfgtool.ir.algebra import poly, product
from sdfgtool.ir.expr import ONE, Ref
from sdfgtool.ir.layout import has_row_major_strides, region_shape, region_strides, row_major, window
from sdfgtool.ir.spelling import spell


def paired_by_layout(source: Operand, target: Operand) -> tuple[Operand, Operand]:
    """Both, to be paired in row-major order. Between column-major arrays, DaCe 2's copy node goes by columns."""
    origin, destination = source.binding.descriptor, target.binding.descriptor
    is_by_columns = _is_column_major(origin) and _is_column_major(destination)
    if _changes_rank(source, target) and is_by_columns and origin.strides != row_major(origin.shape):
        return _transposed(source), _transposed(target)
    return source, target


def paired_on_edge(source: Operand, target: Operand, scope: Scope) -> tuple[Operand, Operand]:
    """Without that node, DaCe walks the region that the memlet names, and the other one's memory from its start."""
    if has_tiles(source.edge, "subset") or has_tiles(source.edge, "other_subset"):
        return source, target
    if scope.shared.since_2 and not target.wcr:
        return paired_by_layout(source, target)
    if _changes_rank(source, target):
        if source.edge.first().source.holds(source.edge.data):
            return source, replace(target, ref=consecutive(target, scope))
        return replace(source, ref=consecutive(source, scope)), target
    sizes = zip(region_shape(source.ref), region_shape(target.ref), strict=False)
    is_reshaped = sum(bool((poly(left) - right).constant) for left, right in sizes) > 1
    if is_reshaped and not (_is_row_major(source) and _is_row_major(target)):
        raise Unsupported(f"a copy from {spell(source.ref)} to {spell(target.ref)}, which reshapes strided data")
    return source, target


def consecutive(operand: Operand, scope: Scope) -> Ref:
    """As many elements as the region has, in the order of memory from its first one on."""
    region, container = operand.ref, operand.binding.container
    if _is_row_major(operand):
        return region
    count = product(region_shape(region))
    if (reach(region_shape(region), region_strides(region, container)) - count).terms:
        scope.warn(
            f"{spell(region)} has gaps, but DaCe copies {spell(count.expr())} consecutive elements of {region.name}"
        )
    return window(region, container, (count.expr(),), (ONE,))


def _changes_rank(source: Operand, target: Operand) -> bool:
    return 0 < len(source.ref.slices) != len(target.ref.slices) > 0


def _is_row_major(operand: Operand) -> bool:
    return has_row_major_strides(operand.ref, operand.binding.container)


def _is_column_major(descriptor: Descriptor) -> bool:
    return descriptor.strides[::-1] == row_major(descriptor.shape[::-1])


def _transposed(operand: Operand) -> Operand:
    region, container = operand.ref, operand.binding.container
    if len(region.slices) < 2:
        return operand
    layout = region_shape(region)[::-1], region_strides(region, container)[::-1]
    return replace(operand, ref=window(region, container, *layout))
