"""Putting the operations of adjacent blocks into one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from itertools import groupby

from sdfgtool.ir.nodes import Block, Program, Statement
from sdfgtool.ir.tree import written


def changing_sizes(program: Program) -> frozenset[str]:
    """The scalars that the program writes and on which the layout of an array depends."""
    return written(program.body) & set().union(*[each.layout_names for each in program.containers.values()])


def merged_blocks(statements: Iterable[Statement], sizes: Set[str]) -> Iterator[Statement]:
    """A block that writes one of the `sizes` stays apart, since arrays are allocated between blocks."""
    for mergeable, group in groupby(statements, lambda each: type(each) is Block and not writes_any(each, sizes)):
        run = list(group)
        if mergeable and len(run) > 1:
            blocks = [each for each in run if isinstance(each, Block)]
            first = next((block for block in blocks if block.id > 0), blocks[0])
            yield Block(
                tuple(operation for block in blocks for operation in block.operations),
                absorbed=tuple(each for block in blocks for each in block.absorbed),
                id=first.id,
                label=first.label,
                source=next((block.source for block in blocks if block.source), None),
            )
        else:
            yield from run


def writes_any(statement: Statement, containers: Set[str]) -> bool:
    return bool(containers) and not containers.isdisjoint(written(statement))
