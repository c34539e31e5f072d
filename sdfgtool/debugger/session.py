"""A program under the debugger. It reads and prints nothing, so a terminal and a server can both drive it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from sdfgtool.backends.foreign import name_of, refuse_unknown
from sdfgtool.debugger.execution import CHECKS, Execution, Stop, Triggers
from sdfgtool.debugger.expressions import Expression, Masked, NoValue, element_name, shape_of, spell_element
from sdfgtool.debugger.points import Breakpoint, Point, Watchpoint, find_element, first_statement
from sdfgtool.errors import BadArgument, Unsupported, suggestion
from sdfgtool.ir.expr import names
from sdfgtool.ir.nodes import Block, Foreign, Loop, Node, Program, Sequence, While
from sdfgtool.ir.spelling import escape
from sdfgtool.ir.tree import describe, every, expressions, path_to, written
from sdfgtool.runtime.arguments import Signature
from sdfgtool.transforms.loops.perfect_nests import perfect_chain

__all__ = ["CHECKS", "USUAL_CHECKS", "Session", "Stop", "Variable"]

USUAL_CHECKS = ("nan", "uninit", "race")
_ELEMENTS_SHOWN = 200  # Of a larger array, only the corners are.


@dataclass(frozen=True)
class Variable:
    """`text` is a scalar's value, or how far an array has been filled."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    is_argument: bool
    text: str


