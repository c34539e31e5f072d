"""Factorizations and linear systems as loops. They work on copies, so their results may overlap their operands."""

from __future__ import annotations

import math
from collections.abc import Callable

from sdfgtool.ir.algebra import minimum
from sdfgtool.ir.draft import Draft
from sdfgtool.ir.dtypes import DType, promote
from sdfgtool.ir.expr import ONE, ZERO, Expr, Ref, const, op
from sdfgtool.ir.lapack import FAULTY, operands_of
from sdfgtool.ir.layout import region_shape
from sdfgtool.ir.loops import Field, Loops, field_of, minus, plus
from sdfgtool.ir.nodes import Block, Cholesky, Lapack, Node, Sequence, Solve, Statement
from sdfgtool.ir.tree import rewrite
from sdfgtool.ir.typecheck import converted

Matrix = Callable[[Expr, Expr], Ref]
Values = Callable[[Expr, Expr], Expr]


def factorization_loops(node: Cholesky | Solve, draft: Draft) -> list[Statement]:
    writer = _Writer(node, node.target, draft)
    return writer.finish(writer.cholesky(node) if isinstance(node, Cholesky) else writer.solve(node))


def without_lapack(body: Sequence, draft: Draft) -> Sequence:
    """For targets that have no LAPACK."""

    def loops(node: Statement) -> list[Statement]:
        if not isinstance(node, Lapack):
            return [node]
        writer = _Routines(node, draft)
        return writer.finish(writer.routine())

    return rewrite(body, loops)


class _Writer(Loops):
    """`failure` counts from 1 to the first pivot that was of no use, and is 0 if there was none."""

    def __init__(self, node: Node, like: Ref, draft: Draft) -> None:
        super().__init__(draft, node.source)
        self.dtype = promote(draft.containers[like.name].dtype)
        self.zero = const(0, self.dtype)
        self.order, self.columns = map(self.size, (*region_shape(like), ONE)[:2])
        self.failure = self.fixed("failure", ZERO)
        self.is_sound = op("eq", self.failure, ZERO)

    def cholesky(self, node: Cholesky) -> list[Statement]:
        factor = self.matrix("factor", self.order, self.order)
        turned = _turned(factor, node.lower)

        def result(i: Expr, j: Expr) -> Expr:
            return op("select", op("le" if node.lower else "ge", j, i), turned(i, j), self.zero)

        return [self.factor(_turned(field_of(node.value), node.lower), factor), *self.deliver(node.target, result)]

    def factor(self, given: Matrix, factor: Matrix) -> Statement:
        """Cholesky's, in the lower triangles."""

        def column(j: Ref) -> list[Statement]:
            def reduce(i: Ref) -> list[Statement]:
                def term(k: Ref) -> list[Statement]:
                    return [self.subtract(factor(i, j), factor(i, k), self.part("conj", factor(j, k)))]

                return [self.store(factor(i, j), self.operand(given(i, j))), self.loop(ZERO, j, term)]

            pivot = self.part("real", factor(j, j))
            return [
                self.loop(j, self.order, reduce, "map"),
                self.fail_if(op("not", op("gt", pivot, const(0, self.dtype.real))), plus(j, 1)),
                self.store(factor(j, j), op("sqrt", pivot)),
                self.loop(plus(j, 1), self.order, lambda i: [self.update(factor(i, j), "div", factor(j, j))]),
            ]

        return self.loop(ZERO, self.order, column)

    def solve(self, node: Solve) -> list[Statement]:
        """Gaussian elimination on the matrix with the right side beside it."""
        order, width = self.order, plus(self.order, self.columns)
        rows, best = self.matrix("rows", order, width), self.scalar("pivot", DType.int64)

        def found(i: Expr, j: Expr) -> Ref:
            return rows(i, plus(order, j))

        def right(i: Expr, j: Expr) -> Expr:
            return self.operand(field_of(node.right)(i, j)) if node.right else op("eq", i, j)

        return [
            *self.assign(order, rows, lambda i, j: self.operand(field_of(node.matrix)(i, j))),
            *self.assign(self.columns, found, right),
            self.loop(ZERO, order, lambda k: self.eliminate(rows, width, k, best)),
            self.substitute_backwards(rows, found, self.columns),
            *self.deliver(node.target, found),
        ]

    def eliminate(self, rows: Matrix, width: Expr, k: Ref, best: Ref) -> list[Statement]:
        """Leaves the factors of L below the pivot, and the pivot's row in `best`."""

        def size(i: Expr) -> Expr:
            """LAPACK's measure."""
            if not self.dtype.is_complex:
                return op("abs", rows(i, k))
            return op("add", *(op("abs", op(part, rows(i, k))) for part in ("real", "imag")))

        def search(i: Ref) -> list[Statement]:
            return [self.when(op("gt", size(i), size(best)), [self.store(best, i)])]

        def clear(i: Ref) -> list[Statement]:
            rest = self.loop(plus(k, 1), width, lambda j: [self.subtract(rows(i, j), rows(i, k), rows(k, j))], "map")
            return [self.update(rows(i, k), "div", rows(k, k)), rest]

        return [
            self.store(best, k),
            self.loop(plus(k, 1), self.order, search),
            self.swap(rows, width, k, best),
            self.when(
                op("eq", rows(k, k), self.zero),
                [self.when(self.is_sound, [self.store(self.failure, plus(k, 1))])],
                [self.loop(plus(k, 1), self.order, clear, "map")],
            ),
        ]

    def swap(self, rows: Matrix, width: Expr, one: Expr, other: Expr) -> Statement:
        held = self.scalar("held", self.dtype)

        def column(j: Ref) -> list[Statement]:
            mine, theirs = rows(one, j), rows(other, j)
            return [self.store(held, mine), self.store(mine, theirs), self.store(theirs, held)]

        return self.loop(ZERO, width, column)

    def substitute_backwards(self, upper: Matrix, found: Matrix, columns: Expr) -> Statement:
        def row(step: Ref) -> list[Statement]:
            i = minus(self.order, plus(step, 1))
            scale = self.loop(ZERO, columns, lambda j: [self.update(found(i, j), "div", upper(i, i))])
            return [self.loop(plus(i, 1), self.order, lambda k: [self.take(upper, found, columns, i, k)]), scale]

        return self.loop(ZERO, self.order, row)

    def take(self, factors: Matrix, found: Matrix, columns: Expr, i: Expr, k: Expr) -> Statement:
        """Row k's share out of row i."""
        return self.loop(ZERO, columns, lambda j: [self.subtract(found(i, j), factors(i, k), found(k, j))])

    def deliver(self, target: Ref, result: Values) -> list[Statement]:
        nan = const(math.nan, self.dtype)
        return self.assign(self.columns, field_of(target), lambda i, j: op("select", self.is_sound, result(i, j), nan))

    def assign(self, columns: Expr, target: Matrix, value: Values) -> list[Statement]:
        return self.nest((self.order, columns), lambda i, j: [self.store(target(i, j), value(i, j))])

    def matrix(self, wanted: str, rows: Expr, columns: Expr) -> Field:
        return self.array(wanted, self.dtype, rows, columns)

    def fail_if(self, condition: Expr, code: Expr) -> Statement:
        return self.when(op("and", self.is_sound, condition), [self.store(self.failure, code)])

    def operand(self, element: Ref) -> Expr:
        return converted(element, self.dtype, self.draft.containers)

    def part(self, name: str, value: Expr) -> Expr:
        return op(name, value) if self.dtype.is_complex else value

    def subtract(self, target: Ref, first: Expr, second: Expr) -> Block:
        return self.update(target, "sub", op("mul", first, second))


