"""Decides which nests to fuse, so that temporaries vanish or stay in cache and no array is swept twice."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice

from sdfgtool.analysis.short_loops import is_short
from sdfgtool.analysis.work import operations
from sdfgtool.ir.expr import names
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Contraction, Loop, Node
from sdfgtool.ir.tree import (
    children,
    describe,
    every,
    expressions,
    flatten,
    is_innermost,
    mentioned,
    mentioning,
    only_inner_loop,
    path_to,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.optimize.attempts import Attempts, State
from sdfgtool.optimize.fusion_judges import judge_for
from sdfgtool.optimize.shapes import deepest, has_high_reuse, is_over_columns, tasklets
from sdfgtool.optimize.target import Target
from sdfgtool.transforms.fusion.joining import ranges_agree
from sdfgtool.transforms.fusion.map_fusion import MapFusion, later_statements
from sdfgtool.transforms.fusion.neighbours import lines
from sdfgtool.transforms.fusion.on_the_fly import OTFMapFusion
from sdfgtool.transforms.fusion.shrink_array import ShrinkArray
from sdfgtool.transforms.fusion.shrinking import confining_loops
from sdfgtool.transforms.loops.interchange import LoopInterchange
from sdfgtool.transforms.loops.perfect_nests import perfect_chain

# These bound the time of the optimizer and of the compiler. Sizes are in the units of `operations`.
_LARGEST_BODY, _FIRST_ROOM = 1500, 32
_FEW_NESTS = 24  # In a row. More are fused in rounds of doubling size, since each step goes through the whole body.
_REACH = 12  # How many nests ahead a partner is looked for.
_OVER_AND_OVER = 1000
_Attempt = tuple[str, Loop, *tuple[Loop, ...]]


class Fuser:
    def __init__(self, attempts: Attempts, target: Target) -> None:
        self.attempts, self.is_gpu, self.judge = attempts, target.is_gpu, judge_for(target)
        self.failed = _Failures()
        self.refusals: dict[tuple[int, int], str] = {}
        self.room, self.lacks_room = _LARGEST_BODY, False

    def explain(self) -> None:
        """Why the nests that are left still pass arrays to each other."""
        loops = {loop.id: loop for loop in every(Loop, self.attempts.program.body)}
        for (first, second), refusal in self.refusals.items():
            if first in loops and second in loops and self.arrays(written(loops[first]) & mentioned(loops[second])):
                text = f"{describe(loops[first])} is not fused with {describe(loops[second])}: {refusal}"
                self.attempts.remark(self.attempts.nest_of(loops[first]), text, is_obstacle=True)

    def run(self) -> None:
        while self.sweep() | self.reorder():
            pass

    def sweep(self) -> bool:
        """Tries the cheapest kind of fusion on all nests before the next."""
        before = self.attempts.state.steps
        self.shrink()
        self.on_each_nest(self.inline_once)
        # What recomputing costs is known only once the later nests have taken theirs.
        self.on_each_nest(partial(self.recompute, may_join=True), backwards=True)
        self.on_each_nest(self.join)
        self.on_each_nest(partial(self.recompute, may_join=False), backwards=True)
        return self.attempts.state.steps is not before

    def on_each_nest(self, fuse: Callable[[Loop], bool], backwards: bool = False) -> None:
        rows = ([each.id for each in line if isinstance(each, Loop)] for line in lines(self.attempts.program.body))
        waiting = [(each, _FIRST_ROOM if len(row) > _FEW_NESTS else _LARGEST_BODY) for row in rows for each in row]
        pending = deque(reversed(waiting) if backwards else waiting)
        while pending:
            (loop_id, self.room), self.lacks_room = pending.popleft(), False
            while (loop := self.attempts.loop(loop_id)) and self.tries("fusion", fuse, loop):
                pass
            if self.lacks_room:
                pending.append((loop_id, min(2 * self.room, _LARGEST_BODY)))

    def fit(self, *nests: Loop) -> bool:
        """Whether they may become one body in this round."""
        size = sum(map(operations, nests))
        self.lacks_room |= self.room < size <= _LARGEST_BODY
        return size <= self.room

    def tries(self, what: str, change: Callable[[Loop], bool], loop: Loop) -> bool:
        """Whether it has changed the program."""
        with self.attempts.trying(what, loop):
            return not self.is_heavy(loop) and change(loop)
        return False

    def shrink(self) -> None:
        """Arrays that one innermost loop has to itself, as they are in files that another tool has fused."""
        program = self.attempts.program
        for name in sorted(self.arrays(written(program.body)).difference(program.arguments)):
            for home in filter(is_innermost, confining_loops(self.attempts.program.body, name)[-1:]):
                is_new = name not in flatten(home.body).locals and ("shrink", home) not in self.failed
                if is_new and self.attempts.apply(ShrinkArray(home)):
                    self.attempts.remark(self.attempts.nest_of(home), f"kept {name} out of memory")
                else:
                    self.failed.add(("shrink", home))

    def is_heavy(self, nest: Loop) -> bool:
        """Such nests are scheduled on their own."""
        containers = self.attempts.containers
        return remembered(
            nest, containers, has_high_reuse, lambda: has_high_reuse(nest, containers) or bool(every(Contraction, nest))
        )

    def arrays(self, used: frozenset[str]) -> set[str]:
        return {name for name in used if self.attempts.program.containers[name].shape}

    def consumers(self, producer: Loop) -> tuple[list[Loop], int]:
        """The nests that could compute the producer's one array themselves, and how often per element they would."""
        program, outputs = self.attempts.program, self.arrays(written(producer))
        chain = perfect_chain(producer)
        if len(outputs) != 1 or outputs & set(program.arguments) or not is_innermost(chain[-1]):
            return [], 0
        if any(loop.kind != "map" for loop in chain):
            return [], 0
        (name,), found, uses = outputs, [], 0
        for user in mentioning(later_statements(program, producer), name):
            if not isinstance(user, Loop) or name in written(user):
                return [], 0
            found.append(user)
            placed = tasklets(user, program.containers)
            reads = {(each.loops, ref) for each in placed for ref in each.elements if ref.name == name}
            # Inside a loop that its subscripts do not use, an element would be computed over and over.
            uses += sum(1 if all(loop.var in names(ref) for loop in loops) else _OVER_AND_OVER for loops, ref in reads)
        is_needed_elsewhere = _count_users(program.body, name, {producer.id, *(each.id for each in found)})
        return ([], 0) if is_needed_elsewhere else (found, uses)

    def inline_once(self, producer: Loop) -> bool:
        consumers, uses = self.consumers(producer)
        if uses != 1 or not self.may_inline(producer, consumers):
            return False
        # It takes no more operations and saves an array. But in a nest without a map, it may lose its lanes.
        before, has_map = self.attempts.state, any(each.kind != "for" for each in every(Loop, consumers[0]))
        return self.inline(producer, consumers) and (has_map or self.keep(before, ("inline", producer, *consumers)))

    def recompute(self, producer: Loop, may_join: bool) -> bool:
        """Its rivals are to store the array, and to join the nests, so that a part of it stays in the cache."""
        (consumers, uses), attempts = self.consumers(producer), self.attempts
        extra = (uses - 1) * (operations(producer.body) - 1)
        if uses < 2 or extra > self.judge.most_recomputed(may_join) or not self.may_inline(producer, consumers):
            return False
        stored = attempts.state
        if not self.inline(producer, consumers):
            return False
        if not self.judge.has_estimates:
            return True
        self.join_all(consumers)
        recomputed, attempts.state = attempts.state, stored
        self.join_all([producer, *consumers])
        attempts.state = self.judge.fastest(stored, attempts.state, recomputed)
        if attempts.state is not recomputed:
            self.failed.add(("inline", producer, *consumers))
        return attempts.state is not stored

    def may_inline(self, producer: Loop, consumers: list[Loop]) -> bool:
        if ("inline", producer, *consumers) in self.failed or any(map(self.is_heavy, consumers)):
            return False
        return all(self.fit(producer, consumer) for consumer in consumers)

    def inline(self, producer: Loop, consumers: list[Loop]) -> bool:
        attempts, before = self.attempts, self.attempts.state
        (made,), gone = self.arrays(written(producer)), attempts.nest_of(producer)
        for consumer in consumers:
            if not attempts.apply(OTFMapFusion(producer, consumer)):
                attempts.state = before
                self.failed.add(("inline", producer, *consumers))
                return False
        for consumer in consumers:
            attempts.merge_remarks([gone], attempts.nest_of(consumer))
            attempts.remark(attempts.nest_of(consumer), f"computed {made} where it is needed")
        return True

    def keep(self, before: State, attempt: _Attempt, must_gain: bool = False) -> bool:
        """Takes the last steps back unless they pay."""
        if objection := self.judge.objection(before, self.attempts.state, must_gain):
            self.attempts.state, self.refusals[attempt[1].id, attempt[-1].id] = before, objection
            self.failed.add(attempt)
        return not objection

    def join(self, first: Loop) -> bool:
        later = (each for each in later_statements(self.attempts.program, first) if isinstance(each, Loop))
        return any(self.join_pair(first, second) for second in islice(later, _REACH) if not self.lacks_room)

    def join_all(self, nests: list[Loop]) -> None:
        head, *others = [each.id for each in nests]
        for other in others:
            first, second = self.attempts.loop(head), self.attempts.loop(other)
            head = head if first and second and self.join_pair(first, second, is_bounded=False) else other

    def join_pair(self, first: Loop, second: Loop, is_bounded: bool = True) -> bool:
        shared, before = self.arrays(mentioned(first) & mentioned(second)), self.attempts.state
        if not shared or not ranges_agree(first, second) or ("join", first, second) in self.failed:
            return False
        hands_over = not shared.isdisjoint(written(first))
        if not hands_over and len(self.arrays(mentioned(first) | mentioned(second))) > self.judge.most_streams:
            return False
        is_small = self.fit(first, second) if is_bounded else operations(first) + operations(second) <= _LARGEST_BODY
        if not is_small or self.is_heavy(second):
            return False
        if self.try_joining(first, second):
            return self.keep(before, ("join", first, second), must_gain=not hands_over)
        self.failed.add(("join", first, second))
        return False

    def try_joining(self, first: Loop, second: Loop, depth: int = 0) -> bool:
        """As deep as no loop loses its threads or lanes."""
        attempts, before = self.attempts, self.attempts.state
        nests = [attempts.nest_of(first), attempts.nest_of(second)]
        if not (outcome := attempts.apply(MapFusion(first, second, depth))):
            self.refusals[first.id, second.id] = attempts.refusal
            return False
        was_parallel = {loop.id for nest in (first, second) for loop in every(Loop, nest) if loop.kind != "for"}
        fused = every(Loop, attempts.context.loop(first.id))
        by_atomics = partial(_sums_by_atomics, containers=attempts.containers)
        if self.is_gpu and by_atomics(fused[0]) and not (by_atomics(first) or by_atomics(second)):
            attempts.state, self.refusals[first.id, second.id] = before, "each term of a sum would take an atomic"
            return False
        gone = was_parallel - {loop.id for loop in fused}
        chain = [loop for loop in fused if outcome.results["inner"] in (each.id for each in every(Loop, loop))]
        lost = next(
            (at for at, loop in enumerate(chain) if loop.kind == "for" and (loop.id in was_parallel or len(gone) > at)),
            None,
        )
        if lost is None or (self.is_gpu and self.is_in_column(first)):
            attempts.merge_remarks(nests, attempts.nest_of(first))
            attempts.remark(attempts.nest_of(first), f"fused {describe(first)} with {describe(second)}")
            return True
        attempts.state = before
        return bool(lost) and self.try_joining(first, second, lost)

    def is_in_column(self, loop: Loop) -> bool:
        """There, a GPU's thread runs all loops in order."""
        return any(
            is_over_columns(each, self.attempts.state.steps)
            for each in path_to(self.attempts.program.body, loop.id)[:-1]
        )

    def reorder(self) -> bool:
        """Moves inwards each loop that walks memory more closely than the innermost one of its perfect nest."""
        attempts, before = self.attempts, self.attempts.state.steps
        for loop_id in [loop.id for loop in every(Loop, attempts.program.body)]:
            if loop := attempts.loop(loop_id):
                self.tries("loop interchange", self.move_inwards, loop)
        return attempts.state.steps is not before

    def move_inwards(self, loop: Loop) -> bool:
        if not self.belongs_innermost(loop):
            return False
        attempts = self.attempts
        start, moving, nest = attempts.state, loop, attempts.nest_of(loop)
        while only_inner_loop(moving):
            if not (outcome := attempts.apply(LoopInterchange(moving))):
                attempts.state = start
                self.failed.add(("reorder", loop))
                return False
            moving = attempts.context.loop(outcome.results["inner"])
        attempts.merge_remarks([nest], attempts.nest_of(moving))
        attempts.remark(attempts.nest_of(moving), f"made loop {loop.var} innermost")
        return True

    def belongs_innermost(self, loop: Loop) -> bool:
        chain, containers = perfect_chain(loop), self.attempts.program.containers
        if len(chain) < 2 or not is_innermost(chain[-1]) or ("reorder", loop) in self.failed:
            return False
        if is_short(loop, containers) or is_short(chain[-1], containers):
            return False
        placed = deepest(loop, containers)
        if not any(loop.var in names(*each.elements) for each in placed):
            return False
        costs = [sum(each.cost_innermost(own, containers) for each in placed) for own in chain]
        return costs[0] + 4 < costs[-1] and costs[0] == min(costs)


class _Failures:
    """By the identity of the nests, since comparing them would take as long as they are."""

    def __init__(self) -> None:
        self._attempts: dict[tuple[object, ...], _Attempt] = {}  # The values keep the nests alive, and their ids apart.

    def add(self, attempt: _Attempt) -> None:
        self._attempts[attempt[0], *map(id, attempt[1:])] = attempt

    def __contains__(self, attempt: _Attempt) -> bool:
        return (attempt[0], *map(id, attempt[1:])) in self._attempts


def _sums_by_atomics(nest: Loop, containers: Containers) -> bool:
    """As a kernel, whether each thread would walk through an array that all of them sum into."""
    grid = perfect_chain(nest)
    summed, counters = {name for loop in grid for name in loop.reductions}, {loop.var for loop in grid}
    return any(
        each.tasklet.target.name in summed
        and ({loop.var for loop in each.loops} - counters) & names(each.tasklet.target)
        for each in tasklets(nest, containers)
    )


def _count_users(node: Node, name: str, known: set[int]) -> int:
    """The elements outside the known ones that use the array."""
    if node.id in known or name not in mentioned(node):
        return 0
    return (name in names(*expressions(node))) + sum(
        _count_users(each, name, known) for each in mentioning(children(node), name)
    )
