"""Makes a function of each long stretch that needs nothing of the GPU, for the CPU's backend to compile."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

from sdfgtool.analysis.liveness import Liveness
from sdfgtool.analysis.runnable import calls_blas
from sdfgtool.analysis.work import work
from sdfgtool.backends.gpu.transfers import crosses_sides
from sdfgtool.backends.lowering.functions import as_call
from sdfgtool.backends.lowering.probes import Timer
from sdfgtool.backends.lowering.storage import is_constant
from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.devices import host_arrays, is_on_device, kernels_in, runs_on_gpu
from sdfgtool.ir.expr import ZERO, Ref, names
from sdfgtool.ir.lowered import Function, Lowered, Lowering
from sdfgtool.ir.nodes import (
    Block,
    Callback,
    Copy,
    Effect,
    Foreign,
    Lapack,
    Loop,
    Message,
    Node,
    Program,
    Sequence,
    Statement,
)
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    every,
    expressions,
    flatten,
    is_library_node,
    map_bodies,
    mentioned,
    owned_by,
    walk,
    written,
)

_LEAST_WORK = 20_000  # Fewer operations take less time than a transfer does.
_GPU_WORDS = re.compile(r"\b(cu|cuda|cublas|hip|hipblas|roc)[A-Z]|\b__dace|\b__state\b")


@dataclass(frozen=True, slots=True)
class HostPart(Function):
    """No later pass of the GPU's changes it."""


class HostWork:
    """Tells which statements of a GPU program are the CPU's."""

    def __init__(self, program: Program) -> None:
        self.program, self.containers = program, program.containers
        self.sized: dict[str, set[str]] = defaultdict(set)  # The arrays in whose layout each scalar is.
        for array in self.containers.values():
            for name in array.layout_names:
                self.sized[name].add(array.name)

    def stands_alone(self, node: Statement) -> bool:
        """Whether it could be a program for the CPU. What it is passed must have been allocated before it starts."""
        used, own = mentioned(node), owned_by(node)
        if escaping_jumps(node) or self.uses_device(node) or kernels_in(node):
            return False
        if any(self.containers[name].storage == "stream" for name in used - own):
            return False
        if any(self.sized[name] - own for name in written(node) & self.sized.keys()):
            return False
        return all(map(self.can_move, every(Effect, node)))

    def can_move(self, node: Effect) -> bool:
        """Global code may hold state, and so must exist in one object only."""
        if isinstance(node, Timer | Callback | Message):
            return False
        if not isinstance(node, Foreign):
            return True
        return not (self.program.global_code or _GPU_WORDS.search(node.code) or calls_blas(node, self.program))

    def is_long(self, node: Statement) -> bool:
        loops, assumed = every(Loop, node), self.program.assumptions
        if not loops and not any(map(is_library_node, walk(node))):
            return False
        ranges = names(*(expr for loop in loops for expr in expressions(loop)))
        if ranges - {loop.var for loop in loops} - assumed.keys():
            return True
        operations = evaluate(work(node), assumed)
        return operations is None or operations >= _LEAST_WORK

    def uses_device(self, node: Node) -> bool:
        return any(is_on_device(self.containers[name]) for name in mentioned(node))

    def is_run_by_host(self, node: Statement) -> bool:
        """Whether it surely becomes no kernel, not even one of a single thread."""
        if isinstance(node, Loop) and runs_on_gpu(node):
            return False
        if isinstance(node, Sequence) or kernels_in(node) or not self.uses_device(node):
            return True
        if any(not isinstance(each, Lapack) for each in every(Effect, node)):
            return True
        is_ordered = not isinstance(node, Loop) or node.schedule == "sequential"
        has_transfers = any(crosses_sides(each, self.containers) for each in every(Copy, node))
        return has_transfers or (is_ordered and bool(host_arrays(node, self.containers)))

    def long_statements(self, node: Node) -> list[Statement]:
        """The outermost ones below the node that the CPU's backend will get."""
        found: list[Statement] = []
        for child in children(node):
            if isinstance(child, Statement) and self.stands_alone(child):
                found += [child] * self.is_long(child)
            elif isinstance(child, Statement) and self.is_run_by_host(child):
                found += self.long_statements(child)
        return found


def outline_host_parts(program: Lowered) -> Lowered:
    draft, host = Lowering(program), HostWork(program)

    def apart(sequence: Sequence) -> Sequence:
        """With each library node that the CPU could take in a block of its own."""
        flat, statements = flatten(sequence), list[Statement]()
        for child in flat.children:
            if isinstance(child, Block):
                pieces = [Block((each,), id=draft.private_id()) for each in child.operations]
                is_mixed = not host.stands_alone(child) and any(
                    host.stands_alone(x) and host.is_long(x) for x in pieces
                )
                statements += pieces if is_mixed else [child]
            elif host.stands_alone(child) or not host.is_run_by_host(child):
                statements.append(child)
            else:
                statements.append(apart(child) if isinstance(child, Sequence) else map_bodies(child, apart))
        return replace(flat, children=tuple(statements))

    if not host.long_statements(body := apart(program.body)):
        return program
    outliner = _Outliner(draft.finish(body), host)
    owned = {*program.arguments, *owned_by(body)}
    unowned = (name for name, array in program.containers.items() if name not in owned and not array.persistent)
    return outliner.draft.finish(outliner.sequence(body, frozenset(unowned)))


class _Outliner:
    def __init__(self, program: Lowered, host: HostWork) -> None:
        self.draft, self.host, self.liveness = Lowering(program), host, Liveness(program)

    def sequence(self, sequence: Sequence, unowned: frozenset[str] = frozenset()) -> Sequence:
        """A part takes over the arrays that only it uses, and so can free them early."""
        containers, statements, moved = self.draft.containers, list[Statement](), set[str]()
        users = Counter(name for child in sequence.children for name in mentioned(child))
        arrays = {name for name in (*sequence.locals, *unowned) if containers[name].shape}
        for stands_alone, group in groupby(sequence.children, self.host.stands_alone):
            run = list(group)
            if not stands_alone:
                statements += map(self.inside, run)
            elif long := [at for at, each in enumerate(run) if self.host.is_long(each)]:
                part = run[long[0] : long[-1] + 1]
                uses = Counter(name for each in part for name in mentioned(each) & arrays)
                moved.update(own := sorted(name for name, count in uses.items() if count == users[name]))
                statements += [*run[: long[0]], *self.call(part, own), *run[long[-1] + 1 :]]
            else:
                statements += run
        kept = tuple(name for name in sequence.locals if name not in moved)
        return replace(sequence, children=tuple(statements), locals=kept)

    def inside(self, node: Statement) -> Statement:
        if not self.host.is_run_by_host(node):
            return node
        return self.sequence(node) if isinstance(node, Sequence) else map_bodies(node, self.sequence)

    def call(self, statements: list[Statement], own: list[str]) -> list[Statement]:
        """A call may read its outputs. So that no earlier value of a result seems needed, that gets a new one first."""
        draft, before = self.draft, self.liveness.before[statements[0].id]
        body = replace(draft.sequence(statements), locals=tuple(own))
        live, name = (before, self.liveness.after[statements[-1].id]), f"host_{len(draft.functions)}"
        call = as_call(name, body, live, lambda array: not is_constant(draft.containers[array]), draft, HostPart)
        draft.derive(call, statements[0])
        return [
            *(draft.assignment(Ref(each), ZERO) for each in draft.functions[-1].results if each not in before),
            call,
        ]
