"""Ways to make a program smaller. What stays keeps its id, so that a step still finds it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from sdfgtool.ir.draft import Draft
from sdfgtool.ir.expr import Cast, Expr, Op, const, parts, replaced
from sdfgtool.ir.nodes import (
    Block,
    Elementwise,
    If,
    Loop,
    Node,
    Operation,
    Program,
    Sequence,
    Statement,
    Tasklet,
    While,
)
from sdfgtool.ir.rewriting import with_counter
from sdfgtool.ir.tree import (
    children,
    escaping_jumps,
    flatten,
    ids_in,
    map_bodies,
    map_operations,
    rewrite,
    splice,
    touched,
    walk,
    with_operations,
    written,
)
from sdfgtool.transforms.graph.dead_code import remove_dead_data
from sdfgtool.transforms.graph.simplify import simplify
from sdfgtool.verification.outline import Line, all_lines, outline

Edit = Callable[[Program], Program]  # It returns the very same program if it no longer applies.


def edits_of(program: Program) -> Iterator[Edit]:
    """The most drastic first."""
    yield from (partial(_without, ids) for ids in _runs([program.body]))
    for node in walk(program.body):
        if isinstance(node, Loop | While | If):
            yield from (partial(_unwrapped, node.id, at) for at in range(len(children(node))))
    yield _flat
    yield lambda program: simplify(program).program
    for node in walk(program.body):
        if isinstance(node, Tasklet | Elementwise):
            for part in _computed(node.value):
                yield from (partial(_with_operand, node.id, part, each) for each in (*parts(part), const(1)))


def common_edits(first: Program, second: Program) -> Iterator[Edit]:
    """Those that remove the same code from both, since any other would be a difference of its own."""
    counts = [Counter(line.key for line in all_lines(outline(each.body))) for each in (first, second)]
    nodes = {node.id: node for node in walk(first.body)}
    for ids in _runs([first.body]):
        texts = {line.key for each in ids for line in _lines_of(nodes[each])}
        if all(counts[0][text] == counts[1][text] for text in texts):
            yield partial(_without_code, texts)


def as_arguments(names: Collection[str], program: Program) -> Program:
    """A transient that the caller fills and sees needs neither the code that writes it nor that which reads it."""

    def freed(sequence: Sequence) -> Sequence:
        return replace(sequence, locals=tuple(name for name in sequence.locals if name not in names))

    def visit(node: Statement) -> list[Statement]:
        return [freed(node) if isinstance(node, Sequence) else map_bodies(node, freed)]

    return replace(program, body=freed(rewrite(program.body, visit)), arguments=(*program.arguments, *names))


def passable_transients(program: Program) -> list[str]:
    given = set(program.arguments) - written(program.body)
    return [
        name
        for name, each in program.containers.items()
        if each.shape and name not in program.arguments and each.layout_names <= given
        if each.storage in ("default", "heap") and not each.persistent and not each.values
    ]


def without_unused(programs: tuple[Program, ...]) -> tuple[Program, ...]:
    """They keep the same arguments."""
    used = frozenset[str]().union(*(touched(each.body, each.containers) for each in programs))
    return tuple(
        remove_dead_data(replace(each, arguments=tuple(filter(used.__contains__, each.arguments))), Counter())
        if not each.parameters
        else each
        for each in programs
    )


def _runs(parents: list[Node]) -> Iterator[frozenset[int]]:
    """Halves of each row of statements, then quarters and so on; then the same one level down."""
    for row in map(children, (parent for parent in parents if isinstance(parent, Sequence | Block))):
        length = len(row)
        while length:
            yield from (frozenset(each.id for each in row[at : at + length]) for at in range(0, len(row), length))
            length = (length + 1) // 2 * (length > 1)
    if parents:
        yield from _runs([child for parent in parents for child in children(parent)])


def _without(ids: frozenset[int], program: Program) -> Program:
    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            node = with_operations(node, (each for each in node.operations if each.id not in ids))
        is_empty = isinstance(node, Block | Sequence) and not children(node)
        return [] if node.id in ids or is_empty else [node]

    return program if ids.isdisjoint(ids_in(program.body)) else replace(program, body=rewrite(program.body, visit))


def _lines_of(node: Node) -> tuple[Line, ...]:
    return outline(Block((node,), id=0) if isinstance(node, Operation) else Sequence((cast(Statement, node),), id=0))


def _without_code(texts: set[Hashable], program: Program) -> Program:
    return _without(frozenset(line.node.id for line in all_lines(outline(program.body)) if line.key in texts), program)


def _unwrapped(element_id: int, at: int, program: Program) -> Program:
    """A branch gives way to one of its bodies, and a loop to its first iteration."""
    node, draft = next((each for each in walk(program.body) if each.id == element_id), None), Draft(program)
    if not node or not isinstance(body := children(node)[at], Sequence):
        return program
    if escaping_jumps(body) and not isinstance(node, If):
        return program
    body = with_counter(body, node.var, node.start, draft) if isinstance(node, Loop) else body
    return draft.finish(splice(program.body, element_id, [body]))


def _flat(program: Program) -> Program:
    body = flatten(rewrite(program.body, lambda node: [map_bodies(node, flatten)]))
    return program if body is program.body else replace(program, body=body)


def _computed(value: Expr) -> Iterator[Expr]:
    """Its operators and conversions, but for those in subscripts."""
    if isinstance(value, Op | Cast):
        yield value
        for part in parts(value):
            yield from _computed(part)


def _with_operand(element_id: int, part: Expr, operand: Expr, program: Program) -> Program:
    def change(node: Operation) -> Operation:
        if node.id != element_id or not isinstance(node, Tasklet | Elementwise):
            return node
        return node if (value := replaced(node.value, part, operand)) is node.value else replace(node, value=value)

    return program if (body := map_operations(program.body, change)) is program.body else replace(program, body=body)
