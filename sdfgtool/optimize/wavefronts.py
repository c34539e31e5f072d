"""Finds a GPU's threads in a nest that has none as it is written: by splitting it, or by sweeping it in wavefronts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Expr, const
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, every
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.band import Band
from sdfgtool.optimize.shapes import deepest
from sdfgtool.optimize.subproblem import Subproblem
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import Traffic
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.model import BUDGET, Model, Unit
from sdfgtool.transforms.affine.orders import Order, spell_orders

_MOST_LOOPS, _MOST_UNITS = 12, 6


def expose_parallelism(attempts: Attempts, nest: Loop) -> None:
    """For nests whose deepest statements have no map around them, so that at best a sum would get the threads."""
    placed = deepest(nest, attempts.containers)
    if not placed or len(placed[0].loops) < 2 or len(every(Loop, nest)) > _MOST_LOOPS:
        return
    if any(loop.kind == "map" or (loop is nest and loop.kind == "reduce") for each in placed for loop in each.loops):
        return
    name = attempts.nest_of(nest)
    try:
        with solver(BUDGET):
            model = Model(nest, attempts.context)
            if not 0 < len(model.units) <= _MOST_UNITS:
                return
            (planner := _Planner(model)).place(Subproblem.of(model), has_threads=False)
    except (Refused, TooHard) as refusal:
        attempts.remark(
            name, f"{describe(nest)} keeps its order: {str(refusal) or 'isl found no other within its limits'}", True
        )
        return
    orders = {unit: Order(tuple(times)) for unit, times in planner.times.items()}
    if planner.gain and attempts.apply(AffineSchedule(nest, spell_orders(orders))):
        attempts.remark(name, planner.gain)


class _Planner:
    def __init__(self, model: Model) -> None:
        self.model, self.gain = model, ""
        self.times: dict[Unit, list[Expr]] = {unit: [] for unit in model.units}

    def append(self, rest: Subproblem, times: Mapping[Unit, Poly]) -> Subproblem:
        for unit in rest.units:
            self.times[unit].append(times[unit].expr())
        return rest.within(times)

    def place(self, rest: Subproblem, has_threads: bool) -> None:
        if len(groups := rest.components()) > 1:
            for number, units in enumerate(groups):
                for unit in units:
                    self.times[unit].append(const(number))
                self.place(rest.only(units), has_threads)
            return
        if not any(map(rest.freedom, rest.units)):
            return
        if not rest.band or len(rest.fixed) > 2 * max(len(unit.loops) for unit in rest.units):
            raise Refused("no affine order was found")
        leader = max(rest.units, key=rest.freedom)
        band = Band(rest, Traffic(self.model, leader, Target()))
        free = next((at for at in band.all if band.is_free(at)), None)
        hyperplane = band.hyperplanes[free or 0]
        if free is not None:
            self.gain = self.gain or f"moved loop {band.name(free)} outwards for the threads"
        elif cut := band.split(rest, 0):
            self.gain = f"split loop {band.name(0)} where it meets its own inputs"
            self.times[leader].append(cut)
            rest, free = rest.within({leader: poly(cut)}), 0
        elif not has_threads and len(band.hyperplanes) > 1:
            self.gain = "ran the nest in wavefronts"
            waves = {unit: sum((each[unit] for each in band.hyperplanes), poly(0)) for unit in rest.units}
            self.place(replace(self.append(rest, waves), tiled=band.hyperplanes), has_threads)
            return
        self.place(self.append(rest, hyperplane), has_threads or free is not None)
