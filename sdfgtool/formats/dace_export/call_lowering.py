"""Gives messages, callbacks and prints the operands that DaCe's take: data on memlets, with DaCe's opaque types."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sdfgtool.analysis.requests import with_buffers
from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import poly, product, simplify
from sdfgtool.ir.callbacks import conversions, passed
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref, names, op, substitute
from sdfgtool.ir.layout import region_shape, region_strides, row_major, whole
from sdfgtool.ir.messages import listed, message, operands, output
from sdfgtool.ir.nodes import (
    Block,
    Callback,
    Copy,
    Elementwise,
    Message,
    Opaque,
    Operation,
    OutsideCall,
    Print,
    Sequence,
    Statement,
    Tasklet,
)
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import describe, every, expressions, map_expressions, rewrite
from sdfgtool.ir.typecheck import type_of

_OPAQUE: dict[str, Opaque] = {"object": "object", "string": "string"}


class CallLowering:
    """`scalar` declares one that stays data."""

    def __init__(self, draft: Draft, scalar: Callable[[str, DType], Ref]) -> None:
        self.draft, self.containers, self.scalar = draft, draft.containers, scalar
        self.before: list[Statement] = []
        self.after: list[Statement] = []

    def body(self, body: Sequence) -> Sequence:
        if not every(OutsideCall, body):
            return body
        body = with_buffers(rewrite(self.without_grids(body), self.statement), self.containers)
        return self.with_opaque_types(body)

    def without_grids(self, body: Sequence) -> Sequence:
        """Each is split off the world, and freed at the end."""
        freeing: list[Statement] = []

        def split(node: Statement) -> list[Statement]:
            if not isinstance(node, Message) or node.routine != "grid":
                return [node]
            if not any(node is child for child in body.children):
                raise Unsupported(f"a DaCe file with {describe(node)}, which makes a grid inside a loop or a branch")
            dims, rank, color = listed(node, "dims"), Ref(self.draft.declare("own_rank", DType.int32)), poly(0)
            for dim, flag in enumerate(listed(node, "keep")):
                coordinate = op("trem", op("tdiv", rank, product(dims[dim + 1 :]).expr()), dims[dim])
                color = color if flag == ONE else color * dims[dim] + coordinate
            outside = product(dims).expr()
            chosen = op("select", op("lt", rank, outside), simplify(color.expr()), outside)
            freeing.append(message("free", {"comm": node.outputs[0]}, id=self.draft.private_id()))
            return [
                message("rank", {"result": rank}, id=self.draft.private_id()),
                message("split", {"result": node.outputs[0], "color": chosen, "key": rank}, id=node.id),
            ]

        inner = rewrite(body, split)
        if not freeing:
            return body
        return replace(body, children=(replace(inner, kind="call", id=self.draft.private_id()), *freeing))

    def statement(self, node: Statement) -> list[Statement]:
        self.before, self.after = [], []
        match node:
            case Message():
                node = self.message(node)
            case Callback():
                values = (
                    each if isinstance(each, Const) and kind == "object" else self.held(each)
                    for kind, each in passed(node)[0]
                    if kind != "array" and isinstance(each, Expr)
                )
                outputs = tuple(self.stored(each) if each.is_scalar else each for each in node.outputs)
                node = replace(node, outputs=outputs, inputs=(node.inputs[0], *values))
            case Print():
                pairs = zip(conversions(node.format), node.inputs, strict=True)
                node = replace(node, inputs=tuple(self.held(value, each.dtype) for each, value in pairs))
        return [*self.before, node, *self.after]

    def stored(self, target: Ref, may_stay: bool = False) -> Ref:
        """The target may then be a symbol, which no node can write."""
        dtype = self.containers[target.name].dtype
        result = self.held(target) if may_stay else self.scalar("result", dtype)
        self.after.append(self.draft.assignment(target, result))
        return result

    def held(self, value: Expr, dtype: DType | None = None) -> Ref:
        held = self.scalar("value", dtype or type_of(value, self.containers))
        self.before.append(self.draft.assignment(held, value))
        return held

    def message(self, node: Message) -> Message:
        found = operands(node)
        for role, value in found.items():
            if not isinstance(value, Expr):
                continue
            if role in ("data", "into"):
                found[role] = self.buffer(value, role == "into", node)
            elif target := output(node, role):
                found[role] = self.stored(target) if target.is_scalar and role != "request" else target
            elif role != "requests":
                found[role] = self.held(value, DType.int64 if role == "comm" else DType.int32)
        return message(node.routine, found, node.op, id=node.id, source=node.source)

    def buffer(self, value: Expr, is_written: bool, node: Message) -> Ref:
        """Besides dense ones, DaCe takes only a block of a matrix, and only between two ranks."""
        if not isinstance(value, Ref) or (value.is_scalar and not is_written):
            return self.held(value)
        if value.is_scalar and "request" not in node.roles:
            return self.stored(value, may_stay=True)
        container, shape = self.containers[value.name], region_shape(value)
        strides = region_strides(value, container)
        is_plain = not value.view and all(each.step == ONE for each in value.slices)
        is_block = node.routine in ("send", "recv") and len(container.shape) == 2 and container.strides[1] == ONE
        if is_plain and (strides == row_major(shape) or is_block):
            return value
        if "request" in node.roles and is_written:
            raise Unsupported(
                f"a DaCe file with {describe(node)}, which receives the strided {spell(value)} without blocking"
            )
        copy = Ref(self.draft.declare(f"{value.name}_packed", container.dtype, shape), whole(shape))
        self.before.append(Block((Elementwise(copy, value, id=self.draft.private_id()),), id=self.draft.private_id()))
        if is_written:
            self.after.append(
                Block((Elementwise(value, copy, id=self.draft.private_id()),), id=self.draft.private_id())
            )
        return copy

    def with_opaque_types(self, body: Sequence) -> Sequence:
        """The kinds spread along copies, which are all that DaCe can do with such values."""
        kinds: dict[str, Opaque] = {name: each.opaque for name, each in self.containers.items() if each.opaque}
        for node in every(OutsideCall, body):
            kinds |= {value.name: kind for kind, value in self.opaque_operands(node) if isinstance(value, Ref)}
        copies = {
            each.id: (each.target.name, each.value.name)
            for each in every(Operation, body)
            if isinstance(each, Tasklet | Copy | Elementwise) and isinstance(each.value, Ref)
        }
        links = [link for pair in copies.values() for link in (pair, pair[::-1])]
        while spread := {new: kinds[old] for old, new in links if old in kinds and new not in kinds}:
            kinds |= spread
        for operation in (each for each in every(Operation, body) if each.id not in copies):
            for name in sorted(names(*expressions(operation)) & kinds.keys()):
                raise Unsupported(f"a DaCe file in which {describe(operation)} computes with the {kinds[name]} {name}")
        self.containers.update((name, replace(self.containers[name], opaque=kind)) for name, kind in kinds.items())
        # DaCe's waits take a scalar by value, and then do not compile.
        lone = {name for name, kind in kinds.items() if kind == "request" and not self.containers[name].shape}
        self.containers.update((name, replace(self.containers[name], shape=(ONE,), strides=(ONE,))) for name in lone)
        return map_expressions(body, lambda expr: substitute(expr, {name: Ref(name, (ZERO,)) for name in lone}))

    def opaque_operands(self, node: OutsideCall) -> list[tuple[Opaque, Expr | str]]:
        if isinstance(node, Message):
            return [("request", each) for role in ("request", "requests") for each in listed(node, role)]
        if isinstance(node, Print):
            pairs = zip(conversions(node.format), node.inputs, strict=True)
            return [("string", value) for each, value in pairs if each.letter == "s"]
        assert isinstance(node, Callback)
        if not isinstance(function := node.inputs[0], Ref) or not self.containers[function.name].opaque:
            raise Unsupported(f"a DaCe file with {describe(node)}, whose function is not an argument")
        return [(_OPAQUE[kind], value) for side in passed(node) for kind, value in side if kind in _OPAQUE]
