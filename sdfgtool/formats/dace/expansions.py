"""The C++ that DaCe's expansions write, taken back to the operations that it stands for.

A call is taken back only if it covers just its memlets, with their own strides. Any other stays C++.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sdfgtool.errors import InvalidProgram
from sdfgtool.formats.dace.cpp import condition_of
from sdfgtool.formats.dace.expressions import Code, type_named
from sdfgtool.formats.dace.graph import Vertex
from sdfgtool.formats.dace.memlets import Port
from sdfgtool.formats.dace.scope import Scope
from sdfgtool.formats.dace.writes import Piece
from sdfgtool.formats.document import Json
from sdfgtool.ir.algebra import minimum, poly, product, simplify
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import ONE, ZERO, Const, Expr, Ref
from sdfgtool.ir.lapack import ROLES, lapack_call
from sdfgtool.ir.layout import region_shape, region_strides, row_major
from sdfgtool.ir.nodes import Contraction, Copy, Elementwise, Tasklet, Transpose

Dimensions = dict[str, tuple[Expr, Expr]]  # For each letter, an extent and a stride.
_TYPES = {"s": DType.float32, "d": DType.float64, "c": DType.complex64, "z": DType.complex128}
_POINTER_CAST = re.compile(r"\(\s*[\w:]+\s*\*\)")
_CONSTANT = re.compile(r"dace::blas::BlasConstants::Get\(\)\.Complex\d+(Pone|Zero)\(\)")
_FACTOR = re.compile(r"dace::complex\d+ (__alpha|__beta) = ([^;]*); ")
_BATCH = re.compile(r"for \(int __ib = 0; __ib < ([^;]*); \+\+__ib\) \{ (.*) \}")
_CALL = re.compile(r"(?:(\w+) = )?(cblas_|LAPACKE_|dace::|std::)(\w+)(?:<([\w:]+), 1>)?\(([^;]*)\);")
_POINTER = re.compile(r"\(?(\w+)\)?(?: \+ __ib\*(.*))?")
_TRIANGLE_OR_IDENTITY = re.compile(r"_out = (\(__\w+ (?:<|==) __\w+\) \? [01] : (?:_inp|0));")


class _Mismatch(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _Mismatch


def taken_back(text: str, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> Piece | None:
    is_plain = not any(port.operand.is_stream or port.operand.wcr for port in (*inputs, *outputs))
    if (
        not is_plain
        or len({port.connector for port in outputs}) < len(outputs)
        or vertex.attributes.raw("side_effects")
    ):
        return None
    try:
        return _Call(vertex, inputs, outputs, scope).operation(" ".join(text.split()))
    except (_Mismatch, InvalidProgram):
        return None


def _arguments(text: str) -> list[str]:
    found, depth = [""], 0
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            found.append("")
        else:
            found[-1] += letter
    return [each.strip() for each in found]


class _Call:
    """`batch` is the length of the loop around it, and `dtype` that of its arrays."""

    def __init__(self, vertex: Vertex, inputs: list[Port], outputs: list[Port], scope: Scope) -> None:
        self.scope, self.containers, at = scope, scope.containers, vertex.at
        self.place: dict[str, Any] = {"id": at.id, "label": at.label, "source": at.source}
        self.inputs, self.outputs = ({port.connector: port.operand.ref for port in side} for side in (inputs, outputs))
        self.values = {
            port.connector: port.operand.ref
            for port in inputs
            if port.operand.is_single and port.declared in (None, port.operand.binding.container.dtype.name)
        }
        self.batch: Expr = ONE
        self.dtype: DType | None = None

    def operation(self, text: str) -> Piece:
        if choice := _TRIANGLE_OR_IDENTITY.fullmatch(text):
            return Tasklet(self.result("_out"), self.value(choice[1]), **self.place)
        text = _CONSTANT.sub(lambda found: str(int(found[1] == "Pone")), _POINTER_CAST.sub("", text))
        while factor := _FACTOR.match(text):
            text = text[factor.end() :].replace(f"&{factor[1]}", factor[2])
        if loop := _BATCH.fullmatch(text):
            self.batch, text = self.index(loop[1]), loop[2]
        if not (call := _CALL.fullmatch(text)):
            raise _Mismatch
        result, library, name, element_type, listed = call.groups()
        if library.endswith("_"):
            self.dtype, name = _TYPES.get(name[0]), name[1:]
            _require(self.dtype)
        elif element_type:
            self.dtype = type_named(element_type.replace("::", "."))
        arguments = [*[result] * bool(result), *_arguments(listed)]
        count, read = _CALLS.get(library + name, (0, None))
        if not read or count != len(arguments) or (loop and name != "gemm"):
            raise _Mismatch
        return read(self, *arguments)

    def value(self, text: str) -> Expr:
        if (tree := condition_of(Json({"string_data": text, "language": "CPP"}))) is None:
            raise _Mismatch
        return Code(self.scope, self.values).read(tree)

    def index(self, text: str) -> Expr:
        return simplify(self.value(text))

    def result(self, connector: str) -> Ref:
        _require(connector in self.outputs and not self.outputs[connector].slices)
        return self.outputs[connector]

    def region(self, connector: str, is_written: bool = False) -> Ref:
        """An input that is written must be an output too."""
        ref = self.outputs.get(connector) or self.inputs.get(connector)
        if not ref or (is_written and ref not in self.outputs.values()):
            raise _Mismatch
        _require(self.dtype in (None, self.containers[ref.name].dtype))
        return ref

    def fitted(self, pointer: str, dimensions: Dimensions, is_written: bool = False) -> tuple[Ref, str]:
        """The region behind the pointer, and the letter of each of its dimensions."""
        if not (found := _POINTER.fullmatch(pointer)):
            raise _Mismatch
        ref = self.region(found[1], is_written)
        if found[2] and (step := self.index(found[2])) != ZERO:
            dimensions = {"b": (self.batch, step), **dimensions}
        left = {
            (poly(extent), poly(stride)): letter for letter, (extent, stride) in dimensions.items() if extent != ONE
        }
        own = zip(region_shape(ref), region_strides(ref, self.containers[ref.name]), strict=True)
        letters = "".join(left.get((poly(extent), poly(stride)), "?") for extent, stride in own)
        _require(sorted(letters) == sorted(letter for letter, (extent, _) in dimensions.items() if extent != ONE))
        return ref, letters

    def matrix(self, letters: str, extents: tuple[str, str], leading: str, is_row_major: bool) -> Dimensions:
        strides = (self.index(leading), ONE)[:: 1 if is_row_major else -1]
        return dict(zip(letters, zip(map(self.index, extents), strides, strict=True), strict=True))

    def vector(self, letter: str, extent: str, step: str) -> Dimensions:
        return {letter: (self.index(extent), self.index(step))}

    def product(self, factors: list[tuple[Ref, str]], target: tuple[Ref, str], alpha: Expr, beta: Expr) -> Piece:
        _require(set(target[1]) <= {*factors[0][1], *factors[1][1]} and ("b" in target[1] or self.batch == ONE))
        subscripts = f"{factors[0][1]},{factors[1][1]}->{target[1]}"
        return Contraction(target[0], subscripts, (factors[0][0], factors[1][0]), alpha, beta, **self.place)

    def gemm(self, *arguments: str) -> Piece:
        order, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc = arguments
        first = self.fitted(a, self.matrix("ik", (m, k), lda, _is_row_major(order, form_a)))
        second = self.fitted(b, self.matrix("kj", (k, n), ldb, _is_row_major(order, form_b)))
        target = self.fitted(c, self.matrix("ij", (m, n), ldc, _is_row_major(order)), True)
        factors = [first, second] if _is_row_major(order) else [second, first]
        return self.product(factors, target, self.factor(alpha), self.factor(beta))

    def gemv(self, *arguments: str) -> Piece:
        order, form, m, n, alpha, a, lda, x, x_step, beta, y, y_step = arguments
        rows, terms = (m, n) if form == "CblasNoTrans" else (n, m)
        matrix = self.fitted(a, self.matrix("ik", (rows, terms), lda, _is_row_major(order, form)))
        vector, target = (
            self.fitted(x, self.vector("k", terms, x_step)),
            self.fitted(y, self.vector("i", rows, y_step), True),
        )
        return self.product([matrix, vector], target, self.factor(alpha), self.factor(beta))

    def dot(self, result: str, n: str, x: str, x_step: str, y: str, y_step: str) -> Piece:
        factors = [self.fitted(x, self.vector("k", n, x_step)), self.fitted(y, self.vector("k", n, y_step))]
        return self.product(factors, self.fitted(result, {}, True), ONE, ZERO)

    def factor(self, text: str) -> Expr:
        value = self.value(text)
        return (ONE if value.value else ZERO) if isinstance(value, Const) and value.value in (0, 1) else value

    def omatcopy(self, order: str, form: str, m: str, n: str, alpha: str, a: str, lda: str, b: str, ldb: str) -> Piece:
        _require(self.factor(alpha) == ONE)
        source, letters = self.fitted(a, self.matrix("ij", (m, n), lda, _is_row_major(order)))
        target, own = self.fitted(b, self.matrix("ij", (m, n), ldb, _is_row_major(order, form)), True)
        return Transpose(target, source, tuple(map(letters.index, own)), **self.place)

    def dense(self, pointer: str, length: str, is_written: bool = False) -> Ref:
        shape = region_shape(ref := self.region(pointer, is_written))
        _require(region_strides(ref, self.containers[ref.name]) == row_major(shape))
        _require(product(shape) == poly(self.index(length)))
        return ref

    def copy(self, source: str, target: str, length: str) -> Piece:
        _require(self.dtype)
        return Copy(self.dense(target, length, True), self.dense(source, length), **self.place)

    def fill(self, target: str, length: str, value: str) -> Piece:
        return Elementwise(self.dense(target, length, True), self.value(value), **self.place)

    def rows(self, pointer: str, extents: tuple[str, str], leading: str, is_written: bool) -> Ref:
        ref, letters = self.fitted(pointer, self.matrix("ij", extents, leading, True), is_written)
        _require(letters in ("ij", "i"))
        return ref

    def routine(self, name: Any, order: str, info: str, lower: bool = True, **operands: Ref) -> Piece:
        _require(order == "LAPACK_ROW_MAJOR" and len(operands["matrix"].slices) == 2)
        operands["info"] = self.result(info)
        _require(self.containers[operands["info"].name].dtype.is_integer)
        return lapack_call(name, [operands[role] for role in ROLES[name]], lower, **self.place)

    def pivots(self, pointer: str, count: Expr, is_written: bool = False) -> Ref:
        """The last operand to be read, since it has a type of its own."""
        self.dtype = DType.int32
        ref, letters = self.fitted(pointer, {"k": (count, ONE)}, is_written)
        _require(letters)
        return ref

    def getrf(self, info: str, order: str, m: str, n: str, a: str, lda: str, ipiv: str) -> Piece:
        matrix, count = self.rows(a, (m, n), lda, True), minimum(self.index(m), self.index(n))
        return self.routine("getrf", order, info, matrix=matrix, pivots=self.pivots(ipiv, count, True))

    def getri(self, info: str, order: str, n: str, a: str, lda: str, ipiv: str) -> Piece:
        matrix = self.rows(a, (n, n), lda, True)
        return self.routine("getri", order, info, matrix=matrix, pivots=self.pivots(ipiv, self.index(n)))

    def getrs(self, *arguments: str) -> Piece:
        info, order, form, n, columns, a, lda, ipiv, b, ldb = arguments
        _require(form == "'N'")
        matrix, right = self.rows(a, (n, n), lda, False), self.rows(b, (n, columns), ldb, True)
        return self.routine("getrs", order, info, matrix=matrix, right=right, pivots=self.pivots(ipiv, self.index(n)))

    def potrf(self, info: str, order: str, triangle: str, n: str, a: str, lda: str) -> Piece:
        _require(triangle in ("'L'", "'U'"))
        return self.routine("potrf", order, info, triangle == "'L'", matrix=self.rows(a, (n, n), lda, True))


def _is_row_major(order: str, form: str = "CblasNoTrans") -> bool:
    """Of the matrix as the routine uses it."""
    _require(order in ("CblasRowMajor", "CblasColMajor") and form in ("CblasNoTrans", "CblasTrans"))
    return (order == "CblasRowMajor") == (form == "CblasNoTrans")


# Each with the number of its arguments, of which the result is the first.
_CALLS: dict[str, tuple[int, Callable[..., Piece]]] = {
    "cblas_gemm": (14, _Call.gemm),
    "cblas_gemv": (12, _Call.gemv),
    "cblas_dot": (6, _Call.dot),
    "cblas_omatcopy": (9, _Call.omatcopy),
    "LAPACKE_getrf": (7, _Call.getrf),
    "LAPACKE_getri": (6, _Call.getri),
    "LAPACKE_getrs": (10, _Call.getrs),
    "LAPACKE_potrf": (6, _Call.potrf),
    "dace::CopyImpl": (3, _Call.copy),
    "std::fill_n": (3, _Call.fill),
}
