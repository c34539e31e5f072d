"""One program as a part of another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from sdfgtool.errors import Unsupported
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Expr, Ref, map_parts, refs
from sdfgtool.ir.loops import Field
from sdfgtool.ir.nodes import Block, Loop, Program, Sequence, Source, Statement
from sdfgtool.ir.rewriting import renamed, with_counter
from sdfgtool.ir.tree import map_bodies, map_expressions, owned_by, rewrite, written
from sdfgtool.ir.typecheck import type_of


def inlined(
    program: Program, arrays: Mapping[str, Field], scalars: Mapping[str, Expr], draft: Draft, source: Source | None
) -> Sequence:
    """The body, with these for its arguments. Its transients join the draft's, and its ids are private ones."""
    if lasting := next((name for name, each in program.containers.items() if each.persistent), None):
        raise Unsupported(f"the persistent array {lasting} in a program that becomes a part of another")
    inner, bound = Draft(program), {*program.arguments, *owned_by(program.body)}
    unowned = tuple(name for name, each in program.containers.items() if each.shape and name not in bound)
    body, names = replace(program.body, locals=unowned, kind="call"), {}
    # Arrays first, since renaming a size changes their layouts.
    for old in sorted(program.containers, key=lambda name: not program.containers[name].shape):
        free = (
            name for at in count() if (name := f"{old}_{at}") not in inner.containers and name not in draft.containers
        )
        names[old] = new = next(free) if old in draft.containers else old
        inner.containers[new] = replace(inner.containers[old], name=new, assumed=None, is_extent=False)
        body = renamed(body, old, new, inner)
    draft.containers.update((name, inner.containers[name]) for name in names.values())

    starts, changed, substituted = [], written(body), []
    for name, value in ((names[name], value) for name, value in scalars.items()):
        is_steady = name not in changed and all(ref.is_scalar for ref in refs(value))
        if is_steady and draft.containers[name].dtype.is_signed and type_of(value, draft.containers).is_signed:
            body = with_counter(body, name, value, draft)
            substituted.append(name)
        else:
            starts.append(draft.assignment(Ref(name), value))
    fields = {names[name]: field for name, field in arrays.items()}

    def bind(expr: Expr) -> Expr:
        if not isinstance(expr := map_parts(expr, bind), Ref) or expr.name not in fields:
            return expr
        if expr.view:
            raise Unsupported(f"a view of the argument {expr.name} of a program that becomes a part of another")
        return fields[expr.name](*expr.index)

    def adopt(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            operations = tuple(replace(each, id=draft.private_id(), source=source) for each in node.operations)
            node = replace(node, operations=operations)
        elif isinstance(node, Loop):
            into = (fields[name].ref.name if name in fields else name for name in node.reductions)
            node = replace(node, reductions=tuple(into))
        node = map_bodies(node, lambda inside: replace(inside, id=draft.private_id()))
        return [replace(node, id=draft.private_id(), source=source)]

    body = rewrite(map_expressions(body, bind), adopt)
    for name in (*fields, *substituted):
        del draft.containers[name]
    return draft.sequence([*starts, replace(body, id=draft.private_id())])
