"""A loop's statements as statements on vectors. Where lanes part ways, masks take the place of control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from sdfgtool.analysis.simd.normal_form import has_call
from sdfgtool.analysis.updates import identity
from sdfgtool.analysis.work import operations
from sdfgtool.backends.lowering.simd.blending import BlendedStore, has_room
from sdfgtool.backends.lowering.simd.values import On, Values, both
from sdfgtool.ir.algebra import direction
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Expr, Op, Ref, map_parts, names, op, subexpressions
from sdfgtool.ir.lowered import Store, Update
from sdfgtool.ir.nodes import Block, If, Jump, Loop, Sequence, Statement, Tasklet, While
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import early_exit, escaping_jumps, every, expressions, walk
from sdfgtool.ir.typecheck import converted

Masks = list[On]  # One for each of the vectors side by side.
_WORTH_SKIPPING = 12  # Operations. For fewer, a branch that is hard to predict costs more than it saves.


class _Frame(NamedTuple):
    """Of a divergent loop: the lanes that are still in it, and those that are still in its present iteration."""

    alive: list[Ref]
    running: list[Ref]


class Masking:
    """Loops keep their ids if `keeps_ids`, which only one version of them may. No other thread has the `unshared`."""

    def __init__(self, values: Values, keeps_ids: bool, unshared: Set[str]) -> None:
        self.values, self.draft, self.divergence = values, values.draft, values.divergence
        self.containers, self.keeps_ids, self.unshared = values.containers, keeps_ids, unshared
        self.frame: _Frame | None = None
        self.root: list[Expr] = []

    def body(self, masks: list[Expr]) -> Sequence:
        """The loop's body, for the lanes of these masks, of which the first is not empty."""
        loop, values = self.values.loop, self.values
        with values.collecting() as statements:
            self.root = [mask if mask == TRUE else values.held("on", mask) for mask in masks]
            on = [On(vector, mask, True) for vector, mask in enumerate(self.root)]
            self.frame = _Frame([], self.variables("running", on)) if loop.id in self.divergence.divergent else None
            self.sequence(loop.body, on)
        return self.draft.sequence(statements)

    def variables(self, wanted: str, on: Masks) -> list[Ref]:
        return [self.values.variable(wanted, DType.bool, each.mask) for each in on]

    def collected(self, sequence: Sequence, on: Masks) -> Sequence:
        with self.values.collecting() as statements:
            self.sequence(sequence, [each.within(each.mask, each.has_lanes) for each in on])
        return self.draft.sequence(statements)

    def sequence(self, sequence: Sequence, on: Masks) -> None:
        if not (arrays := [name for name in sequence.locals if self.containers[name].shape]):
            self.in_order(sequence.children, on)
            return
        owned = tuple(self.values.copies.of(name, each.vector) for name in arrays for each in on)
        self.values.out.append(replace(self.collected(replace(sequence, locals=()), on), locals=owned))

    def in_order(self, statements: tuple[Statement, ...], on: Masks) -> None:
        for at, node in enumerate(statements):
            self.statement(node, on)
            if self.frame and escaping_jumps(node):
                if not isinstance(node, Jump) and (rest := statements[at + 1 :]):
                    masks = [both(each.mask, running) for each, running in zip(on, self.frame.running, strict=True)]
                    self.under(masks, on, self.draft.sequence(rest))
                return

    def under(self, masks: list[Expr], outer: Masks, body: Sequence) -> None:
        held = [self.values.held("on", mask) for mask in masks]
        on = [each.within(mask, False) for each, mask in zip(outer, held, strict=True)]
        calls = (has_call(expr) for node in walk(body) for expr in expressions(node))
        is_long = operations(body) > _WORTH_SKIPPING or any(isinstance(node, Loop | While) for node in walk(body))
        if is_long or any(calls) or any(self.needs_lanes(each.target, on[0]) for each in every(Tasklet, body)):
            self.if_any(on, partial(self.sequence, body))
        else:
            self.sequence(body, on)

    def if_any(self, on: Masks, emit: Callable[[Masks], None]) -> None:
        if on[0].has_lanes:
            emit(on)
            return
        with self.values.collecting() as statements:
            emit([each.within(each.mask, True) for each in on])
        self.values.out.append(self.draft.when(_any(each.mask for each in on), statements))

    def statement(self, node: Statement, on: Masks) -> None:
        match node:
            case Block():
                for tasklet in every(Tasklet, node):
                    self.tasklet(tasklet, on)
            case Sequence():
                self.sequence(node, on)
            case If():
                self.branches(node, on)
            case Loop() | While():
                self.if_any(on, partial(self.loop, node))
            case Jump(kind) if self.frame:
                for masks in (self.frame.running, *[self.frame.alive] * (kind == "break")):
                    for mask, each in zip(masks, on, strict=True):
                        self.values.assign(mask, op("both", mask, op("not", each.mask)))
            case _:
                self.values.out.append(replace(node, id=self.draft.private_id()))

    def branches(self, node: If, on: Masks) -> None:
        values, cases = self.values, list(zip(node.conditions, node.bodies, strict=True))
        alike = next((at for at, (test, _) in enumerate(cases) if self.divergence.is_varying(test)), len(cases))
        if not alike:
            self.masked_branches(cases, on)
            return
        joint = On(0, _either(each.mask for each in on), on[0].has_lanes)
        tests = [values.uniform(test, replace(joint, touched={})) for test, _ in cases[:alike]]
        bodies = [self.collected(body, on) for _, body in cases[:alike]]
        if cases[alike:]:
            rest = replace(node, conditions=node.conditions[alike:], bodies=node.bodies[alike:])
            tests.append(TRUE)
            bodies.append(self.collected(self.draft.sequence([rest]), on))
        values.out.append(If(tuple(tests), tuple(bodies), id=self.draft.private_id(), source=node.source))
        self.draft.derive(values.out[-1], node)

    def masked_branches(self, cases: list[tuple[Expr, Sequence]], on: Masks) -> None:
        values = self.values
        for at, (condition, body) in enumerate(cases):
            tests = [
                TRUE if condition == TRUE else values.held("test", values.condition(condition, each)) for each in on
            ]
            self.under([both(each.mask, test) for each, test in zip(on, tests, strict=True)], on, body)
            if at < len(cases) - 1:
                others = (
                    values.held("on", both(each.mask, op("not", test))) for each, test in zip(on, tests, strict=True)
                )
                on = [each.within(mask, False) for each, mask in zip(on, others, strict=True)]

    def loop(self, node: Loop | While, on: Masks) -> None:
        outer, is_divergent = self.frame, node.id in self.divergence.divergent
        if not self.keeps_ids:
            self.draft.derive(copy := replace(node, id=self.draft.private_id()), node)
            node = copy
        if is_divergent:
            self.divergent_loop(node, on)
        else:
            self.frame = None
            self.values.out.append(replace(node, body=self.collected(node.body, on)))
        self.frame = outer

    def divergent_loop(self, node: Loop | While, on: Masks) -> None:
        values, draft, alive = self.values, self.draft, self.variables("alive", on)
        stops: list[Expr] = []
        if isinstance(node, Loop) and self.divergence.is_varying(node.stop):
            start, stop = (widened(each, self.containers) for each in (node.start, node.stop))
            stops = [values.held("stop", op("blend", each.mask, values.value(stop, each), start)) for each in on]
            farthest = "max" if direction(node.step) > 0 else "min"
            node = replace(node, stop=op(f"fold_{farthest}", reduce(partial(op, farthest), stops)))
        on = [each.within(mask, not early_exit(node)) for each, mask in zip(on, alive, strict=True)]
        with values.collecting() as statements:
            for mask, each in zip(alive, on, strict=True):
                if isinstance(node, While):
                    values.assign(mask, both(mask, values.condition(node.condition, each)))
                elif stops:
                    order = "lt" if direction(node.step) > 0 else "gt"
                    values.assign(mask, both(mask, op(order, Ref(node.var), stops[each.vector])))
            if isinstance(node, While) or early_exit(node):
                statements.append(draft.when(op("not", _any(alive)), [Jump("break", id=draft.private_id())]))
            masks = self.variables("on", on) if escaping_jumps(node.body) else alive
            inside = [each.within(mask, True) for each, mask in zip(on, masks, strict=True)]
            self.frame = _Frame(alive, self.variables("running", on) if escaping_jumps(node.body) else [])
            self.sequence(node.body, inside)
        node = replace(node, condition=TRUE) if isinstance(node, While) else node
        values.out.append(replace(node, body=draft.sequence(statements)))

    def tasklet(self, tasklet: Tasklet, on: Masks) -> None:
        values, target = self.values, tasklet.target
        value = converted(tasklet.value, self.containers[target.name].dtype, self.containers)
        if target.is_scalar and target.name not in self.divergence.varying:
            joint = On(0, _either(each.mask for each in on), on[0].has_lanes)
            values.emit(Tasklet(target, values.uniform(value, joint), id=tasklet.id, source=tasklet.source))
        elif target.is_scalar:
            for each in on:
                self.assign(tasklet, value, each, keeps_old=target.name in self.divergence.kept[tasklet.id])
        elif values.is_whole_vector(target):
            self.if_any(on, partial(self.assign_elements, tasklet, value))
        else:
            for each in on:
                self.store(tasklet, value, each)

    def assign_elements(self, tasklet: Tasklet, value: Expr, on: Masks) -> None:
        for each in on:
            self.assign(tasklet, value, each, keeps_old=each.mask != self.root[each.vector])

    def assign(self, tasklet: Tasklet, value: Expr, on: On, keeps_old: bool) -> None:
        values = self.values
        target, new = values.element(tasklet.target, on), values.value(value, on)
        if keeps_old and on.mask != TRUE:
            new = self.masked_update(tasklet, target, new, on) or op("blend", on.mask, new, target)
        values.emit(Tasklet(target, new, id=tasklet.id, source=tasklet.source))

    def masked_update(self, tasklet: Tasklet, target: Ref, new: Expr, on: On) -> Expr | None:
        """Masking the operand instead of the result keeps the chain from one iteration to the next short."""
        if not isinstance(tasklet, Update) or not isinstance(new, Op) or new.op != tasklet.op or new.args[0] != target:
            return None
        dtype = self.containers[target.name].dtype
        operand = converted(new.args[1], dtype, self.containers)
        return op(new.op, target, op("blend", on.mask, operand, identity(new.op, dtype)))

    def store(self, tasklet: Tasklet, value: Expr, on: On) -> None:
        values, target, source = self.values, tasklet.target, tasklet.source
        step = values.step(target) if abs(values.step(target)) == 1 else 0
        if not step:
            is_shared = isinstance(tasklet, Update) and values.loop.var in tasklet.across
            new = self.lane_by_lane(value, target, on) if is_shared else values.held("value", values.value(value, on))
            element = values.in_lane(target, on.vector)
            assert isinstance(element, Ref)
            values.emit(Store(element, new, 0, on.mask, id=tasklet.id, source=source))
            return
        new, known = values.value(value, on), on.touched.get(target)
        if known and known.is_write and known.mask != on.mask and not isinstance(tasklet, Update):
            # Those lanes have stored the element already, so it is theirs to store again.
            new = op("blend", on.mask, new, values.load(target, on))
            on = replace(on, mask=known.mask, has_lanes=known.has_lanes)
        element, room = values.element(target, on), self.root[on.vector]
        if on.mask != room and on.has_lanes and self.may_blend(target):
            values.emit(BlendedStore(element, new, step, on.mask, room, id=tasklet.id, source=source))
        else:
            values.emit(Store(element, new, step, on.mask, id=tasklet.id, source=source))
        values.touch(target, on, is_write=True)

    def needs_lanes(self, target: Ref, on: On) -> bool:
        """Whether the store could be blended, were its address known to be valid."""
        known = on.touched.get(target)
        return not target.is_scalar and not (known and known.is_write) and self.may_blend(target)

    def may_blend(self, target: Ref) -> bool:
        dtype = self.containers[target.name].dtype
        if target.name not in self.unshared or dtype.is_complex or dtype is DType.bool or self.values.step(target) != 1:
            return False
        return has_room(target, self.values.loop, self.containers)

    def lane_by_lane(self, expr: Expr, target: Ref, on: On) -> Expr:
        """Several lanes may update one element, so only the operands are computed as vectors."""
        if expr == target:
            return self.values.in_lane(expr, on.vector)
        if target.name not in names(expr) or target not in subexpressions(expr):
            return self.values.held("operand", self.values.value(expr, on))
        return map_parts(expr, lambda part: self.lane_by_lane(part, target, on))


def _either(masks: Iterable[Expr]) -> Expr:
    return reduce(partial(op, "either"), masks)


def _any(masks: Iterable[Expr]) -> Expr:
    return op("any", _either(masks))
