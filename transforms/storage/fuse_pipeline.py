from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, Ref, const, names, op
from sdfgtool.ir.nodes import If, Loop, Node, Sequence, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, flatten, owned_by, path_to, splice, touched, written
from sdfgtool.transforms.fusion.edits import disowned, without_unused
from sdfgtool.transforms.fusion.neighbours import Stretch, lines, stretch
from sdfgtool.transforms.graph.start_values import with_start_values
from sdfgtool.transforms.step import Context, Outcome, Step
from sdfgtool.transforms.storage.folding import foldable
from sdfgtool.transforms.storage.pipeline import Pipeline, depth, is_sweep, split_prelude
from sdfgtool.transforms.storage.strips import Strips, TimeTile
from sdfgtool.transforms.storage.transients import users

_MOST = 1 << 12
_RESULTS = {"strips": "the map over the strips", "seams": "the map over the seams between them"}


@dataclass(frozen=True)
class FusePipeline(Step):
    """Runs the sweeps from role 0 to role 1 in one pass over the rows, with their transients in rolling buffers.

    Each sweep trails the earlier ones by as many rows as it needs of them. The rows are cut into strips, which run side
    by side, and what is left at the seams between them runs afterwards. So nothing is computed twice, and arrays may be
    updated in place. Between the sweeps may stand updates of the first and last 16 rows, periodic ones too, of any
    columns, and of single rows or points. Sweeps may reduce into scalars. A transient whose values stay in the pipeline
    keeps a few rows for each strip.
    """

    first: Loop
    last: Loop
    strips: Annotated[int, "the most strips; there are fewer if they would be too thin"] = 8
    least_points: Annotated[int, "on a grid with fewer, the sweeps run as before; 0 for no such check"] = 0

    RESULTS = _RESULTS

    def apply(self, context: Context) -> Outcome:
        _require_count("strips", self.strips)
        if not 0 <= self.least_points < 1 << 62:
            raise Refused(f"least_points is {self.least_points}, but must lie between 0 and 2**62")
        (between, prelude, pipeline), draft = self.pipeline(context), Draft(context.program)
        _require_host(around := [*path_to(context.program.body, between.holder.id)[:-1], between.holder])
        strips = Strips(pipeline, self.strips, foldable(pipeline, around, context.program), draft, None)
        phases = strips.phases()
        scope = replace(draft.sequence([*strips.sizes(), *phases]), locals=_buffers(strips))
        if not self.least_points:
            return _outcome(between.replaced([*prelude, scope]), strips, phases, context)
        inside = {each.id for each in pipeline.statements}
        own = tuple(name for name in strips.folds if not any(users(context.program.body, name, inside)))
        is_large = widened(op("ge", pipeline.points().expr(), const(self.least_points)), draft.containers)
        bodies = scope, replace(draft.sequence(pipeline.statements), locals=own)
        either = If((is_large, TRUE), bodies, id=draft.child_id())
        root = disowned(between.replaced([*prelude, hole := draft.sequence([])]), set(own))
        return _outcome(splice(root, hole.id, [either]), strips, phases, context)

    def pipeline(self, context: Context) -> tuple[Stretch, list[Statement], Pipeline]:
        """With the statements that can run ahead of it."""
        if self.first.id == self.last.id:
            raise Refused("a pipeline needs two loops")
        between = stretch(context, self.first, self.last)
        deepest = max(map(depth, between.statements))
        small = {each.id for each in between.statements if depth(each) < deepest}
        live = _live_among(between.statements, context)
        prelude, rest = split_prelude(between.statements, small, live, context.program.containers)
        return between, prelude, Pipeline(rest, context.program, live)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        sweeps = (
            [each for each in line if isinstance(each, Loop) and is_sweep(each)] for line in lines(context.program.body)
        )
        return [cls(*pair) for line in sweeps for pair in pairwise(line)]


