from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import direction, maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Expr, Ref
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import splice
from sdfgtool.transforms.loops.legality import require_all_iterations, require_size
from sdfgtool.transforms.step import Context, Outcome, Step

_LARGEST_STEP = 2**40  # Leaves room in 64 bits for what later steps add to the range.


@dataclass(frozen=True)
class LoopTiling(Step):
    """Splits a loop into tiles of `tile_size` iterations; the last may be shorter.

    A new loop runs over the tiles, and takes a map's schedule with it. The order of iterations stays as it was.
    """

    loop: Loop
    tile_size: Annotated[int, "the iterations in a tile"]

    RESULTS = {"outer": "the loop over tiles", "inner": "the loop within a tile"}
    SUGGESTED = {"tile_size": 32}

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        require_size("tile_size", self.tile_size)
        require_all_iterations(loop)
        tiles = tile_loop(loop, self.tile_size, draft)
        inner = replace(loop, start=Ref(tiles.var), stop=tile_end(loop, tiles))
        inner = inner if loop.kind == "reduce" or loop.schedule == "auto" else replace(inner, schedule="sequential")
        tiles = replace(tiles, body=replace(tiles.body, children=(inner,)))
        program = draft.finish(splice(context.program.body, loop.id, [tiles]))
        return Outcome(Context(program), {"outer": tiles.id, "inner": loop.id})


def tile_loop(loop: Loop, size: int, draft: Draft) -> Loop:
    """A loop over the first iteration of each tile, with an empty body."""
    step = poly(loop.step) * size
    if any(abs(factor) > _LARGEST_STEP for factor in step.terms.values()):
        raise Refused(f"tiles of {size} make the step of loop {loop.var} so large that its range could overflow")
    var = draft.declare(draft.numbered_name(f"{loop.var}_tile"), DType.int64)
    loop_id, body_id = draft.loop_ids()
    return replace(loop, id=loop_id, var=var, step=step.expr(), body=Sequence((), id=body_id))


def tile_end(loop: Loop, tiles: Loop) -> Expr:
    return (minimum if direction(loop.step) > 0 else maximum)(poly(Ref(tiles.var)) + tiles.step, loop.stop)


@dataclass(frozen=True)
class MultiLevelTiling(Step):
    """Tiles a loop, and then tiles each tile."""

    loop: Loop
    tile_size: Annotated[int, "the iterations in a large tile"]
    tile_size_2: Annotated[int, "the iterations in a small tile"]

    RESULTS = {
        "outer": "the loop over large tiles",
        "middle": "the loop over small ones",
        "inner": "the loop within one",
    }
    SUGGESTED = {"tile_size": 64, "tile_size_2": 8}

    def apply(self, context: Context) -> Outcome:
        large = LoopTiling(self.loop, self.tile_size).apply(context)
        small = LoopTiling(large.context.loop(self.loop.id), self.tile_size_2).apply(large.context)
        results = {"outer": large.results["outer"], "middle": small.results["outer"], "inner": self.loop.id}
        return Outcome(small.context, results)
