"""Gives each reduction whose target holds still a scalar of its own, which threads and lanes can then copy.

                                    S_sum = 0
for j in reduce_range(M):           for j in reduce_range(M):
    S[i] = S[i] + A[i, j]    ->         S_sum = S_sum + A[i, j]
                                    if S_sum != 0:                  # Otherwise the element may not exist,
                                        S[i] = S[i] + S_sum         # or be another thread's to write.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from sdfgtool.analysis.updates import has_effect, identity
from sdfgtool.backends.lowering.schedule import holds_still
from sdfgtool.ir.devices import with_slots
from sdfgtool.ir.expr import ONE, ZERO, Ref, op, replaced
from sdfgtool.ir.lowered import Atomic, Lowered, Lowering, Update
from sdfgtool.ir.nodes import Block, Loop, Operation, Statement, Tasklet
from sdfgtool.ir.tree import every, map_operations, rewrite, written


class Accumulator(NamedTuple):
    """`start` belongs before the loop, and `merge` after it."""

    part: Ref
    op: str
    start: Statement
    merge: Statement


def accumulate(program: Lowered) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> list[Statement]:
        if not isinstance(node, Loop) or not (node.schedule == "parallel" or node.lanes):
            return [node]
        inner = {each.var for each in every(Loop, node.body)}
        # What an outer loop reduces into, nothing else looks at in this one either.
        updates = [each for each in every(Update, node) if set(each.across) - inner and holds_still(each, node)]
        loop, accumulators = with_accumulators(node, updates, draft)
        shared = [name for name in node.reductions if name in loop.reductions and loop.schedule == "parallel"]
        middle = _with_cells(loop, [name for name in shared if not draft.containers[name].shape], draft)
        return [*(each.start for each in accumulators), *middle, *(each.merge for each in accumulators)]

    return draft.finish(rewrite(program.body, visit))


def with_accumulators(
    loop: Loop, updates: list[Update], draft: Lowering, is_atomic: bool = False
) -> tuple[Loop, list[Accumulator]]:
    """The loop with these of its updates redirected. Their targets must hold still in it."""
    inner = {each.var for each in every(Loop, loop.body)}
    alike: dict[tuple[Ref, str], list[Update]] = defaultdict(list)
    for update in updates:
        alike[update.target, update.op].append(update)
    accumulators = {key: _accumulator(group, {loop.var, *inner}, is_atomic, draft) for key, group in alike.items()}
    ids = {each.id for each in updates}

    def redirected(node: Operation) -> Operation:
        if not isinstance(node, Update) or node.id not in ids:
            return node
        part, across = accumulators[node.target, node.op].part, (loop.var, *filter(inner.__contains__, node.across))
        return replace(node, target=part, value=replaced(node.value, node.target, part), across=across)

    def with_reductions(node: Loop) -> Loop:
        own = (each.target.name for each in every(Update, node) if each.id in ids and node.var in each.across)
        parts, shared = dict.fromkeys(own), (name for name in node.reductions if name in written(node.body))
        return replace(node, reductions=(*shared, *parts), kind="reduce" if parts else node.kind)

    spanned = inner & {var for each in updates for var in each.across}
    body = rewrite(
        map_operations(loop.body, redirected),
        lambda node: [with_reductions(node) if isinstance(node, Loop) and node.var in spanned else node],
    )
    return with_reductions(replace(loop, body=body)), list(accumulators.values())


def _accumulator(updates: list[Update], inside: set[str], is_atomic: bool, draft: Lowering) -> Accumulator:
    """For updates of one element with one operator. The merge remains an update across the loops not `inside`."""
    target, name = updates[0].target, updates[0].op
    dtype = draft.containers[target.name].dtype
    part = draft.scalar(f"{target.name}_part", dtype)
    outer = tuple({var: None for each in updates for var in each.across if var not in inside})
    fold = op(name, target, part)
    merge = Update(target, fold, name, outer, id=0) if outer else Tasklet(target, fold, id=0)
    merge = Atomic(target, fold, name, id=0) if is_atomic else merge
    block = Block((replace(merge, id=draft.private_id(), source=updates[0].source),), id=draft.private_id())
    start = draft.assignment(part, identity(name, dtype))
    return Accumulator(part, name, start, draft.when(has_effect(part, name, dtype), [block]))


def _with_cells(loop: Loop, scalars: list[str], draft: Lowering) -> list[Statement]:
    """Threads have copies of the scalars, so one that a single iteration sets moves to memory meanwhile."""
    if not scalars:
        return [loop]
    cells = {
        name: Ref(draft.declare(f"{name}_cell", draft.containers[name].dtype, (ONE,)), (ZERO,)) for name in scalars
    }
    statements = (
        *(draft.assignment(cell, Ref(name)) for name, cell in cells.items()),
        *with_slots(draft.sequence([loop]), cells).children,
        *(draft.assignment(Ref(name), cell) for name, cell in cells.items()),
    )
    return [replace(draft.sequence(statements), locals=tuple(cell.name for cell in cells.values()))]
