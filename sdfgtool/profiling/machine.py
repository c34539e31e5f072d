"""This machine's roofline: the highest rates of arithmetic and of memory traffic, measured once and then cached."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import orjson

from sdfgtool.backends.interface import Code, compiling_backend
from sdfgtool.errors import RunFailed
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.cache import cache_folder
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.threads import thread_count

FORMAT, VERSION = "sdfgtool-machine", 1
_CPUS = Path("/sys/devices/system/cpu")
_SECONDS = 0.12  # For each peak.
_LEAST_BEYOND_CACHES = 256 << 20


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

    @property
    def gbytes_per_s(self) -> float:
        return self.levels[-1].gbytes_per_s

    def peak_gflops(self, element_bytes: int = 8) -> float:
        """A CPU's vector holds twice as many float32, and narrower types are computed as that."""
        return self.gflops if element_bytes > 4 else self.gflops_float32 or 2 * self.gflops

    def level_for(self, working_set: float) -> Level:
        """The first that can hold so many bytes."""
        return next(each for each in self.levels if each.capacity_bytes is None or working_set <= each.capacity_bytes)


def cached_machine() -> Machine | None:
    """What was measured earlier with this CPU and this number of threads, if anything. It takes no time."""
    return read_machine(_cache_file())


def read_machine(file: Path) -> Machine | None:
    try:
        stored = orjson.loads(file.read_bytes())["machine"]
        return Machine(**stored | {"levels": tuple(Level(**level) for level in stored["levels"])})
    except (OSError, ValueError, KeyError, TypeError):
        return None


def this_machine() -> Machine:
    return cached_machine() or measure_machine()


def measure_machine() -> Machine:
    """Takes about a second and a C++ compiler, and replaces what is cached."""
    from sdfgtool.runtime.isolation import in_child

    code = Code("peaks", "", Path(__file__).with_name("peaks.cpp").read_text(), ".cpp", "")
    library = compile_library(code, compiling_backend("cpu").toolchain(code, None))
    return store_machine(in_child(lambda: _measured(library)), _cache_file())


def store_machine(machine: Machine, file: Path) -> Machine:
    write_atomically(file, orjson.dumps({"format": FORMAT, "version": VERSION, "machine": machine}))
    return machine


def cpu_name() -> str:
    found = re.search(r"^model name\s*:\s*(.*\S)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def _measured(library: Path) -> Machine:
    import ctypes

    peaks = ctypes.CDLL(str(library))
    peaks.flops_per_second.restype = peaks.bytes_per_second.restype = ctypes.c_double
    seconds, threads = ctypes.c_double(_SECONDS), min(thread_count(), len(os.sched_getaffinity(0)))

    def level(name: str, capacity: int | None, working_set: int) -> Level:
        if not (rate := peaks.bytes_per_second(threads, ctypes.c_int64(max(working_set // threads, 4096)), seconds)):
            raise RunFailed("there is not enough memory to measure its bandwidth")
        return Level(name, capacity, rate / 1e9)

    levels, inner = [], 0
    for number, capacity in _capacities(threads).items():
        if capacity > 2 * inner:  # Otherwise no working set lies mostly in this cache.
            levels.append(level(f"L{number}", capacity, min(capacity // 2, 4 * inner or capacity)))
            inner = capacity
    levels.append(level("memory", None, max(4 * inner, _LEAST_BEYOND_CACHES)))
    return Machine(cpu_name(), threads, peaks.flops_per_second(threads, seconds) / 1e9, tuple(levels))


def _capacities(threads: int) -> dict[int, int]:
    """For each level of cache, the bytes that so many threads can have."""
    caches: dict[int, dict[str, int]] = defaultdict(dict)
    for cpu in os.sched_getaffinity(0):
        for folder in (_CPUS / f"cpu{cpu}" / "cache").glob("index*"):
            if (folder / "size").exists() and (folder / "type").read_text().strip() != "Instruction":
                size = int((folder / "size").read_text().strip().removesuffix("K")) << 10
                caches[int((folder / "level").read_text())][(folder / "shared_cpu_list").read_text()] = size
    return {number: sum(list(caches[number].values())[:threads]) for number in sorted(caches)}


def _cache_file() -> Path:
    """Machines that share a home folder keep apart by their CPU."""
    cpu = re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return cache_file_for(cpu, len(os.sched_getaffinity(0)), thread_count())


def cache_file_for(*identity: object) -> Path:
    return cache_folder() / f"machine-{hashlib.sha256(repr((VERSION, *identity)).encode()).hexdigest()[:16]}.json"
