"""Every read and write of a program, with the loops and conditions around it.

Subscripts, bounds and conditions are restated over *atoms*, names whose value never changes: an argument as it was
passed, a loop variable (`i#7`), or an unknown value (`k?3`). So they can be compared wherever they stand.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from sdfgtool.analysis.accesses.collector import Collector
from sdfgtool.analysis.accesses.records import OUTSIDE, Access, Frame, Scope, is_unknown, variable_of
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.on_demand import ById
from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import Loop, Program

__all__ = ["OUTSIDE", "Access", "Accesses", "Frame", "Scope", "collect", "is_unknown", "variable_of"]


class Accesses:
    """Reads of scalars that nothing writes are left out. `depths` tells how many loops an atom's value varies with.

    `entries` has, for each loop, the scope around it and the values of changed arguments and live scalars.
    A loop's accesses are collected when they are first asked for.
    """

    def __init__(
        self,
        program: Program,
        arrays_only: bool = False,
        values: Mapping[str, int] | None = None,
        depths: Mapping[str, int] | None = None,
    ) -> None:
        self.program, self.depths = program, dict(depths or {})
        self._arrays_only, self._values = arrays_only, values
        self.by_loop = ById[list[Access]](self._list)
        self.frames = ById[Frame](self._enter)
        self.entries = ById[tuple[Scope, dict[str, Expr]]](self._enter)

    @cached_property
    def _collector(self) -> Collector:
        return Collector(self.program, self._arrays_only, self._values, self.depths)

    @property
    def liveness(self) -> Liveness:
        return self._collector.liveness

    @cached_property
    def all(self) -> list[Access]:
        return [each for each in self._collector.listed(self._collector.top) if each.ref is not OUTSIDE]

    def _enter(self, loop_id: int) -> None:
        if (level := self._collector.level_of(loop_id)) and level.entry:
            self.frames[loop_id], self.entries[loop_id] = level.entry[0], (level.scope, level.entry[1])

    def _list(self, loop_id: int) -> None:
        if level := self._collector.level_of(loop_id):
            self.by_loop[loop_id] = [a for a in self._collector.listed(level)[level.header :] if a.ref is not OUTSIDE]

    def ordered_in(self, loop: Loop) -> list[Access]:
        """All that can make the loop's iterations depend on each other. What acts outside writes `OUTSIDE`."""
        inside = self.by_loop[loop.id]
        listed = self._collector.listed(self._collector.levels[loop.id])
        return [*inside, *(each for each in listed if each.ref is OUTSIDE)] if len(listed) > len(inside) else inside

    def depth(self, expr: Expr) -> int:
        return max([self.depths.get(name, 0) for name in names(expr)], default=0)


def collect(program: Program, arrays_only: bool = False, values: Mapping[str, int] | None = None) -> Accesses:
    """`arrays_only` is quicker, and enough for checking bounds, but not for dependences.

    It also takes signed arithmetic with small constants, such as `n + 1`, not to overflow, unless the `values`
    of the integer arguments are there to tell.
    """
    return Accesses(program, arrays_only, values)
