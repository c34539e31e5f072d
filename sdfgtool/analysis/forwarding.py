"""Sees through the scalar temporaries that frontends put between tasklets."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from sdfgtool.analysis.sweep import BackwardSweep
from sdfgtool.ir.dtypes import DType, holds
from sdfgtool.ir.expr import Cast, Const, Expr, Ref, names, parts, substitute
from sdfgtool.ir.memo import remembered
from sdfgtool.ir.merging import changing_sizes, merged_blocks
from sdfgtool.ir.nodes import Block, If, Loop, Operation, Program, Sequence, Statement, Tasklet, While
from sdfgtool.ir.tree import (
    accumulates,
    escaping_jumps,
    expressions,
    flatten,
    map_bodies,
    map_own_expressions,
    with_children,
    with_operations,
    written,
)
from sdfgtool.ir.typecheck import Containers, converted, type_of

_NO_CONTAINERS: Containers = {}
_MAX_DEPTH = 24  # Keeps statements readable and trees shallow.


def forward_scalars(program: Program) -> Program:
    """An equivalent program in which each temporary that is used once is replaced by its value.

    Sequences are flattened and adjacent blocks merged. Loops, and the operations that remain, keep their ids.
    """
    return Forwarder(replace(program, body=straightened(program))).run()


def straightened(program: Program) -> Sequence:
    """Its body, with sequences flattened and adjacent blocks merged."""
    sizes = changing_sizes(program)

    def visit(sequence: Sequence) -> Sequence:
        flat = flatten(sequence)
        return with_children(flat, merged_blocks(map(inside, flat.children), sizes))

    def inside(node: Statement) -> Statement:
        if type(node) is Loop:
            return remembered(node, _NO_CONTAINERS, straightened, lambda: map_bodies(node, visit), sizes)
        return visit(node) if isinstance(node, Sequence) else map_bodies(node, visit)

    return visit(program.body)


class Read(NamedTuple):
    """A place where a scalar is read: the position in the block, and the depth in the tree.

    Inside an index expression, `subscript` is the reference that this belongs to, and which of its parts it is.
    """

    position: int
    depth: int
    subscript: tuple[Ref, int] | None


class Forwarder(BackwardSweep):
    """Forwards within each block, and from there into the conditions of a branch that follows it."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.count = 0

    def loop(self, loop: Loop | While) -> list[Statement]:
        """One that an earlier program had too is not gone through again, unless a subclass has rules of its own."""
        if escaping_jumps(loop) or type(self) is not Forwarder:
            return super().loop(loop)
        live, count, lasting = self.live, self.count, self.live & written(loop)

        def forwarded() -> tuple[list[Statement], set[str], int]:
            self.live = set(lasting)
            return BackwardSweep.loop(self, loop), self.live, self.count - count

        given = lasting, self.sizes, self.intervals.known
        statements, needed, added = remembered(loop, self.containers, Forwarder, forwarded, given)
        live -= lasting
        live |= needed
        self.live, self.count = live, count + added
        return statements

    def exposed(self, loop: Loop | While) -> set[str]:
        return remembered(loop, self.containers, "exposed", lambda: BackwardSweep.exposed(self, loop), self.sizes)

    def block(self, block: Block, branch: If | None) -> list[Statement]:
        if all(each.target.index for each in block.operations):
            return super().block(block, branch)
        nodes: dict[int, Operation | If] = dict(enumerate(block.operations))
        end = len(nodes)
        reads: dict[str, list[Read]] = defaultdict(list)  # Those below the present position, of the present value.
        next_write: dict[str, int] = {}
        if branch:
            nodes[end] = branch
            for condition in branch.conditions:
                _note_reads(condition, Read(end, 0, None), reads)
        for position in reversed(range(end)):
            operation = block.operations[position]
            target = operation.target
            uses = reads.pop(target.name, []) if target.is_scalar else []
            is_needed_later = target.name in self.live and target.name not in next_write
            if uses and not is_needed_later and (value := self.movable(operation, uses, nodes, next_write)):
                for user in dict.fromkeys(use.position for use in uses):
                    nodes[user] = self.inlined(nodes[user], target.name, value)
                for use in uses:
                    _note_reads(value, _filled(use, target.name, value), reads)
                del nodes[position]
                self.count += 1
                continue
            next_write[target.name] = position
            for at, part in enumerate(parts(target)):
                _note_reads(part, Read(position, 1, (target, at)), reads)
            for expr in expressions(operation)[not accumulates(operation) :]:
                _note_reads(expr, Read(position, 0, None), reads)
        new_branch = nodes.pop(end, None)
        assert not isinstance(new_branch, Operation)
        block = with_operations(block, (node for node in nodes.values() if isinstance(node, Operation)))
        return super().block(block, new_branch)

    def movable(
        self, definition: Operation, uses: list[Read], nodes: dict[int, Operation | If], next_write: dict[str, int]
    ) -> Expr | None:
        """The scalar's value, if it can be computed at its uses instead."""
        name, containers = definition.target.name, self.containers
        if not isinstance(definition, Tasklet) or name in self.sizes:
            return None
        value = converted(definition.value, containers[name].dtype, containers)
        is_cheap = isinstance(value, Const) or (isinstance(value, Ref) and value.is_scalar)
        if not is_cheap and (len(uses) > 1 or uses[0].depth + depth_of(value) > _MAX_DEPTH):
            return None
        last = max(use.position for use in uses)
        if any(next_write.get(read, last) < last or read in self.sizes_of for read in names(value)):
            return None
        for use in uses:
            if not isinstance(nodes[use.position], Tasklet | If):
                return None
            if use.subscript and not self.intervals.fits_part(name, value, *use.subscript):
                return None
        return value

    def inlined(self, user: Operation | If, name: str, value: Expr) -> Operation | If:
        values = {name: value}
        if not isinstance(user, Tasklet):
            return map_own_expressions(user, lambda condition: substitute(condition, values))
        target = user.target if user.target.is_scalar else substitute(user.target, values)
        assert isinstance(target, Ref)
        result = as_stored(substitute(user.value, values), self.containers[target.name].dtype, self.containers)
        return replace(user, target=target, value=result)


def as_stored(value: Expr, stored: DType, containers: Containers) -> Expr:
    """A store converts anyway: this drops a cast to its type, or one that loses nothing on the way there."""
    while isinstance(value, Cast) and (
        value.dtype is stored or (type_of(value.arg, containers) is stored and holds(value.dtype, stored))
    ):
        value = value.arg
    return value


def _filled(read: Read, name: str, value: Expr) -> Read:
    if not read.subscript:
        return read
    ref, at = read.subscript
    filled = substitute(ref, {name: value})
    assert isinstance(filled, Ref)
    return read._replace(subscript=(filled, at))


def _note_reads(expr: Expr, place: Read, reads: dict[str, list[Read]]) -> None:
    position, pending = place.position, [(expr, place.depth, place.subscript)]
    while pending:
        expr, depth, subscript = pending.pop()
        if type(expr) is not Ref:
            within = None if type(expr) is Cast else subscript
            pending += [(part, depth + 1, within) for part in parts(expr) if type(part) is not Const]
        elif inner := parts(expr):
            pending += [(part, depth + 1, (expr, at)) for at, part in enumerate(inner) if type(part) is not Const]
        else:
            reads[expr.name].append(Read(position, depth, subscript))


def depth_of(expr: Expr) -> int:
    return 1 + max(map(depth_of, parts(expr)), default=0)
