from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import floor_div, maximum, poly, product, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Ref, names, op
from sdfgtool.ir.nodes import Block, Loop, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import expressions, splice
from sdfgtool.transforms.loops.legality import require_all_iterations, require_movable_range, require_same_side
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class MapCollapse(Step):
    """Joins perfectly nested rectangular loops into one, which is a map if they all were."""

    loop: Loop
    count: Annotated[int, "the loops to join"] = 2

    RESULTS = {"loop": "the joined loop"}

    def apply(self, context: Context) -> Outcome:
        chain = perfect_chain(self.loop)
        if not 2 <= self.count <= len(chain):
            raise Refused(
                f"count is {self.count}, but must lie between 2 and the depth of its perfect nest, {len(chain)}"
            )
        loops = chain[: self.count]
        require_all_iterations(loops[-1])
        for inner in loops[1:]:
            require_movable_range(inner)
            require_same_side(self.loop, inner)
            if outer := names(*expressions(inner)) & {loop.var for loop in loops}:
                raise Refused(f"the range of loop {inner.var} depends on {min(outer)}")

        draft = Draft(context.program)
        var = draft.declare(draft.numbered_name(f"{self.loop.var}_collapsed"), DType.int64)
        (loop_id, body_id), block_id = draft.loop_ids(), draft.child_id()
        trips = [maximum(trip_count(loop.start, loop.stop, loop.step), 0) for loop in loops]
        assignments = []
        for level, loop in enumerate(loops):
            position = floor_div(Ref(var), product(trips[level + 1 :])).expr()
            position = op("mod", position, trips[level]) if level else position
            value = widened((poly(position) * loop.step + loop.start).expr(), draft.containers)
            assignments.append(Tasklet(Ref(loop.var), value, id=draft.private_id()))
        body = loops[-1].body
        body = replace(
            body, id=body_id, children=(Block(tuple(assignments), "assignments", id=block_id), *body.children)
        )
        joined = replace(
            self.loop, id=loop_id, var=var, start=ZERO, stop=product(trips).expr(), step=ONE, body=body, unroll=False
        )
        reductions = tuple(dict.fromkeys(name for loop in loops for name in loop.reductions))
        if any(loop.kind == "for" for loop in loops):
            joined = replace(joined, kind="for", schedule="sequential", reductions=())
        elif reductions:
            joined = replace(joined, kind="reduce", reductions=reductions)
        program = draft.finish(splice(context.program.body, self.loop.id, [joined]))
        return Outcome(Context(program), {"loop": loop_id})
