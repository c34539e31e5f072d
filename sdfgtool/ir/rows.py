"""Rows that lie wherever a caller's table of pointers says, and not a fixed step apart."""

from __future__ import annotations

from dataclasses import replace

from sdfgtool.errors import Unsupported
from sdfgtool.ir.algebra import Poly, poly, product
from sdfgtool.ir.callbacks import with_reach, without_reach
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import expand, separate
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, Slice, View, map_parts, names, refs
from sdfgtool.ir.nodes import Block, Container, Operation, Program, Statement
from sdfgtool.ir.parameters import ROWS, STEP, tabled
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions, map_expressions, mentioned, rewrite


def with_row_offsets(program: Program) -> Program:
    """Each such member becomes a bare pointer. A last argument `NAME.rows` has each row's distance from that."""
    if not (tables := tabled(program)):
        return program
    draft = Draft(program)

    def dimensions(ref: Ref) -> list[tuple[Expr, Expr | None, Expr, bool]]:
        """The index, extent and stride of each, and whether it leads from row to row."""
        layout = ref.view or program.containers[ref.name]
        own = zip(ref.index, layout.shape, layout.strides, strict=True)
        return [(index, extent, stride, ref.name + STEP in names(stride)) for index, extent, stride in own]

    def spans_rows(ref: Ref) -> bool:
        return ref.name in tables and any(is_outer and type(at) is Slice for at, _, _, is_outer in dimensions(ref))

    def is_spanning(node: Operation) -> bool:
        return any(spans_rows(ref) for expr in expressions(node) for ref in refs(expr))

    def row_by_row(node: Statement) -> list[Statement]:
        if not isinstance(node, Block) or not any(map(is_spanning, node.operations)):
            return [node]
        statements: list[Statement] = []
        for operation in node.operations:
            steps, temporaries = separate(operation, draft) if is_spanning(operation) else ([operation], ())
            pieces: list[Statement] = []
            for step in steps:
                pieces += expand(step, draft) if is_spanning(step) else [Block((step,), id=draft.private_id())]
            statements.append(replace(rewrite(draft.sequence(pieces), row_by_row), locals=temporaries))
        return statements

    def displaced(expr: Expr) -> Expr:
        ref = map_parts(expr, displaced)
        if not isinstance(ref, Ref) or ref.name not in tables:
            return ref
        if spans_rows(ref):
            raise Unsupported(f"C++ or a queue that takes {spell(ref)} at once, whose rows lie behind pointers")
        every = dimensions(ref)
        outer = (poly(at) * stride for at, _, stride, is_outer in every if is_outer)
        row, rest = _divided(sum(outer, poly(ref.view.offset if ref.view else ZERO)), Ref(ref.name + STEP))
        start = (rest + Ref(ref.name + ROWS, (row.expr(),))).expr()
        if not (inner := [(at, extent or ONE, stride) for at, extent, stride, is_outer in every if not is_outer]):
            return replace(ref, index=(start,), view=None)
        index, shape, strides = zip(*inner, strict=True)
        return replace(ref, index=index, view=View(start, shape, strides))

    body = map_expressions(rewrite(without_reach(program.body), row_by_row), displaced)
    for name, lengths in tables.items():
        if name + STEP in mentioned(body):
            raise Unsupported(f"computing with {name}{STEP}, since the rows of {name} lie behind pointers")
        draft.containers[name] = replace(program.containers[name], shape=(None,), strides=(ONE,))
        draft.containers[name + ROWS] = Container(name + ROWS, DType.int64, (product(lengths).expr(),), (ONE,))
    arguments = (*program.arguments, *(name + ROWS for name in tables))
    return replace(with_reach(draft.finish(body)), arguments=arguments, parameters=())


def _divided(address: Poly, step: Ref) -> tuple[Poly, Poly]:
    """The quotient and the rest."""
    whole = {monomial: factor for monomial, factor in address.terms.items() if monomial.count(step) == 1}
    quotient = {tuple(atom for atom in monomial if atom != step): factor for monomial, factor in whole.items()}
    return Poly(quotient), address - Poly(whole)
