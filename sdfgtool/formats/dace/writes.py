"""The ways in which DaCe writes through a memlet: plainly, with conflict resolution, or into a stream."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from sdfgtool.analysis.updates import update_op
from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.dace.copies import paired_on_edge
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.resolutions import apply_lambda, recognised, skipping_nan
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.ir.algebra import product
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref
from sdfgtool.ir.layout import region_shape, subscript
from sdfgtool.ir.nodes import Block, Copy, Loop, Node, Operation, Push, Statement, Tasklet
from sdfgtool.ir.typecheck import converted

Piece = Operation | Statement


def in_blocks(pieces: list[Piece], draft: Draft) -> tuple[Statement, ...]:
    """Gathers each run of operations in a block."""
    statements: list[Statement] = []
    for _, group in groupby(pieces, key=lambda piece: isinstance(piece, Operation)):
        run = list(group)
        operations = tuple([piece for piece in run if isinstance(piece, Operation)])
        statements += [Block(operations, id=draft.private_id())] if operations else []
        statements += [piece for piece in run if not isinstance(piece, Operation)]
    return tuple(statements)


def beside(at: Node, scope: Scope) -> Node:
    """The place of a further piece of the same element."""
    return Node(id=scope.draft.private_id(), label=at.label, source=at.source)


def assignment(target: Ref, value: Expr, at: Node) -> Tasklet:
    return Tasklet(target, value, id=at.id, label=at.label, source=at.source)


def store(
    target: Operand, value: Expr, at: Node, scope: Scope, element: Ref | None = None, is_copy: bool = False
) -> Piece:
    """Writes one element of the operand, by default its only one."""
    element = element or target.ref
    if target.is_stream:
        scope.shared.ordered += 1
        return Push((queue_of(target, element),), (value,), id=at.id, label=at.label, source=at.source)
    if not (wcr := target.wcr):
        return assignment(element, value, at)
    # Conflict resolution is spelled out as an update. Unless threads can share it, the maps around it become loops.
    tasklet = update(wcr if is_copy else recognised(wcr, scope), element, value, at, scope)
    scope.shared.resolved.append(element.name)
    if update_op(tasklet, scope.containers) is None:
        if (freed := skipping_nan(tasklet)) and update_op(freed, scope.containers):
            scope.shared.extrema.add(tasklet.id)
        else:
            scope.shared.ordered += 1
    return tasklet


def update(wcr: str, old: Ref, new: Expr, at: Node, scope: Scope) -> Tasklet:
    new = converted(new, scope.containers[old.name].dtype, scope.containers)
    return assignment(old, apply_lambda(wcr, scope, Ref(old.name, old.index, old.view), new), at)


def copy(source: Operand, target: Operand, at: Node, scope: Scope) -> list[Piece]:
    if source.is_single and target.is_single:
        return [store(target, source.ref, at, scope, is_copy=True)]
    source, target = paired_on_edge(source, target, scope)
    if target.wcr:
        return resolved_copy(source.ref, target, at, scope)
    return [Copy(target.ref, source.ref, id=at.id, source=at.source)]


def resolved_copy(value: Ref, target: Operand, at: Node, scope: Scope) -> list[Piece]:
    shape, own_shape = region_shape(target.ref), region_shape(value)
    if (product(shape) - product(own_shape)).constant:
        raise InvalidProgram(f"memlet {target.edge.id} copies between regions of different sizes")
    before: list[Piece] = []
    if value.name == target.ref.name or own_shape[1:] != shape[1:] or len(own_shape) != len(shape):
        saved = scope.temporary(f"{value.name}_copy", scope.containers[value.name].dtype, shape)
        before, value = [Copy(saved, value, id=scope.draft.private_id(), source=at.source)], saved

    def element(index: list[Ref]) -> Piece:
        return store(target, subscript(value, index), at, scope, subscript(target.ref, index), is_copy=True)

    return [*before, nest(shape, element, scope)]


def nest(
    shape: tuple[Expr, ...], element: Callable[[list[Ref]], Piece], scope: Scope, folded: tuple[int, ...] = ()
) -> Piece:
    """Maps over a shape. Along the `folded` dimensions the element updates one target."""
    draft, index = scope.draft, [Ref(scope.declare("n", DType.int64)) for _ in shape]
    inner = element(index)
    commuting = (inner.target.name,) if isinstance(inner, Tasklet) and update_op(inner, draft.containers) else ()
    for dim in reversed(range(len(shape))):
        body = draft.sequence(in_blocks([inner], draft))
        inner = Loop(index[dim].name, ZERO, shape[dim], body, id=draft.private_id(), source=inner.source)
        if dim not in folded:
            inner = replace(inner, kind="map", schedule="auto")
        elif commuting:
            inner = replace(inner, kind="reduce", schedule="auto", reductions=commuting)
    return inner


def queue_of(stream: Operand, element: Ref) -> Ref:
    if element.slices:
        raise Unsupported(f"using several queues of the stream {stream.binding.descriptor.name} at once")
    return element
