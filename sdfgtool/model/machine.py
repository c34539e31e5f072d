"""What is known of a computer. It is plain data, so it can be saved on one and planned for on another."""

from __future__ import annotations

import os
import platform
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sdfgtool.model.cpus import thread_count

_CPUS, _CPU_INFO = Path("/sys/devices/system/cpu"), Path("/proc/cpuinfo")
_GIGAHERTZ = 3.0
_USUAL_CACHES = {1: 32 << 10, 2: 512 << 10, 3: 4 << 20}  # For each thread.
# Bytes that a core moves in a cycle. The first cache gives two vectors.
_SECOND_CACHE_RATE, _LAST_CACHE_RATE, _MEMORY_RATE = 32, 20, 7
_CORES_THAT_FILL_THE_BUS = 8


@dataclass(frozen=True)
class Level:
    """A cache with its size over all the cores in use, or the memory, which has no `capacity_bytes`."""

    name: str
    capacity_bytes: int | None
    gbytes_per_s: float


@dataclass(frozen=True)
class Machine:
    """`gflops` is for float64, on all `threads`. The `levels` go from the first cache to the memory.

    A GPU has 0 `threads`, only the level of its memory, and a peak of its own for float32.
    """

    name: str
    threads: int
    gflops: float
    levels: tuple[Level, ...]
    gflops_float32: float | None = None
    vector_bytes: int = 32
    registers: int = 16
    gigahertz: float = _GIGAHERTZ

    @property
    def gbytes_per_s(self) -> float:
        return self.levels[-1].gbytes_per_s

    @property
    def first_cache(self) -> int:
        """The bytes that each thread has of it."""
        return self._share_of(0)

    @property
    def second_cache(self) -> int:
        return self._share_of(1)

    def _share_of(self, at: int) -> int:
        sizes = [level.capacity_bytes for level in self.levels if level.capacity_bytes]
        return sizes[min(at, len(sizes) - 1)] // self.threads

    def streaming_rate(self, threads: float) -> float:
        """What so many threads get from the memory, in GB/s."""
        return self.gbytes_per_s * _streams(threads) / _streams(self.threads)

    def peak_gflops(self, element_bytes: int = 8) -> float:
        """A CPU's vector holds twice as many float32, and narrower types are computed as that."""
        return self.gflops if element_bytes > 4 else self.gflops_float32 or 2 * self.gflops

    def level_for(self, working_set: float) -> Level:
        """The first that can hold so many bytes."""
        return next(each for each in self.levels if each.capacity_bytes is None or working_set <= each.capacity_bytes)


def _streams(threads: float) -> float:
    """A few cores fill the bus, and larger CPUs have wider ones."""
    return min(threads, max(_CORES_THAT_FILL_THE_BUS, threads / 4))


def usual_cpu(
    name: str = "a typical CPU",
    threads: int = 4,
    caches: Mapping[int, int] | None = None,
    vector_bytes: int = 32,
    registers: int = 16,
) -> Machine:
    """With the rates that such a CPU usually has. `caches` has the bytes of each level, over all the threads."""
    caches = caches or {number: size * threads for number, size in _USUAL_CACHES.items()}
    rates = {1: 2 * vector_bytes, 2: _SECOND_CACHE_RATE}
    levels = [
        Level(f"L{number}", size, rates.get(number, _LAST_CACHE_RATE) * threads * _GIGAHERTZ)
        for number, size in sorted(caches.items())
    ]
    levels.append(Level("memory", None, _MEMORY_RATE * _streams(threads) * _GIGAHERTZ))
    gflops = threads * _GIGAHERTZ * vector_bytes / 2  # Two fused multiply-adds in a cycle.
    return Machine(name, threads, gflops, tuple(levels), None, vector_bytes, registers)


def this_machine() -> Machine:
    """As the system describes it. Nothing is measured, so it is the same each time."""
    return _described(min(thread_count(), len(cpus := os.sched_getaffinity(0))), frozenset(cpus))


@cache
def _described(threads: int, cpus: frozenset[int]) -> Machine:
    flags = set(re.findall(r"\b(?:avx512f|avx2|asimd|sse2)\b", cpu_info()) or ["avx2"])
    vector_bytes = 64 if "avx512f" in flags else 32 if "avx2" in flags else 16
    name = found[1] if (found := re.search(r"^model name\s*:\s*(.*\S)", cpu_info(), re.M)) else platform.machine()
    registers = 32 if flags & {"avx512f", "asimd"} else 16
    return usual_cpu(name, threads, _capacities(threads, cpus), vector_bytes, registers)


@cache
def cpu_info() -> str:
    return _CPU_INFO.read_text() if _CPU_INFO.exists() else ""


def _capacities(threads: int, cpus: frozenset[int]) -> dict[int, int]:
    """For each level of cache, the bytes that so many threads can have."""
    caches: dict[int, dict[str, int]] = defaultdict(dict)
    for cpu in sorted(cpus):
        for folder in (_CPUS / f"cpu{cpu}" / "cache").glob("index*"):
            if (folder / "size").exists() and (folder / "type").read_text().strip() != "Instruction":
                size = int((folder / "size").read_text().strip().removesuffix("K")) << 10
                caches[int((folder / "level").read_text())][(folder / "shared_cpu_list").read_text()] = size
    return {number: sum(list(caches[number].values())[:threads]) for number in sorted(caches)}
