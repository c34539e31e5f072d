"""The products that the vendor's BLAS can do, and their calls."""

from __future__ import annotations

from sdfgtool.backends.cxx.expressions import ExpressionPrinter
from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.lowering.libraries import MatrixProduct, matrix_letters
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Expr
from sdfgtool.ir.layout import region_strides
from sdfgtool.ir.nodes import Contraction, Operation
from sdfgtool.ir.typecheck import Containers

# By the type of the factors. A product into a narrow float has been given a temporary of float32.
_SUMS = {DType.float64: DType.float64} | dict.fromkeys((DType.float32, DType.float16, DType.bfloat16), DType.float32)


def library_product(node: Operation, containers: Containers) -> MatrixProduct | None:
    """A product with a vector in it is bound by memory, and does as well as loops."""
    if not isinstance(node, Contraction) or not (product := matrix_letters(node, containers)):
        return None
    first, second, target = (containers[ref.name].dtype for ref in (*node.factors, node.target))
    return product if product.rows and product.columns and first is second and _SUMS.get(first) is target else None


def product_call(node: Operation, expr: ExpressionPrinter) -> str:
    product = library_product(node, expr.containers)
    assert product is not None and isinstance(node, Contraction)
    operands, extents = (*node.factors, node.target), letter_extents(node)
    factor, _, dtype = (expr.containers[ref.name].dtype for ref in operands)
    strides = [
        dict(zip(letters, region_strides(ref, expr.containers[ref.name]), strict=True))
        for ref, letters in zip(operands, node.letters, strict=True)
    ]

    def listed(*indices: Expr) -> str:
        return ", ".join(map(expr.index, indices))

    def matrix(at: int, rows: str, columns: str) -> str:
        return f"{{&{expr.element(operands[at])}, {listed(strides[at][rows], strides[at][columns])}}}"

    batches = [listed(extents[letter], *(each.get(letter, ZERO) for each in strides)) for letter in product.batch]
    arguments = [
        "{" + ", ".join(f"{{{each}}}" for each in batches or [listed(ONE, ZERO, ZERO, ZERO)]) + "}",
        listed(extents[product.rows], extents[product.columns], extents[product.inner]),
        expr.stored(node.alpha, dtype),
        matrix(0, product.rows, product.inner),
        matrix(1, product.inner, product.columns),
        expr.stored(node.beta, dtype),
        matrix(2, product.rows, product.columns),
    ]
    return f"sdfg::gemm<{c_type(dtype)}, {c_type(factor)}>({', '.join(arguments)});"
