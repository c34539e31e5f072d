"""Two programs that differ only inside some statements, as after an edit by hand.

That such a statement ran is not enough: a threshold that no value came near, or a value that was dropped afterwards,
leaves the results as they are. So an edit must compute the same, or else change the results when it is made alone.
"""

from __future__ import annotations

import cmath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from sdfgtool.backends.interpret.arithmetic import Trap, converter
from sdfgtool.backends.interpret.values import Thunk, Values
from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import TRUE, Const, Expr, Ref, Slice, const, map_parts, names, op, parts, subexpressions
from sdfgtool.ir.nodes import (
    Block,
    Contraction,
    Elementwise,
    Foreign,
    If,
    Loop,
    Node,
    Operation,
    Program,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions, rewrite, walk, written
from sdfgtool.ir.typecheck import type_of
from sdfgtool.verification.difference import TOLERANCE
from sdfgtool.verification.outline import Line, outline
from sdfgtool.verification.tracing import place_of

_SAMPLES = 400


@dataclass(frozen=True)
class Edit:
    old: Node
    new: Node

    def __str__(self) -> str:
        if self.old is self.new:
            return f"{place_of(self.new)} reads a constant array that differs"
        pairs = zip(expressions(self.old), expressions(self.new), strict=False)
        changes = [f"{spell(new)} for {spell(old)}" for old, new in pairs if spell(old) != spell(new)]
        return f"{place_of(self.new)}{f' has {changes[0]}' if changes else ' differs'}"


class _Rewritten(Exception):
    """The statements do not pair up."""


def edits_between(first: Program, second: Program) -> list[Edit] | None:
    """Those that may compute something else. None if statements were added, removed or replaced."""
    ours, theirs = first.containers, second.containers
    try:
        edits = list(_paired(outline(first.body), outline(second.body)))
    except _Rewritten:
        return None
    used = names(*(expr for edit in edits for expr in expressions(edit.new)))
    if any(name not in ours or len(ours[name].shape) != len(theirs[name].shape) for name in used):
        return None
    tables = {name for name in ours.keys() & theirs.keys() if ours[name].values != theirs[name].values}
    readers = [node for node in walk(first.body) if names(*expressions(node)) & tables][:1]
    return [edit for edit in edits if not _computes_the_same(edit, first)] + [Edit(node, node) for node in readers]


def _paired(old: tuple[Line, ...], new: tuple[Line, ...]) -> Iterator[Edit]:
    if len(old) != len(new):
        raise _Rewritten
    for ours, theirs in zip(old, new, strict=True):
        if ours.key == theirs.key:
            continue
        one, other = ours.node, theirs.node
        is_alike = type(one) is type(other) or (isinstance(one, Tasklet) and isinstance(other, Tasklet))
        if not is_alike or len(ours.bodies) != len(theirs.bodies) or written(one) != written(other):
            raise _Rewritten
        if ours.heading != theirs.heading and not isinstance(one, Foreign):
            if isinstance(one, Loop) and isinstance(other, Loop) and one.var != other.var:
                raise _Rewritten
            yield Edit(one, other)
        for bodies in zip(ours.bodies, theirs.bodies, strict=True):
            yield from _paired(*bodies)


def with_switch(program: Program, edits: list[Edit]) -> tuple[Program, str]:
    """The program with one more argument, which makes the edit with that number."""
    draft = Draft(program)
    switch = Ref(draft.declare("edit", DType.int64))
    by_id = {edit.old.id: (op("eq", switch, const(number)), edit.new) for number, edit in enumerate(edits)}

    def either(is_on: Expr, new: Node, old: Node) -> Statement:
        own = (replace(each, id=draft.private_id()) for each in (new, old))
        bodies = ([Block((each,), id=draft.private_id()) if isinstance(each, Operation) else each] for each in own)
        return If((is_on, TRUE), tuple(draft.sequence(body) for body in bodies), id=draft.private_id())  # type: ignore[arg-type]

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [
                either(*by_id[each.id], each) if each.id in by_id else Block((each,), id=draft.private_id())
                for each in node.operations
            ]
        if node.id not in by_id:
            return [node]
        is_on, new = by_id[node.id]
        chosen = tuple(op("select", is_on, *pair) for pair in zip(expressions(new), expressions(node), strict=False))
        if isinstance(node, If):
            return [replace(node, conditions=chosen)]
        if isinstance(node, While):
            return [replace(node, condition=chosen[0])]
        if isinstance(node, Loop) and isinstance(new, Loop):
            # The sign of a step must be known ahead, so each range gets a loop of its own.
            other = replace(node, start=new.start, stop=new.stop, step=new.step)
            return [either(is_on, other, node)]
        return [either(is_on, new, node)]

    body = rewrite(program.body, visit)
    return replace(draft.finish(body), arguments=(*program.arguments, switch.name), history=None), switch.name


def _computes_the_same(edit: Edit, program: Program) -> bool:
    """On samples of whatever the statement reads, taken as independent of each other."""
    old, new = ([_normal(expr) for expr in expressions(each)] for each in (edit.old, edit.new))
    if isinstance(edit.old, Contraction):  # It has no thresholds, so the order of its factors shows if it matters.
        return Counter(old) == Counter(new)
    is_loop = isinstance(edit.old, Loop)
    stored = None
    if isinstance(edit.old, Tasklet | Elementwise):
        if old.pop(0) != new.pop(0):
            return False
        stored = program.containers[edit.old.target.name].dtype
    elif not isinstance(edit.old, Loop | While | If):
        return False
    draft, stand_ins = Draft(program), dict[Expr, Ref]()
    ours, theirs = ({part for expr in exprs for part in subexpressions(expr) if names(part)} for exprs in (old, new))

    def opaque(expr: Expr) -> Expr:
        """What both compute alike may have any value, so that samples get near the constants that it meets."""
        if not isinstance(expr, Ref) and not (expr in ours and expr in theirs):
            return map_parts(expr, opaque)
        if expr not in stand_ins:
            stand_ins[expr] = Ref(draft.declare("sample", type_of(expr, program.containers)))
        return stand_ins[expr]

    old, new = ([opaque(expr) for expr in exprs] for exprs in (old, new))
    leaves = list(stand_ins.values())
    constants = sorted({each.value for expr in (*old, *new) for each in _constants(expr)} | {0, 1, 2})
    sample: dict[Expr, Any] = {}
    values = Values(draft.finish(program.body))
    lookups: dict[Expr, Thunk] = {leaf: partial(sample.__getitem__, leaf) for leaf in leaves}
    thunks = [[values.value(expr, is_loop, lookups) for expr in exprs] for exprs in (old, new)]
    random = Random(0)

    def outcome(own: list[Any]) -> Any:
        try:
            if is_loop:
                iterations = range(*(int(each()) for each in own))
                return iterations if iterations.step > 0 else iterations[::-1]
            return converter(stored)(own[0]()) if stored else next((at for at, test in enumerate(own) if test()), None)
        except (Trap, ValueError, OverflowError):
            return Trap

    with np.errstate(all="ignore"):
        for number in range(_SAMPLES):
            scale = abs(random.choice(constants)) or 10
            for leaf in leaves:
                dtype = draft.containers[leaf.name].dtype
                if dtype.is_integer and not is_loop and number % 4 == 3:
                    sample[leaf] = dtype.wrap(
                        random.getrandbits(random.randint(1, 8 * dtype.size)) * random.choice((1, -1))
                    )
                else:
                    sample[leaf] = _sampled(random, dtype, constants if number % 2 else [], scale)
            if not _is_close(outcome(thunks[0]), outcome(thunks[1]), stored):
                return False
    return True


def _sampled(random: Random, dtype: DType, exact: list[float], scale: float) -> Any:
    value: complex = random.choice(exact) * random.choice((1, -1)) if exact else random.uniform(-2, 2) * scale
    if dtype.is_complex:
        value += random.uniform(-2, 2) * 1j
    elif not dtype.is_float:
        whole = int(value.real) + random.randint(-2, 2) if cmath.isfinite(value) else 0
        value = min(max(whole, dtype.lowest, -(1 << 20)), dtype.highest, 1 << 20)
    return converter(dtype)(value)


def _is_close(one: Any, other: Any, dtype: DType | None) -> bool:
    if one == other or not dtype or not dtype.is_float or Trap in (one, other):
        return bool(one == other)
    return (cmath.isnan(one) and cmath.isnan(other)) or cmath.isclose(one, other, rel_tol=TOLERANCE[dtype.real.size])


def _normal(expr: Expr) -> Expr:
    """With its subscripts in their normal form."""

    def index(position: Expr) -> Expr:
        return map_parts(position, simplify) if isinstance(position, Slice) else simplify(position)

    return map_parts(expr, index if isinstance(expr, Ref) else _normal)


def _constants(expr: Expr) -> list[Const]:
    if isinstance(expr, Const | Ref):
        return [expr] if isinstance(expr, Const) and cmath.isfinite(expr.value) else []
    return [each for part in parts(expr) for each in _constants(part)]
