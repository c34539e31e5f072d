"""Carries constants, copies and integer expressions forward, and drops the branches and loops that cannot run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from sdfgtool.analysis.forwarding import as_stored
from sdfgtool.ir.algebra import direction, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, TRUE, Const, Expr, Ref, names, refs
from sdfgtool.ir.merging import changing_sizes
from sdfgtool.ir.nodes import (
    Block,
    Contraction,
    Copy,
    Effect,
    Einsum,
    Elementwise,
    If,
    Jump,
    Loop,
    Operation,
    Program,
    Reduce,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.tree import (
    escaping_jumps,
    is_return_target,
    map_own_expressions,
    mentioned,
    walk,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import Containers
from sdfgtool.transforms.graph.branches import as_selection, tidied, with_branches
from sdfgtool.transforms.graph.facts import Facts, difference, is_same
from sdfgtool.transforms.graph.structure import always_jumps


def propagate(program: Program, counts: Counter[str]) -> Program:
    propagation = _Propagation(program, counts)
    body = propagation.sequence(program.body)
    program = program if body is program.body else replace(program, body=body)
    return _with_known_sizes(program, counts) if propagation.sizes else program


class _Propagation:
    def __init__(self, program: Program, counts: Counter[str]) -> None:
        self.containers, self.counts = program.containers, counts
        self.facts = Facts(program)
        self.sizes = changing_sizes(program)
        self.draft = Draft(program)

    def sequence(self, sequence: Sequence) -> Sequence:
        self.facts.forget(sequence.locals, is_undefined=True)
        done: list[Statement] = []
        for position, child in enumerate(sequence.children, 1):
            done += (new := self.statement(child))
            if new and always_jumps(new[-1]) and position < len(sequence.children):
                self.counts["DeadStateElimination"] += len(sequence.children) - position
                break
        self.facts.forget(sequence.locals)
        if is_return_target(sequence):
            self.facts.forget(written(sequence))
        return with_children(sequence, done)

    def statement(self, node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [with_operations(node, filter(None, map(self.operation, node.operations)))]
        if isinstance(node, Sequence):
            return [self.sequence(node)]
        if isinstance(node, If):
            return self.branches(node)
        if isinstance(node, Loop):
            return self.counted_loop(node)
        if isinstance(node, While):
            return self.while_loop(node)
        self.facts.forget(written(node))
        return [node]

    def operation(self, old: Operation) -> Operation | None:
        facts, target = self.facts, self.facts.place(old.target)
        new: Operation
        if isinstance(old, Copy | Elementwise | Tasklet) and old.value == old.target:
            self.counts["DeadStoreElimination"] += 1
            return None
        if isinstance(old, Tasklet):
            value = as_stored(facts.typed(old.value), self.containers[target.name].dtype, self.containers)
            new = old if target is old.target and value is old.value else replace(old, target=target, value=value)
        elif isinstance(old, Copy | Elementwise) and (tasklet := _as_tasklet(old, self.containers)):
            return self.operation(tasklet)
        else:
            new = self.library_node(old)
        self.counts["ConstantPropagation"] += new is not old
        if isinstance(new, Tasklet) and target.is_scalar:
            facts.assign(target.name, new.value)
        elif target.is_scalar:
            facts.forget([target.name])
        return new

    def library_node(self, node: Operation) -> Operation:
        """Its target and its regions stay references, even if they are scalars of known value."""
        values: tuple[Expr | None, ...] = ()
        if isinstance(node, Contraction):
            values = node.alpha, node.beta
        elif isinstance(node, Reduce | Elementwise):
            values = (node.initial if isinstance(node, Reduce) else node.value,)
        operands = (node.target, *getattr(node, "factors", ()), *([node.value] if isinstance(node, Reduce) else []))

        def change(expr: Expr) -> Expr:
            if isinstance(expr, Ref) and (expr in operands or expr not in values):
                return self.facts.place(expr)
            return self.facts.typed(expr)

        return map_own_expressions(node, change)

    def counted_loop(self, loop: Loop) -> list[Statement]:
        facts, changed = self.facts, written(loop)
        before = facts.saved(changed)
        facts.forget(changed)
        start, stop, step = facts.range(loop.start, loop.stop, loop.step)
        length = difference(stop, start)
        if length is not None and length * direction(step) <= 0:
            self.counts["DeadLoopElimination"] += 1
            facts.versions.update(before)
            return []
        if length is not None and abs(length) <= abs(poly(step).constant or 0) and self.can_dissolve(loop):
            self.counts["TrivialLoopElimination"] += 1
            facts.versions.update(before)
            return [self.sequence(with_counter(loop.body, loop.var, start, self.draft))]
        outside, facts.intervals = facts.intervals, facts.intervals.inside(replace(loop, start=start, stop=stop))
        body, facts.intervals = self.sequence(loop.body), outside
        facts.forget(changed)
        is_header_same = start is loop.start and stop is loop.stop and step is loop.step
        self.counts["ConstantPropagation"] += not is_header_same
        if is_header_same and body is loop.body:
            return [loop]
        return [replace(loop, start=start, stop=stop, step=step, body=body)]

    def can_dissolve(self, loop: Loop) -> bool:
        """Whether the body alone can stand for a loop of one iteration. Kernels and Einsum nodes keep their loops."""
        return not (
            loop.var in self.sizes
            or loop.schedule.startswith("gpu")
            or any(jump.kind != "return" for jump in escaping_jumps(loop.body))
            or any(isinstance(node, Einsum | Effect) for node in walk(loop))
        )

    def while_loop(self, loop: While) -> list[Statement]:
        facts, changed = self.facts, written(loop)
        if isinstance(first := facts.typed(loop.condition), Const) and not first.value:
            self.counts["DeadLoopElimination"] += 1
            return []
        tested = sorted(names(loop.condition) & changed)
        on_entry = self.values(tested)
        facts.forget(changed)
        body = self.sequence(loop.body)
        continues = any(jump.kind == "continue" for jump in escaping_jumps(body))
        at_each_test = {} if continues else _common(on_entry, self.values(tested))
        facts.forget(changed)
        facts.assume(at_each_test)
        condition = facts.typed(loop.condition)
        facts.forget(at_each_test)  # A break leaves without a test.
        self.counts["ConstantPropagation"] += condition is not loop.condition
        if condition is loop.condition and body is loop.body:
            return [loop]
        return [replace(loop, condition=condition, body=body)]

    def values(self, scalars: Iterable[str]) -> dict[str, Expr]:
        return {name: value for name in scalars if (value := self.facts.value_of(name))}

    def branches(self, node: If) -> list[Statement]:
        facts = self.facts
        cases: list[tuple[Expr, Sequence]] = []
        for old, body in zip(node.conditions, node.bodies, strict=True):
            condition = facts.typed(old)
            self.counts["ConstantPropagation"] += condition is not old
            if not isinstance(condition, Const):
                cases.append((condition, body))
            elif condition.value:
                cases.append((condition if condition == TRUE else TRUE, body))
                break
        self.counts["DeadBranchElimination"] += len(node.bodies) - len(cases)
        if not cases or cases[0][0] == TRUE:
            return [self.sequence(body) for _, body in cases]

        # A scalar keeps a value only if it has that one on every way out, so the first way out names the candidates.
        changed = written(node)
        agreed = None if cases[-1][0] == TRUE else self.values(changed)
        for at, (condition, body) in enumerate(cases):
            before = facts.saved(written(body))
            cases[at] = condition, (body := self.sequence(body))
            if not always_jumps(body):
                agreed = self.values(changed) if agreed is None else _common(agreed, self.values(agreed))
            facts.versions.update(before)
        new = tidied(with_branches(node, cases), facts.intervals)
        selection = new and as_selection(new, facts)
        self.counts["BranchSimplification"] += (
            bool(selection) or not new or new.conditions != tuple(c for c, _ in cases)
        )
        facts.forget(changed)
        facts.assume({name: value for name, value in (agreed or {}).items() if names(value).isdisjoint(changed)})
        return [selection or new] if new else []


def _common(first: dict[str, Expr], second: dict[str, Expr]) -> dict[str, Expr]:
    return {name: value for name, value in first.items() if is_same(value, second.get(name))}


def _as_tasklet(node: Copy | Elementwise, containers: Containers) -> Tasklet | None:
    """Of a node that moves a single element. One that touches a GPU's memory may be a transfer, and stays."""
    if any(containers[name].storage.startswith("gpu") for name in mentioned(node)):
        return None
    target, value = _only_element(node.target), node.value
    if target and isinstance(value, Ref):
        element = _only_element(value)
        return Tasklet(target, element, id=node.id, label=node.label, source=node.source) if element else None
    if target and not any(ref.slices for ref in refs(value)):
        return Tasklet(target, value, id=node.id, label=node.label, source=node.source)
    return None


