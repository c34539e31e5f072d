"""Keeps in 32 bits the counts and indices of which no more is ever used, since 64 bits would halve the lanes."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from functools import partial

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Const, Op, Ref, cast, map_parts, names, parts
from sdfgtool.ir.nodes import Loop, Operation, Sequence, Tasklet
from sdfgtool.ir.rewriting import renamed
from sdfgtool.ir.tree import every, expressions, map_operations, walk
from sdfgtool.ir.typecheck import type_of


def with_narrow_counts(body: Sequence, carried: Set[str], draft: Draft) -> Sequence:
    assigned = {each.target.name for each in every(Tasklet, body) if each.target.is_scalar} - carried
    wide = {name for name in assigned if draft.containers[name].dtype is DType.int64}
    wide -= {loop.var for loop in every(Loop, body)}
    for node in walk(body) if wide else ():
        if isinstance(node, Tasklet):
            wide -= names(*parts(node.target), *[node.value] * (not _keeps_low_bits(node, draft)))
            wide -= {node.target.name} if type_of(node.value, draft.containers).is_float else set()
        else:
            wide -= names(*expressions(node))
    for name in sorted(wide):
        narrow = draft.declare(f"{name}_low", DType.int32)
        body = renamed(body, name, narrow, draft)
        body = map_operations(body, partial(_counting_narrowly, name=narrow))
    return body


def _keeps_low_bits(tasklet: Tasklet, draft: Draft) -> bool:
    """Whether it counts its target up or down by a constant, or stores a scalar in 32 bits or fewer."""
    value, dtype = tasklet.value, draft.containers[tasklet.target.name].dtype
    if isinstance(value, Op):
        return _is_counting(tasklet)
    source = value.arg if isinstance(value, Cast) and value.dtype is dtype else value
    return isinstance(source, Ref) and source.is_scalar and dtype.is_integer and dtype.size <= 4


def _is_counting(tasklet: Tasklet) -> bool:
    match tasklet.value:
        case Op("add" | "sub", (Ref() as own, Const(_, dtype))):
            return own == tasklet.target and own.is_scalar and dtype.is_integer
    return False


def _counting_narrowly(operation: Operation, name: str) -> Operation:
    if not isinstance(operation, Tasklet) or operation.target.name != name or not _is_counting(operation):
        return operation
    return replace(
        operation,
        value=map_parts(operation.value, lambda part: part if isinstance(part, Ref) else cast(DType.int32, part)),
    )
