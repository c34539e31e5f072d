"""DaCe's control flow: regions, loop regions, conditional blocks, transitions and nested SDFGs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial

from sdfgtool.errors import InvalidProgram, Unsupported
from sdfgtool.formats.c_loops import counted_loop, while_loop, with_latch
from sdfgtool.formats.dace.cpp import assignments_of, code_of, condition_of
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.machines import Leave, Machine, Transition
from sdfgtool.formats.dace.memlets import Port
from sdfgtool.formats.dace.nested import enter
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.shared import branches
from sdfgtool.formats.dace.states import read_state
from sdfgtool.formats.dace.structuring import structure
from sdfgtool.formats.dace.subsets import text_of
from sdfgtool.formats.dace.surroundings import note_code
from sdfgtool.formats.dace.views import find_references
from sdfgtool.formats.document import Json
from sdfgtool.ir.expr import TRUE, Const, Expr, Op, Ref, const, names, negate
from sdfgtool.ir.nodes import Block, If, Jump, Node, Sequence, Statement, Tasklet, While
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import walk, with_children
from sdfgtool.ir.typecheck import type_of

_PLAIN_REGIONS = ("ControlFlowRegion", "NamedRegion", "FunctionCallRegion", "UnstructuredControlFlow")


def read_sdfg(sdfg: Json, scope: Scope) -> list[Statement]:
    note_code(scope.attributes, scope.shared)
    find_references(sdfg, scope)
    return _Regions(scope).region(sdfg, "return")


def _read_nested(vertex: Vertex, inputs: list[Port], outputs: list[Port], outer: Scope) -> Sequence:
    (inner, copies), at = enter(vertex, inputs, outputs, outer), vertex.at
    with outer.shared.inside(at.id):
        children = (*copies, *read_sdfg(vertex.attributes["sdfg"], inner))
    return Sequence(children, kind="call", id=at.id, label=at.label, source=at.source)


class _Regions:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.draft, self.findings = scope, scope.draft, scope.shared.findings

    def region(self, entry: Json, leave: Leave) -> list[Statement]:
        blocks = list(entry["nodes"])
        positions = {str(position): position for position in range(len(blocks))}
        transitions: dict[int, list[Transition]] = defaultdict(list)
        for edge in entry["edges"]:
            at, ends = self.scope.place(edge), [str(edge.raw(end)) for end in ("src", "dst")]
            if missing := [end for end in ends if end not in positions]:
                self.findings.add(f"dangling edge: its region has no block at position {missing[0]}", at)
                continue
            data = edge["attributes"]["data"]["attributes"]
            is_conditional = code_of(data["condition"])[0].strip("() ") not in ("", "1", "True", "true")
            condition = partial(self.condition, data["condition"] if is_conditional else None, at)
            assignments = partial(self.assignments, data, at)
            transitions[positions[ends[0]]].append(
                Transition(positions[ends[1]], is_conditional, condition, assignments)
            )
        if not blocks:
            return []
        entered = {transition.target for leaving in transitions.values() for transition in leaving}
        sources = [position for position in positions.values() if position not in entered]
        named = next((str(entry[key].value) for key in ("start_block", "start_state") if entry[key]), None)
        start = sources[0] if len(sources) == 1 else positions.get(named or "")
        if start is None:
            raise InvalidProgram(f"the region {entry['label'].value or 'at the top'} has no single start block")
        for source in set(sources) - {start}:
            self.findings.add("this block can never be reached", self.scope.place(blocks[source]), "warning")
        machine = Machine(
            start, transitions, lambda at: self.scope.place(blocks[at]), lambda at: self.block(blocks[at]), leave
        )
        return structure(machine, self.draft)

    def sequence(self, entry: Json, leave: Leave = None) -> Sequence:
        return self.draft.sequence(self.region(entry, leave))

    def condition(self, entry: Json | None, at: Node) -> Expr:
        if not entry:
            return TRUE
        self.scope.shared.reading = lambda: at
        with self.findings.catching(at):
            condition = self.scope.code.read(syntax) if (syntax := condition_of(entry)) else TRUE
            return const(bool(condition.value)) if isinstance(condition, Const) else condition
        return const(False)

    def assignment(self, name: str, value: Expr) -> tuple[Ref, Expr]:
        return self.scope.assigned(name, value), value

    def truncates(self, tasklet: Tasklet) -> bool:
        target, value = (type_of(each, self.scope.containers) for each in (tasklet.target, tasklet.value))
        is_whole = isinstance(tasklet.value, Op) and tasklet.value.op in ("floor", "ceil", "trunc", "round", "rint")
        return target.is_integer and value.is_float and bool(names(tasklet.value)) and not is_whole

    def assignments(self, data: Json, at: Node) -> list[Statement]:
        if not data.raw("assignments"):
            return []
        self.scope.shared.reading = lambda: at
        values: dict[str, Expr] = {}
        for name, text in data["assignments"].items():
            values[name] = const(0)
            with self.findings.catching(at):
                values[name] = self.scope.code.text(text_of(text))
        tasklets = []
        with self.findings.catching(at):
            values = {name: value for name, value in values.items() if not self.scope.takes_member(name, value)}
            tasklets = [Tasklet(*self.assignment(*pair), id=self.draft.private_id()) for pair in values.items()]
        targets = {tasklet.target.name for tasklet in tasklets}
        for tasklet in tasklets:
            if self.truncates(tasklet):
                problem = f"{tasklet.target.name} is an integer, so {spell(tasklet.value)} is truncated"
                self.scope.warn(f"{problem}; DaCe drops a floor or ceil here when it saves, so load the live SDFG")
            for name in sorted(names(tasklet.value) & targets - {tasklet.target.name}):
                self.findings.add(f"{tasklet.target.name} is assigned from {name}, which the same edge assigns", at)
        return [Block(tuple(tasklets), "assignments", id=at.id)] if tasklets else []

    def block(self, entry: Json) -> list[Statement]:
        at = self.scope.place(entry)
        with self.findings.catching(at):
            match entry["type"].get(str):
                case "SDFGState":
                    return read_state(entry, self.scope, _read_nested)
                case "LoopRegion":
                    return self.loop(entry, at)
                case "ConditionalBlock":
                    ways = [(self.condition(test, at), self.sequence(region)) for test, region in branches(entry)]
                    conditions, bodies = tuple(each[0] for each in ways), tuple(each[1] for each in ways)
                    return [If(conditions, bodies, id=at.id, label=at.label)] if ways else []
                case "BreakBlock":
                    return [Jump("break", id=at.id)]
                case "ContinueBlock":
                    return [Jump("continue", id=at.id)]
                case "ReturnBlock":
                    return [Jump("return", id=at.id)]
                case kind if kind in _PLAIN_REGIONS:
                    return [Sequence(tuple(self.region(entry, None)), id=at.id, label=at.label)]
                case other:
                    raise Unsupported(f"a block of type {other}")
        return []

    def loop(self, entry: Json, at: Node) -> list[Statement]:
        attributes, draft = entry["attributes"], self.draft

        def assignments(key: str) -> list[tuple[Ref, Expr]]:
            self.scope.shared.reading = lambda: at
            return [
                self.assignment(name, self.scope.code.read(value)) for name, value in assignments_of(attributes[key])
            ]

        init, inverted = assignments("init_statement"), attributes["inverted"].get(bool, False)
        condition = TRUE if inverted else self.condition(attributes["loop_condition"], at)
        body, update = self.sequence(entry, None if inverted else "continue"), assignments("update_statement")
        at = replace(at, source=at.source or next((node.source for node in walk(body) if node.source), None))
        if len(init) == len(update) == 1 and init[0][0] == update[0][0] and not inverted:
            (var, first), (_, following) = *init, *update
            if counted := counted_loop(draft, at, var.name, first, condition, following, body):
                return counted
        start: list[Statement] = [draft.assignment(target, value) for target, value in init]
        if not inverted:
            return [*start, while_loop(draft, at, condition, body, update)]
        leave_if = negate(self.condition(attributes["loop_condition"], at))
        # DaCe puts the update into the body, so `continue` skips it, and also a test that comes before it.
        steps = (draft.assignment(target, value) for target, value in update)  # Lazy, to number them in their order.
        if attributes["update_before_condition"].get(bool, True):
            body = with_latch(draft, with_children(body, (*body.children, *steps)), [], leave_if)
        else:
            test = with_latch(draft, with_children(body, ()), update=[], leave_if=leave_if)
            body = with_children(body, (*body.children, *test.children, *steps))
        return [*start, While(TRUE, body, id=at.id, label=at.label, source=at.source)]
