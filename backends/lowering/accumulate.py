"""Gives each reduction whose target holds still a scalar of its own, which threads and lanes can then copy.

                                    S_sum = 0
for j in reduce_range(M):           for j in reduce_range(M):
    S[i] = S[i] + A[i, j]    ->         S_sum = S_sum + A[i, j]
                                    if S_sum != 0:                  # Otherwise the element may not exist,
                                        S[i] = S[i] + S_sum         # or be another thread's to write.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.analysis.updates import has_effect, identity
from sdfgtool.backends.lowering.schedule import holds_still
from sdfgtool.ir.devices import with_slots
from sdfgtool.ir.expr import ONE, ZERO, Ref, op, replaced
from sdfgtool.ir.lowered import Lowered, Lowering, Update
from sdfgtool.ir.nodes import Block, Loop, Operation, Statement, Tasklet
from sdfgtool.ir.tree import every, map_operations, rewrite, written


def is_concurrent(loop: Loop) -> bool:
    return loop.schedule == "parallel" or bool(loop.lanes)


def accumulate(program: Lowered, among: Callable[[Loop], bool] = is_concurrent) -> Lowered:
    draft = Lowering(program)

    def visit(node: Statement) -> list[Statement]:
        return _with_accumulators(node, draft) if isinstance(node, Loop) and among(node) else [node]

    return draft.finish(rewrite(program.body, visit))


def _with_accumulators(loop: Loop, draft: Lowering) -> list[Statement]:
    inner = {each.var for each in every(Loop, loop.body)}
    # What an outer loop reduces into, nothing else looks at in this one either.
    updates = [each for each in every(Update, loop) if set(each.across) - inner and holds_still(each, loop)]
    parts: dict[tuple[Ref, str], Ref] = {}
    before: list[Statement] = []
    after: list[Statement] = []
    for update in updates:
        target, name, dtype = update.target, update.op, draft.containers[update.target.name].dtype
        if (target, name) not in parts:
            parts[target, name] = part = draft.scalar(f"{target.name}_part", dtype)
            alike = (each for each in updates if (each.target, each.op) == (target, name))
            outer = tuple({var: None for each in alike for var in each.across if var not in (loop.var, *inner)})
            fold = op(name, target, part)
            merge = Update(target, fold, name, outer, id=0) if outer else Tasklet(target, fold, id=0)
            block = Block((replace(merge, id=draft.private_id(), source=update.source),), id=draft.private_id())
            before.append(draft.assignment(part, identity(name, dtype)))
            after.append(draft.when(has_effect(part, name, dtype), [block]))
    ids = {each.id for each in updates}

    def redirected(node: Operation) -> Operation:
        if not isinstance(node, Update) or node.id not in ids:
            return node
        part = parts[node.target, node.op]
        return replace(node, target=part, value=replaced(node.value, node.target, part), across=(loop.var,))

    body = map_operations(loop.body, redirected)
    shared = [name for name in loop.reductions if name in written(body)]
    loop = replace(loop, body=body, reductions=(*shared, *(part.name for part in parts.values())))
    if parts:
        loop = replace(loop, kind="reduce")
    scalars = [name for name in shared if not draft.containers[name].shape and loop.schedule == "parallel"]
    return [*before, *_with_cells(loop, scalars, draft), *after]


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
