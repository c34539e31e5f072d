"""Finds the values of docc's extents, `_s0` and its kin, from the shapes of the arrays.

docc numbers the distinct extents of the call that it traced in their order of appearance, and passes all but a 1. Its
files do not say which dimension each came from, so extents that are equal in this call leave several readings.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import prod

from sdfgtool.analysis.accesses import Accesses
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Program

Shapes = Mapping[str, tuple[int, ...]]
_MOST_READINGS = 4096


def docc_extents(program: Program) -> dict[int, str]:
    """By their numbers."""
    extents = (name for name in program.arguments if program.containers[name].is_extent)
    return {int(found[1]): name for name in extents if (found := re.fullmatch(r"_s(\d{1,3})", name))}


def readings(accesses: Accesses, shapes: Shapes, given: Mapping[str, int]) -> list[dict[str, int]]:
    """All values of the extents with which docc may have traced arrays of these shapes, which are in order."""
    extents = docc_extents(accesses.program)
    count = max(extents) + 1
    wanted = [given.get(extents[number]) if number in extents else 1 for number in range(count)]
    has_gap = len(extents) < count
    found: set[tuple[int, ...]] = {()}
    for length in (length for shape in shapes.values() for length in shape):
        seen = {each for each in found if length in each or (length == 1 and len(each) == count and not has_gap)}
        found = seen | {(*each, length) for each in found if len(each) < count and wanted[len(each)] in (None, length)}
        if len(found) > _MOST_READINGS:
            return []
    strides = _strides(accesses, set(extents.values()))
    rows = {name: {prod(shape[dim:]) for dim in range(len(shape))} for name, shape in shapes.items()}
    whole = ({name: each[number] for number, name in extents.items()} for each in sorted(found) if len(each) == count)
    return [
        values
        for values in whole
        if all(prod(map(values.__getitem__, factors)) in rows[name] for name, factors in strides if rows.get(name))
    ]


def _strides(accesses: Accesses, extents: set[str]) -> set[tuple[str, tuple[str, ...]]]:
    """For each array, the products of extents by which an index is multiplied. Each is the length of a row or plane."""
    found = set()
    for access in accesses.all:
        for monomial in access.address.terms:
            factors = tuple(each.name for each in monomial if isinstance(each, Ref) and each.name in extents)
            if 0 < len(factors) < len(monomial):
                found.add((access.ref.name, factors))
    return found
