"""Gathers the elements that an inner loop would gather again in each iteration once, ahead of it.

for c in range(C):                      for d in range(D):
    for d in range(D):          ->          x_packed[d] = x[i, d]       # With lanes across i, a vector for each d.
        s += x[i, d] * y[c, d]          for c in range(C):
                                            for d in range(D):
                                                s += x_packed[d] * y[c, d]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from sdfgtool.ir.algebra import iterations, may_fail, poly
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import ONE, TRUE, ZERO, Expr, Ref, conditional_parts, names, op, parts, replaced
from sdfgtool.ir.layout import address
from sdfgtool.ir.nodes import Block, If, Loop, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import escaping_jumps, map_bodies, map_operations, map_own_expressions, with_children, written

_MOST_DIMENSIONS = 2


def with_packed_operands(lanes: Loop, draft: Draft) -> Sequence:
    """Its body. Only elements that the loop is sure to load are packed."""
    packer = _Packer(lanes, draft)
    body = packer.sequence(lanes.body)
    return replace(body, locals=(*body.locals, *packer.arrays)) if packer.arrays else body


class _Packer:
    def __init__(self, lanes: Loop, draft: Draft) -> None:
        self.lanes, self.draft, self.changing = lanes, draft, written(lanes)
        self.arrays: list[str] = []

    def sequence(self, sequence: Sequence) -> Sequence:
        return with_children(sequence, (new for child in sequence.children for new in self.statement(child)))

    def statement(self, node: Statement) -> list[Statement]:
        ahead: list[Statement] = []
        if isinstance(node, Loop):
            copies: dict[tuple[Ref, tuple[int, ...]], Ref] = {}
            packed: dict[int, dict[Ref, Ref]] = {}
            for ref, tasklet, path in sure_loads(node, ()):
                if (moving := self.moving_loops(ref, path)) is not None:
                    if (key := (ref, tuple(loop.id for loop in path))) not in copies:
                        copies[key] = self.pack(ref, moving, path, ahead)
                    packed.setdefault(tasklet.id, {})[ref] = copies[key]
            body = map_operations(node.body, lambda each: _with_copies(each, packed.get(each.id, {})))
            node = replace(node, body=body)
        return [*ahead, self.sequence(node) if isinstance(node, Sequence) else map_bodies(node, self.sequence)]

    def moving_loops(self, ref: Ref, path: tuple[Loop, ...]) -> list[Loop] | None:
        """Those of the path that move the element, if it is worth packing ahead of the first, and can be."""
        used, inside = names(*parts(ref)), written(path[0])
        moving = [loop for loop in path[1:] if loop.var in used]
        if ref.name in self.changing or self.lanes.var not in used or len(moving) > _MOST_DIMENSIONS:
            return None
        linear = address(ref, self.draft.containers[ref.name]).linear_in(self.lanes.var)
        if (linear and abs(linear[0]) == 1) or not (used & inside) <= {loop.var for loop in moving}:
            return None
        ranges = [expr for loop in path[1:] for expr in (loop.start, loop.stop, loop.step)]
        is_steady = self.changing.isdisjoint(names(*ranges)) and not any(map(may_fail, ranges))
        return moving if is_steady and all(loop.step == ONE for loop in moving) else None

    def pack(self, ref: Ref, moving: list[Loop], path: tuple[Loop, ...], ahead: list[Statement]) -> Ref:
        draft, shape = self.draft, tuple(map(_trips, moving))
        name = draft.declare(f"{ref.name}_packed", draft.containers[ref.name].dtype, shape)
        self.arrays += [name] * bool(shape)
        copy = Ref(name, tuple((poly(Ref(loop.var)) - loop.start).expr() for loop in moving))
        filling: Statement = draft.assignment(copy, ref)
        for loop in reversed(moving):
            filling = Loop(loop.var, loop.start, loop.stop, draft.sequence([filling]), id=draft.private_id())
        runs = (op("gt", widened(_trips(loop), draft.containers), ZERO) for loop in path if loop not in moving)
        ahead += [] if shape else [draft.assignment(copy, ZERO)]
        ahead.append(If((reduce(partial(op, "and"), runs),), (draft.sequence([filling]),), id=draft.private_id()))
        return copy


def sure_loads(node: Statement, path: tuple[Loop, ...]) -> Iterator[tuple[Ref, Tasklet, tuple[Loop, ...]]]:
    """Those that each iteration of the loops around them makes."""
    if isinstance(node, Block):
        for tasklet in node.operations:
            assert isinstance(tasklet, Tasklet)
            yield from ((ref, tasklet, path) for ref in _unconditional(tasklet.value))
    elif isinstance(node, Sequence) and not any(map(escaping_jumps, node.children)):
        for child in node.children:
            yield from sure_loads(child, path)
    elif isinstance(node, Loop):
        yield from sure_loads(node.body, (*path, node))


def _unconditional(expr: Expr) -> list[Ref]:
    if isinstance(expr, Ref):
        return [] if expr.is_scalar else [expr]
    return [ref for part, condition in conditional_parts(expr) if condition == TRUE for ref in _unconditional(part)]


def _with_copies(operation: Operation, copies: dict[Ref, Ref]) -> Operation:
    for ref, copy in copies.items():
        operation = map_own_expressions(operation, partial(replaced, old=ref, new=copy))
    return operation


def _trips(loop: Loop) -> Expr:
    return iterations(loop.start, loop.stop, loop.step)
