"""Gives transients a known content wherever they start undefined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgtool.ir.algebra import product
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ZERO, Expr, Ref, const, names, op
from sdfgtool.ir.layout import known_shape, whole
from sdfgtool.ir.nodes import Block, Container, Elementwise, If, Loop, Sequence, Statement
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.tree import every, map_bodies, mentioned, written


def prefilled(body: Sequence, contents: Mapping[str, Expr], draft: Draft, budget: int = 0) -> Sequence:
    """Constants, streams, persistent arrays and loop variables are left as they are.

    With a `budget`, an array is no longer filled once that many of its elements were. A large one that is local to an
    inner loop would else take far longer than the program.
    """
    counters = {loop.var for loop in every(Loop, body)}
    wanted = {name for name in contents.keys() - counters if _starts_undefined(draft.containers[name])}

    spent: list[Ref] = []

    def filling(name: str) -> Statement:
        if not (shape := known_shape(draft.containers[name])):
            return draft.assignment(Ref(name), contents[name])
        fill = Elementwise(Ref(name, whole(shape)), contents[name], id=draft.private_id())
        block = Block((fill,), id=draft.private_id())
        if not budget:
            return block
        spent.append(total := Ref(draft.declare("filled", DType.int64)))
        count = draft.assignment(total, op("add", total, widened(product(shape).expr(), draft.containers)))
        return If((op("lt", total, const(budget)),), (draft.sequence([count, block]),), id=draft.private_id())

    def inside(scope: Sequence, inherited: Iterable[str] = ()) -> Sequence:
        ahead: dict[int, list[Statement]] = defaultdict(list)
        handed_down: dict[int, list[str]] = defaultdict(list)
        for name in sorted(wanted.intersection((*scope.locals, *inherited))):
            if users := [at for at, child in enumerate(scope.children) if name in mentioned(child)]:
                first, sizes = scope.children[users[0]], names(*draft.containers[name].layout_exprs)
                # Its size may be worked out in the scope itself, ahead of its first use.
                if sizes.isdisjoint(written(first)):
                    ahead[users[0] if sizes else 0].append(filling(name))
                elif isinstance(first, Sequence):
                    handed_down[users[0]].append(name)
        statements: list[Statement] = []
        for at, child in enumerate(scope.children):
            filled = inside(child, handed_down[at]) if isinstance(child, Sequence) else map_bodies(child, inside)
            statements += [*ahead[at], filled]
        return replace(scope, children=tuple(statements))

    filled = inside(body, wanted.difference(*(scope.locals for scope in every(Sequence, body))))
    return replace(filled, children=(*(draft.assignment(total, ZERO) for total in spent), *filled.children))


def _starts_undefined(container: Container) -> bool:
    return not (container.persistent or container.values or container.storage == "stream" or None in container.shape)
