"""Fuses the last sweep of an iteration with the first of the next, where both go through the same array."""

from __future__ import annotations

from functools import partial

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.ir.nodes import Loop
from sdfgtool.ir.tree import describe, every, flatten, is_innermost, mentioned, written
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.search import compete
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.fusion.joining import ranges_agree
from sdfgtool.transforms.fusion.map_fusion import MapFusion
from sdfgtool.transforms.loops.rotation import LoopRotation


def fuse_across_iterations(attempts: Attempts, target: Target) -> None:
    for loop_id in [
        loop.id for loop in every(Loop, attempts.program.body) if loop.kind == "for" and not loop.is_scheduled
    ]:
        if (loop := attempts.loop(loop_id)) and _is_candidate(loop, attempts):
            compete(attempts, target, loop, {"rotation": partial(_rotate, loop, attempts)})


def _is_candidate(loop: Loop, attempts: Attempts) -> bool:
    """Two sweeps that only a reduction keeps apart. Without one, the search for an order does better."""
    sweeps = [child for child in flatten(loop.body).children if isinstance(child, Loop)]
    if len(sweeps) < 2 or is_short(loop, attempts.containers):
        return False
    first, last = sweeps[0], sweeps[-1]
    if (first.kind, last.kind) != ("reduce", "map") or is_short(first, attempts.containers):
        return False
    shared = {name for name in written(last) & mentioned(first) if attempts.containers[name].shape}
    return bool(shared) and is_innermost(first) and is_innermost(last) and ranges_agree(last, first)


def _rotate(loop: Loop, attempts: Attempts) -> None:
    before, nest = attempts.state, attempts.nest_of(loop)
    if rotated := attempts.apply(LoopRotation(loop)):
        last, following = (attempts.context.loop(rotated.results[role]) for role in ("last", "next"))
        if attempts.apply(MapFusion(last, following)) and attempts.context.loop(last.id).kind != "for":
            attempts.remark(nest, f"fused {describe(last)} with {describe(following)} of the next iteration")
            return
    attempts.state = before
