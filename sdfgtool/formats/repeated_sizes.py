"""Drops the assignments that give a size the value that it has. DaCe repeats one before each slice of that length."""

from __future__ import annotations

from collections.abc import Set

from sdfgtool.ir.expr import Expr, names
from sdfgtool.ir.nodes import Block, Effect, Loop, Node, Operation, Sequence, Statement, Tasklet
from sdfgtool.ir.tree import map_bodies, walk, with_children, with_operations, written

Known = dict[str, Expr]


def without_repeats(sequence: Sequence, sizes: Set[str]) -> Sequence:
    return _sequence(sequence, sizes, {})


def _sequence(sequence: Sequence, sizes: Set[str], known: Known) -> Sequence:
    return with_children(sequence, [_statement(child, sizes, known) for child in sequence.children])


def _statement(node: Statement, sizes: Set[str], known: Known) -> Statement:
    """Leaves in `known` what holds afterwards."""
    if isinstance(node, Block):
        kept = []
        for operation in node.operations:
            if not _repeats(operation, known):
                kept.append(operation)
                _forget(operation, known)
                name = operation.target.name
                if type(operation) is Tasklet and name in sizes and name not in names(operation.value):
                    known[name] = operation.value
        return with_operations(node, kept)
    if isinstance(node, Sequence) and node.kind != "call":
        return _sequence(node, sizes, known)
    _forget(node, known)
    if isinstance(node, Sequence):
        return _sequence(node, sizes, dict(known))
    return map_bodies(node, lambda body: _sequence(body, sizes, dict(known)))


def _repeats(node: Node, known: Known) -> bool:
    return type(node) is Tasklet and known.get(node.target.name) == node.value


def _forget(node: Node, known: Known) -> None:
    for size, value in list(known.items()):
        writers = (each for each in walk(node) if isinstance(each, Operation | Effect) and size in written(each))
        counts = any(isinstance(each, Loop) and each.var == size for each in walk(node))
        if counts or names(value) & written(node) or not all(_repeats(each, known) for each in writers):
            del known[size]
