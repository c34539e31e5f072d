"""The conditions under which a statement has a defined result, as expressions that compiled code can test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce

from sdfgtool.analysis.operand_sizes import agreements
from sdfgtool.ir.algebra import INTEGER_DIVISIONS, Poly, direction, poly
from sdfgtool.ir.dtypes import DType
from sdfgtool.ir.expr import (
    TRUE,
    ZERO,
    Cast,
    Const,
    Expr,
    Op,
    Ref,
    Slice,
    cast,
    conditional_parts,
    const,
    op,
    refs,
)
from sdfgtool.ir.layout import extent, span
from sdfgtool.ir.nodes import Contraction, Lapack, Loop, Node, Operation, Tasklet
from sdfgtool.ir.rewriting import widened
from sdfgtool.ir.spelling import spell
from sdfgtool.ir.tree import expressions
from sdfgtool.ir.typecheck import Containers, type_of

Check = tuple[Expr, str]  # When it fails, and what is wrong then.


class Checks:
    """`lengths` has a scalar for the length of each bare pointer. A check may rely on those before it."""

    def __init__(self, containers: Containers, lengths: dict[str, Ref]) -> None:
        self.containers, self.lengths = containers, lengths

    def of_statement(self, node: Node) -> Iterator[Check]:
        found = [check for expr in expressions(node) for check in self.of_value(expr)]
        if isinstance(node, Contraction):  # It reads nothing if any dimension is empty.
            slices = [each for factor in node.factors for each in factor.slices]
            found = list(_only_if(self._filled(slices), found))
        yield from dict.fromkeys(found)
        if isinstance(node, Tasklet):
            yield from self._conversion(node.value, self.containers[node.target.name].dtype)
        elif isinstance(node, Operation | Lapack):
            for ref, has, needs in agreements(node):
                if has != needs:
                    differs = op("ne", *(op("max", self._wide(each), ZERO) for each in (has, needs)))
                    yield differs, f"{spell(ref)} does not have the size of the other operands"
        elif isinstance(node, Loop):
            yield from self._step(node.step)

    def of_value(self, expr: Expr) -> Iterator[Check]:
        for part, condition in conditional_parts(expr):
            yield from _only_if([] if condition is TRUE else [condition], self.of_value(part))
        if isinstance(expr, Ref) and not expr.is_scalar:
            yield from self._access(expr)
        elif isinstance(expr, Slice):
            yield from self._step(expr.step)
        elif isinstance(expr, Cast):
            yield from self._conversion(expr.arg, expr.dtype)
        elif isinstance(expr, Op) and expr.op in (*INTEGER_DIVISIONS, "shl", "shr") and _is_element(by := expr.args[1]):
            dtype = type_of(expr, self.containers)
            if expr.op in ("shl", "shr"):
                yield op("ge", cast(DType.uint64, by), const(8 * dtype.size)), f"{spell(expr)} shifts too far"
            elif not dtype.is_float:
                yield op("eq", by, ZERO), f"{spell(expr)} divides by zero"

    def _access(self, ref: Ref) -> Iterator[Check]:
        container = self.containers[ref.name]
        layout = ref.view or container
        corners = [[_end(each, is_last) for each in ref.index] for is_last in (False, True)[: 1 + bool(ref.slices)]]
        limits = [(position, size) for index in corners for position, size in zip(index, layout.shape, strict=True)]
        whole = self.lengths.get(ref.name) if None in container.shape else ref.view and span(container)
        for index in corners if whole else ():
            steps = (position * stride for position, stride in zip(index, layout.strides, strict=True))
            limits.append((sum(steps, poly(ref.view.offset if ref.view else ZERO)), poly(whole or 0).expr()))
        outside = [test for position, size in dict.fromkeys(limits) for test in self._outside(position, size)]
        if outside:
            failure = reduce(lambda left, right: op("or", left, right), outside)
            yield from _only_if(self._filled(ref.slices), [(failure, f"{spell(ref)} is out of bounds")])

    def _outside(self, position: Poly, size: Expr | None) -> Iterator[Expr]:
        for slack in (position, *([poly(size) - position - 1] if size else [])):
            if slack.constant is None or slack.constant < 0:
                yield op("lt", self._wide(slack), ZERO)

    def _filled(self, slices: Iterable[Slice]) -> list[Expr]:
        return [op("gt", self._wide(extent(each)), ZERO) for each in slices]

    def _step(self, step: Expr) -> Iterator[Check]:
        if poly(step).constant is None:
            yield op("le", self._wide(poly(step) * direction(step)), ZERO), f"the step {spell(step)} has the wrong sign"

    def _conversion(self, value: Expr, dtype: DType) -> Iterator[Check]:
        if dtype.is_integer and _is_element(value) and type_of(value, self.containers).is_float:
            number = cast(DType.float64, value)
            above, below = const(dtype.lowest - 1.0), const(dtype.highest + 1.0)
            yield (
                op("not", op("and", op("gt", number, above), op("lt", number, below))),
                f"{spell(value)} does not fit {dtype}",
            )

    def _wide(self, index: Poly | Expr) -> Expr:
        return widened(poly(index).expr(), self.containers)


def _is_element(expr: Expr) -> bool:
    """One value that is not known ahead."""
    return not isinstance(expr, Const) and not any(ref.slices for ref in refs(expr))


def _end(index: Expr, is_last: bool) -> Poly:
    if not isinstance(index, Slice):
        return poly(index)
    return poly(index.start) + (poly(extent(index)) - 1) * index.step * is_last


def _only_if(conditions: list[Expr], checks: Iterable[Check]) -> Iterator[Check]:
    for failure, problem in checks:
        yield reduce(lambda inner, outer: op("and", outer, inner), reversed(conditions), failure), problem
