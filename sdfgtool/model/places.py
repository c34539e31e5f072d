"""What the integers hold at a place in a program, on a sample of the times that it is reached.

Counting the iterations of a tiled nest exactly takes seconds. So each place has an even sample of its visits, on which
ranges and conditions are evaluated, and each integer has a linear form in the loops' counts that suits most of them.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Mapping
from itertools import accumulate, repeat, zip_longest
from math import sqrt
from typing import NamedTuple

from sdfgtool.ir.algebra import INTEGER_DIVISIONS, OPERATORS
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Cast, Const, Expr, Op, Ref, Slice, const, integer
from sdfgtool.ir.nodes import Node, Program, Sequence
from sdfgtool.ir.tree import touched
from sdfgtool.ir.typecheck import Containers

SAMPLES = 96
_ALL = (1.0,) * SAMPLES
# Multiples of these, one for each depth, spread the samples evenly over a nest.
_SPREAD = tuple(sqrt(prime) % 1 for prime in (2, 3, 7, 11, 13, 19, 23, 29, 31, 41, 43, 47))
_STRETCH = 17  # A loaded subscript is taken to move this many times as far as the load does.

Values = tuple[int, ...] | int | None  # One for each sample, the same for all, or unknown.


class Line(NamedTuple):
    """`start`, plus for the loop at each depth its slope times the iterations that it has done."""

    start: float = 0
    slopes: tuple[float, ...] = ()

    def plus(self, other: Line, factor: float = 1) -> Line:
        if not other.slopes:
            return Line(self.start + factor * other.start, self.slopes)
        pairs = zip_longest(self.slopes, other.slopes, fillvalue=0)
        return Line(self.start + factor * other.start, tuple(own + factor * added for own, added in pairs))

    def times(self, factor: float) -> Line:
        return Line().plus(self, factor)

    @staticmethod
    def along(depth: int, slope: float = 1) -> Line:
        return Line(0, (0,) * depth + (slope,))


class Integer(NamedTuple):
    values: Values = None
    line: Line = Line()


class Layout(NamedTuple):
    """An array's extents and strides as numbers. `elements` is its size."""

    shape: tuple[float, ...]
    strides: tuple[float, ...]
    elements: float


def each_of(values: tuple[int, ...] | int) -> Iterable[int]:
    return values if isinstance(values, tuple) else repeat(values, SAMPLES)


