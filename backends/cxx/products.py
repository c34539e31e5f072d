"""Products as calls of BLAS."""

from __future__ import annotations

from contextlib import ExitStack

from sdfgtool.backends.cxx.names import c_type
from sdfgtool.backends.cxx.statements import StatementPrinter
from sdfgtool.backends.lowering.libraries import matrix_product
from sdfgtool.ir.expansion import letter_extents
from sdfgtool.ir.expr import ONE, ZERO, Ref
from sdfgtool.ir.layout import region_strides
from sdfgtool.ir.nodes import Contraction, Operation


def print_product(node: Operation, printer: StatementPrinter) -> None:
    containers, expr = printer.containers, printer.expr
    product = matrix_product(node, containers)
    assert product is not None and isinstance(node, Contraction)
    extents, dtype = letter_extents(node), containers[node.target.name].dtype
    counters = {letter: printer.names.fresh("batch") for letter in product.batch}

    def matrix(ref: Ref, letters: str, rows: str, columns: str) -> str:
        strides = dict(zip(letters, region_strides(ref, containers[ref.name]), strict=True))
        start = [f"&{expr.element(ref)}"]
        start += [f"{counters[each]} * ({expr.index(strides[each])})" for each in counters if each in strides]
        steps = (expr.index(strides.get(each, ZERO)) for each in (rows, columns))
        return "{" + ", ".join([" + ".join(start), *steps]) + "}"

    first, second, result = node.letters
    arguments = [
        *(expr.index(extents.get(letter, ONE)) for letter in (product.rows, product.columns, product.inner)),
        expr.stored(node.alpha, dtype),
        matrix(node.factors[0], first, product.rows, product.inner),
        matrix(node.factors[1], second, product.inner, product.columns),
        expr.stored(node.beta, dtype),
        matrix(node.target, result, product.rows, product.columns),
    ]
    with ExitStack() as loops:
        for letter, counter in counters.items():
            test = expr.bound(counter, "<", extents[letter])
            loops.enter_context(printer.braces(f"for (int64_t {counter} = 0; {test}; ++{counter})"))
        printer.line(f"sdfg::gemm<{c_type(dtype)}>({', '.join(arguments)});")
