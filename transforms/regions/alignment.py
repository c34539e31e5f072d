"""Finds the loops and the dimensions of arrays that run over the same columns as one given loop.

This only makes a guess. What holds of it is for `independence` to prove.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Set
from typing import NamedTuple

from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import ONE, Expr, Ref, Slice, names
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import early_exit, every
from sdfgtool.transforms.regions.invariants import is_steady
from sdfgtool.transforms.regions.uses import Use


class Place(NamedTuple):
    """Where an array has a column: at `column + offset` in this dimension."""

    dimension: int
    offset: Poly


class Alignment:
    """The variable of a column loop is `column + shifts[id]`. No column loop lies in another."""

    def __init__(self, seed: Loop, uses: Mapping[str, list[Use]], steady: Set[str]) -> None:
        self.uses, self.steady = uses, steady
        self.loops: dict[int, Loop] = {}
        self.shifts: dict[int, Poly] = {}
        self.places: dict[str, Place] = {}
        self._excluded: set[int] = set()
        self._inside: dict[int, list[Use]] = defaultdict(list)
        self._is_written = {name for name, group in uses.items() if any(use.is_write for use in group)}
        for use in (use for group in uses.values() for use in group if use.ref.index):
            for loop in use.loops:
                self._inside[loop.id].append(use)
        self._spread(seed, poly(seed.start))
        length = poly(seed.stop) - seed.start
        # The nests that share no array with those.
        for name in (name for name in uses if name in self._is_written):
            for use in (use for use in uses[name] if use.is_write and name not in self.places):
                for loop in (each for each in use.loops[::-1] if each.var in names(use.ref)):
                    if poly(loop.stop) - loop.start == length:
                        self._spread(loop, poly(loop.start))

    def loop_around(self, use: Use) -> Loop | None:
        return next((loop for loop in use.loops if loop.id in self.shifts), None)

    def is_own(self, use: Use) -> bool:
        """Whether it is to the column that the loop around it is at."""
        loop, place = self.loop_around(use), self.places.get(use.ref.name)
        if not loop or not place or not use.index:
            return False
        offset = self._offset(use.index[place.dimension], loop)
        return offset is not None and offset + self.shifts[loop.id] == place.offset

    def _offset(self, index: Expr, loop: Loop) -> Poly | None:
        if isinstance(index, Slice) or loop.var not in names(index):
            return None
        offset = poly(index) - Ref(loop.var)
        return offset if not offset.terms.keys() - {()} or is_steady(offset.expr(), self.steady) else None

    def _may_join(self, loop: Loop) -> bool:
        if loop.id in self._excluded or loop.step != ONE or early_exit(loop) or loop.id not in self._inside:
            return False
        return is_steady(loop.start, self.steady) and is_steady(loop.stop, self.steady)

    def _spread(self, first: Loop, shift: Poly) -> None:
        """From loops to their arrays and on to other loops. Arrays that change are followed first."""
        changing: list[str] = []
        constant: list[str] = []

        def join(loop: Loop, shift: Poly) -> None:
            if not self._may_join(loop):
                return
            self.loops[loop.id], self.shifts[loop.id], inside = loop, shift, self._inside[loop.id]
            self._excluded.update(each.id for each in (*every(Loop, loop), *inside[0].loops))
            for use in sorted(inside, key=lambda use: not use.is_write):
                for dimension, index in enumerate(use.index):
                    if use.ref.name not in self.places and (offset := self._offset(index, loop)) is not None:
                        self.places[use.ref.name] = Place(dimension, offset + shift)
                        (changing if use.ref.name in self._is_written else constant).append(use.ref.name)

        join(first, shift)
        while changing or constant:
            dimension, offset = self.places[name := (changing or constant).pop(0)]
            for use in (use for use in self.uses[name] if use.index):
                for loop in (loop for loop in use.loops if loop.id not in self._excluded):
                    if (own := self._offset(use.index[dimension], loop)) is not None:
                        join(loop, offset - own)
