from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from sdfgtool.errors import Refused
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, is_innermost, only_inner_loop, outermost_loops
from sdfgtool.transforms.loops.band import require_extensible, tile_band
from sdfgtool.transforms.loops.legality import require_all_iterations, require_size
from sdfgtool.transforms.loops.perfect_nests import NestStep, separate
from sdfgtool.transforms.step import Context, Outcome


@dataclass(frozen=True)
class TileNest(NestStep):
    """Tiles a whole nest, with the tile loops outermost and the loop of unit stride innermost.

    It first distributes loops wherever that makes perfect nests. Then it tiles each run of nested loops whose order is
    free, and names each loop that had to stay outside such a run.
    """

    nest: Loop
    tile_size: Annotated[int, "the iterations in a tile, for each loop but the innermost"] = 16
    inner_tile_size: Annotated[int, "the same for the innermost loop, which needs long runs for its vector code"] = 192

    RESULTS = {"reusing": "the loops, each around an innermost one, that update the same elements again and again"}

    def apply(self, context: Context) -> Outcome:
        require_size("tile_size", self.tile_size)
        require_size("inner_tile_size", self.inner_tile_size)
        separated = separate(context, self.nest)
        tiler = _Tiler(self, separated.context, separated.obstacles)
        for loop_id in separated.loops:
            tiler.tile(tiler.context.loop(loop_id), is_whole_nest=is_innermost(self.nest))
        if not tiler.has_tiled:
            raise Refused("; ".join(tiler.reasons) or "its loops are no longer than one tile")
        return Outcome(tiler.context, selections={"reusing": tiler.reusing}, notes=tuple(tiler.reasons))


class _Tiler:
    def __init__(self, step: TileNest, context: Context, inseparable: dict[int, str]) -> None:
        self.step, self.context, self.inseparable = step, context, inseparable
        self.has_tiled = False
        self.reasons: list[str] = []
        self.reusing: list[int] = []

    def tile(self, loop: Loop, is_whole_nest: bool = False) -> None:
        band, obstacle = self.longest_band(loop)
        if len(band) > 1 or (is_whole_nest and not obstacle):
            tiled, reusing = tile_band(band, self.context, self.step.tile_size, self.step.inner_tile_size)
            self.has_tiled |= tiled is not self.context
            self.context = tiled
            self.reusing += reusing
        elif obstacle:
            self.reasons.append(f"left {describe(loop)} alone, since {obstacle}")
        for inner in outermost_loops(band[-1]):
            self.tile(inner)

    def longest_band(self, loop: Loop) -> tuple[list[Loop], str | None]:
        """The loops from this one inwards whose order is free, and what ends them."""
        band = [loop]
        try:
            require_all_iterations(loop)
            while inner := only_inner_loop(band[-1]):
                require_extensible(band, inner, self.context)
                band.append(inner)
        except Refused as refusal:
            return band, str(refusal)
        if is_innermost(band[-1]):
            return band, None
        reason = self.inseparable.get(band[-1].id)
        return band, f"its body cannot be distributed: {reason}" if reason else "its body is not one loop alone"
