"""The counts of `analyze`, as trees that the page can evaluate at any sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sdfgtool.analysis.cost.report import analyze
from sdfgtool.editor.sizes import guessed_sizes, lengths_in
from sdfgtool.errors import SdfgError
from sdfgtool.ir.nodes import Effect, Operation, Program

_ANY_SIZE = 1000
_LARGEST_EXACT = 2**53  # In JavaScript's numbers.


def costs_of(program: Program, sizes: Mapping[str, int] | None = None) -> dict[str, Any]:
    """For each measure and element, the number of a tree and whether that is only a bound.

    Each symbol comes with a typical value, which suits the given `sizes`, and with whether it is an array's length.
    Lengths come first.
    """
    try:
        report = analyze(program)
    except SdfgError as refusal:
        return {"refusal": str(refusal)}
    numbers: dict[Any, int] = {}
    trees, used = _Trees(), set[str]()
    measures: dict[str, dict[int, tuple[int, bool]]] = {"operations": {}, "bytes": {}, "runs": {}}
    for element_id, cost in report.elements.items():
        counted = {"operations": [cost.flops], "bytes": [cost.bytes_read, cost.bytes_written]}
        if isinstance(cost.node, Operation | Effect):
            counted["runs"] = [cost.runs]
        for name, counts in counted.items():
            if (formulas := tuple(count.formula for count in counts)) not in numbers:
                numbers[formulas] = trees.number(["+", *(count.tree for count in counts)])
                used.update(*(formula.symbols for formula in formulas))
            measures[name][element_id] = numbers[formulas], any(count.certainty == "bound" for count in counts)
    lengths, typical = lengths_in(program), guessed_sizes(program, sizes or {})
    symbols = [(name, typical.get(name, _ANY_SIZE), name in lengths) for name in report.symbols if name in used]
    symbols.sort(key=lambda symbol: not symbol[2])
    return {"symbols": symbols, "trees": list(trees.numbers), **measures}


class _Trees:
    """Each is stored once, and stands in others as `["tree", number]`. Written out, they can take 30 MB."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[Any, ...], int] = {}
        self._seen: dict[int, tuple[list[Any], int]] = {}  # It holds the list, so that no other takes its identity.

    def number(self, tree: list[Any]) -> int:
        if id(tree) not in self._seen:
            self._seen[id(tree)] = tree, self.numbers.setdefault(tuple(map(self._part, tree)), len(self.numbers))
        return self._seen[id(tree)][1]

    def _part(self, part: Any) -> Any:
        if isinstance(part, list):
            return "tree", self.number(part)
        return ("digits", str(part)) if isinstance(part, int) and abs(part) > _LARGEST_EXACT else part
