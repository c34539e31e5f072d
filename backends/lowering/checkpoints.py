"""Decides where a call looks whether it must end early, after Ctrl-C or a thread's failed allocation.

Looking takes one load, but a second exit keeps a compiler from vectorizing, interchanging or jamming a loop. So only
loops that may run long do it, and only around enough work. A nest whose inner loops may be short or endless
gets a second version, which looks inside them and runs only if one of them turns out long.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import cast as as_type

from sdfgtool.analysis.work import operations, work
from sdfgtool.backends.interface import OUT_OF_MEMORY
from sdfgtool.backends.lowering.allocate import stack_elements
from sdfgtool.backends.lowering.schedule import LoopPlan, is_library_call, tile_length
from sdfgtool.ir.algebra import direction, maximum, may_fail, minimum, poly, trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Cast, Expr, Op, Ref, const, integer, names, op, parts, refs
from sdfgtool.ir.nodes import (
    Block,
    Cholesky,
    Effect,
    Foreign,
    If,
    Loop,
    Node,
    Program,
    Sequence,
    Solve,
    Statement,
    While,
)
from sdfgtool.ir.tree import (
    children,
    early_exit,
    every,
    expressions,
    map_bodies,
    only_inner_loop,
    outermost_loops,
    walk,
    with_children,
    written,
)

# In iterations of innermost loops.
_UNKNOWN, _LONG, _WORTH_A_LOOK = 1 << 20, 1 << 26, 1 << 8
# In operations. A strip around inner loops has about the first number, and one of a tight loop at most the second.
_STRIP_WORK, _TIGHT_STRIP_WORK = 1 << 29, 1 << 26
# In iterations. A strip around inner loops gives each thread whole vectors.
_LANES, _SHORTEST_TIGHT_STRIP, _LONGEST_STRIP = 16, 1 << 12, 1 << 22
_FEW = 64


class Checkpoints:
    """`program` has some loops cut into strips, to look between those. The loops over the strips run in order.

    For the id of each loop body that starts with a look, `leaves` has the statement that then leaves it. Threads cannot
    return, so they break out of each loop in turn, and skip what is left of their iterations. Thus the loops around one
    that looks also look. The outer of two collapsed loops has no place to, and gets an empty statement.

    `plans` also has the loops of second versions. The tasklets in `thread_counts` must store the number of threads.
    """

    def __init__(self, program: Program, plans: Mapping[int, LoopPlan]) -> None:
        self._draft, self.plans, self._lengths = Draft(program), dict(plans), _Lengths()
        self.thread_counts: set[int] = set()
        self._must_cut: dict[int, bool] = {}  # For the tight loops that a choice between versions has settled.
        self._spared: set[int] = set()
        self._over_strips: set[int] = set()
        body = self._in_strips(program.body, 1, None)
        self.program = program if body is program.body else self._draft.finish(body)
        self.leaves: dict[int, str] = {}
        self._place(body, False)

    def _plan(self, node: Node) -> LoopPlan:
        return self.plans.get(node.id, LoopPlan())

    def _in_strips(self, sequence: Sequence, repeats: int, collapsed: Loop | None) -> Sequence:
        """The loops around the sequence have `repeats` iterations."""

        def visit(node: Statement) -> list[Statement]:
            if isinstance(node, Block):
                return [node]
            if isinstance(node, Sequence):
                return [self._in_strips(node, repeats, collapsed)]
            if not isinstance(node, Loop):
                return [map_bodies(node, lambda body: self._in_strips(body, repeats, None))]
            if node is not collapsed and (doubtful := self._doubtful_loops(node, repeats)):
                return visit(self._in_two_versions(node, doubtful))
            inner = only_inner_loop(node) if self._plan(node).collapse else None
            loop = map_bodies(node, lambda body: self._in_strips(body, repeats * _trips(node), inner))
            return [loop] if node is collapsed else self._cut(node, loop, repeats)

        return with_children(sequence, [new for each in sequence.children for new in visit(each)])

    def _cut(self, original: Loop, loop: Loop, repeats: int) -> list[Statement]:
        """`loop` is the original with its inner loops already cut."""
        has_threads, is_tight = self._plan(loop).threads, self._lengths.is_tight(original)
        # Its iterations are too short for a look, or too many to skip.
        if (has_threads or is_tight) and _is_unbounded(original) and _can_be_cut(original):
            is_known_long = is_tight and _trips(loop) != _UNKNOWN
            if repeats <= _FEW or is_known_long or self._must_cut.get(loop.id):
                length = self._lengths.tight_strip(original) if is_tight else _LONGEST_STRIP
                return [self._strips_of(loop, const(length))]
        if not (self._lengths.needs_a_look(original) and self._suits_outer_lanes(original) and _can_be_cut(original)):
            return [loop]
        self._spared.add(loop.id)
        ahead: list[Statement] = []
        unit: Expr = const(_LANES)
        if has_threads:
            threads = Ref(self._draft.declare(f"{loop.var}_threads", DType.int64))
            ahead.append(counting := self._draft.assignment(threads, ONE))
            self.thread_counts.add(counting.operations[0].id)
            unit = op("mul", unit, threads)
        fitting = op("floordiv", const(_STRIP_WORK), op("max", work(original.body), ONE))
        units = op("floordiv", op("min", fitting, const(_LONGEST_STRIP)), unit)
        return [*ahead, self._strips_of(loop, op("mul", op("max", units, ONE), unit))]

    def _doubtful_loops(self, nest: Loop, repeats: int) -> list[Loop]:
        """The tight loops in it that start too often to be cut, but whose lengths can be told ahead of the nest."""

        def is_known_ahead(bound: Expr) -> bool:
            return not may_fail(bound) and all(ref.is_scalar and ref.name not in changing for ref in refs(bound))

        def inside(outer: Loop, repeats: int) -> Iterator[Loop]:
            for loop in outermost_loops(outer):
                is_open = repeats > _FEW and loop.id not in self._must_cut and _trips(loop) == _UNKNOWN
                if is_open and self._lengths.is_tight(loop) and _is_unbounded(loop) and _can_be_cut(loop):
                    yield loop
                yield from inside(loop, repeats * _trips(loop))

        if not (found := list(inside(nest, repeats * _trips(nest)))) or self._has_static_data(nest):
            return []
        changing = written(nest).union(*(each.locals for each in every(Sequence, nest)))
        return [loop for loop in found if all(map(is_known_ahead, expressions(loop)))]

    def _has_static_data(self, nest: Loop) -> bool:
        """Each version would have its own."""
        owned = (self._draft.containers[name] for each in every(Sequence, nest) for name in each.locals)
        return any(each.persistent for each in owned) or any(isinstance(node, Foreign) for node in walk(nest))

    def _in_two_versions(self, nest: Loop, doubtful: list[Loop]) -> If:
        ids = {loop.id for loop in doubtful}

        def copy(node: Statement) -> Statement:
            """Operations keep their ids, by which the plans know their reductions."""
            new = with_children(node, map(copy, node.children)) if isinstance(node, Sequence) else node
            new = replace(map_bodies(new, lambda body: as_type(Sequence, copy(body))), id=self._draft.private_id())
            if node.id in self.plans:
                self.plans[new.id] = self.plans[node.id]
            if node.id in ids or node.id in self._must_cut:
                self._must_cut[new.id] = self._must_cut.get(node.id, True)
            return new

        versions = (self._draft.sequence([copy(nest)]), self._draft.sequence([nest]))
        self._must_cut |= dict.fromkeys(ids, False)
        tests = {op("gt", _iterations(loop), const(self._lengths.tight_strip(loop))): None for loop in doubtful}
        return If((reduce(partial(op, "or"), tests), TRUE), versions, id=self._draft.private_id())

    def _suits_outer_lanes(self, loop: Loop) -> bool:
        """Whether a compiler may vectorize it around its inner loops, which are alike in each iteration."""
        inner, changing = outermost_loops(loop), written(loop)
        if not inner or any(self._plan(each).threads or self._plan(each).lanes for each in inner):
            return False
        if not all(map(self._lengths.is_tight, inner)) or any(map(_is_open_ended, walk(loop))):
            return False
        bounds = (bound for each in every(Loop, loop.body) for bound in expressions(each))
        return changing.isdisjoint(names(*bounds)) and _moves_a_subscript(loop)

    def _strips_of(self, loop: Loop, length: Expr) -> Loop:
        """They count iterations, so that nothing overflows where the loop's own counter would not."""
        strip = Ref(self._draft.declare(f"{loop.var}_strip", DType.int64))
        trips = _iterations(loop)
        counts = (strip, minimum(poly(strip) + length, trips))
        start, stop = ((poly(loop.step) * count + loop.start).expr() for count in counts)
        body = self._draft.sequence([replace(loop, start=start, stop=stop)])
        strips = Loop(strip.name, ZERO, trips, body, length, id=self._draft.private_id())
        self._over_strips.add(strips.id)
        return strips

    def _place(self, node: Node, in_threads: bool) -> bool:
        """Returns whether the node can end early."""
        if not isinstance(node, Loop | While):
            inner = [self._place(child, in_threads) for child in children(node)]
            return any(inner) or (in_threads and self._allocates(node))
        plan = self._plan(node)
        if not self._place(node.body, in_threads or plan.threads) and not self._looks(node):
            return False
        self.leaves[node.body.id] = "continue" if plan.threads else "break" if in_threads else f"return {OUT_OF_MEMORY}"
        if plan.collapse and isinstance(node, Loop) and (collapsed := only_inner_loop(node)):
            self.leaves |= {node.body.id: "", collapsed.body.id: "continue"}
        return True

    def _looks(self, loop: Loop | While) -> bool:
        if isinstance(loop, While) or loop.id in self._over_strips:
            return True
        is_spared = self._plan(loop).lanes or loop.id in self._spared
        return not is_spared and self._lengths.needs_a_look(loop)

    def _allocates(self, node: Node) -> bool:
        owned = (self.program.containers[name] for name in node.locals) if isinstance(node, Sequence) else ()
        is_on_heap = any(each.shape and not stack_elements(each) for each in owned)
        grows = isinstance(node, Effect) and "allocates" in node.effects
        return is_on_heap or grows or isinstance(node, Solve | Cholesky)