def _only_element(ref: Ref) -> Ref | None:
    if any(each.step != ONE or difference(each.stop, each.start) != 1 for each in ref.slices):
        return None
    return replace(ref, index=tuple(getattr(index, "start", index) for index in ref.index))


def _with_known_sizes(program: Program, counts: Counter[str]) -> Program:
    """Puts into the layouts the value of each size that is assigned just once, from scalars that never change."""
    sizes, changing = changing_sizes(program) - set(program.arguments), written(program.body)
    writers = [node for node in walk(program.body) if not isinstance(node, Block | Sequence | If | While | Jump)]
    writes = Counter(name for node in writers for name in ([node.var] if isinstance(node, Loop) else written(node)))
    facts, once = Facts(program), {name for name in sizes if writes[name] == 1}
    for node in writers:
        if isinstance(node, Tasklet) and node.target.name in once and names(node.value).isdisjoint(changing):
            facts.assign(node.target.name, node.value)
    arrays = (
        each for each in program.containers.values() if not facts.versions.keys().isdisjoint(names(*each.layout_exprs))
    )
    laid_out = {array.name: new for array in arrays if (new := array.with_layout(facts.index)) != array}
    counts["ConstantPropagation"] += len(laid_out)
    return replace(program, containers={**program.containers, **laid_out}) if laid_out else program
