"""Runs the iterations of each loop with `lanes` side by side: first in whole vectors, then the rest under a mask.

                                        with lanes():
for i in map_range(N, lanes=1):             for done in range(0, whole, lanes):
    if A[i] > 0:                                on = load(A[done + lane], 1, True) > 0
        B[i] = 1              ->                store(B[done + lane], 1, step=1, mask=on)
                                            if whole < N:
                                                ...     # Again, for lane < N - whole.

A few operations without a branch are not worth a mask, and end with a scalar loop instead.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from sdfgtool.analysis.simd.divergence import Divergence
from sdfgtool.analysis.simd.normal_form import has_call, normal_form
from sdfgtool.analysis.simd.selections import selections
from sdfgtool.analysis.work import operations
from sdfgtool.backends.lowering.ranges import is_long, tile_length, trips, value_at
from sdfgtool.backends.lowering.simd.blending import unshared_arrays
from sdfgtool.backends.lowering.simd.carried import Accumulator, Contest
from sdfgtool.backends.lowering.simd.copies import Copies
from sdfgtool.backends.lowering.simd.counter_tests import CounterTests, guards_anything
from sdfgtool.backends.lowering.simd.masks import Masking
from sdfgtool.backends.lowering.simd.values import Values
from sdfgtool.ir.algebra import may_fail, minimum, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, ZERO, Const, Expr, Op, Ref, cast, const, integer, names, op, parts, substitute
from sdfgtool.ir.lowered import MOST_LANES, Lanes, Lowered, Lowering, Store, Update, Varying, is_varying, joins_lanes
from sdfgtool.ir.nodes import Block, If, Loop, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, expressions, owned_by, rewrite, walk, written
from sdfgtool.ir.typecheck import Containers, operand_type, type_of

_LONGEST_CONTEST = 1 << 30  # Its positions have 32 bits.
_LIGHT_BODY, _LONG_BODY, _LONGEST_TO_REPEAT = 16, 100, 1000  # Operations.
_FEWEST_TO_ALIGN = 256  # Iterations.


def vectorize(program: Lowered) -> Lowered:
    draft, is_thrifty, unshared = Lowering(program), is_long(program), unshared_arrays(program)

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or not node.lanes:
            return [node]
        return [_Vectorizer(node, draft, unshared[node.id], is_thrifty).region()]

    return draft.finish(rewrite(program.body, visit))


class _Vectorizer:
    def __init__(self, loop: Loop, draft: Lowering, unshared: Set[str], is_thrifty: bool) -> None:
        self.unshared, self.is_thrifty = unshared, is_thrifty
        self.draft, self.containers, self.vectors = draft, draft.containers, loop.lanes
        self.original, self.copies = loop, (copies := Copies(draft))
        self.position = draft.scalar("position", DType.int32)
        chosen = selections(loop, written(loop) - set(loop.reductions), self.containers)
        self.contests = [Contest(each, loop, self.position, copies, self.vectors) for each in chosen]
        folds = {each.target.name: each.op for each in every(Update, loop) if loop.var in each.across}
        sums = (
            Accumulator(name, fold, copies, self.vectors)
            for name, fold in folds.items()
            if not self.containers[name].shape
        )
        self.carried: list[Accumulator | Contest] = [*sums, *self.contests]
        self.lasting = {name for each in self.carried for name in each.names}
        merged = {*folds, *(tasklet.target.name for each in chosen for tasklet in each.tasklets)}
        assert all(self.containers[name].shape for name in written(loop) & set(loop.reductions) - merged)
        branches = {each.selection.branch.id: each.branch() for each in self.contests}
        self.scalar_loop = replace(loop, body=rewrite(loop.body, lambda node: [branches.get(node.id, node)]))
        self.divergence = self.analysed(self.scalar_loop)
        self.loop = self.divergence.loop

    def analysed(self, loop: Loop) -> Divergence:
        loop = normal_form(loop, self.lasting, self.draft)
        return Divergence(loop, {*self.lasting, self.position.name}, self.containers)

    def region(self) -> Lanes:
        draft, copies, total = self.draft, self.copies, trips(self.loop)
        statements: list[Statement] = []
        if not isinstance(total, Const):
            statements.append(draft.assignment(held := draft.scalar("trips"), widened(total, self.containers)))
            total = held
        if self.contests and (integer(total) or _LONGEST_CONTEST) >= _LONGEST_CONTEST:
            first = draft.scalar("strip")
            strip = self.strip(first, minimum(poly(first) + _LONGEST_CONTEST, total))
            statements.append(draft.loop(first, ZERO, total, strip, const(_LONGEST_CONTEST)))
        else:
            ahead, first_whole = ([], ZERO) if self.is_thrifty else self.aligning(total)
            statements += [*ahead, *self.strip(first_whole, total)]
        inner = draft.sequence(statements)
        lasting = (copies.of(name, vector) for name in sorted(self.lasting) for vector in range(self.vectors))
        scalars = sorted(name for name in written(inner) - owned_by(inner) if name not in self.draft.base.containers)
        counters = {each.var for each in every(Loop, inner)}
        owned = tuple(dict.fromkeys((*lasting, *(name for name in scalars if name not in counters))))
        lane_bytes = max(_widest(expr, self.containers) for node in walk(inner) for expr in _vector_parts(node))
        for name in copies.made:
            container = self.containers[name]
            assert isinstance(container, Varying)
            self.containers[name] = replace(container, lane_bytes=lane_bytes)
        return Lanes(inner.children, owned, "plain", lane_bytes, copies.count.name, copies.index.name, id=inner.id)

    def strip(self, first: Expr, last: Expr) -> list[Statement]:
        """For the iterations between these counts."""
        draft, lanes, done = self.draft, self.copies.count, self.draft.scalar(f"{self.loop.var}_done")
        starts = [each for carried in self.carried for each in carried.start()]
        merges = [each for carried in self.carried for each in carried.merge(first)]
        if self.is_dear_to_repeat():
            only = self.counted(done, first, last, lanes, self.masked(done, first, last, keeps_ids=True))
            return [*starts, only, *merges]
        whole, step = draft.scalar("whole"), (poly(lanes) * self.vectors).expr()
        main = self.counted(done, first, whole, step, self.whole_vectors(done, first, step))
        statements = [self.rounded_down(whole, first, last, step), *starts, main]
        if first == ZERO and (integer(last) or 1) % (MOST_LANES * self.vectors) == 0:
            return [*statements, *merges]
        if not _is_light(self.original, self.containers):
            if self.vectors == 1:
                return [*statements, self.rest(first, whole, last), *merges]
            tail = self.counted(done, whole, last, lanes, self.masked(done, first, last))
            return [*statements, replace(tail, id=draft.private_id()), *merges]
        single = whole if self.vectors == 1 else draft.scalar("single")
        if self.vectors > 1:
            one_by_one = self.counted(done, whole, single, lanes, self.body(done, first, [TRUE], keeps_ids=False))
            statements = [self.rounded_down(single, first, last, lanes), *statements]
            statements.append(replace(one_by_one, id=draft.private_id()))
        in_lanes = draft.when(op("gt", single, first), [*statements[1:], *merges])
        return [statements[0], in_lanes, self.rest(first, single, last)]

    def whole_vectors(self, done: Ref, first: Expr, step: Expr) -> Sequence:
        draft, loop, masks = self.draft, self.scalar_loop, list[Expr]([TRUE] * self.vectors)
        if self.is_thrifty or not guards_anything(loop):
            return self.body(done, first, masks, keeps_ids=True)
        dtype = self.containers[loop.var].dtype
        ends = draft.scalar(f"{loop.var}_first", dtype), draft.scalar(f"{loop.var}_last", dtype)
        tests = CounterTests(loop, *ends, self.containers)
        if not tests.agree:
            return self.body(done, first, masks, keeps_ids=True)
        values = (widened(value_at(loop, each), self.containers) for each in (done, (poly(step) + done - 1).expr()))
        uniform = self.body(done, first, masks, keeps_ids=True, divergence=self.analysed(tests.uniform))
        mixed = self.body(done, first, masks, keeps_ids=False)
        choice = If((tests.agree, TRUE), (uniform, mixed), id=draft.private_id())
        return draft.sequence([*map(draft.assignment, ends, values), choice])

    def rounded_down(self, end: Ref, first: Expr, last: Expr, step: Expr) -> Statement:
        rest = op("trem", (poly(last) - first).expr(), step)
        return self.draft.assignment(end, widened(op("sub", last, rest), self.containers))

    def rest(self, first: Expr, done: Expr, last: Expr) -> Statement:
        """Runs the iterations from `done` to `last`, which are fewer than a vector's."""
        draft, loop = self.draft, self.original
        if not _is_light(loop, self.containers):
            return If((op("lt", done, last),), (self.masked(done, first, last),), id=draft.private_id())
        start, stop = value_at(loop, done), value_at(loop, last)
        return Loop(loop.var, start, stop, replace(loop.body, id=draft.private_id()), loop.step, id=draft.private_id())

    def is_dear_to_repeat(self) -> bool:
        """Whether one version under a mask must do for all iterations, which is slow where loads miss the cache."""
        is_large = operations(self.loop.body) > (_LONG_BODY if self.is_thrifty else _LONGEST_TO_REPEAT)
        return self.vectors == 1 and is_large and bool(every(If, self.loop))

    def aligning(self, total: Expr) -> tuple[list[Statement], Expr]:
        """Statements that run the iterations ahead of the first aligned store of a long loop, and how many they are.

        Where a sum is carried, its rounding would come to depend on addresses.
        """
        draft, loop = self.draft, self.loop
        stored = [each.target for child in loop.body.children if isinstance(child, Block) for each in child.operations]
        stored = [ref for ref in stored if not ref.is_scalar and self.divergence.step(ref) == 1]
        stored = [ref for ref in stored if _is_known_ahead(ref, loop)]
        is_short = (tile_length(loop) or _FEWEST_TO_ALIGN) < _FEWEST_TO_ALIGN
        if self.carried or not stored or is_short or operations(loop.body) > _LONG_BODY or every(If, loop):
            return [], ZERO
        head, first = draft.scalar("head"), substitute(stored[0], {loop.var: loop.start})
        pays = op("ge", total, const(_FEWEST_TO_ALIGN))
        count = draft.assignment(head, op("select", pays, op("until_aligned", first), const(0, DType.int64)))
        return [count, self.rest(ZERO, ZERO, head)], head

    def counted(self, done: Ref, first: Expr, last: Expr, step: Expr, body: Sequence) -> Loop:
        return replace(
            self.loop, var=done.name, start=first, stop=last, step=step, body=body, kind="for", lanes=0, reductions=()
        )

    def masked(self, done: Expr, first: Expr, last: Expr, keeps_ids: bool = False) -> Sequence:
        left = widened(op("min", (poly(last) - done).expr(), self.copies.count), self.containers)
        return self.body(done, first, [op("lt", self.copies.index, cast(DType.int32, left))], keeps_ids)

    def body(
        self, done: Expr, first: Expr, masks: list[Expr], keeps_ids: bool, divergence: Divergence | None = None
    ) -> Sequence:
        divergence = divergence or self.divergence

        def position(iteration: Expr) -> Expr:
            count = widened((poly(iteration) - first).expr(), self.containers)
            return op("add", cast(DType.int32, count), self.copies.index)

        values = Values(divergence, self.copies, done, {self.position.name: position})
        body = Masking(values, keeps_ids, self.unshared).body(masks)
        assigned = {each.target.name for each in every(Tasklet, divergence.loop) if each.target.is_scalar}
        private = sorted((assigned | owned_by(divergence.loop)) - self.lasting - divergence.private_arrays)
        owned = [name for name in private if name not in divergence.varying]
        owned += (self.copies.of(n, at) for n in private if n in divergence.varying for at in range(len(masks)))
        return replace(body, locals=(*owned, *values.temporaries))


