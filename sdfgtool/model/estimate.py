"""The seconds that a program takes on a machine: its operations, beside its traffic at each level of cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import ceil, log2, prod
from typing import NamedTuple

from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.expansion import expand, letter_extents
from sdfgtool.ir.expr import names
from sdfgtool.ir.lapack import operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.lowered import MOST_LANES
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import (
    Block,
    Cholesky,
    Contraction,
    Fourier,
    If,
    Lapack,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Solve,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import children, expressions, only_inner_loop, outermost_loops, touched, walk, written
from sdfgtool.model.caches import Caches, Phase, Time
from sdfgtool.model.core import SLOTS_PER_CYCLE, ScalarCost
from sdfgtool.model.footprints import Array, Box, Footprint, boxes_of
from sdfgtool.model.iterations import UNKNOWN_TRIPS, branches_of, note_integer, place_inside, trips_of
from sdfgtool.model.lanes import slots_in_lanes
from sdfgtool.model.machine import Machine
from sdfgtool.model.places import Integer, Line, Place, each_of

_TEAM_CYCLES, _BARRIER_CYCLES = 9000, 1500
_WORTH_SHARING = 3  # Times the above.
_LOOP_CYCLES, _CALL_CYCLES = 4, 150
_OF_PEAK, _OF_PEAK_IN_SOLVERS = 0.85, 0.4
_TERMS_PER_RESULT = 12  # A matrix product's kernel takes as long to load and store a block of results.
_FOURIER_CYCLES = 2.0  # For each element and halving of the length.
_LAPACK_FLOPS = {"getrf": 2 / 3, "getrs": 2.0, "getri": 4 / 3, "potrf": 1 / 3}  # For the product of three sides.


class _Run(NamedTuple):
    """Of a statement. `trips` has the mean length of each loop in it."""

    phases: list[Phase]
    footprint: Footprint
    trips: Mapping[int, float] = {}
    has_lanes: bool = False


_NOTHING = _Run([], Footprint({}))


class Estimator:
    """At one set of sizes. It remembers the loops that it has seen, so a changed program costs little."""

    def __init__(self, machine: Machine, sizes: Mapping[str, int]) -> None:
        self.machine, self.sizes = machine, sizes
        self.caches, self._is_strict = Caches(machine), False

    def seconds(self, program: Program) -> float:
        return sum(time.seconds for time in self.times(program).values())

    def times(self, program: Program) -> dict[int, Time]:
        """By the id of each innermost loop and library node, and of other blocks. Calls follow each other."""
        self._is_strict = program.strict_fp
        run = self._run(program.body, Place(program.containers, self.sizes), is_shared=False)
        found: dict[int, Time] = defaultdict(Time)
        for phase in self.caches.reusing(run.phases, run.footprint, _NOTHING.footprint):
            time, before = self.caches.time(phase), found[phase.node]
            found[phase.node] = Time(before.seconds + time.seconds, before.for_memory + time.for_memory)
        return found

    def seconds_at(self, node: Node, place: Place) -> float:
        """Of one statement, with nothing in the caches."""
        return sum(self.caches.time(phase).seconds for phase in self._run(node, place, is_shared=False).phases)

    def _run(self, node: Node, place: Place, is_shared: bool) -> _Run:
        """`is_shared` tells whether a loop around the node has the threads."""
        if isinstance(node, Loop | While):
            run = self._remembered(node, place, is_shared)
            for name in written(node) & place.integers.keys():
                place.assign(name, Integer())
            return run
        if isinstance(node, If):
            return self._branches(node, place, is_shared)
        if isinstance(node, Operation | Lapack) and not isinstance(node, Tasklet):
            return self._library_node(node, place, is_shared)
        if isinstance(node, Sequence) or (
            isinstance(node, Block) and not all(isinstance(each, Tasklet) for each in node.operations)
        ):
            return self._together([self._run(child, place, is_shared) for child in children(node)])
        return self._statements(node, place)

    def _together(self, runs: list[_Run]) -> _Run:
        if len(runs) == 1:
            return runs[0]
        footprint = Footprint.union([run.footprint for run in runs])
        phases = self.caches.reusing([phase for run in runs for phase in run.phases], footprint, footprint)
        trips = {loop: count for run in runs for loop, count in run.trips.items()}
        return _Run(phases, footprint, trips, any(run.has_lanes for run in runs))

    def _statements(self, node: Node, place: Place) -> _Run:
        found: list[tuple[Array, Line, Box]] = []
        for each in children(node) or (node,):
            found += boxes_of(each, place)
            if isinstance(each, Tasklet):
                note_integer(each, place)
        footprint, slots = Footprint.of(found), ScalarCost(place.containers).of(node)
        return _Run([Phase(node.id, slots / SLOTS_PER_CYCLE, self.caches.traffic(footprint))], footprint)

    def _branches(self, node: If, place: Place, is_shared: bool) -> _Run:
        tested = Footprint.of(boxes_of(node, place))
        runs = [_Run([Phase(node.id, len(node.conditions), self.caches.traffic(tested))], tested)]
        ends = []
        for share, body, inside in branches_of(node, place):
            run = self._run(body, inside, is_shared)
            runs.append(run._replace(phases=[phase.times(share) for phase in run.phases]))
            ends.append((share, inside))
        for name in written(node) if ends else ():
            if known := max(ends, key=lambda end: end[0])[1].integers.get(name):
                place.assign(name, known)
        return self._together(runs)

    def _library_node(self, node: Operation | Lapack, place: Place, is_shared: bool) -> _Run:
        target = node.outputs[0] if isinstance(node, Lapack) else node.target
        dtype = place.containers[target.name].dtype
        if isinstance(node, Contraction) and not self._is_strict and _suits_blas(node, place):
            lengths = {key: max(place.number(each) or UNKNOWN_TRIPS, 0) for key, each in letter_extents(node).items()}
            (summed,) = lengths.keys() - set(node.letters[-1])
            lengths[summed] += _TERMS_PER_RESULT * all(len(letters) > 1 for letters in node.letters)
            flops = 2 * prod(lengths.values()) / _OF_PEAK
        elif isinstance(node, Fourier):
            length = max(place.number(*region_shape(target)) or UNKNOWN_TRIPS, 1)
            footprint, cycles = Footprint.of(boxes_of(node, place)), _FOURIER_CYCLES * length * log2(length)
            return _Run([Phase(node.id, cycles + _CALL_CYCLES, self.caches.traffic(footprint))], footprint)
        elif isinstance(node, Lapack):
            sides = (*region_shape(operands_of(node).matrix)[:1], *region_shape(target))
            flops = prod(max(place.number(each) or UNKNOWN_TRIPS, 0) for each in sides) * _LAPACK_FLOPS[node.routine]
            flops /= _OF_PEAK_IN_SOLVERS
        elif isinstance(node, Cholesky | Solve):
            side = place.number(next(iter(region_shape(node.target)), None)) or UNKNOWN_TRIPS
            flops = side**3 * (1 if isinstance(node, Solve) else 1 / 3) / _OF_PEAK_IN_SOLVERS
        else:
            draft = place.draft_for(node)
            loops = draft.sequence(expand(node, draft))
            run = self._run(loops, place.copy(draft.containers), is_shared)
            return run._replace(phases=[phase._replace(node=node.id) for phase in run.phases])
        machine, footprint = self.machine, Footprint.of(boxes_of(node, place))
        per_cycle = machine.peak_gflops(dtype.real.size) / machine.threads / machine.gigahertz
        cycles = flops * (4 if dtype.is_complex else 1) / per_cycle + footprint.totals.moved / machine.vector_bytes
        phase = Phase(node.id, cycles + _CALL_CYCLES, self.caches.traffic(footprint))
        if not is_shared and cycles > _WORTH_SHARING * _TEAM_CYCLES:
            phase = phase._replace(threads=machine.threads, waiting=_TEAM_CYCLES)
        return _Run([phase], footprint)

    def _remembered(self, loop: Loop | While, place: Place, is_shared: bool) -> _Run:
        known = {name: place.integers[name] for name in touched(loop, place.containers) & place.integers.keys()}
        given = is_shared, self._is_strict, place.depth, place.weights, known
        return remembered(loop, place.containers, self, lambda: self._loop(loop, list(known), place, is_shared), given)

    def _loop(self, loop: Loop | While, used: list[str], place: Place, is_shared: bool) -> _Run:
        trips = trips_of(loop, place)
        if not (mean := place.mean(trips)):
            return _Run([Phase(loop.id, _LOOP_CYCLES, self.caches.no_traffic)], _NOTHING.footprint, {loop.id: 0})
        entered = place.mean(tuple(map(bool, trips))) if isinstance(trips, tuple) else 1
        wants_threads = isinstance(loop, Loop) and not is_shared and _may_share(loop)
        wants_threads &= not isinstance(loop, Loop) or trip_count(loop.start, loop.stop, loop.step).constant != 1
        body = self._run(loop.body, place_inside(loop, used, trips, place), is_shared or wants_threads)
        counts = {**body.trips, loop.id: mean / entered}
        phases, has_lanes = self._iterations(loop, body, counts, place)
        footprint, kept = body.footprint.swept(place.depth, mean / entered), body.footprint
        if isinstance(loop, Loop) and loop.lanes and body.trips:
            phases, kept = self.caches.side_by_side(
                phases, kept, place.depth, min(loop.lanes * self.machine.vector_bytes / 8, mean / entered)
            )
        phases = self.caches.reusing([phase.times(entered) for phase in phases], kept, footprint, entered)
        if wants_threads and isinstance(loop, Loop):
            phases = self._shared(loop, phases, trips, counts, place)
        return _Run(phases, footprint, counts, has_lanes)

    def _iterations(
        self, loop: Loop | While, body: _Run, trips: Mapping[int, float], place: Place
    ) -> tuple[list[Phase], bool]:
        """The phases of one run of the loop, and whether it or a loop in it has lanes."""
        phases, cost = [phase.times(trips[loop.id]) for phase in body.phases], ScalarCost(place.containers, trips)
        starting = _LOOP_CYCLES + cost.own(loop) / SLOTS_PER_CYCLE
        is_straight = not any(isinstance(each, Loop | While) or _is_library_node(each) for each in walk(loop.body))
        if is_straight:
            traffic = tuple(map(sum, zip(*(phase.traffic for phase in phases), self.caches.no_traffic, strict=True)))
            phases = [Phase(loop.id, cost.whole_loop(loop) / SLOTS_PER_CYCLE, traffic)]
        slots, vector_slots = SLOTS_PER_CYCLE * sum(phase.cycles for phase in phases), None
        if isinstance(loop, Loop) and (loop.lanes or not body.has_lanes) and slots:
            vector_slots = slots_in_lanes(loop, slots, place.containers, trips, self.sizes, self.machine)
        if vector_slots is not None:
            phases = [phase._replace(cycles=phase.cycles * vector_slots / slots) for phase in phases]
        if is_straight:
            return [phases[0]._replace(cycles=phases[0].cycles + starting)], vector_slots is not None
        own = Phase(loop.id, starting + trips[loop.id] * (vector_slots is None), self.caches.no_traffic)
        return [*phases, own], body.has_lanes or vector_slots is not None

    def _shared(
        self, loop: Loop, phases: list[Phase], trips: tuple[int, ...] | int, counts: Mapping[int, float], place: Place
    ) -> list[Phase]:
        """As the threads take it. They stand by around a loop, and are started anew elsewhere."""
        most, waiting = self.machine.threads, _BARRIER_CYCLES if place.depth else _TEAM_CYCLES
        if most == 1 or sum(phase.cycles for phase in phases) < _WORTH_SHARING * waiting:
            return phases
        inner, each = only_inner_loop(loop), 1
        if inner and _may_share(inner) and outermost_loops(inner) and loop.var not in names(*expressions(inner)):
            each = max(round(counts.get(inner.id, 1)), 1)
        granule = MOST_LANES if loop.lanes else 1  # A thread takes whole vectors.
        rounds = place.mean(
            tuple(min(ceil(count * each / granule / most) * granule, count * each) for count in each_of(trips))
        )
        copied = (name for name in loop.reductions if place.containers[name].shape)
        spread = sum(min(place.layout(name).elements, place.mean(trips) * max(counts.values())) for name in copied)
        threads = place.mean(trips) * each / rounds
        phases = [phase._replace(threads=threads) for phase in phases]
        return [*phases[:-1], phases[-1]._replace(waiting=waiting + spread)]


def in_words(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("µs", 1e-6))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def _suits_blas(node: Contraction, place: Place) -> bool:
    dtype, *others = {place.containers[ref.name].dtype for ref in (node.target, *node.factors)}
    summed = letter_extents(node).keys() - set(node.letters[-1])
    return len(node.factors) == 2 and len(summed) == 1 and dtype.is_float and not others


def _may_share(loop: Loop) -> bool:
    return loop.kind != "for" and loop.schedule not in ("sequential", "vector")


def _is_library_node(node: Node) -> bool:
    return isinstance(node, Operation) and not isinstance(node, Tasklet)
