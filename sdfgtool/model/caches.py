"""From the memory that loops touch to their traffic at each level of cache, and from that to seconds."""

from __future__ import annotations

from math import ceil, prod
from typing import NamedTuple

from sdfgtool.model.footprints import Footprint
from sdfgtool.model.machine import Machine

_OVERLAP = 2  # Times that run side by side are added up as this norm.
# What the start of a run of bytes costs until the prefetcher has caught up, in bytes, from the second cache outwards.
_JUMP_BYTES = (96, 128, 224)


class Phase(NamedTuple):
    """An innermost loop, a library node, or other statements between loops, over all of their runs.

    `traffic` has the bytes that come from each level beyond the first. `threads` counts those that are busy on average,
    and `waiting` is the cycles that go into starting and joining them.
    """

    node: int
    cycles: float
    traffic: tuple[float, ...]
    threads: float = 1
    waiting: float = 0

    def times(self, runs: float) -> Phase:
        traffic = tuple(each * runs for each in self.traffic)
        return Phase(self.node, self.cycles * runs, traffic, self.threads, self.waiting * runs)


class Time(NamedTuple):
    seconds: float = 0
    for_memory: float = 0  # The part of them in which the traffic is the limit.


class Caches:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.no_traffic = machine, (0.0,) * (len(machine.levels) - 1)

    def time(self, phase: Phase) -> Time:
        machine = self.machine
        cycle, cores = 1e-9 / machine.gigahertz, phase.threads / machine.threads
        rates = [level.gbytes_per_s * 1e9 * cores for level in machine.levels[1:]]
        rates[-1] = machine.streaming_rate(phase.threads) * 1e9
        computing = phase.cycles * cycle / phase.threads
        moving = sum((moved / rate) ** _OVERLAP for moved, rate in zip(phase.traffic, rates, strict=True))
        seconds = (computing**_OVERLAP + moving) ** (1 / _OVERLAP)
        return Time(seconds + phase.waiting * cycle, seconds * (moving > computing**_OVERLAP))

    def traffic(self, footprint: Footprint) -> tuple[float, ...]:
        totals, count = footprint.totals, len(self.machine.levels) - 1
        return tuple(
            totals.moved + totals.jumps * each for each in (*(_JUMP_BYTES[:-1] * count)[: count - 1], _JUMP_BYTES[-1])
        )

    def reusing(self, phases: list[Phase], kept: Footprint, fetched: Footprint, share: float = 1) -> list[Phase]:
        """Each cache that can hold what is `kept` brings in only what is `fetched`, in this `share` of the runs."""
        threads = max((phase.threads for phase in phases), default=1)
        needed, factors = max(kept.totals.held / ceil(threads), kept.totals.crowded / ceil(threads)), []
        for at, (level, least) in enumerate(zip(self.machine.levels, self.traffic(fetched), strict=False)):
            hits = min(max((1.3 - needed * self.machine.threads / (level.capacity_bytes or 1)) / 0.7, 0), 1)
            total = sum(phase.traffic[at] for phase in phases)
            factors.append(1 - hits * (1 - min(share * least / total, 1)) if total else 1)
        return _scaled(phases, factors)

    def side_by_side(
        self, phases: list[Phase], single: Footprint, depth: int, width: float
    ) -> tuple[list[Phase], Footprint]:
        """So many iterations go through the inner loops together, and share the cache lines there."""
        together = single.swept(depth, width)
        pairs = zip(self.traffic(together), self.traffic(single), strict=True)
        return _scaled(phases, [min(both / (width * one), 1) if one else 1 for both, one in pairs]), together


def _scaled(phases: list[Phase], factors: list[float]) -> list[Phase]:
    """With less traffic at each level."""
    if min(factors, default=1) == 1:
        return phases
    return [each._replace(traffic=tuple(map(prod, zip(each.traffic, factors, strict=True)))) for each in phases]
