"""Gives each `wait` the buffers of the messages that may end there, so that no step moves a use of them across it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from sdfgtool.ir.algebra import poly
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, Slice, names
from sdfgtool.ir.layout import whole
from sdfgtool.ir.messages import ROUTINES, message, operand, operands, output
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Message, Sequence, Statement, While
from sdfgtool.ir.tree import effects_in, every, expressions, rewrite, written
from sdfgtool.ir.typecheck import Containers


class _Pending(NamedTuple):
    """A buffer in use. Its request lies somewhere in the container `holder`, and at `place` if that is known."""

    role: str
    buffer: Ref
    holder: str
    place: Ref | None


State = dict[_Pending, None]  # A set that keeps its order.


def with_buffers(body: Sequence, containers: Containers) -> Sequence:
    """What the waits listed before does not count."""
    if "outside" not in effects_in(body) or not any(node.routine == "wait" for node in every(Message, body)):
        return body
    flow = _Flow(containers)
    flow.through(body, {})

    def listing(node: Statement) -> list[Statement]:
        if not isinstance(node, Message) or node.routine != "wait":
            return [node]
        ending = flow.ending.get(node.id, {})
        buffers = {role: [*dict.fromkeys(e.buffer for e in ending if e.role == role)] for role in ("sent", "received")}
        return [message("wait", {**operands(node), **buffers}, id=node.id, label=node.label, source=node.source)]

    return rewrite(body, listing, within=effects_in)


class _Flow:
    """`jumped` has what was pending at the jumps that have not arrived yet."""

    def __init__(self, containers: Containers) -> None:
        self.containers = containers
        self.ending: dict[int, State] = {}
        self.jumped: dict[str, State] = {}

    def through(self, node: Statement, state: State) -> State:
        match node:
            case Message() if node.routine in ROUTINES:
                return self.changed(self.message(node, state), written(node) - _buffers(node))
            case Block(operations):
                for operation in operations if state else ():
                    read, target = names(*expressions(operation)[1:]), operation.target.name
                    copies = [each._replace(holder=target, place=None) for each in state if each.holder in read]
                    moved = [each._replace(place=None) if each.holder == target else each for each in state]
                    state = self.changed(dict.fromkeys((*moved, *copies)), {target})
                return state
            case Sequence():
                return self.sequence(node, state)
            case If(conditions, bodies):
                ends = [self.through(body, state) for body in bodies] + [state] * (TRUE not in conditions)
                return {each: None for end in ends for each in end}
            case Loop() | While():
                return self.loop(node, state)
            case Jump(kind):
                self.jumped[kind] = self.jumped.get(kind, {}) | state
                return {}
        return self.changed(state, written(node))

    def sequence(self, node: Sequence, state: State) -> State:
        outer = self.jumped.pop("return", {}) if node.kind == "call" else {}
        for child in node.children:
            state = self.through(child, state)
        if node.kind == "call":
            state, self.jumped["return"] = state | self.jumped.get("return", {}), outer
        lasting = (each for each in state if each.role == "received" or each.buffer.name not in node.locals)
        return self.changed(dict.fromkeys(lasting), set(node.locals))

    def loop(self, node: Loop | While, state: State) -> State:
        outer = {kind: self.jumped.pop(kind, {}) for kind in ("break", "continue")}
        counter = {node.var} if isinstance(node, Loop) else set()
        state = self.changed(state, counter)
        while True:
            end = self.changed(self.through(node.body, state) | self.jumped.pop("continue", {}), counter)
            if end.keys() <= state.keys():
                break
            state = state | end
        state = state | self.changed(self.jumped.get("break", {}), counter)
        self.jumped |= outer
        self.jumped["return"] = self.changed(self.jumped.get("return", {}), counter)
        return state

    def message(self, node: Message, state: State) -> State:
        if request := output(node, "request"):
            buffers = (("sent", operand(node, "data")), ("received", output(node, "into")))
            started = (
                _Pending(role, replace(ref, memlet=None, access=None), request.name, request)
                for role, ref in buffers
                if isinstance(ref, Ref) and ref.name in self.containers
            )
            return state | dict.fromkeys(started)
        if not isinstance(requests := operand(node, "requests"), Ref):
            return state
        ending = [each for each in state if each.holder == requests.name and not _are_apart(each.place, requests)]
        self.ending[node.id] = self.ending.get(node.id, {}) | dict.fromkeys(ending)
        shape = self.containers[requests.name].shape if requests.name in self.containers else ()
        is_all = not requests.view and requests.index == tuple(
            ZERO if size == ONE and not isinstance(at, Slice) else Slice(ZERO, size or ZERO, ONE)
            for size, at in zip(shape, requests.index, strict=False)
        )
        over = {each for each in ending if is_all or each.place == requests}
        return {each: None for each in state if each not in over}

    def changed(self, state: State, scalars: set[str] | frozenset[str]) -> State:
        """An index that is no longer what it was stands for its whole dimension."""
        return {
            _Pending(role, self.widened(buffer, scalars), holder, _kept(place, scalars)): None
            for role, buffer, holder, place in state
        }

    def widened(self, buffer: Ref, scalars: set[str] | frozenset[str]) -> Ref:
        if not (moved := (names(buffer) - {buffer.name} | names(*buffer.index)) & scalars):
            return buffer
        everything = whole(size or ONE for size in self.containers[buffer.name].shape)
        if buffer.view:
            return Ref(buffer.name, everything)
        pairs = zip(buffer.index, everything, strict=False)
        return Ref(buffer.name, tuple(full if names(own) & moved else own for own, full in pairs))


def _buffers(node: Message) -> set[str]:
    """Those that it writes only at its wait."""
    into = output(node, "into")
    return {into.name} if into and "request" in node.roles else set()


def _kept(place: Ref | None, scalars: set[str] | frozenset[str]) -> Ref | None:
    return None if place and (place.view or names(*place.index) & scalars) else place


def _are_apart(place: Ref | None, requests: Ref) -> bool:
    def is_outside(at: Expr, part: Expr) -> bool:
        if not isinstance(part, Slice):
            return bool((poly(at) - part).constant)
        before, beyond = (poly(part.start) - at).constant, (poly(at) - part.stop).constant
        return part.step == ONE and ((before or 0) > 0 or (beyond is not None and beyond >= 0))

    if not place or place.slices or requests.view:
        return False
    return any(map(is_outside, place.index, requests.index))
