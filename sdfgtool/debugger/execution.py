"""One run of the interpreter, on a thread of its own that waits wherever the run stops."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Literal

import numpy as np

from sdfgtool.backends.interpret.backend import Interpreter
from sdfgtool.backends.interpret.memory import Memory
from sdfgtool.backends.interpret.observer import Addresses, Observer
from sdfgtool.backends.interpret.values import Values
from sdfgtool.debugger.checks import ValueChecks
from sdfgtool.debugger.points import Breakpoint, Watchpoint
from sdfgtool.debugger.races import Iteration, Races
from sdfgtool.errors import RunFailed
from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Block, Loop, Node, Program, Sequence
from sdfgtool.ir.tree import children

Reason = Literal[
    "start", "step", "breakpoint", "watch", "interrupt", "nan", "inf", "uninit", "race", "fault", "finished", "failed"
]
CHECKS = ("nan", "inf", "uninit", "race")


@dataclass(frozen=True)
class Stop:
    """Where and why a run stands still. `iteration` has the variables of the loops around the element.

    After a write, as for `watch` and `nan`, the element has run; else it is yet to. A `fault`, such as an access out
    of bounds, can be looked at but not passed: then the run has `failed`. A run that is over has no element.
    """

    reason: Reason
    message: str = ""
    element_id: int | None = None
    iteration: dict[str, int] = field(default_factory=dict)

    @property
    def is_end(self) -> bool:
        return self.reason in ("finished", "failed")

    @property
    def is_finding(self) -> bool:
        """Whether the program has done something wrong."""
        return self.reason in (*CHECKS, "fault")


@dataclass
class Triggers:
    """What stops a run. It outlasts the run, and so does `memories`, the dictionary that expressions look into."""

    checks: set[str]
    breakpoints: dict[int, list[Breakpoint]] = field(default_factory=dict)  # By element.
    watchpoints: dict[str, list[Watchpoint]] = field(default_factory=dict)  # By container.
    memories: dict[str, Memory] = field(default_factory=dict)


class _Closed(Exception):
    """Unwinds the run's thread."""


