from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import direction, poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, const, names, op, operands_of
from sdfgtool.ir.nodes import If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import clone, widened, with_counter
from sdfgtool.ir.tree import expressions, splice
from sdfgtool.transforms.loops.band import nested
from sdfgtool.transforms.loops.legality import loaded_size, require_copyable, require_movable_range
from sdfgtool.transforms.loops.perfect_nests import perfect_chain
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class LoopPeeling(Step):
    """Separates full tiles, whose loops then have constant bounds, from partial ones.

    It takes a loop within a tile, and each such loop that is perfectly nested in it.
    """

    loop: Loop
    predicate: Annotated[bool, "whether to make only one version, with constant bounds and a test in its body"] = False

    RESULTS = {"full": "the outermost loop for full tiles", "partial": "the outermost loop for the others"}

    def apply(self, context: Context) -> Outcome:
        tiles: list[_Tile] = []
        for loop in perfect_chain(self.loop):
            tile = _Tile.of(loop)
            if tile is None or names(*expressions(loop)) & {each.loop.var for each in tiles}:
                break
            if tiles:
                require_movable_range(loop)
            tiles.append(tile)
        if not tiles:
            raise Refused(
                "it is no loop within a tile, whose end is the nearer of a constant distance and another bound"
            )
        if not self.predicate:
            require_copyable(self.loop)
        draft = Draft(context.program)
        peeled_id, peeler = draft.child_id(), _Peeler(tiles, draft)
        peeled: Statement
        if self.predicate:
            versions = [peeler.constant_nest(guarded=True)]
            peeled = Sequence((versions[0],), id=peeled_id)
        else:
            full_id, full = draft.next_id(), peeler.constant_nest(guarded=False)
            partial_id = draft.next_id()
            rest = peeler.original_nest() if context.program.transitions else peeler.constant_nest(guarded=True)
            is_full = peeler.all_inside([const(tile.size - 1) for tile in tiles])
            peeled = If(
                (is_full, TRUE), (Sequence((full,), id=full_id), Sequence((rest,), id=partial_id)), id=peeled_id
            )
            versions = [full, rest]
        if array := loaded_size(draft):
            raise Refused(f"the size of {array} would depend on the array that a loop takes its start from")
        program = draft.finish(splice(context.program.body, self.loop.id, [peeled]))
        return Outcome(Context(program), {"full": versions[0].id, "partial": versions[-1].id})


@dataclass(frozen=True)
class _Tile:
    """A loop of at most `size` iterations, which `limits` can cut short."""

    loop: Loop
    size: int
    limits: list[Expr]

    @staticmethod
    def of(loop: Loop) -> _Tile | None:
        stops = operands_of("min" if direction(loop.step) > 0 else "max", loop.stop)
        lengths = {stop: trip_count(loop.start, stop, loop.step).constant for stop in stops}
        sizes = [length for length in lengths.values() if length is not None]
        limits = [stop for stop, length in lengths.items() if length is None]
        return _Tile(loop, min(sizes), limits) if sizes and limits and min(sizes) > 0 else None

    def value(self, position: Expr) -> Expr:
        return (poly(position) * self.loop.step + self.loop.start).expr()


class _Peeler:
    def __init__(self, tiles: list[_Tile], draft: Draft) -> None:
        self.tiles, self.draft = tiles, draft

    def all_inside(self, positions: list[Expr]) -> Expr:
        tests = [
            op("lt" if direction(tile.loop.step) > 0 else "gt", tile.value(position), limit)
            for tile, position in zip(self.tiles, positions, strict=True)
            for limit in tile.limits
        ]
        return widened(reduce(partial(op, "and"), tests), self.draft.containers)

    def headers(self) -> tuple[list[Loop], list[Sequence]]:
        ids = [self.draft.loop_ids() for _ in self.tiles]
        loops = [replace(tile.loop, id=loop_id) for tile, (loop_id, _) in zip(self.tiles, ids, strict=True)]
        return loops, [Sequence((), id=body_id) for _, body_id in ids]

    def original_nest(self) -> Loop:
        loops, bodies = self.headers()
        return nested(loops, [*bodies[:-1], clone(self.tiles[-1].loop.body, bodies[-1].id, self.draft)])

    def constant_nest(self, guarded: bool) -> Loop:
        draft, (loops, bodies) = self.draft, self.headers()
        guard_id, body_id = (draft.child_id(), draft.next_id()) if guarded else (0, bodies[-1].id)
        body = clone(self.tiles[-1].loop.body, body_id, draft)
        for tile in self.tiles:
            body = with_counter(body, tile.loop.var, tile.value(Ref(tile.loop.var)), draft)
        if guarded:
            guard = If((self.all_inside([Ref(loop.var) for loop in loops]),), (body,), id=guard_id)
            body = replace(bodies[-1], children=(guard,))
        loops = [
            replace(loop, start=ZERO, stop=const(tile.size), step=ONE)
            for loop, tile in zip(loops, self.tiles, strict=True)
        ]
        return nested(loops, [*bodies[:-1], body])