class Session:
    """It starts ahead of the first statement, on copies of the arguments. Close it, or use it in a `with`.

    `stop` says where it stands; `step`, `next`, `finish` and `resume` go on and return the new stop. Given `seconds`,
    they stop by then with the reason "interrupt". What the user got wrong raises BadArgument, and changes nothing.
    Only `interrupt` may be called while another call is under way.

        with Session(program, arguments) as session:
            session.break_at(7, "i == 2")
            session.resume().iteration          # {"i": 2}
            session.evaluate("A[0:2, :]")
    """

    stop: Stop

    def __init__(self, program: Program, arguments: Mapping[str, Any], checks: Iterable[str] = USUAL_CHECKS) -> None:
        for node in every(Foreign, program.body):
            refuse_unknown(node)
            raise Unsupported(f"{name_of(node)} in the debugger; `sdfgtool build --debug` makes code for gdb")
        self.program, self._signature = program, Signature(program, checks_uses=False)
        self._arguments = self._signature.bind(arguments, rearrange=True)
        self._triggers, self._numbers = Triggers(set()), count(1)
        self._execution: Execution | None = None
        self.points: dict[int, Point] = {}
        for check in checks:
            self.catch(check)
        self.restart()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._execution:
            self._execution.close()
            self._execution, self.stop = None, Stop("finished", "the session is closed")

    # Running.

    def restart(self) -> Stop:
        """From the same arguments, with the same breakpoints."""
        self.close()
        copies = {name: self._arguments[name].copy(order="K") for name in self._signature.written}
        for point in self.points.values():
            point.hits = 0
        arguments = self._signature.bind(self._arguments | copies, rearrange=True)
        self._execution = Execution(self.program, arguments, self._triggers)
        self.stop = self._execution.wait()
        return self.stop

    def step(self, seconds: float | None = None) -> Stop:
        """To the next statement, also inside a loop or a branch."""
        return self._go(True, None, seconds)

    def next(self, seconds: float | None = None) -> Stop:
        """To the next statement after this one, so over a whole loop or branch."""
        return self._go(False, self.frames[-1] if self.frames else None, seconds)

    def finish(self, seconds: float | None = None) -> Stop:
        """To the statement after the innermost loop."""
        loops = [node for node in self._stack[:-1] if isinstance(node, Loop | While)]
        return self._go(False, loops[-1] if loops else None, seconds)

    def resume(self, seconds: float | None = None) -> Stop:
        """To the next breakpoint, watchpoint or finding, or to the end."""
        return self._go(False, None, seconds)

    def interrupt(self) -> None:
        """From another thread or a signal handler: the call under way returns after the present element."""
        if self._execution:
            self._execution.interrupt()

    def _go(self, step: bool, after: Node | None, seconds: float | None) -> Stop:
        if self._execution and not self.stop.is_end:
            self.stop = self._execution.resume(step, after, seconds)
        return self.stop

    # Where to stop.

    def break_at(self, place: int | str, condition: str | None = None) -> Breakpoint:
        """`place` is an id, a loop's variable or `FILE:LINE`.

        On a loop, a condition that names something which the loop changes is tested ahead of each iteration.
        """
        node, test = find_element(self.program, place), self._expression(condition) if condition else None
        nest = perfect_chain(node) if isinstance(node, Loop) and test else []
        node = next((loop for loop in reversed(nest) if test and loop.var in test.names), node)  # As in `map i, j`.
        around = {each.var for each in path_to(self.program.body, node.id) if isinstance(each, Loop)}
        counters = {loop.var for loop in every(Loop, self.program.body)} - around - set(self.program.arguments)
        assigned = {name for block in every(Block, self.program.body) for name in written(block)}
        if test and (strays := test.names & counters - assigned):
            raise BadArgument(f"{min(strays)} has no value at {describe(node)}, which is outside its loop")
        inside = node.body if isinstance(node, Loop | While) and test and test.names & written(node) else node
        point = Breakpoint(next(self._numbers), test, node, first_statement(inside))
        self.points[point.number] = point
        self._index()
        return point

    def watch(self, part: str, condition: str | None = None) -> Watchpoint:
        """`part` is a container, an element or a slice."""
        watched, test = self._expression(part), self._expression(condition) if condition else None
        if not (name := watched.container):
            raise BadArgument(f"{watched.text} is no container, element or slice; `watch A if ...` takes a condition")
        if name not in written(self.program.body):
            raise BadArgument(f"the program never writes {name}")
        if watched.names <= set(self.program.arguments):
            watched.addresses()  # Raises if it is out of bounds.
        point = Watchpoint(next(self._numbers), test, watched)
        point.remember(self._triggers.memories.get(name))
        self.points[point.number] = point
        self._index()
        return point

    def delete(self, number: int) -> None:
        if self.points.pop(number, None) is None:
            raise BadArgument(f"there is no breakpoint or watchpoint {number}")
        self._index()

    def _index(self) -> None:
        self._triggers.breakpoints, self._triggers.watchpoints = {}, {}
        for point in self.points.values():
            if isinstance(point, Breakpoint):
                self._triggers.breakpoints.setdefault(point.statement.id, []).append(point)
            elif isinstance(point, Watchpoint):
                self._triggers.watchpoints.setdefault(point.part.container or "", []).append(point)

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(check for check in CHECKS if check in self._triggers.checks)

    def catch(self, check: str, is_on: bool = True) -> None:
        """One of CHECKS. Faults, such as an access out of bounds, always stop the run."""
        if check not in CHECKS:
            raise BadArgument(f"{check} is no check; those are {', '.join(CHECKS)}{suggestion(check, CHECKS)}")
        (self._triggers.checks.add if is_on else self._triggers.checks.discard)(check)

    # Looking.

    @property
    def _stack(self) -> list[Node]:
        return self._execution.stack if self._execution and not self.stop.is_end else []

    @property
    def frames(self) -> list[Node]:
        """The loops and branches around the present element, outermost first, and that element."""
        around = [node for node in self._stack[:-1] if not isinstance(node, Block | Sequence)]
        return around + self._stack[-1:]

    def variables(self) -> list[Variable]:
        """The arguments, and then the transients that the run has touched."""
        memories, found = self._triggers.memories, []
        for name in dict.fromkeys((*self.program.arguments, *self.program.containers)):
            if memory := memories.get(name):
                container, shape = self.program.containers[name], tuple(shape_of(memory))
                text = self._summary(name) if shape or container.storage == "stream" else spell_element(memory, 0)
                found.append(Variable(name, str(container.dtype), shape, name in self.program.arguments, text))
        return found

    def _summary(self, name: str) -> str:
        if self.program.containers[name].storage == "stream":
            return f"{sum(map(len, self._triggers.memories[name].cells.values()))} queued"
        content = self.value(escape(name))
        known = content.compressed()
        numbers = known[~np.isnan(known)]
        ends = (numbers.min(), numbers.max()) if numbers.size and known.dtype.kind != "c" else ()
        notes = [" to ".join(dict.fromkeys(map(_brief, ends)))] * bool(ends)
        notes += [f"{known.size - numbers.size} NaN"] * (known.size > numbers.size)
        notes += [f"{content.size - known.size} unwritten"] * (content.size > known.size)
        return ", ".join(notes)

    def operands(self) -> list[str]:
        """The names that the present element uses."""
        return sorted(names(*expressions(self._stack[-1]))) if self._stack else []

    def value(self, text: str) -> Masked:
        """A copy, in which elements without a value are masked. A number has no dimensions."""
        return self._expression(text).value()

    def evaluate(self, text: str, width: int = 80) -> str:
        """The value as text, with `--` for an element that has none."""
        if (container := self.program.containers.get(text.strip())) and container.storage == "stream":
            return self._queues(container.name)
        try:
            found = self.value(text)
        except NoValue as error:
            return f"-- ({error})"
        if not found.shape:
            return "--" if found.mask else str(found.data[()])
        with np.printoptions(linewidth=width, threshold=_ELEMENTS_SHOWN, precision=6):
            if not found.mask.any():
                return str(found.data)
            cell = {"int": lambda at: "--" if found.mask.flat[at] else _brief(found.data.flat[at])}
            return np.array2string(np.arange(found.size).reshape(found.shape), formatter=cell)  # type: ignore[arg-type]

    def _queues(self, name: str) -> str:
        memory = self._triggers.memories.get(name)
        queues = sorted(memory.cells.items()) if memory else []
        return (
            "\n".join(f"{element_name(memory, at)}: {list(queue)}" for at, queue in queues if memory and queue) or "[]"
        )

    def _expression(self, text: str) -> Expression:
        return Expression(text, self.program, self._triggers.memories)


def _brief(number: Any) -> str:
    """An integer keeps all its digits, since it is most often an index."""
    return f"{number:.6g}" if number.dtype.kind in "fc" else str(number)
