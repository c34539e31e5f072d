"""What the optimizer assumes of the machine and of the sizes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sdfgtool.analysis.vector_unit import this_vector_unit
from sdfgtool.backends.interface import compiling_backend

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")


@dataclass(frozen=True)
class Choices:
    """What tuning varies. Tiles that are multiples of each other and of the jams need less code at their edges.

    `row_bytes` is the length of an innermost loop within a tile, `copies` the most that a jam may make, and
    `recomputing` the operations that are worth a trip of one element to memory and back. On a GPU, `shared_tile` is
    the length of a tile in shared memory, and `teams` allows a block for each iteration.
    """

    tile: int = 96
    time_tile: int = 8
    row_bytes: int = 9216
    copies: int = 36
    recomputing: int = 60
    blas: bool = True
    panels: bool = True
    shared_tile: int = 32
    teams: bool = True


ALTERNATIVES: Mapping[str, tuple[Any, ...]] = {
    "row_bytes": (4608, 2304, 18432),
    "tile": (48, 192, 24, 0),
    "time_tile": (4, 16, 32),
    "copies": (8, 1),
    "recomputing": (0, 200),
    "blas": (False,),
    "panels": (False,),
}
GPU_ALTERNATIVES: Mapping[str, tuple[Any, ...]] = {
    "teams": (False,),
    "shared_tile": (16, 64, 0),
    "recomputing": (0, 200),
}


@dataclass(frozen=True)
class Target:
    """Caches are in bytes. The number of cores plays no part, so that a recipe suits the same CPU in a larger machine.

    `sizes` has the values of the scalars that the user gave, and of the `seeded` ones, which tuning made up.
    """

    first_cache: int = 32 << 10
    second_cache: int = 512 << 10
    vector_bytes: int = 32
    registers: int = 16
    sizes: Mapping[str, int] = field(default_factory=dict)
    strict_fp: bool = False
    choices: Choices = Choices()
    backend: str = "cpu"
    is_gpu: bool = False
    seeded: frozenset[str] = frozenset()


def this_machine(sizes: Mapping[str, int], strict_fp: bool = False, backend: str = "cpu") -> Target:
    """A system that does not tell gets the defaults. All GPUs get the same."""
    if compiling_backend(backend).is_for_gpu:
        return Target(sizes=sizes, strict_fp=strict_fp, backend=backend, is_gpu=True)
    caches = {
        int((folder / "level").read_text()): int((folder / "size").read_text().strip().removesuffix("K")) << 10
        for folder in sorted(_CACHES.glob("index*"))
        if (folder / "size").exists() and (folder / "type").read_text().strip() != "Instruction"
    }
    vector, registers = this_vector_unit()
    first, second = caches.get(1, Target.first_cache), caches.get(2, Target.second_cache)
    return Target(first, second, vector, registers, sizes, strict_fp, backend=backend)
