from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Ref, const, names
from sdfgtool.ir.nodes import Loop, Node, Sequence
from sdfgtool.ir.tree import describe, expressions, flatten, splice, written
from sdfgtool.transforms.loops.band import nested
from sdfgtool.transforms.loops.interleaving import lead, require_interleavable
from sdfgtool.transforms.loops.legality import require_movable_range, require_size
from sdfgtool.transforms.loops.perfect_nests import NestStep
from sdfgtool.transforms.loops.tiling import tile_end, tile_loop
from sdfgtool.transforms.step import Context, Outcome


@dataclass(frozen=True)
class TimeTiling(NestStep):
    """Does several time steps of a stencil on one slab of space while that is in cache.

    The body must be a series of sweeps. Each sweep, and each later time step, lags behind by as much as its dependences
    need. Only the outermost dimension of space is cut.
    """

    time: Loop
    time_tile_size: Annotated[int, "the time steps done on a slab"] = 8
    tile_size: Annotated[int, "the thickness of a slab"] = 16

    RESULTS = {"outer": "the loop over groups of time steps", "slabs": "the loop over slabs", "time": "the time loop"}

    def apply(self, context: Context) -> Outcome:
        require_size("time_tile_size", self.time_tile_size)
        require_size("tile_size", self.tile_size)
        body = flatten(self.time.body)
        sweeps = [_sweep(child, self.time) for child in body.children]
        if self.time.step != ONE or not sweeps:
            raise Refused("it must count up by 1, around at least one loop")
        require_interleavable(sweeps, context)
        # Time steps will overlap, so they share the arrays that each had for itself; the analysis must know that.
        if sized := [
            name for name in body.locals if names(*context.program.containers[name].layout_exprs) & written(self.time)
        ]:
            raise Refused(f"the size of {sized[0]} changes from step to step")
        if streams := [name for name in body.locals if context.program.containers[name].storage == "stream"]:
            raise Refused(f"the stream {streams[0]} starts empty in each step")
        time = replace(self.time, body=replace(body, locals=()), kind="for", schedule="sequential", reductions=())
        shared = Context(replace(context.program, body=splice(context.program.body, time.id, [time], body.locals)))
        lags, skew = _lags(sweeps, len(shared.dependences.accesses.entries[time.id][0].frames), shared)

        draft = Draft(shared.program)
        groups = tile_loop(time, self.time_tile_size, draft)
        var = draft.declare(draft.numbered_name("slab"), DType.int64)
        slabs_id, slabs_body = draft.loop_ids()
        first = minimum(*(poly(sweep.start) + lag for sweep, lag in zip(sweeps, lags, strict=True)))
        end = maximum(
            *(
                poly(sweep.stop) + lag + skew * (self.time_tile_size - 1)
                for sweep, lag in zip(sweeps, lags, strict=True)
            )
        )
        slabs = Loop(
            var, first, end, Sequence((), id=slabs_body), const(self.tile_size), id=slabs_id, source=time.source
        )
        front = poly(Ref(var)) - (poly(Ref(time.var)) - Ref(groups.var)) * skew
        parts = tuple(
            replace(
                sweep, start=maximum(front - lag, sweep.start), stop=minimum(front - lag + self.tile_size, sweep.stop)
            )
            for sweep, lag in zip(sweeps, lags, strict=True)
        )
        steps = replace(time, start=Ref(groups.var), stop=tile_end(time, groups))
        nest = nested([groups, slabs, steps], [groups.body, slabs.body, replace(time.body, children=parts)])
        program = draft.finish(splice(shared.program.body, time.id, [nest]))
        return Outcome(Context(program), {"outer": groups.id, "slabs": slabs_id, "time": time.id})


def _sweep(child: Node, time: Loop) -> Loop:
    if not isinstance(child, Loop) or child.step != ONE:
        raise Refused(f"its body has {describe(child)}, which is not a loop that counts up by 1")
    if changing := names(*expressions(child)) & written(time):
        raise Refused(f"the range of {describe(child)} changes with {min(changing)}")
    require_movable_range(child)
    return child


def _lags(sweeps: list[Loop], depth: int, context: Context) -> tuple[list[int], int]:
    """How far each sweep trails the first, and each time step the one before, so that no dependence points back."""
    lags: list[int] = []
    for sweep in sweeps:
        needs = [(lag, lead(context, earlier, sweep, depth + 1)) for earlier, lag in zip(sweeps, lags, strict=False)]
        lags.append(max((lag + ahead for lag, ahead in needs if ahead is not None), default=0))
    skews = [
        ahead + source_lag - sink_lag
        for (source, source_lag), (sink, sink_lag) in product(zip(sweeps, lags, strict=True), repeat=2)
        if (ahead := lead(context, source, sink, depth, later=True)) is not None
    ]
    return lags, max([0, *skews])
