"""Which units of a state may give other results if they swap places."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from sdfgtool.analysis.extremes import alternatives
from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.bindings import as_slice
from sdfgtool.formats.dace.graph import Edge
from sdfgtool.formats.dace.memlets import Memlets
from sdfgtool.formats.dace.references import Undecided
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import ONE, Ref


def precedences(
    order: list[int], reads: Mapping[int, set[str]], writes: Mapping[int, set[str]], regions: Mapping[int, Ref]
) -> dict[int, list[int]]:
    """For each unit, the earlier ones that must stay ahead. `regions` has what a unit writes, if that is known."""
    ahead: dict[int, list[int]] = defaultdict(list)
    readers: dict[str, list[int]] = defaultdict(list)
    writers: dict[str, list[int]] = defaultdict(list)
    for unit in order:
        for name in reads[unit]:
            ahead[unit] += writers[name]
        for name in writes[unit]:
            ahead[unit] += readers[name]
            if region := regions.get(unit):
                ahead[unit] += [other for other in writers[name] if not _are_apart(region, regions.get(other))]
            else:  # Whatever follows this one also follows all before it.
                ahead[unit] += writers.pop(name, ())
                readers[name].clear()
            writers[name].append(unit)
        for name in reads[unit]:
            readers[name].append(unit)
    return ahead


def copied_region(copy: Edge, memlets: Memlets) -> Ref | None:
    """What it writes, if that is certain. Code can write beyond its memlets, and so can a copy of another rank."""
    try:
        (source, target), *others = memlets.copies(copy)
    except (InvalidProgram, Undecided):
        return None
    is_plain = not (others or source.is_stream or target.is_stream or target.ref.view)
    return target.ref if is_plain and len(source.ref.slices) == len(target.ref.slices) else None


def _are_apart(region: Ref, other: Ref | None) -> bool:
    if other is None or other.name != region.name:
        return False
    return any(
        left.step == right.step == ONE
        and (_is_never_positive(poly(left.stop) - right.start) or _is_never_positive(poly(right.stop) - left.start))
        for left, right in zip(map(as_slice, region.index), map(as_slice, other.index), strict=True)
    )


def _is_never_positive(value: Poly) -> bool:
    if value.constant is not None:
        return value.constant <= 0
    if len(cases := alternatives(value, "max")) > 1:
        return all(map(_is_never_positive, cases))
    return len(cases := alternatives(value, "min")) > 1 and any(map(_is_never_positive, cases))