@dataclass(frozen=True)
class TilePipeline(Step):
    """FusePipeline on the whole body of a time loop, with several time steps in each pass over the rows.

    Unlike TimeTiling, it takes boundary updates between the sweeps, runs on threads, and folds transients.
    """

    time: Loop
    steps: Annotated[int, "the time steps in one pass"] = 4
    strips: Annotated[int, "the most strips; there are fewer if they would be too thin"] = 8

    RESULTS = _RESULTS

    def apply(self, context: Context) -> Outcome:
        _require_count("steps", self.steps)
        _require_count("strips", self.strips)
        time, draft, body = self.time, Draft(context.program), flatten(self.time.body)
        _require_host(around := [*path_to(context.program.body, time.id), body])
        prelude, pipeline = pipeline_of(time, context)
        first = Ref(draft.declare(f"{time.var}_tile", DType.int64))
        tile = TimeTile(time, first, self.steps, prelude)
        strips = Strips(pipeline, self.strips, foldable(pipeline, around, context.program), draft, tile)
        phases = strips.phases()
        arrays = tuple(name for name in body.locals if draft.containers[name].shape)
        inside = Sequence(phases, arrays + _buffers(strips), id=body.id)
        tiles = Loop(first.name, time.start, time.stop, inside, const(self.steps), id=time.id, source=time.source)
        return _outcome(splice(context.program.body, time.id, [*strips.sizes(), tiles]), strips, phases, context)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        loops = every(Loop, context.program.body)
        return [cls(each) for each in loops if each.kind == "for" and any(map(is_sweep, flatten(each.body).children))]


def pipeline_of(time: Loop, context: Context) -> tuple[list[Statement], Pipeline]:
    """The statements that work out the scalars of a time step, which can be repeated anywhere, and all the others."""
    containers, body = context.program.containers, flatten(time.body)
    if time.step != ONE or may_fail(time.stop):
        raise Refused("it must count up by 1, to an end that loads and divides nothing")
    changed = {name for name in written(body) if containers[name].shape}
    private = context.liveness.private_to(time)
    repeatable = {
        each.id
        for each in body.children
        if written(each) <= private and changed.isdisjoint(touched(each, containers)) and not depth(each)
    }
    live = _live_among(body.children, context)
    prelude, rest = split_prelude(body.children, repeatable, live, containers)
    varying = frozenset((time.var,)).union(*map(written, prelude))
    for name in body.locals:
        if containers[name].storage == "stream" or names(*containers[name].layout_exprs) & written(time):
            raise Refused(f"{name} is a stream, or its size changes from step to step")
    pipeline = Pipeline(rest, context.program, live, varying)
    used = frozenset[str]().union(*(touched(each, containers) for each in prelude))
    for name in sorted(name for each in rest for name in written(each) & used):
        raise Refused(f"{name} is used at the start of each step, and changed in it")
    return prelude, pipeline


def _live_among(statements: Iterable[Statement], context: Context) -> frozenset[str]:
    liveness = context.liveness
    return frozenset().union(*(liveness.before[each.id] | liveness.after[each.id] for each in statements))


def _require_count(name: str, count: int) -> None:
    if not 1 <= count <= _MOST:
        raise Refused(f"{name} is {count}, but must lie between 1 and {_MOST}")


def _require_host(around: Iterable[Node]) -> None:
    if any(isinstance(node, Loop) and runs_on_gpu(node) for node in around):
        raise Refused("it runs on a GPU")


def _buffers(strips: Strips) -> tuple[str, ...]:
    return tuple(fold.buffer for fold in strips.folds.values())


def _outcome(body: Sequence, strips: Strips, phases: tuple[Loop, Loop], context: Context) -> Outcome:
    originals = (name for each in strips.pipeline.statements for name in owned_by(each))
    body = without_unused(body, [*strips.folds, *originals], strips.draft)
    layouts = (expr for name in _buffers(strips) for expr in strips.draft.containers[name].layout_exprs)
    body = with_start_values(body, [strips.pipeline.points().expr(), *layouts], context, strips.draft)
    return Outcome(Context(strips.draft.finish(body)), {"strips": phases[0].id, "seams": phases[1].id})
