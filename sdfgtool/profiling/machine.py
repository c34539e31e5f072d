"""This machine's roofline: the highest rates of arithmetic and of memory traffic, measured once and then cached."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from sdfgtool.backends.interface import Code, compiling_backend
from sdfgtool.errors import RunFailed, SdfgError
from sdfgtool.formats.machines import VERSION, load_machine, write_machine
from sdfgtool.model.cpus import thread_count
from sdfgtool.model.machine import Level, Machine, cpu_info, this_machine
from sdfgtool.runtime.atomic import write_atomically
from sdfgtool.runtime.cache import cache_folder
from sdfgtool.runtime.compiler import compile_library

_SECONDS = 0.12  # For each peak.
_LEAST_BEYOND_CACHES = 256 << 20


def cached_machine() -> Machine | None:
    """What was measured earlier with this CPU and this number of threads, if anything. It takes no time."""
    return read_machine(_cache_file())


def read_machine(file: Path) -> Machine | None:
    try:
        return load_machine(file)
    except (OSError, SdfgError):
        return None


def measured_machine() -> Machine:
    return cached_machine() or measure_machine()


def measure_machine() -> Machine:
    """Takes about a second and a C++ compiler, and replaces what is cached."""
    from sdfgtool.runtime.isolation import in_child

    code = Code("peaks", "", Path(__file__).with_name("peaks.cpp").read_text(), ".cpp", "")
    library = compile_library(code, compiling_backend("cpu").toolchain(code, None))
    return store_machine(in_child(lambda: _measured(library)), _cache_file())


def store_machine(machine: Machine, file: Path) -> Machine:
    write_atomically(file, write_machine(machine))
    return machine


def _measured(library: Path) -> Machine:
    import ctypes

    peaks = ctypes.CDLL(str(library))
    peaks.flops_per_second.restype = peaks.bytes_per_second.restype = ctypes.c_double
    described = this_machine()
    seconds, threads = ctypes.c_double(_SECONDS), described.threads

    def level(name: str, capacity: int | None, working_set: int) -> Level:
        if not (rate := peaks.bytes_per_second(threads, ctypes.c_int64(max(working_set // threads, 4096)), seconds)):
            raise RunFailed("there is not enough memory to measure its bandwidth")
        return Level(name, capacity, rate / 1e9)

    levels, inner = [], 0
    for cache in described.levels:
        if (capacity := cache.capacity_bytes or 0) > 2 * inner:  # Otherwise no working set lies mostly in this cache.
            levels.append(level(cache.name, capacity, min(capacity // 2, 4 * inner or capacity)))
            inner = capacity
    levels.append(level("memory", None, max(4 * inner, _LEAST_BEYOND_CACHES)))
    return replace(described, gflops=peaks.flops_per_second(threads, seconds) / 1e9, levels=tuple(levels))


def _cache_file() -> Path:
    """Machines that share a home folder keep apart by their CPU."""
    cpu = re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", cpu_info(), re.MULTILINE)
    return cache_file_for(cpu, len(os.sched_getaffinity(0)), thread_count(), this_machine())


def cache_file_for(*identity: object) -> Path:
    return cache_folder() / f"machine-{hashlib.sha256(repr((VERSION, *identity)).encode()).hexdigest()[:16]}.json"