class Place:
    """`weights` tell which samples get here. `depth` counts the loops around it."""

    def __init__(
        self,
        containers: Containers,
        sizes: Mapping[str, int],
        integers: Mapping[str, Integer] | None = None,
        weights: tuple[float, ...] = _ALL,
        depth: int = 0,
    ) -> None:
        self.containers, self.sizes, self.weights, self.depth = containers, sizes, weights, depth
        self.integers = dict(integers or {})
        self._lines: dict[Expr, Line] = {}
        self._layouts: dict[str, Layout] = {}

    def copy(self, containers: Containers) -> Place:
        return Place(containers, self.sizes, self.integers, self.weights, self.depth)

    def draft_for(self, node: Node) -> Draft:
        """To expand the node in, with ids that no program has."""
        used = {name: self.containers[name] for name in touched(node, self.containers)}
        return Draft(Program("", (), used, Sequence((), id=0), last_private_id=-(1 << 40)))

    def assign(self, name: str, value: Integer) -> None:
        self.integers[name] = value
        self._lines.clear()

    def values(self, expr: Expr) -> Values:
        if type(expr) is Ref:
            known = self.integers.get(expr.name)
            return None if not expr.is_scalar else known.values if known else self.sizes.get(expr.name)
        if type(expr) is Cast:
            return None if expr.dtype.is_float else self.values(expr.arg)
        if type(expr) is not Op or expr.op not in OPERATORS:
            return integer(expr)
        operands = [each for arg in expr.args if (each := self.values(arg)) is not None]
        if len(operands) < len(expr.args):  # Data seldom cuts a range short, and may shift one anywhere in its period.
            if expr.op == "mod" and self.values(expr.args[0]) is None:
                return self.values(Op("floordiv", (expr.args[1], const(2))))
            return operands[0] if operands and expr.op in ("min", "max") else None
        try:
            if all(type(each) is int for each in operands):
                return int(OPERATORS[expr.op](*operands))
            return tuple(map(OPERATORS[expr.op], *map(each_of, operands)))
        except ZeroDivisionError:
            return None

    def mean(self, values: tuple[int, ...] | int) -> float:
        if not isinstance(values, tuple):
            return values
        return sum(value * weight for value, weight in zip(values, self.weights, strict=True)) / sum(self.weights)

    def number(self, expr: Expr | None) -> float | None:
        values = self.values(expr) if expr else None
        return None if values is None else self.mean(values)

    def line(self, expr: Expr) -> Line:
        if type(expr) is Const:
            return Line(integer(expr) or 0)
        if type(expr) is Ref and expr.is_scalar:
            known = self.integers.get(expr.name)
            return known.line if known else Line(self.sizes.get(expr.name, 1))
        if (found := self._lines.get(expr)) is None:
            found = self._lines[expr] = self._line(expr)
        return found

    def _line(self, expr: Expr) -> Line:
        if isinstance(expr, Ref):
            address = self.address(expr)
            return address.times(_STRETCH) if any(address.slopes) else Line(1)
        if isinstance(expr, Cast | Slice):
            return self.line(expr.arg if isinstance(expr, Cast) else expr.start)
        assert isinstance(expr, Op)
        first, last = self.line(expr.args[0]), self.line(expr.args[-1])
        match expr.op:
            case "add" | "sub":
                return first.plus(last, 1 if expr.op == "add" else -1)
            case "neg":
                return first.times(-1)
            case "mul" if any(first.slopes) and any(last.slopes):
                left, right = (self.number(arg) or 1 for arg in expr.args)
                return first.times(right).plus(last, left)
            case "mul":
                return last.times(first.start) if any(last.slopes) else first.times(last.start)
            case "min" | "max":
                prefers_last = self.number(Op("gt" if expr.op == "min" else "lt", expr.args))
                return last if (not any(first.slopes) if prefers_last is None else prefers_last > 0.5) else first
            case "select":
                return last
        if not any(first.slopes):
            return last if any(last.slopes) else Line(self.number(expr) or 0)
        is_quotient = expr.op in INTEGER_DIVISIONS and expr.op not in ("mod", "trem")
        return first.times(1 / last.start) if is_quotient and last.start else first

    def address(self, ref: Ref) -> Line:
        """Of its first element."""
        found = self.line(ref.view.offset) if ref.view else Line()
        for index, stride in zip(ref.index, self.strides(ref), strict=True):
            found = found.plus(self.line(index), stride)
        return found

    def strides(self, ref: Ref) -> tuple[float, ...]:
        if ref.has_own_layout or not ref.view:
            return self.layout(ref.name).strides
        return tuple(self.number(each) or 1 for each in ref.view.strides)

    def layout(self, name: str) -> Layout:
        """Strides that are not known follow the others, away from the unit stride."""
        if name not in self._layouts:
            array = self.containers[name]
            shape = tuple(max(self.number(extent) or (1000 if extent else 1e12), 1) for extent in array.shape)
            strides, elements = [self.number(each) for each in array.strides], 1.0
            dimensions = range(len(shape))
            for at in dimensions if strides[:1] == [1] and strides[-1] != 1 else reversed(dimensions):
                strides[at] = elements if strides[at] is None else strides[at]
                elements *= shape[at]
            self._layouts[name] = Layout(shape, tuple(each or 0 for each in strides), elements)
        return self._layouts[name]

    def where(self, condition: Expr) -> tuple[float, Place | None]:
        """How often the condition holds, and the place under it. One on data holds half of the time."""
        weights = self.weights
        holds = self.values(condition)
        if isinstance(holds, tuple):
            weights = tuple(weight * bool(each) for weight, each in zip(weights, holds, strict=True))
        share = 0.5 if holds is None else sum(weights) / sum(self.weights) if holds else 0
        return share, Place(self.containers, self.sizes, self.integers, weights, self.depth) if share else None

    def inside(self, used: Iterable[str], trips: tuple[int, ...] | int) -> tuple[Place, list[int], list[int]]:
        """The place in a loop, and for each of its samples the one here that it comes from and its iteration."""
        ends = list(accumulate(weight * count for weight, count in zip(self.weights, each_of(trips), strict=True)))
        picks = [bisect(ends, (at + 0.5) / SAMPLES * ends[-1]) for at in range(SAMPLES)]
        counts, spread = tuple(each_of(trips)), _SPREAD[self.depth % len(_SPREAD)] if self.depth else 1 / SAMPLES
        iterations = [int((at + 0.5) * spread % 1 * counts[pick]) for at, pick in enumerate(picks)]
        integers = {}
        for name in used:
            if known := self.integers.get(name):
                values = known.values
                integers[name] = Integer(picked(values, picks), known.line)
        return Place(self.containers, self.sizes, integers, _ALL, self.depth + 1), picks, iterations


def picked(values: Values, picks: list[int]) -> Values:
    return tuple(map(values.__getitem__, picks)) if isinstance(values, tuple) else values
