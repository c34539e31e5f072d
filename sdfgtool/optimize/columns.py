"""Proposes to take a dimension that many nests share in blocks, outermost."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise, takewhile
from math import prod

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.analysis.work import operations
from sdfgtool.ir.algebra import Poly, evaluate, poly
from sdfgtool.ir.assumptions import as_assumed
from sdfgtool.ir.expr import Expr, names, parts, refs
from sdfgtool.ir.lowered import MOST_LANES
from sdfgtool.ir.nodes import Loop, Node, Sequence, While
from sdfgtool.ir.tree import children, describe, every, ids_in, is_innermost, outermost_loops, path_to
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize import search
from sdfgtool.optimize.attempts import Attempts
from sdfgtool.optimize.freeing import privatize_temporaries, unflatten_loops, unswitch_loops
from sdfgtool.optimize.shapes import has_high_reuse
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.regions.block_columns import BlockColumns
from sdfgtool.transforms.regions.independence import Region
from sdfgtool.transforms.regions.uses import Use

_MOST_SEEDS = 12
_USUAL_EXTENT = 100  # Of the levels, if they are not known.
_BLOCKS_PER_THREAD = 4
_SHORTEST_STREAM = 1024  # Bytes in a row. With fewer, the prefetchers hardly get started.


def free_columns(attempts: Attempts, target: Target) -> None:
    privatize_temporaries(attempts)
    unswitch_loops(attempts)


def block_columns(attempts: Attempts, target: Target) -> None:
    if any(_repeated_maps(attempts.program.body, attempts.containers)):
        before = attempts.state
        unflatten_loops(attempts)
        unflattened = attempts.state.steps
        _block_regions(attempts, target)
        if unflattened is not before.steps and attempts.state.steps is unflattened:
            attempts.state = before


def _block_regions(attempts: Attempts, target: Target) -> None:
    tried: set[int] = set()
    for _ in range(_MOST_SEEDS):
        seeds = (loop for loop in _repeated_maps(attempts.program.body, attempts.containers) if loop.id not in tried)
        if not (seed := max(seeds, key=operations, default=None)):
            return
        tried.add(seed.id)
        if not (region := _widest_region(attempts, seed)):
            continue
        tried.update(region.alignment.loops)
        if not _may_gain(region, target):
            continue
        candidates = {
            f"blocks of {size} columns": partial(_block, attempts, region, size, target.is_gpu)
            for size in _sizes(region, target)
        }
        known = ids_in(attempts.program.body)
        if search.compete(attempts, target, seed, candidates):
            tried.update(ids_in(attempts.program.body) - known if target.is_gpu else ())  # A copy stays as it is.
            tried.update(loop.id for node in region.statements for loop in every(Loop, node))


def _repeated_maps(node: Node, containers: Containers, is_repeated: bool = False) -> Iterator[Loop]:
    """The long maps inside long sequential loops. Without such a loop, fusion does as well as blocks."""
    for child in children(node):
        if not isinstance(child, Loop) or is_short(child, containers):
            yield from _repeated_maps(child, containers, is_repeated or isinstance(child, While))
        elif child.kind == "for":
            yield from _repeated_maps(child, containers, is_repeated=True)
        elif not child.is_scheduled:
            yield from (*[child] * is_repeated, *_repeated_maps(child, containers, is_repeated))


def _widest_region(attempts: Attempts, seed: Loop) -> Region | None:
    """In the outermost sequence that has one, but within a map that has the threads."""
    path = path_to(attempts.program.body, seed.id)
    loops = [node for node in path if isinstance(node, Loop | While)]
    maps = list(takewhile(lambda loop: isinstance(loop, Loop) and loop.kind == "map", loops[:-1]))
    threaded = [loop for loop in maps if isinstance(loop, Loop) and not is_short(loop, attempts.containers)]
    for home, holder in pairwise(path_to(threaded[-1], seed.id) if threaded else path):
        statements = home.children if isinstance(home, Sequence) and holder is not seed else ()
        while statements:
            region = Region(attempts.context, statements, seed)
            if not (obstacles := region.obstacles()):
                return region
            ids = [each.id for each in statements]
            at, start, stop = ids.index(holder.id), 0, len(ids)
            for obstacle in obstacles:
                first, last = (ids.index(region.statements[end].id) for end in obstacle[:2])
                if last > at:
                    stop = min(stop, last)
                elif first < at:
                    start = max(start, first + 1)
            statements = statements[start:stop] if stop - start < len(ids) else ()
    return None


def _may_gain(region: Region, target: Target) -> bool:
    """A dense nest alone needs tiles of its own, and the rows of a gather are best taken whole."""
    alignment, containers = region.alignment, region.containers
    if len(alignment.loops) < 2 or evaluate(region.condition, target.sizes) == 0:
        return False
    whole = Sequence(region.statements, id=0)
    if not any(loop.id in alignment.loops for loop in _repeated_maps(whole, containers)):
        return False
    if any(_is_gather(use, region) for name in region.changed for use in region.uses.get(name, ())):
        return False
    has_temporaries = any(len(region.arrays[name].shape) > 1 for name in region.confined & alignment.places.keys())
    return has_temporaries or not any(has_high_reuse(nest, containers) for nest in outermost_loops(whole))


def _is_gather(use: Use, region: Region) -> bool:
    """Whether a long map other than the columns' picks the element through an index."""
    indices = [ref for part in parts(use.ref) for ref in refs(part) if not ref.is_scalar]
    maps = (loop for loop in use.loops if loop.kind == "map" and loop.id not in region.alignment.loops)
    return any(loop.var in names(*indices) and not is_short(loop, region.containers) for loop in maps)


