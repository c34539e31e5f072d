from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, Ref
from sdfgtool.ir.nodes import Loop, Sequence
from sdfgtool.ir.tree import (
    describe,
    effects_in,
    every,
    expressions,
    flatten,
    map_bodies,
    mentioned,
    only_inner_loop,
    path_to,
    rewrite,
    splice,
    written,
)
from sdfgtool.transforms.loops.interleaving import lead, require_interleavable
from sdfgtool.transforms.loops.legality import reproven
from sdfgtool.transforms.step import Context, Outcome, Step

_DOUBLE_BUFFER_IDS = 27  # What docc's buffers for one overwritten array take. None are needed here.


@dataclass(frozen=True)
class TileFusion(Step):
    """Joins two adjacent tiled loops, so that each tile is consumed right after it is produced.

    Where the consumer reads beyond its tile, the producer computes that halo too. If computing it twice would change
    a result, the producer runs ahead of the consumer instead.
    """

    producer: Loop
    consumer: Loop

    RESULTS = {"outer": "the joint loop over tiles", "producer": "the first loop in it", "consumer": "the second"}

    def apply(self, context: Context) -> Outcome:
        program, tiles = context.program, (self.producer, self.consumer)
        if (self.producer.id, self.consumer.id) not in _neighbours(program.body):
            raise Refused(f"{describe(self.consumer)} does not follow it directly")
        if (self.producer.start, self.producer.step) != (self.consumer.start, self.consumer.step):
            raise Refused("the two loops differ in their start or their tile size")
        producer, consumer = map(_point_loop, tiles)
        require_interleavable(list(tiles), context)
        depth = len(context.dependences.accesses.entries[self.producer.id][0].frames)
        radius = max(lead(context, producer, consumer, depth) or 0, 0)
        size = poly(self.producer.step).constant or 0

        draft = Draft(program)
        var = draft.declare(draft.numbered_name(self.producer.var), DType.int64)
        tile, start = poly(Ref(var)), self.producer.start
        arrays = {name for name in written(consumer) & mentioned(producer) if program.containers[name].shape}
        if radius == 0 or (not arrays and _is_repeatable(producer, context)):
            first_tile, starts = start, [tile.expr(), tile.expr()]
        else:
            first_tile = (poly(start) + (-radius // size) * size).expr()
            starts = [maximum(tile + radius, start), maximum(tile, start)]
        stops = [minimum(tile + size + radius, self.producer.stop), minimum(tile + size, self.consumer.stop)]
        outer_id, outer_body = draft.loop_ids()
        parts = []
        for loop, first, stop in zip((producer, consumer), starts, stops, strict=True):
            loop_id, body_id = draft.loop_ids()
            parts.append(replace(loop, id=loop_id, start=first, stop=stop, body=replace(loop.body, id=body_id)))
        draft.last_id += _DOUBLE_BUFFER_IDS * len(arrays - written(producer))
        stop = maximum(self.producer.stop, self.consumer.stop)
        fused = Loop(
            var,
            first_tile,
            stop,
            Sequence(tuple(parts), id=outer_body),
            self.producer.step,
            id=outer_id,
            source=producer.source,
        )

        # Whatever either loop owned in its own state must now outlive both.
        common = [
            node
            for node, other in zip(*(path_to(program.body, each.id) for each in tiles), strict=False)
            if node is other
        ][-1]
        assert isinstance(common, Sequence)
        body = _replaced(program.body, flatten(common))
        body = splice(splice(body, self.consumer.id, []), self.producer.id, [fused])
        # The producer's range now reaches into the next tile, of which a map within one tile promised nothing.
        doubtful = [parts[0].id] if radius and self.producer.kind != "map" else []
        results = {"outer": outer_id, "producer": parts[0].id, "consumer": parts[1].id}
        return Outcome(reproven(draft.finish(body), doubtful), results)

    @classmethod
    def candidates(cls, context: Context) -> Iterable[Self]:
        pairs = [(context.loop(first), context.loop(second)) for first, second in _neighbours(context.program.body)]
        return [cls(first, second) for first, second in pairs if ONE not in (first.step, second.step)]


def _neighbours(root: Sequence) -> list[tuple[int, int]]:
    """The ids of loops between which nothing runs."""
    pairs = (pair for sequence in every(Sequence, root) for pair in pairwise(flatten(sequence).children))
    return list(dict.fromkeys((a.id, b.id) for a, b in pairs if isinstance(a, Loop) and isinstance(b, Loop)))


def _replaced(root: Sequence, sequence: Sequence) -> Sequence:
    def swap(each: Sequence) -> Sequence:
        return sequence if each.id == sequence.id else each

    return swap(rewrite(root, lambda node: [swap(node) if isinstance(node, Sequence) else map_bodies(node, swap)]))


def _point_loop(tiles: Loop) -> Loop:
    inner, size = only_inner_loop(tiles), poly(tiles.step).constant or 0
    header = (Ref(tiles.var), minimum(poly(Ref(tiles.var)) + size, tiles.stop), ONE)
    if inner is None or size < 2 or tuple(expressions(inner)) != header or tiles.var in mentioned(inner.body):
        raise Refused(f"{describe(tiles)} is not a loop over tiles around one loop that counts up by 1 through each")
    return inner


def _is_repeatable(loop: Loop, context: Context) -> bool:
    """Whether running an iteration once more, later, changes nothing."""
    if "outside" in effects_in(loop):
        return False
    accesses, private = context.dependences.accesses, {inner.id for inner in every(Loop, loop)}
    shared = [access for access in accesses.by_loop[loop.id] if access.private_to not in private]
    reads, writes = ({access.ref.name for access in shared if access.is_write == kind} for kind in (False, True))
    around_tiles = len(accesses.entries[loop.id][0].frames) - 1
    return not reads & writes and context.dependences.lead(loop, loop, around_tiles) in (None, 0)
