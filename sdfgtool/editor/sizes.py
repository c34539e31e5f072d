"""The sizes that a page starts from, and those that it refuses."""

from __future__ import annotations

from collections.abc import Mapping

from sdfgtool.errors import BadArgument
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Program
from sdfgtool.model.sizes import typical_sizes


def guessed_sizes(program: Program, given: Mapping[str, int]) -> dict[str, int]:
    """The origin's guesses hold for all its versions: a blocked loop no longer tells which array it walks along."""
    inherited = typical_sizes(program.history.origin, given)[0] if program.history else {}
    return typical_sizes(program, {**inherited, **program.assumptions, **given})[0]


def lengths_in(program: Program) -> set[str]:
    """The symbols that alone make up an extent. The ends of `high - low` may be negative."""
    extents = (names(extent) for each in program.containers.values() for extent in each.shape if extent)
    return {name for used in extents if len(used) == 1 for name in used}


def lengths_first(program: Program, sizes: Mapping[str, int]) -> dict[str, int]:
    """The page has room only for the first few."""
    lengths = lengths_in(program)
    return dict(sorted(sizes.items(), key=lambda size: size[0] not in lengths))


def require_lengths(program: Program, sizes: Mapping[str, int]) -> None:
    for name in sorted(lengths_in(program) & sizes.keys()):
        if sizes[name] < 0:
            raise BadArgument(f"{name} is the length of an array, so it cannot be {sizes[name]}")