def _sizes(region: Region, target: Target) -> list[int]:
    """The fewest columns that keep the lanes and the memory busy, and the most that the second cache holds."""
    machine, containers = target.machine, region.containers
    if target.is_gpu:
        return [1]

    def known(extent: Poly | Expr) -> int | None:
        return evaluate(as_assumed(extent, containers).expr(), target.sizes)

    column_bytes, streams = 0, []
    for name, (dimension, _) in region.alignment.places.items():
        array = region.arrays[name]
        others = [known(each) if each else None for at, each in enumerate(array.shape) if at != dimension]
        column_bytes += array.dtype.size * prod(each or _USUAL_EXTENT for each in others)
        if others and name not in region.confined and known(array.strides[dimension]) == 1:
            streams.append(array.dtype.size)
    inner = every(Loop, region.seed.body)
    has_other_maps = any(each.kind == "map" and not is_short(each, containers) for each in inner)
    fewest = _SHORTEST_STREAM // max(streams) if streams else 1 if has_other_maps else MOST_LANES
    most = max(machine.second_cache // max(column_bytes, 1), fewest)
    columns = known(poly(region.seed.stop) - region.seed.start)
    sizes = [fewest, most] if columns is None else [most, fewest]
    if columns is not None:
        for_threads = max(columns // (_BLOCKS_PER_THREAD * machine.threads), min(fewest, MOST_LANES))
        sizes = [min(size, for_threads) for size in sizes]
    return list(dict.fromkeys(1 << size.bit_length() - 1 for size in sizes))


def _is_innermost(region: Region) -> bool:
    """Whether the lanes will mostly go across the columns."""
    loops = region.alignment.loops.values()
    return 2 * sum(operations(loop) for loop in loops if is_innermost(loop)) > sum(map(operations, loops))


def _block(attempts: Attempts, region: Region, size: int, is_gpu: bool) -> None:
    step = BlockColumns(
        region.seed, region.given[0], region.given[-1], size, _is_innermost(region) and not is_gpu, is_gpu
    )
    gone = [attempts.nest_of(node) for node in region.statements]
    if outcome := attempts.apply(step):
        attempts.merge_remarks(gone, nest := attempts.nest_of(attempts.context.loop(outcome.results["outer"])))
        attempts.remark(nest, f"took the columns of {describe(region.seed)} in blocks of {size}")
