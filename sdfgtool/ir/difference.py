"""What steps have changed of a program, as a small program of its own."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.nodes import Block, Node, Program, Sequence, Statement
from sdfgtool.ir.tree import children, map_bodies, mentioned, owned_by, touched, with_children, written


def changed_part(program: Program, other: Program) -> Program:
    """Without the statements that are the very same in the other program. What is around the rest stays.

    So do blocks that set integers, which may be sizes. It serves checks and estimates, and means nothing when run.
    """
    containers, old = program.containers, other.containers
    redeclared = {name for name, each in containers.items() if old.get(name) is not each} | (old.keys() - containers)

    def sets_integer(node: Statement) -> bool:
        targets = map(containers.get, written(node) if type(node) is Block else ())
        return any(each and not each.shape and not each.dtype.is_float for each in targets)

    def pruned(sequence: Sequence, holder: Node | None) -> Sequence:
        twin = holder if holder is None or holder.id == sequence.id else _child(holder, sequence.id)
        twins = {each.id: each for each in children(twin)} if twin else {}
        kept: list[Statement] = []
        for child in sequence.children:
            same = twins.get(child.id)
            if same is child and redeclared.isdisjoint(mentioned(child)) and redeclared.isdisjoint(written(child)):
                kept += [child] * (type(child) is Block and sets_integer(child))
            else:
                kept.append(inside(child, same))
        return with_children(sequence, kept)

    def inside(node: Statement, twin: Node | None) -> Statement:
        return pruned(node, twin) if isinstance(node, Sequence) else map_bodies(node, lambda body: pruned(body, twin))

    body = pruned(program.body, other.body)
    wanted = containers.keys() & (touched(body, containers) | owned_by(body) | redeclared)
    wanted.update(*[containers[name].layout_names for name in wanted])
    return replace(
        program,
        arguments=tuple(filter(wanted.__contains__, program.arguments)),
        containers={name: containers[name] for name in sorted(wanted & containers.keys())},
        body=body,
    )


def _child(node: Node, element_id: int) -> Node | None:
    return next((each for each in children(node) if each.id == element_id), None)
