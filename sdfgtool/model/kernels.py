"""The seconds of one launch of a kernel: its instructions, its requests to memory, and the wait of a single thread."""

from __future__ import annotations

from collections.abc import Iterable, Set
from math import ceil, prod
from typing import NamedTuple

from sdfgtool.analysis.staging import SHARED_BYTES
from sdfgtool.ir.expr import Ref, names, parts, refs
from sdfgtool.ir.nodes import Block, If, Loop, Node, Sequence, Tasklet, While
from sdfgtool.ir.tree import children, every, expressions, is_innermost, owned_by, touched, written
from sdfgtool.model.caches import Time
from sdfgtool.model.core import ScalarCost
from sdfgtool.model.footprints import Footprint, boxes_of
from sdfgtool.model.gpus import Gpu
from sdfgtool.model.iterations import branches_of, note_integer, place_inside, trips_of
from sdfgtool.model.places import Integer, Place

_SECTOR, _LINE, _BLOCK, _SMALLEST_BLOCK = 32, 128, 256, 64
_OVERLAP = 3  # Times that run side by side are added up as this norm.
_CYCLES_PER_SLOT, _LOOP_SLOTS, _UNROLLED = 3, 2, 4
_BARRIER_CYCLES, _TOTAL_SLOTS = 60, 25
_MISSES = 0.3  # The share of the sectors in use that the first cache does not have.
_ATOMIC_BYTES, _SAME_ELEMENT_CYCLES = 4 * _SECTOR, 4
_FEWEST_GATHERING, _MOST_GATHERING, _TERMS = (
    256 * _BLOCK,
    2048 * _BLOCK,
    16,
)  # As a launch that reduces picks its threads.
_FEWEST_REGISTERS, _IN_REGISTERS = 22, 8


class _Work(NamedTuple):
    """Sums over the threads, but for `chain`, which is the cycles of one if it ran alone.

    `lines` pass the first cache and `cache_bytes` the last. `contended` atomics wait for each other.
    """

    slots: float = 0
    lines: float = 0
    cache_bytes: float = 0
    contended: float = 0
    chain: float = 0

    def times(self, runs: float, in_a_row: float) -> _Work:
        return _Work(*(each * runs for each in self))._replace(chain=self.chain * in_a_row)


def _sum(works: Iterable[_Work]) -> _Work:
    return _Work(*map(sum, zip(_Work(), *works, strict=True)))


class _Lanes(NamedTuple):
    """How a warp lies in the loops: for each depth, the iterations that it spans. `idle` is lanes per busy one."""

    spans: tuple[tuple[int, float], ...] = ()
    idle: float = 1


