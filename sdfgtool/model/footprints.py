"""The memory that a part of a program touches, as boxes of addresses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple

from sdfgtool.ir.expr import Slice, refs
from sdfgtool.ir.layout import extent
from sdfgtool.ir.nodes import Node, Operation
from sdfgtool.ir.tree import expressions
from sdfgtool.model.iterations import UNKNOWN_TRIPS
from sdfgtool.model.places import Line, Place

LINE_BYTES = 64
_STREAMS = 16  # The rows of one array that a prefetcher follows side by side.
_PAGE_BYTES = 4096

Side = tuple[float, float]  # A stride in bytes, and how many elements lie along it.


class Box(NamedTuple):
    """Its `sides` have rising strides. `run` is how many bytes are walked in a row, if too many rows interleave."""

    start: float
    sides: tuple[Side, ...]
    is_written: bool
    run: float = 0

    @property
    def rows(self) -> float:
        return prod(count for stride, count in self.sides if stride > LINE_BYTES)

    @property
    def row_bytes(self) -> float:
        """Whole cache lines."""
        span = sum(stride * (count - 1) for stride, count in self.sides if stride <= LINE_BYTES)
        return max(span + LINE_BYTES / 4, LINE_BYTES)

    def swept(self, stride: float, count: float) -> Box:
        """Moved along by a loop."""
        start = self.start + min(stride * (count - 1), 0)
        sides: list[Side] = []
        for step, length in sorted((*self.sides, (abs(stride), count))):
            if not (moves := _moves(step, sides)):
                sides.append((step, length))
            else:
                sides = [
                    (own, extent + abs(move) * (length - 1)) for (own, extent), move in zip(sides, moves, strict=True)
                ]
        grown = Box(start, tuple(sides), self.is_written, self.run)
        return grown._replace(run=grown.row_bytes) if not self.run and grown.rows > _STREAMS else grown

    def joined(self, other: Box) -> Box | None:
        """With a box that is no larger, if that overlaps or adjoins it."""
        if (moves := _moves(other.start - self.start, self.sides)) is None:
            return None
        lengths, run = dict(other.sides), self.run
        if other.run and 2 * other.rows * other.row_bytes > self.rows * self.row_bytes:
            run = min(other.run, run or other.run)
        sides, start = [], self.start
        for (stride, count), move in zip(self.sides, moves, strict=True):
            sides.append((stride, max(count, move + lengths.get(stride, 1)) - min(move, 0)))
            start += min(move, 0) * stride
        return Box(start, tuple(sides), self.is_written or other.is_written, run)


def _moves(distance: float, sides: Iterable[Side]) -> list[int] | None:
    """The steps along each side that cover the distance, if none is longer than its side."""
    moves = []
    for stride, count in reversed(list(sides)):
        move = round(distance / stride)
        if abs(move) > ceil(count) + (LINE_BYTES / stride if stride < LINE_BYTES else 0):
            return None
        moves.append(move)
        distance -= move * stride
    return moves[::-1] if abs(distance) < LINE_BYTES else None


class Array(NamedTuple):
    name: str
    size: float  # In bytes.


Group = tuple[Array, tuple[float, ...]]  # With how far its boxes move with each of the loops around them.


class Footprint:
    def __init__(self, boxes: Mapping[Group, list[Box]]) -> None:
        self.boxes = boxes

    @staticmethod
    def of(touched: Iterable[tuple[Array, Line, Box]]) -> Footprint:
        boxes = defaultdict[Group, list[Box]](list)
        for array, address, box in touched:
            boxes[array, _trimmed(address.slopes)].append(box._replace(start=address.start + box.start))
        return Footprint({group: _merged(own) for group, own in boxes.items()})

    @staticmethod
    def union(parts: list[Footprint]) -> Footprint:
        if len(parts) == 1:
            return parts[0]
        boxes = defaultdict[Group, list[Box]](list)
        for part in parts:
            for group, own in part.boxes.items():
                boxes[group] += own
        return Footprint({group: _merged(own) for group, own in boxes.items()})

    def swept(self, depth: int, trips: float) -> Footprint:
        """Over all iterations of the loop at this depth, which is the innermost."""
        boxes = defaultdict[Group, list[Box]](list)
        for (array, slopes), own in self.boxes.items():
            stride = slopes[depth] if len(slopes) > depth and trips > 1 else 0
            boxes[array, _trimmed(slopes[:depth])] += [box.swept(stride, trips) for box in own] if stride else own
        return Footprint({group: _merged(own) for group, own in boxes.items()})

    @cached_property
    def totals(self) -> Totals:
        by_array = defaultdict[Array, list[Box]](list)
        for (array, _), own in self.boxes.items():
            by_array[array] += own
        held = moved = jumps = crowded = 0.0
        for array, own in by_array.items():
            sizes = [box.rows * box.row_bytes for box in own]
            share = min(max(array.size, LINE_BYTES) / sum(sizes), 1)
            for box, size in zip(own, sizes, strict=True):
                held += share * size
                moved += share * size * (1 + box.is_written)
                jumps += share * size / (box.run or box.row_bytes)
                crowded = max(crowded, share * size * _crowding(box))
        return Totals(held, moved, jumps, crowded)


class Totals(NamedTuple):
    """`held` is the bytes, `moved` counts those that are written twice, and `jumps` are the starts of runs.

    `crowded` is the room that the worst box takes in a cache, where its rows fall into the same few sets.
    """

    held: float
    moved: float
    jumps: float
    crowded: float


def _crowding(box: Box) -> float:
    strides = [int(stride) for stride, count in box.sides if stride > LINE_BYTES and count > _STREAMS / 2]
    return max(min(min((each & -each for each in strides), default=0), _PAGE_BYTES) / box.row_bytes, 1)


def _trimmed(slopes: tuple[float, ...]) -> tuple[float, ...]:
    while slopes and not slopes[-1]:
        slopes = slopes[:-1]
    return slopes


def _merged(boxes: list[Box]) -> list[Box]:
    if len(boxes) == 1:
        return boxes
    kept: list[Box] = []
    for box in sorted(dict.fromkeys(boxes), key=lambda each: (-each.rows * each.row_bytes, each.start)):
        # Neighbours come in a row, and comparing all pairs would take long in a long program.
        for at in range(len(kept) - 1, max(len(kept) - _STREAMS, 0) - 1, -1):
            if both := kept[at].joined(box):
                kept[at] = both
                break
        else:
            kept.append(box)
    return kept


def boxes_of(node: Node, place: Place) -> Iterator[tuple[Array, Line, Box]]:
    target = node.target if isinstance(node, Operation) else None
    for ref in dict.fromkeys(ref for expr in expressions(node) for ref in refs(expr) if not ref.is_scalar):
        size = place.containers[ref.name].dtype.size
        box = Box(0, ((size, 1),), ref == target)
        if ref.slices:
            sides = (
                (abs(stride * (place.number(index.step) or 1)) * size, place.number(extent(index)) or UNKNOWN_TRIPS)
                for index, stride in zip(ref.index, place.strides(ref), strict=True)
                if isinstance(index, Slice)
            )
            for stride, count in sorted(sides):
                box = box.swept(stride, count) if stride and count > 1 else box
        yield Array(ref.name, place.layout(ref.name).elements * size), place.address(ref).times(size), box
