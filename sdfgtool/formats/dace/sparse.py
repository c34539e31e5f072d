"""Products of a matrix in compressed rows with a dense vector or matrix, as loops."""

from __future__ import annotations

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.library_nodes import LibraryNode
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.ir.dtypes import promote
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const, op
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.loops import Field, minus, plus
from sdfgtool.ir.nodes import Statement
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.typecheck import converted


class _Product:
    """`result = alpha * (A @ dense) + beta * addend`."""

    def __init__(self, node: LibraryNode, rank: int) -> None:
        self.node, self.loops = node, node.loops
        self.starts, self.columns, self.values = (self.operand(f"_a_{part}", 1) for part in ("rows", "cols", "vals"))
        self.dense, self.is_transposed = self.operand("_b", rank), node.attributes.field("transB", bool, False)
        width = self.dense.shape[:1] if self.is_transposed else self.dense.shape[1:]
        self.result = self.addend = node.field(node.output, (minus(self.starts.shape[0], 1), *width))
        self.dtype = promote(node.type_of(self.result.ref))
        self.alpha, self.beta = node.scale("alpha", ONE), node.scale("beta", ZERO)
        if (given := node.inputs.get("_cin")) and given.ref != self.result.ref:
            if self.is_number(self.beta, 1):
                node.scope.warn(
                    f"DaCe adds the product to {self.result.ref.name}, and does not read {spell(given.ref)}"
                )
            else:
                self.addend = node.apart(given, self.result.shape)

    def operand(self, connector: str, rank: int) -> Field:
        field = self.node.apart(self.node.input(connector))
        shape = field.shape if len(field.shape) == rank else (*region_shape(field.ref), *[ONE] * rank)[:rank]
        if len(field.ref.slices) > rank:
            raise InvalidProgram(f"{spell(field.ref)} has {len(field.ref.slices)} dimensions where {rank} are needed")
        return Field(field.ref, shape)

    def is_number(self, factor: Expr, value: int) -> bool:
        return getattr(factor, "value", None) == value

    def scaled(self, factor: Expr, value: Expr) -> Expr:
        if self.is_number(factor, 1):
            return value
        return op("mul", converted(factor, self.dtype, self.node.scope.containers), value)

    def old(self, *index: Expr) -> Expr:
        return const(0, self.dtype) if self.is_number(self.beta, 0) else self.scaled(self.beta, self.addend(*index))

    def vector_row(self, i: Expr) -> list[Statement]:
        loops, total = self.loops, self.loops.scalar("row_sum", self.dtype)

        def term(j: Ref) -> list[Statement]:
            return [loops.update(total, "add", op("mul", self.values(j), self.dense(self.columns(j))))]

        product = self.scaled(self.alpha, total)
        return [
            loops.store(total, const(0, self.dtype)),
            loops.loop(self.starts(i), self.starts(plus(i, 1)), term, "reduce", total),
            loops.store(self.result(i), product if self.is_number(self.beta, 0) else op("add", product, self.old(i))),
        ]

    def matrix_row(self, i: Expr) -> list[Statement]:
        loops, width = self.loops, self.result.shape[1:]

        def terms(j: Ref) -> list[Statement]:
            def term(k: Expr) -> list[Statement]:
                element = self.dense(k, self.columns(j)) if self.is_transposed else self.dense(self.columns(j), k)
                return [
                    loops.update(self.result(i, k), "add", op("mul", self.scaled(self.alpha, self.values(j)), element))
                ]

            return loops.nest(width, term)

        return [
            *loops.nest(width, lambda k: [loops.store(self.result(i, k), self.old(i, k))]),
            loops.loop(self.starts(i), self.starts(plus(i, 1)), terms, "reduce", self.result.ref),
        ]


def csr_product(node: LibraryNode, rank: int) -> list[Piece]:
    product = _Product(node, rank)
    return node.placed(
        [], node.loops.nest(product.result.shape[:1], product.matrix_row if rank > 1 else product.vector_row)
    )