class KernelEstimate:
    """`grid` has the kernel's perfectly nested loops, with that along x first. The threads of a block share `teams`."""

    def __init__(self, gpu: Gpu, body: Node, grid: list[Loop], teams: Set[int], place: Place) -> None:
        self.gpu, self.grid, self.teams, self.own = (
            gpu,
            {loop.id: at for at, loop in enumerate(grid)},
            teams,
            owned_by(body),
        )
        self.cost, self.trips = ScalarCost(place.containers), dict[int, tuple[int, float]]()
        self.summed = {
            name: [each for each in grid if name in each.reductions] for loop in grid for name in loop.reductions
        }
        self.varying: Set[str] = written(body) - {loop.var for loop in grid}
        self.team_size, self.registers, self.private_bytes = 1.0, 0.0, dict[str, float]()
        self.at_hand: set[Ref] = set()  # The elements that this iteration has loaded or stored.
        self.work, self.footprint = self._work(body, place, _Lanes(idle=gpu.lanes))

    def time(self, is_cached: bool) -> Time:
        """`is_cached` says that all of the program's data fit the last cache."""
        gpu, work, cycle = self.gpu, self.work, 1e-9 / self.gpu.gigahertz
        iterations = prod(trips for _, trips in self.trips.values())
        threads, registers = iterations * self.team_size, _FEWEST_REGISTERS + self.registers
        resident = gpu.multiprocessors * min(gpu.resident_threads, gpu.register_file / min(registers, gpu.registers))
        busy = min(max(iterations if self.teams else threads / _SMALLEST_BLOCK, 1), gpu.multiprocessors)
        private = sum(self.private_bytes.values())
        cache, memory = gpu.levels
        beyond = max(1 - (cache.capacity_bytes or 0) / max(private * min(iterations, resident / self.team_size), 1), 0)
        moved = self.footprint.totals.moved + 2 * private * iterations * beyond
        spilling = max(registers / gpu.registers, 1)
        computing = (
            work.slots * spilling / (gpu.gflops * 1e9 * busy / gpu.multiprocessors),
            work.chain * cycle * max(threads / resident, 1),
            work.contended * _SAME_ELEMENT_CYCLES * cycle,
        )
        moving = (
            work.lines * spilling * cycle / busy,
            work.cache_bytes / (cache.gbytes_per_s * 1e9),
            moved / ((cache if is_cached else memory).gbytes_per_s * 1e9),
        )
        seconds: float = sum(each**_OVERLAP for each in (*computing, *moving)) ** (1 / _OVERLAP)
        return Time(gpu.launch_seconds + seconds, seconds * (max(moving) > max(computing)))

    def _work(self, node: Node, place: Place, lanes: _Lanes) -> tuple[_Work, Footprint]:
        if isinstance(node, Loop | While):
            outer, self.at_hand = self.at_hand, set(self.at_hand)
            found, self.at_hand = self._loop(node, place, lanes), outer
            for name in written(node) & place.integers.keys():
                place.assign(name, Integer())
            return found
        if isinstance(node, Sequence):
            pairs = [self._work(child, place, lanes) for child in node.children]
        elif isinstance(node, If):
            pairs = [self._statements([node], place, lanes)]
            for share, body, inside in branches_of(node, place):
                work, footprint = self._work(body, inside, lanes)
                pairs.append((work.times(share, share**0.5), footprint))  # A warp takes each branch that a lane does.
        else:
            return self._statements(list(children(node) if isinstance(node, Block) else (node,)), place, lanes)
        return _sum(work for work, _ in pairs), Footprint.union([footprint for _, footprint in pairs])

    def _loop(self, loop: Loop | While, place: Place, lanes: _Lanes) -> tuple[_Work, Footprint]:
        counts = trips_of(loop, place)
        if not (trips := place.mean(counts)):
            return _Work(), Footprint({})
        inside = place_inside(loop, list(touched(loop, place.containers) & place.integers.keys()), counts, place)
        in_a_row, extra = trips, _Work(slots=_LOOP_SLOTS * trips * lanes.idle)
        if loop.id in self.grid:
            self.trips[self.grid[loop.id]], in_a_row, extra = (place.depth, trips), 1, _Work()
            if len(self.trips) == len(self.grid):
                lanes = self._filling(pair for _, pair in sorted(self.trips.items()))
                self.team_size = max(self.team_size, 2 * self.gpu.lanes * bool(self.teams))
                lanes = _Lanes(idle=self.team_size) if self.teams else lanes
        elif isinstance(loop, Loop) and loop.id in self.teams:
            return self._team(loop, place, inside, trips)
        elif isinstance(loop, Loop) and self._fills_shared(loop, place):
            trips = in_a_row = trips / self.gpu.lanes
        outer, self.cost.changing = self.cost.changing, written(loop)
        work, footprint = self._work(loop.body, inside, lanes)
        self.cost.changing = outer
        if loop.id not in self.grid and isinstance(loop, Loop) and is_innermost(loop) and not every(If, loop):
            in_a_row = max(in_a_row / _UNROLLED, min(in_a_row, 1))
        return _sum([work.times(trips, in_a_row), extra]), footprint.swept(place.depth, trips)

    def _team(self, first: Loop, place: Place, inside: Place, trips: float) -> tuple[_Work, Footprint]:
        """Perfectly nested loops of a team are taken as one."""
        loop, spans = first, [(place.depth, trips)]
        while len(inner := children(loop.body)) == 1 and isinstance(inner[0], Loop) and inner[0].id in self.teams:
            if not (length := inside.mean(counts := trips_of(loop := inner[0], inside))):
                return _Work(), Footprint({})
            spans.insert(0, (inside.depth, length))
            inside = place_inside(loop, list(inside.integers), counts, inside)
        total, outer, self.cost.changing = prod(count for _, count in spans), self.cost.changing, written(first)
        size = self.team_size = max(self.team_size, min(total / 4, _BLOCK))
        lanes, summed = self._filling(spans), self.summed
        self.summed = {key: [loop] for key in loop.reductions} | summed
        work, footprint = self._work(loop.body, inside, lanes)
        self.cost.changing, self.summed, rounds = outer, summed, ceil(total / size)
        for depth, count in spans:
            footprint = footprint.swept(depth, count)
        totals = _TOTAL_SLOTS * len(loop.reductions)
        waiting = _Work(slots=(_LOOP_SLOTS + totals) * size, chain=_BARRIER_CYCLES + 10 * totals)
        return _sum([work.times(total, max(rounds / _UNROLLED, 1)), waiting]), footprint

    def _filling(self, axes: Iterable[tuple[int, float]]) -> _Lanes:
        spans, left = [], float(self.gpu.lanes)
        for depth, trips in axes:
            spans.append((depth, count := max(min(trips, left), 1)))
            left /= count
        return _Lanes(tuple(spans), left)

    def _fills_shared(self, loop: Loop, place: Place) -> bool:
        targets = {place.containers[each.target.name].storage for each in every(Tasklet, loop)}
        return not self.teams and is_innermost(loop) and targets == {"gpu_shared"}

    def _statements(self, nodes: list[Node], place: Place, lanes: _Lanes) -> tuple[_Work, Footprint]:
        boxes, elements, atomics = [], dict[Ref, _Work](), []
        for node in nodes:
            boxes += [each for each in boxes_of(node, place) if each[0].name not in self.own]
            for ref in (ref for expr in expressions(node) for ref in refs(expr) if not self.cost.stays(ref)):
                if ref not in self.at_hand and place.layout(ref.name).elements > 1 + _IN_REGISTERS * (
                    ref.name in self.own
                ):
                    elements[ref] = self._request(ref, place, lanes)
            if isinstance(node, Tasklet):
                atomics.append(self._atomic(node.target, place))
                note_integer(node, place)
        slots = self.cost.own(*nodes)
        self.registers = max(self.registers, 2 * len(elements) + slots**0.5)
        loads = (ref for node in nodes for expr in expressions(node)[isinstance(node, Tasklet) :] for ref in refs(expr))
        rounds = max((_indirections(ref) for ref in loads if ref in elements), default=0)
        self.at_hand.update(elements)
        own = _Work(slots * lanes.idle, chain=_CYCLES_PER_SLOT * slots + rounds * self.gpu.latency_cycles)
        return _sum([own, *elements.values(), *atomics]), Footprint.of(boxes)

    def _request(self, ref: Ref, place: Place, lanes: _Lanes) -> _Work:
        """A thread's share of it."""
        array, sharers = place.containers[ref.name], prod(count for _, count in lanes.spans)
        size, slopes = array.dtype.size, place.address(ref).slopes
        if ref.name in self.own:
            self.private_bytes[ref.name] = size * place.layout(ref.name).elements * (array.storage != "gpu_shared")
        if ref.name in self.own and not self.teams:  # The threads' arrays are interleaved.
            return _Work(lines=size / _LINE, cache_bytes=_MISSES * size * (array.storage != "gpu_shared"))
        if ref.name in self.own and size * place.layout(ref.name).elements <= SHARED_BYTES:
            return _Work(lines=size / _LINE)
        run, pieces, distinct = float(size), 1.0, 1.0
        moves = ((abs(slopes[depth]) * size, count) for depth, count in lanes.spans if depth < len(slopes))
        for stride, count in sorted(move for move in moves if move[0]):
            distinct *= count
            run, pieces = (run + stride * (count - 1), pieces) if stride <= max(run, _SECTOR) else (run, pieces * count)
        used, fetched = distinct * size, pieces * ceil(run / _SECTOR) * _SECTOR
        missed = _MISSES * used + (fetched - used) * (pieces > 1)
        return _Work(lines=pieces * ceil(run / _LINE) / sharers, cache_bytes=max(missed, 0) / sharers)

    def _atomic(self, target: Ref, place: Place) -> _Work:
        """A target that holds still gets an accumulator, and so an atomic for each thread at most."""
        if not (loops := self.summed.get(target.name)) or not target.index:
            return _Work()
        subscripts, share, totals = names(*parts(target)), 1.0, 0.0
        if (still := [loop for loop in loops if loop.var not in subscripts]) and subscripts.isdisjoint(self.varying):
            iterations = prod(trips for _, trips in self.trips.values())
            if still[0].id not in self.grid:
                return _Work()
            terms, is_along_x = prod(self.trips[self.grid[loop.id]][1] for loop in still), self.grid[still[0].id] == 0
            threads = min(max(iterations / _TERMS, _FEWEST_GATHERING), _MOST_GATHERING)
            share = min(max(threads / iterations, (2 * self.gpu.lanes if is_along_x else 1) / terms), 1)
            share, totals = (share / self.gpu.lanes, share * _TOTAL_SLOTS) if is_along_x else (share, 0)
        contended = share / place.layout(target.name).elements
        return _Work(totals, cache_bytes=share * _ATOMIC_BYTES, contended=contended, chain=10 * totals)


def _indirections(ref: Ref) -> int:
    """The loads in a row that give the element."""
    return 1 + max((_indirections(each) for part in parts(ref) for each in refs(part) if each.index), default=0)
