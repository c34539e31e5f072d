"""Runs a pipeline in strips of rows. This is split tiling, so nothing is computed twice and arrays may be updated.

strip 0           strip 1
| 0 0 0 0 0 0 0 0 | 0 0 0 0 0 0 0 0 |     First each strip, row by row, takes all stages as far as its own rows allow.
| . 1 1 1 1 1 1 . | . 1 1 1 1 1 1 . |     Then the seams get what is left (.), stage by stage. The two ends together
| . . 2 2 2 2 . . | . . 2 2 2 2 . . |     are seam 0, which also has the boundary code, so that may be periodic.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sdfgtool.analysis.accesses import Access
from sdfgtool.ir.algebra import Poly, floor_div, maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, names, op
from sdfgtool.ir.nodes import If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import clone, widened, with_counter
from sdfgtool.transforms.storage.folding import Fold, declare_buffer, folded, plan_fold
from sdfgtool.transforms.storage.pipeline import Pipeline, Stage


@dataclass(frozen=True)
class TimeTile:
    """Up to `runs` iterations of a loop, from `first` on. Each starts with the `prelude`, which sets scalars."""

    loop: Loop
    first: Ref
    runs: int
    prelude: list[Statement]


class Strips:
    def __init__(
        self, pipeline: Pipeline, most: int, arrays: Iterable[str], draft: Draft, tile: TimeTile | None
    ) -> None:
        self.pipeline, self.most, self.draft, self.tile = pipeline, most, draft, tile
        self.runs = tile.runs if tile else 1
        self.run = poly(Ref(tile.loop.var)) - tile.first if tile else poly(0)
        self.folds: dict[str, Fold] = {name: plan_fold(pipeline, name, self.runs, draft) for name in arrays}
        self.kept = max((fold.rows for fold in self.folds.values()), default=0)
        for name, fold in self.folds.items():
            declare_buffer(pipeline, name, fold, pipeline.high - pipeline.low - most * (self.kept + 1), draft)
        self.rows = poly(maximum(pipeline.high - pipeline.low, 0))
        self.count, self.height, self.taller = map(self.scalar, ("strips", "strip_height", "taller_strips"))
        self.gap = self.scalar("rows_saved") if self.folds else poly(0)

    def scalar(self, name: str) -> Poly:
        return poly(Ref(self.draft.declare(name, DType.int64)))

    def set(self, target: Poly, value: Poly | Expr) -> Statement:
        (name,) = names(target.expr())
        return self.draft.assignment(Ref(name), widened(poly(value).expr(), self.draft.containers))

    def loop(self, var: Poly, start: Poly | Expr, stop: Poly | Expr, body: Iterable[Statement]) -> Loop:
        (counter,) = names(var.expr())
        loop_id, body_id = self.draft.loop_ids()
        source = next(iter(self.pipeline.stages.values())).code.source
        inside = Sequence(tuple(body), id=body_id)
        return Loop(counter, poly(start).expr(), poly(stop).expr(), inside, id=loop_id, source=source)

    def when(self, condition: Expr, body: Iterable[Statement]) -> If:
        return If(
            (widened(condition, self.draft.containers),), (self.draft.sequence(body),), id=self.draft.private_id()
        )

    def cut(self, number: Poly) -> Poly:
        """The position at which that strip starts."""
        return number * self.height + minimum(number, self.taller) + self.pipeline.low

    def sizes(self) -> list[Statement]:
        """Strips are so tall that two seams have no row in common. An even number is easier to share out."""
        pipeline, stages, later = self.pipeline, self.pipeline.stages.values(), self.runs - 1
        least = max(each.inset for each in stages) + max(each.lag for each in stages) + 1
        least += later * (pipeline.inset_per_run + pipeline.lag_per_run)
        least += max(map(pipeline.reach, pipeline.arrays), default=0)
        return [
            self.set(self.count, maximum(minimum(floor_div(self.rows, 2 * least) * 2, self.most), 1)),
            self.set(self.height, floor_div(self.rows, self.count)),
            self.set(self.taller, self.rows - self.height * self.count),
            *([self.set(self.gap, maximum(self.height - self.kept, 0))] if self.folds else []),
        ]

    def phases(self) -> tuple[Loop, Loop]:
        strips, seams = self.strips(), self.seams()
        seams = replace(seams, body=clone(seams.body, seams.body.id, self.draft))
        return strips, seams

    def side_by_side(self, var: Poly, body: Iterable[Statement]) -> Loop:
        reductions, loop = self.pipeline.reductions, self.loop(var, ZERO, self.count, body)
        return replace(
            loop, kind="reduce" if reductions else "map", schedule="auto", reductions=reductions, proven=True
        )

    def in_each_run(self, statements: list[Statement]) -> list[Statement]:
        if not (tile := self.tile):
            return statements
        stop = minimum(poly(tile.first) + tile.runs, tile.loop.stop)
        return [self.loop(poly(Ref(tile.loop.var)), tile.first, stop, [*tile.prelude, *statements])]

    def margins(self, stage: Stage) -> tuple[Poly, Poly]:
        return self.run * self.pipeline.inset_per_run + stage.inset, self.run * self.pipeline.lag_per_run + stage.lag

    def strips(self) -> Loop:
        strip, front = self.scalar("strip"), self.scalar("front")
        low, high = self.cut(strip), self.cut(strip + 1)
        stages: list[Statement] = []
        for stage in self.pipeline.stages.values():
            (inset, lag), position, skips = self.margins(stage), self.scalar("row"), {}
            for access, offset in stage.offsets.items():
                if fold := self.folds.get(access.ref.name):
                    row = position + offset
                    turned = floor_div(maximum(row - low - fold.head, 0), fold.window) * fold.window
                    is_in_tail = op("ge", row.expr(), (high - fold.tail).expr())
                    skips[access] = strip * self.gap + op("select", is_in_tail, self.gap.expr(), turned.expr())
            body = self.at_position(stage, position, skips)
            if stage.spot:
                body = [self.when(op("eq", position.expr(), stage.spot.expr()), body)]
            stages.append(self.loop(position, maximum(front - lag, low + inset), front - lag + 1, body))
        return self.side_by_side(strip, [self.loop(front, low, high, self.in_each_run(stages))])

    def seams(self) -> Loop:
        seam, pipeline = self.scalar("seam"), self.pipeline
        is_ends, all_saved = op("eq", seam.expr(), ZERO), self.count * self.gap
        parts: list[Statement] = []
        for statement in pipeline.statements:
            if stage := pipeline.stages.get(statement.id):
                parts.append(self.in_seam(stage, seam))
            else:
                code = folded(
                    statement, pipeline, self.folds, lambda a, _: all_saved * (a in pipeline.at_far_end), self.draft
                )
                parts.append(self.when(is_ends, [code]))
        return self.side_by_side(seam, self.in_each_run(parts))

    def in_seam(self, stage: Stage, seam: Poly) -> Statement:
        """Seam 0 has all positions before the first strip's and after the last one's."""
        (inset, lag), is_ends = self.margins(stage), op("eq", seam.expr(), ZERO)
        first, end = (self.cut(seam) - lag).expr(), (self.cut(seam) + inset).expr()
        far_end = poly(maximum(self.rows - lag, inset)) + self.pipeline.low

        def body(position: Poly, is_far: Expr) -> list[Statement]:
            skip = poly(op("select", is_far, (self.count * self.gap).expr(), (seam * self.gap).expr()))
            return self.at_position(stage, position, {a: skip for a in stage.offsets if a.ref.name in self.folds}, seam)

        if stage.spot:
            spot = stage.spot.expr()
            is_far = op("and", is_ends, op("ge", spot, far_end.expr()))
            is_near = op("and", op("or", is_ends, op("ge", spot, first)), op("lt", spot, end))
            return self.when(op("or", is_far, is_near), body(stage.spot, is_far))
        at, position = self.scalar("at"), self.scalar("row")
        is_far = op("lt", at.expr(), ZERO)  # It then counts back from the stage's end.
        start = op("select", is_ends, minimum(far_end - stage.length, 0), first)
        wrap = self.set(position, at + op("select", is_far, stage.length.expr(), ZERO))
        return self.loop(at, start, minimum(end, stage.length), [wrap, *body(position, is_far)])

    def skip_by_row(self, access: Access, row: Expr, seam: Poly) -> Poly:
        """For a subscript that may have wrapped around to the other end."""
        name = access.ref.name
        head_end = self.pipeline.arrays[name].origin + self.pipeline.low + self.folds[name].head
        is_far = op("and", op("eq", seam.expr(), ZERO), op("ge", row, head_end.expr()))
        return poly(op("select", is_far, (self.count * self.gap).expr(), (seam * self.gap).expr()))

    def at_position(
        self, stage: Stage, position: Poly, skips: dict[Access, Poly], seam: Poly | None = None
    ) -> list[Statement]:
        scalars = {value: self.scalar("skip") for value in dict.fromkeys(skips.values())}

        def skip(access: Access, row: Expr) -> Poly:
            return self.skip_by_row(access, row, seam) if seam and access in stage.detours else scalars[skips[access]]

        code = folded(stage.code, self.pipeline, self.folds, skip, self.draft)
        loop = code if isinstance(code, Loop) and not stage.spot else None
        # `with_counter` changes the layouts of the body's own arrays, so each phase needs its own.
        body = clone(loop.body if loop else self.draft.sequence([code]), self.draft.private_id(), self.draft)
        if loop:
            body = with_counter(body, loop.var, (stage.start + position).expr(), self.draft)
        return [*(self.set(scalar, value) for value, scalar in scalars.items()), body]
