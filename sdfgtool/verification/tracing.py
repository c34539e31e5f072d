"""A copy of a program that tells which of its statements ran, and that has no undefined behaviour.

It runs in order on one thread and rounds each operation. It checks what the interpreter checks, ends loops that run
too long, and fills transients with a value of the caller's choice wherever they start undefined.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdfgtool.backends.cpu.backend import CpuBackend
from sdfgtool.backends.interface import Code, Toolchain
from sdfgtool.errors import RunFailed
from sdfgtool.ir.algebra import trip_count
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, const, names, op
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Node, Program, Sequence, Statement, While
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import describe, escaping_jumps, is_return_target, walk
from sdfgtool.runtime.arguments import Signature
from sdfgtool.runtime.executable import compiled_launcher, launcher_for
from sdfgtool.runtime.prefilling import prefilled
from sdfgtool.verification.checks import Check, Checks
from sdfgtool.verification.running import NEAREST, SECOND_CALL, Arguments, Results, Runner

ENDLESS = 1 << 62
_MOST_FILLED = 1 << 22


class Fill(NamedTuple):
    real: float
    whole: int


# Small integers, since some programs use one that they never set as a subscript.
FILLS = (Fill(0, 0), Fill(7777.25, 3), Fill(-5555.5, 1))


class Trace(NamedTuple):
    """`marks` are the numbers of the stretches of code that began. `rounds` counts the iterations of `while` loops."""

    results: Results
    marks: frozenset[int]
    rounds: int


class _Unoptimized(CpuBackend):
    """On small inputs, compiling takes far longer than running, and so would starting threads for library nodes."""

    def toolchain(self, code: Code, arch: str | None) -> Toolchain:
        usual = super().toolchain(code, arch)
        return replace(usual, command=(*usual.command, "-O0", "-USDFG_PARALLEL_WORK"))


class Tracer:
    """`mark_of` has, by a statement's id, the stretch that it belongs to."""

    def __init__(self, program: Program, is_interpreted: bool, is_large: bool, twice: bool) -> None:
        self._parts = parts = _Instrumenter(program, has_checks=not is_interpreted)
        traced = replace(parts.program(), strict_fp=program.strict_fp or not is_large)
        if is_interpreted:
            launcher = launcher_for(traced, "interpret")
        else:
            backend = CpuBackend() if is_large else _Unoptimized()
            launcher = compiled_launcher(traced, backend.generate(traced), backend, emulate=False)
        self.mark_of, self._run = parts.mark_of, Runner(Signature(traced, checks_uses=False), launcher, twice, is_large)

    def __call__(self, given: Arguments, fill: Fill, most_rounds: int, rounding: int = NEAREST) -> Trace:
        parts = self._parts
        own: dict[str, object] = {length.name: np.size(given.get(name, ())) for name, length in parts.lengths.items()}
        own |= {parts.real.name: fill.real, parts.whole.name: fill.whole, parts.most_rounds.name: most_rounds}
        own[parts.log] = np.zeros(parts.stretches + _MARKS, np.int64)
        results = self._run({**given, **own}, rounding=rounding)
        logs = [results.pop(name) for name in (parts.log, SECOND_CALL + parts.log) if name in results]
        if fault := max(log[_FAULT] for log in logs):
            raise RunFailed(parts.problems[fault - 1])
        marks = frozenset(np.flatnonzero(sum(log[_MARKS:] for log in logs)).tolist())
        return Trace(results, marks, int(max(log[_ROUNDS] for log in logs)))


_FAULT, _ROUNDS, _MARKS = range(3)  # Places in the log.


