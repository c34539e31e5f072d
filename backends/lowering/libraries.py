"""The library nodes that BLAS and LAPACK can do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from sdfgtool.ir.expr import Ref
from sdfgtool.ir.nodes import Cholesky, Contraction, Fourier, Operation, Program, Solve
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import Containers


@dataclass(frozen=True)
class MatrixProduct:
    """The letters of `target[rows, columns] += first[rows, inner] * second[inner, columns]`, for each `batch`.

    A letter is empty where the product lacks that dimension, as with vectors.
    """

    batch: str
    rows: str
    columns: str
    inner: str


def has_blas_type(operands: Iterable[Ref], containers: Containers) -> bool:
    dtype, *others = {containers[ref.name].dtype for ref in operands}
    return not others and dtype.is_float and not dtype.is_narrow_float


def matrix_product(node: Operation, containers: Containers) -> MatrixProduct | None:
    """If it is one for BLAS."""
    is_typed = isinstance(node, Contraction) and has_blas_type((node.target, *node.factors), containers)
    return matrix_letters(node, containers) if is_typed else None


def matrix_letters(node: Operation, containers: Containers) -> MatrixProduct | None:
    if not isinstance(node, Contraction) or len(node.factors) != 2:
        return None
    first, second, result = node.letters
    summed = {*first, *second} - set(result)
    repeats = any(len(set(letters)) < len(letters) for letters in (first, second))
    is_scalar = not all(containers[factor.name].shape for factor in node.factors)
    if len(summed) != 1 or repeats or is_scalar or not summed <= set(first) & set(second):
        return None
    rows = "".join(letter for letter in result if letter not in second)[-1:]
    columns = "".join(letter for letter in result if letter not in first)[-1:]
    batch = "".join(letter for letter in result if letter not in (rows, columns))
    return MatrixProduct(batch, rows, columns, summed.pop())


def suits_lapack(node: Operation, containers: Containers) -> bool:
    operands = (expr for expr in expressions(node) if isinstance(expr, Ref))
    return isinstance(node, Cholesky | Solve) and has_blas_type(operands, containers)


def is_library_call_on_cpu(node: Operation, containers: Containers, program: Program) -> bool:
    if isinstance(node, Fourier) or suits_lapack(node, containers):
        return True
    return not program.strict_fp and bool(matrix_product(node, containers))
