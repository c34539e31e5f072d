"""The loops that may come next in an order, as the unit with the most work sees them."""

from __future__ import annotations

from functools import cache

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import Expr, names
from sdfgtool.optimize.subproblem import Hyperplane, Subproblem, direction_of, slopes
from sdfgtool.optimize.traffic import Traffic
from sdfgtool.transforms.affine.orders import sign

_CLOSE = 9  # The model decides between innermost loops whose strides differ by less.
_RECURRENCE_COST = 6  # In the units of `stride_cost`: less than one access that jumps from row to row.


class Band:
    """Loops go by their position in `hyperplanes`. `lanes` is the one that is best innermost, if need be but for one
    that is `shunned`, by its variable.

    A band `is_complete` if the leader needs no loop besides these.
    """

    def __init__(self, rest: Subproblem, traffic: Traffic, shunned: str = "") -> None:
        self.rest, self.traffic, self.leader, self.hyperplanes = rest, traffic, traffic.unit, rest.band
        self.all = range(len(self.hyperplanes))
        self.is_complete = rest.freedom(self.leader, self.hyperplanes) == 0
        self.axes = [
            traffic.axis(direction_of(self.leader, hyperplane, (*rest.fixed, *self._others(at))))
            for at, hyperplane in enumerate(self.hyperplanes)
        ]
        self._carries = cache(lambda at, sums: rest.carries(self.hyperplanes[at], sums))
        self.alone = cache(self._alone)
        costs = {at: self._lane_cost(at) + _CLOSE * (self.name(at) == shunned) for at in reversed(self.all)}
        self.lanes: int = min(costs, key=costs.__getitem__)
        self.is_close_call = sum(cost < costs[self.lanes] + _CLOSE for cost in costs.values()) > 1

    def _others(self, at: int) -> tuple[Hyperplane, ...]:
        return *self.hyperplanes[:at], *self.hyperplanes[at + 1 :]

    def _alone(self, at: int) -> Subproblem:
        """With the leader alone, and this loop innermost."""
        rest = self.rest.only((self.leader,))
        for hyperplane in self._others(at):
            rest = rest.within(hyperplane)
        return rest

    def _lane_cost(self, at: int) -> int:
        if not self.moves(at):
            return 1000
        return self.traffic.stride_cost(self.axes[at]) + _RECURRENCE_COST * self.is_recurrence(at) + self.is_sum(at)

    def moves(self, at: int) -> bool:
        return self.rest.freedom(self.leader, (self.hyperplanes[at],)) < self.rest.freedom(self.leader)

    def is_long(self, at: int) -> bool:
        return self.moves(at) and not self.axes[at].is_short

    def is_parallel(self, at: int) -> bool:
        """If it came first, and with copies of what it sums into."""
        return not self._carries(at, False)

    def is_free(self, at: int) -> bool:
        return self.is_parallel(at) and not self._carries(at, True)

    def is_sum(self, at: int) -> bool:
        return self.alone(at).carries(self.hyperplanes[at], sums=True)

    def is_recurrence(self, at: int) -> bool:
        return self.alone(at).carries(self.hyperplanes[at]) and not self.split(self.alone(at), at)

    def is_time(self, at: int) -> bool:
        """Whether the loop only repeats the same sweep over the same elements."""
        used = set().union(*map(self.traffic.counters, self.traffic.sweeping))
        own = names(self.hyperplanes[at][self.leader].expr()) & {frame.atom for frame in self.leader.frames}
        return bool(own) and not own & used and not self.axes[at].is_short

    def split(self, rest: Subproblem, at: int) -> Expr | None:
        """What sorts the loop's iterations into three parts that carry nothing, as `sign(i - k)` may around a pivot."""
        hyperplane, leader = self.hyperplanes[at], self.leader
        for gap in rest.model.gaps(leader) if rest.units == (leader,) else ():
            is_pivot_fixed = rest.freedom(leader, ({leader: gap - hyperplane[leader]},)) == rest.freedom(leader)
            is_usable = is_pivot_fixed and rest.model.is_affine([gap.expr()], leader.frames, known_only=True)
            if is_usable and not rest.within({leader: poly(sign(gap.expr()))}).carries(hyperplane):
                return sign(gap.expr())
        return None

    def name(self, at: int) -> str:
        moved = zip(self.leader.loops, slopes(self.leader, self.hyperplanes[at]), strict=True)
        return next((loop.var for loop, slope in reversed(list(moved)) if slope), "")
