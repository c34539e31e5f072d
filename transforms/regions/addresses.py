from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from sdfgtool.analysis.simd.packing import sure_loads
from sdfgtool.errors import Refused
from sdfgtool.ir.algebra import iterations, may_fail, poly
from sdfgtool.ir.devices import runs_on_gpu
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, View, const, integer, map_parts, names, op, refs
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import If, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, expressions, map_operations, map_own_expressions, path_to, splice, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class HoistAddresses(Step):
    """Works out the indirect subscripts that a loop repeats in each iteration once, into a table of offsets.

    In `for k: for e: B[e, k] = A[row[e], k, block[e]]`, a loop over `e` first stores where `A[row[e], 0, block[e]]`
    lies. Each gather then takes one index and no product. Only loads that every iteration makes are changed.
    """

    loop: Loop

    def apply(self, context: Context) -> Outcome:
        loop, draft = self.loop, Draft(context.program)
        around = (*path_to(context.program.body, loop.id), *every(Loop, loop))
        if any(isinstance(node, Loop) and runs_on_gpu(node) for node in around):
            raise Refused("it is part of a GPU kernel, or launches one")
        if not (found := list(repeated_gathers(loop, draft.containers))):
            raise Refused("it has no load whose indirect subscripts are the same in all its iterations")
        for name in sorted({each.var for gather in found for each in gather.path} & context.liveness.before[loop.id]):
            raise Refused(f"it reads a value of {name} that a loop over {name} ahead of it would destroy")
        groups: dict[tuple[int, ...], list[Gather]] = {}
        for gather in found:
            groups.setdefault((gather.path[-1].id, *(each.id for each in gather.moving)), []).append(gather)
        ahead: list[Statement] = []
        owned: list[str] = []
        changes: dict[int, dict[Ref, Ref]] = {}
        for group in groups.values():
            offsets = [gather.offset(draft.containers) for gather in group]
            entries = _table(group[0], list(dict.fromkeys(offsets)), draft)
            owned.append(entries[offsets[0]].name)
            ahead.append(_filling(group[0].path, entries, draft))
            for gather, offset in zip(group, offsets, strict=True):
                changes.setdefault(gather.tasklet.id, {})[gather.ref] = gather.through(
                    entries[offset], draft.containers
                )

        def change(operation: Operation) -> Operation:
            known = changes.get(operation.id)
            return map_own_expressions(operation, partial(_with_tables, known=known)) if known else operation

        loop = replace(loop, body=map_operations(loop.body, change))
        return Outcome(Context(draft.finish(splice(context.program.body, loop.id, [*ahead, loop], tuple(owned)))))


class Gather(NamedTuple):
    """A load, the loops from the outer one down to it, and the dimensions whose subscripts that one leaves alone."""

    ref: Ref
    tasklet: Tasklet
    path: tuple[Loop, ...]
    fixed: tuple[int, ...]

    @property
    def moving(self) -> list[Loop]:
        used = names(*(self.ref.index[at] for at in self.fixed))
        return [loop for loop in self.path[1:] if loop.var in used]

    def offset(self, containers: Containers) -> Expr:
        strides = containers[self.ref.name].strides
        return sum((poly(self.ref.index[at]) * strides[at] for at in self.fixed), poly(0)).expr()

    def through(self, offset: Ref, containers: Containers) -> Ref:
        array = containers[self.ref.name]
        index, shape, strides = (
            tuple(each for at, each in enumerate(row) if at not in self.fixed)
            for row in (self.ref.index, known_shape(array) or (), array.strides)
        )
        return replace(self.ref, index=index, view=View(offset, shape, strides))


def repeated_gathers(loop: Loop, containers: Containers) -> Iterator[Gather]:
    if not all(isinstance(each, Tasklet) for each in every(Operation, loop)):
        return
    changing = written(loop)
    for ref, tasklet, path in sure_loads(loop, ()):
        array, counters = containers[ref.name], {each.var for each in path[1:]}
        if ref.view or not known_shape(array) or not changing.isdisjoint({ref.name, *names(*array.layout_exprs)}):
            continue
        ranges = [expr for each in path[1:] for expr in expressions(each)]
        if any(each.step != ONE for each in path[1:]) or changing & names(*ranges) or any(map(may_fail, ranges)):
            continue
        fixed = tuple(
            at
            for at, index in enumerate(ref.index)
            if any(not each.is_scalar for each in refs(index)) and set() < names(index) & changing <= counters
        )
        if 0 < len(fixed) < len(ref.index):
            yield Gather(ref, tasklet, path, fixed)


def _trips(loop: Loop) -> Expr:
    return iterations(loop.start, loop.stop, loop.step)


def _table(like: Gather, offsets: list[Expr], draft: Draft) -> dict[Expr, Ref]:
    """The entry of each offset. They lie side by side, so that one register finds them all."""
    name = draft.declare("offsets", DType.int64, (*map(_trips, like.moving), const(len(offsets))))
    index = tuple((poly(Ref(loop.var)) - loop.start).expr() for loop in like.moving)
    return {offset: Ref(name, (*index, const(at))) for at, offset in enumerate(offsets)}


def _filling(path: tuple[Loop, ...], entries: dict[Expr, Ref], draft: Draft) -> Statement:
    """It reads no index that the nest would not."""
    outer, *inner = path
    nest: Statement = draft.sequence(
        draft.assignment(entry, widened(offset, draft.containers)) for offset, entry in entries.items()
    )
    for loop in reversed(inner):
        loop_id, body_id = draft.loop_ids()
        body = replace(nest, id=body_id) if isinstance(nest, Sequence) else Sequence((nest,), id=body_id)
        nest = Loop(loop.var, loop.start, loop.stop, body, id=loop_id, source=loop.source)
    if integer(_trips(outer)):
        return nest
    runs = op("gt", widened(_trips(outer), draft.containers), ZERO)
    return If((runs,), (draft.sequence([nest]),), id=draft.child_id())


def _with_tables(expr: Expr, known: dict[Ref, Ref]) -> Expr:
    if isinstance(expr, Ref) and expr in known:
        return replace(known[expr], memlet=expr.memlet, access=expr.access)
    return map_parts(expr, partial(_with_tables, known=known))
