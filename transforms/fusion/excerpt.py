"""Analyses of a few statements alone, so that trying a fusion costs no more in a large program than in a small one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import TRUE, ZERO, Ref, names
from sdfgtool.ir.nodes import Foreign, Loop, Node, Program, Statement, While
from sdfgtool.ir.tree import expressions, owned_by, touched, written
from sdfgtool.transforms.step import Context


@dataclass(frozen=True)
class Place:
    """Where statements stand: inside the loops `around`. The scalars in `live` may carry values into or out of them."""

    around: tuple[Loop | While, ...]
    live: frozenset[str]

    @classmethod
    def at(cls, path: Iterable[Node], live: frozenset[str]) -> Self:
        return cls(tuple(node for node in path if isinstance(node, Loop | While)), live)

    def excerpt(self, statements: list[Statement], draft: Draft) -> Context:
        """A program of the statements in these loops. Opaque code stands in for whatever else the real one does."""
        containers, body = draft.containers, draft.sequence(statements)
        counters = {loop.var for loop in self.around if isinstance(loop, Loop)}
        ranges = names(*(expr for loop in self.around if isinstance(loop, Loop) for expr in expressions(loop)))
        used = (touched(body, containers) | ranges) - counters
        scalars = {name for name in used if not containers[name].shape and (name in self.live or name in ranges)}
        inputs = scalars | {name for name in used - written(body) if containers[name].shape}

        def operands(held: Iterable[str]) -> tuple[Ref, ...]:
            return tuple(Ref(name, (ZERO,) * len(containers[name].shape)) for name in sorted(held))

        children = (*statements, Foreign((), operands(scalars), id=draft.private_id()))
        for loop in reversed(self.around):
            rest = Foreign(operands(inputs & written(loop)), id=draft.private_id())
            body = replace(body, id=loop.body.id, children=(rest, *children))
            children = (
                replace(loop, body=body) if isinstance(loop, Loop) else replace(loop, condition=TRUE, body=body),
            )
        body = draft.sequence(children)
        sizes = {size for name in owned_by(body) for size in (name, *containers[name].layout_names)}
        own = {name: containers[name] for name in sorted(touched(body, containers) | sizes)}
        arguments = tuple(name for name in own if name not in written(body))
        return Context(Program("", arguments, own, body, strict_fp=draft.base.strict_fp))
