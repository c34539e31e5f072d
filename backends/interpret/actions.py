"""Control flow as Python closures. Every loop runs in order, whatever its kind and schedule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sdfgtool.backends.foreign import name_of, refuse_unknown
from sdfgtool.backends.interpret.arithmetic import Trap, converter
from sdfgtool.backends.interpret.calls import callback, printing
from sdfgtool.backends.interpret.lapack import lapack
from sdfgtool.backends.interpret.library import library_node
from sdfgtool.backends.interpret.messages import message
from sdfgtool.backends.interpret.observer import Observer
from sdfgtool.backends.interpret.streams import pop, push
from sdfgtool.backends.interpret.values import Values
from sdfgtool.errors import RunFailed, Unsupported
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import (
    Block,
    Callback,
    Copy,
    Foreign,
    If,
    Jump,
    Lapack,
    Loop,
    Message,
    Node,
    Operation,
    Pop,
    Print,
    Program,
    Push,
    Sequence,
    Tasklet,
    While,
)
from sdfgtool.ir.tree import children, describe

Action = Callable[[], str | None]  # Returns the kind of the jump that ended it, if one did.


class Actions:
    def __init__(self, values: Values, program: Program) -> None:
        self.values, self.arguments = values, program.arguments
        self.counters: list[str] = []

    def action(self, node: Node) -> Action:
        guarded, observer = self.guarded(node), self.values.observer
        if not observer:
            return guarded

        def observed() -> str | None:
            observer.entered(node)
            jump = guarded()
            observer.left(node)
            return jump

        return observed

    def guarded(self, node: Node) -> Action:
        unguarded, counters = self.unguarded(node), tuple(self.counters)
        if isinstance(node, Block | Sequence | Jump):
            return unguarded

        def guarded() -> str | None:
            try:
                return unguarded()
            except Trap as trap:
                if self.values.observer:
                    self.values.observer.faulted(node, str(trap))
                iteration = ", ".join(f"{name}={self.values.memories[name].cells[0]}" for name in counters)
                place = [describe(node), node.source, iteration and f"at {iteration}"]
                raise RunFailed(f"{', '.join(str(part) for part in place if part)}: {trap}") from None

        return guarded

    def unguarded(self, node: Node) -> Action:
        match node:
            case Tasklet(target, Ref() as source) if self.is_plain_copy(target, source):
                return self.move(target, source)
            case Tasklet(target, value):
                return self.store(target, self.values.value(value))
            case Copy(target, source) if self.is_plain_copy(target, source) and not self.values.observer:
                return self.move_region(target, source)
            case Operation():
                return library_node(node, self.values)
            case Push():
                return push(node, self.values)
            case Pop((_, _, count)):
                return self.store(count, pop(node, self.values))
            case Lapack((*_, info)):
                return self.store(info, lapack(node, self.values))
            case Message():
                return message(node, self.values)
            case Callback():
                return callback(node, self.values)
            case Print():
                return printing(node, self.values)
            case Foreign():
                refuse_unknown(node)
                raise Unsupported(f"{name_of(node)} in the interpreter; use --backend cpu")
            case Loop():
                return self.loop(node)
            case While(condition, body):
                holds, inner = self.values.value(condition), self.action(body)
                return lambda: _repeat(iter(lambda: bool(holds()), False), lambda _: inner())
            case If(conditions, bodies):
                branches = list(zip(map(self.values.value, conditions), map(self.action, bodies), strict=True))
                return lambda: next((inner() for test, inner in branches if test()), None)
            case Jump(kind):
                return lambda: kind
        return self.in_order(node)

    def is_plain_copy(self, target: Ref, source: Ref) -> bool:
        containers = self.values.containers
        return target.name not in self.arguments and containers[target.name].dtype is containers[source.name].dtype

    def move(self, target: Ref, source: Ref) -> Action:
        """Copying an undefined element to a transient is no fault yet: the copy is undefined in its turn."""
        origin, place = self.values.source(source, is_move=True), self.values.element(target)

        def move() -> None:
            (old, there), (new, here) = origin(), place()
            new.cells[here], new.is_set[here] = old.cells[there], old.is_set[there]

        if not (observer := self.values.observer):
            return move

        def observed() -> None:
            (old, there), (new, here) = origin(), place()
            new.cells[here], new.is_set[here] = old.cells[there], old.is_set[there]
            observer.wrote(target, new, here)

        return observed

    def move_region(self, target: Ref, source: Ref) -> Action:
        """As `move`. A transfer takes a whole array along, of which only a part may have been written."""
        origin, place = self.values.region(source), self.values.region(target)

        def move() -> None:
            (old, there), (new, here) = origin(), place()
            if there.size != here.size:
                raise Trap(f"the operands do not fit each other: {there.size} elements and {here.size}")
            was_set, is_set = (np.frombuffer(memory.is_set, np.uint8) for memory in (old, new))
            new.flat[here], is_set[here] = old.flat[there].reshape(here.shape), was_set[there].reshape(here.shape)

        return move

    def store(self, target: Ref, value: Callable[[], Any], is_reported: bool = True) -> Action:
        place, convert = self.values.element(target), converter(self.values.containers[target.name].dtype)

        def store() -> None:
            result = convert(value())
            memory, at = place()
            memory.cells[at], memory.is_set[at] = result, 1

        if not (observer := self.values.observer) or not is_reported:
            return store

        def observed() -> None:
            result = convert(value())
            memory, at = place()
            memory.cells[at], memory.is_set[at] = result, 1
            observer.wrote(target, memory, at)

        return observed

    def in_order(self, node: Node) -> Action:
        actions, memories = [self.action(child) for child in children(node)], self.values.memories
        owned, catches = (node.locals, node.kind == "call") if isinstance(node, Sequence) else ((), False)
        if len(actions) == 1 and not owned and not catches:
            return actions[0]

        def run() -> str | None:
            for name in owned:
                memories.pop(name, None)
            for action in actions:
                if jump := action():
                    return None if catches and jump == "return" else jump
            return None

        return run

    def loop(self, loop: Loop) -> Action:
        start, stop, step = (self.values.bound(expr) for expr in (loop.start, loop.stop, loop.step))
        counter = [0]
        self.counters.append(loop.var)
        advance, body = self.store(Ref(loop.var), lambda: counter[0], is_reported=False), self.action(loop.body)
        self.counters.pop()
        if observer := self.values.observer:
            body = partial(_observed_iteration, observer, loop, counter, body)
        sign, dtype = direction(loop.step), self.values.containers[loop.var].dtype

        def iterate(value: int) -> str | None:
            if not dtype.lowest <= value <= dtype.highest:
                raise Trap(f"{loop.var} reaches {value}, which does not fit {dtype}")
            counter[0] = value
            advance()
            return body()

        def run() -> str | None:
            if step() * sign <= 0:
                raise Trap(f"its step is {step()}, but it counts {'up' if sign > 0 else 'down'}")
            jump = _repeat(range(start(), stop(), step()), iterate)
            self.values.memories.pop(loop.var, None)
            return jump

        return run


def _observed_iteration(observer: Observer, loop: Loop, counter: list[int], body: Action) -> str | None:
    observer.iterated(loop, counter[0])
    return body()


def _repeat(iterations: Any, body: Callable[[Any], str | None]) -> str | None:
    for iteration in iterations:
        if (jump := body(iteration)) in ("break", "return"):
            return jump if jump == "return" else None
    return None