class _Instrumenter:
    def __init__(self, program: Program, has_checks: bool) -> None:
        self.original, self.has_checks = program, has_checks
        self.draft = draft = Draft(program)
        self.log = draft.declare("trace_log", DType.int64, (ONE,))
        self.real = Ref(draft.declare("trace_real", DType.float64))
        self.whole, self.most_rounds = (
            Ref(draft.declare(f"trace_{name}", DType.int64)) for name in ("whole", "rounds")
        )
        pointers = [name for name in program.arguments if None in program.containers[name].shape]
        self.lengths = {name: Ref(draft.declare("trace_length", DType.int64)) for name in pointers}
        self.checks = Checks(draft.containers, self.lengths)
        self.stretches = 0
        self.mark_of: dict[int, int] = {}
        self.problems: list[str] = []

    def program(self) -> Program:
        draft, original = self.draft, self.original
        body = self.stretch(original.body)
        for name, container in draft.containers.items():
            draft.containers[name] = (
                container if container.storage == "stream" else replace(container, storage="default")
            )
        draft.containers[self.log] = replace(draft.containers[self.log], shape=(const(self.stretches + _MARKS),))
        transients = (each for name, each in original.containers.items() if name not in original.arguments)
        contents = {each.name: self.real if each.dtype.is_float else self.whole for each in transients}
        own = (self.real, self.whole, self.most_rounds, *self.lengths.values())
        arguments = (*original.arguments, self.log, *(each.name for each in own))
        return replace(draft.finish(prefilled(body, contents, draft, _MOST_FILLED)), arguments=arguments, history=None)

    def entry(self, place: int) -> Ref:
        return Ref(self.log, (const(place),))

    def mark(self) -> Statement:
        self.stretches += 1
        return self.draft.assignment(self.entry(_MARKS + self.stretches - 1), ONE)

    def stretch(self, sequence: Sequence) -> Sequence:
        mark = self.mark()
        inner = self.sequence(sequence, self.stretches - 1)
        return replace(inner, children=(mark, *inner.children))

    def sequence(self, sequence: Sequence, mark: int) -> Sequence:
        statements: list[Statement] = []
        self.mark_of[sequence.id] = mark
        for child in sequence.children:
            self.mark_of.update((each.id, mark) for each in (walk(child) if isinstance(child, Block) else [child]))
            statements += self.statement(child, mark)
            if escaping_jumps(child) and child is not sequence.children[-1]:
                statements.append(self.mark())
                mark = self.stretches - 1
        return replace(sequence, children=tuple(statements), kind="call" if is_return_target(sequence) else "plain")

    def statement(self, node: Statement, mark: int) -> list[Statement]:
        draft = self.draft
        match node:
            case Block(operations):
                blocks = ((each, Block((each,), id=draft.private_id())) for each in operations)
                return [part for each, block in blocks for part in (*self.checked(each), block)]
            case Sequence():
                # A fault inside has only left the call.
                leaving = [self.when(op("ne", self.entry(_FAULT), ZERO), Jump("return", id=draft.private_id()))]
                return [self.sequence(node, mark), *leaving * is_return_target(node)]
            case Loop():
                plain = replace(node, kind="for", schedule="sequential", reductions=(), threads=None, unroll=False)
                trips = widened(trip_count(node.start, node.stop, node.step).expr(), draft.containers)
                endless = [(op("gt", trips, self.most_rounds), "it does not seem to end")] * bool(names(trips))
                return [
                    *self.checked(node),
                    *self.failing(node, endless),
                    replace(plain, body=self.stretch(node.body), proven=False, lanes=0),
                ]
            case While(condition, body):
                rounds = self.entry(_ROUNDS)
                steps = [
                    *self.checked(node),
                    self.when(op("not", condition), Jump("break", id=draft.private_id())),
                    draft.assignment(rounds, op("add", rounds, ONE)),
                    *self.failing(node, [(op("gt", rounds, self.most_rounds), "it does not seem to end")]),
                    self.stretch(body),
                ]
                return [replace(node, condition=TRUE, body=draft.sequence(steps))]
            case If(conditions, bodies):
                chain = conditions[-1]
                for condition in reversed(conditions[:-1]):
                    chain = op("or", condition, chain)
                checks = self.failing(node, self.checks.of_value(chain)) if self.has_checks else []
                return [*checks, replace(node, bodies=tuple(map(self.stretch, bodies)))]
        return [*self.checked(node), node]

    def checked(self, node: Node) -> list[Statement]:
        return self.failing(node, self.checks.of_statement(node)) if self.has_checks else []

    def failing(self, node: Node, checks: Iterable[Check]) -> list[Statement]:
        found: list[Statement] = []
        for failure, problem in checks:
            self.problems.append(f"{place_of(node)}: {problem}")
            report = self.draft.assignment(self.entry(_FAULT), const(len(self.problems)))
            found.append(self.when(failure, report, Jump("return", id=self.draft.private_id())))
        return found

    def when(self, condition: Expr, *statements: Statement) -> If:
        return If((condition,), (self.draft.sequence(statements),), id=self.draft.private_id())


def place_of(node: Node) -> str:
    return describe(node) + f" at {node.source}" * bool(node.source)
