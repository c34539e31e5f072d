"""How a unit's accesses move with its loops, and what that costs in caches and registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import prod

from sdfgtool.analysis.accesses import Access, is_unknown
from sdfgtool.analysis.extremes import bound_over
from sdfgtool.analysis.short_loops import SHORT
from sdfgtool.ir.algebra import Poly, evaluate, poly, trip_count
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import Expr, names
from sdfgtool.optimize.linear import change, dimensions
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.affine.model import Model, Unit

FAR = 8  # The cost of an access that needs a new cache line in each iteration.
_NEAR = 4  # Up to this stride, a loop still uses most of each cache line.
_TYPICAL_ELEMENTS = 4_000_000


def stride_cost(stride: Poly | None, is_write: bool) -> int:
    """Of an access that moves this far with the innermost loop."""
    distance = abs(stride.constant) if stride is not None and stride.constant is not None else _NEAR + 1
    return (0 if distance <= 1 else 2 if distance <= _NEAR else FAR) * (1 + is_write)


@dataclass(frozen=True, eq=False)
class Axis:
    """A direction in a unit's iteration space. `strides` has, for each access, how far it moves; None if erratically.

    `trips` is the number of iterations, if that is known. A fixed length may be assumed, or else `is_literal`.
    """

    strides: tuple[Poly | None, ...]
    trips: int | None
    is_fixed_length: bool
    is_literal: bool

    @property
    def is_short(self) -> bool:
        return self.is_fixed_length and (self.trips or 0) <= SHORT

    def holds(self, at: int) -> bool:
        return self.strides[at] == poly(0)


class Traffic:
    """The array accesses of one unit."""

    def __init__(self, model: Model, unit: Unit, target: Target) -> None:
        self.unit, self.target, self.containers = unit, target, model.containers
        own = (each for each in model.accesses.by_loop[model.nest.id] if model.unit_of.get(each.node.id) is unit)
        distinct = {(each.ref.name, each.address, each.is_write): each for each in own if each.index}
        self.accesses: list[Access] = list(distinct.values())
        self.addresses = [as_assumed(each.address, model.containers) for each in self.accesses]
        self.sizes = [model.containers[each.ref.name].dtype.size for each in self.accesses]
        self.element = max(self.sizes, default=8)
        self.ranks = [dimensions(each.index, (frame.atom for frame in unit.frames)) for each in self.accesses]
        self.rank = max(self.ranks, default=1)
        # A table with an entry for each time step says nothing about what is swept.
        self.sweeping = [each for each, rank in zip(self.accesses, self.ranks, strict=True) if rank == self.rank]

    def counters(self, access: Access) -> set[str]:
        return names(access.address.expr()) & {frame.atom for frame in self.unit.frames}

    def axis(self, direction: Sequence[Fraction]) -> Axis:
        scale = max((step.denominator for step in direction), default=1)
        moved = [(frame, int(step * scale)) for frame, step in zip(self.unit.frames, direction, strict=True) if step]
        steps: dict[str, Poly | Expr | int] = {frame.atom: step for frame, step in moved}

        def stride(address: Expr) -> Poly | None:
            distance = change(address, steps)
            is_erratic = any(map(is_unknown, names(address))) or names(distance.expr()) & steps.keys()
            return None if is_erratic else as_assumed(distance, self.containers)

        counts = [trip_count(frame.start, frame.stop, frame.step) for frame, _ in moved]
        known = [trips for count in counts if (trips := self.at_most(count)) is not None]
        is_literal = any(count.constant is not None for count in counts)
        is_fixed = any(as_assumed(count, self.containers).constant is not None for count in counts)
        strides = tuple(stride(each.expr()) for each in self.addresses)
        return Axis(strides, min(known, default=None), is_fixed, is_literal)

    def at_most(self, count: Poly | None) -> int | None:
        count = bound_over(count, self.unit.frames, upper=True)
        return evaluate(as_assumed(count, self.containers).expr(), self.target.sizes) if count else None

    def trips(self, axis: Axis) -> int:
        return axis.trips if axis.trips is not None else int(_TYPICAL_ELEMENTS ** (1 / max(self.rank, 1)))

    def stride_cost(self, axis: Axis) -> int:
        """Of making it the innermost loop."""
        too_short = axis.trips is not None and axis.trips < max(
            self.target.machine.vector_bytes // self.element, SHORT + 1
        )
        return sum(map(stride_cost, axis.strides, (each.is_write for each in self.accesses))) + 40 * too_short

    def saving(self, axis: Axis, lanes: Axis) -> int:
        """How many of the accesses that move with the innermost loop stand still along this one."""
        return sum(axis.holds(at) and not lanes.holds(at) for at in range(len(self.accesses)))

    def footprint(self, lengths: dict[Axis, int]) -> int:
        """The bytes that a box of iterations touches. Accesses that differ by a constant count once."""
        boxes = {}
        for at, access in enumerate(self.accesses):
            # Axes with one stride walk the same elements, as the two loops of a convolution do.
            sides: Counter[Poly | None] = Counter()
            for axis, length in lengths.items():
                sides[axis.strides[at]] += 0 if axis.holds(at) else length
            boxes[access.ref.name, frozenset(self.counters(access))] = self.sizes[at] * prod(
                filter(None, sides.values())
            )
        return sum(boxes.values())

    def memory_operations(self, lanes: Axis, factors: dict[Axis, int]) -> float:
        """For each copy of the unit, in an innermost loop into which the others are unrolled by these factors."""
        moving: set[tuple[str, Poly, bool]] = set()
        held: set[tuple[str, Poly]] = set()
        for at, access in enumerate(self.accesses):
            steps = [poly(1 << 20) if (stride := axis.strides[at]) is None else stride for axis in factors]
            for point in product(*map(range, factors.values())):
                address = sum((step * count for step, count in zip(steps, point, strict=True)), self.addresses[at])
                if lanes.holds(at):
                    held.add((access.ref.name, address))
                else:
                    moving.add((access.ref.name, address, access.is_write))
        # Some registers hold what has just been loaded. What does not fit in the others is loaded in each iteration.
        spilled = max(len(held) + max(factors.values(), default=0) + 2 - self.target.machine.registers, 0)
        sums = any(access.is_write and lanes.holds(at) for at, access in enumerate(self.accesses))
        return (len(moving) + spilled * (3 if sums else 1)) / prod(factors.values())
