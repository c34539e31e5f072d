"""Estimates of what an iteration costs with lanes and without, in issue slots of a core."""

from __future__ import annotations

from collections.abc import Mapping, Set

from sdfgtool.analysis.simd.divergence import Divergence
from sdfgtool.analysis.simd.fitness import suits_compilers
from sdfgtool.analysis.simd.normal_form import as_bit_operation, is_call, normal_form
from sdfgtool.analysis.work import operations
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, integer, names, parts, refs
from sdfgtool.ir.nodes import If, Loop, Node, Program, Sequence, Tasklet, While
from sdfgtool.ir.tree import children, every, expressions, is_innermost, mentioned, walk, written
from sdfgtool.ir.typecheck import Containers, type_of
from sdfgtool.model.latency import longest_chain

FEWEST_TRIPS = 8  # A shorter loop is better unrolled.
MOST_LOOPS = 12  # In one piece of vector code. Compilers take too long over more.
START_AND_END, MERGING = 16, 30  # For a loop's tail, and for merging its lanes' partial results.
_USUAL_TRIPS, _RAGGED_TRIPS = 64, 16
_VECTOR_BYTES = 32
SLOTS_PER_CYCLE = 3
LEAST_GAIN = 1.5  # Below it, a loop gets lanes only on request.
_IN_FLIGHT = 150  # The slots that a core looks ahead.
_COMPOUND = (Sequence, Loop, While, If)
_CALL, _DIVISION, _BRANCH = 60, 12, 12  # A branch on data is sometimes mispredicted.
_MASKED_STORE, _RESIZING = 10, 4
_IDLE = 1.4  # Lanes that wait for the last one to leave a loop.
_OWN_WALK = 5  # In a long inner loop, lanes that gather each walk through memory on their own.
_WITHOUT_VECTOR_FORM = ("tgamma", "lgamma", "fmod", *INTEGER_DIVISIONS)


class ScalarCost:
    """`counts` has the iterations of the loops for which they are known, by their ids."""

    vectors = 1

    def __init__(self, containers: Containers, counts: Mapping[int, float] | None = None) -> None:
        self.containers, self.counts = containers, counts or {}
        self.changing: Set[str] | None = None  # In the nearest loop. What depends on none of it stays in a register.

    def iteration(self, loop: Loop | While) -> float:
        outer, self.changing = self.changing, written(loop)
        cost, self.changing = self.of(loop.body) + 1 / self.vectors, outer
        if not _is_last(loop):
            return cost
        # The chains of a short loop overlap with those of its next run.
        exposed = self.trips(loop) / (self.trips(loop) + _IN_FLIGHT / cost)
        return max(cost, exposed * SLOTS_PER_CYCLE * longest_chain(loop, self.containers) / self.vectors)

    def trips(self, loop: Loop | While) -> float:
        if loop.id in self.counts:
            return self.counts[loop.id]
        known = trip_count(loop.start, loop.stop, loop.step).constant if isinstance(loop, Loop) else None
        return _USUAL_TRIPS if known is None else max(known, 0)

    def stays(self, ref: Ref) -> bool:
        return ref.is_scalar or (self.changing is not None and self.changing.isdisjoint(names(*parts(ref))))

    def of(self, node: Node) -> float:
        if isinstance(node, Loop | While):
            return self.own(node) + self.whole_loop(node)
        if isinstance(node, If):
            return self.own(node) + self.branches(node, [self.of(body) for body in node.bodies])
        inner = children(node) if isinstance(node, Sequence) else (node,)
        straight = [each for child in inner if not isinstance(child, _COMPOUND) for each in children(child) or (child,)]
        return self.own(*straight) + sum(self.of(child) for child in inner if isinstance(child, _COMPOUND))

    def own(self, *nodes: Node) -> float:
        """Of statements in a row, without those inside them. They compute what they have in common once."""
        stored: dict[Expr, None] = {}
        computed: dict[Expr, None] = {}
        for node in nodes:
            is_store = isinstance(node, Tasklet)
            found = (part for expr in expressions(node)[is_store:] for part in _computed(expr))
            computed |= {part: None for part in found if part not in stored}
            stored |= dict.fromkeys(expressions(node)[:is_store])
        sums = (each for each in computed if isinstance(each, Op) and each.op in ("add", "sub"))
        fused = {next((arg for arg in each.args if self.is_fused_with_sum(arg)), None) for each in sums}
        return sum(map(self.own_cost, (*stored, *(each for each in computed if each not in fused))))

    def is_fused_with_sum(self, expr: Expr) -> bool:
        if not isinstance(expr, Op) or expr.op != "mul":
            return False
        dtype = type_of(expr, self.containers)
        return dtype.is_float and not dtype.is_complex

    def whole_loop(self, loop: Loop | While) -> float:
        return self.trips(loop) * self.iteration(loop)

    def branches(self, node: If, costs: list[float]) -> float:
        return _BRANCH + 0.6 * sum(costs)

    def own_cost(self, expr: Expr) -> float:
        """Without its operands."""
        return sum(not self.stays(ref) for ref in refs(expr)) if isinstance(expr, Ref) else self.operator(expr)

    def operator(self, expr: Expr) -> float:
        if not isinstance(expr, Op):
            return isinstance(expr, Cast)
        if as_bit_operation(expr, self.containers):
            return 1
        cost = _CALL if is_call(expr) else _DIVISION if expr.op in ("div", "sqrt", *INTEGER_DIVISIONS) else 1
        return cost * (3 if type_of(expr, self.containers).is_complex else 1)


