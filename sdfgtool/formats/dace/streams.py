"""Popping from streams, and the copies into and out of them."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.formats.dace.copies import consecutive
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Operand
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece, beside, in_blocks, queue_of, store
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, Slice, op
from sdfgtool.ir.layout import address, region_strides, span, subscript, whole, window
from sdfgtool.ir.nodes import Container, If, Jump, Node, Pop, While


def pop(stream: Operand, target: Ref, at: Node, scope: Scope) -> Pop:
    scope.shared.ordered += 1
    count = Ref(scope.declare("popped", DType.int64))
    return Pop((queue_of(stream, stream.ref), target, count), id=at.id, label=at.label, source=at.source)


def while_popping(popping: Pop, condition: Expr, body: list[Piece], at: Node, draft: Draft) -> While:
    """Runs the body for each element, for as long as the condition holds."""
    leave = draft.sequence([Jump("break", id=draft.private_id())])
    if_empty = If((op("eq", popping.outputs[2], ZERO),), (leave,), id=draft.private_id())
    whole = draft.sequence(in_blocks([popping, if_empty, *body], draft))
    return While(condition, whole, id=at.id, label=at.label, source=at.source)


class StreamCopies:
    """Those of one state. `filled` has the pop of each cursor, by the name of its array.

    A stream that is fed and drains into one array at the same access node is no queue to DaCe, but a cursor into
    that array. It takes all that is pushed, and only that much goes on from the array to another stream.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.filled: dict[str, Pop] = {}

    def copy(self, source: Operand, target: Operand, at: Node) -> list[Piece]:
        if not source.is_stream:
            return self.push(source, target, at)
        scope = self.scope
        if target.wcr:
            raise Unsupported(f"conflict resolution on a copy from the stream {source.binding.descriptor.name}")
        if target.is_stream:
            element = Ref(scope.declare("element", source.binding.container.dtype))
            popping = pop(source, element, beside(at, scope), scope)
            return [while_popping(popping, TRUE, [store(target, element, beside(at, scope), scope)], at, scope.draft)]
        is_cursor = self.is_cursor(source.edge.first().source)
        region = _onwards(target) if is_cursor and target.subset != target.binding.everything() else None
        popping = pop(source, region or consecutive(target, scope), at, scope)
        if is_cursor:
            self.filled[target.ref.name] = popping
        return [popping]

    def push(self, source: Operand, stream: Operand, at: Node) -> list[Piece]:
        scope, edge = self.scope, stream.edge
        if popping := self.filled.get(source.ref.name):
            _, region, count = popping.outputs
            if region.slices:
                return [store(stream, _leading(region, source.binding.container, count), at, scope)]
            body = scope.draft.sequence(in_blocks([store(stream, region, at, scope)], scope.draft))
            return [If((op("gt", count, ZERO),), (body,), id=scope.draft.private_id())]
        # The stream's own subset counts for the array too. Only DaCe 2 looks at another.
        is_given = scope.shared.since_2 and edge.memlet.raw("other_subset") is not None
        if edge.data == edge.last().target.data and edge.memlet.raw("subset") and not is_given:
            everything = source.binding.select(source.binding.everything())
            source = replace(source, ref=subscript(everything, [ZERO] * len(everything.slices)))
        return [store(stream, consecutive(source, scope), at, scope)]

    def is_cursor(self, access: Vertex) -> bool:
        def is_array(end: Vertex) -> bool:
            return self.scope.kinds.get(end.data) not in (None, "Scalar", "Stream")

        feeders = [edge.first().source for edge in access.incoming if edge.data]
        sinks = [edge for edge in access.outgoing if edge.data and is_array(edge.last().target)]
        is_fed = any(is_array(end) or not (end.data or end.is_entry) for end in feeders)
        return is_fed and len(sinks) == 1 and self.scope.descriptor(access.data).shape == (ONE,)


def _leading(region: Ref, container: Container, count: Expr) -> Ref:
    """So many consecutive elements from the region's first on."""
    if region_strides(region, container) == (ONE,):
        return subscript(region, whole([count]))
    return window(region, container, (count,), (ONE,))


def _onwards(operand: Operand) -> Ref | None:
    """All of an array's memory from the region's first element on."""
    region, container = operand.ref, operand.binding.container
    if not container.shape or (length := span(container)) is None:
        return None
    count = (length - address(region, container)).expr()
    if len(container.shape) == 1 and container.strides == (ONE,) and not region.view:
        return replace(region, index=(Slice(address(region, container).expr(), length.expr(), ONE),))
    return window(region, container, (count,), (ONE,))
