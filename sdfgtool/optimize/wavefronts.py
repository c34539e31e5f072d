"""Finds a GPU's threads in a nest that has none as it is written: by splitting it, or by sweeping it in wavefronts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import Poly, poly
from sdfgtool.ir.expr import Expr, const
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, every, outermost_loops
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.band import Band
from sdfgtool.optimize.coalescing import lay_out_nest
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.shapes import deepest
from sdfgtool.optimize.subproblem import Subproblem
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import Traffic
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.model import BUDGET, Model, Unit
from sdfgtool.transforms.affine.orders import Order, spell_orders

_MOST_LOOPS, _MOST_UNITS = 12, 6


def find_wavefronts(attempts: Attempts, target: Target) -> None:
    for nest in outermost_loops(attempts.program.body):
        with attempts.trying("the search for an order", nest):
            plans = _plans(attempts, nest) if _lacks_threads(nest, attempts) else []
            candidates = {plan.name: partial(_follow, attempts, target, nest, plan) for plan in plans}
            if plans and (len(plans) == 1 or not compete(attempts, target, nest, candidates)):
                _reorder(attempts, nest, plans[0])


def _lacks_threads(nest: Loop, attempts: Attempts) -> bool:
    """Whether its deepest statements have no map around them, so that at best a sum would get the threads."""
    placed = deepest(nest, attempts.containers)
    if not placed or len(placed[0].loops) < 2 or len(every(Loop, nest)) > _MOST_LOOPS:
        return False
    loops = (loop for each in placed for loop in each.loops)
    return not any(loop.kind == "map" or (loop is nest and loop.kind == "reduce") for loop in loops)


def _plans(attempts: Attempts, nest: Loop) -> list[_Planner]:
    """Where the first needs wavefronts, the others put one loop outermost that leaves a parallel one inside it."""
    plans: list[_Planner] = []
    try:
        with solver(BUDGET):
            model = Model(nest, attempts.context)
            if 0 < len(model.units) <= _MOST_UNITS:
                (usual := _Planner(model)).place(whole := Subproblem.of(model), has_threads=False)
                plans += [usual] * bool(usual.gain)
                for outermost in range(usual.waving if usual.waving > 2 else 0):
                    (other := _Planner(model, outermost)).place(whole, has_threads=False)
                    plans += [other] * (bool(other.gain) and not other.waving)
    except (Refused, TooHard) as refusal:
        if not plans:
            reason = str(refusal) or "isl found no other within its limits"
            attempts.remark(attempts.nest_of(nest), f"{describe(nest)} keeps its order: {reason}", is_obstacle=True)
    return plans


def _reorder(attempts: Attempts, nest: Loop, plan: _Planner) -> list[Loop]:
    """The nests that take its place."""
    name, old = attempts.nest_of(nest), {each.id for each in outermost_loops(attempts.program.body)} - {nest.id}
    if not attempts.apply(
        AffineSchedule(nest, spell_orders({unit: Order(tuple(at)) for unit, at in plan.times.items()}))
    ):
        return []
    attempts.remark(name, plan.gain)
    return [each for each in outermost_loops(attempts.program.body) if each.id not in old]


def _follow(attempts: Attempts, target: Target, nest: Loop, plan: _Planner) -> None:
    """What an order is worth shows only with the layouts that suit it."""
    for each in _reorder(attempts, nest, plan):
        lay_out_nest(attempts, target, each)


class _Planner:
    """Where wavefronts would be needed, it takes the loop `outermost` of the band instead, once.

    `waving` counts the loops of the wavefronts, if it has made any.
    """

    def __init__(self, model: Model, outermost: int | None = None) -> None:
        self.model, self.outermost, self.gain, self.name, self.waving = model, outermost, "", "wavefronts", 0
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
        elif not has_threads and self.outermost in band.all and self.outermost is not None:
            hyperplane, self.name = band.hyperplanes[self.outermost], f"loop {band.name(self.outermost)} outermost"
            rest, self.outermost = replace(rest, tiled=band.hyperplanes), None
        elif not has_threads and len(band.hyperplanes) > 1:
            self.gain, self.waving = "ran the nest in wavefronts", len(band.hyperplanes)
            waves = {unit: sum((each[unit] for each in band.hyperplanes), poly(0)) for unit in rest.units}
            self.place(replace(self.append(rest, waves), tiled=band.hyperplanes), has_threads)
            return
        self.place(self.append(rest, hyperplane), has_threads or free is not None)
