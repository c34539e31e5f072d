"""What steps have changed of a program, as a small program of its own."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.nodes import Block, If, Loop, Node, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import (
    children,
    ids_in,
    is_innermost,
    map_bodies,
    mentioned,
    owned_by,
    touched,
    with_children,
    with_operations,
    written,
)

_LARGEST_WHOLE = 300  # Elements of a changed statement that is kept with all that is in it.


def changed_part(program: Program, other: Program) -> Program:
    """Without the statements that are the very same in the other program, but for those inside a changed nest.

    Blocks that set integers stay too, as those may be sizes. It serves checks and estimates, and is not for running.
    """
    containers, old = program.containers, other.containers
    redeclared = {name for name, each in containers.items() if old.get(name) is not each} | (old.keys() - containers)

    def is_redeclared(node: Node) -> bool:
        return not (redeclared.isdisjoint(mentioned(node)) and redeclared.isdisjoint(written(node)))

    def sets_integer(node: Statement) -> bool:
        targets = map(containers.get, written(node))
        return any(each and not each.shape and not each.dtype.is_float for each in targets)

    def pruned(sequence: Sequence, twin: Sequence) -> Sequence:
        twins, own = ({each.id: each for each in one.children} for one in (twin, sequence))
        gone = (each for each in twin.children if type(each) is Block and own.get(each.id) is not each)
        library_nodes = {id(each) for block in gone for each in block.operations if type(each) is not Tasklet}
        kept: list[Statement] = []
        for child in sequence.children:
            same = twins.get(child.id)
            if same is child and not (redeclared and is_redeclared(child)):
                kept += [child] if type(child) is Block and sets_integer(child) else ()
            elif type(child) is Block:
                changed = (each for each in child.operations if id(each) not in library_nodes or is_redeclared(each))
                kept.append(with_operations(child, changed))
            else:
                kept.append(inside(child, same) if same and _only_holds(child, same) else child)
        return with_children(sequence, kept)

    def inside(node: Statement, twin: Statement) -> Statement:
        if isinstance(node, Sequence) and isinstance(twin, Sequence):
            return pruned(node, twin)
        bodies = (each for each in children(twin) if isinstance(each, Sequence))
        return map_bodies(node, lambda body: pruned(body, next(bodies)))

    body = pruned(program.body, other.body)
    wanted = containers.keys() & (touched(body, containers) | owned_by(body) | redeclared)
    wanted.update(*[containers[name].layout_names for name in wanted])
    return replace(
        program,
        arguments=tuple(filter(wanted.__contains__, program.arguments)),
        containers={name: containers[name] for name in sorted(wanted & containers.keys())},
        body=body,
    )


def _only_holds(node: Statement, twin: Statement) -> bool:
    """Whether the two are one long statement, such as a time loop, of which only some nests have changed."""
    if min(len(ids_in(node)), len(ids_in(twin))) <= _LARGEST_WHOLE:
        return False
    match node, twin:
        case Loop(), Loop():
            return replace(node, body=twin.body) == twin and not (is_innermost(node) or is_innermost(twin))
        case While(), While():
            return node.condition == twin.condition
        case If(), If():
            return node.conditions == twin.conditions
    return isinstance(node, Sequence) and isinstance(twin, Sequence)