class LaneCost(ScalarCost):
    """`per_iteration` is a vector's cost, shared out among its `lanes`.

    `walks_memory` says whether the lanes reach shared arrays from inside a long inner loop.
    """

    def __init__(
        self,
        loop: Loop,
        carried: Set[str],
        draft: Draft,
        vectors: int,
        counts: Mapping[int, float] | None = None,
        vector_bytes: int = _VECTOR_BYTES,
    ) -> None:
        super().__init__(draft.containers, counts)
        loop, self.vectors = normal_form(loop, carried, draft), vectors
        self.divergence = Divergence(loop, carried, self.containers)
        scalars = self.divergence.varying - {loop.var}
        arrays = {name for name in mentioned(loop.body) if self.containers[name].shape}
        widest = max((self.containers[name].dtype.real.size for name in scalars | arrays), default=8)
        self.lane_bytes = widest if suits_compilers(loop, self.containers) else max(widest, 4)
        self.lanes = vector_bytes // self.lane_bytes
        self.changing, self._long_loops, self.walks_memory = written(loop), 0, False
        slots = self.of(loop.body) + 1 / vectors
        if _is_last(loop):
            slots = max(slots, SLOTS_PER_CYCLE * longest_chain(loop, self.containers) / vectors)
        self.per_iteration = slots / self.lanes

    def whole_loop(self, loop: Loop | While) -> float:
        is_long = self.trips(loop) >= FEWEST_TRIPS and not _only_packs(loop, self.divergence)
        self._long_loops += is_long
        cost = super().whole_loop(loop) * (_IDLE if loop.id in self.divergence.divergent else 1)
        self._long_loops -= is_long
        return cost

    def branches(self, node: If, costs: list[float]) -> float:
        if self.divergence.is_varying(*node.conditions):
            stores = {each.target for each in every(Tasklet, node) if not each.target.is_scalar}
            return sum(costs) + 3 * len(costs) + _MASKED_STORE / 2 * len(stores)
        return super().branches(node, costs)

    def own_cost(self, expr: Expr) -> float:
        if not self.divergence.is_varying(expr):
            return super().own_cost(expr) / self.vectors
        if not isinstance(expr, Ref):
            return self.in_all_lanes(expr)
        if self.stays(expr):  # An element that an inner loop updates is loaded and stored each time, perhaps masked.
            is_updated = not expr.is_scalar and expr.name in (self.changing or ())
            return is_updated * (_MASKED_STORE if self.divergence.divergent else 2)
        self.walks_memory |= bool(self._long_loops) and expr.name not in self.divergence.private_arrays
        step, halves = abs(self.divergence.step(expr)), 1 + self.containers[expr.name].dtype.is_complex
        if step == 1 or not self.divergence.is_varying(*parts(expr)):
            return halves * halves + _RESIZING * (self.containers[expr.name].dtype.size < self.lane_bytes / 2)
        if step == 2 and halves == 1:
            return 4
        # Each lane's element is addressed, loaded and inserted. A subscript in a vector must be extracted first.
        sources = (ref for part in parts(expr) for ref in refs(part) if ref.name != self.divergence.loop.var)
        cost = self.lanes * (halves + 1 + sum(self.divergence.is_varying(ref) for ref in sources))
        return cost * (_OWN_WALK if self._long_loops and self.divergence.loop.var in names(expr) else 1)

    def in_all_lanes(self, expr: Expr) -> float:
        cost = self.operator(expr)
        if not isinstance(expr, Op) or as_bit_operation(expr, self.containers):
            return cost
        dtype = type_of(expr, self.containers)
        if expr.op in INTEGER_DIVISIONS and integer(expr.args[1]) and dtype.size <= 4 and not dtype.is_float:
            return 8
        is_scalar = expr.op in _WITHOUT_VECTOR_FORM or (is_call(expr) and dtype.is_complex and expr.op != "exp")
        return (cost + 3) * self.lanes if is_scalar else cost


