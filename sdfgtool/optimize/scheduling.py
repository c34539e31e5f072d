"""Gives each nest the order that suits the machine, after freeing it of the temporaries that tie its loops together."""

from __future__ import annotations

from contextlib import suppress

from sdfgtool.analysis.concurrency import concurrency
from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.errors import Refused
from sdfgtool.ir.expr import names, refs
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import describe, every, expressions, flatten, is_innermost, mentioned, outermost_loops, walk
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.library import call_blas
from sdfgtool.optimize.ordering import Plan, find_order
from sdfgtool.optimize.shapes import deepest, is_dense, is_short, walks_small_blocks
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import FAR
from sdfgtool.transforms.affine.affine_schedule import AffineSchedule
from sdfgtool.transforms.affine.expand_temporary import ExpandTemporary, handed_between_parts
from sdfgtool.transforms.affine.model import BUDGET, Model
from sdfgtool.transforms.affine.orders import spell_orders
from sdfgtool.transforms.schedules.parallelize import Parallelize

_LARGEST_RANK = 2  # Of an expanded temporary: enough for a matrix product, and small enough to be worth its memory.
_MOST_LOOPS, _MOST_UNITS = 30, 14


class Scheduler:
    def __init__(self, attempts: Attempts, target: Target) -> None:
        self.attempts, self.target = attempts, target

    def find_products(self) -> None:
        for nest_id in [nest.id for nest in outermost_loops(self.attempts.program.body)]:
            nest, before = self.attempts.context.loop(nest_id), self.attempts.state
            with self.attempts.trying("the search for products", nest):
                if not call_blas(self.attempts, nest) and is_dense(nest, self.attempts.containers):
                    if self.expand_temporaries(nest) and call_blas(self.attempts, self.attempts.context.loop(nest_id)):
                        continue
                    self.attempts.state = before

    def run(self) -> None:
        """A nest with lanes has its schedule already."""
        for nest in outermost_loops(self.attempts.program.body):
            if not any(loop.lanes for loop in every(Loop, nest)):
                self.nest(nest, has_threads=False)

    def nest(self, nest: Loop, has_threads: bool) -> bool:
        """Whether it has changed."""
        attempts, before = self.attempts, self.attempts.state
        if is_innermost(nest) or attempts.effort < 0:
            return False
        with attempts.trying("expanding temporaries", nest):
            if self.is_tied(nest) and self.expand_temporaries(nest):
                if self.nest_or_parts(attempts.context.loop(nest.id), has_threads):
                    return True
                attempts.state = before
            if not has_threads and self.block_substitution(nest):
                return True
        with attempts.trying("scheduling", nest):
            return self.nest_or_parts(nest, has_threads)
        return False

    def block_substitution(self, nest: Loop) -> bool:
        """A recurrence of sums, as in a triangular solve. With a sum for each step, later ones can start early."""
        attempts, before, placed = self.attempts, self.attempts.state, deepest(nest, self.attempts.containers)
        if nest.kind != "for" or [[loop.kind for loop in each.loops] for each in placed] != [["for", "reduce"]]:
            return False
        parts, private = flatten(nest.body).children, attempts.context.liveness.private_to(nest)
        handed = sorted(name for name in private if sum(name in mentioned(part) for part in parts) > 1)
        if handed and all(attempts.apply(ExpandTemporary(attempts.context.loop(nest.id), name)) for name in handed):
            attempts.remark(
                attempts.nest_of(nest), f"gave each iteration of loop {nest.var} its own {', '.join(handed)}"
            )
            old = _parallel_nests(attempts.program.body)
            with suppress(Refused):
                if self.reorder(attempts.context.loop(nest.id), False) and _parallel_nests(attempts.program.body) > old:
                    return True
        attempts.state = before
        return False

    def nest_or_parts(self, nest: Loop, has_threads: bool) -> bool:
        # A temporary that each iteration has to itself would be shared under a new order, and cost the threads.
        is_parallel = nest.kind != "for" and self.is_long(nest)
        if not (is_parallel and self.private_temporaries(nest)) and len(every(Loop, nest)) <= _MOST_LOOPS:
            with self.attempts.trying("the search for an order", nest):
                try:
                    return self.reorder(nest, has_threads)
                except Refused as refusal:
                    text = f"{describe(nest)} keeps its order: {refusal}"
                    self.attempts.remark(self.attempts.nest_of(nest), text, is_obstacle=True)
        changed = [self.nest(inner, has_threads or is_parallel) for inner in outermost_loops(nest)]
        return any(changed)

    def is_long(self, loop: Loop) -> bool:
        return not is_short(loop, self.attempts.containers)

    def private_temporaries(self, loop: Loop) -> list[str]:
        context = self.attempts.context
        owned = {name for scope in every(Sequence, loop) for name in scope.locals} | context.liveness.private_to(loop)
        return [name for each in every(Loop, loop) for name in handed_between_parts(each, context) if name in owned]

    def reorder(self, nest: Loop, has_threads: bool) -> bool:
        attempts, name = self.attempts, self.attempts.nest_of(nest)
        try:
            with solver(BUDGET):
                model = Model(nest, attempts.context)
                if len(model.units) > _MOST_UNITS:
                    raise Refused(f"it has more than {_MOST_UNITS} statements")
                for loop in (loop for unit in model.units for loop in every(Loop, unit.body) if self.is_long(loop)):
                    raise Refused(f"{describe(loop)} has a jump or a range that is not affine, or stands in a branch")
                plan = find_order(model, self.target, has_threads)
        except TooHard:
            raise Refused("isl found no better order within its limits") from None
        if not plan.gains or (walks_small_blocks(nest, attempts.containers) and not _stays_outermost(plan)):
            return False
        if not attempts.apply(AffineSchedule(nest, spell_orders(plan.orders))):
            raise Refused(attempts.refusal)
        for gain in plan.gains:
            attempts.remark(name, gain)
        return True

    def is_tied(self, nest: Loop) -> bool:
        """Whether its deepest statements would gain from an order other than the one that they are written in."""
        containers = self.attempts.program.containers
        return is_dense(nest, containers, depth=2) or any(
            each.loops[-1].kind == "for" or each.cost_innermost(each.loops[-1], containers) >= FAR // 2
            for each in deepest(nest, containers)
        )

    def expand_temporaries(self, nest: Loop) -> bool:
        """From the inside out, for each loop that is parallel once it has no temporaries."""
        attempts, start = self.attempts, self.attempts.state
        for loop_id in [loop.id for loop in every(Loop, nest) if not is_innermost(loop) and self.is_long(loop)][::-1]:
            before, loop = attempts.state, attempts.context.loop(loop_id)
            tying = self.tying(loop)
            if not tying or any(len(attempts.program.containers[name].shape) >= _LARGEST_RANK for name in tying):
                continue
            is_done = all(attempts.apply(ExpandTemporary(attempts.context.loop(loop_id), name)) for name in tying)
            if is_done and not concurrency(attempts.context.loop(loop_id), attempts.context.dependences).obstacle:
                attempts.remark(
                    attempts.nest_of(loop), f"gave each iteration of loop {loop.var} its own {', '.join(tying)}"
                )
            else:
                attempts.state = before
        if attempts.state is start:
            return False
        attempts.apply(Parallelize(attempts.context.loop(nest.id)))
        return True

    def tying(self, loop: Loop) -> list[str]:
        """The temporaries that the parts of the body hand to each other, and the arrays that it owns."""
        context, containers = self.attempts.context, self.attempts.program.containers
        owned = {name for scope in _own_scopes(loop.body) for name in scope.locals if containers[name].shape}
        handed = handed_between_parts(loop, context)
        return sorted(owned.union(name for name in handed if loop.var not in _subscripts(loop, name)))


def _stays_outermost(plan: Plan) -> bool:
    return all(names(order.times[0]) == {unit.frames[0].atom} for unit, order in plan.orders.items())


def _parallel_nests(body: Sequence) -> int:
    return sum(loop.kind != "for" and not is_innermost(loop) for loop in every(Loop, body))


def _own_scopes(sequence: Sequence) -> list[Sequence]:
    return [
        sequence,
        *(each for child in sequence.children if isinstance(child, Sequence) for each in _own_scopes(child)),
    ]


def _subscripts(loop: Loop, name: str) -> set[str]:
    return names(*(ref for node in walk(loop) for expr in expressions(node) for ref in refs(expr) if ref.name == name))
