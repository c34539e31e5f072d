"""Analyses that look into a loop only when they are asked about it, since a step changes little of a long program."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise, repeat
from typing import Any, TypeVar

from sdfgtool.analysis.liveness import NONE, Liveness, Names
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.nodes import Loop, Node, Operation, Program, Sequence, Statement, While
from sdfgtool.ir.tree import ids_in, mentioned, path_to

T = TypeVar("T")
_NO_JUMPS = {"break": NONE, "continue": NONE, "return": NONE}
_RUN = 23  # The mean number of statements in a run. It is prime, since ids often come at a fixed distance.


class ById(dict[int, T]):
    """`fill` enters the answer for an element that has none yet, if there is one."""

    def __init__(self, fill: Callable[[int], None]) -> None:
        self._fill = fill

    def __missing__(self, element_id: int) -> T:
        self._fill(element_id)
        if not super().__contains__(element_id):
            raise KeyError(element_id)
        return self[element_id]

    def get(self, element_id: int, default: Any = None) -> Any:
        with suppress(KeyError):
            return self[element_id]
        return default

    def __contains__(self, element_id: Any) -> bool:
        return self.get(element_id) is not None


class LivenessOnDemand(Liveness):
    def __init__(self, program: Program) -> None:
        self._body, self._containers = program.body, program.containers
        self._scalars = {name for name, container in self._containers.items() if not container.shape}
        self._waiting: dict[int, tuple[Names, Names, dict[str, Names]]] = {}
        self._waiting_runs: dict[int, list[tuple[Sequence, Names, dict[str, Names]]]] = {}
        self.before, self.after = ById(self._enter_around), ById(self._enter_around)
        self._flow(program.body, NONE, _NO_JUMPS, record=True)

    @cached_property
    def _layouts(self) -> dict[str, frozenset[str]]:  # type: ignore[override]
        return {name: array.layout_names for name, array in self._containers.items() if array.shape}

    def _enter_around(self, element_id: int) -> None:
        for node in path_to(self._body, element_id)[:-1]:
            if isinstance(node, Loop | While) and node.id in self._waiting:
                again, after, jumps = self._waiting.pop(node.id)
                left = after - {node.var} if isinstance(node, Loop) else after
                self._flow(node.body, again, {**jumps, "break": left, "continue": again}, record=True)
            runs = self._waiting_runs.get(node.id, [])
            for at in [at for at, (run, _, _) in enumerate(runs) if element_id in ids_in(run)]:
                self._through_run(*runs.pop(at), record=True)

    def _through_run(self, run: Sequence, live: Names, jumps: dict[str, Names], record: bool) -> Names:
        for child in reversed(run.children):
            live = self._flow(child, live, jumps, record)
        return live

    def _through_runs(self, sequence: Sequence, after: Names, jumps: dict[str, Names], record: bool) -> Names:
        live, waiting = after, []
        for run in reversed(_runs(sequence.children)):
            waiting.append((run, live, jumps))
            answer = partial(self._through_run, run, live, jumps, record=False)
            live = remembered(run, self._containers, ("liveness", record), answer, (live, jumps))
        live = live.difference(sequence.locals)
        if record:
            self.before[sequence.id], self.after[sequence.id], self._waiting_runs[sequence.id] = live, after, waiting
        return live

    def _flow(self, node: Node, after: Names, jumps: dict[str, Names], record: bool) -> Names:
        if isinstance(node, Operation) and node.target.index:  # It ends no scalar's life.
            read = mentioned(node).union(*map(self._layouts.get, mentioned(node), repeat(NONE))) & self._scalars
            live = after if read <= after else after | read
            if record:
                self.before[node.id], self.after[node.id] = live, after
            return live
        if type(node) is Sequence and len(node.children) > 2 * _RUN and node.kind != "call":
            return self._through_runs(node, after, jumps, record)
        if type(node) is not Loop and type(node) is not While:
            return super()._flow(node, after, jumps, record)
        exposed, header, own = remembered(node, self._containers, "liveness", lambda: self._summary(node))
        again = after
        if jumps["return"] or not exposed <= after or own <= after:
            again = (after | exposed | jumps["return"]) - own
        live = again if header <= again else again | header
        if record:
            self.before[node.id], self.after[node.id] = live, after
            self._waiting[node.id] = again, after, jumps
        return live

    def _summary(self, loop: Loop | While) -> tuple[Names, Names, Names]:
        """What an iteration may read before it has written it, what the header reads, and the loop's variable."""
        header, own = frozenset(self.reads(loop)), frozenset((loop.var,)) if isinstance(loop, Loop) else NONE
        return self._flow(loop.body, NONE, _NO_JUMPS, record=False) | header, header, own


def _runs(statements: tuple[Statement, ...]) -> list[Sequence]:
    """Cut where the ids say, so that a change leaves the other runs the very same, with all that they remember."""
    cuts = dict.fromkeys([0, *[at for at, each in enumerate(statements) if not each.id % _RUN], len(statements)])
    parts = (statements[start:stop] for start, stop in pairwise(cuts))
    return [remembered(run[0], {}, _runs, partial(Sequence, run, id=run[0].id), tuple(map(id, run))) for run in parts]
