"""Cuts each parallel loop into parts, which the threads take as they come free.

                                                  parts = parts_for(work, N, 4)
for i in map_range(N, schedule="parallel"):  ->   for part in map_range(parts, schedule="parallel"):
    A[i] = 0                                          for i in map_range(first, last):
                                                          A[i] = 0

Each part reduces into a copy of its own, but the first works on the arrays themselves. The copies are merged in order,
so the result does not depend on timing.
Adjacent loops whose parts need not wait for each other become one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce

from sdfgtool.analysis.updates import has_effect, identity
from sdfgtool.analysis.work import most_work
from sdfgtool.backends.lowering.independence import keeps_to_own_layers
from sdfgtool.backends.lowering.ranges import tile_length, trips, value_at
from sdfgtool.backends.lowering.teams import parallel_loops
from sdfgtool.ir.algebra import maximum, minimum, poly
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, View, const, names, op, replaced
from sdfgtool.ir.layout import known_shape, span
from sdfgtool.ir.lowered import Atomic, Lowered, Lowering, Update, parts_for
from sdfgtool.ir.nodes import If, Loop, Operation, Sequence, Statement, While
from sdfgtool.ir.parameters import boundless
from sdfgtool.ir.rewriting import widened, with_counter
from sdfgtool.ir.tree import (
    effects_in,
    every,
    expressions,
    map_bodies,
    map_operations,
    mentioned,
    owned_by,
    walk,
    with_children,
    written,
)

_EVEN, _UNEVEN = 4, 32  # The most parts for each thread. More than one lets the others help a thread that is held up.
_MOST_PARTIAL_RESULTS = 256
_GRANULE = 16  # Of the iterations of a loop with lanes: whole vectors on any machine.
_WORK_PER_COPIED_ELEMENT, _COPIES_APART = 4, 64
_SMALL_COPY, _TRIFLING_COPY = 1 << 16, 1024  # Elements, and the work for each of them.


def share(program: Lowered) -> Lowered:
    sharer = _Sharer(program)
    return sharer.draft.finish(sharer.sequence(program.body))


class _Sharer:
    def __init__(self, program: Lowered) -> None:
        self.draft = Lowering(program)
        self.containers = self.draft.containers

    def sequence(self, sequence: Sequence) -> Sequence:
        return with_children(sequence, (new for group in self.groups(sequence.children) for new in self.group(group)))

    def groups(self, statements: Iterable[Statement]) -> Iterator[list[Statement]]:
        group: list[Statement] = []
        for statement in statements:
            if group and not all(self.needs_no_barrier(earlier, statement) for earlier in group):
                yield group
                group = []
            group.append(statement)
        yield from [group] * bool(group)

    def needs_no_barrier(self, first: Statement, second: Statement) -> bool:
        if not isinstance(first, Loop) or not isinstance(second, Loop) or not all(map(_is_simple, (first, second))):
            return False
        changed = {name for name in written(first) | written(second) if self.containers[name].shape}
        if not changed.isdisjoint(names(*expressions(first), *expressions(second))):
            return False
        common = changed & mentioned(first) & mentioned(second)
        if (first.start, first.stop, first.step) != (second.start, second.stop, second.step):
            return False
        if not common:
            return True
        if second.var != first.var and first.var in mentioned(second) | written(second):
            return False
        aligned = with_counter(second.body, second.var, Ref(first.var), Lowering(self.draft.finish(first.body)))
        both = replace(first, body=Sequence((first.body, aligned), id=0))
        return keeps_to_own_layers(both, common, self.containers)

    def group(self, group: list[Statement]) -> list[Statement]:
        loops = [each for each in group if isinstance(each, Loop) and each.schedule == "parallel"]
        if loops:
            return _Parts(loops, self.draft).statements()
        (node,) = group
        if isinstance(node, Sequence):
            return [self.sequence(node)]
        return [map_bodies(node, self.sequence)]


def _is_simple(loop: Loop) -> bool:
    is_alone = not loop.reductions and not effects_in(loop) - {"interruptible"}
    return loop.schedule == "parallel" and is_alone and not parallel_loops(loop.body)


class _Parts:
    """For loops over one range. The levels are the first of them, and a parallel loop that is nested in it."""

    def __init__(self, loops: list[Loop], draft: Lowering) -> None:
        self.loops, self.draft, self.containers = loops, draft, draft.containers
        self.levels = [loops[0], *parallel_loops(loops[0].body)]
        self.lengths = [draft.scalar(f"{loop.var}_trips") for loop in self.levels]
        self.total = self.lengths[0] if len(self.levels) == 1 else op("mul", *self.lengths)
        words = ("parts", "chunk", "part", "first", "last")
        self.parts, self.chunk, self.part, self.first, self.last = (draft.scalar(word) for word in words)
        updates = {(each.target.name, each.op): None for each in self.updates(loops[0])}
        self.scalars = [(name, fold) for name, fold in updates if not self.containers[name].shape]
        self.copied = [(name, fold) for name, fold in updates if self.containers[name].shape and self.length(name)]

    def updates(self, loop: Loop) -> list[Update]:
        return [each for each in every(Update, loop) if loop.var in each.across]

    def length(self, name: str) -> Expr | None:
        elements = span(self.containers[name])
        return maximum(elements, 0) if elements else None

    def set(self, target: Ref, value: Expr) -> Statement:
        return self.draft.assignment(target, widened(value, self.containers))

    def statements(self) -> list[Statement]:
        ahead = [self.set(length, trips(loop)) for length, loop in zip(self.lengths, self.levels, strict=True)]
        ahead.append(self.set(self.parts, self.count()))
        granule = _GRANULE if any(loop.lanes for loop in self.loops) else 1
        each = (poly(_divided(self.total, (poly(self.parts) * granule).expr())) * granule).expr()
        cut = [self.set(self.chunk, each), self.set(self.parts, _divided(self.total, self.chunk))]
        is_shared = op("gt", self.parts, ONE)
        return [*ahead, self.set(self.chunk, self.total), self.draft.when(is_shared, cut), self.in_parts()]

    def count(self) -> Expr:
        per_iteration = reduce(partial(op, "add"), (most_work(loop.body, loop) for loop in self.loops))
        work, limits = op("mul", self.lengths[0], per_iteration), list[Expr]([self.total])
        limits += [const(_MOST_PARTIAL_RESULTS)] * bool(self.scalars)
        for name, _ in self.copied:
            copying = op("mul", op("max", self.length(name) or ONE, ONE), const(_WORK_PER_COPIED_ELEMENT))
            limits.append(op("tdiv", work, copying))
            for size in sorted(self.containers[name].layout_names):  # An array of unknown length has no copies.
                if "." in name + size:
                    is_known = op("lt", Ref(size), const(boundless(self.containers[size].dtype)))
                    limits.append(op("select", is_known, self.total, ONE))
        return parts_for(work, reduce(partial(op, "min"), limits), self.per_thread(work))

    def per_thread(self, work: Expr) -> Expr:
        """Each part has its own copies, so uneven work gets more than one part only where those are trifles."""
        is_uneven = any(map(_is_uneven, self.loops))
        if not self.copied:
            return const(_UNEVEN if is_uneven else _EVEN)
        if not is_uneven:
            return ONE
        elements = reduce(partial(op, "add"), (self.length(name) or ZERO for name, _ in self.copied))
        most = op("min", op("tdiv", work, const(_TRIFLING_COPY)), const(_SMALL_COPY))
        return op("select", op("le", elements, most), const(_EVEN), ONE)

    def in_parts(self) -> Sequence:
        draft, first, last = self.draft, self.first, self.last
        before = [self.set(first, op("mul", self.part, self.chunk))]
        before.append(self.set(last, op("min", op("add", first, self.chunk), self.total)))
        after: list[Statement] = []
        merges: list[Statement] = []
        owned, loops = [], list(self.loops)
        for name, fold in self.scalars:
            dtype, total = self.containers[name].dtype, Ref(name)
            owned.append(results := draft.declare(f"{name}s", dtype, (const(_MOST_PARTIAL_RESULTS),)))
            before.append(draft.assignment(total, identity(fold, dtype)))
            after.append(draft.assignment(result := Ref(results, (self.part,)), total))
            merges.append(draft.assignment(total, identity(fold, dtype)))
            merges.append(draft.loop(self.part, ZERO, self.parts, [draft.assignment(total, op(fold, total, result))]))
        loops[0] = replace(loops[0], body=map_operations(loops[0].body, self.made_atomic))
        own: list[Statement] = (
            [self.both_levels(loops[0])] if len(self.levels) > 1 else [_cut(loop, first, last) for loop in loops]
        )
        if copies := [
            _Copies(*each, self.length(each[0]) or ZERO, self.parts, self.part, draft) for each in self.copied
        ]:
            owned += (each.name for each in copies)
            own = [self.first_part_in_place(_cut(loops[0], first, last), copies)]
            merging = (new for each in copies for new in _Parts([each.merging()], draft).statements())
            merges.append(draft.when(op("gt", self.parts, ONE), list(merging)))
        shared = draft.loop(self.part, ZERO, self.parts, [*before, *own, *after])
        shared = replace(shared, kind="map", schedule="parallel", source=loops[0].source)
        return replace(draft.sequence([shared, *merges]), locals=tuple(owned))

    def first_part_in_place(self, loop: Loop, copies: list[_Copies]) -> If:
        draft, in_place = self.draft, self.draft.copy(self.draft.sequence([loop]))
        for each in copies:
            loop = each.redirected(loop)
        apart = draft.sequence([*(each.clearing() for each in copies), loop])
        return If((op("eq", self.part, ZERO), TRUE), (in_place, apart), id=draft.private_id())

    def made_atomic(self, node: Operation) -> Operation:
        if (
            not isinstance(node, Update)
            or self.loops[0].var not in node.across
            or span(self.containers[node.target.name])
        ):
            return node
        return Atomic(node.target, node.value, id=node.id, source=node.source)

    def both_levels(self, outer: Loop) -> Loop:
        """The part takes whole rows, but for its first and its last."""
        (_, inner), (_, width), draft = self.levels, self.lengths, self.draft
        row, divisor = draft.scalar(f"{outer.var}_row"), op("max", width, ONE)
        offset = poly(row) * width
        inner = _cut(inner, maximum(0, poly(self.first) - offset), minimum(width, poly(self.last) - offset))
        body = with_children(outer.body, (inner if child.id == inner.id else child for child in outer.body.children))
        rows = op("tdiv", self.first, divisor), op("tdiv", (poly(self.last) + divisor - 1).expr(), divisor)
        body = with_counter(body, outer.var, value_at(outer, row), draft)
        return replace(_sequential(outer), var=row.name, start=rows[0], stop=rows[1], step=ONE, body=body)


class _Copies:
    """Of an array that the parts after the first reduce into, one after another in one allocation."""

    def __init__(self, array: str, fold: str, length: Expr, parts: Ref, part: Ref, draft: Lowering) -> None:
        self.array, self.fold, self.length, self.draft = draft.containers[array], fold, length, draft
        self.parts, self.part, self.at = parts, part, draft.scalar("at")
        self.pitch = poly(length) + _COPIES_APART
        self.name = draft.declare(f"{array}_copies", self.array.dtype, ((poly(parts) - 1).expr(), self.pitch.expr()))
        self.element = Ref(self.name, ((poly(part) - 1).expr(), self.at))

    def clearing(self) -> Loop:
        start = self.draft.assignment(self.element, identity(self.fold, self.array.dtype))
        return self.draft.loop(self.at, ZERO, self.length, [start])

    def merging(self) -> Loop:
        draft, total = self.draft, Ref(self.array.name, (self.at,), View(ZERO, (self.length,), (ONE,)))
        partial_result = Ref(self.name, (copy := draft.scalar("copy"), self.at))
        merge = draft.assignment(total, op(self.fold, total, partial_result))
        needed = draft.when(has_effect(partial_result, self.fold, self.array.dtype), [merge])
        each_copy = draft.loop(copy, ZERO, (poly(self.parts) - 1).expr(), [needed])
        return replace(draft.loop(self.at, ZERO, self.length, [each_copy]), kind="map", schedule="parallel")

    def redirected(self, loop: Loop) -> Loop:
        def change(node: Operation) -> Operation:
            if not isinstance(node, Update) or loop.var not in node.across:
                return node
            if (node.target.name, node.op) != (self.array.name, self.fold):
                return node
            view = node.target.view or View(ZERO, known_shape(self.array) or (), self.array.strides)
            moved = View((self.pitch * (poly(self.part) - 1) + view.offset).expr(), view.shape, view.strides)
            own = Ref(self.name, node.target.index, moved)
            return replace(node, target=own, value=replaced(node.value, node.target, own))

        return replace(loop, body=map_operations(loop.body, change))


def _divided(dividend: Expr, divisor: Expr) -> Expr:
    """Of positive numbers, rounded up."""
    return op("add", op("tdiv", op("sub", dividend, ONE), divisor), ONE)


def _sequential(loop: Loop) -> Loop:
    return replace(loop, schedule="sequential")


def _cut(loop: Loop, first: Expr, last: Expr) -> Loop:
    return replace(_sequential(loop), start=value_at(loop, first), stop=value_at(loop, last))


def _is_uneven(loop: Loop) -> bool:
    changing = written(loop) | owned_by(loop)
    return any(
        isinstance(node, While)
        or (isinstance(node, Loop) and names(*expressions(node)) & changing and tile_length(node) is None)
        for node in walk(loop.body)
    )
