"""The symbolic fields of one SDFG: sizes, ranges and subsets. A large file spells the same few over and over."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.bindings import Subset, squeezed
from sdfgtool.formats.dace.expressions import Names
from sdfgtool.formats.dace.symbolic import Symbolic
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import direction, poly, simplify
from sdfgtool.ir.expr import ONE, ZERO, Expr, Slice


class Known:
    """What texts stand for while the same names are in force. `inner` has the same for each further name."""

    def __init__(self) -> None:
        self.indices: dict[str, Expr] = {"0": ZERO, "1": ONE}
        self.positions: dict[tuple[Any, ...], Expr] = {}
        self.inner: dict[tuple[str, Expr], Known] = {}


class Subsets:
    def __init__(self, names: Names) -> None:
        self.symbolic, self.known = Symbolic(names), Known()

    def number(self, entry: Json) -> Expr:
        return self.symbolic.parse(text_of(entry))

    def index(self, entry: Json) -> Expr:
        indices, text = self.known.indices, text_of(entry)
        if text not in indices:
            indices[text] = simplify(self.symbolic.parse(text))
        return indices[text]

    def range(self, entry: Json) -> Slice:
        return _exclusive(*self._fields(entry))

    def _fields(self, entry: Json) -> tuple[Expr, Expr, Expr]:
        """The start, the inclusive end and the step."""
        if (step := self.index(entry["step"])) == ZERO:
            raise InvalidProgram("a range has the step 0")
        return self.index(entry["start"]), self.index(entry["end"]), step

    def _position(self, entry: Json) -> Expr:
        start, last, step = self._fields(entry)
        position = start if start == last else _exclusive(start, last, step)
        if isinstance(position, Slice) and step != ONE:
            position = squeezed(position)
        if all(type(entry.value.get(field)) is str for field in ("start", "end", "step", "tile")):
            self.known.positions[_spelling(entry.value)] = position
        return position

    def subset(self, owner: Json, key: str) -> Subset | None:
        """The one under this key, if there is one."""
        if (value := owner.raw(key)) is None:
            return None
        positions = self.known.positions
        try:
            return tuple([positions[_spelling(each)] for each in value["ranges"]])
        except (KeyError, TypeError):  # It is new, or damaged.
            entry = owner[key]
        if entry.raw("type") == "Indices":
            return tuple(map(self.index, entry["indices"]))
        return tuple(map(self._position, entry["ranges"].required()))


def text_of(entry: Json) -> str:
    """Up to 1.0, a symbolic field may hold an exact value beside an approximate one."""
    if type(entry.value) is str:
        return entry.value
    entry = entry["main"] if isinstance(entry.value, dict) else entry
    return str(entry.value) if isinstance(entry.value, int | float) else entry.get(str)


def _spelling(dimension: dict[str, Any]) -> tuple[Any, ...]:
    return dimension["start"], dimension["end"], dimension["step"], dimension["tile"]


@lru_cache(maxsize=1 << 12)
def _exclusive(start: Expr, last: Expr, step: Expr) -> Slice:
    step = ONE if start == last else step
    return Slice(start, (poly(last) + direction(step)).expr(), step)
