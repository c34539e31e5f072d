"""Finds an order for AffineSchedule, from the outside in: tiles, threads, jams and lanes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any

from sdfgtool.analysis.work import operations
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, floor_div, poly
from sdfgtool.ir.expr import Expr, const, op
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import every
from sdfgtool.optimize.band import Band
from sdfgtool.optimize.blocking import jam_factors, row_length, tile_lengths
from sdfgtool.optimize.subproblem import Hyperplane, Subproblem, slopes
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import Traffic
from sdfgtool.transforms.affine.model import Model, Unit
from sdfgtool.transforms.affine.orders import Order, Orders

_FEW_UNITS = 3  # With more, one more candidate takes isl too long.


@dataclass(frozen=True)
class Plan:
    """`gains` say what the orders do better than the present ones; without any, they are not worth applying."""

    orders: Orders
    gains: list[str]


@dataclass(frozen=True)
class _Outside:
    """What the loops that are already placed provide."""

    has_threads: bool
    is_tiled: bool = False


def find_orders(model: Model, target: Target, has_threads: bool) -> dict[str, Plan]:
    """By name: the order with all that the nest admits, those without tiles or register blocks, and perhaps one
    with another innermost loop.
    """
    whole, plans = Subproblem.of(model), dict[str, Plan]()

    def plan(shunned: str = "", **without: Any) -> None:
        planner = _Planner(model, replace(target, choices=replace(target.choices, **without)), shunned)
        planner.place(whole, _Outside(has_threads))
        features = ["tiles"] * planner.has_tiles + ["register blocks"] * bool(planner.jams)
        features += [f"loop {planner.innermost} innermost"] * bool(shunned)
        if planner.gains:
            orders = {unit: Order(tuple(planner.times[unit]), planner.jams.get(unit, range(0))) for unit in model.units}
            plans.setdefault(" and ".join(features) or "a new order", Plan(orders, list(dict.fromkeys(planner.gains))))
        if shunned or not target.model:
            return
        if planner.has_tiles:
            plan(**without, tile=0)
        elif planner.jams:
            plan(**without, copies=1)
        if planner.is_close_call and not without and len(model.units) <= _FEW_UNITS:
            plan(planner.innermost)

    plan()
    return plans


class _Planner:
    def __init__(self, model: Model, target: Target, shunned: str) -> None:
        self.target, self.shunned, self.innermost, self.is_close_call = target, shunned, "", False
        self.traffic = cache(lambda unit: Traffic(model, unit, target))
        self.times: dict[Unit, list[Expr]] = {unit: [] for unit in model.units}
        self.jams: dict[Unit, range] = {}
        self.gains: list[str] = []
        self.has_tiles = False
        self.depth = {unit: self.long_loops(unit) for unit in model.units}

    def long_loops(self, unit: Unit) -> int:
        axes = (self.traffic(unit).axis([Fraction(each is own) for each in unit.frames]) for own in unit.frames)
        return sum(not axis.is_short for axis in axes)

    def is_deepest(self, band: Band) -> bool:
        return self.depth[band.leader] == max(self.depth.values())

    def gain(self, band: Band, text: str) -> None:
        self.gains += [text] * self.is_deepest(band)

    def append(self, rest: Subproblem, times: Mapping[Unit, Poly | Expr]) -> None:
        for unit in rest.units:
            self.times[unit].append(poly(times[unit]).expr())

    def place(self, rest: Subproblem, outside: _Outside) -> None:
        if len(groups := rest.components()) > 1:
            for number, units in enumerate(groups):
                self.append(part := rest.only(units), dict.fromkeys(units, const(number)))
                self.place(part, outside)
            return
        if not any(map(rest.freedom, rest.units)):
            return
        if not rest.band or len(rest.fixed) > 2 * max(len(unit.loops) for unit in rest.units):
            raise Refused("no affine order was found")
        leader = max(rest.units, key=lambda unit: (rest.freedom(unit), self.depth[unit], operations(unit.body)))
        band = Band(rest, self.traffic(leader), self.shunned)
        if self.is_deepest(band) and band.is_complete and not self.innermost:
            self.innermost = band.name(band.lanes)
            self.is_close_call = band.is_close_call and not any(map(band.is_time, band.all))
        if not self.is_deepest(band):
            self.loop(band, self.outermost(band, outside), outside)
        elif not outside.is_tiled and (lengths := tile_lengths(band, self.target, outside.has_threads)):
            self.tile(band, lengths, outside)
        elif band.is_complete and (factors := jam_factors(band, self.target)):
            self.jam(band, factors, outside)
        else:
            self.loop(band, self.outermost(band, outside), outside)

    def outermost(self, band: Band, outside: _Outside) -> int:
        """Of a band that is not tiled, the loop that goes first."""
        choices = [at for at in band.all if at != band.lanes] or [band.lanes]
        if not band.is_complete:
            return 0 if band.lanes or not band.is_parallel(0) else choices[0]
        return min(choices, key=lambda at: (band.axes[at].is_short, not outside.has_threads and not band.is_free(at)))

    def loop(self, band: Band, at: int, outside: _Outside) -> None:
        rest, hyperplane = band.rest, band.hyperplanes[at]
        is_last, is_parallel = band.is_complete and len(band.hyperplanes) == 1, band.is_parallel(at)
        if not is_parallel and (is_last or not outside.has_threads) and (cut := band.split(rest, at)):
            self.append(rest, {band.leader: cut})
            self.gain(band, f"split loop {band.name(at)} where it meets its own inputs")
            is_parallel = True
        if not is_parallel and not band.is_time(at):
            outside = self.strips(band, outside)
        if is_last and not slopes(band.leader, hyperplane)[-1] and not every(Loop, band.leader.body):
            self.gain(band, f"made loop {band.name(at)} innermost")
        self.append(rest, hyperplane)
        has_threads = outside.has_threads or (is_parallel and not band.axes[at].is_short)
        self.place(rest.within(hyperplane), replace(outside, has_threads=has_threads))

    def strips(self, band: Band, outside: _Outside) -> _Outside:
        """Where only the innermost loop is parallel, each thread takes a strip of it through all of the others."""
        if outside.has_threads or not band.is_complete or [at for at in band.all if band.is_free(at)] != [band.lanes]:
            return outside
        self.append(band.rest, _tiles(band.hyperplanes[band.lanes], row_length(band, self.target, is_shared=True)))
        self.gain(band, f"cut loop {band.name(band.lanes)} into strips for the threads")
        return replace(outside, has_threads=True)

    def tile(self, band: Band, lengths: dict[int, int], outside: _Outside) -> None:
        rest, has_threads, self.has_tiles = band.rest, outside.has_threads, True
        for at in band.all:
            if at not in lengths and at != band.lanes and band.is_long(at):
                self.append(rest, band.hyperplanes[at])
                has_threads |= band.is_free(at)
                rest = rest.within(band.hyperplanes[at])
        self.gain(band, "tiled " + ", ".join(f"{band.name(at)} by {lengths[at]}" for at in sorted(lengths)))
        order = sorted(lengths, key=lambda at: (has_threads or not band.is_free(at), at == band.lanes))
        needs_waves = not has_threads and not band.is_free(order[0])
        if needs_waves:  # The threads share the first loop, which should not be a sum's.
            order.sort(key=lambda at: (at == band.lanes, band.is_sum(at)))
        tiles = [_tiles(band.hyperplanes[at], lengths[at]) for at in order]
        if needs_waves:
            tiles[:2] = {unit: tiles[0][unit] + tiles[1][unit] for unit in rest.units}, tiles[0]
            self.gain(band, "ran the tiles in wavefronts")
        for hyperplane in tiles:
            self.append(rest, hyperplane)
        self.place(replace(rest, tiled=band.hyperplanes if band.is_complete else ()), _Outside(True, is_tiled=True))

    def jam(self, band: Band, factors: dict[int, int], outside: _Outside) -> None:
        rest, lanes = band.rest, band.hyperplanes[band.lanes]
        if outer := [at for at in band.all if at not in factors and at != band.lanes]:
            self.loop(band, min(outer, key=lambda at: not band.is_free(at)), outside)
            return
        order = sorted(factors, key=lambda at: (band.axes[at].is_short, not band.is_free(at), band.is_sum(at)))
        if not band.is_parallel(order[0]):
            self.strips(band, outside)
            if band.is_recurrence(band.lanes):  # Each copy lags behind the one before, so that they are independent.
                lanes = {unit: lanes[unit] + band.hyperplanes[order[0]][unit] for unit in rest.units}
        in_pieces = [at for at in order if band.is_long(at) or not band.axes[at].is_literal]  # It may be longer.
        for at in in_pieces:
            self.append(rest, _tiles(band.hyperplanes[at], factors[at]))
        first = len(self.times[band.leader])
        for at in order:
            hyperplane = band.hyperplanes[at]
            within_jam = {unit: op("mod", hyperplane[unit].expr(), const(factors[at])) for unit in rest.units}
            self.append(rest, within_jam if at in in_pieces else hyperplane)
            rest = rest.within(hyperplane)
        self.append(rest, lanes)
        self.jams[band.leader] = range(first, first + len(order))
        unrolled = ", ".join(f"{band.name(at)} by {factors[at]}" for at in order)
        self.gain(band, f"unrolled {unrolled} into loop {band.name(band.lanes)}")
        self.place(rest.within(lanes), _Outside(True, is_tiled=True))


def _tiles(hyperplane: Hyperplane, length: int) -> dict[Unit, Poly]:
    return {unit: floor_div(time, length) for unit, time in hyperplane.items()}
