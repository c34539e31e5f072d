"""Proposes orders for each nest, also after freeing it of the temporaries that tie its loops together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.analysis.short_loops import is_short
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import (
    describe,
    every,
    expressions,
    flatten,
    is_innermost,
    mentioned,
    outermost_loops,
    walk,
    written,
)
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.lanes import place_lanes
from sdfgtool.optimize.library import call_blas
from sdfgtool.optimize.ordering import Plan, find_orders
from sdfgtool.optimize.search import compete, for_large_sizes
from sdfgtool.optimize.shapes import deepest, has_high_reuse, walks_small_blocks
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import FAR
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary, handed_between_parts
from sdfgtool.transforms.affine.model import BUDGET, Model
from sdfgtool.transforms.affine.orders import spell_orders
from sdfgtool.transforms.schedules.parallelize import Parallelize

_LARGEST_RANK = 2  # Of an expanded temporary: enough for a matrix product, and small enough to be worth its memory.
_MOST_LOOPS, _MOST_UNITS = 30, 14
_MOST_UNRELATED_ENDS = 4  # isl works through each way in which they can lie to each other, unseen by its budget.


class Scheduler:
    def __init__(self, attempts: Attempts, target: Target) -> None:
        self.attempts, self.target = attempts, target

    def find_products(self) -> None:
        for nest_id in [nest.id for nest in outermost_loops(self.attempts.program.body)]:
            nest, before = self.attempts.context.loop(nest_id), self.attempts.state
            with self.attempts.trying("the search for products", nest):
                if not call_blas(self.attempts, nest) and has_high_reuse(nest, self.attempts.containers):
                    if self.expand_temporaries(nest) and call_blas(self.attempts, self.attempts.context.loop(nest_id)):
                        continue
                    self.attempts.state = before

    def run(self) -> None:
        for nest in outermost_loops(self.attempts.program.body):
            with self.attempts.trying("scheduling", nest):
                if small := for_large_sizes(self.attempts, self.target, nest, partial(self.nest_and_lanes, nest)):
                    place_lanes(self.attempts, small[1], small[0])

    def nest_and_lanes(self, nest: Loop) -> None:
        self.nest(nest, has_threads=False)
        if kept := self.attempts.loop(nest.id):
            place_lanes(self.attempts, self.target, kept)

    def nest(self, nest: Loop, has_threads: bool) -> bool:
        """Whether it has changed."""
        attempts = self.attempts
        if is_innermost(nest) or nest.lanes or nest.is_scheduled:
            return False
        with attempts.trying("scheduling", nest):
            candidates: dict[str, Callable[[], object]] = {}
            if self.gains_from_reordering(nest) and any(map(self.temporaries_to_expand, every(Loop, nest))):
                candidates["temporaries expanded"] = partial(self.expanded, nest, has_threads)
            if not has_threads and (sums := self.substitution_sums(nest)):
                candidates["a sum for each step"] = partial(self.block_substitution, nest, sums)
            if orders := self.orders(nest, has_threads):
                candidates |= orders | {"lanes on an outer loop": partial(place_lanes, attempts, self.target, nest)}
            elif orders is None and not candidates:
                return self.parts(nest, has_threads)
            elif orders is None:
                candidates["its inner nests scheduled"] = partial(self.parts, nest, has_threads)
                candidates["lanes on an outer loop"] = partial(place_lanes, attempts, self.target, nest)
            return compete(attempts, self.target, nest, candidates)
        return False

    def parts(self, nest: Loop, has_threads: bool) -> bool:
        is_parallel = nest.kind != "for" and self.is_long(nest)
        changed = [self.nest(inner, has_threads or is_parallel) for inner in outermost_loops(nest)]
        return any(changed)

    def expanded(self, nest: Loop, has_threads: bool) -> None:
        attempts, before = self.attempts, self.attempts.state
        if self.expand_temporaries(nest):
            nest = attempts.context.loop(nest.id)
            orders = self.orders(nest, has_threads)
            if not (self.parts(nest, has_threads) if orders is None else compete(attempts, self.target, nest, orders)):
                attempts.state = before

    def substitution_sums(self, nest: Loop) -> list[str]:
        """The accumulators of a recurrence of sums, as in a triangular solve."""
        placed = deepest(nest, self.attempts.containers)
        if nest.kind != "for" or [[loop.kind for loop in each.loops] for each in placed] != [["for", "reduce"]]:
            return []
        parts, private = flatten(nest.body).children, self.attempts.context.liveness.private_to(nest)
        return sorted(name for name in private if sum(name in mentioned(part) for part in parts) > 1)

    def block_substitution(self, nest: Loop, sums: list[str]) -> None:
        """With a sum for each step, later ones can start early."""
        attempts, before = self.attempts, self.attempts.state
        if all(attempts.apply(ExpandTemporary(attempts.context.loop(nest.id), name)) for name in sums):
            attempts.remark(attempts.nest_of(nest), f"gave each iteration of loop {nest.var} its own {', '.join(sums)}")
            nest = attempts.context.loop(nest.id)
            if compete(attempts, self.target, nest, self.orders(nest, has_threads=False) or {}):
                return
        attempts.state = before

    def orders(self, nest: Loop, has_threads: bool) -> dict[str, Callable[[], object]] | None:
        """New orders for the whole nest. None if it cannot have any, though the nests inside it may."""
        loops = every(Loop, nest)
        # A temporary that each iteration has to itself would be shared under a new order, and cost the threads.
        if nest.kind != "for" and self.is_long(nest) and self.private_temporaries(nest):
            return None
        if len(loops) > _MOST_LOOPS or any(loop.lanes or loop.is_scheduled for loop in loops):
            return None
        with self.attempts.trying("the search for an order", nest):
            try:
                return {name: partial(self.reorder, nest, plan) for name, plan in self.plans(nest, has_threads).items()}
            except Refused as refusal:
                self.keeps_order(nest, str(refusal))
        return None

    def keeps_order(self, nest: Loop, reason: str) -> None:
        self.attempts.remark(self.attempts.nest_of(nest), f"{describe(nest)} keeps its order: {reason}", True)

    def is_long(self, loop: Loop) -> bool:
        return not is_short(loop, self.attempts.containers)

    def private_temporaries(self, loop: Loop) -> list[str]:
        context = self.attempts.context
        owned = {name for scope in every(Sequence, loop) for name in scope.locals} | context.liveness.private_to(loop)
        return [name for each in every(Loop, loop) for name in handed_between_parts(each, context) if name in owned]

    def plans(self, nest: Loop, has_threads: bool) -> dict[str, Plan]:
        try:
            with solver(BUDGET):
                model = Model.of(nest, self.attempts.context)
                if len(model.units) > _MOST_UNITS:
                    raise Refused(f"it has more than {_MOST_UNITS} statements")
                ends = [
                    names(*(end for loop in unit.loops for end in expressions(loop))) - written(nest)
                    for unit in model.units
                ]
                if len(set().union(*ends)) > max(map(len, ends), default=0) + _MOST_UNRELATED_ENDS:
                    raise Refused("its inner loops have too many unrelated ranges")
                for loop in (loop for unit in model.units for loop in every(Loop, unit.body) if self.is_long(loop)):
                    raise Refused(f"{describe(loop)} has a jump or a range that is not affine, or stands in a branch")
                choices = self.target.steering.choices(nest, self.attempts.program, self.target.choices)
                plans = find_orders(model, replace(self.target, choices=choices), has_threads)
        except TooHard:
            raise Refused("isl found no better order within its limits") from None
        must_stay = walks_small_blocks(nest, self.attempts.containers)
        return {name: plan for name, plan in plans.items() if not must_stay or _stays_outermost(plan)}

    def reorder(self, nest: Loop, plan: Plan) -> None:
        name = self.attempts.nest_of(nest)
        if not self.attempts.apply(AffineSchedule(nest, spell_orders(plan.orders))):
            self.keeps_order(nest, self.attempts.refusal)
            return
        for gain in plan.gains:
            self.attempts.remark(name, gain)

    def gains_from_reordering(self, nest: Loop) -> bool:
        """Whether its deepest statements would gain from an order other than the one that they are written in."""
        containers = self.attempts.program.containers
        return has_high_reuse(nest, containers, depth=2) or any(
            each.loops[-1].kind == "for" or each.cost_innermost(each.loops[-1], containers) >= FAR // 2
            for each in deepest(nest, containers)
        )

    def expand_temporaries(self, nest: Loop) -> bool:
        """From the inside out, for each loop that is parallel once it has no temporaries."""
        attempts, start = self.attempts, self.attempts.state
        for loop_id in [loop.id for loop in every(Loop, nest) if not is_innermost(loop) and self.is_long(loop)][::-1]:
            before, loop = attempts.state, attempts.context.loop(loop_id)
            temporaries = self.temporaries_to_expand(loop)
            if not temporaries or any(
                len(attempts.program.containers[name].shape) >= _LARGEST_RANK for name in temporaries
            ):
                continue
            is_done = all(attempts.apply(ExpandTemporary(attempts.context.loop(loop_id), name)) for name in temporaries)
            if is_done and not concurrency(attempts.context.loop(loop_id), attempts.context.dependences).obstacle:
                attempts.remark(
                    attempts.nest_of(loop), f"gave each iteration of loop {loop.var} its own {', '.join(temporaries)}"
                )
            else:
                attempts.state = before
        if attempts.state is start:
            return False
        attempts.apply(Parallelize(attempts.context.loop(nest.id)))
        return True

    def temporaries_to_expand(self, loop: Loop) -> list[str]:
        """The temporaries that the parts of the body hand to each other, and the arrays that it owns."""
        context, containers = self.attempts.context, self.attempts.program.containers
        owned = {name for scope in _own_scopes(loop.body) for name in scope.locals if containers[name].shape}
        handed = handed_between_parts(loop, context)
        return sorted(owned.union(name for name in handed if loop.var not in _subscripts(loop, name)))


def _stays_outermost(plan: Plan) -> bool:
    return all(names(order.times[0]) == {unit.frames[0].atom} for unit, order in plan.orders.items())


def _own_scopes(sequence: Sequence) -> list[Sequence]:
    return [
        sequence,
        *(each for child in sequence.children if isinstance(child, Sequence) for each in _own_scopes(child)),
    ]


def _subscripts(loop: Loop, name: str) -> set[str]:
    users = (node for node in walk(loop) if name in mentioned(node))
    return names(*(ref for node in users for expr in expressions(node) for ref in refs(expr) if ref.name == name))
