"""What the optimizer assumes of the machine and of the sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.errors import BadArgument
from sdfgtool.ir.nodes import Node, Program
from sdfgtool.model.comparison import Model
from sdfgtool.model.gpus import GPUS, Gpu, gpu_for
from sdfgtool.model.machine import Machine, this_machine, usual_cpu
from sdfgtool.transforms.step import Step


@dataclass(frozen=True)
class Choices:
    """What tuning varies. Tiles that are multiples of each other and of the jams need less code at their edges.

    `row_bytes` is the length of an innermost loop within a tile, `copies` the most that a jam may make, and
    `recomputing` the operations that are worth a trip of one element to memory and back. On a GPU, `shared_tile` is
    the length of a tile in shared memory, and `teams` allows a block for each iteration. Without the `model`, the
    first candidate of each generator is taken.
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
    model: bool = True


class Steering:
    """Where tuning can overrule the search. `overruled` counts the contests that the model has lost for good."""

    overruled = 0

    def step(self, step: Step, program: Program) -> Step | None:
        """The step to try in its place, if any."""
        return step

    def winner(self, subject: Node | None, program: Program, seconds: Mapping[str, float], winner: str) -> str:
        """Of a contest, in which the model has estimated these `seconds`."""
        return winner

    def choices(self, nest: Node, program: Program, choices: Choices) -> Choices:
        """For the search for an order of this nest."""
        return choices


def _unobserved(candidates: Mapping[str, Program], winner: str) -> None:
    """Not a lambda, since a target travels to other processes."""


@dataclass(frozen=True)
class Target:
    """`sizes` has the values of the scalars that the user gave, and of the `seeded` ones, which tuning made up.

    The search sets `model` itself. The `observer` hears of each contest: its programs by name, and the winner's name.
    """

    machine: Machine = field(default_factory=usual_cpu)
    sizes: Mapping[str, int] = field(default_factory=dict)
    strict_fp: bool = False
    choices: Choices = Choices()
    backend: str = "cpu"
    is_gpu: bool = False
    seeded: frozenset[str] = frozenset()
    model: Model | None = None
    observer: Callable[[Mapping[str, Program], str], None] = _unobserved
    steering: Steering = field(default_factory=Steering)


def target_for(
    sizes: Mapping[str, int], strict_fp: bool = False, backend: str = "cpu", machine: Machine | None = None
) -> Target:
    """For this computer, unless `machine` is another."""
    chosen = compiling_backend(backend)
    if machine and chosen.is_for_gpu != isinstance(machine, Gpu):
        kind = "a CPU" if chosen.is_for_gpu else "a GPU"
        raise BadArgument(f"the machine is {kind}, and the backend {backend} cannot plan for it")
    if isinstance(machine, Gpu) and backend in {gpu.backend for gpu in GPUS.values()} - {machine.backend}:
        raise BadArgument(f"the {machine.name} needs the backend {machine.backend}, not {backend}")
    if chosen.is_for_gpu:
        return Target(machine or gpu_for(backend, chosen.targets()), sizes, strict_fp, backend=backend, is_gpu=True)
    return Target(machine or this_machine(), sizes, strict_fp, backend=backend)