class Execution(Observer):
    """The caller's thread and the run's take turns, so neither needs a lock."""

    def __init__(self, program: Program, arguments: Mapping[str, Any], triggers: Triggers) -> None:
        self.memories, self.sees_undefined_reads = triggers.memories, True
        self.stack: list[Node] = []
        self.iteration: Iteration = ()
        self._triggers, self._values, self._races = triggers, ValueChecks(), Races(program)
        self._pending: Reason | None = "start"  # Why to stop at the next statement.
        self._leaving: Node | None = None
        self._is_interrupted = self._is_closed = False
        self._stops: SimpleQueue[Stop | BaseException] = SimpleQueue()
        self._orders: SimpleQueue[None] = SimpleQueue()
        self._run, self._arguments = Interpreter().prepare(program, self), arguments
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    # On the caller's thread.

    def resume(self, step: bool = False, after: Node | None = None, seconds: float | None = None) -> Stop:
        """With `step`, it stops at the next statement; with `after`, at the next once that node has ended."""
        self._pending, self._leaving, self._is_interrupted = "step" if step else None, after, False
        self._orders.put(None)
        return self.wait(seconds)

    def wait(self, seconds: float | None = None) -> Stop:
        try:
            answer = self._stops.get(timeout=seconds)
        except Empty:
            self.interrupt()
            answer = self._stops.get()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def interrupt(self) -> None:
        self._is_interrupted = True

    def close(self) -> None:
        self._is_closed = self._is_interrupted = True
        self._orders.put(None)
        self._thread.join()

    # On the run's thread.

    def _serve(self) -> None:
        try:
            self._run(self._arguments)
            self._stops.put(Stop("finished", "the program has finished"))
        except RunFailed as error:
            self._stops.put(Stop("failed", f"the program has failed: {error}"))
        except MemoryError:
            self._stops.put(Stop("failed", "the program has failed: there is not enough memory"))
        except BaseException as error:
            self._stops.put(error)

    def _pause(self, reason: Reason, message: str = "") -> None:
        if not self._is_closed:
            self._stops.put(Stop(reason, message, self.stack[-1].id, dict(self.iteration)))
            self._orders.get()
        if self._is_closed:
            raise _Closed

    def started(self, values: Values) -> None:
        for name, watchpoints in self._triggers.watchpoints.items():
            for watchpoint in watchpoints:
                watchpoint.remember(values.memories.get(name))

    def entered(self, node: Node) -> None:
        self.stack.append(node)
        self._values.operands.clear()
        is_statement = type(node) is not Block and type(node) is not Sequence
        if self._pending == "start" and is_statement:
            self._pause("start")
            if self._pending or self._leaving:  # Else a breakpoint that was set here meanwhile is still to be hit.
                return
        if self._triggers.breakpoints and self._breaks_at(node):
            return
        if self._is_interrupted and (is_statement or not children(node)):
            self._pause("interrupt", "interrupted")
        elif self._pending and is_statement:
            self._pause(self._pending)

    def _breaks_at(self, node: Node) -> bool:
        for point in self._triggers.breakpoints.get(node.id, ()):
            if (remark := point.check()) is not None:
                self._pause("breakpoint", f"breakpoint {point.number}{remark}")
                return True
        return False

    def left(self, node: Node) -> None:
        self.stack.pop()
        if type(node) is Loop:
            self._races.leave(node)
            if self.iteration and self.iteration[-1][0] == node.var:
                self.iteration = self.iteration[:-1]
        if node is self._leaving:
            self._pending = "step"

    def iterated(self, loop: Loop, value: int) -> None:
        is_repeated = bool(self.iteration) and self.iteration[-1][0] == loop.var
        self.iteration = (*self.iteration[: len(self.iteration) - is_repeated], (loop.var, value))
        if loop.kind != "for":
            self._races.iterate(loop, value)
        if loop.var in self._triggers.watchpoints:
            self._watch(self._triggers.memories[loop.var], 0)

    def read(self, ref: Ref, memory: Memory, at: Addresses) -> None:
        is_doubtful = not isinstance(at, int) or not memory.is_set[at]
        if is_doubtful and "uninit" in self._triggers.checks:
            self._report("uninit", self._values.unwritten(self.stack[-1], memory, at))
        self._note_read(ref, memory, at)

    def moved(self, ref: Ref, memory: Memory, at: int) -> None:
        if not memory.is_set[at]:
            self._values.note_move(self.stack[-1], memory, at)
        self._note_read(ref, memory, at)

    def _note_read(self, ref: Ref, memory: Memory, at: Addresses) -> None:
        self._values.note_read(ref, memory, at)
        if self._races.maps:
            self._check_race(ref, memory, at, is_write=False)

    def wrote(self, ref: Ref, memory: Memory, at: Addresses) -> None:
        if isinstance(at, int) and not memory.is_set[at]:
            self._values.note_copy(memory, at)
        elif memory.flat.dtype.kind not in "biu":
            for kind in ("nan", "inf"):
                if kind in self._triggers.checks:
                    self._report(kind, self._values.special(kind, self.stack[-1], memory, at))
        if self._races.maps:
            self._check_race(ref, memory, at, is_write=True)
        if ref.name in self._triggers.watchpoints:
            self._watch(memory, at)

    def faulted(self, node: Node, problem: str) -> None:
        self._pause("fault", problem)

    def _check_race(self, ref: Ref, memory: Memory, at: Addresses, is_write: bool) -> None:
        if "race" in self._triggers.checks:
            cells = (at,) if isinstance(at, int) else np.ravel(at).tolist()
            self._report("race", self._races.touch(self.stack[-1], ref, memory, cells, is_write, self.iteration))

    def _watch(self, memory: Memory, at: Addresses) -> None:
        changes = [(point, point.change(memory, at)) for point in self._triggers.watchpoints[memory.name]]
        hits = [(point, change, remark) for point, change in changes if change if (remark := point.check()) is not None]
        self._report("watch", "\n".join(f"watchpoint {point.number}: {text}{remark}" for point, text, remark in hits))

    def _report(self, reason: Reason, message: str | None) -> None:
        if message:
            self._pause(reason, message)
