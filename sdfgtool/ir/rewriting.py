"""Copying parts of a program, and changing what their loop variables stand for."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.ir.algebra import simplify
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import Cast, Expr, Op, Ref, Slice, map_parts, names, refs, rename
from sdfgtool.ir.nodes import Block, If, Loop, Sequence, Statement, While
from sdfgtool.ir.tree import every, expressions, map_bodies, map_expressions, map_own_expressions, rewrite
from sdfgtool.ir.typecheck import Containers, converted, type_of


def clone(body: Sequence, body_id: int, draft: Draft) -> Sequence:
    """A copy with locals of its own, whose elements get new ids in the order in which docc hands them out."""
    copies = {}
    for old in [name for scope in every(Sequence, body) for name in scope.locals]:
        copies[old] = new = draft.numbered_name(f"{old}_")
        draft.containers[new] = replace(draft.containers[old], name=new)
    # Arrays first: renaming a size changes the layouts of the body's arrays, which must no longer be the original's.
    for old in sorted(copies, key=lambda name: not draft.containers[name].shape):
        body = renamed(body, old, copies[old], draft)
    return _Renumbering(draft).sequence(body, body_id)


def renamed(body: Sequence, old: str, new: str, draft: Draft) -> Sequence:
    """With every mention of one container turned to another, those in the layouts of the body's locals included."""

    def swap(held: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new if name == old else name for name in held)

    def own(sequence: Sequence) -> Sequence:
        for name in swap(sequence.locals):
            draft.containers[name] = draft.containers[name].with_layout(lambda expr: rename(expr, old, new))
        return replace(sequence, locals=swap(sequence.locals))

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Loop):
            node = replace(node, var=new if node.var == old else node.var, reductions=swap(node.reductions))
        return [own(node) if isinstance(node, Sequence) else map_bodies(node, own)]

    return own(rewrite(map_expressions(body, lambda expr: rename(expr, old, new)), visit))


def widened(index: Expr, containers: Containers) -> Expr:
    """An index expression as a typed one that means the same."""
    if isinstance(index, Ref | Cast):
        return index if type_of(index, containers).is_float else converted(index, DType.int64, containers)
    typed = map_parts(index, lambda part: widened(part, containers))
    if (
        not isinstance(typed, Op)
        or (dtype := type_of(typed, containers)) in (DType.int64, DType.bool)
        or dtype.is_float
    ):
        return typed
    # Constants and comparisons alone decide its type, as in `1 << i`.
    wide = (
        arg if (typed.op, at) == ("select", 0) else converted(arg, DType.int64, containers)
        for at, arg in enumerate(typed.args)
    )
    return Op(typed.op, tuple(wide))


def with_counter(body: Sequence, var: str, value: Expr, draft: Draft) -> Sequence:
    """With an index expression in place of a loop variable. Where a tasklet reads it, it keeps the variable's type."""
    containers = draft.containers
    typed = converted(widened(value, containers), containers[var].dtype, containers)

    def index(expr: Expr) -> Expr:
        if var not in names(expr):
            return expr
        return map_parts(expr, index) if isinstance(expr, Slice) else simplify(change(expr, is_index=True))

    def change(expr: Expr, is_index: bool = False) -> Expr:
        if isinstance(expr, Ref):
            return (value if is_index else typed) if expr.name == var else map_parts(expr, index)
        return map_parts(expr, lambda part: change(part, is_index and not isinstance(expr, Cast)))

    def visit(node: Statement) -> list[Statement]:
        if isinstance(node, Block):
            return [replace(node, operations=tuple(map_own_expressions(each, change) for each in node.operations))]
        return [map_own_expressions(node, index if isinstance(node, Loop) else change)]

    for name in (name for scope in every(Sequence, body) for name in scope.locals):
        containers[name] = containers[name].with_layout(index)
    return rewrite(body, visit)


class _Renumbering:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    def like(self, old: int) -> int:
        return self.draft.next_id() if old > 0 else self.draft.private_id()

    def sequence(self, sequence: Sequence, new_id: int) -> Sequence:
        return replace(sequence, id=new_id, children=tuple(map(self.statement, sequence.children)))

    def statement(self, node: Statement) -> Statement:
        draft = self.draft
        if isinstance(node, Block) and node.kind == "assignments" and draft.base.transitions:
            return self.block(node, draft.private_id())  # It stands for the transition of the child before it.
        new_id = self.like(node.id)
        body_id = self.like(node.body.id) if isinstance(node, Loop | While) else new_id
        draft.last_id += draft.base.transitions and node.id > 0
        match node:
            case Block():
                return self.block(node, new_id)
            case Sequence():
                return self.sequence(node, new_id)
            case Loop() | While():
                return replace(node, id=new_id, body=self.sequence(node.body, body_id))
            case If(_, bodies):
                return replace(
                    node, id=new_id, bodies=tuple(self.sequence(body, self.like(body.id)) for body in bodies)
                )
        return replace(node, id=new_id)

    def block(self, block: Block, new_id: int) -> Block:
        ids = {old: self.like(old) for old in sorted(element_ids(block))}

        def renumber(expr: Expr) -> Expr:
            expr = map_parts(expr, renumber)
            return (
                replace(expr, memlet=ids.get(expr.memlet or 0), access=ids.get(expr.access or 0))
                if isinstance(expr, Ref)
                else expr
            )

        operations = tuple(replace(map_own_expressions(each, renumber), id=ids[each.id]) for each in block.operations)
        return replace(block, id=new_id, operations=operations, absorbed=tuple(ids[old] for old in block.absorbed))


def element_ids(block: Block) -> set[int]:
    """Those of the block's nodes and edges."""
    memlets = [ref for operation in block.operations for expr in expressions(operation) for ref in refs(expr)]
    ends = {each for ref in memlets for each in (ref.memlet, ref.access) if each is not None}
    return ends | {operation.id for operation in block.operations} | set(block.absorbed)
