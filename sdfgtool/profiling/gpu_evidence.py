"""What can be known of a program's kernels without a GPU: the emulator's counts, and what the compiler allots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sdfgtool.backends.gpu.backend import GpuBackend
from sdfgtool.backends.gpu.resources import Resources
from sdfgtool.backends.gpu.toolchain import emulation
from sdfgtool.backends.interface import Code
from sdfgtool.ir.nodes import Program
from sdfgtool.runtime.compiler import compile_library
from sdfgtool.runtime.executable import native_launcher
from sdfgtool.runtime.gpu import Counts, GpuCall, Launch
from sdfgtool.runtime.isolation import in_child

SECTOR_BYTES = 32


@dataclass(frozen=True)
class KernelEvidence:
    """Over all launches of one call. `threads` is that of the largest."""

    name: str
    launches: int
    threads: int
    counts: Counts
    lanes: int
    resources: Resources | None = None

    @property
    def moved_bytes(self) -> float:
        return SECTOR_BYTES * self.counts.moved_sectors

    @property
    def used_share(self) -> float | None:
        return _ratio(self.counts.used_bytes, self.moved_bytes)

    @property
    def sectors_per_request(self) -> float | None:
        return _ratio(self.counts.sectors, self.counts.requests)

    @property
    def conflicts_per_request(self) -> float | None:
        return _ratio(self.counts.bank_conflicts, self.counts.shared_requests)

    @property
    def active_share(self) -> float | None:
        return _ratio(self.counts.active_lanes, self.lanes * self.counts.steps)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def count_kernels(
    program: Program, code: Code, backend: GpuBackend, arguments: Mapping[str, Any]
) -> list[KernelEvidence]:
    """In the order of their first launches."""
    library = compile_library(code, emulation(code.strict_fp, counts=True))

    def job() -> list[tuple[Launch, Counts]]:
        (call := native_launcher(program, library, code.entry, code.packages)(arguments))()
        assert isinstance(call, GpuCall)
        return list(zip(call.launches, call.counts, strict=True))

    by_name: dict[str, list[tuple[Launch, Counts]]] = {}
    for launch, counts in in_child(job):
        by_name.setdefault(launch.kernel, []).append((launch, counts))
    return [
        KernelEvidence(
            name,
            sum(launch.count for launch, _ in records),
            max(launch.threads for launch, _ in records),
            Counts(*map(sum, zip(*(counts for _, counts in records), strict=True))),
            backend.dialect.warp_size,
        )
        for name, records in by_name.items()
    ]
