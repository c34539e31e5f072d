"""How large the tiles of a band are, for the caches, and its jams, for the registers."""

from __future__ import annotations

from itertools import product
from math import prod

from sdfgtool.analysis.work import operations
from sdfgtool.ir.algebra import poly
from sdfgtool.ir.nodes import Block
from sdfgtool.optimize.band import Band
from sdfgtool.optimize.target import Target
from sdfgtool.optimize.traffic import FAR

_SHORTEST_TILE = 12
_TRANSPOSED_BYTES = 256  # The side of a tile that is read by rows and written by columns.
_LAST_CACHE_SHARE = 8  # What a core can count on in the shared cache, as a multiple of its second one.
_MOST_PIECES = 8  # Of a row, for many threads.
_LARGEST_JAM = 400  # In the units of `operations`.


def row_length(band: Band, target: Target, is_shared: bool) -> int:
    """Prefetchers like long rows, but where the threads share them out there must be enough of them."""
    pieces = min(max(target.machine.threads, 1), _MOST_PIECES) if is_shared else 1
    return max(target.choices.row_bytes // band.traffic.element // pieces, 2)


def tile_lengths(band: Band, target: Target, has_threads: bool) -> dict[int, int]:
    """For the loops along which data is used again, and that the cache would not hold. Empty if tiles gain nothing."""
    long = [at for at in band.all if band.is_long(at)]
    times = [at for at in long if band.is_time(at)]
    if len(long) < 2 or band.lanes not in long or band.lanes in times or not target.choices.tile:
        return {}
    if times and len(long) == 2 and band.is_complete:  # A stretch of one row can stay in the first cache.
        return {
            times[0]: 8 * target.choices.time_tile,
            band.lanes: target.machine.first_cache // 2 // band.traffic.footprint({}),
        }
    if not (tiled := _swept_again(band, long) if times else _used_again(band, long, has_threads)):
        return _transposing(band, long)
    row = row_length(
        band, target, not has_threads and len(long) > 2 and [at for at in long if band.is_free(at)] == [band.lanes]
    )
    lengths = dict.fromkeys(tiled, target.choices.tile) | dict.fromkeys(times, target.choices.time_tile)
    lengths |= {band.lanes: row} if band.lanes in tiled else {}
    is_whole = band.lanes in tiled and band.is_complete
    flexible = [at for at in tiled if at not in times and at != band.lanes]
    while flexible and _footprint(band, lengths, times) > target.machine.second_cache * (
        1 if is_whole else _LAST_CACHE_SHARE
    ):
        if lengths[longest := max(flexible, key=lengths.__getitem__)] <= _SHORTEST_TILE:
            break
        lengths[longest] //= 2
    fits = all((band.axes[at].trips or 1 << 30) <= length for at, length in lengths.items() if at not in times)
    return {} if fits else lengths


def _swept_again(band: Band, long: list[int]) -> list[int]:
    """With three dimensions of space, rows are short enough to stay whole."""
    return long if len(long) <= 3 else [at for at in long if at != band.lanes]


def _used_again(band: Band, long: list[int], has_threads: bool) -> list[int]:
    traffic, lanes = band.traffic, band.axes[band.lanes]
    depth = band.rest.freedom(band.leader) - sum(axis.is_short for axis in band.axes)
    reusing = [at for at in long if at != band.lanes and traffic.saving(band.axes[at], lanes)]
    has_high_reuse = depth >= 2 and traffic.rank < len(band.leader.loops) and (depth >= 3 or traffic.rank == 1)
    if not has_high_reuse or (band.is_complete and not reusing):
        # Where no loop is parallel, the tiles on a diagonal still are.
        is_serial = band.is_complete and depth == 2 and not any(map(band.is_parallel, long))
        return long if is_serial and not has_threads and not any(band.split(band.rest, at) for at in long) else []
    others = sorted(set(long) - {band.lanes}, key=lambda at: (at not in reusing, -at))
    return sorted([band.lanes, *others[:2]])


def _transposing(band: Band, long: list[int]) -> dict[int, int]:
    """Where no innermost loop suits all accesses, a small square keeps the lines of those that it does not suit."""
    lanes = band.axes[band.lanes]
    for at in set(long) - {band.lanes} if band.is_complete and band.traffic.stride_cost(lanes) >= FAR else ():
        pairs = zip(band.axes[at].strides, lanes.strides, strict=True)
        if any(
            own == poly(1) and (far is None or abs(far.constant or FAR * bool(far.terms)) >= FAR) for own, far in pairs
        ):
            return dict.fromkeys((at, band.lanes), _TRANSPOSED_BYTES // band.traffic.element)
    return {}


def _footprint(band: Band, lengths: dict[int, int], times: list[int]) -> int:
    traffic, lanes = band.traffic, band.axes[band.lanes]
    box = {lanes: traffic.trips(lanes)} | {band.axes[at]: length for at, length in lengths.items() if at not in times}
    beyond: int = traffic.trips(lanes) ** band.rest.freedom(band.leader, band.hyperplanes)
    return beyond * traffic.footprint(box)


def jam_factors(band: Band, target: Target) -> dict[int, int]:
    """The loops to unroll into the innermost one: to share its loads, or to overlap its chains of dependences."""
    traffic, axes, lanes, most = band.traffic, band.axes, band.axes[band.lanes], target.choices.copies
    others = [at for at in band.all if at != band.lanes and band.moves(at) and not band.is_time(at)]
    cost = operations(band.leader.body)
    if not others or lanes.is_short or not all(isinstance(child, Block) for child in band.leader.body.children):
        return {}
    if band.is_recurrence(band.lanes):
        streams = len({access.ref.name for access in traffic.accesses})
        factor = min(6 if streams <= 2 else 4, most, _LARGEST_JAM // cost)
        return {others[-1]: factor} if factor > 1 and band.is_long(others[-1]) else {}
    if band.alone(band.lanes).carries(band.hyperplanes[band.lanes]):
        return {}
    short = {at: axes[at].trips or 1 for at in others if axes[at].is_short}
    short = short if prod(short.values()) <= most else {}
    reusing = [at for at in others if band.is_long(at) and traffic.saving(axes[at], lanes)][-2:]

    def loads(factors: dict[int, int]) -> float:
        by_axis = {axes[at]: factor for at, factor in factors.items()}
        return traffic.memory_operations(lanes, by_axis) + prod(factors.values()) / 200

    sizes = (1, 2, 3, 4, 8) if len(reusing) == 1 and traffic.rank == 1 else (1, 2, 3, 4)
    choices = (dict(zip(reusing, each, strict=True)) | short for each in product(sizes, repeat=len(reusing)))
    best = min((each for each in choices if prod(each.values()) <= most), key=loads)
    is_worth_it = loads(best) < 0.7 * loads({}) and cost * prod(best.values()) <= _LARGEST_JAM
    return {at: factor for at, factor in best.items() if factor > 1} if is_worth_it else {}