class _Lengths:
    """Guesses of how many iterations of innermost loops a node stands for."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}

    def of(self, node: Node) -> int:
        if _is_open_ended(node):
            return _LONG
        if node.id not in self._known:
            inner = max(map(self.of, children(node)), default=1)
            self._known[node.id] = inner * _trips(node) if isinstance(node, Loop) else inner
        return self._known[node.id]

    def is_tight(self, loop: Loop) -> bool:
        return self.of(loop.body) < _WORTH_A_LOOK

    def tight_strip(self, loop: Loop) -> int:
        fitting = _TIGHT_STRIP_WORK // max(self.of(loop.body) * operations(loop.body), 1)
        return min(max(fitting, _SHORTEST_TIGHT_STRIP), _LONGEST_STRIP)

    def needs_a_look(self, loop: Loop) -> bool:
        if self.is_tight(loop):
            return not _can_be_cut(loop) and _is_unbounded(loop)
        return self.of(loop) >= _LONG and not self.is_one_pass(loop)

    def is_one_pass(self, loop: Loop) -> bool:
        """Whether it has two levels that walk through an array together, and so end within one pass over memory."""
        if any(map(_is_open_ended, walk(loop))):
            return False
        return all(
            self.of(inner) < _WORTH_A_LOOK or (self.is_tight(inner) and _walk_together(loop, inner))
            for inner in outermost_loops(loop)
        )


def _is_unbounded(loop: Loop) -> bool:
    """Whether it may have more iterations than a strip, and neither walks through an array nor has its loops do so."""
    if _trips(loop) != _UNKNOWN and _trips(loop) <= _LONGEST_STRIP:
        return False
    return loop.var not in names(*(inner.start for inner in every(Loop, loop.body))) and not _moves_a_subscript(loop)


def _moves_a_subscript(loop: Loop) -> bool:
    return any(loop.var in subscript for index in _indices(loop) for subscript in index)


def _can_be_cut(loop: Loop) -> bool:
    return integer(loop.step) is not None and not early_exit(loop)


def _is_open_ended(node: Node) -> bool:
    return isinstance(node, While) or is_library_call(node)


def _walk_together(outer: Loop, inner: Loop) -> bool:
    """As in `A[i, j]` or `A[i * M + j]`, but not in `A[i + j]`."""
    return any(
        first is not second or first[outer.var] != first[inner.var]
        for index in _indices(inner)
        for first, second in product(index, index)
        if outer.var in first and inner.var in second
    )


def _indices(loop: Loop) -> Iterator[list[dict[str, bool]]]:
    """For each subscript of each access in the loop, the scalars that move it steadily, and if each has a factor."""
    for node in walk(loop.body):
        for ref in (ref for expr in expressions(node) for ref in refs(expr) if ref.index):
            yield [dict(_movers(subscript, False)) for subscript in ref.index]


def _movers(expr: Expr, is_scaled: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(expr, Ref) and expr.is_scalar:
        yield expr.name, is_scaled
    elif isinstance(expr, Cast) or (isinstance(expr, Op) and expr.op in ("add", "sub", "neg", "mul")):
        for part in parts(expr):
            yield from _movers(part, is_scaled or (isinstance(expr, Op) and expr.op == "mul"))


def _iterations(loop: Loop) -> Expr:
    end = (maximum if direction(loop.step) > 0 else minimum)(loop.start, loop.stop)
    return trip_count(loop.start, end, loop.step).expr()


def _trips(loop: Loop) -> int:
    known = trip_count(loop.start, loop.stop, loop.step).constant
    if known is None and (length := tile_length(loop)) is not None:
        known = -(-length // abs(integer(loop.step) or 1))
    return _UNKNOWN if known is None else max(known, 1)