def lanes_gain(loop: Loop, carried: Set[str], vectors: int, program: Program) -> float:
    """How many times as fast the loop runs in lanes. Of the `carried` containers, only the scalars matter."""
    if len(every(Loop, loop)) > MOST_LOOPS:
        return 0
    containers = program.containers
    scalars = {name for name in carried if not containers[name].shape}
    in_lanes = LaneCost(loop, scalars, Draft(program), vectors).per_iteration
    return ScalarCost(containers).iteration(loop) / (in_lanes + ragged_overhead(loop))


def ragged_overhead(loop: Loop) -> float:
    """The rows of a sparse matrix are mostly short, so each iteration bears much of the lanes' start and end."""
    is_ragged = bool(loop.reductions) and integer(loop.start) is None and any(map(_is_indirect, walk(loop.body)))
    return is_ragged * (START_AND_END + MERGING) / _RAGGED_TRIPS


def usual_vectors(loop: Loop, chains: int, is_thrifty: bool = False) -> int:
    """Enough side by side that no chain of dependent operations leaves the core idle, while they fit its registers.

    `chains` counts the values that pass from one of its iterations to the next. Inner loops are taken to have one.
    """
    chains = chains or int(not is_innermost(loop))
    lasts = [each for each in walk(loop) if isinstance(each, Loop | While) and _is_last(each)]
    length = max(operations(each.body) for each in lasts)
    values = (tasklet.value for each in lasts if each is not loop for tasklet in every(Tasklet, each))
    if any(is_call(part) for value in values for part in _computed(value)):
        length //= 4  # Its chains are long, and no value stays in a register across a call anyway.
    if not 0 < chains <= 4 or length > 40 or any(map(_is_indirect, walk(loop.body))):
        return 1
    return 4 if chains == 1 and length <= 12 and not is_thrifty else 2


def _computed(expr: Expr) -> list[Expr]:
    """The expression and its operands, as far as the elements."""
    return [expr] if isinstance(expr, Ref) else [expr, *(each for part in parts(expr) for each in _computed(part))]


def _only_packs(loop: Loop | While, divergence: Divergence) -> bool:
    copies = every(Tasklet, loop)
    return len(copies) == 1 and copies[0].target.name in divergence.private_arrays and isinstance(copies[0].value, Ref)


def _is_indirect(node: Node) -> bool:
    """Gathers take longer than any chain."""
    subscripts = (part for expr in expressions(node) for ref in refs(expr) for part in parts(ref))
    return any(not ref.is_scalar for part in subscripts for ref in refs(part))


def _is_last(loop: Loop | While) -> bool:
    return not any(isinstance(node, Loop | While) for node in walk(loop.body))
