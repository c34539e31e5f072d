"""The GPUs that `optimize` can plan for, by their vendors' data sheets."""

from __future__ import annotations

from dataclasses import dataclass

from sdfgtool.model.machine import Level, Machine


@dataclass(frozen=True, kw_only=True)
class Gpu(Machine):
    """`levels` are the last cache and the memory. `registers` is the most that a thread can have, in words of 4 bytes.

    A multiprocessor holds `resident_threads`, if together they need at most `register_file` words.
    """

    backend: str
    arch: str
    multiprocessors: int
    lanes: int
    register_file: int
    link_gbytes_per_s: float
    resident_threads: int = 2048
    launch_seconds: float = 4e-6
    latency_cycles: float = 500


def _gpu(
    name: str, arch: str, count: int, gigahertz: float, gflops: tuple[int, int], rates: tuple[int, int, int], mib: int
) -> Gpu:
    """The `rates` are those of the cache, the memory and the link to the host."""
    is_amd = arch.startswith("gfx")
    return Gpu(
        name,
        0,
        gflops[0],
        (Level("cache", mib << 20, rates[0]), Level("memory", None, rates[1])),
        gflops[1],
        registers=512 if is_amd else 255,
        gigahertz=gigahertz,
        backend="hip" if is_amd else "cuda",
        arch=arch,
        multiprocessors=count,
        lanes=64 if is_amd else 32,
        register_file=(128 if is_amd else 64) << 10,
        link_gbytes_per_s=rates[2],
    )


# An MI250 shows as two devices, and this is one of them.
GPUS = {
    gpu.name.lower(): gpu
    for gpu in (
        _gpu("A100", "sm_80", 108, 1.41, (9700, 19500), (4500, 1935, 25), 40),
        _gpu("H100", "sm_90", 132, 1.98, (34000, 67000), (5500, 3350, 50), 50),
        _gpu("MI250", "gfx90a", 104, 1.7, (22600, 22600), (3400, 1638, 32), 8),
        _gpu("MI300", "gfx942", 304, 2.1, (81700, 163400), (17000, 5300, 50), 256),
    )
}


def gpu_for(backend: str, targets: list[str]) -> Gpu:
    """The one with such a target, or else the backend's first."""
    own = [gpu for gpu in GPUS.values() if gpu.backend == backend] or list(GPUS.values())
    return next((gpu for gpu in own if gpu.arch in targets), own[0])