class _Routines(_Writer):
    def __init__(self, node: Lapack, draft: Draft) -> None:
        self.node, self.operands = node, operands_of(node)
        super().__init__(node, self.operands.matrix, draft)
        self.given = field_of(self.operands.matrix)
        self.pivots, self.right = (field_of(each or self.operands.matrix) for each in self.operands[2:])

    def routine(self) -> list[Statement]:
        work = {"getrf": self.getrf, "getrs": self.getrs, "getri": self.getri, "potrf": self.potrf}[self.node.routine]
        checks = [each for role, code in FAULTY[self.node.routine].items() for each in self.check(role, const(code))]
        return [*checks, self.when(self.is_sound, work()), self.store(self.operands.info, self.failure)]

    def check(self, role: str, code: Expr) -> list[Statement]:
        operand = {"matrix": self.given, "right": self.right, "pivots": self.pivots}[role]

        def element(*index: Expr) -> list[Statement]:
            value = operand(*index)
            if role == "pivots":
                return [self.fail_if(op("or", op("lt", value, ONE), op("gt", value, self.order)), code)]
            is_nan = op("ne", value, value)
            if self.node.routine == "potrf":
                is_nan = op("and", op("ge" if self.node.lower else "le", *index), is_nan)
            return [self.fail_if(is_nan, code)]

        return self.nest(operand.shape, element, "for")

    def getrf(self) -> list[Statement]:
        rows, best = self.matrix("rows", self.order, self.columns), self.scalar("pivot", DType.int64)

        def step(k: Ref) -> list[Statement]:
            return [*self.eliminate(rows, self.columns, k, best), self.store(self.pivots(k), plus(best, 1))]

        steps = self.loop(ZERO, minimum(self.order, self.columns), step)
        return [*self.fill(rows, self.given), steps, *self.fill(self.given, rows)]

    def getrs(self) -> list[Statement]:
        return self.solved(self.right, self.right)

    def getri(self) -> list[Statement]:
        zeros = self.loop(ZERO, self.order, lambda k: [self.fail_if(op("eq", self.given(k, k), self.zero), plus(k, 1))])
        return [zeros, self.when(self.is_sound, self.solved(self.given, lambda i, j: op("eq", i, j)))]

    def solved(self, target: Field, right: Values) -> list[Statement]:
        columns = self.size((*target.shape, ONE)[1])
        found, other = self.matrix("found", self.order, columns), self.scalar("pivot", DType.int64)

        def permute(k: Ref) -> list[Statement]:
            return [self.store(other, minus(self.pivots(k), 1)), self.swap(found, columns, k, other)]

        def forwards(i: Ref) -> list[Statement]:
            return [self.loop(ZERO, i, lambda k: [self.take(self.given, found, columns, i, k)])]

        return [
            *self.assign(columns, found, right),
            self.loop(ZERO, self.order, permute),
            self.loop(ZERO, self.order, forwards),
            self.substitute_backwards(self.given, found, columns),
            *self.assign(columns, target, found),
        ]

    def potrf(self) -> list[Statement]:
        given, factor = _turned(self.given, self.node.lower), self.matrix("factor", self.order, self.order)

        def row(i: Ref) -> list[Statement]:
            stores = self.loop(ZERO, plus(i, 1), lambda j: [self.store(given(i, j), factor(i, j))], "map")
            return [self.when(op("or", self.is_sound, op("lt", plus(i, 1), self.failure)), [stores])]

        return [self.factor(given, factor), self.loop(ZERO, self.order, row, "map")]


def _turned(matrix: Matrix, lower: bool) -> Matrix:
    """So that the triangle which counts is the lower one."""
    return matrix if lower else lambda row, column: matrix(column, row)