def _is_light(loop: Loop, containers: Containers) -> bool:
    """If so, its last few iterations are quicker one by one. A load must wait for a masked store to finish."""
    is_straight = all(isinstance(child, Block) for child in loop.body.children)
    calls = (has_call(expr) for node in walk(loop.body) for expr in expressions(node))
    has_arrays = any(containers[name].shape for name in loop.body.locals)
    return is_straight and operations(loop.body) <= _LIGHT_BODY and not any(calls) and not has_arrays


def _is_known_ahead(ref: Ref, loop: Loop) -> bool:
    return names(*parts(ref)).isdisjoint(written(loop.body)) and not any(map(may_fail, parts(ref)))


def _vector_parts(node: object) -> tuple[Expr, ...]:
    """The expressions of a statement that may be computed as vectors."""
    if isinstance(node, Store):
        return (op("load", node.target, ZERO, node.mask), node.value) if node.step else (node.mask,)
    return (ZERO, *expressions(node)) if isinstance(node, Tasklet | If | Loop) else (ZERO,)


def _widest(expr: Expr, containers: Containers) -> int:
    """The bytes that a lane needs for the vectors in the expression. Narrower types are computed in 32 bits."""
    is_joined = isinstance(expr, Op) and joins_lanes(expr.op)
    if not is_joined and not is_varying(expr, containers):
        return max([4, *(_widest(part, containers) for part in parts(expr) if not isinstance(expr, Ref))])
    own = 4 if is_joined else max(type_of(expr, containers).real.size, 4)
    if isinstance(expr, Ref) or own == 8:
        return own
    if isinstance(expr, Op) and expr.op in ("load", "each_lane"):
        return _widest(expr.args[-1], containers)
    if isinstance(expr, Op) and not is_joined:
        own = max(own, operand_type(expr.op, [type_of(arg, containers) for arg in expr.args]).real.size)
    return max(own, *(_widest(part, containers) for part in parts(expr)))
