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
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, View, integer, map_parts, names, op, refs
from sdfgtool.ir.layout import known_shape
from sdfgtool.ir.nodes import If, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, expressions, map_operations, map_own_expressions, path_to, splice, written
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.step import Context, Outcome, Step


@dataclass(frozen=True)
class HoistAddresses(Step):
    """Works out the indirect subscripts that a loop repeats in each iteration once, into tables of offsets.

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
        tables: dict[tuple[Expr, int], Ref] = {}
        filling: dict[int, list[Tasklet]] = {}
        changes: dict[int, dict[Ref, Ref]] = {}
        for gather in found:
            offset, inner = gather.offset(draft.containers), gather.path[-1].id
            if (offset, inner) not in tables:
                tables[offset, inner] = entry = _table(gather, draft)
                filling.setdefault(inner, []).append(
                    Tasklet(entry, widened(offset, draft.containers), id=draft.private_id())
                )
            changes.setdefault(gather.tasklet.id, {})[gather.ref] = gather.through(
                tables[offset, inner], draft.containers
            )
        paths = {gather.path[-1].id: gather.path for gather in found}
        ahead = [_filling(paths[inner], tasklets, draft) for inner, tasklets in filling.items()]

        def change(operation: Operation) -> Operation:
            known = changes.get(operation.id)
            return map_own_expressions(operation, partial(_with_tables, known=known)) if known else operation

        loop = replace(loop, body=map_operations(loop.body, change))
        owned = tuple(entry.name for entry in tables.values())
        return Outcome(Context(draft.finish(splice(context.program.body, loop.id, [*ahead, loop], owned))))


class Gather(NamedTuple):
    """A load, the loops from the outer one down to it, and the dimensions whose subscripts that one leaves alone."""

    ref: Ref
    tasklet: Tasklet
    path: tuple[Loop, ...]
    fixed: tuple[int, ...]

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


def _table(gather: Gather, draft: Draft) -> Ref:
    used = names(*(gather.ref.index[at] for at in gather.fixed))
    loops = [loop for loop in gather.path[1:] if loop.var in used]
    name = draft.declare(f"{gather.ref.name}_offsets", DType.int64, tuple(map(_trips, loops)))
    return Ref(name, tuple((poly(Ref(loop.var)) - loop.start).expr() for loop in loops))


def _filling(path: tuple[Loop, ...], tasklets: list[Tasklet], draft: Draft) -> Statement:
    """It reads no index that the nest would not."""
    outer, *inner = path
    nest: Statement = Sequence(
        tuple(draft.assignment(each.target, each.value) for each in tasklets), id=draft.private_id()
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
