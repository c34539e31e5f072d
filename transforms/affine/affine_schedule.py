from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Self

from sdfgtool.analysis.presburger import TooHard, solver
from sdfgtool.errors import Refused
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.nodes import Loop, Node, Program
from sdfgtool.ir.tree import children, every, outermost_loops, splice, written
from sdfgtool.transforms.loops.legality import reproven
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class AffineSchedule(Step):
    """Runs the statements of a nest in any affine order that keeps their dependences: tiled, skewed or in wavefronts.

    The order has an entry for each run of statements between the nest's loops, under the id of its first one, as in
    `7: i // 32, k, 0, j; 9: i // 32, k, 1, j`. Instances run sorted by these expressions, which may add, multiply and
    divide by numbers, and take `sign`. `i // 4, jam(i % 4), j` unrolls four rows into the loop over j wherever all four
    exist, and keeps their operands in registers. The new loops are parallel maps where that is proven.
    """

    nest: Loop
    order: Annotated[str, "for each statement, what its instances are sorted by"]

    RESULTS = {"loops": "the new outermost loops"}

    def apply(self, context: Context) -> Outcome:
        # These load isl, which listing the steps should not wait for.
        from sdfgtool.transforms.affine.generation import generate
        from sdfgtool.transforms.affine.legality import carried
        from sdfgtool.transforms.affine.model import BUDGET, Model
        from sdfgtool.transforms.affine.orders import read_orders
        from sdfgtool.transforms.affine.timetable import timetable

        draft, model = Draft(context.program), Model.of(self.nest, context)
        if not model.units:
            raise Refused("it does nothing")
        orders = read_orders(self.order, model)
        try:
            # Each part has a budget of its own, so that the verdict is the same whichever are remembered.
            with solver(BUDGET):
                conflicts = model.conflicts()
            with solver(BUDGET):
                table = timetable(model, orders)
                dependences = carried(table.slots, conflicts)
            with solver(BUDGET):
                statements = generate(model, table, dependences, draft)
        except TooHard:
            raise Refused("the order is too intricate to be proven right in a few seconds") from None
        program = draft.finish(splice(context.program.body, self.nest.id, statements, tuple(model.hoisted)))
        loops = outermost_loops(draft.sequence(statements))
        return Outcome(
            _with_true_maps(program, written(self.nest) - {each.var for each in every(Loop, self.nest)}),
            selections={"loops": [loop.id for loop in loops]},
        )

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        """None: finding an order is the work of `optimize`."""
        return []


def _writing(node: Node, scalars: set[str]) -> Iterator[Loop]:
    for child in children(node):
        if not scalars.isdisjoint(written(child)):
            if isinstance(child, Loop):
                yield child
            yield from _writing(child, scalars)


def _with_true_maps(program: Program, changed: frozenset[str]) -> Context:
    """Under the new conditions, a read may seem to miss its write. The scalar is then no longer private to any map."""
    context, scalars = Context(program), {name for name in changed if not program.containers[name].shape}
    doubtful = [
        loop.id
        for loop in _writing(program.body, scalars)
        if loop.kind != "for" and scalars & written(loop.body) - context.liveness.private_to(loop) - {*loop.reductions}
    ]
    return reproven(program, doubtful) if doubtful else context
