"""The seconds that a program takes on a GPU: its launches, its kernels and its transfers.

A program that is not on the GPU yet counts as `GPUTransformSDFG` would put it there, but without the transfers.
Those of arguments outside all loops never count, since a caller spares them by passing arrays on the device.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import prod

from sdfgtool.analysis.kernels import closest_loop, grid_of, only_repeats_maps, suits_host, team_loops
from sdfgtool.ir.devices import is_on_device, kernels_in, runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expansion import expand, letter_extents
from sdfgtool.ir.factorizations import without_lapack
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import (
    Block,
    Cholesky,
    Contraction,
    Copy,
    Fourier,
    If,
    Lapack,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Solve,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import (
    children,
    every,
    is_library_node,
    mentioned,
    only_inner_loop,
    rewrite,
    touched,
    walk,
    written,
)
from sdfgtool.model.caches import Time
from sdfgtool.model.estimate import Estimator
from sdfgtool.model.footprints import Footprint, boxes_of
from sdfgtool.model.gpus import Gpu
from sdfgtool.model.iterations import UNKNOWN_TRIPS, branches_of, note_integer, place_inside, trips_of
from sdfgtool.model.kernels import KernelEstimate
from sdfgtool.model.machine import usual_cpu
from sdfgtool.model.places import Integer, Place

_OF_PEAK, _TRANSFER_SECONDS = 0.8, 10e-6
_HOST_GAIN = 100  # Of a CPU's core over one thread of a GPU.
Times = list[tuple[int, Time]]


class GpuEstimator:
    """At one set of sizes. It remembers the kernels that it has seen."""

    def __init__(self, machine: Gpu, sizes: Mapping[str, int]) -> None:
        self.machine, self.sizes, self._is_cached, self._is_strict = machine, sizes, False, False
        self._cpu, self._is_placed, self._arguments = Estimator(usual_cpu(), sizes), False, frozenset[str]()

    def seconds(self, program: Program) -> float:
        return sum(time.seconds for time in self.times(program).values())

    def times(self, program: Program) -> dict[int, Time]:
        """By the id of each kernel, library node and transfer."""
        place = Place(program.containers, self.sizes)
        arrays = (each for name in program.arguments if (each := program.containers[name]).shape)
        held = sum(place.layout(array.name).elements * array.dtype.size for array in arrays)
        self._is_cached, self._is_strict = 2 * held < (self.machine.levels[0].capacity_bytes or 0), program.strict_fp
        self._arguments = frozenset(program.arguments)
        self._is_placed = any(map(is_on_device, program.containers.values()))
        found: dict[int, Time] = defaultdict(Time)
        for node, time in self._host(program.body, place):
            found[node] = Time(found[node].seconds + time.seconds, found[node].for_memory + time.for_memory)
        return found

    def _host(self, node: Node, place: Place) -> Times:
        if not (self._is_placed and isinstance(node, Loop | While) and _needs_no_device(node, place)):
            return self._with_device(node, place)
        on_cpu = self._cpu.seconds_at(node, place.copy(place.containers))
        moved = self._with_device(node, place)  # Its maps may yet become kernels.
        is_better_moved = any(map(_is_kernel, walk(node))) and sum(time.seconds for _, time in moved) < on_cpu
        return moved if is_better_moved else [(node.id, Time(on_cpu))]

    def _with_device(self, node: Node, place: Place) -> Times:
        if isinstance(node, Operation | Lapack) and not isinstance(node, Tasklet):
            return self._library_node(node, place)
        if isinstance(node, Loop) and _is_kernel(node):
            return [(node.id, self._remembered(node, place))]
        if not isinstance(node, Sequence) and not any(_is_kernel(each) or is_library_node(each) for each in walk(node)):
            return self._sequential(node, place)
        if isinstance(node, If):
            ways = branches_of(node, place)
            return [each for share, body, inside in ways for each in _scaled(self._host(body, inside), share)]
        if not isinstance(node, Loop | While):
            return [each for child in children(node) for each in self._host(child, place)]
        counts, used = trips_of(node, place), list(touched(node, place.containers) & place.integers.keys())
        trips = place.mean(counts)
        found = _scaled(self._host(node.body, place_inside(node, used, counts, place)), trips) if trips else []
        for name in written(node) & place.integers.keys():
            place.assign(name, Integer())
        return found

    def _sequential(self, node: Node, place: Place) -> Times:
        """Work on arrays is a kernel of one thread, unless it comes just once and so is left to the host."""
        if not any(place.containers[name].shape for name in mentioned(node)):
            for tasklet in every(Tasklet, node) if isinstance(node, Block | Tasklet) else ():
                note_integer(tasklet, place)
            return []
        alone = KernelEstimate(self.machine, node, [], set(), place)
        seconds = alone.time(self._is_cached).seconds
        if not place.depth:
            seconds = min(seconds, seconds / _HOST_GAIN + self._transfer(alone.footprint.totals.moved))
        return [(node.id, Time(seconds))]

    def _transfer(self, size: float) -> float:
        return _TRANSFER_SECONDS + size / (self.machine.link_gbytes_per_s * 1e9)

    def _remembered(self, kernel: Loop, place: Place) -> Time:
        known = {name: place.integers[name] for name in touched(kernel, place.containers) & place.integers.keys()}
        given = self._is_cached, place.depth, place.weights, known
        return remembered(kernel, place.containers, self, lambda: self._kernel(kernel, place), given)

    def _kernel(self, kernel: Loop, place: Place) -> Time:
        """Until it has a schedule, it counts with the best of its shapes."""
        if any(map(is_library_node, walk(kernel))):
            draft = place.draft_for(kernel)
            (kernel,) = every(Loop, _as_loops(kernel, draft))[:1]
            place = place.copy(draft.containers)
        if runs_on_gpu(kernel):
            grid = grid_of(kernel, place.containers)
            loops = [loop for axis in grid.axes for loop in reversed(axis)]
            shapes = [{loop.id for loop in every(Loop, grid.body) if runs_on_gpu(loop)}]
        else:
            loops = [kernel]
            while (inner := only_inner_loop(loops[0])) and inner.kind != "for":
                loops.insert(0, inner)
            shapes = [set(), *({loop.id for loop in each} for each in team_loops(loops[0].body, place.containers))]
            closest = closest_loop(tuple(reversed(loops)), place.containers)
            loops.sort(key=lambda loop: loop is not closest)
        copies = (place.copy(place.containers) for _ in shapes)
        estimates = (KernelEstimate(self.machine, kernel, loops, *pair) for pair in zip(shapes, copies, strict=True))
        return min(each.time(self._is_cached) for each in estimates)

    def _library_node(self, node: Operation | Lapack, place: Place) -> Times:
        machine, moved = self.machine, Footprint.of(boxes_of(node, place)).totals.held
        sides = {is_on_device(each) for name in mentioned(node) if (each := place.containers[name]).shape}
        if isinstance(node, Copy) and len(sides) > 1:
            seconds = self._transfer(moved / 2) * bool(place.depth or self._arguments.isdisjoint(mentioned(node)))
            return [(node.id, Time(seconds, seconds))]
        if isinstance(node, Contraction) and not self._is_strict and _suits_library(node, place):
            lengths = (max(place.number(each) or UNKNOWN_TRIPS, 0) for each in letter_extents(node).values())
            peak = _OF_PEAK * 1e9 * machine.peak_gflops(place.containers[node.target.name].dtype.size)
            computing, moving = 2 * prod(lengths) / peak, moved / (machine.gbytes_per_s * 1e9)
            return [(node.id, Time(machine.launch_seconds + computing + moving, moving * (moving > computing)))]
        if isinstance(node, Cholesky | Solve | Fourier | Lapack) and suits_host(node, _rows(node, place)):
            trips = 2 * (machine.launch_seconds + self._transfer(moved / 2))
            return [(node.id, Time(trips + self._cpu.seconds_at(node, place), trips))]
        draft = place.draft_for(node)
        loops = _as_loops(Block((node,), id=0) if isinstance(node, Operation) else node, draft)
        inside = place.copy(draft.containers)
        return [(node.id, time) for _, time in self._host(loops, inside)]


def _as_loops(statement: Statement, draft: Draft) -> Sequence:
    def pieces(node: Operation) -> list[Statement]:
        return [Block((node,), id=draft.private_id())] if isinstance(node, Tasklet) else expand(node, draft)

    def visit(node: Statement) -> list[Statement]:
        return [each for own in node.operations for each in pieces(own)] if isinstance(node, Block) else [node]

    return rewrite(without_lapack(draft.sequence([statement]), draft), visit)


def _needs_no_device(node: Node, place: Place) -> bool:
    return not kernels_in(node) and not any(is_on_device(place.containers[name]) for name in mentioned(node))


def _rows(node: Operation | Lapack, place: Place) -> float:
    shape = region_shape(operands_of(node).matrix if isinstance(node, Lapack) else node.target)
    return place.number(shape[0]) or UNKNOWN_TRIPS if shape else 1


def _is_kernel(node: Node) -> bool:
    if not isinstance(node, Loop) or runs_on_gpu(node):
        return isinstance(node, Loop)
    return node.kind != "for" and node.schedule != "sequential" and not kernels_in(node) and not only_repeats_maps(node)


def _suits_library(node: Contraction, place: Place) -> bool:
    *factors, result = map(set, node.letters)
    dtype = place.containers[node.target.name].dtype
    return len(factors) == 2 and all(result - each for each in factors) and dtype.is_float and not dtype.is_complex


def _scaled(times: Times, runs: float) -> Times:
    return [(node, Time(time.seconds * runs, time.for_memory * runs)) for node, time in times]
