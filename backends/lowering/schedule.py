"""Settles how each loop runs. A schedule is a wish: threads and lanes are used only where analysis allows them.

Afterwards a loop has threads if its schedule is `parallel`, and lanes if it has `lanes`. Such a loop lists in
`reductions` all that its iterations have in common, and the tasklets that fold values into that are `Update`s. Two
nested parallel loops share out their iterations together.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from sdfgtool.analysis.concurrency import Concurrency, Reduction
from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.simd.fitness import suits_compilers, unfit_for_lanes
from sdfgtool.analysis.simd.normal_form import has_call
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.analysis.updates import update_op
from sdfgtool.analysis.work import most_trips, work
from sdfgtool.backends.lowering.independence import Independence
from sdfgtool.backends.lowering.ranges import is_long, trips
from sdfgtool.ir.algebra import may_fail
from sdfgtool.ir.expr import integer, names, parts
from sdfgtool.ir.layout import span
from sdfgtool.ir.lowered import Lowered, Lowering, Update
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import Loop, Operation, Statement, Tasklet, While
from sdfgtool.ir.tree import (
    effects_in,
    every,
    expressions,
    is_innermost,
    map_operations,
    mentioned,
    only_inner_loop,
    outermost_loops,
    owned_by,
    rewrite,
    walk,
    written,
)
from sdfgtool.model.core import FEWEST_TRIPS, LEAST_GAIN, lanes_gain, usual_vectors

_THREADED = ("auto", "parallel", "gpu_device", "gpu_block")
_TRIFLING_WORK = 2000  # No machine gains from sharing so few operations.


def schedule(program: Lowered) -> Lowered:
    scheduler = _Scheduler(program)
    for loop in outermost_loops(program.body):
        scheduler.visit(loop, may_have_threads=True, wants_lanes=False)
    return scheduler.draft.finish(rewrite(map_operations(program.body, scheduler.marked), scheduler.settled))


def holds_still(tasklet: Tasklet, loop: Loop) -> bool:
    return names(*parts(tasklet.target)).isdisjoint(written(loop))


class _Scheduler:
    def __init__(self, program: Lowered) -> None:
        self.draft, self.containers, self.sizes = Lowering(program), program.containers, changing_sizes(program)
        self.liveness = Liveness(program)
        self.independence = Independence(program, self.liveness)
        self.is_long = is_long(program)
        self.around: tuple[Loop, ...] = ()
        self.threaded: set[int] = set()
        self.vectors: dict[int, int] = {}
        self.shared: dict[int, set[str]] = defaultdict(set)
        self.updates: dict[int, tuple[str, tuple[str, ...]]] = {}
        self.atomic: set[int] = set()
        self.with_cells: set[int] = set()  # Loops that use a scalar which the threads around them keep in memory.

    def marked(self, node: Operation) -> Operation:
        if not isinstance(node, Tasklet) or node.id not in self.updates:
            return node
        return Update(node.target, node.value, *self.updates[node.id], id=node.id, source=node.source)

    def settled(self, node: Statement) -> list[Statement]:
        if not isinstance(node, Loop):
            return [node]
        shared, lanes = tuple(sorted(self.shared[node.id])), self.vectors.get(node.id, 0)
        node = replace(node, schedule="parallel" if node.id in self.threaded else "sequential", lanes=lanes)
        if node.id not in self.threaded and not lanes:
            return [node]
        return [replace(node, kind="reduce" if shared else "map", reductions=shared)]

    def visit(self, loop: Loop, may_have_threads: bool, wants_lanes: bool) -> bool:
        """Returns whether the loop, or one in it, has got threads or lanes."""
        has_threads = may_have_threads and self.give_threads(loop)
        wants_lanes = wants_lanes or loop.schedule == "vector"
        is_asked = loop.lanes and not any(inner.lanes for inner in every(Loop, loop.body))
        if is_asked and self.give_lanes(loop, is_wanted=True):
            return True
        inner = outermost_loops(loop)
        self.around = (*self.around, loop)
        busy = [self.visit(each, may_have_threads and not has_threads, wants_lanes) for each in inner]
        self.around = self.around[:-1]
        if any(busy):
            self.threaded.update(each.id for each in inner if has_threads and self.shares_with_outer(each, loop))
            return True
        is_wanted = wants_lanes or loop.schedule != "sequential"
        has_lanes = not is_asked and (is_wanted or is_innermost(loop)) and self.give_lanes(loop, is_wanted)
        if has_threads and not has_lanes:
            self.threaded.update(each.id for each in inner if self.shares_with_outer(each, loop))
        return has_threads or has_lanes

    def give_threads(self, loop: Loop) -> bool:
        if loop.schedule not in _THREADED or integer(trips(loop)) in (0, 1):
            return False
        if 0 < (integer(work(loop)) or 0) < _TRIFLING_WORK and not any(map(_depends_on_data, walk(loop))):
            return False
        found = self.independence.concurrency(loop)
        moving = [each for each in found.reductions if not self.holds_still(each, loop)]
        atomic = [each for each in moving if not span(self.containers[each.container])]
        scalars = self.shared_scalars(loop, found)
        obstacle = found.obstacle or self.unfit_reduction(loop, found, copied=set(moving) - set(atomic))
        if not obstacle and atomic and loop.schedule != "parallel":
            obstacle = f"it would update {atomic[0].container} atomically, which only the schedule parallel asks for"
        if not obstacle and (scalars & self.sizes or (moving and "static_state" in effects_in(loop))):
            obstacle = "it sets the size of an array, or its C++ code keeps state"
        if not obstacle and (counters := scalars & {each.var for each in every(Loop, loop.body)}):
            obstacle = f"{min(counters)} outlives the iteration that sets it, and is a loop's variable too"
        if obstacle:
            self.draft.remarks[loop.id] = f"Runs in order: {obstacle}"
            return False
        self.threaded.add(loop.id)
        self.atomic.update(tasklet.id for each in atomic for tasklet in each.tasklets)
        self.with_cells.update(each.id for each in every(Loop, loop.body) if scalars & mentioned(each))
        self.note(loop, found, scalars)
        return True

    def shares_with_outer(self, inner: Loop, outer: Loop) -> bool:
        """Two levels give many cores enough to share. The innermost loop stays whole, for the lanes."""
        if inner is not only_inner_loop(outer) or inner.schedule not in _THREADED or is_innermost(inner):
            return False
        if self.shared[outer.id] or inner.id in self.vectors or any(self.containers[n].shape for n in owned_by(outer)):
            return False
        # The inner range is worked out once and ahead, even if the outer one is empty.
        if inner.unroll or outer.var in names(*expressions(inner)) or any(map(may_fail, expressions(inner))):
            return False
        found = self.independence.concurrency(inner)
        return not found.obstacle and not found.reductions and not self.shared_scalars(inner, found)

    def give_lanes(self, loop: Loop, is_wanted: bool) -> bool:
        if obstacle := self.try_lanes(loop, is_wanted):
            self.draft.remarks.setdefault(loop.id, f"No lanes: {obstacle}")
        return not obstacle

    def try_lanes(self, loop: Loop, is_wanted: bool) -> str | None:
        """Unless they are wanted, lanes must leave sums of floats in their order. Returns what stands against them."""
        if not loop.lanes and (most := most_trips(loop, self.around)) is not None and most < FEWEST_TRIPS:
            return f"it has at most {most} iterations"
        if obstacle := unfit_for_lanes(loop, self.containers):
            return obstacle
        if not loop.lanes and suits_compilers(loop, self.containers):
            return "it is left to the compiler, which packs narrow integers and tuples more tightly"
        if any(each.id in self.atomic for each in every(Tasklet, loop)):
            return "it updates elements atomically"
        if loop.id in self.with_cells:
            return "it uses a scalar that threads share"
        chosen = selections(loop, self.liveness.private_to(loop), self.containers)
        if not (is_wanted or chosen or self.independence.is_plain(loop) or self.is_worth_analysing(loop)):
            return "it is sequential, and left to the compiler"
        if chosen and not self.independence.concurrency(loop).obstacle:
            return "only one iteration stores a best value"
        found = self.independence.concurrency(loop, chosen)
        if obstacle := found.obstacle or self.unfit_reduction(loop, found, copied=set()):
            return obstacle
        rounded = (each for each in found.reductions if self.containers[each.container].dtype.is_float)
        if not is_wanted and (name := next((each.container for each in rounded if each.op in ("add", "mul")), None)):
            return f"it is sequential, and lanes would change the order in which {name} is rounded"
        selected = {tasklet.target.name for each in chosen for tasklet in each.tasklets}
        if scalars := self.shared_scalars(loop, found) - selected:
            return f"{min(scalars)} outlives the iteration that sets it"
        still = [each for each in found.reductions if self.holds_still(each, loop)]
        chains = len({tasklet.target for each in still for tasklet in each.tasklets}) + len(chosen)
        vectors = loop.lanes or usual_vectors(loop, chains, self.is_long)
        carried = selected | {each.container for each in still}
        if not loop.lanes and lanes_gain(loop, carried, vectors, self.draft.base) < LEAST_GAIN:
            return "too much of it would run lane by lane, such as accesses that are not contiguous"
        self.vectors[loop.id] = vectors
        self.note(loop, found, selected)
        return None

    def is_worth_analysing(self, loop: Loop) -> bool:
        """Whether it has what compilers leave scalar: a math function, or a reduction that takes no rounding."""
        for tasklet in (each for each in every(Tasklet, loop) if holds_still(each, loop)):
            fold = update_op(tasklet, self.containers)
            if fold and not (fold in ("add", "mul") and self.containers[tasklet.target.name].dtype.is_float):
                return True
        return any(has_call(expr) for node in walk(loop.body) for expr in expressions(node))

    def note(self, loop: Loop, found: Concurrency, others: set[str]) -> None:
        self.shared[loop.id] |= others | {each.container for each in found.reductions}
        for reduction in found.reductions:
            for tasklet in reduction.tasklets:
                _, across = self.updates.get(tasklet.id, ("", ()))
                self.updates[tasklet.id] = reduction.op, tuple(dict.fromkeys((*across, loop.var)))

    def shared_scalars(self, loop: Loop, found: Concurrency) -> set[str]:
        """Those that are neither private nor reduced into, since a single iteration sets them."""
        own = self.liveness.private_to(loop) | owned_by(loop) | {each.container for each in found.reductions}
        return {name for name in written(loop.body) - own if not self.containers[name].shape}

    def holds_still(self, reduction: Reduction, loop: Loop) -> bool:
        return all(holds_still(tasklet, loop) for tasklet in reduction.tasklets)

    def unfit_reduction(self, loop: Loop, found: Concurrency, copied: set[Reduction]) -> str | None:
        for reduction in found.reductions:
            dtype = self.containers[reduction.container].dtype
            is_supported = reduction in copied or (self.holds_still(reduction, loop) and reduction.op == "add")
            # Rounding to a narrow float is so coarse that another order would give another result.
            if dtype.is_narrow_float or (dtype.is_complex and not is_supported):
                return f"it reduces into {reduction.container}, which is {dtype}"
        return None


def _depends_on_data(node: object) -> bool:
    return isinstance(node, While) or (isinstance(node, Loop) and any(map(may_fail, expressions(node))))
